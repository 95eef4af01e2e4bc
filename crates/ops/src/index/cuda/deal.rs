//! Dealing an index to buckets: the host's side of `kernels/index/deal.cuh` and `partition.cu`.

use scull_memory::Queue;
use scull_phi::Result;
use scull_platform::LaunchConfig;

use super::Index;
use super::sorted::Parts;
use crate::support::bindings::bucket::MOST_HELD;
use crate::support::bindings::deal::{BUCKET_THREADS, Entry};
pub(crate) use crate::support::bindings::deal::{Deal, Partition};
use crate::support::bindings::partition::{LONGEST_PARTITION_TILE, PARTITION, PartitionArgs};

impl Deal {
    /// `buckets` is a power of two.
    pub(crate) fn new(buckets: usize, rows: usize, row_bytes: usize) -> Self {
        // With fewer granules, a bucket's share of the positions would vary too much.
        const FEWEST_ROUNDS: usize = 8;
        const GRANULE_BYTES: usize = 256;
        let granule = (GRANULE_BYTES / row_bytes).min(rows / (FEWEST_ROUNDS * buckets));
        Self { bits: buckets.ilog2(), granule_bits: granule.max(1).ilog2() }
    }

    pub(crate) fn buckets(self) -> usize {
        1 << self.bits
    }

    /// The rows of a bucket, of which the last granule may lie past the table.
    pub(crate) fn places(self, rows: usize) -> usize {
        rows.div_ceil(self.buckets() << self.granule_bits) << self.granule_bits
    }
}

/// The `spill` of `kernels/index/bucket.cuh`, for this many slices that each sort the buckets.
pub(crate) fn take_spill(parts: &mut Parts, index: &Index, slices: usize) -> u64 {
    let count = index.count as usize;
    parts.take::<Entry>(if count > MOST_HELD as usize { 2 * slices * count } else { 0 })
}

impl Partition {
    pub(crate) const MOST_POSITIONS: usize = (BUCKET_THREADS * LONGEST_PARTITION_TILE) as usize;

    /// The index has from 1 to `MOST_POSITIONS` positions.
    pub(crate) fn new(
        parts: &mut Parts,
        index: &Index,
        deal: Deal,
        multiprocessors: usize,
    ) -> Self {
        let count = index.count as usize;
        let tile_len = count
            .div_ceil(multiprocessors.min(BUCKET_THREADS as usize))
            .next_multiple_of(BUCKET_THREADS as usize)
            .min(LONGEST_PARTITION_TILE as usize);
        let tiles = count.div_ceil(tile_len);
        Self {
            entries: parts.take::<Entry>(count),
            starts: parts.take::<u32>((deal.buckets() + 1) * tiles),
            lowest_bad: parts.take::<u32>(tiles),
            tiles: tiles as u32,
            tile_len: tile_len as u32,
        }
    }

    /// With no tiles it launches nothing.
    ///
    /// # Safety
    /// `queue` is that of the launch that has its memory and the index, and it was made for these.
    pub(crate) unsafe fn run(self, queue: &mut Queue<'_>, index: Index, deal: Deal) -> Result<()> {
        let config = LaunchConfig::new(self.tiles, BUCKET_THREADS).with_early_start(true);
        // SAFETY: it writes only its own memory, so it may start early. It ends after the launch
        // before it, so a wait for it is a wait for both.
        unsafe {
            queue.launch_typed(PARTITION, config, PartitionArgs { index, deal, partition: self })
        }
    }
}
