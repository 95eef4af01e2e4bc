// Reading an index, and finding its first bad value.
#pragma once

#include "scull/fault.cuh"
#include "support/divider.cuh"

namespace scull {

constexpr u32 kMaxRank = 9;

constexpr u64 kBadRow = ~0ull;
constexpr u64 kSkippedRow = kBadRow - 1;

// Above every position.
constexpr u64 kNoPosition = ~0ull;

using BadValue = FaultClaim::BadValue;

SCULL_DEVICE void report_bad_value(const BadValue& bad, const FaultSink& sink) {
  const FaultClaim claim(sink);
  if (claim.try_win()) claim.report(Fault::kBadIndex, bad.position, bad.value, bad.bound);
}

// For an index [groups, count, columns] into rows [groups, length, columns]. A value moves along
// the middle axis, and its position says the rest. There are under 2^32 positions.
struct Groups {
  Divider positions;  // of each group; by 0 if the index is not of this kind
  Divider columns;

  SCULL_DEVICE u64 row(u32 position, u64 coordinate, u64 length) const {
    const u64 group = positions.divide_narrow(position).x;
    return (group * length + coordinate) * u32(columns.by) + columns.divide_narrow(position).y;
  }
};

// `count` positions, each a tuple of `depth` values. Rows are numbered over the tuple's axes.
struct Index {
  const void* values;
  u64 count;
  u64 rows;
  i64 skip;  // a value that names no row, if `skips`
  u32 depth;
  u32 sign_bits;  // all ones for i32 values, and 0 for u32
  bool is_plain;  // each position is one value, which is its row
  bool is_wide;   // i64 values
  bool wraps;     // a negative value counts from the end
  bool skips;
  u64 axes[kMaxRank];
  // Each axis has its values `step` apart, from here on: in tuples, or in a tensor of its own.
  const void* firsts[kMaxRank];
  u32 step;
  Groups groups;
  u64 repeats;  // the caller's positions that each stands for

  SCULL_DEVICE i64 widened(i64 stored) const { return stored; }
  SCULL_DEVICE i64 widened(i32 stored) const { return stored & (u64{sign_bits} << 32 | ~0u); }

  SCULL_DEVICE i64 stored(const void* first, u64 at) const {
    return is_wide ? load_constant(static_cast<const i64*>(first) + at)
                   : widened(load_constant(static_cast<const i32*>(first) + at));
  }

  // For an index over one axis.
  SCULL_DEVICE i64 value(u64 position) const { return stored(values, position); }

  SCULL_DEVICE i64 value(u64 position, u32 axis) const {
    return stored(firsts[axis], position * step);
  }

  SCULL_DEVICE u64 on_axis(i64 value, u64 length) const {
    if (skips && value == skip) return kSkippedRow;
    const u64 row = static_cast<u64>(value) + (value < 0 && wraps ? length : 0);
    return row < length ? row : kBadRow;
  }

  // The two halves of row_at, so that a thread can have several fetches in flight.
  SCULL_DEVICE i64 fetch(u64 position) const {
    if (is_plain) return value(position);
    u64 row = 0;
#pragma unroll 1
    for (u32 axis = 0; axis < depth; ++axis) {
      const u64 coordinate = on_axis(value(position, axis), axes[axis]);
      if (coordinate == kBadRow) return INT64_MAX;
      row = row * axes[axis] + coordinate;
    }
    return groups.positions.by == 0 ? row : groups.row(position, row, axes[0]);
  }

  SCULL_DEVICE u64 row_of(i64 fetched) const { return on_axis(fetched, rows); }

  SCULL_DEVICE u64 row_at(u64 position) const { return row_of(fetch(position)); }

  // The first bad value of a position that has one.
  SCULL_DEVICE BadValue describe(u64 position) const {
    u32 axis = 0;
    while (axis + 1 < depth && on_axis(value(position, axis), axes[axis]) != kBadRow) ++axis;
    return {(position * depth + axis) * repeats, value(position, axis), axes[axis]};
  }

  // For the one thread that knows the lowest bad position.
  SCULL_DEVICE void report(u64 position, const FaultSink& sink) const {
    report_bad_value(describe(position), sink);
  }
};

// A whole warp calls this once it has met a bad value. Each lane looks again at its `steps`
// positions, so that a good index pays for no more than a flag.
template <typename PositionAt>
SCULL_DEVICE u64 lowest_bad_position(const Index& index, u32 steps, PositionAt position_at) {
  u64 lowest = kNoPosition;
#pragma unroll 1
  for (u32 step = 0; step < steps; ++step) {
    const u64 position = position_at(step);
    if (position < min(lowest, index.count) && index.row_at(position) == kBadRow) lowest = position;
  }
#pragma unroll 1
  for (u32 distance = 1; distance < kWarpSize; distance *= 2) {
    lowest = min(lowest, from_lane(lowest, lane() ^ distance));
  }
  return lowest;
}

// A whole block calls this once it has met a bad value among its `slots` positions. One warp tells
// the host, since each access to the record crosses the bus.
template <typename PositionAt>
SCULL_DEVICE void report_bad_index(const Index& index, const FaultSink& sink, u32 slots,
                                   PositionAt position_at) {
  if (threadIdx.x >= kWarpSize) return;
  const u64 lowest = lowest_bad_position(
      index, slots / kWarpSize, [&](u32 step) { return position_at(step * kWarpSize + lane()); });
  if (lane() != 0 || lowest == kNoPosition) return;
  FaultClaim(sink).report_lowest(lowest, [&](u64 position) { return index.describe(position); });
}

}  // namespace scull
