//! What may still be in flight on one allocation.

use std::sync::Arc;

use scull_platform::Result;

use super::{Hazard, SyncPoint, SyncPoints, Timeline, VectorClock};
use crate::fault::Taint;

#[derive(Default)]
pub(crate) struct Uses {
    pub(crate) write: Option<SyncPoint>,
    /// Reads since that write. Before the first write, the work of the block's last owner.
    pub(crate) reads: SyncPoints,
    /// The ops that the contents are ordered after, and that may have failed.
    pub(crate) taint: Taint,
    /// Live host borrows. They are counted only once a graph shares the allocation.
    pub(crate) host_readers: usize,
    pub(crate) host_writers: usize,
}

impl Uses {
    /// Orders submission `sequence` of `own` after the uses that it conflicts with, and records it.
    ///
    /// A write replaces the older uses, so it waits for all of them before it changes anything.
    #[inline]
    pub(crate) fn order(
        &mut self,
        writes: bool,
        own: &Arc<Timeline>,
        sequence: u64,
        clock: &mut VectorClock,
    ) -> Result<()> {
        let after_write = if writes { Hazard::WriteAfterWrite } else { Hazard::ReadAfterWrite };
        if let Some(write) = &self.write
            && after_write.is_guarded()
        {
            clock.wait_for(own, write)?;
        }
        if !writes {
            self.reads.raise(own, sequence);
            return Ok(());
        }
        let after_read = if self.write.is_some() { Hazard::WriteAfterRead } else { Hazard::Reuse };
        if after_read.is_guarded() {
            self.reads.iter().try_for_each(|read| clock.wait_for(own, read))?;
        }
        self.reads.clear();
        match &mut self.write {
            Some(write) if write.is_on(own) => write.sequence = sequence,
            write => *write = Some(SyncPoint::new(own, sequence)),
        }
        Ok(())
    }

    /// Whether device work of this kind would conflict with a live host borrow.
    pub(crate) fn is_borrowed_against(&self, writes: bool) -> bool {
        self.host_writers > 0 || (writes && self.host_readers > 0)
    }

    #[inline]
    pub(crate) fn take_sync_points(&mut self) -> SyncPoints {
        if let Some(write) = self.write.take() {
            self.reads.insert(write);
        }
        std::mem::take(&mut self.reads)
    }
}
