// The first level of a pool: a team of lanes folds one slice of one run.
#pragma once

#include "pool/places.cuh"

namespace scull {

// The windows come first, as their runs are the longest. Then each segment takes its last run,
// which is usually all of it.
struct Task {
  u32 segment = 0;
  Span run = {};
  u32 slot = kNoRow;     // if the segment has other runs
  u32 out_row = kNoRow;  // the segment, if this is its last run
  bool is_first = true;

  // The whole warp calls it.
  SCULL_DEVICE Task(const PoolArgs& args, u32 item, bool is_leader, u32& lowest_bad) {
    const Bounds& bounds = args.bounds;
    const u32 place = min(item, args.windows - 1) * kRun;
    const u32 owner = any_lane(item < args.windows) ? bounds.owner(place, args.team_bits) : 0;
    if (item < args.windows) {
      segment = owner;
      const Span whole = bounds.span(segment);
      const u32 number = (place - whole.start) / kRun;
      if (number + 1 < runs_of(whole)) take(whole, number);
      if (is_leader) args.long_segments[item] = slot == kNoRow ? kNoRow : segment;
    } else if (item - args.windows < args.entries) {
      segment = out_row = item - args.windows;
      if (args.schedule) {
        const i32* entry = args.schedule + segment;
        run = bounds.between(load_constant(entry + args.entries),
                             load_constant(entry + 2 * args.entries));
        segment = out_row = load_constant(entry);
        if (segment >= bounds.segments) segment = 0, out_row = kNoRow;
      } else {
        const i64 start = bounds.offset(segment), end = bounds.offset(segment + 1);
        if (bounds.is_bad(segment + 1, start, end)) lowest_bad = segment + 1;
        run = bounds.between(start, end);
      }
      if (run.len > kRun) take(run, runs_of(run) - 1);
    }
  }

  SCULL_DEVICE void take(Span whole, u32 number) {
    run = {whole.start + number * kRun, min(whole.len - number * kRun, kRun)};
    slot = 2 * first_window(whole) + number, is_first = number == 0;
  }
};

// What a lane folds in one pack of columns.
template <typename Rule, typename Loader>
struct Strand {
  using Acc = Accumulator<Rule, typename Loader::Out, Loader::kPack>;
  using Terms = Loader;

  Loader loader;
  Acc acc;

  // A lane that is past the end still serves its team, and repeats the last column.
  SCULL_DEVICE Strand(const PoolArgs& args, const Task& task, u32 column, u32 end)
      : loader(args, task.segment, min(column, end - 1)), acc(args.fold, task.is_first) {}

  SCULL_DEVICE void store(const PoolArgs& args, const Task& task, u32 column, u32 terms) const {
    // A long segment is written here too, since bad offsets may hide it from the next launch.
    if (task.out_row != kNoRow) store_result(args, acc, task.out_row, column, terms);
    if (task.slot == kNoRow) return;
    static_cast<typename Acc::Total*>(args.totals)[u64{task.slot} * args.width + column] =
        acc.total;
    if (column == 0) args.counts[task.slot] = terms;
  }
};

// Slices lie along the grid's y axis, so one slice of every row is done before the next. A slice of
// the table can stay in the L2 cache where the whole would not. There is at least one segment.
template <typename Rule, typename Loader, typename Walk, u32... kStrand>
SCULL_DEVICE void pool_runs(const PoolArgs& args) {
  let_next_launch_start();
  const u32 team = 1 << args.team_bits, member = lane() & (team - 1);
  const u32 item = blockIdx.x * (kPoolThreads >> args.team_bits) + (threadIdx.x >> args.team_bits);
  const u32 slice = args.first_slice + blockIdx.y;
  u32 lowest_bad = kNoNumber;
  const Task task(args, item, member + slice == 0, lowest_bad);

  const auto [head, in_head] = args.slices_of_head.divide_narrow(slice);
  const u32 column = head * args.head_width + in_head * sizeof...(kStrand) * team + member;
  const u32 end = (head + 1) * args.head_width;
  Strand<Rule, Loader> strands[] = {{args, task, column + kStrand * team, end}...};
  const u32 terms = Walk::fold(strands, args, task.run, head, lowest_bad);
#pragma unroll
  for (u32 k = 0; k < sizeof...(kStrand); ++k) {
    if (column + k * team < end) strands[k].store(args, task, column + k * team, terms);
  }

  if (slice > 0) return;
  if (blockIdx.x + threadIdx.x == 0) {
    args.verdicts.report(args.sink);
    if (args.bounds.offset(0) != 0) lowest_bad = 0;
  }
  const u64 lowest = lowest_bad == kNoNumber ? kNoPosition : lowest_bad;
  report_lowest_of_warp(lowest, args.sink, [&](u64 number) {
    using Finding = FaultClaim::Finding;
    const u32 place = number - kFirstRowNumber;
    return number < kFirstRowNumber
               ? Finding{Fault::kBadOffset,
                         args.bounds.describe(min(u32(number), args.bounds.segments))}
               : Finding{Fault::kBadIndex, {place, args.sources.value(place), args.sources.rows}};
  });
}

}  // namespace scull
