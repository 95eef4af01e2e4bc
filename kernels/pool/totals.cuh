// The later levels of a pool: the totals of a long segment's runs. The last launch folds up to two
// levels. For more, one before it folds each kRun totals into the first of them.
#pragma once

#include "pool/pool.cuh"

namespace scull {

// Folds up to kRun totals.
template <typename Acc, u32 kBatch>
SCULL_DEVICE Acc fold_run_of_totals(Fold fold, const typename Acc::Total* next, u64 step, u32 len) {
  Acc acc(fold, false);
#pragma unroll 1
  for (len = min(len, kRun); static_cast<int>(len) > 0; len -= kBatch, next += kBatch * step) {
    typename Acc::Total batch[kBatch];
#pragma unroll
    for (u32 k = 0; k < kBatch; ++k) {
      if (k < len) batch[k] = next[k * step];
    }
    acc.template take<typename Acc::Acc>(batch, len);
  }
  return acc;
}

// The whole warp calls it, a lane to each column from `first` on.
template <typename Acc>
SCULL_DEVICE void fold_totals(const PoolArgs& args, u32 segment, u32 window, u32 slot, u32 runs,
                              u32 first) {
  const u32 len = args.is_final ? (runs + args.stride - 1) / args.stride : min(runs, kRun);
  const u32 counted = args.is_final ? runs : len;
  bool has_gap = false;
#pragma unroll 8
  for (u32 at = lane(); at < counted; at += kWarpSize) {
    has_gap |= args.long_segments[window + min(at, runs - 2)] != segment;
  }
  // With bad offsets another segment may have taken a window, whose slot is then unwritten.
  if (any_lane(has_gap)) return;
  u32 terms = 0;
#pragma unroll 8
  for (u32 at = lane(); at < counted; at += kWarpSize) terms += args.counts[slot + at];

  const u32 column = min(first + lane(), args.width - 1);
  auto* own = static_cast<typename Acc::Total*>(args.totals) + u64{slot} * args.width + column;
  const u64 step = u64{args.stride} * args.width;
  Acc acc(args.fold, false);
  constexpr u32 kFew = 8, kMany = 128 / sizeof(*own);
  if (len <= kFew) acc = fold_run_of_totals<Acc, kFew>(args.fold, own, step, len);
#pragma unroll 1
  for (u32 done = 0; len > kFew && done < len; done += kRun) {
    acc.take_total(
        fold_run_of_totals<Acc, kMany>(args.fold, own + done * step, step, len - done).total);
  }
  for (u32 distance = 1; distance < kWarpSize; distance *= 2) {
    terms += from_lane(terms, lane() ^ distance);
  }
  if (first + lane() >= args.width) return;
  if (args.is_final) return store_result(args, acc, segment, column, terms);
  *own = acc.total;
}

// Few windows start a fold. So each lane looks at one item, and the warp then takes those that do.
// Neighbouring items go to different warps.
template <typename Acc>
SCULL_DEVICE void pool_totals(const PoolArgs& args) {
  let_next_launch_start();
  const u32 strips = (args.width + kWarpSize - 1) / kWarpSize;
  const u64 warps = u64{gridDim.x} * (kPoolThreads / kWarpSize), items = u64{args.windows} * strips;
  u64 first = (u64{blockIdx.x} * kPoolThreads + threadIdx.x) / kWarpSize;
#pragma unroll 1
  do {
    const u64 item = first + lane() * warps;
    const u32 window = item / strips, strip = item % strips;
    wait_for_previous_launch();
    const u32 segment = item < items ? args.long_segments[window] : kNoRow;
    const Span whole = segment == kNoRow ? Span{} : args.bounds.span(segment);
    const u32 number = window - first_window(whole);
    const bool starts = segment != kNoRow && (args.is_final ? number : number % kRun) == 0;
    const u32 slot = 2 * first_window(whole) + number, runs = runs_of(whole) - number;
#pragma unroll 1
    for (LaneMask left = lanes_where(starts); left != 0; left &= left - 1) {
      const int from = __ffs(left) - 1;
      fold_totals<Acc>(args, from_lane(segment, from), from_lane(window, from),
                       from_lane(slot, from), from_lane(runs, from),
                       from_lane(strip, from) * kWarpSize);
    }
  } while ((first += warps * kWarpSize) < items);
}

}  // namespace scull
