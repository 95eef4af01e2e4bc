// What the radix sorts share: reading keys, and ranking them within a warp and a block.
#pragma once

#include "index/index.cuh"

namespace scull {

constexpr u32 kMostDigitBits = 8, kBins = 1 << kMostDigitBits;

// The key of a position that names no row. No position has this number either.
constexpr u32 kNoKey = ~0u;

SCULL_DEVICE u32 warp() {
  return threadIdx.x / kWarpSize;
}

// The keys of positions that lie a warp apart from `first` on. Returns the lowest that is bad, or
// kNoKey. The index is not empty.
template <u32 kBatch>
SCULL_DEVICE u32 read_batch(const Index& index, u32 first, u32* keys) {
  const u32 count = index.count;
  // Most values are their rows. These loads have no branch between them, so all are in flight.
  const auto read_plain = [&](const auto* values) {
    const u32 skip = index.skips && u64(index.skip) < index.rows ? u32(index.skip) : kNoKey;
    u64 most = 0;
#pragma unroll
    for (u32 k = 0; k < kBatch; ++k) {
      const u32 position = first + k * kWarpSize;
      const i64 value = load_constant(values + min(position, count - 1));
      most = (most | value) >> 32 << 32 | max(u32(most), u32(value));
      keys[k] = position < count && u32(value) != skip ? u32(value) : kNoKey;
    }
    return most < index.rows;
  };
  if (index.is_plain && (index.is_wide ? read_plain(static_cast<const i64*>(index.values))
                                       : read_plain(static_cast<const i32*>(index.values)))) {
    return kNoKey;
  }
  u32 lowest_bad = kNoKey;
#pragma unroll 1
  for (u32 done = 0; done < kBatch; ++done, first += kWarpSize) {
    const u64 row = first < count ? index.row_at(first) : kSkippedRow;
    if (row == kBadRow) lowest_bad = min(lowest_bad, first);
    // Registers cannot be indexed, so each key is shifted in.
#pragma unroll
    for (u32 k = 1; k < kBatch; ++k) keys[k - 1] = keys[k];
    keys[kBatch - 1] = row < kSkippedRow ? u32(row) : kNoKey;
  }
  return lowest_bad;
}

// Calls `visit(step, key)` for each of `steps` positions, which lie a warp apart from `first` on.
// Returns the lowest that is bad, or kNoKey.
template <typename Visit>
SCULL_DEVICE u32 read_keys(const Index& index, u32 first, u32 steps, Visit visit) {
  constexpr u32 kBatch = 4;
  u32 lowest_bad = kNoKey;
#pragma unroll 1
  for (u32 done = 0; done < steps; done += kBatch, first += kBatch * kWarpSize) {
    u32 keys[kBatch] = {};
    // A bad position past the steps is another warp's, and no less bad.
    lowest_bad = min(lowest_bad, read_batch<kBatch>(index, first, keys));
#pragma unroll
    for (u32 k = 0; k < kBatch; ++k) {
      if (done + k < steps) visit(done + k, keys[k]);
    }
  }
  return lowest_bad;
}

// The least of the block's positions, which are nearly always kNoKey.
SCULL_DEVICE u32 lowest_in_block(u32 position) {
  __shared__ u32 lowest;
  if (threadIdx.x == 0) lowest = kNoKey;
  if (!__syncthreads_or(position != kNoKey)) return kNoKey;
  atomicMin(&lowest, position);
  __syncthreads();
  return lowest;
}

SCULL_DEVICE u32 sum_through_lane(u32 value, u32 lanes = kWarpSize) {
#pragma unroll
  for (u32 distance = 1; distance < lanes; distance *= 2) {
    const u32 below = from_lane_below(value, distance);
    if (lane() >= distance) value += below;
  }
  return value;
}

// The sum over the threads before this one. `total` gets the sum over all.
template <u32 kWarps>
SCULL_DEVICE u32 sum_before(u32 value, u32& total) {
  __shared__ u32 of_warp[kWarps];
  const u32 through = sum_through_lane(value);
  __syncthreads();
  if (lane() == kWarpSize - 1) of_warp[warp()] = through;
  __syncthreads();
  const u32 own = of_warp[lane() % kWarps], warps_through = sum_through_lane(own, kWarps);
  total = from_lane(warps_through, kWarps - 1);
  return from_lane(warps_through - own, warp()) + through - value;
}

// What a warp's keys are like when time matters.
enum class Keys { kVaried, kMostlyEqual };

// A key's rank among those of its warp with the same digit. `counts` are the warp's so far.
template <Keys kKeys>
SCULL_DEVICE u32 rank_in_warp(bool has_key, u32 digit, u32* counts) {
  LaneMask same = lanes_where(has_key);
  if constexpr (kKeys == Keys::kMostlyEqual) {
    same &= lanes_with(digit);
  } else {
#pragma unroll
    for (u32 bit = 0; bit < kMostDigitBits; ++bit) {
      const bool is_set = digit & 1 << bit;
      same &= lanes_where(is_set) ^ (is_set ? 0 : ~LaneMask{0});
    }
  }
  const u32 earlier = counts[digit], below = count_lanes(same & lower_lanes());
  sync_lanes();
  if (has_key && below == 0) counts[digit] = earlier + count_lanes(same);
  sync_lanes();
  return earlier + below;
}

}  // namespace scull
