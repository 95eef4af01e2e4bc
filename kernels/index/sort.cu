// Sorts an index's positions by their rows, stably, and describes the result.
//
// It is a least-significant-digit radix sort in the Onesweep style, over only the bits that the row
// count needs: one launch counts every digit, one launch for each digit moves the keys, and a last
// one finds the segments. Within a launch, a tile learns its offset by decoupled look-back.
// The first launch also sees whether the index is in order already, and then no key is moved.

#include "index/radix.cuh"
#include "index/sorted.cuh"

namespace scull {

constexpr u32 kSortThreads = 256, kWarps = kSortThreads / kWarpSize;
static_assert(kBins == kSortThreads, "each thread looks after one bin");

// The positions of a tile. Small tiles spread a short index over the device, and large ones move a
// long one in less time.
constexpr u32 kSmallTile = 4 * kSortThreads, kMediumTile = 8 * kSortThreads;
constexpr u32 kLargeTile = 16 * kSortThreads;
constexpr u32 kCountTile = 4 * kSortThreads;

struct SortArgs {
  Index index;
  Sorted sorted;
  // These three start as zeros.
  u32* histograms;  // kBins for each pass
  u32* next_tile;
  u32* published;           // a word for each tile and bin
  const u32* keys_in;       // null in the first pass, which reads the index
  const u32* carried;       // if not null, a word for each position, to move in its place
  const u32* positions_in;  // `carried` in the first pass
  u32* keys_out;
  u32* positions_out;
  u32 digit_bits;
  u32 passes;
  u32 pass;
  u32 reports;  // whether the last launch reports a bad index
  FaultSink sink;
};

// Tiles are dealt in the order that blocks start, so a tile waits only for running ones.
SCULL_DEVICE u32 claim_tile(u32* next_tile) {
  __shared__ u32 tile;
  if (threadIdx.x == 0) tile = atomicAdd(next_tile, 1);
  __syncthreads();
  return tile;
}

constexpr u32 kThrough = 1u << 31;

// The tiles of a group add up each other's counts, and only groups look back further. Most tiles of
// a launch run at once, so that each would otherwise read the words of a great many.
constexpr u32 kGroupTiles = 8;

// Decoupled look-back: a scan in one pass, in which each tile sums what those before it published.
// A group has a word for each tile, and its last tile's is the group's. A word is 0 until it has
// one more than the count. A group's word later has the count of all tiles up to its end, with the
// top bit set.
struct LookBack {
  static constexpr u32 kBatch = 4;
  volatile u32* words;
  u32 stride;
  u32 tile;

  SCULL_DEVICE volatile u32& word(u32 at) const { return words[u64{at} * stride]; }

  SCULL_DEVICE bool ends_group() const { return tile % kGroupTiles == kGroupTiles - 1; }

  SCULL_DEVICE void publish(u32 own) const {
    if (!ends_group()) word(tile) = own + 1;
  }

  SCULL_DEVICE u32 count_in_group() const {
    const u32 first = tile & -kGroupTiles;
    for (;;) {
      u32 count = 0, least = 1;
#pragma unroll
      for (u32 k = 0; k + 1 < kGroupTiles; ++k) {
        const u32 seen = first + k < tile ? word(first + k) : 1;
        count += seen - 1, least = min(least, seen);
      }
      if (least != 0) return count;
    }
  }

  SCULL_DEVICE u32 count_before(u32 own) const {
    u32 before = count_in_group();
    if (ends_group()) word(tile) = before + own + 1;
    bool is_done = false;
    for (u32 left = tile / kGroupTiles; !is_done;) {
      u32 batch[kBatch];
#pragma unroll
      for (u32 k = 0; k < kBatch; ++k) {
        batch[k] = left > k ? word((left - k) * kGroupTiles - 1) : u32{kThrough};
      }
#pragma unroll
      for (u32 k = 0; k < kBatch && !is_done && batch[k] != 0; ++k, --left) {
        is_done = batch[k] & kThrough;
        before += is_done ? batch[k] - kThrough : batch[k] - 1;
      }
    }
    if (ends_group()) word(tile) = kThrough | (before + own);
    return before;
  }
};

// Each warp has a stretch of the tile, so that order within a warp is order in the index.
template <u32 kSteps>
SCULL_DEVICE u32 item(u32 tile, u32 step) {
  return ((tile * kWarps + warp()) * kSteps + step) * kWarpSize + lane();
}

// Returns whether any value was bad.
template <u32 kSteps>
SCULL_DEVICE bool read_index(const Index& index, u32 tile, u32 (&keys)[kSteps]) {
  constexpr u32 kBatch = kSteps < 8 ? kSteps : 8;
  bool is_bad = false;
#pragma unroll
  for (u32 done = 0; done < kSteps; done += kBatch) {
    is_bad |= read_batch<kBatch>(index, item<kSteps>(tile, done), keys + done) != kNoKey;
  }
  return is_bad;
}

SCULL_DEVICE u32 digit_of(u32 key, u32 pass, u32 bits) {
  return key >> pass * bits & ((1 << bits) - 1);
}

// Whether one of a lane's positions, from `first` on, names no row or a lower one than the position
// before it.
template <u32 kSteps>
SCULL_DEVICE bool breaks_order(const Index& index, u32 first, const u32 (&keys)[kSteps]) {
  bool breaks = false;
  u32 last = lane() == 0 && first > 0 && first < index.count ? index.row_at(first - 1) : 0;
#pragma unroll
  for (u32 step = 0; step < kSteps; ++step) {
    const u32 key = keys[step], below = from_lane_below(key, 1);
    const bool is_position = first + step * kWarpSize < index.count;
    breaks |= is_position && (key == kNoKey || key < (lane() == 0 ? last : below));
    last = from_lane(key, kWarpSize - 1);
  }
  return breaks;
}

SCULL_KERNEL(sort_count, kSortThreads, SortArgs) {
  constexpr u32 kSteps = kCountTile / kSortThreads, kMostPasses = 32 / kMostDigitBits;
  __shared__ u32 counts[kMostPasses][kBins];
  let_next_launch_start();
  for (u32 pass = 0; pass < kMostPasses; ++pass) counts[pass][threadIdx.x] = 0;
  __syncthreads();
  u64 lowest_bad = kNoPosition;
  bool needs_sort = false;
  for (u32 tile = blockIdx.x; tile * kCountTile < args.index.count; tile += gridDim.x) {
    u32 keys[kSteps] = {};
    if (any_lane(read_index(args.index, tile, keys)) && lowest_bad == kNoPosition) {
      lowest_bad = lowest_bad_position(args.index, kSteps,
                                       [&](u32 step) { return item<kSteps>(tile, step); });
    }
    needs_sort = needs_sort || any_lane(breaks_order(args.index, item<kSteps>(tile, 0), keys));
    for (u32 pass = 0; pass < args.passes; ++pass) {
      for (const u32 key : keys) {
        if (key != kNoKey) atomicAdd(&counts[pass][digit_of(key, pass, args.digit_bits)], 1);
      }
    }
  }
  needs_sort = __syncthreads_or(needs_sort);
  wait_for_previous_launch();
  if (needs_sort && threadIdx.x == 0) atomicOr(&args.sorted.header->needs_sort, 1);
  for (u32 pass = 0; pass < args.passes; ++pass) {
    const u32 count = counts[pass][threadIdx.x];
    if (count != 0) atomicAdd(args.histograms + pass * kBins + threadIdx.x, count);
  }
  if (lowest_bad != kNoPosition && lane() == 0) {
    atomicMax(&args.sorted.header->lowest_bad, ~lowest_bad);
  }
}

// In place of the passes, for an index that is in order: the last of them copies it.
template <u32 kSteps>
SCULL_DEVICE void keep_order(const SortArgs& args) {
  if (args.pass + 1 < args.passes) return;
  if (blockIdx.x + threadIdx.x == 0) args.sorted.header->positions = args.index.count;
  read_keys(args.index, item<kSteps>(blockIdx.x, 0), kSteps, [&](u32 step, u32 key) {
    const u32 at = item<kSteps>(blockIdx.x, step);
    if (key == kNoKey) return;
    args.keys_out[at] = key;
    args.positions_out[at] = args.carried ? load_constant(args.carried + at) : at;
  });
}

// Moves the keys and positions by one digit. The first pass drops those that name no row.
template <u32 kSteps>
SCULL_DEVICE void sort_pass(const SortArgs& args) {
  constexpr u32 kTile = kSortThreads * kSteps;
  __shared__ u32 warp_counts[kWarps][kBins], to_output[kBins];
  __shared__ uint2 pairs[kTile];
  const u32 bin = threadIdx.x;
  const auto digit = [&](u32 key) { return digit_of(key, args.pass, args.digit_bits); };

  let_next_launch_start();
  for (u32 other = 0; other < kWarps; ++other) warp_counts[other][bin] = 0;
  wait_for_previous_launch();
  const u32 in_bin = args.histograms[args.pass * kBins + bin];
  if (!args.sorted.header->needs_sort) return keep_order<kSteps>(args);
  const u32 count = args.keys_in ? args.sorted.header->positions : args.index.count;
  const u32 tile = claim_tile(args.next_tile);
  if (tile * kTile >= count) return;

  u32 keys[kSteps] = {}, ranks[kSteps];
  if (!args.keys_in) read_index(args.index, tile, keys);
#pragma unroll
  for (u32 step = 0; step < kSteps && args.keys_in; ++step) {
    const u32 at = item<kSteps>(tile, step);
    keys[step] = at < count ? args.keys_in[at] : kNoKey;
  }
#pragma unroll
  for (u32 step = 0; step < kSteps; ++step) {
    ranks[step] =
        rank_in_warp<Keys::kVaried>(keys[step] != kNoKey, digit(keys[step]), warp_counts[warp()]);
  }
  __syncthreads();

  u32 own = 0;
  for (u32 other = 0; other < kWarps; ++other) own += warp_counts[other][bin];
  const bool is_used = bin >> args.digit_bits == 0;
  const LookBack look_back{args.published + bin, 1u << args.digit_bits, tile};
  if (is_used) look_back.publish(own);
  // Not before the ranking, which is short of registers.
  u32 positions[kSteps];
#pragma unroll
  for (u32 step = 0; step < kSteps; ++step) {
    const u32 at = item<kSteps>(tile, step);
    positions[step] = args.positions_in && at < count ? args.positions_in[at] : at;
  }
  u32 in_tile, in_all;
  const u32 start_in_tile = sum_before<kWarps>(own, in_tile),
            start_in_all = sum_before<kWarps>(in_bin, in_all);
  if (!args.keys_in && tile == 0 && bin == 0) args.sorted.header->positions = in_all;
  for (u32 other = 0, start = start_in_tile; other < kWarps; ++other) {
    const u32 in_warp = warp_counts[other][bin];
    warp_counts[other][bin] = start;
    start += in_warp;
  }
  __syncthreads();

  // Through shared memory, so that each bin's keys leave in one piece.
#pragma unroll
  for (u32 step = 0; step < kSteps; ++step) {
    if (keys[step] == kNoKey) continue;
    pairs[warp_counts[warp()][digit(keys[step])] + ranks[step]] = {keys[step], positions[step]};
  }
  if (is_used) to_output[bin] = start_in_all + look_back.count_before(own) - start_in_tile;
  __syncthreads();
#pragma unroll 4
  for (u32 at = threadIdx.x; at < in_tile; at += kSortThreads) {
    const auto [key, position] = pairs[at];
    const u32 to = to_output[digit(key)] + at;
    args.keys_out[to] = key;
    args.positions_out[to] = position;
  }
}

// The length of a long segment. A whole warp searches, and narrows the range 32-fold each time.
SCULL_DEVICE u32 segment_len(const u32* keys, u32 count, u32 start) {
  const u32 key = keys[start];
  const auto is_past = [&](u64 offset) {
    return start + offset >= count || keys[start + offset] != key;
  };
  u64 step = 1ull << first_lane(is_past(u64{1} << lane())) >> 1, inside = step;
  while (step > 1) {
    step = max(step / kWarpSize, u64{1});
    inside += step * first_lane(is_past(inside + step * (lane() + 1)));
  }
  return inside + 1;
}

// Lists the runs of a long segment, on every level that it needs. A whole warp does it.
SCULL_DEVICE void list_runs(const Sorted& sorted, u32 segment, u32 start, u32 len) {
  for (u32 level = 0;; ++level) {
    const u32 runs = (len + kRun - 1) / kRun;
    u32 claimed = 0;
    if (lane() < (runs > 1 ? 2 : 1)) {
      claimed =
          atomicAdd((lane() == 0 ? sorted.header->runs : sorted.header->totals) + level, runs);
    }
    const u32 first_run = from_lane(claimed, 0), first_total = from_lane(claimed, 1);
    for (u32 run = lane(); run < runs; run += kWarpSize) {
      sorted.runs[level][first_run + run] = {start + run * kRun, min(len - run * kRun, kRun),
                                             segment, runs > 1 ? first_total + run : kFinal};
    }
    if (runs == 1) return;
    start = first_total;
    len = runs;
  }
}

template <u32 kSteps>
SCULL_DEVICE void find_segments(const SortArgs& args) {
  constexpr u32 kTile = kSortThreads * kSteps;
  __shared__ uint2 long_segments[kTile / kShortSegment + 1];
  __shared__ u32 long_count, tile_start;
  const Sorted& sorted = args.sorted;
  const u32* keys = args.keys_in;

  let_next_launch_start();
  if (threadIdx.x == 0) long_count = 0;
  wait_for_previous_launch();
  const u32 count = sorted.header->positions, tile = claim_tile(args.next_tile);
  if (tile == 0 && threadIdx.x == 0 && sorted.header->lowest_bad != 0) {
    sorted.header->bad = args.index.describe(~sorted.header->lowest_bad);
    if (args.reports) sorted.header->report(args.sink);
  }
  if (tile * kTile >= count) return;

  u32 rows[kSteps], is_first = 0, is_long = 0;
#pragma unroll
  for (u32 step = 0; step < kSteps; ++step) {
    const u32 at = item<kSteps>(tile, step);
    const auto key_at = [&](u32 other) { return other < count ? keys[other] : kNoKey; };
    rows[step] = key_at(at);
    is_first |= u32{key_at(at - 1) != rows[step] && at < count} << step;
    is_long |= u32{key_at(at + kShortSegment) == rows[step]} << step;
  }
  u32 in_tile;
  const u32 before_thread = sum_before<kWarps>(__popc(is_first), in_tile);
  if (threadIdx.x == 0) {
    const LookBack look_back{args.published, 1, tile};
    look_back.publish(in_tile);
    tile_start = look_back.count_before(in_tile);
    if (count - tile * kTile <= kTile) {
      sorted.header->segments = tile_start + in_tile;
      sorted.segments[tile_start + in_tile] = {kNoKey, count, 0};
    }
  }
  u32 firsts[kSteps];
#pragma unroll
  for (u32 step = 0; step < kSteps; ++step) {
    firsts[step] = is_first >> step & 1 ? sorted.positions[item<kSteps>(tile, step)] : 0;
  }
  __syncthreads();

  u32 next = tile_start + from_lane(before_thread, 0);
#pragma unroll
  for (u32 step = 0; step < kSteps; ++step) {
    const LaneMask starting = lanes_where(is_first >> step & 1);
    const u32 segment = next + count_lanes(starting & lower_lanes()), at = item<kSteps>(tile, step);
    next += count_lanes(starting);
    if (!(is_first >> step & 1)) continue;
    sorted.segments[segment] = {rows[step], at, firsts[step]};
    if (sorted.marks) atomicOr(sorted.marks + rows[step] / 32, 1u << rows[step] % 32);
    if (is_long >> step & 1) long_segments[atomicAdd(&long_count, 1)] = {segment, at};
  }
  __syncthreads();
  for (u32 listed = warp(); listed < long_count; listed += kWarps) {
    const auto [segment, start] = long_segments[listed];
    list_runs(sorted, segment, start, segment_len(keys, count, start));
  }
}

#define SCULL_SORT(size, kTile, blocks, segments_blocks)                              \
  SCULL_DENSE_KERNEL(sort_pass_##size, kSortThreads, blocks, SortArgs) {              \
    sort_pass<kTile / kSortThreads>(args);                                            \
  }                                                                                   \
  SCULL_DENSE_KERNEL(sort_segments_##size, kSortThreads, segments_blocks, SortArgs) { \
    find_segments<kTile / kSortThreads>(args);                                        \
  }

SCULL_SORT(small, kSmallTile, 4, 4)
SCULL_SORT(medium, kMediumTile, 4, 4)
// For about two tiles on each multiprocessor, which are then spread evenly.
SCULL_SORT(roomy, kLargeTile, 2, 2)
SCULL_SORT(large, kLargeTile, 3, 4)

}  // namespace scull
