//! One instance of a backend.

use std::sync::{Arc, OnceLock};

use crate::backend::Backend;
use crate::{Device, DriverVersion, Error, Result};

/// A backend instance and its devices. Clones share them.
///
/// Pools and caches belong to the instance, so two platforms share nothing.
#[derive(Debug, Clone)]
pub struct Platform {
    /// Never an empty list.
    devices: Result<Arc<[Device]>>,
}

impl Platform {
    /// The machine's GPUs: [`cuda`](Self::cuda) if that has a device, or else [`hip`](Self::hip).
    ///
    /// This never fails: with no driver there are no devices, and
    /// [`unavailable`](Self::unavailable) says why, for both.
    pub fn gpu() -> &'static Self {
        static GPUS: OnceLock<Platform> = OnceLock::new();
        GPUS.get_or_init(|| {
            let Err(cuda) = &Self::cuda().devices else { return Self::cuda().clone() };
            let Err(hip) = &Self::hip().devices else { return Self::hip().clone() };
            let [cuda, hip] = [cuda, hip].map(|error| match error {
                Error::NoDevice { reason } => reason.clone(),
                other => other.to_string(),
            });
            Self { devices: Err(Error::no_device(format!("CUDA: {cuda}; HIP: {hip}"))) }
        })
    }

    /// The machine's NVIDIA GPUs. Without the `cuda` feature there are none.
    pub fn cuda() -> &'static Self {
        // A static is never dropped, so no driver call is made at exit.
        static GPUS: OnceLock<Platform> = OnceLock::new();
        GPUS.get_or_init(|| {
            #[cfg(feature = "cuda")]
            return Self::over::<crate::cuda::Cuda>();
            #[cfg(not(feature = "cuda"))]
            Self { devices: Err(Error::no_device("Scull was built without its `cuda` feature")) }
        })
    }

    /// The machine's AMD GPUs. Without the `hip` feature there are none.
    pub fn hip() -> &'static Self {
        static GPUS: OnceLock<Platform> = OnceLock::new();
        GPUS.get_or_init(|| {
            #[cfg(feature = "hip")]
            return Self::over::<crate::hip::Hip>();
            #[cfg(not(feature = "hip"))]
            Self { devices: Err(Error::no_device("Scull was built without its `hip` feature")) }
        })
    }

    #[cfg(any(feature = "cuda", feature = "hip"))]
    fn over<D: crate::driver::Driver>() -> Self {
        let backend = crate::driver::DriverBackend::<D>::open();
        backend.map_or_else(|why| Self { devices: Err(why) }, Self::new)
    }

    /// A new instance over any backend.
    pub fn new(backend: impl Backend) -> Self {
        let backend: Arc<dyn Backend> = Arc::new(backend);
        let devices = backend.device_count().and_then(|count| match count {
            0 => Err(Error::no_device(format!("the {} driver sees none", backend.name()))),
            _ => Ok((0..count).map(|number| Device::new(&backend, number)).collect()),
        });
        Self { devices }
    }

    /// Why there are no devices, if there are none.
    pub fn unavailable(&self) -> Option<&Error> {
        self.devices.as_ref().err()
    }

    /// All devices, in the order of their numbers.
    pub fn devices(&self) -> &[Device] {
        self.devices.as_deref().unwrap_or_default()
    }

    /// How many devices there are.
    pub fn device_count(&self) -> usize {
        self.devices().len()
    }

    /// The device with this number.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if the number is negative, and [`Error::OutOfRange`] if it is
    /// too large, which every number is when there are no devices.
    pub fn device(&self, number: impl TryInto<i128>) -> Result<Device> {
        let (number, count) = (number.try_into().unwrap_or(i128::MAX), self.device_count());
        if number < 0 {
            let reason = format_args!("device number {number} is negative: the count is {count}");
            return Err(Error::invalid_argument("device", reason));
        }
        let device =
            usize::try_from(number).ok().and_then(|index| self.devices().get(index).cloned());
        device.ok_or(Error::OutOfRange { what: "device number", value: number, count })
    }

    /// The first device, or the reason that there is none.
    pub fn first_device(&self) -> Result<Device> {
        self.devices.as_ref().map(|devices| devices[0].clone()).map_err(Error::clone)
    }

    /// The driver's version, or the reason that there are no devices.
    pub fn driver_version(&self) -> Result<DriverVersion> {
        self.first_device()?.backend().driver_version()
    }
}
