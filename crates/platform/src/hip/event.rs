//! An event that may be recorded again at any time.
//!
//! AMD leaves the result undefined when an event is recorded while its last record is pending. So
//! such an event is replaced by a new one.

use std::ptr;
use std::sync::Arc;

use parking_lot::Mutex;
use scull_hip_shim::runtime as hip;

use crate::Result;
use crate::driver::Handle;

/// Every method needs the event's device to be current, except [`hold_up`](Self::hold_up).
pub(super) struct Event {
    /// A thread that blocks on it holds a clone, and not the lock.
    latest: Mutex<Arc<Owned>>,
}

/// The address of one of the runtime's events, or zero once that is destroyed.
struct Owned(usize);

impl Owned {
    fn create() -> Result<Self> {
        let mut event = ptr::null_mut();
        // SAFETY: the pointer is to a local.
        unsafe { call!(hipEventCreateWithFlags(&mut event, hip::hipEventDisableTiming)) }?;
        Ok(Self(event as usize))
    }

    fn raw(&self) -> hip::Event {
        self.0 as hip::Event
    }

    fn is_complete(&self) -> Result<bool> {
        // SAFETY: `self` owns the event.
        unsafe { call!(ready hipEventQuery(self.raw())) }
    }

    fn destroy(&mut self) -> Result<()> {
        match std::mem::take(&mut self.0) {
            0 => Ok(()),
            // SAFETY: this is its last use. The runtime keeps a pending event until it completes.
            event => unsafe { call!(hipEventDestroy(event as hip::Event)) },
        }
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        if let Err(error) = self.destroy() {
            tracing::warn!(%error, "could not destroy an event");
        }
    }
}

impl Event {
    pub(super) fn new() -> Result<Self> {
        Ok(Self { latest: Mutex::new(Arc::new(Owned::create()?)) })
    }

    /// # Safety
    /// `handle` points to an `Event` that outlives the borrow.
    pub(super) unsafe fn at<'a>(handle: Handle) -> &'a Self {
        // SAFETY: the caller says so.
        unsafe { &*handle.cast() }
    }

    pub(super) fn destroy(self) -> Result<()> {
        Arc::into_inner(self.latest.into_inner()).map_or(Ok(()), |mut owned| owned.destroy())
    }

    /// # Safety
    /// The stream is live, and of the event's device.
    pub(super) unsafe fn record(&self, stream: hip::Stream) -> Result<()> {
        let mut latest = self.latest.lock();
        let is_reusable = Arc::strong_count(&latest) == 1 && latest.is_complete()?;
        let next = if is_reusable { Arc::clone(&latest) } else { Arc::new(Owned::create()?) };
        // SAFETY: both are live, and of one device.
        unsafe { call!(hipEventRecord(next.raw(), stream)) }?;
        *latest = next;
        Ok(())
    }

    /// Makes later work on the stream wait for the event.
    ///
    /// # Safety
    /// The stream is live, and its device is current.
    pub(super) unsafe fn hold_up(&self, stream: hip::Stream) -> Result<()> {
        let latest = self.latest.lock();
        // SAFETY: both are live.
        unsafe { call!(hipStreamWaitEvent(stream, latest.raw(), 0)) }
    }

    pub(super) fn is_complete(&self) -> Result<bool> {
        self.latest.lock().is_complete()
    }

    pub(super) fn synchronize(&self) -> Result<()> {
        let latest = Arc::clone(&self.latest.lock());
        // SAFETY: the clone keeps the event alive.
        unsafe { call!(hipEventSynchronize(latest.raw())) }
    }
}
