// Sums segments of rows that differ in width, and hands each sum to an epilogue. A lookup's
// segments are its bags, and an update's are the rows that those name.
//
// A team of lanes takes one run. One launch takes the runs of long segments. Each leaves its total,
// and the team that is the last to do so for a group folds that group. The short segments have a
// launch of their own, beside that one.
#pragma once

#include "tables/directory.cuh"
#include "tables/quads.cuh"

namespace scull {

constexpr u32 kSumThreads = 128;

// A job has:
//   Acc                             the type that is added in
//   kRunLoads                       the loads that a lane has in flight for a run
//   kLongestAlone                   a longer segment is among the runs
//   runs(), run(number)             those
//   segments(), segment(number)     a Segment has its `span` and `width`
//   sum(segment, run, column, team) a lane's quad of a run's sum; the whole warp calls it
//   sum_alone(segment, len, column, team)  the same for a short segment, or for none of it
//   prefetch(segment, part, parts)  some lanes each ask for a part of what that will read
//   needs_whole_row()               whether the epilogue must `measure` all of a sum before any use
//   Epilogue(job, segment)          with load(column), measure(...) and finish(sum, column)

struct Sums {
  void* totals;   // a row for each run of a segment that has several
  u32* arrivals;  // a word for each of those, which starts as zero
  u32 pitch;      // of the totals, in quads
  u32 team_bits;
  u32 share;  // the short segments that a team takes: a power of two, up to its lanes

  SCULL_DEVICE u32 team() const { return 1 << team_bits; }

  SCULL_DEVICE u32 member() const { return lane() & (team() - 1); }

  SCULL_DEVICE u32 teams_of_warp() const { return kWarpSize >> team_bits; }

  SCULL_DEVICE u32 team_in_warp() const { return lane() >> team_bits; }

  template <typename Acc>
  SCULL_DEVICE Quad<Acc>* total_at(u32 slot, u32 column) const {
    return static_cast<Quad<Acc>*>(totals) + u64{slot} * pitch + column / kQuad;
  }
};

// How a warp goes through the columns of its rows, which may be wider than a team. To measure a row
// first, all its slices but the last are summed twice.
struct RowSlices {
  u32 len;
  u32 end;
  u32 first_due;
  bool measures;

  // The whole warp calls it. An idle team has no width.
  template <typename Job>
  SCULL_DEVICE RowSlices(const Job& job, const Sums& sums, u32 width, bool is_final)
      : len(kQuad << sums.team_bits),
        end((greatest_of_lanes(width) + len - 1) & -len),
        measures(job.needs_whole_row() && any_lane(is_final && width > 0)) {
    first_due = measures ? end - len : 0;
  }
};

// The whole warp calls it. `sum` gives a lane's quad at a column. It goes to the epilogue, or else
// to this slot of the totals.
template <typename Job, typename SumAt>
SCULL_DEVICE void settle(const Job& job, const Sums& sums, const RowSlices& slices,
                         const typename Job::Segment& segment, u32 slot, SumAt sum) {
  const auto [slice, end, first_due, measures] = slices;
  const u32 own = kQuad * sums.member();
  const bool is_final = slot == kFinal;
  typename Job::Epilogue epilogue(job, segment);
#pragma unroll 1
  for (u32 done = 0; done < first_due + end; done += slice) {
    const u32 column = (done < end ? done : done - end) + own;
    const bool is_due = done + slice > first_due && column < segment.width;
    if (is_due && is_final) epilogue.load(column);
    const auto total = sum(column);
    if (measures && done <= first_due) {
      epilogue.measure(total, column);
      if (done == first_due) epilogue.end_measuring(sums, is_final);
    }
    if (!is_due) continue;
    if (is_final) {
      epilogue.finish(total, column);
    } else {
      *sums.total_at<typename Job::Acc>(slot, column) = total;
    }
  }
}

template <typename Job, typename SumAt>
SCULL_DEVICE void settle(const Job& job, const Sums& sums, const typename Job::Segment& segment,
                         u32 slot, SumAt sum) {
  settle(job, sums, RowSlices(job, sums, segment.width, slot == kFinal), segment, slot, sum);
}

template <u32 kBatch, typename Acc>
SCULL_DEVICE Quad<Acc> sum_totals(const Quad<Acc>* next, u64 step, u32 count) {
  using Of = Quads<Acc, true>;
  Accumulator<Sum, Acc, kQuad> acc(Fold::kSum, false);
#pragma unroll 1
  for (; static_cast<int>(count) > 0; count -= kBatch, next += kBatch * step) {
    typename Of::Loaded batch[kBatch];
#pragma unroll
    for (u32 k = 0; k < kBatch; ++k) {
      batch[k] = Of::load(next + min(k, count - 1) * step, kQuad, load_fresh<Vector>);
    }
    acc.template take<Acc>(batch, count);
  }
  return acc.total;
}

// The whole warp calls it, each team once it has left the total of `run`, if that has a slot. A
// group's total replaces its first member's.
template <typename Job>
SCULL_DEVICE void climb(const Job& job, const Sums& sums, typename Job::Segment& segment, Run run) {
  const u32 number = (run.start - segment.span.start) / kRun, first = run.total - number;
  const u32 runs = (segment.span.len + kRun - 1) / kRun;
  bool climbs = run.total != kFinal;
#pragma unroll 1
  for (u32 level = 0, stride = 1; any_lane(climbs); ++level, stride *= kRun) {
    const u32 reach = stride * kRun, start = number & -reach;
    const u32 members = (min(runs - start, reach) + stride - 1) / stride;
    __threadfence();
    sync_lanes();
    // A group of several on a higher level has hundreds of slots, so this word is its own.
    if (climbs && members > 1 && sums.member() == 0) {
      climbs = atomicAdd(sums.arrivals + first + start + level, 1) == members - 1;
    }
    __threadfence();
    sync_lanes();
    climbs = from_member(u32{climbs}, 0, sums.team());
    if (!climbs) segment.width = 0;
    settle(job, sums, segment, reach >= runs ? kFinal : first + start, [&](u32 column) {
      return sum_totals<Job::kRunLoads>(sums.total_at<typename Job::Acc>(first + start, column),
                                        u64{stride} * sums.pitch,
                                        column < segment.width ? members : 0);
    });
    climbs = climbs && reach < runs;
  }
}

// A team that is past the end of the work looks at the last item, and then idles.
template <typename Job>
SCULL_DEVICE void sum_runs(const Job& job, const Sums& sums) {
  // It would take the registers that the loads need.
  __shared__ typename Job::Segment found[kSumThreads];
  auto& segment = found[threadIdx.x];
  let_next_launch_start();
  const u32 count = job.runs(), step = gridDim.x * (kSumThreads >> sums.team_bits);
  u32 first = (blockIdx.x * kSumThreads + threadIdx.x) / kWarpSize * sums.teams_of_warp();
#pragma unroll 1
  for (; first < count; first += step) {
    const u32 item = first + sums.team_in_warp();
    Run run = job.run(min(item, count - 1));
    segment = job.segment(run.segment);
    if (item >= count) segment.width = 0, run.total = kFinal;
    sync_lanes();
    settle(job, sums, segment, run.total, [&](u32 column) {
      const bool has_columns = column - kQuad * sums.member() < segment.width;
      return job.sum(segment, Span{run.start, has_columns ? run.len : 0}, column, sums.team());
    });
    if (any_lane(run.total != kFinal)) climb(job, sums, segment, run);
  }
}

// The whole warp calls it, for the short ones among `most` segments from `first` on. That is a
// power of two, with at least one for each team and at most one for each lane. The lanes look them
// up side by side, into the shared `found`, which has room for one for each thread. A small batch
// waits for the launch before only once it has looked them up.
template <bool kIsSmall, typename Job>
SCULL_DEVICE void sum_in_warp(const Job& job, const Sums& sums, u32 first, u32 most, u32 count,
                              typename Job::Segment* found) {
  const u32 item = first + (lane() & (most - 1)), bits = __ffs(most) - 1;
  auto own = job.segment(min(item, count - 1));
  if (item >= count || own.span.len > Job::kLongestAlone) own.width = 0;
  job.prefetch(own, lane() >> bits, kWarpSize >> bits);
  const RowSlices slices(job, sums, own.width, true);
  found[threadIdx.x] = own;
  if (kIsSmall) wait_for_previous_launch();
  sync_lanes();
  const auto* next = found + threadIdx.x - lane() + sums.team_in_warp();
#pragma unroll 1
  for (u32 done = 0; done < most; done += sums.teams_of_warp()) {
    const auto& segment = next[done];
    settle(job, sums, slices, segment, kFinal, [&](u32 column) {
      const bool has_columns = column - kQuad * sums.member() < segment.width;
      return job.sum_alone(segment, has_columns ? segment.span.len : 0, column, sums.team());
    });
  }
  sync_lanes();
}

template <typename Job>
SCULL_DEVICE void sum_short_segments(const Job& job, const Sums& sums) {
  __shared__ typename Job::Segment found[kSumThreads];
  const u32 most = sums.teams_of_warp() * sums.share, count = job.segments();
  const u32 step = gridDim.x * (kSumThreads / kWarpSize) * most;
  u32 first = (blockIdx.x * (kSumThreads / kWarpSize) + threadIdx.x / kWarpSize) * most;
#pragma unroll 1
  for (; first < count; first += step) sum_in_warp<false>(job, sums, first, most, count, found);
  // Whatever follows must follow the runs too.
  if (blockIdx.x == gridDim.x - 1) wait_for_previous_launch();
}

// A lane that is past the end of a row still serves its team, and repeats the row's last quad.
SCULL_DEVICE u32 column_within(u32 column, u32 width) {
  return min(column, (width - 1) & -kQuad);
}

#define SCULL_SUMS(name, run_blocks, short_blocks, Args, ...)         \
  SCULL_DENSE_KERNEL(name##_runs, kSumThreads, run_blocks, Args) {    \
    sum_runs(__VA_ARGS__{args}, args.sums);                           \
  }                                                                   \
  SCULL_DENSE_KERNEL(name##_short, kSumThreads, short_blocks, Args) { \
    sum_short_segments(__VA_ARGS__{args}, args.sums);                 \
  }

}  // namespace scull
