//! Reads that need no lock.

use std::sync::atomic::{AtomicU64, Ordering};

use super::Uses;

/// Names one [`Stream`](crate::Stream), and no other before or after it. It is never zero.
#[derive(Clone, Copy)]
pub(crate) struct StreamId(u64);

impl Default for StreamId {
    fn default() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// The stream that wrote an allocation last, and its latest read since.
///
/// That stream has nothing to wait for and no taint to inherit, so a read on it is one store.
/// For an op over thousands of tensors, a lock on each would cost more than the op.
///
/// Writes are the only uses that need to see these reads, and the only ones that change the
/// stream. A borrow or the share lock keeps each write apart from every read, so no ordering is
/// needed.
#[derive(Default)]
pub(crate) struct LastWriter {
    stream: AtomicU64,
    /// Zero if there is none.
    latest_read: AtomicU64,
}

impl LastWriter {
    /// Call it once a write has been recorded, which stands for the earlier reads too.
    #[inline]
    pub(crate) fn set(&self, stream: StreamId) {
        self.stream.store(stream.0, Ordering::Relaxed);
        self.latest_read.store(0, Ordering::Relaxed);
    }

    /// Notes a read, if it is on the writer's stream. The caller holds that stream's lock.
    #[inline]
    pub(crate) fn try_read(&self, stream: StreamId, sequence: u64) -> bool {
        let is_writer = self.stream.load(Ordering::Relaxed) == stream.0;
        if is_writer {
            self.latest_read.store(sequence, Ordering::Relaxed);
        }
        is_writer
    }

    #[inline]
    pub(crate) fn add_reads_to(&self, uses: &mut Uses) {
        let latest = self.latest_read.load(Ordering::Relaxed);
        if let Some(write) = uses.write.as_ref().filter(|_| latest != 0) {
            uses.reads.raise(&write.timeline, latest);
        }
    }
}
