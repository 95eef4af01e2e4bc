//! The segments of a sorted index: the sort or a plan, and then the launches of each level.

use bytemuck::{Pod, Zeroable};
use scull_memory::Queue;
use scull_phi::{Launch, Result};
use scull_platform::LaunchConfig;

use super::call::{Call, RUN_BLOCKS, SEGMENT_BLOCKS};
use super::kernels::{FirstLevel, SortedKernels};
use crate::copy::cuda::keep_tiles;
use crate::index::cuda::{Index, Level, Levels, Purpose, Sort, Sorted, levels};
use crate::support::bindings::combine::{COMBINE_UNTOUCHED, UntouchedArgs};
use crate::support::bindings::epilogue::Table;
use crate::support::bindings::loader::{Carried, Rows, Totals};
use crate::support::bindings::segments::{Runs, ShortSegments, SortWait};

/// A call whose index is sorted, with the memory that its launches need.
pub(super) struct SortedCall<'a, Epilogue: 'static> {
    call: &'a Call<'a>,
    kernels: &'static SortedKernels<Epilogue>,
    epilogue: Epilogue,
    /// `None` if a plan has sorted the index already.
    sort: Option<Sort>,
    sorted: Sorted,
    levels: Levels,
    totals: u64,
    /// The table whose rows with no segment are still to write.
    unwritten: Option<Table>,
}

impl<'a, Epilogue: Pod + Send + Sync> SortedCall<'a, Epilogue> {
    pub(super) fn new<'l>(
        launch: &mut Launch<'l>,
        call: &'a Call<'l>,
        index: Index,
        kernels: &'static SortedKernels<Epilogue>,
        epilogue: Epilogue,
        unwritten: Option<Table>,
    ) -> Result<Self> {
        let (sorted, sort) =
            Sort::unless_planned(launch, index, call.selection.sorted, unwritten.is_some())?;
        let levels = levels(if kernels.totals.is_some() { call.selection.count } else { 0 });
        let totals = launch.scratch::<u8>(levels.iter().map(|&level| bytes(call, level)).sum())?;
        Ok(Self { call, kernels, epilogue, sort, sorted, levels, totals, unwritten })
    }

    /// # Safety
    /// `queue` is that of its launch, which may read `values` and write what the epilogue names.
    pub(super) unsafe fn run(&self, queue: &mut Queue<'_>, values: Rows) -> Result<()> {
        let (call, kernels) = (self.call, self.kernels);
        // Fetching a word by its position would waste seven eighths of every sector read.
        let carried = kernels.carried.filter(|_| {
            let is_word = call.selection.outer == 1 && call.row_bytes == size_of::<u32>();
            self.sort.is_some() && is_word && values.values != 0
        });
        let rows = kernels.vectors.filter(|_| call.takes_vectors).unwrap_or(kernels.elements);
        // SAFETY: the caller vouches for the tensors, and `new` sized the rest. A plan was sorted
        // from its own copy of the index, under this selection's rule, and on this device.
        unsafe {
            if let Some(sort) = &self.sort {
                sort.run(queue, Purpose::Combine { carried: carried.map(|_| values.values) })?;
            }
            match carried {
                Some(carried) => {
                    self.fold_values(queue, carried, Carried { scale: values.scale })?
                }
                None => self.fold_values(queue, rows, values)?,
            }
            self.fold_totals(queue)?;
            self.write_untouched(queue)
        }
    }

    /// The launch that follows the sort waits for it, and relays that to the later ones.
    fn wait(&self, follows_sort: bool) -> SortWait {
        match self.sort {
            None => SortWait::NONE,
            Some(_) if follows_sort => SortWait::OWN,
            Some(_) => SortWait::RELAY,
        }
    }

    fn grid(&self, items: usize, each: usize) -> Result<LaunchConfig> {
        Ok(self.call.looping_grid(items, each)?.with_early_start(true))
    }

    /// The runs of the first level, and the short segments beside them.
    ///
    /// # Safety
    /// That of [`run`](Self::run). If there is a sort, it was the last launch.
    unsafe fn fold_values<Loader: Pod + Send + Sync>(
        &self,
        queue: &mut Queue<'_>,
        kernels: FirstLevel<Loader, Epilogue>,
        loader: Loader,
    ) -> Result<()> {
        let Self { call, sorted, totals, epilogue, .. } = *self;
        let (packs, sink) = (call.packs(), queue.fault_sink()?);
        let runs = kernels.runs.filter(|_| self.levels[0].runs > 0);
        // With no sort to wait for, the first launch must not overtake one that fills the table.
        let is_sorting = self.sort.is_some();
        if let Some(kernel) = runs {
            let segments = Runs { sorted, totals, level: 0, wait: self.wait(true) };
            let config =
                self.grid(self.levels[0].runs * packs, RUN_BLOCKS)?.with_early_start(is_sorting);
            let arguments = call.arguments(packs, segments, loader, epilogue);
            // SAFETY: the caller vouches for the memory, and the kernel waits for the sort.
            unsafe { queue.launch_typed(kernel, config, arguments) }?;
        }
        let wait = self.wait(runs.is_none());
        let segments = ShortSegments { sorted, sink, wait, ..Zeroable::zeroed() };
        // A sparse result lists its rows even if they have no columns.
        let items = call.selection.count.min(call.selection.rule.rows()) * packs.max(1);
        let config =
            self.grid(items, SEGMENT_BLOCKS)?.with_early_start(is_sorting || runs.is_some());
        let arguments = call.arguments(packs, segments, loader, epilogue);
        // SAFETY: the same, and it shares no row with the runs.
        unsafe { queue.launch_typed(kernels.short, config, arguments) }
    }

    /// # Safety
    /// That of [`run`](Self::run), and the values have been folded.
    unsafe fn fold_totals(&self, queue: &mut Queue<'_>) -> Result<()> {
        let Self { call, sorted, mut totals, epilogue, .. } = *self;
        let Some(kernel) = self.kernels.totals else { return Ok(()) };
        // Totals are few, so a thread takes one element and more of them at once.
        let packs = call.row_elements();
        let pairs = self.levels.array_windows().take_while(|[below, _]| below.totals > 0);
        for (level, &[below, this]) in (1..).zip(pairs) {
            let loader = Totals { totals };
            totals += bytes(call, below) as u64;
            let segments = Runs { sorted, totals, level, wait: self.wait(false) };
            let config = self.grid(this.runs * packs, RUN_BLOCKS)?;
            let arguments = call.arguments(packs, segments, loader, epilogue);
            // SAFETY: `new` made room for each level, which waits before it reads the one below.
            unsafe { queue.launch_typed(kernel, config, arguments) }?;
        }
        Ok(())
    }

    /// # Safety
    /// That of [`fold_totals`](Self::fold_totals).
    unsafe fn write_untouched(&self, queue: &mut Queue<'_>) -> Result<()> {
        let Self { call, sorted, .. } = *self;
        let Some(Table { base, out, .. }) = self.unwritten else { return Ok(()) };
        let (extent, wait) = (call.extent(call.packs()), self.wait(false));
        let arguments = UntouchedArgs { extent, sorted, base, out, wait, ..Zeroable::zeroed() };
        let config = call.grid(keep_tiles(call.selection.rule.rows() * call.row_bytes))?;
        // SAFETY: the tiles cover a slab, and write only the rows that the sort left unmarked.
        unsafe { queue.launch_typed(COMBINE_UNTOUCHED, config.with_early_start(true), arguments) }
    }
}

/// The size of the totals that go up from a level.
fn bytes(call: &Call<'_>, level: Level) -> usize {
    level.totals * call.selection.outer * call.row_elements() * call.kernels.total_bytes
}
