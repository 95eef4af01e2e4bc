//! A driver's event.

use std::sync::Arc;

use crate::backend::{Backend, RawEvent};
use crate::{DeviceStream, Error, Result};

/// An event that keeps no time, from [`Device::event_pool`](crate::Device::event_pool).
///
/// One that was never recorded is complete. A pooled one still stands for its last record.
#[derive(Debug)]
pub struct DeviceEvent {
    pub(crate) backend: Arc<dyn Backend>,
    raw: RawEvent,
}

impl DeviceEvent {
    pub(crate) fn create(backend: &Arc<dyn Backend>, device: usize) -> Result<Self> {
        Ok(Self { raw: backend.create_event(device)?, backend: Arc::clone(backend) })
    }

    /// The backend's handle, which is valid as long as `self`.
    pub fn raw(&self) -> RawEvent {
        self.raw
    }

    /// Makes the event stand for all work so far on a stream of the same device.
    pub fn record(&self, stream: &DeviceStream) -> Result<()> {
        const OP: &str = "record";
        if !Arc::ptr_eq(&self.backend, &stream.backend) {
            return Err(Error::invalid_argument(OP, "the stream belongs to another platform"));
        }
        let (own, other) = (self.raw.device, stream.raw().device);
        if own != other {
            return Err(Error::mismatch(OP, "the stream's device", own, other));
        }
        // SAFETY: both handles are live and of one device of this backend.
        unsafe { self.backend.record_event(self.raw, stream.raw()) }
    }

    /// Whether that work is done.
    pub fn is_complete(&self) -> Result<bool> {
        // SAFETY: `self` owns the event.
        unsafe { self.backend.query_event(self.raw) }
    }

    /// Blocks until that work is done.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: `self` owns the event.
        unsafe { self.backend.synchronize_event(self.raw) }
    }
}

impl Drop for DeviceEvent {
    fn drop(&mut self) {
        // SAFETY: `self` owns the event, and this is its last use.
        if let Err(error) = unsafe { self.backend.destroy_event(self.raw) } {
            tracing::warn!(%error, "could not destroy an event");
        }
    }
}
