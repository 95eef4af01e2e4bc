//! One GPU: its primary context, and binding that to a thread.

use std::ptr;
use std::sync::OnceLock;

use cust::context::Context;
use cust::device::{Device, DeviceAttribute};
use scull_cuda_shim::driver::{self, Handle};

use super::status::{call, check_not_forked, is_sticky, through_cust};
use crate::{Capability, DeviceInfo, Error, Result};

#[derive(Debug)]
pub(super) struct Card {
    number: usize,
    device: Device,
    /// Made on first use, since a context takes time and device memory.
    context: OnceLock<Context>,
    lost: OnceLock<Error>,
}

impl Card {
    pub(super) fn open(number: u32) -> Result<Self> {
        let device = through_cust("cuDeviceGet", || Device::get_device(number))?;
        Ok(Self {
            number: number as usize,
            device,
            context: OnceLock::new(),
            lost: OnceLock::new(),
        })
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
            .with_multiprocessors(attribute(DeviceAttribute::MultiprocessorCount)?))
    }

    pub(super) fn can_access(&self, peer: &Self) -> Result<bool> {
        check_not_forked()?;
        let mut can = 0;
        // SAFETY: both numbers came from the driver.
        unsafe {
            call!(cuDeviceCanAccessPeer(&mut can, self.device.as_raw(), peer.device.as_raw()))
        }?;
        Ok(can != 0)
    }

    #[inline]
    pub(super) fn check_usable(&self) -> Result<()> {
        check_not_forked()?;
        self.lost.get().map_or(Ok(()), |lost| Err(lost.clone()))
    }

    #[inline]
    pub(super) fn context(&self) -> Result<Handle> {
        self.check_usable()?;
        let context = self.context.get().map_or_else(|| self.retain_context(), Ok)?;
        Ok(context.as_raw().cast())
    }

    #[cold]
    fn retain_context(&self) -> Result<&Context> {
        let previous = current_context()?;
        if cfg!(feature = "link-driver") {
            // No forwarder shields cust from the codes that it lacks, so meet them here first.
            // SAFETY: the device came from the driver. The context is kept for good anyway.
            unsafe { call!(cuDevicePrimaryCtxRetain(&mut ptr::null_mut(), self.device.as_raw())) }?;
        }
        let context = through_cust("cuDevicePrimaryCtxRetain", || Context::new(self.device))?;
        // cust has made the new context current.
        // SAFETY: `previous` was current on this thread a moment ago.
        unsafe { call!(cuCtxSetCurrent(previous)) }?;
        Ok(self.context.get_or_init(|| context))
    }

    /// Makes the context current. Returns the one to restore, if it was another.
    #[inline]
    pub(super) fn enter(&self) -> Result<Option<Handle>> {
        // Any call may be the first to report the fault of an earlier launch.
        self.make_current().map_err(|error| self.remember_if_sticky(error))
    }

    #[inline]
    fn make_current(&self) -> Result<Option<Handle>> {
        let (wanted, previous) = (self.context()?, current_context()?);
        if wanted == previous {
            return Ok(None);
        }
        // SAFETY: the context is retained as long as `self`.
        unsafe { call!(cuCtxSetCurrent(wanted)) }?;
        Ok(Some(previous))
    }

    /// Runs driver calls with the context current.
    #[inline]
    pub(super) fn bound<T>(&self, calls: impl FnOnce() -> Result<T>) -> Result<T> {
        let result = self.make_current().and_then(|previous| {
            let result = calls();
            if let Some(previous) = previous {
                // SAFETY: it was current on this thread a moment ago.
                unsafe { restore(previous) };
            }
            result
        });
        result.map_err(|error| self.remember_if_sticky(error))
    }

    #[cold]
    fn remember_if_sticky(&self, error: Error) -> Error {
        match error {
            Error::Driver { code, name, .. } if is_sticky(code) => self
                .lost
                .get_or_init(|| Error::DeviceLost { device: self.number, code, name })
                .clone(),
            other => other,
        }
    }
}

#[inline]
fn current_context() -> Result<Handle> {
    let mut context = ptr::null_mut();
    // SAFETY: the pointer is to a local.
    unsafe { call!(cuCtxGetCurrent(&mut context)) }?;
    Ok(context)
}

/// # Safety
/// `previous` is null, or was current on this thread before a card's context replaced it.
#[inline]
pub(super) unsafe fn restore(previous: Handle) {
    if check_not_forked().is_ok() {
        // SAFETY: it is null, or a context that this thread had current.
        let code = unsafe { driver::cuCtxSetCurrent(previous) };
        if code != 0 {
            tracing::warn!(code, "could not restore the thread's CUDA context");
        }
    }
}
