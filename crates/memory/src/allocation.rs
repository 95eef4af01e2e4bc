//! A block of memory together with its in-flight state.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::{Mutex, MutexGuard, RwLock, RwLockReadGuard, RwLockWriteGuard};
use scull_platform::backend::ALIGNMENT;
use scull_platform::{Place, Result};

use crate::cache::{Block, FirstUser};
use crate::device_state::cache_of;
use crate::foreign::Loan;
use crate::order::{LastWriter, Uses};
use crate::stream::Live;

/// The state lives here, and not in a guard, so that `mem::forget` can only leak.
///
/// Rust's borrows keep a write from being submitted beside any other use. A graph holds its
/// allocations with no borrow, and the parts of a split slice are borrowed apart. For those,
/// `share_lock` does that job.
// In this order, so that what every submission looks at is in one cache line or two.
#[repr(C)]
pub(crate) struct Allocation {
    pub(crate) place: Place,
    pub(crate) address: u64,
    pub(crate) bytes: usize,
    is_written: AtomicBool,
    is_in_graph: AtomicBool,
    is_shared: AtomicBool,
    pub(crate) is_read_only: bool,
    /// Set once an engine has a part in the memory.
    loan: OnceLock<Box<Loan>>,
    pub(crate) writer: LastWriter,
    uses: Mutex<Uses>,
    share_lock: RwLock<()>,
    /// `None` for no bytes, and for foreign memory.
    block: Option<Block>,
}

/// Held only for the exclusion that it gives.
#[allow(dead_code)]
pub(crate) enum ShareGuard<'a> {
    Shared(RwLockReadGuard<'a, ()>),
    Exclusive(RwLockWriteGuard<'a, ()>),
}

impl Allocation {
    #[inline]
    pub(crate) fn new(place: Place, bytes: usize, user: FirstUser<'_>) -> Result<Self> {
        if let Some(device) = place.allocating_device() {
            device.check_usable()?;
        }
        if bytes == 0 {
            return Ok(Self::foreign(place, ALIGNMENT as u64, 0));
        }
        let mut block = cache_of(&place).allocate(bytes, user)?;
        Ok(Self {
            place,
            address: block.address,
            bytes,
            is_written: AtomicBool::new(false),
            is_in_graph: AtomicBool::new(false),
            is_shared: AtomicBool::new(false),
            is_read_only: false,
            loan: OnceLock::new(),
            uses: Mutex::new(Uses { reads: std::mem::take(&mut block.pending), ..Uses::default() }),
            writer: LastWriter::default(),
            share_lock: RwLock::new(()),
            block: Some(block),
        })
    }

    pub(crate) fn foreign(place: Place, address: u64, bytes: usize) -> Self {
        Self {
            place,
            address,
            bytes,
            is_written: AtomicBool::new(true),
            is_in_graph: AtomicBool::new(false),
            is_shared: AtomicBool::new(false),
            is_read_only: false,
            loan: OnceLock::new(),
            uses: Mutex::default(),
            writer: LastWriter::default(),
            share_lock: RwLock::new(()),
            block: None,
        }
    }

    pub(crate) fn unwritten(mut self) -> Self {
        self.is_written = AtomicBool::new(false);
        self
    }

    /// Whether it is an engine's memory that only `live` uses. Every use elsewhere then starts with
    /// a new event on that stream, so its own work needs none.
    #[inline]
    pub(crate) fn is_left_to(&self, live: &Live) -> bool {
        self.bytes == 0
            || self.block.is_none()
                && !self.is_in_graph()
                && self.loan().is_some_and(|loan| loan.is_only_with(live))
    }

    /// The in-flight state, with the reads that took no lock counted in.
    #[inline]
    pub(crate) fn uses(&self) -> MutexGuard<'_, Uses> {
        let mut uses = self.uses.lock();
        self.writer.add_reads_to(&mut uses);
        uses
    }

    /// Whether work that fills all of it has been submitted.
    #[inline]
    pub(crate) fn is_written(&self) -> bool {
        self.is_written.load(Ordering::Acquire)
    }

    #[inline]
    pub(crate) fn set_written(&self) {
        self.is_written.store(true, Ordering::Release);
    }

    #[inline]
    pub(crate) fn is_in_graph(&self) -> bool {
        self.is_in_graph.load(Ordering::Acquire)
    }

    /// The capture holds a borrow, so a use that missed this flag cannot conflict with the graph.
    pub(crate) fn set_in_graph(&self) {
        self.set_shared();
        self.is_in_graph.store(true, Ordering::Release);
    }

    /// Whether each use must take the [share lock](Self::share_guard).
    #[inline]
    pub(crate) fn is_shared(&self) -> bool {
        self.is_shared.load(Ordering::Acquire)
    }

    pub(crate) fn set_shared(&self) {
        self.is_shared.store(true, Ordering::Release);
    }

    #[inline]
    pub(crate) fn loan(&self) -> Option<&Loan> {
        self.loan.get().map(Box::as_ref)
    }

    pub(crate) fn lend(&self) -> &Loan {
        self.loan.get_or_init(Box::default)
    }

    pub(crate) fn set_loan(&mut self, loan: Loan) {
        self.loan = Box::new(loan).into();
    }

    /// Share locks are taken in the order of their addresses, and before any other lock.
    pub(crate) fn share_guard(&self, writes: bool) -> ShareGuard<'_> {
        if writes {
            ShareGuard::Exclusive(self.share_lock.write())
        } else {
            ShareGuard::Shared(self.share_lock.read())
        }
    }
}

impl Drop for Allocation {
    #[inline]
    fn drop(&mut self) {
        let uses = self.uses.get_mut();
        self.writer.add_reads_to(uses);
        let points = match self.loan.take() {
            None => Some(uses.take_sync_points()),
            Some(loan) => loan.end(&self.place, uses.take_sync_points(), self.block.is_some()),
        };
        if let Some(points) = points
            && let Some(mut block) = self.block.take()
        {
            block.pending = points;
            cache_of(&self.place).free(block, self.bytes);
        }
    }
}
