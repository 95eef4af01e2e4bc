//! A driver's stream.

use std::sync::Arc;

use crate::backend::{Backend, RawStream};
use crate::{DeviceEvent, Error, Result};

/// A non-blocking stream from [`Device::stream_pool`](crate::Device::stream_pool).
///
/// It knows nothing of memory. `scull_memory::Stream` adds the ordering of buffers.
#[derive(Debug)]
pub struct DeviceStream {
    pub(crate) backend: Arc<dyn Backend>,
    raw: RawStream,
}

impl DeviceStream {
    pub(crate) fn create(backend: &Arc<dyn Backend>, device: usize) -> Result<Self> {
        let raw = backend.create_stream(device)?;
        tracing::debug!(backend = backend.name(), device, "created a stream");
        Ok(Self { backend: Arc::clone(backend), raw })
    }

    /// The backend's handle, which is valid as long as `self`.
    pub fn raw(&self) -> RawStream {
        self.raw
    }

    /// The backend that it belongs to.
    pub fn backend(&self) -> &dyn Backend {
        &*self.backend
    }

    /// Blocks until all work on the stream is done.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: `self` owns the stream.
        unsafe { self.backend.synchronize_stream(self.raw) }
    }

    /// Whether all work on the stream is done.
    pub fn is_idle(&self) -> Result<bool> {
        // SAFETY: `self` owns the stream.
        unsafe { self.backend.query_stream(self.raw) }
    }

    /// Asks the driver whether the stream is independent of its default stream.
    pub fn is_non_blocking(&self) -> Result<bool> {
        // SAFETY: `self` owns the stream.
        unsafe { self.backend.is_non_blocking(self.raw) }
    }

    /// Makes later work wait for the latest record of an event of the same platform.
    pub fn wait_event(&self, event: &DeviceEvent) -> Result<()> {
        if !Arc::ptr_eq(&self.backend, &event.backend) {
            return Err(Error::invalid("wait_event", "the event belongs to another platform"));
        }
        // SAFETY: both handles are live and of this backend.
        unsafe { self.backend.wait_event(self.raw, event.raw()) }
    }
}

impl Drop for DeviceStream {
    fn drop(&mut self) {
        // SAFETY: `self` owns the stream, and this is its last use.
        if let Err(error) = unsafe { self.backend.destroy_stream(self.raw) } {
            tracing::warn!(%error, "could not destroy a stream");
        }
    }
}
