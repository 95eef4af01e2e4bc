//! Whether a free block suits a request without making it wait.

use std::sync::Arc;

use scull_platform::Result;

use crate::order::{Stamp, Stamps, Timeline};

/// Who uses a new block first. Any block is safe for anyone, because it keeps its stamps. This
/// only avoids waits.
#[derive(Clone, Copy)]
pub(crate) enum Intent<'a> {
    /// The host, or a stream that is not known.
    Host,
    Stream(&'a Arc<Timeline>),
    /// A graph being captured, during which the host must not query or wait.
    Capture,
}

impl Intent<'_> {
    #[inline]
    fn needs_no_wait(self, stamp: &Stamp) -> bool {
        matches!(self, Self::Stream(own) if stamp.is_on(own)) || stamp.is_known_done()
    }

    /// Answers with no driver call.
    #[inline]
    pub(super) fn is_known_ready(self, stamps: &Stamps) -> bool {
        stamps.iter().all(|stamp| self.needs_no_wait(stamp))
    }

    pub(super) fn may_ask_driver(self) -> bool {
        !matches!(self, Self::Capture)
    }
}

/// Asks the driver about blocks, but never again about work that it has found unfinished.
pub(super) struct Prober<'a> {
    intent: Intent<'a>,
    unfinished: Vec<Stamp>,
}

impl<'a> Prober<'a> {
    pub(super) fn new(intent: Intent<'a>) -> Self {
        Self { intent, unfinished: Vec::new() }
    }

    pub(super) fn is_ready(&mut self, stamps: &Stamps) -> Result<bool> {
        let intent = self.intent;
        for stamp in stamps.iter().filter(|stamp| !intent.needs_no_wait(stamp)) {
            let is_later = |busy: &Stamp| stamp.is_on(&busy.timeline) && stamp.count >= busy.count;
            if !intent.may_ask_driver() || self.unfinished.iter().any(is_later) {
                return Ok(false);
            }
            if !stamp.poll()? {
                self.unfinished.push(stamp.clone());
                return Ok(false);
            }
        }
        Ok(true)
    }
}
