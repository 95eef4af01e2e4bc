//! One NVIDIA GPU, and its primary context.

use std::ptr;
use std::sync::OnceLock;

use cust::CudaFlags;
use cust::context::Context;
use cust::device::{Device, DeviceAttribute};

use super::Cuda;
use super::status::{call, through_cust};
use crate::driver::{Binding, Driver};
use crate::{Capability, DeviceInfo, Result};

pub(crate) struct CudaDevice {
    device: Device,
    /// Made on first use, since a context takes time and device memory.
    context: OnceLock<Context>,
}

impl CudaDevice {
    pub(super) fn find_all() -> Result<Vec<Self>> {
        if cfg!(feature = "link-driver") {
            // No forwarder shields cust from the codes that it lacks, so meet them here first.
            // SAFETY: it has no preconditions, and may be repeated.
            unsafe { call!(cuInit(0)) }?;
        }
        through_cust("cuInit", || cust::init(CudaFlags::empty()))?;
        (0..through_cust("cuDeviceGetCount", Device::num_devices)?).map(Self::open).collect()
    }

    fn open(number: u32) -> Result<Self> {
        let device = through_cust("cuDeviceGet", || Device::get_device(number))?;
        Ok(Self { device, context: OnceLock::new() })
    }

    pub(super) fn info(&self) -> Result<DeviceInfo> {
        let attribute = |which: DeviceAttribute| {
            through_cust("cuDeviceGetAttribute", || self.device.get_attribute(which))
                .map(i32::unsigned_abs)
        };
        let name = through_cust("cuDeviceGetName", || self.device.name())?;
        let memory = through_cust("cuDeviceTotalMem", || self.device.total_memory())?;
        Ok(DeviceInfo::new(name, memory)
            .with_capability(Capability::new(
                attribute(DeviceAttribute::ComputeCapabilityMajor)?,
                attribute(DeviceAttribute::ComputeCapabilityMinor)?,
            ))
            .with_multiprocessors(attribute(DeviceAttribute::MultiprocessorCount)?)
            .with_l2_cache_bytes(attribute(DeviceAttribute::L2CacheSize)? as usize))
    }

    pub(super) fn can_access(&self, peer: &Self) -> Result<bool> {
        let mut can = 0;
        // SAFETY: both numbers came from the driver.
        unsafe {
            call!(cuDeviceCanAccessPeer(&mut can, self.device.as_raw(), peer.device.as_raw()))
        }?;
        Ok(can != 0)
    }

    #[inline]
    pub(super) fn context(&self) -> Result<Binding> {
        let context = self.context.get().map_or_else(|| self.retain_context(), Ok)?;
        Ok(context.as_raw() as Binding)
    }

    #[cold]
    fn retain_context(&self) -> Result<&Context> {
        let previous = Cuda::current()?;
        if cfg!(feature = "link-driver") {
            // No forwarder shields cust from the codes that it lacks, so meet them here first.
            // SAFETY: the device came from the driver. The context is kept for good anyway.
            unsafe { call!(cuDevicePrimaryCtxRetain(&mut ptr::null_mut(), self.device.as_raw())) }?;
        }
        let context = through_cust("cuDevicePrimaryCtxRetain", || Context::new(self.device))?;
        // cust has made the new context current.
        // SAFETY: `previous` was current on this thread a moment ago.
        unsafe { Cuda::set_current(previous) }?;
        Ok(self.context.get_or_init(|| context))
    }
}
