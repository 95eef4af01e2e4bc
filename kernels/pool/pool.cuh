// The arguments of a pool. crates/ops/src/pool/mod.rs says what it computes.
#pragma once

#include "combine/fold.cuh"
#include "index/bounds.cuh"
#include "index/sorted.cuh"
#include "pool/team.cuh"
#include "support/tile.cuh"

namespace scull {

constexpr u32 kPoolThreads = 64;

// Lengths of rows are in packs, and for the totals' launches in elements.
struct PoolArgs {
  Bounds bounds;
  Index sources;     // the row at each place, unless that is the position's own
  const i32* order;  // the position at each place; null if they are the same
  // If not null, the segments in the order to take them in, with -1 for a gap. Their starts follow,
  // and then their ends. One that it leaves out has no place, and is not written.
  const i32* schedule;
  u32 entries;  // of the schedule, or else the number of segments
  const void* weights;
  const void* rows;
  const void* second;  // what else the terms need
  Verdicts verdicts;
  void* out;
  u64 empty;  // the bits of an element with no term

  // A window is the place at a multiple of kRun. Each run of a segment but its last has just one.
  // So a segment whose first window is `w` can keep what its runs leave from slot `2 * w` on.
  u32 windows;  // or 0 if no segment can have two runs
  u32 stride;   // the runs that each total stands for, in the totals' launches
  u32 is_final;
  u32* long_segments;  // the segment of each window's run, or kNoRow
  u32* counts;         // the terms of each slot
  void* totals;        // a row for each slot

  u32 width;
  u32 heads;
  u32 head_width;
  Divider slices_of_head;  // a slice is what a team takes of a row
  u32 first_slice;
  u32 team_bits;
  Fold fold;
  FaultSink sink;
};

SCULL_DEVICE u32 first_window(Span segment) {
  return (segment.start + kRun - 1) / kRun;
}

SCULL_DEVICE u32 runs_of(Span segment) {
  return (segment.len + kRun - 1) / kRun;
}

template <typename Acc>
SCULL_DEVICE void store_result(const PoolArgs& args, const Acc& acc, u32 segment, u32 column,
                               u32 terms) {
  auto result = acc.result(terms);
  if (terms == 0) {
    for (auto& item : result.item) item = from_low_bits<typename Acc::Element>(args.empty);
  }
  const u64 at = u64{segment} * args.width + column;
  if constexpr (sizeof(result) == sizeof(Vector)) {
    store_once(static_cast<Vector*>(args.out) + at, cuda::std::bit_cast<Vector>(result));
  } else {
    static_cast<decltype(result)*>(args.out)[at] = result;
  }
}

}  // namespace scull
