//! Grouping a short index in one or two launches: a block sorts the positions of each range of rows.

use bytemuck::Zeroable;
use scull_memory::Queue;
use scull_phi::{Launch, Result};
use scull_platform::LaunchConfig;

use super::{Deal, Index, Partition, Parts, take_spill};
use crate::index::Selection;
use crate::support::bindings::bucket::MOST_SCANNED;
use crate::support::bindings::deal::BUCKET_THREADS;
use crate::support::bindings::grouping::{BucketGroupsArgs, GROUPING_FROM_BUCKETS, Grouping};
use crate::support::bindings::radix::BINS;

/// One block may have to sort most of the positions, where the full sort shares them out.
const MOST_POSITIONS: usize = 1 << 17;
/// Up to here each block reads the whole index, as the buckets of a combine do.
const MOST_UNPARTITIONED: usize = 10_240;

const _: () = assert!(MOST_UNPARTITIONED <= MOST_SCANNED as usize);

pub(super) struct Ranges {
    arguments: BucketGroupsArgs,
    blocks: usize,
}

impl Ranges {
    pub(super) fn suit(selection: &Selection<'_>) -> bool {
        selection.sorted.is_none()
            && (1..=MOST_POSITIONS).contains(&selection.count)
            && (1..1 << 31).contains(&selection.rule.rows())
    }

    /// Takes the memory from the launch. They suit the index.
    pub(super) fn new(launch: &mut Launch<'_>, index: &Index) -> Result<Self> {
        let (count, rows) = (index.count as usize, index.rows as usize);
        let multiprocessors = launch.stream().device().info()?.multiprocessors() as usize;
        let is_partitioned = count > MOST_UNPARTITIONED;
        let most = (multiprocessors << u32::from(is_partitioned)).clamp(2, BINS as usize);
        let range = rows.div_ceil(most).next_power_of_two();
        let blocks = rows.div_ceil(range);
        let deal = Deal { bits: blocks.next_power_of_two().ilog2(), granule_bits: range.ilog2() };
        let (partition, spill) = Parts::in_scratch(launch, |parts| {
            let partition = match is_partitioned {
                true => Partition::new(parts, index, deal, multiprocessors),
                false => Partition::zeroed(),
            };
            (partition, take_spill(parts, index, 1))
        })?;
        Ok(Self {
            arguments: BucketGroupsArgs { deal, partition, spill, ..Zeroable::zeroed() },
            blocks,
        })
    }

    /// # Safety
    /// `queue` is that of its launch, which was given what `grouping` names. That has the same
    /// index, and a group for each row.
    pub(super) unsafe fn run(&self, queue: &mut Queue<'_>, grouping: Grouping) -> Result<()> {
        let arguments = BucketGroupsArgs { grouping, ..self.arguments };
        let config = LaunchConfig::new(self.blocks as u32, BUCKET_THREADS)
            .with_early_start(arguments.partition.tiles > 0);
        // SAFETY: `new` sized the memory, and the ranges share no row and no place. A block waits
        // before it reads the partition.
        unsafe {
            arguments.partition.run(queue, grouping.index, arguments.deal)?;
            queue.launch_typed(GROUPING_FROM_BUCKETS, config, arguments)
        }
    }
}
