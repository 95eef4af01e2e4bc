//! A stream that orders the buffers used on it.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use scull_platform::backend::RawStream;
use scull_platform::{Device, Error, Lease, Result};

use crate::Completion;
use crate::cache::FirstUser;
use crate::device_state::DeviceState;
use crate::fault::{ErrorScope, Provenance, Taint};
use crate::foreign::{ForeignLease, Hosted};
use crate::graph::Capture;
use crate::order::{StreamId, SyncPoint, Timeline, VectorClock};

/// A queue of work on one device. Clones are the same stream, and any thread may use it.
///
/// Work on it waits, by itself, for conflicting work on other streams. Dropping it does not wait.
#[derive(Clone)]
pub struct Stream(Handle);

#[derive(Clone)]
struct Handle {
    shared: Arc<Shared>,
    /// Set in the handle that [`checked`](Stream::checked) lends.
    scope: Option<Arc<ErrorScope>>,
    tag: u64,
}

struct Shared {
    target: Target,
    device: Device,
}

pub(crate) enum Target {
    Live(Live),
    Capture(Capture),
}

pub(crate) struct Live {
    pub(crate) timeline: Arc<Timeline>,
    /// Held for the whole of a submission.
    pub(crate) state: Mutex<LiveState>,
    pub(crate) lease: TimelineLease,
}

/// Keeps a timeline to one [`Stream`], and passes it on when dropped.
pub(crate) enum TimelineLease {
    Pooled(#[allow(dead_code)] Lease<Arc<Timeline>>),
    Foreign(ForeignLease),
    /// It is never passed on, since some of its work has no marker.
    Hosted(Hosted),
}

#[derive(Default)]
pub(crate) struct LiveState {
    pub(crate) id: StreamId,
    pub(crate) clock: VectorClock,
    pub(crate) provenance: Option<Arc<Provenance>>,
}

impl Live {
    #[inline]
    pub(crate) fn hosted(&self) -> Option<&Hosted> {
        if let TimelineLease::Hosted(hosted) = &self.lease { Some(hosted) } else { None }
    }

    /// A sequence number, by default the last so far, and the ops up to it that may have failed.
    fn snapshot(&self, through: Option<u64>) -> (u64, Taint) {
        let state = self.state.lock();
        let (sequence, mut taint) =
            (through.unwrap_or(self.timeline.submitted()), Taint::default());
        taint.set(&state.provenance, sequence);
        (sequence, taint)
    }

    /// A sync point for all that is on the driver's stream now, whoever put it there.
    pub(crate) fn fence(&self, op: &'static str) -> Result<SyncPoint> {
        let _state = self.state.lock();
        self.timeline.check_runs(op)?;
        let sequence = self.timeline.submitted() + 1;
        self.timeline.publish(sequence);
        Ok(SyncPoint::new(&self.timeline, sequence))
    }

    /// Puts all later work on the driver's stream after `point`.
    pub(crate) fn wait_for(&self, op: &'static str, point: &SyncPoint) -> Result<()> {
        let mut state = self.state.lock();
        self.timeline.check_runs(op)?;
        state.clock.wait_for(&self.timeline, point)
    }
}

impl Stream {
    /// Takes a non-blocking stream from the device's pool.
    pub fn new(device: impl AsRef<Device>) -> Result<Self> {
        let device = device.as_ref();
        device.check_usable()?;
        let lease = DeviceState::of(device).timelines.lease()?;
        Ok(Self::on_timeline(device, Arc::clone(&lease), TimelineLease::Pooled(lease)))
    }

    pub(crate) fn on_timeline(
        device: &Device,
        timeline: Arc<Timeline>,
        lease: TimelineLease,
    ) -> Self {
        let live = Live { timeline, state: Mutex::default(), lease };
        Self::with_target(device, Target::Live(live))
    }

    pub(crate) fn with_target(device: &Device, target: Target) -> Self {
        Self(Handle {
            shared: Arc::new(Shared { target, device: device.clone() }),
            scope: None,
            tag: 0,
        })
    }

    /// The device that runs its work.
    #[inline]
    pub fn device(&self) -> &Device {
        &self.0.shared.device
    }

    /// Whether this is the stream that [`capture`](Self::capture) lends, which runs nothing.
    #[inline]
    pub fn is_capturing(&self) -> bool {
        matches!(self.target(), Target::Capture(_))
    }

    /// Whether it came from [`from_raw_with_allocator`](Self::from_raw_with_allocator).
    #[inline]
    pub fn is_hosted(&self) -> bool {
        self.hosted().is_some()
    }

    /// Whether one is a clone of the other. Each capture has a stream of its own.
    #[doc(hidden)]
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0.shared, &other.0.shared)
    }

    /// The same stream, with a number that its [`FaultWatch`](crate::FaultWatch) gives back beside
    /// an error of the work that goes through this handle. Without one it gives 0.
    ///
    /// The watch remembers each tag, so use them for kinds of call, and not for single calls.
    #[must_use]
    pub fn tagged(&self, tag: u64) -> Self {
        Self(Handle { tag, ..self.0.clone() })
    }

    /// The backend's stream, which is valid as long as `self`.
    ///
    /// Another library may put work on it. To have that work ordered on a buffer, enqueue it inside
    /// [`submit`](Self::submit), or [share](crate::SliceMut::share_with) the buffer first.
    ///
    /// # Errors
    /// [`Error::Unsupported`] for the stream that [`capture`](Self::capture) lends.
    pub fn raw(&self) -> Result<RawStream> {
        Ok(self.live("raw")?.timeline.stream().raw())
    }

    /// Blocks until all work so far is done.
    ///
    /// # Errors
    /// The first error that an op on this stream met on the device, such as
    /// [`Error::BadIndex`]. Each such error is returned once, and the stream goes on working.
    pub fn synchronize(&self) -> Result<()> {
        let live = self.live("synchronize")?;
        let (sequence, taint) = live.snapshot(None);
        live.timeline.check_runs("synchronize")?;
        live.timeline.synchronize()?;
        DeviceState::of(self.device()).retired.release_finished();
        self.report(sequence, &taint, true)
    }

    /// Lends `work` this stream, waits for it, and returns the first error that the device met in
    /// the ops of `work`.
    ///
    /// That error goes to no other call, and no other op's error comes from here, whichever threads
    /// share the stream. During a capture it only runs `work`.
    pub fn checked<R>(&self, work: impl FnOnce(&Self) -> Result<R>) -> Result<R> {
        if self.is_capturing() {
            return work(self);
        }
        let scope = Arc::new(ErrorScope::default());
        let lent = Self(Handle { scope: Some(Arc::clone(&scope)), ..self.0.clone() });
        let outcome = work(&lent).and_then(|value| lent.synchronize().map(|()| value));
        scope.close();
        outcome
    }

    /// The end of all work so far, to block on, poll or `.await`.
    pub fn completion(&self) -> Result<Completion> {
        let live = self.live("completion")?;
        let fence = live.timeline.is_foreign().then(|| live.fence("completion")).transpose()?;
        let (sequence, taint) = live.snapshot(fence.map(|fence| fence.sequence));
        Completion::new(self.device(), &live.timeline, sequence, taint)
    }

    /// As [`synchronize`](Self::synchronize), but it does not wait: it returns the error of an op
    /// only if that op has ended. While no op has failed, it makes no driver call.
    pub fn check_faults(&self) -> Result<()> {
        let live = self.live("wait")?;
        let (sequence, taint) = live.snapshot(None);
        self.report(sequence, &taint, live.timeline.is_known_done(sequence))
    }

    #[inline]
    pub(crate) fn target(&self) -> &Target {
        &self.0.shared.target
    }

    #[inline]
    pub(crate) fn hosted(&self) -> Option<&Hosted> {
        if let Target::Live(live) = self.target() { live.hosted() } else { None }
    }

    #[inline]
    pub(crate) fn tag(&self) -> u64 {
        self.0.tag
    }

    /// A clone that outlives its checked call is an ordinary handle.
    #[inline]
    pub(crate) fn error_scope(&self) -> Option<&ErrorScope> {
        self.0.scope.as_deref().filter(|scope| scope.is_open())
    }

    /// Returns an error of the submissions up to `sequence` that is this handle's to return.
    fn report(&self, sequence: u64, taint: &Taint, have_ended: bool) -> Result<()> {
        match self.error_scope() {
            Some(scope) => scope.report(sequence, have_ended),
            None => taint.report_so_far(have_ended),
        }
    }

    pub(crate) fn live(&self, op: &'static str) -> Result<&Live> {
        match self.target() {
            Target::Live(live) => Ok(live),
            Target::Capture(_) => {
                Err(Error::unsupported(op, "the stream is capturing a graph, and runs nothing"))
            }
        }
    }

    #[inline]
    pub(crate) fn first_user(&self) -> FirstUser<'_> {
        match self.target() {
            Target::Live(live) => FirstUser::Stream(&live.timeline),
            Target::Capture(_) => FirstUser::Capture,
        }
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = if self.is_capturing() { ", capturing" } else { "" };
        write!(f, "Stream({}{state})", self.device())
    }
}
