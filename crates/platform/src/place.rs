//! Where memory lives: as a type, or as a value known at run time.

use std::fmt;

use crate::backend::DeviceKind;
use crate::{Device, Error, Platform, Result};

mod sealed {
    pub trait Sealed {}
}

/// A type that names a kind of memory: [`Cpu`], [`Pinned`], [`Gpu`], [`Xpu`] or [`Custom`], or
/// [`Place`] for any of them.
pub trait PlaceKind:
    sealed::Sealed + Into<Place> + TryFrom<Place> + Clone + fmt::Debug + Send + Sync + 'static
{
}

/// Any kind of memory, told apart at run time.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Place {
    /// Ordinary host memory.
    Cpu,
    /// Page-locked host memory.
    Pinned(Pinned),
    /// A GPU's memory.
    Gpu(Gpu),
    /// An XPU's memory.
    Xpu(Xpu),
    /// The memory of another kind of device.
    Custom(Custom),
}

impl sealed::Sealed for Place {}
impl PlaceKind for Place {}

impl Place {
    /// The device whose memory this is. Host memory, pinned or not, has none.
    #[inline]
    pub fn device(&self) -> Option<&Device> {
        match self {
            Self::Cpu | Self::Pinned(_) => None,
            Self::Gpu(Gpu(device)) | Self::Xpu(Xpu(device)) | Self::Custom(Custom(device)) => {
                Some(device)
            }
        }
    }

    /// The device that allocates this memory. Only ordinary host memory has none.
    #[inline]
    pub fn allocating_device(&self) -> Option<&Device> {
        match self {
            Self::Pinned(Pinned(device)) => Some(device),
            _ => self.device(),
        }
    }

    /// Whether the host can read and write this memory directly.
    #[inline]
    pub fn is_host(&self) -> bool {
        self.device().is_none()
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.allocating_device() {
            None => f.write_str("cpu"),
            Some(device) if self.is_host() => write!(f, "pinned({device})"),
            Some(device) => device.fmt(f),
        }
    }
}

impl From<Device> for Place {
    fn from(device: Device) -> Self {
        match device.backend().device_kind() {
            DeviceKind::Gpu => Self::Gpu(Gpu(device)),
            DeviceKind::Xpu => Self::Xpu(Xpu(device)),
            DeviceKind::Custom => Self::Custom(Custom(device)),
        }
    }
}

impl From<&Device> for Place {
    fn from(device: &Device) -> Self {
        device.clone().into()
    }
}

impl<P: PlaceKind> From<&P> for Place {
    fn from(place: &P) -> Self {
        place.clone().into()
    }
}

/// Ordinary host memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
pub struct Cpu;

impl sealed::Sealed for Cpu {}
impl PlaceKind for Cpu {}

impl From<Cpu> for Place {
    fn from(_: Cpu) -> Self {
        Self::Cpu
    }
}

impl TryFrom<Place> for Cpu {
    type Error = Error;

    fn try_from(place: Place) -> Result<Self> {
        if place == Place::Cpu { Ok(Self) } else { Err(wrong_kind("Cpu", &place)) }
    }
}

fn wrong_kind(expected: &str, got: &Place) -> Error {
    Error::mismatch("place", "its kind", expected, got)
}

macro_rules! places_with_a_device {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, Hash)]
        pub struct $name(Device);

        impl sealed::Sealed for $name {}
        impl PlaceKind for $name {}

        impl $name {
            /// The device that allocates this memory.
            pub fn device(&self) -> &Device {
                &self.0
            }
        }

        impl AsRef<Device> for $name {
            fn as_ref(&self) -> &Device {
                &self.0
            }
        }

        impl From<$name> for Place {
            fn from(place: $name) -> Self {
                Self::$name(place)
            }
        }

        impl TryFrom<Place> for $name {
            type Error = Error;

            fn try_from(place: Place) -> Result<Self> {
                match place {
                    Place::$name(place) => Ok(place),
                    other => Err(wrong_kind(stringify!($name), &other)),
                }
            }
        }
    )*};
}

places_with_a_device! {
    /// Page-locked host memory, which every device of one platform can copy to and from without
    /// blocking the host.
    Pinned;
    /// A GPU's memory.
    Gpu;
    /// An XPU's memory.
    Xpu;
    /// The memory of another kind of device.
    Custom;
}

macro_rules! places_from_a_device {
    ($($name:ident),*) => {$(
        impl TryFrom<Device> for $name {
            type Error = Error;

            fn try_from(device: Device) -> Result<Self> {
                Place::from(device).try_into()
            }
        }
    )*};
}
places_from_a_device!(Gpu, Xpu, Custom);

impl AsRef<Device> for Device {
    fn as_ref(&self) -> &Device {
        self
    }
}

impl Pinned {
    /// Pinned memory that is allocated through this device, so that no other is woken.
    pub fn new(device: impl AsRef<Device>) -> Self {
        Self(device.as_ref().clone())
    }
}

impl Gpu {
    /// The GPU with this number in [`Platform::gpu`]. The errors are [`Platform::device`]'s.
    pub fn new(number: impl TryInto<i128>) -> Result<Self> {
        Platform::gpu().device(number)?.try_into()
    }

    /// The first GPU, or the reason that there is none.
    pub fn first() -> Result<Self> {
        Platform::gpu().first_device()?.try_into()
    }
}
