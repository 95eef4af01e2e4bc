// The sums of a small batch, in one launch. Its time is that of its longest chain of loads, so a
// whole block loads the terms of a run at once, and then adds them in order from shared memory.
#pragma once

#include "tables/sums.cuh"

namespace scull {

constexpr u32 kSmallThreads = kRun, kSmallBlocks = 2;
// A run's sum waits in shared memory.
constexpr u32 kWidestSmall = 1024;

// The job also has:
//   term_at(place)          the Term there
//   loader(column, width)   the Terms of a QuadStrand

// The quads that a thread has in flight.
template <typename Acc>
constexpr u32 kSmallLoads = 32 / sizeof(Acc);

// Every thread calls it, with shared memory. `tile` is for each term's slice of columns, one term
// after another. `row` then has the run's sum.
template <typename Job, typename Acc = typename Job::Acc>
SCULL_DEVICE void sum_in_block(const Job& job, const Sums& sums, Span run, bool is_first, u32 width,
                               Quad<Acc>* tile, Quad<Acc>* row) {
  constexpr u32 kLoads = kSmallLoads<Acc>;
  __shared__ Term<Acc> terms[kRun];
  const u32 slice = kQuad << sums.team_bits, teams = kSmallThreads >> sums.team_bits;
  const u32 own_team = threadIdx.x >> sums.team_bits, held = kLoads * teams;
  if (threadIdx.x < run.len) terms[threadIdx.x] = job.term_at(run.start + threadIdx.x);
  __syncthreads();
#pragma unroll 1
  for (u32 first = 0; first < width; first += slice) {
    const auto loader = job.loader(column_within(first + kQuad * sums.member(), width), width);
    const auto own_term = [&](u32 done, u32 k) -> const Term<Acc>& {
      return terms[min(done + k * teams + own_team, run.len - 1)];
    };
    decltype(loader.load(0)) loaded[kLoads];
    const auto load = [&](u32 done) {
#pragma unroll
      for (u32 k = 0; k < kLoads; ++k) loaded[k] = loader.load(own_term(done, k).row);
    };
    Acc total = Sum::identity<Acc>(Fold::kSum, is_first);
    load(0);
#pragma unroll 1
    for (u32 done = 0; done < run.len; done += held) {
#pragma unroll
      for (u32 k = 0; k < kLoads; ++k) {
        const Term<Acc>& term = own_term(done, k);
        tile[k * kSmallThreads + threadIdx.x] = loader.term(loaded[k], term.weight);
      }
      __syncthreads();
      if (done + held < run.len) load(done + held);
      if (threadIdx.x < slice) {
        const Acc* column = reinterpret_cast<const Acc*>(tile) + threadIdx.x;
        const u32 count = min(run.len - done, held);
#pragma unroll 16
        for (u32 at = 0; at < count; ++at) total += column[at * slice];
        reinterpret_cast<Acc*>(row)[first + threadIdx.x] = total;
      }
      __syncthreads();
    }
  }
}

// Only the epilogue and the arrivals need the launch before.
template <typename Job>
SCULL_DEVICE void sum_small_batch(const Job& job, const Sums& sums) {
  using Acc = typename Job::Acc;
  __shared__ Quad<Acc> row[kWidestSmall / kQuad];
  __shared__ union {
    Quad<Acc> tile[kSmallLoads<Acc> * kSmallThreads];
    typename Job::Segment found[kSmallThreads];
  } room;
  const u32 runs = job.runs(), segments = job.segments();
#pragma unroll 1
  for (u32 item = blockIdx.x; item < runs; item += gridDim.x) {
    Run run = job.run(item);
    auto segment = job.segment(run.segment);
    sum_in_block(job, sums, {run.start, run.len}, run.start == segment.span.start, segment.width,
                 room.tile, row);
    if (threadIdx.x >= kWarpSize) continue;
    wait_for_previous_launch();
    if (sums.team_in_warp() > 0) segment.width = 0, run.total = kFinal;
    settle(job, sums, segment, run.total, [&](u32 column) { return row[column / kQuad]; });
    if (any_lane(run.total != kFinal)) climb(job, sums, segment, run);
  }

  // The last blocks go first, as the first have the runs.
  constexpr u32 kWarps = kSmallThreads / kWarpSize;
  const u32 warps = gridDim.x * kWarps;
  u32 most = sums.teams_of_warp();
  while (most < kWarpSize && most * warps < segments) most *= 2;
  const u32 own = (gridDim.x - 1 - blockIdx.x) * kWarps + threadIdx.x / kWarpSize;
#pragma unroll 1
  for (u32 first = own * most; first < segments; first += warps * most) {
    sum_in_warp<true>(job, sums, first, most, segments, room.found);
  }
  // Even with no work, whatever follows must follow the launch before.
  wait_for_previous_launch();
}

}  // namespace scull
