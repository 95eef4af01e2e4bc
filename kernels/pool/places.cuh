// The two ways to go through a run's places. In each, the whole warp calls `fold`, each team with
// its own run, and gets the number of terms.
#pragma once

#include "pool/terms.cuh"
#include "support/prefetch.cuh"

namespace scull {

// One lane's share of a run's places, whose rows it checks. A term's tag is its position.
template <typename Stored, bool kReadsOnce>
struct Places {
  const PoolArgs& args;
  const u32 end;
  const u32 head;
  u32 place;
  u32 position;
  u32 next_position;
  u32 low = 0;
  u32 high = 0;
  Stored weight = narrow<Stored>(1);

  SCULL_DEVICE Places(const PoolArgs& args, Span run, u32 head, u32 member, u32 team)
      : args(args), end(run.start + run.len), head(head), place(run.start + member - team) {
    next_position = position_at(place + team);
    advance(team);
  }

  template <typename T>
  static SCULL_DEVICE T load(const T* address) {
    const auto* bits = reinterpret_cast<const Bits<T>*>(address);
    return cuda::std::bit_cast<T>(kReadsOnce ? load_once(bits) : load_keeping_line(bits));
  }

  SCULL_DEVICE u32 position_at(u32 at) const {
    return at >= end ? kNoRow : args.order ? load(args.order + at) : at;
  }

  SCULL_DEVICE void advance(u32 team) {
    const Index& sources = args.sources;
    place += team;
    // In words, since a load into a register waits for the one before, even if only one of them
    // runs.
    const u32* value = static_cast<const u32*>(sources.values) + (place << sources.is_wide);
    if (place < end) low = load(value);
    if (place < end && sources.is_wide) high = load(value + 1);
    position = next_position;
    next_position = position_at(place + team);
    if (position < args.bounds.positions && args.weights) {
      weight = load(static_cast<const Stored*>(args.weights) + u64{position} * args.heads + head);
    }
  }

  SCULL_DEVICE u32 row(u32& lowest_bad) const {
    const Index& sources = args.sources;
    const u64 value = u64{high | (i32(low) >> 31 & sources.sign_bits)} << 32 | low;
    const bool counts =
        position < args.bounds.positions && !(sources.skips && value == sources.skip);
    if (counts && value >= sources.rows) lowest_bad = min(lowest_bad, kFirstRowNumber + place);
    return !counts || value >= sources.rows ? kNoRow : low;
  }

  SCULL_DEVICE u32 tag() const { return position; }
};

// An index names each place's row. With `kReadsOnce`, it and the weights leave the cache to the
// rows. Without it they stay there, since a small team reads each cache line in several steps.
template <bool kReadsOnce>
struct RowsByIndex {
  template <typename Strand, u32 kStrands>
  static SCULL_DEVICE u32 fold(Strand (&strands)[kStrands], const PoolArgs& args, Span run,
                               u32 head, u32& lowest_bad) {
    const u32 team = 1 << args.team_bits, member = lane() & (team - 1);
    Places<typename Strand::Terms::Stored, kReadsOnce> places(args, run, head, member, team);
    return fold_in_team(strands, places, run.len, team, lowest_bad);
  }
};

using IndexedRows = RowsByIndex<false>;

// A position's row is its own, and has no weight. There is nothing to share, so a lane has the
// registers for more loads.
struct OwnRows {
  template <typename Strand>
  static SCULL_DEVICE u32 fold(Strand (&strands)[1], const PoolArgs& args, Span run, u32, u32&) {
    auto& [loader, acc] = strands[0];
    using Loaded = decltype(loader.load(0));
    // To load one word again takes fewer instructions than to skip it.
    constexpr bool kLoadsAlways = sizeof(Loaded) <= sizeof(u32);
    constexpr u32 kBatch = kLoadsAlways ? 16 : 8;
    const u32 end = run.start + run.len, last = max(end, 1) - 1;
#pragma unroll 1
    for (u32 place = run.start; any_lane(place < end); place += kBatch) {
      const u32 left = end - min(place, end);
      u32 positions[kBatch], loaded_bits = 0;
      Loaded loaded[kBatch];
#pragma unroll
      for (u32 k = 0; k < kBatch; ++k) positions[k] = min(place + k, last);
      if (args.order) {
#pragma unroll
        for (u32& position : positions) {
          position = min(u32(load_constant(args.order + position)), args.bounds.positions - 1);
        }
      }
#pragma unroll
      for (u32 k = 0; k < kBatch; ++k) {
        if (kLoadsAlways || k < left) loaded[k] = loader.load(positions[k]);
        if constexpr (kLoadsAlways) loaded_bits |= cuda::std::bit_cast<Bits<Loaded>>(loaded[k]);
      }
      // It is never taken, but the compiler must issue every load before it.
      if (any_lane(left > (kRun | loaded_bits))) break;
#pragma unroll
      for (u32 k = 0; k < kBatch && k < left; ++k)
        acc.take_total(loader.term(loaded[k], 1, positions[k]));
    }
    return run.len;
  }
};

}  // namespace scull
