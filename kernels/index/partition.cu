// Puts each tile of an index in the order of its buckets, so that a bucket's block need not read
// the whole index. No tile waits for another, and no memory has to start as zeros.

#include "index/deal.cuh"

namespace scull {

constexpr u32 kLongestPartitionTile = 4 * kBucketThreads;

struct PartitionArgs {
  Index index;
  Deal deal;
  Partition partition;
};

SCULL_DENSE_KERNEL(partition, kBucketThreads, 2, PartitionArgs) {
  __shared__ BinCounts counts;
  __shared__ u32 rows[kLongestPartitionTile];
  __shared__ Entry entries[kLongestPartitionTile];
  const Partition& out = args.partition;
  const u32 tile = blockIdx.x, first = tile * out.tile_len;
  const Stretch stretch(out.tile_len);

  let_next_launch_start();
  const u32 lowest_bad =
      lowest_in_block(read_keys(args.index, first + stretch.first, stretch.steps,
                                [&](u32 step, u32 row) { rows[stretch.at(step)] = row; }));
  if (threadIdx.x == 0) out.lowest_bad[tile] = lowest_bad;
  const u32 start = sort_by_digit<Keys::kVaried>(
      stretch, counts, [&](u32 at) { return Entry{first + at, rows[at]}; },
      [&](u32 row) { return args.deal.bucket_of(row); }, entries);
  if (threadIdx.x <= 1 << args.deal.bits) out.starts[threadIdx.x * out.tiles + tile] = start;
  // The last warp's ranks have ended at the end of each bin.
  const u32 kept = counts.of_warp[kBucketWarps - 1][kBins - 1];
  for (u32 at = threadIdx.x; at < kept; at += kBucketThreads) out.entries[first + at] = entries[at];
  // The buckets wait only for this launch, and need the one before it too: that fills the table.
  if (tile == 0) wait_for_previous_launch();
}

}  // namespace scull
