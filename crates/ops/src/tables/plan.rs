//! A batch's ids, checked and laid out for a lookup and an update.

use std::fmt;
use std::ops::Range;

use scull_memory::Stream;
use scull_phi::{DType, DenseTensor, DeviceContext, Error, KernelBackend, Result, TensorView};

use super::op::{ListIds, ListIdsArgs, SortKeys, SortKeysArgs};
use super::{TableIds, TableSet};
use crate::index::{RUN, Rule};

/// The key of an id that is left out.
pub(super) const NO_KEY: u32 = u32::MAX;
/// The words of a plan's header, of a bag and of a run. Each part starts at a multiple of the last.
pub(super) const HEADER_WORDS: usize = 12;
pub(super) const RECORD_WORDS: usize = 4;

/// What the layout of a plan depends on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PlanSize {
    pub(super) batch: usize,
    pub(super) positions: usize,
    /// No sample of a feature has more ids.
    pub(super) longest: usize,
    pub(super) is_weighted: bool,
}

/// The parts of a plan, in the order that they lie in, which aligns each with no gap.
/// `kernels/tables/directory.cuh` says what each is.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "cuda"), expect(dead_code))]
pub(super) enum Part {
    Header,
    Runs,
    Bags,
    Weights,
    Keys,
    Owners,
    Padded,
}

/// Where those are, in one tensor of u32.
#[derive(Clone, Copy)]
pub(super) struct Parts([usize; 7]);

impl Parts {
    pub(super) fn new(set: &TableSet, size: PlanSize) -> Self {
        let (bags, positions) = (set.slots * size.batch, size.positions);
        let weights =
            if size.is_weighted { positions * set.wide().size() / size_of::<u32>() } else { 0 };
        let padded = if set.has_padded_mean { bags } else { 0 };
        let runs = if size.longest > RUN { most_totals(positions) } else { 0 };
        let [bags, runs] = [bags, runs].map(|records| records * RECORD_WORDS);
        Self([HEADER_WORDS, runs, bags, weights, positions, positions, padded])
    }

    pub(super) fn range(&self, part: Part) -> Range<usize> {
        let start = self.0[..part as usize].iter().sum();
        start..start + self.0[part as usize]
    }

    pub(super) fn words(&self) -> usize {
        self.0.iter().sum()
    }
}

/// Only a segment of more than one run leaves totals, so it has fewer than two for each [`RUN`]
/// terms.
pub(super) fn most_totals(positions: usize) -> usize {
    2 * positions / RUN
}

/// The ids of one batch, checked and laid out. A lookup makes it, and the update takes it.
///
/// It has its own copy of them, so their tensors may be reused at once. After a bad id or offset on
/// a device, each call that uses the plan reports that error: a lookup gives zeros, and an update
/// changes nothing.
pub struct LookupPlan {
    pub(super) set: TableSet,
    pub(super) size: PlanSize,
    pub(super) words: DenseTensor,
    pub(super) sorted: Option<DenseTensor>,
    /// That which made it, if one did. Each replay then fills it anew.
    capture: Option<Stream>,
}

/// Gives a tensor of u32 of this length.
pub(super) type Allocate<'a> = &'a mut dyn FnMut(usize) -> Result<DenseTensor>;

fn allocator(context: &DeviceContext) -> impl FnMut(usize) -> Result<DenseTensor> {
    |len| DenseTensor::empty(context, DType::U32, &[len])
}

impl LookupPlan {
    pub(super) fn new(
        context: &DeviceContext,
        described: (&TableSet, TensorView<'_>),
        ids: &TableIds<'_>,
    ) -> Result<Self> {
        // SAFETY: the tensors are new.
        unsafe { Self::new_in(context, described, ids, &mut allocator(context)) }
    }

    /// # Safety
    /// That of [`sort_in`](Self::sort_in).
    pub(super) unsafe fn new_in(
        context: &DeviceContext,
        (set, directory): (&TableSet, TensorView<'_>),
        ids: &TableIds<'_>,
        allocate: Allocate<'_>,
    ) -> Result<Self> {
        context.check_place(set.op, "the tables", directory.place())?;
        let (sources, size) = ids.check(context, set)?;
        let mut words = allocate(Parts::new(set, size).words())?;
        let args = ListIdsArgs { set, directory, sources: &sources, size, words: words.view_mut() };
        context.call::<ListIds>(args)?;
        let capture = context.stream().filter(|stream| stream.is_capturing()).cloned();
        let mut plan = Self { set: set.clone(), size, words, sorted: None, capture };
        // A GPU stages the distinct rows of pinned tables, which the sort finds.
        if set.pinned_keys > 0 && context.kernel_backend() == KernelBackend::Cuda {
            plan.sorted = Some(plan.sorted_keys(context, allocate)?);
        }
        Ok(plan)
    }

    /// The number of samples.
    pub fn batch_size(&self) -> usize {
        self.size.batch
    }

    /// Sorts the ids by their rows, which the update would otherwise do first. It needs no
    /// gradient, so give it a context on a second stream, and it runs beside the rest of the model.
    ///
    /// # Errors
    /// [`Error::Unsupported`] for a plan that a capture has made, except in that same capture. A
    /// replay would change the ids, and leave the sort as it was.
    pub fn sort(&mut self, context: &DeviceContext) -> Result<()> {
        // SAFETY: the tensor is new.
        unsafe { self.sort_in(context, &mut allocator(context)) }
    }

    /// The same, into a tensor of u32 of the length that `allocate` is given.
    ///
    /// # Safety
    /// Nothing else ever writes a tensor that `allocate` gives, not even a graph.
    #[doc(hidden)]
    pub unsafe fn sort_in(
        &mut self,
        context: &DeviceContext,
        allocate: Allocate<'_>,
    ) -> Result<()> {
        if self.sorted.is_some() {
            return Ok(());
        }
        if self.may_be_replayed(context) {
            let reason = "a plan that a capture has made can be sorted only in that capture";
            return Err(Error::unsupported(self.set.op, reason));
        }
        self.sorted = Some(self.sorted_keys(context, allocate)?);
        Ok(())
    }

    /// Whether it can change between two submissions on this context.
    fn may_be_replayed(&self, context: &DeviceContext) -> bool {
        let is_current = |capture| context.stream().is_some_and(|own| own.is_same(capture));
        self.capture.as_ref().is_some_and(|capture| !is_current(capture))
    }

    /// Lends it with its sorted keys, which are of the same ids.
    pub(super) fn with_sorted(
        &self,
        context: &DeviceContext,
        work: impl FnOnce(&Self, TensorView<'_>) -> Result<()>,
    ) -> Result<()> {
        match &self.sorted {
            Some(sorted) => work(self, sorted.view()),
            None if self.may_be_replayed(context) => {
                let (set, words) = (self.set.clone(), self.words.copy_to(context)?);
                Self { set, words, sorted: None, capture: None, ..*self }.with_sorted(context, work)
            }
            None => work(self, self.sorted_keys(context, &mut allocator(context))?.view()),
        }
    }

    fn sorted_keys(&self, context: &DeviceContext, allocate: Allocate<'_>) -> Result<DenseTensor> {
        self.check_for(context, &self.set)?;
        let mut sorted = allocate(self.sorted_words(context))?;
        context.call::<SortKeys>(SortKeysArgs { plan: self, sorted: sorted.view_mut() })?;
        Ok(sorted)
    }

    /// What [`from_parts`](Self::from_parts) needs beside the tensors.
    #[doc(hidden)]
    pub fn size(&self) -> PlanSize {
        self.size
    }

    /// The word of a plan's first tensor that is not zero after a bad id or offset.
    #[doc(hidden)]
    pub const VERDICT_WORD: usize = 7;

    /// A plan again, for an engine that owns its tensors.
    ///
    /// # Safety
    /// They are the memory that was given to a plan of this set and size, and hold what that left
    /// there.
    #[doc(hidden)]
    pub unsafe fn from_parts(
        set: TableSet,
        size: PlanSize,
        words: DenseTensor,
        sorted: Option<DenseTensor>,
    ) -> Self {
        Self { set, size, words, sorted, capture: None }
    }

    pub(super) fn parts(&self) -> Parts {
        Parts::new(&self.set, self.size)
    }

    /// How the keys name the rows of all tables.
    pub(super) fn key_rule(&self) -> Rule {
        let rule = Rule::over(&[self.set.keys]).expect("there are under 2^32");
        Rule { skip: Some(NO_KEY.into()), wraps: false, ..rule }
    }

    pub(super) fn sorted_words(&self, context: &DeviceContext) -> usize {
        #[cfg(feature = "cuda")]
        if context.kernel_backend() == KernelBackend::Cuda {
            return super::cuda::sorted_words(self);
        }
        _ = context;
        crate::index::cpu::sorted_words(self.size.positions)
    }

    pub(super) fn check_for(&self, context: &DeviceContext, set: &TableSet) -> Result<()> {
        if !self.set.plans_like(set) {
            return Err(Error::invalid_argument(set.op, "the plan was made for other tables"));
        }
        context.check_place(set.op, "the plan", self.words.place())
    }
}

impl fmt::Debug for LookupPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let PlanSize { batch, positions, .. } = self.size;
        write!(f, "LookupPlan({positions} ids of {batch} samples on {})", self.words.place())
    }
}
