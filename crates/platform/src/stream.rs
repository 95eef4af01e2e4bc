//! A driver's stream.

use std::sync::Arc;
use std::thread::{self, ThreadId};

use crate::backend::{Backend, RawStream};
use crate::{Device, DeviceEvent, Error, Result};

/// A non-blocking stream from [`Device::stream_pool`](crate::Device::stream_pool), or a stream of
/// another library's.
///
/// It knows nothing of memory. `scull_memory::Stream` adds the ordering of buffers.
#[derive(Debug)]
pub struct DeviceStream {
    pub(crate) backend: Arc<dyn Backend>,
    raw: RawStream,
    origin: Origin,
}

#[derive(Debug)]
enum Origin {
    Created,
    Foreign,
    /// The default stream of one thread, which the other threads cannot name.
    PerThread {
        thread: ThreadId,
        stand_in: RawStream,
    },
}

impl DeviceStream {
    pub(crate) fn create(backend: &Arc<dyn Backend>, device: usize) -> Result<Self> {
        let raw = backend.create_stream(device)?;
        tracing::debug!(backend = backend.name(), device, "created a stream");
        Ok(Self { backend: Arc::clone(backend), raw, origin: Origin::Created })
    }

    /// Uses a stream that another library made, and never destroys it.
    ///
    /// The handle of the per-thread default stream means that of the calling thread. Other threads
    /// then get the legacy default stream, which keeps the same order.
    ///
    /// # Safety
    /// `handle` is a stream of `device` whenever the result is used. With CUDA, it belongs to the
    /// device's primary context, or is one of the default streams.
    pub unsafe fn from_raw(device: impl AsRef<Device>, handle: usize) -> Self {
        let device = device.as_ref();
        let raw = RawStream { device: device.number(), handle };
        let origin = device.backend().stand_in_for(raw).map_or(Origin::Foreign, |stand_in| {
            Origin::PerThread { thread: thread::current().id(), stand_in }
        });
        Self { backend: Arc::clone(device.backend()), raw, origin }
    }

    /// The backend's handle, which is valid as long as `self`.
    #[inline]
    pub fn raw(&self) -> RawStream {
        match self.origin {
            Origin::PerThread { thread, stand_in } if thread != thread::current().id() => stand_in,
            _ => self.raw,
        }
    }

    /// The backend that it belongs to.
    pub fn backend(&self) -> &dyn Backend {
        &*self.backend
    }

    /// Blocks until all work on the stream is done.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream is live.
        unsafe { self.backend.synchronize_stream(self.raw()) }
    }

    /// Whether all work on the stream is done.
    pub fn is_idle(&self) -> Result<bool> {
        // SAFETY: the stream is live.
        unsafe { self.backend.query_stream(self.raw()) }
    }

    /// Asks the driver whether the stream is independent of its default stream.
    pub fn is_non_blocking(&self) -> Result<bool> {
        // SAFETY: the stream is live.
        unsafe { self.backend.is_non_blocking(self.raw()) }
    }

    /// Asks the driver whether the stream is recording a graph.
    pub fn is_capturing(&self) -> Result<bool> {
        // SAFETY: the stream is live.
        unsafe { self.backend.is_capturing(self.raw()) }
    }

    /// Makes later work wait for the latest record of an event of the same platform.
    pub fn wait_event(&self, event: &DeviceEvent) -> Result<()> {
        if !Arc::ptr_eq(&self.backend, &event.backend) {
            return Err(Error::invalid_argument(
                "wait_event",
                "the event belongs to another platform",
            ));
        }
        // SAFETY: both handles are live and of this backend.
        unsafe { self.backend.wait_event(self.raw(), event.raw()) }
    }
}

impl Drop for DeviceStream {
    fn drop(&mut self) {
        if !matches!(self.origin, Origin::Created) {
            return;
        }
        // SAFETY: `self` owns the stream, and this is its last use.
        if let Err(error) = unsafe { self.backend.destroy_stream(self.raw) } {
            tracing::warn!(%error, "could not destroy a stream");
        }
    }
}
