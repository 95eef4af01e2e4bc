// Checks an index, for an op that takes nothing or does not check as it goes.

#include "index/index.cuh"
#include "support/tile.cuh"

namespace scull {

struct CheckArgs {
  Index index;
  FaultSink sink;
  u32* is_bad;  // if not null, a bad value sets it
};

constexpr u32 kCheckTile = 8 * kRowThreads;

SCULL_KERNEL(check_index, kRowThreads, CheckArgs) {
  const Index& index = args.index;
  const u64 first = u64{blockIdx.x} * kCheckTile;
  // To check a value needs only its own axis.
  const bool is_single = index.depth == 1;
  bool is_bad = false;
#pragma unroll
  for (u32 step = 0; step < kCheckTile / kRowThreads; ++step) {
    const u64 position = min(first + slot(step), index.count - 1);
    const u64 row =
        is_single ? index.on_axis(index.value(position), index.axes[0]) : index.row_at(position);
    is_bad |= row == kBadRow;
  }
  if (!__syncthreads_or(is_bad)) return;
  if (args.is_bad && threadIdx.x == 0) atomicMax(args.is_bad, 1);
  report_bad_index(index, args.sink, kCheckTile, [&](u32 slot) { return first + slot; });
}

}  // namespace scull
