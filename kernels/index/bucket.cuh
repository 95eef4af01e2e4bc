// One block's bucket: finding its positions, and sorting them.
#pragma once

#include "index/deal.cuh"

namespace scull {

// A block can look through this many positions itself: it notes them in a word for each thread.
constexpr u32 kMostScanned = 32 * kBucketThreads;

// A bucket of up to this many positions stays in shared memory, and fills the 48 KiB that any
// device gives. Each position takes two entries.
constexpr u32 kMostHeld = 2032;

// The block's number along x is the bucket's. Every thread calls each method.
class Bucket {
 public:
  Entry* list;     // by position, and after the sort by row
  Entry* spare;    // as much room again
  u32 len;         // of the list
  u32 offset;      // the entries of the buckets before it
  u32 lowest_bad;  // a position in the whole index, or kNoKey

  // `spill` has room for the whole index twice, and the blocks of all buckets share it.
  SCULL_DEVICE Bucket(const Index& index, const Deal& deal, const Partition& partition,
                      Entry* spill) {
    partition.tiles == 0 ? scan(index, deal, spill) : collect(partition, spill);
    __syncthreads();
  }

  // The rows' places have `place_bits`.
  SCULL_DEVICE void sort(const Deal& deal, u32 place_bits) {
    if (place_bits == 0) return;
    if (len <= kBucketThreads / kLanesPerEntry) return sort_by_comparing();
    if (is_in_order()) return;
#pragma unroll 1
    for (u32 shift = 0; shift < place_bits; shift += kMostDigitBits) {
      // The longest bucket sets the time, and it is long because of one row.
      sort_by_digit<Keys::kMostlyEqual>(
          Stretch(len), counts(), [&](u32 at) { return list[at]; },
          [&](u32 row) { return (deal.place_of(row) >> shift) % kBins; }, spare);
      swap_lists();
    }
  }

  // Calls `visit` with the start of each segment, in one of the threads.
  template <typename Visit>
  SCULL_DEVICE void for_each_start(Visit visit) const {
    constexpr u32 kBatch = 4;
#pragma unroll 1
    for (u32 first = threadIdx.x; first < len; first += kBatch * kBucketThreads) {
      u32 starts = 0;
#pragma unroll
      for (u32 k = 0; k < kBatch; ++k) {
        const u32 at = first + k * kBucketThreads, inside = min(at, len - 1);
        starts |= u32((at < len) & !shares_row(inside, inside - 1)) << k;
      }
#pragma unroll 1
      for (; starts != 0; starts &= starts - 1) visit(first + (__ffs(starts) - 1) * kBucketThreads);
    }
  }

  // The length of the segment that starts there, which is at most `most`. That is 2 or more.
  SCULL_DEVICE u32 segment_len(u32 start, u32 most) const {
    u32 last = start;
#pragma unroll 1
    for (u32 step = 1u << 31 >> __clz(most - 1); step > 0; step /= 2) {
      if (shares_row(start, last + step)) last += step;
    }
    return last + 1 - start;
  }

  // `other` may lie outside the list.
  SCULL_DEVICE bool shares_row(u32 at, u32 other) const {
    return (other < len) & (list[min(other, len - 1)].row == list[at].row);
  }

 private:
  static constexpr u32 kLanesPerEntry = 4;

  static SCULL_DEVICE BinCounts& counts() {
    __shared__ BinCounts counts;
    return counts;
  }

  static SCULL_DEVICE Entry* held() {
    __shared__ Entry held[2 * kMostHeld];
    return held;
  }

  SCULL_DEVICE void make_room(Entry* spill) {
    list = len <= kMostHeld ? held() : spill + 2 * offset;
    spare = list + len;
  }

  SCULL_DEVICE void swap_lists() {
    Entry* sorted = spare;
    spare = list, list = sorted;
  }

  SCULL_DEVICE void scan(const Index& index, const Deal& deal, Entry* spill) {
    const Stretch stretch(index.count);
    // Each lane keeps the matches of one step.
    u32 matches = 0, lower = 0;
    lowest_bad =
        lowest_in_block(read_keys(index, stretch.first, stretch.steps, [&](u32 step, u32 row) {
          const u32 bucket = deal.bucket_of(row) | (row == kNoKey ? kBins : 0);
          const LaneMask matching = lanes_where(bucket == blockIdx.x);
          if (step == lane()) matches = matching;
          lower += bucket < blockIdx.x;
        }));
    static_assert(kMostScanned < 1 << 16, "one word holds two counts");
    u32 both;
    u32 next = sum_before<kBucketWarps>(lower << 16 | __popc(matches), both) & 0xFFFF;
    len = both & 0xFFFF, offset = both >> 16;
    make_room(spill);
#pragma unroll 1
    for (; matches != 0; matches &= matches - 1) {
      list[next++].position = stretch.at(lane()) - lane() + __ffs(matches) - 1;
    }
    __syncthreads();
#pragma unroll 1
    for (u32 at = threadIdx.x; at < len; at += kBucketThreads) {
      list[at].row = index.row_at(list[at].position);
    }
  }

  SCULL_DEVICE void collect(const Partition& partition, Entry* spill) {
    // For each tile: where its piece starts in the list, and how far from there its entries are.
    static_assert(2 * kBucketThreads * sizeof(u32) <= sizeof(BinCounts));
    u32 *firsts = reinterpret_cast<u32*>(&counts()), *distances = firsts + kBucketThreads;
    const u32 tile = threadIdx.x, tiles = partition.tiles;
    const u32* starts = partition.starts + blockIdx.x * tiles + tile;
    u32 start = 0, end = 0, bad = kNoKey;
    wait_for_previous_launch();
    if (tile < tiles) start = starts[0], end = starts[tiles], bad = partition.lowest_bad[tile];
    lowest_bad = lowest_in_block(bad);
    sum_before<kBucketWarps>(start, offset);
    firsts[tile] = sum_before<kBucketWarps>(end - start, len);
    distances[tile] = tile * partition.tile_len + start - firsts[tile];
    make_room(spill);
    __syncthreads();
    const auto entry_at = [&](u32 at) {
      const u32* found = firsts;
#pragma unroll
      for (u32 step = kBucketThreads / 2; step > 0; step /= 2) {
        if (found[step] <= at) found += step;
      }
      return partition.entries[distances[found - firsts] + at];
    };
    Stretch(len).for_each(entry_at, [&](bool is_in_list, u32 at, Entry entry) {
      if (is_in_list) list[at] = entry;
    });
  }

  // An entry's place is the number of those that come before it.
  SCULL_DEVICE void sort_by_comparing() {
    const auto key_at = [](u32 at) { return u64{held()[at].row} << 32 | held()[at].position; };
    const u32 at = threadIdx.x / kLanesPerEntry, part = threadIdx.x % kLanesPerEntry;
    if (any_lane(at < len)) {
      const u64 key = key_at(min(at, len - 1));
      u32 before = 0;
#pragma unroll 4
      for (u32 other = part; other < len; other += kLanesPerEntry) before += key_at(other) < key;
#pragma unroll
      for (u32 distance = 1; distance < kLanesPerEntry; distance *= 2) {
        before += from_lane(before, lane() ^ distance);
      }
      if (at < len && part == 0) held()[len + before] = held()[at];
    }
    swap_lists();
    __syncthreads();
  }

  SCULL_DEVICE bool is_in_order() const {
    bool descends = false;
#pragma unroll 1
    for (u32 at = threadIdx.x + 1; at < len && !descends; at += kBucketThreads) {
      descends = list[at - 1].row > list[at].row;
    }
    return !__syncthreads_or(descends);
  }
};

}  // namespace scull
