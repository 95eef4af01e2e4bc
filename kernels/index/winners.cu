// Finds the last position that names each row. An atomic maximum has one possible result, so this
// needs no sort.

#include "index/radix.cuh"

namespace scull {

constexpr u32 kWinnersThreads = 256, kWinnersSteps = 8;
constexpr u32 kWinnersTile = kWinnersThreads * kWinnersSteps;

struct WinnersArgs {
  Index index;
  // These start as zeros.
  u32* winners;     // for each row, one more than its last position
  u32* lowest_bad;  // the complement of a position
};

// Atomics on one word run one at a time, so a position first looks for a later one of its row: next
// to it, in a small hash table of its tile, and among the winners so far.
SCULL_KERNEL(winners, kWinnersThreads, WinnersArgs) {
  __shared__ u32 rows[kWinnersTile + 1], latest[kWinnersTile];
  const Index& index = args.index;
  // The last tile starts first, since it wins most.
  const u32 first = (gridDim.x - 1 - blockIdx.x) * kWinnersTile;
  const auto at = [](u32 step) { return (warp() * kWinnersSteps + step) * kWarpSize + lane(); };

  let_next_launch_start();
  if (threadIdx.x == 0) rows[kWinnersTile] = kNoKey;
  const u32 lowest_bad =
      lowest_in_block(read_keys(index, first + at(0), kWinnersSteps, [&](u32 step, u32 row) {
        rows[at(step)] = row, latest[at(step)] = 0;
      }));
  u32 own[kWinnersSteps];
#pragma unroll
  for (u32 step = 0; step < kWinnersSteps; ++step) {
    own[step] = rows[at(step)] == rows[at(step) + 1] ? kNoKey : rows[at(step)];
    if (own[step] != kNoKey) atomicMax(latest + own[step] % kWinnersTile, at(step));
  }
  __syncthreads();

  wait_for_previous_launch();
  if (threadIdx.x == 0 && lowest_bad != kNoKey) atomicMax(args.lowest_bad, ~lowest_bad);
  const bool mostly_loses = index.count > 4 * index.rows;
  u32 known[kWinnersSteps];
#pragma unroll
  for (u32 step = 0; step < kWinnersSteps; ++step) {
    const u32 row = own[step], other = latest[row % kWinnersTile];
    const bool has_lost = row == kNoKey || (other != at(step) && rows[other] == row);
    const volatile u32* winners = args.winners;
    known[step] = has_lost ? kNoKey : mostly_loses ? winners[row] : 0;
  }
#pragma unroll
  for (u32 step = 0; step < kWinnersSteps; ++step) {
    const u32 claim = first + at(step) + 1;
    if (known[step] < claim) atomicMax(args.winners + own[step], claim);
  }
}

}  // namespace scull
