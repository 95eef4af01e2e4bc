// Segments that lie one after another, given by offsets or by one length.
#pragma once

#include "index/index.cuh"
#include "support/search.cuh"

namespace scull {

struct Span {
  u32 start;
  u32 len;
};

// Bad offsets give wrong segments, but never a position outside 0..positions.
struct Bounds {
  const void* offsets;  // null if every segment has `len` positions
  u32 segments;
  u32 positions;
  u32 len;
  u32 stored;      // the last offset may be left out
  u32 sign_bits;   // as in Index
  bool is_wide;    // the same
  bool may_leave;  // the last positions may be in no segment

  SCULL_DEVICE i64 offset(u32 at) const {
    if (at == stored) return positions;
    if (!offsets) return at * len;
    if (is_wide) return load_constant(static_cast<const i64*>(offsets) + at);
    return load_constant(static_cast<const i32*>(offsets) + at) & (u64{sign_bits} << 32 | ~0u);
  }

  // `before` is the offset before it.
  SCULL_DEVICE bool is_bad(u32 at, i64 before, i64 value) const {
    return (at == 0 ? value != 0 : value < before) || value > positions ||
           (at == segments && value != positions && !may_leave);
  }

  SCULL_DEVICE BadValue describe(u32 at) const { return {at, offset(at), positions}; }

  // It is empty if its offsets are bad.
  SCULL_DEVICE Span between(i64 start, i64 end) const {
    const bool is_good = 0 <= start && start <= end && end <= positions;
    return {is_good ? u32(start) : 0, is_good ? u32(end) - u32(start) : 0};
  }

  SCULL_DEVICE Span span(u32 segment) const {
    return between(offset(segment), offset(segment + 1));
  }

  // The last segment that starts at or before `position`. There is at least one segment. With
  // `team_bits`, teams search as in first_from.
  template <typename... TeamBits>
  SCULL_DEVICE u32 owner(u32 position, TeamBits... team_bits) const {
    // Segments of about one length need no search.
    const u32 guess = min(u32((position + 0.5f) / positions * segments), segments - 1);
    const i64 start = offset(guess), end = offset(guess + 1);
    const bool is_right = start <= position && position < end;
    return first_from(is_right ? guess : 0, is_right ? guess : segments - 1, team_bits...,
                      [&](u32 at) { return offset(at + 1) > position; });
  }
};

// What a plan remembers of its index, so that each op that uses it can report a bad value again.
struct Verdict {
  BadValue bad;
  u64 is_bad;
};

// Those of a plan's two ends, each of which may be null. A plan is a tensor of i32, so they are
// read in words.
struct Verdicts {
  const u32* words[2];

  // For one thread.
  SCULL_DEVICE void report(const FaultSink& sink) const {
    for (const u32* own : words) {
      Verdict verdict = {};
      if (own) memcpy(&verdict, own, sizeof(verdict));
      if (verdict.is_bad) return report_bad_value(verdict.bad, sink);
    }
  }
};

[[maybe_unused]] constexpr u32 kVerdictWords = sizeof(Verdict) / sizeof(u32);

// Bad offsets and bad rows are numbered in one sequence, with the offsets first.
[[maybe_unused]] constexpr u32 kFirstRowNumber = 1u << 31;
[[maybe_unused]] constexpr u32 kNoNumber = ~0u;

// A whole warp calls it, each lane with the lowest number that it found bad, or kNoPosition.
template <typename Describe>
SCULL_DEVICE void report_lowest_of_warp(u64 lowest, const FaultSink& sink, Describe describe) {
  if (!any_lane(lowest != kNoPosition)) return;
#pragma unroll 1
  for (u32 distance = 1; distance < kWarpSize; distance *= 2) {
    lowest = min(lowest, from_lane(lowest, lane() ^ distance));
  }
  if (lane() == 0) FaultClaim(sink).report_lowest(lowest, describe);
}

}  // namespace scull
