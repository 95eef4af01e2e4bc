//! A driver stream and the count of the work put on it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use scull_platform::{DeviceEvent, DeviceStream, Lease, ResourcePool, Result};
use smallvec::SmallVec;

use super::Stamp;
use crate::completion::Waiters;

/// Past this many unfinished markers the oldest is reused, and its waiters take a later one.
const MAX_MARKERS: usize = 64;

type SharedEvent = Arc<Lease<DeviceEvent>>;

/// An event that completes only after the first `count` submissions.
struct Marker {
    count: u64,
    event: SharedEvent,
}

/// It stays with its driver stream from one user to the next, so a stamp never outlives it and
/// a buffer never holds more stamps than there are streams.
pub(crate) struct Timeline {
    id: u64,
    stream: Lease<DeviceStream>,
    events: ResourcePool<DeviceEvent>,
    submitted: AtomicU64,
    /// A lower bound, raised whenever the host learns more.
    completed: AtomicU64,
    /// Oldest first. No other lock of this crate is taken under this one.
    markers: Mutex<VecDeque<Marker>>,
    pub(crate) waiters: Waiters,
}

impl Timeline {
    pub(crate) fn new(stream: Lease<DeviceStream>, events: ResourcePool<DeviceEvent>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            stream,
            events,
            submitted: AtomicU64::new(0),
            completed: AtomicU64::new(0),
            markers: Mutex::default(),
            waiters: Waiters::default(),
        }
    }

    #[inline]
    pub(crate) fn stream(&self) -> &DeviceStream {
        &self.stream
    }

    #[inline]
    pub(crate) fn submitted(&self) -> u64 {
        self.submitted.load(Ordering::Acquire)
    }

    /// Says that submission `count` is wholly on the stream. Only one thread submits at a time.
    #[inline]
    pub(crate) fn publish(&self, count: u64) {
        self.submitted.store(count, Ordering::Release);
    }

    /// Answers with no driver call.
    #[inline]
    pub(crate) fn is_known_done(&self, count: u64) -> bool {
        self.completed.load(Ordering::Acquire) >= count
    }

    pub(crate) fn poll(&self, count: u64) -> Result<bool> {
        if self.is_known_done(count) {
            return Ok(true);
        }
        let (covered, event) = self.marker(count)?;
        let done = event.is_complete()?;
        if done {
            self.completed.fetch_max(covered, Ordering::AcqRel);
        }
        Ok(done)
    }

    pub(crate) fn wait(&self, count: u64) -> Result<()> {
        if !self.is_known_done(count) {
            let (covered, event) = self.marker(count)?;
            event.synchronize()?;
            self.completed.fetch_max(covered, Ordering::AcqRel);
        }
        Ok(())
    }

    /// Waits for all work so far, with no event.
    pub(crate) fn synchronize(&self) -> Result<()> {
        let count = self.submitted();
        self.stream.synchronize()?;
        self.completed.fetch_max(count, Ordering::AcqRel);
        Ok(())
    }

    /// Records an event now, so that a later wait for `count` does not cover later work.
    pub(crate) fn mark(&self, count: u64) -> Result<()> {
        if self.is_known_done(count) { Ok(()) } else { self.marker(count).map(drop) }
    }

    /// The earliest event that covers `count`, and how far it covers. Records one if none does.
    fn marker(&self, count: u64) -> Result<(u64, SharedEvent)> {
        let mut markers = self.markers.lock();
        if let Some(found) = markers.get(markers.partition_point(|marker| marker.count < count)) {
            return Ok((found.count, Arc::clone(&found.event)));
        }
        let is_full = markers.len() >= MAX_MARKERS;
        let oldest = markers.pop_front_if(|oldest| is_full || self.is_known_done(oldest.count));
        let event = match oldest {
            // Another holder is about to wait for the record that the event has now.
            Some(Marker { event, .. }) if Arc::strong_count(&event) == 1 => event,
            _ => Arc::new(self.events.lease()?),
        };
        // Read before the record, which may then cover more but never less.
        let covered = self.submitted();
        debug_assert!(covered >= count, "a stamp was seen before its work was submitted");
        event.record(&self.stream)?;
        markers.push_back(Marker { count: covered, event: Arc::clone(&event) });
        Ok((covered, event))
    }
}

/// How far one stream has already waited for each other one.
#[derive(Default)]
pub(crate) struct Follower(SmallVec<[(u64, u64); 4]>);

impl Follower {
    /// Puts the later work of `own` after `stamp`.
    #[inline]
    pub(crate) fn follow(&mut self, own: &Arc<Timeline>, stamp: &Stamp) -> Result<()> {
        if stamp.is_on(own) || stamp.is_known_done() { Ok(()) } else { self.cross(own, stamp) }
    }

    fn cross(&mut self, own: &Timeline, stamp: &Stamp) -> Result<()> {
        let other = stamp.timeline.id;
        if self.0.iter().any(|&(id, count)| id == other && count >= stamp.count) {
            return Ok(());
        }
        let (covered, event) = stamp.timeline.marker(stamp.count)?;
        own.stream.wait_event(&event)?;
        self.0.retain(|(id, _)| *id != other);
        self.0.push((other, covered));
        Ok(())
    }
}
