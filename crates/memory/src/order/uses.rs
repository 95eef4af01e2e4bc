//! What may still be in flight on one allocation.

use std::sync::Arc;

use scull_platform::Result;

use super::{Follower, Hazard, Stamp, Stamps, Timeline};
use crate::fault::Suspects;

#[derive(Default)]
pub(crate) struct Uses {
    pub(crate) write: Option<Stamp>,
    /// Reads since that write. Before the first write, the work of the block's last owner.
    pub(crate) reads: Stamps,
    /// The ops that the contents are ordered after, and that may have failed.
    pub(crate) suspects: Suspects,
    /// Live host borrows. They are counted only once a graph shares the allocation.
    pub(crate) host_readers: usize,
    pub(crate) host_writers: usize,
}

impl Uses {
    /// Orders submission `ticket` of `own` after the uses that it conflicts with, and stamps it.
    ///
    /// A write replaces the older stamps, so it waits for all of them before it changes anything.
    #[inline]
    pub(crate) fn order(
        &mut self,
        writes: bool,
        own: &Arc<Timeline>,
        ticket: u64,
        follower: &mut Follower,
    ) -> Result<()> {
        let after_write = if writes { Hazard::WriteAfterWrite } else { Hazard::ReadAfterWrite };
        if let Some(write) = &self.write
            && after_write.is_guarded()
        {
            follower.follow(own, write)?;
        }
        if !writes {
            self.reads.raise(own, ticket);
            return Ok(());
        }
        let after_read = if self.write.is_some() { Hazard::WriteAfterRead } else { Hazard::Reuse };
        if after_read.is_guarded() {
            self.reads.iter().try_for_each(|read| follower.follow(own, read))?;
        }
        self.reads.clear();
        match &mut self.write {
            Some(write) if write.is_on(own) => write.count = ticket,
            write => *write = Some(Stamp::new(own, ticket)),
        }
        Ok(())
    }

    /// Whether device work of this kind would conflict with a live host borrow.
    pub(crate) fn is_borrowed_against(&self, writes: bool) -> bool {
        self.host_writers > 0 || (writes && self.host_readers > 0)
    }

    pub(crate) fn into_stamps(self) -> Stamps {
        let mut stamps = self.reads;
        if let Some(write) = self.write {
            stamps.insert(write);
        }
        stamps
    }
}
