//! The caching allocator for one memory.
//!
//! A request tries the blocks that its thread freed last, then the shared arena, and only then
//! the source. Locks are taken in that order reversed: the arena before a shelf.
//!
//! The policy:
//! - Take the best fit that needs no wait, in the request's tier. Cut an idle segment last.
//! - A large cache gives a sizeable request the best fit, busy or not, unless its size repeats.
//! - With no fit, grow, up to an eighth more than the peak in use.
//! - Beyond that, take any block that fits, or else trade idle segments for a new one.
//! - For a large block in a large cache, trade all of them, and wait for their work.

mod arena;
mod intent;
mod recent;
mod size;
mod source;
mod span;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use parking_lot::{Mutex, MutexGuard};
use scull_platform::{Error, Result};
use smallvec::SmallVec;

use self::arena::Arena;
pub(crate) use self::arena::Block;
pub(crate) use self::intent::Intent;
use self::intent::Prober;
use self::recent::Recent;
use self::size::Tier;
pub(crate) use self::source::Source;
use self::span::memory_span;
use crate::order::Hazard;

/// Up to this size a cache grows freely. It leaves room for one staged copy to overlap another.
const FREE_GROWTH: usize = 32 << 20;
/// Beyond this size, fragments cost enough that a request may wait for another stream to avoid them.
const FRUGAL_SIZE: usize = 256 << 20;

pub(crate) struct Cache {
    source: Source,
    recent: Recent,
    arena: Mutex<Arena>,
    pub(crate) in_use: AtomicUsize,
    pub(crate) peak_in_use: AtomicUsize,
    pub(crate) reserved: AtomicUsize,
    pub(crate) peak_reserved: AtomicUsize,
    /// The cap on `reserved`, or `usize::MAX`.
    pub(crate) limit: AtomicUsize,
    pub(crate) is_bypassed: AtomicBool,
}

impl Cache {
    pub(crate) fn new(source: Source) -> Self {
        Self {
            source,
            recent: Recent::new(),
            arena: Mutex::default(),
            in_use: AtomicUsize::new(0),
            peak_in_use: AtomicUsize::new(0),
            reserved: AtomicUsize::new(0),
            peak_reserved: AtomicUsize::new(0),
            limit: AtomicUsize::new(usize::MAX),
            is_bypassed: AtomicBool::new(false),
        }
    }

    /// A block of at least `requested` bytes, which is not zero.
    #[inline]
    pub(crate) fn allocate(&self, requested: usize, intent: Intent<'_>) -> Result<Block> {
        let _span = memory_span!(TRACE, "allocate", self, requested);
        let block = match size::class_of(requested) {
            None => None,
            Some(_) if self.is_bypassed.load(Relaxed) => self.bypass(requested, intent)?,
            Some(bytes) => match self.take_recent(bytes, intent) {
                None => self.search(bytes, intent)?,
                found => found,
            },
        };
        let block = block.ok_or_else(|| self.out_of_memory(requested))?;
        let in_use = self.in_use.fetch_add(block.bytes, Relaxed) + block.bytes;
        if in_use > self.peak_in_use.load(Relaxed) {
            self.peak_in_use.fetch_max(in_use, Relaxed);
        }
        Ok(block)
    }

    /// Makes no driver call.
    #[inline]
    pub(crate) fn free(&self, block: Block, requested: usize) {
        let _span = memory_span!(TRACE, "free", self, requested);
        self.in_use.fetch_sub(block.bytes, Relaxed);
        if let Some(overflow) = self.recent.put(block) {
            let mut arena = self.arena.lock();
            overflow.into_iter().for_each(|block| arena.put(block));
        }
    }

    /// Gives every wholly free segment back to the source, after waiting for its work.
    pub(crate) fn trim(&self) -> Result<()> {
        self.release_down_to(0, |_| Ok(true))
    }

    #[inline]
    fn take_recent(&self, bytes: usize, intent: Intent<'_>) -> Option<Block> {
        let mut own = self.recent.own();
        let fits = |block: &Block| block.bytes == bytes && intent.is_known_ready(&block.stamps);
        own.iter().rposition(fits).map(|position| own.remove(position))
    }

    fn search(&self, bytes: usize, intent: Intent<'_>) -> Result<Option<Block>> {
        if let Some(block) = self.take_cached(bytes, intent)? {
            return Ok(Some(block));
        }
        let (tier, allowance) = (Tier::of(bytes), self.allowance(bytes));
        let reserved = self.reserved.load(Relaxed);
        // What a lower tier gains is pinned by scattered blocks, and lost to the large ones.
        if tier != Tier::Large
            && reserved > FRUGAL_SIZE
            && self.gathered().free_bytes(tier) > size::MEDIUM_SEGMENT
            && let Some(block) = self.take_any([tier].into_iter(), bytes)?
        {
            return Ok(Some(block));
        }
        if reserved.saturating_add(size::segment_for(bytes, reserved, 0)) > allowance {
            // Waiting for a block's last owner is better than hoarding memory. A block does no harm
            // among smaller ones.
            let tiers = Tier::ALL.into_iter().rev().filter(|&other| other <= tier);
            if let Some(block) = self.take_any(tiers, bytes)? {
                return Ok(Some(block));
            }
            // Idle segments that are too small make way for one of the full size.
            if tier == Tier::Large && reserved > FRUGAL_SIZE && intent.may_ask_driver() {
                // Most still have work in flight, and the peak would grow by each one passed over.
                self.trim()?;
            } else {
                let wanted = size::segment_for(bytes, reserved, usize::MAX);
                self.release_idle(allowance.saturating_sub(wanted), intent)?;
            }
        }
        let reserved = self.reserved.load(Relaxed);
        let segment = size::segment_for(bytes, reserved, allowance.saturating_sub(reserved));
        if let Some(block) = self.grow(segment, bytes)? {
            return Ok(Some(block));
        }
        match self.take_any([tier].into_iter().chain(Tier::ALL), bytes)? {
            None => self.trim_and_grow(bytes, intent),
            found => Ok(found),
        }
    }

    /// A free block, with work in flight or not, from the first of these tiers that has one.
    fn take_any(
        &self,
        mut tiers: impl Iterator<Item = Tier>,
        bytes: usize,
    ) -> Result<Option<Block>> {
        let mut arena = self.gathered();
        tiers.find_map(|tier| arena.take(tier, bytes, |_| Ok(true)).transpose()).transpose()
    }

    /// A free block that makes its user wait for nothing, unless it is a sizeable part of a large
    /// cache. Then only the fit counts.
    fn take_cached(&self, bytes: usize, intent: Intent<'_>) -> Result<Option<Block>> {
        let mut prober = Prober::new(intent);
        let mut own = self.recent.own();
        let same_size = own.iter().position(|block| block.bytes == bytes);
        if let Some(oldest) = same_size
            && prober.is_ready(&own[oldest].stamps)?
        {
            return Ok(Some(own.remove(oldest)));
        }
        // A size that comes again while its last block is busy is a pipeline's, and must overlap.
        // Its blocks stay on the shelf, or their free neighbours would merge and be busy too.
        let repeats = same_size.is_some();
        // The best fit may lie on the shelf, and to cut up a larger block instead fragments a cache.
        let (tier, reserved) = (Tier::of(bytes), self.reserved.load(Relaxed));
        let needs_best_fit = tier != Tier::Small && reserved > FREE_GROWTH && !repeats;
        let is_rival = |block: &mut Block| needs_best_fit && Tier::of(block.bytes) == tier;
        let rivals: SmallVec<[Block; 4]> = own.extract_if(.., is_rival).collect();
        drop(own);

        let may_wait =
            tier == Tier::Large && reserved > FRUGAL_SIZE && bytes >= reserved / 128 && !repeats;
        let mut take = |arena: &mut Arena| {
            arena.take(tier, bytes, |stamps| Ok(may_wait || prober.is_ready(stamps)?))
        };
        let mut arena = self.arena.lock();
        rivals.into_iter().for_each(|block| arena.put(block));
        let found = take(&mut arena)?;
        drop(arena);
        if found.is_some() { Ok(found) } else { take(&mut self.gathered()) }
    }

    /// How much the cache may reserve before it tries to make do with what it has.
    fn allowance(&self, bytes: usize) -> usize {
        let peak =
            self.peak_in_use.load(Relaxed).max(self.in_use.load(Relaxed).saturating_add(bytes));
        peak.saturating_add(peak / 8).max(FREE_GROWTH)
    }

    /// A segment of exactly the size asked for, so that a memory checker sees every overrun.
    fn bypass(&self, bytes: usize, intent: Intent<'_>) -> Result<Option<Block>> {
        self.release_idle(0, intent)?;
        match self.grow(bytes, bytes)? {
            None => self.trim_and_grow(bytes, intent),
            found => Ok(found),
        }
    }

    fn trim_and_grow(&self, bytes: usize, intent: Intent<'_>) -> Result<Option<Block>> {
        if intent.may_ask_driver() {
            self.trim()?;
        }
        self.grow(bytes, bytes)
    }

    /// The arena, with every thread's recent blocks merged into it.
    fn gathered(&self) -> MutexGuard<'_, Arena> {
        let mut arena = self.arena.lock();
        self.recent.drain(|block| arena.put(block));
        arena
    }

    fn grow(&self, segment_bytes: usize, bytes: usize) -> Result<Option<Block>> {
        let limit = self.limit.load(Relaxed);
        let claim = |now: usize| now.checked_add(segment_bytes).filter(|&after| after <= limit);
        let Ok(before) = self.reserved.fetch_update(Relaxed, Relaxed, claim) else {
            return Ok(None);
        };
        let _span = memory_span!(DEBUG, "reserve", self, segment_bytes);
        let outcome = self.source.allocate(segment_bytes);
        let Ok(Some(segment)) = outcome else {
            self.reserved.fetch_sub(segment_bytes, Relaxed);
            return outcome.map(|_| None);
        };
        self.peak_reserved.fetch_max(before + segment_bytes, Relaxed);
        Ok(Some(self.arena.lock().add_segment(segment, Tier::of(bytes), bytes)))
    }

    fn release_idle(&self, target: usize, intent: Intent<'_>) -> Result<()> {
        if !intent.may_ask_driver() {
            return Ok(());
        }
        let mut prober = Prober::new(Intent::Host);
        self.release_down_to(target, |stamps| prober.is_ready(stamps))
    }

    fn release_down_to(
        &self,
        target: usize,
        mut accept: impl FnMut(&crate::order::Stamps) -> Result<bool>,
    ) -> Result<()> {
        while self.reserved.load(Relaxed) > target {
            // Waiting and freeing are slow, so the arena is not locked for them.
            let Some(whole) = self.gathered().take_segment(&mut accept)? else { break };
            if Hazard::Release.is_guarded()
                && let Err(error) = whole.stamps.wait()
            {
                self.arena.lock().put(whole);
                return Err(error);
            }
            let Some(segment) = self.arena.lock().forget_segment(whole) else { continue };
            self.reserved.fetch_sub(segment.bytes, Relaxed);
            let _span = memory_span!(DEBUG, "release", self, segment.bytes);
            // SAFETY: no buffer has a part of it, and all work on it has ended.
            unsafe { self.source.free(segment) }?;
        }
        Ok(())
    }

    #[cold]
    fn out_of_memory(&self, requested: usize) -> Error {
        Error::out_of_memory(
            self.source.describe(),
            requested,
            self.in_use.load(Relaxed),
            self.reserved.load(Relaxed),
            Some(self.limit.load(Relaxed)).filter(|&limit| limit != usize::MAX),
        )
    }
}

impl Drop for Cache {
    /// This runs only when a whole platform goes away, which [`Platform::gpu`] never does.
    ///
    /// [`Platform::gpu`]: scull_platform::Platform::gpu
    fn drop(&mut self) {
        // One failed call should not leak every segment after it.
        if let Err(error) = self.trim().or_else(|_| self.trim()) {
            tracing::warn!(%error, "could not give cached memory back");
        }
    }
}
