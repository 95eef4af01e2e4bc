//! Memory that an engine uses too, on streams that Scull has been told of.
//!
//! Work on those streams is in order by itself. Work on any other is put between two events: it
//! waits for all that they hold now, and they wait for it. So nothing needs to be handed back.

use parking_lot::Mutex;
use scull_platform::{Place, Result};
use smallvec::SmallVec;

use super::Owner;
use crate::device_state::DeviceState;
use crate::order::{Stamp, Stamps};
use crate::stream::{Live, Target, Tenure};
use crate::{Access, Stream};

type Streams = SmallVec<[Stream; 1]>;

#[derive(Default)]
pub(crate) struct Loan {
    /// No other lock is taken under this one.
    streams: Mutex<Streams>,
    owner: Option<Owner>,
}

fn runs_on(stream: &Stream, live: &Live) -> bool {
    matches!(stream.target(), Target::Live(own) if std::ptr::eq(own, live))
}

fn stands_for(stream: &Stream, live: &Live) -> bool {
    match (stream.target(), &live.tenure) {
        (Target::Live(Live { tenure: Tenure::Foreign(known), .. }), Tenure::Foreign(new)) => {
            new.adds_nothing_to(known) || runs_on(stream, live)
        }
        _ => runs_on(stream, live),
    }
}

impl Loan {
    pub(super) fn new(stream: Option<Stream>, owner: Option<Owner>) -> Self {
        Self { streams: Mutex::new(stream.into_iter().collect()), owner }
    }

    /// A handle that is wrapped anew for each loan must not make the list grow.
    pub(super) fn add(&self, stream: &Stream, live: &Live) {
        let mut streams = self.streams.lock();
        if !streams.iter().any(|known| stands_for(known, live)) {
            streams.push(stream.clone());
        }
    }

    /// Adds stamps for all that the engine may have put on the memory so far.
    pub(crate) fn fence_into(&self, op: &'static str, stamps: &mut Stamps) -> Result<()> {
        let streams = self.streams.lock().clone();
        for stream in &streams {
            stamps.insert(stream.live(op)?.fence(op)?);
        }
        Ok(())
    }

    /// Ends the loan of an allocation that is being dropped, and whose own work is `stamps`.
    ///
    /// Returns all the work that its block must wait for, or `None` if that is not known and the
    /// memory has to leak.
    pub(crate) fn end(self, place: &Place, mut stamps: Stamps, has_block: bool) -> Option<Stamps> {
        if !has_block && self.owner.is_none() {
            return None;
        }
        let Some(device) = place.allocating_device() else { return Some(stamps) };
        let fenced = device.check_usable().and_then(|()| self.fence_into("drop", &mut stamps));
        if let Err(error) = fenced {
            tracing::warn!(%error, "leaked memory that another engine may still be using");
            std::mem::forget(self.owner);
            return None;
        }
        if let Some(owner) = self.owner {
            DeviceState::of(device).retired.add(owner, stamps.clone());
        }
        Some(stamps)
    }
}

/// One submission's use of memory that is shared with other streams than its own.
pub(crate) struct Visit<'a> {
    op: &'static str,
    visitor: &'a Live,
    hosts: Streams,
}

impl<'a> Visit<'a> {
    /// No stream may be locked, here or when the visit ends.
    #[inline(never)]
    pub(crate) fn begin(
        op: &'static str,
        visitor: &'a Live,
        accesses: &[Access<'_>],
    ) -> Result<Self> {
        let mut hosts = Streams::new();
        for loan in accesses.iter().filter_map(|access| access.allocation()?.loan()) {
            for stream in loan.streams.lock().iter().filter(|stream| !runs_on(stream, visitor)) {
                let live = stream.live(op)?;
                if !hosts.iter().any(|known| runs_on(known, live)) {
                    hosts.push(stream.clone());
                }
            }
        }
        for host in &hosts {
            visitor.follow(op, &host.live(op)?.fence(op)?)?;
        }
        Ok(Self { op, visitor, hosts })
    }

    /// Makes the other streams wait for the submission. Failing that, the host waits.
    pub(crate) fn end(&mut self) -> Result<()> {
        let (op, timeline) = (self.op, &self.visitor.timeline);
        let hosts = std::mem::take(&mut self.hosts);
        if hosts.is_empty() {
            return Ok(());
        }
        let stamp = Stamp::new(timeline, timeline.submitted());
        let followed = hosts.iter().try_for_each(|host| host.live(op)?.follow(op, &stamp));
        followed.or_else(|error| timeline.synchronize().and(Err(error)))
    }
}

impl Drop for Visit<'_> {
    /// Work that failed or panicked may be on the stream all the same.
    fn drop(&mut self) {
        if let Err(error) = self.end() {
            tracing::warn!(%error, "could not make another engine's stream wait");
        }
    }
}
