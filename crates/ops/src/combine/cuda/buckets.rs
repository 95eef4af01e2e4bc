//! The segments of buckets: how a call is shared among blocks, and its launches.

use bytemuck::Zeroable;
use scull_memory::Queue;
use scull_phi::{Launch, Result};
use scull_platform::LaunchConfig;

use super::call::Call;
use crate::index::RUN;
use crate::index::cuda::{Deal, Index, Partition, Parts, take_spill};
use crate::support::bindings::buckets::{Buckets, POSITIONS_PER_TOTAL, Slices};
use crate::support::bindings::deal::BUCKET_THREADS;
use crate::support::bindings::epilogue::Table;
use crate::support::bindings::loader::Rows;
use crate::support::bindings::radix::BINS;
use crate::support::cuda::Divider;

const _: () = assert!(Partition::MOST_POSITIONS <= RUN.pow(3), "there are two levels of totals");

/// A fresh table of up to this many packs is filled by the buckets' own blocks.
const MOST_FILLED_PACKS: usize = 1 << 19;

/// A call that is shared among blocks by buckets of rows and by slices of columns.
pub(super) struct BucketCall<'a> {
    call: &'a Call<'a>,
    segments: Buckets,
    slices: usize,
}

/// The blocks for each multiprocessor. A second one only slows a call that is all latency.
pub(super) fn blocks_each(call: &Call<'_>) -> usize {
    let filled = if call.is_fresh { call.table_bytes() } else { 0 };
    if call.value_bytes() + filled > 8 << 20 || call.selection.count > 1 << 16 { 2 } else { 1 }
}

/// The number of buckets, and the packs of a slice. Each slice sorts its bucket again, but slices
/// are the only way to share out the terms of one row.
fn share(call: &Call<'_>) -> (usize, usize) {
    const SLICE_BYTES: usize = 256;
    const SECTOR_BYTES: usize = 32;
    let (selection, blocks) = (&call.selection, call.multiprocessors * blocks_each(call));
    let bytes = selection.outer * call.row_bytes;
    let wanted =
        (blocks / bytes.div_ceil(SLICE_BYTES)).max(selection.count / BUCKET_THREADS as usize);
    let most = blocks.min(BINS as usize).min(selection.rule.rows().next_power_of_two());
    let buckets = 1 << wanted.clamp(1, most).ilog2();
    let slices = (blocks / buckets).min(bytes.div_ceil(SECTOR_BYTES));
    (buckets, (selection.outer * call.packs()).div_ceil(slices))
}

impl<'a> BucketCall<'a> {
    /// Takes the memory from the launch. The table is not empty, and the path serves the call.
    pub(super) fn new(
        launch: &mut Launch<'_>,
        call: &'a Call<'a>,
        index: Index,
        is_partitioned: bool,
    ) -> Result<Self> {
        let (selection, packs, elements) = (&call.selection, call.packs(), call.row_elements());
        let (count, rows, outer) = (selection.count, selection.rule.rows(), selection.outer);
        let (buckets, slice_packs) = share(call);
        let slices = (outer * packs).div_ceil(slice_packs);
        let deal = Deal::new(buckets, rows, call.row_bytes);
        let most_terms = selection.rule.groups.map_or(count, |groups| groups.positions);
        let has_totals = most_terms > RUN && call.kernels.table.totals.is_some();
        let totals = if has_totals { count / POSITIONS_PER_TOTAL as usize } else { 0 };
        let total_bytes = totals * outer * elements * call.kernels.total_bytes;
        let (partition, spill, totals) = Parts::in_scratch(launch, |parts| {
            let partition = match is_partitioned {
                true => Partition::new(parts, &index, deal, call.multiprocessors),
                false => Partition::zeroed(),
            };
            let spill = take_spill(parts, &index, slices);
            (partition, spill, parts.take::<u32>(total_bytes.div_ceil(size_of::<u32>())))
        })?;
        let fills = call.is_fresh && outer * rows * packs <= MOST_FILLED_PACKS;
        let slice = |width: usize| Slices {
            extent: call.extent(width),
            len: Divider::new(slice_packs * (width / packs)),
        };
        let segments = Buckets {
            index,
            deal,
            partition,
            packs: slice(packs),
            elements: slice(elements),
            spill,
            totals,
            place_bits: deal.places(rows).next_power_of_two().ilog2(),
            unwritten_places: if fills { deal.places(rows) as u32 } else { 0 },
            ..Buckets::zeroed()
        };
        Ok(Self { call, segments, slices })
    }

    /// Whether it writes the rows of a fresh table that no position names.
    pub(super) fn fills_table(&self) -> bool {
        self.segments.unwritten_places > 0
    }

    /// # Safety
    /// `queue` is that of its launch, which was given these tensors.
    pub(super) unsafe fn run(
        &self,
        queue: &mut Queue<'_>,
        values: Rows,
        table: Table,
    ) -> Result<()> {
        let Self { call, slices, .. } = *self;
        let segments = Buckets { sink: queue.fault_sink()?, ..self.segments };
        let grid = [segments.deal.buckets() as u32, slices as u32, 1];
        let config = LaunchConfig::new_3d(grid, [BUCKET_THREADS, 1, 1]).with_early_start(true);
        let arguments = call.arguments(call.packs(), segments, values, table);
        // SAFETY: `new` sized the memory, and no two blocks share an element of the table. A block
        // waits before it reads the partition, and before it uses a table that another launch fills.
        unsafe {
            segments.partition.run(queue, segments.index, segments.deal)?;
            queue.launch_typed(call.unsorted_kernels().buckets, config, arguments)
        }
    }
}
