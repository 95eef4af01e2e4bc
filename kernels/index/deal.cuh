// Buckets: shares of a table's rows, each small enough for one block to sort its positions.
#pragma once

#include "index/radix.cuh"

namespace scull {

constexpr u32 kBucketThreads = 512, kBucketWarps = kBucketThreads / kWarpSize;

// Deals rows to 2^bits buckets, in granules of neighbours that share their cache lines. Each round
// of the deal is shuffled, so that rows at a regular stride do not meet in one bucket.
struct Deal {
  u32 bits;
  u32 granule_bits;

  SCULL_DEVICE u32 shuffled(u32 granule, u32 round) const {
    constexpr u32 kGoldenRatio = 0x9E3779B1;
    return (granule ^ round * kGoldenRatio >> (32 - kMostDigitBits)) & ((1 << bits) - 1);
  }

  SCULL_DEVICE u32 bucket_of(u32 row) const {
    return shuffled(row >> granule_bits, row >> granule_bits >> bits);
  }

  // A row's number among those of its bucket. It grows with the row.
  SCULL_DEVICE u32 place_of(u32 row) const {
    return row >> granule_bits >> bits << granule_bits | (row & ((1 << granule_bits) - 1));
  }

  SCULL_DEVICE u32 row_at(u32 bucket, u32 place) const {
    const u32 round = place >> granule_bits, granule = round << bits | shuffled(bucket, round);
    return granule << granule_bits | (place & ((1 << granule_bits) - 1));
  }
};

struct alignas(8) Entry {
  u32 position;
  u32 row;
};

// An index that is cut into tiles, each in the order of its buckets. partition.cu writes it.
struct Partition {
  Entry* entries;
  u32* starts;      // [buckets + 1, tiles]: where a bucket's entries start within a tile
  u32* lowest_bad;  // for each tile: a position, or kNoKey
  u32 tiles;        // a bucket's block has a thread for each
  u32 tile_len;
};

// Each warp has a stretch of a list, so that order within a warp is order in the list.
struct Stretch {
  u32 len;
  u32 steps;
  u32 first;

  SCULL_DEVICE explicit Stretch(u32 len)
      : len(len),
        steps((len + kBucketThreads - 1) / kBucketThreads),
        first(warp() * steps * kWarpSize + lane()) {}

  SCULL_DEVICE u32 at(u32 step) const { return first + step * kWarpSize; }

  // The lanes call `visit(is_in_list, at, load(at))` together.
  template <typename Load, typename Visit>
  SCULL_DEVICE void for_each(Load load, Visit visit) const {
    constexpr u32 kBatch = 4;
    const u32 end = min(len, first - lane() + steps * kWarpSize);
#pragma unroll 1
    for (u32 at = first; any_lane(at < end); at += kBatch * kWarpSize) {
      decltype(load(0)) items[kBatch];
#pragma unroll
      for (u32 k = 0; k < kBatch; ++k) items[k] = load(min(at + k * kWarpSize, end - 1));
#pragma unroll
      for (u32 k = 0; k < kBatch; ++k) {
        const u32 own = at + k * kWarpSize;
        if (k == 0 || any_lane(own < end)) visit(own < end, own, items[k]);
      }
    }
  }
};

struct alignas(16) BinCounts {
  u32 of_warp[kBucketWarps][kBins];
};

// One stable pass of a radix sort, by one block. It drops the entries whose row is kNoKey. Each
// thread gets the start of the bin with its number, or the end if there is no such bin.
template <Keys kKeys, typename Load, typename Digit>
SCULL_DEVICE u32 sort_by_digit(const Stretch& stretch, BinCounts& counts, Load load, Digit digit,
                               Entry* out) {
  u32* own = counts.of_warp[warp()];
#pragma unroll
  for (u32 step = 0; step < kBins / kWarpSize; ++step) own[step * kWarpSize + lane()] = 0;
  sync_lanes();
  stretch.for_each(load, [&](bool is_in_list, u32, Entry entry) {
    if (is_in_list & (entry.row != kNoKey)) atomicAdd(own + digit(entry.row), 1);
  });
  __syncthreads();

  u32 before_warp[kBucketWarps], in_bin = 0, total;
  if (threadIdx.x < kBins) {
#pragma unroll
    for (u32 other = 0; other < kBucketWarps; ++other) {
      before_warp[other] = in_bin;
      in_bin += counts.of_warp[other][threadIdx.x];
    }
  }
  const u32 start = sum_before<kBucketWarps>(in_bin, total);
  if (threadIdx.x < kBins) {
#pragma unroll
    for (u32 other = 0; other < kBucketWarps; ++other) {
      counts.of_warp[other][threadIdx.x] = start + before_warp[other];
    }
  }
  __syncthreads();

  stretch.for_each(load, [&](bool is_in_list, u32, Entry entry) {
    const bool has_key = is_in_list & (entry.row != kNoKey);
    const u32 to = rank_in_warp<kKeys>(has_key, digit(entry.row), own);
    if (has_key) out[to] = entry;
  });
  __syncthreads();
  return start;
}

}  // namespace scull
