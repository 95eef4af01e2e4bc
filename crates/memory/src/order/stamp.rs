//! Points on timelines.

use std::sync::Arc;

use scull_platform::Result;
use smallvec::SmallVec;

use super::Timeline;

/// One submission on one stream.
#[derive(Clone)]
pub(crate) struct Stamp {
    pub(crate) timeline: Arc<Timeline>,
    pub(crate) count: u64,
}

impl Stamp {
    #[inline]
    pub(crate) fn new(timeline: &Arc<Timeline>, count: u64) -> Self {
        Self { timeline: Arc::clone(timeline), count }
    }

    #[inline]
    pub(crate) fn is_on(&self, timeline: &Arc<Timeline>) -> bool {
        Arc::ptr_eq(&self.timeline, timeline)
    }

    #[inline]
    pub(crate) fn is_known_done(&self) -> bool {
        self.timeline.is_known_done(self.count)
    }

    pub(crate) fn poll(&self) -> Result<bool> {
        self.timeline.poll(self.count)
    }

    pub(crate) fn wait(&self) -> Result<()> {
        self.timeline.wait(self.count)
    }
}

/// The latest stamp on each of some timelines.
#[derive(Clone, Default)]
pub(crate) struct Stamps(SmallVec<[Stamp; 1]>);

impl Stamps {
    #[inline]
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Stamp> {
        self.0.iter()
    }

    /// As [`insert`](Self::insert), but leaves the reference count alone in the usual case.
    #[inline]
    pub(crate) fn raise(&mut self, timeline: &Arc<Timeline>, count: u64) {
        match self.0.iter_mut().find(|stamp| stamp.is_on(timeline)) {
            Some(stamp) => stamp.count = stamp.count.max(count),
            None => self.insert(Stamp::new(timeline, count)),
        }
    }

    #[inline]
    pub(crate) fn insert(&mut self, new: Stamp) {
        match self.0.iter_mut().find(|stamp| stamp.is_on(&new.timeline)) {
            Some(stamp) => stamp.count = stamp.count.max(new.count),
            None => {
                self.0.retain(|stamp| !stamp.is_known_done());
                self.0.push(new);
            }
        }
    }

    pub(crate) fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|stamp| self.insert(stamp));
    }

    #[inline]
    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }

    pub(crate) fn wait(&self) -> Result<()> {
        self.iter().try_for_each(Stamp::wait)
    }
}

#[cfg(test)]
mod tests {
    use anyhow::Result;
    use scull_platform::Place;
    use scull_sim::Sim;

    use crate::{Buffer, Stream, StreamCopyFrom};

    fn stamps_on(buffer: &Buffer<u8>) -> usize {
        let uses = buffer.view().region.owner.unwrap().uses();
        uses.reads.iter().chain(&uses.write).count()
    }

    #[test]
    fn a_buffer_holds_one_stamp_for_its_write_and_one_for_each_busy_stream() -> Result<()> {
        const STREAMS: usize = 8;
        let sim = Sim::new(0);
        let (device, place) = (sim.device(0), Place::from(sim.device(0)));
        let source = Buffer::from_slice(&place, &[1_u8])?;
        let copy_on = |stream: &Stream| {
            let mut copy = Buffer::empty_for(&place, 1, stream)?;
            assert!(stamps_on(&copy) <= STREAMS, "a cached block collects stamps");
            copy.copy_from_on(&source, stream)
        };
        for _ in 0..200 {
            let streams = (0..STREAMS).map(|_| Stream::new(&device));
            streams.collect::<Result<Vec<_>, _>>()?.iter().try_for_each(copy_on)?;
            assert!(stamps_on(&source) <= 1 + STREAMS);
        }

        let finished = (0..STREAMS).map(|_| Stream::new(&device)).collect::<Result<Vec<_>, _>>()?;
        finished.iter().try_for_each(Stream::synchronize)?;
        copy_on(&Stream::new(&device)?)?;
        assert_eq!(stamps_on(&source), 2);
        Ok(sim.check()?)
    }
}
