// Reading an index, and reporting its first bad value.
#pragma once

#include "scull/fault.cuh"

namespace scull {

constexpr u64 kNoRow = ~0ull;

struct Index {
  const void* values;
  u64 count;
  u64 rows;
  u64 is_wide;  // i64 values, not i32

  SCULL_DEVICE i64 value(u64 position) const {
    return is_wide ? load_constant(static_cast<const i64*>(values) + position)
                   : load_constant(static_cast<const i32*>(values) + position);
  }

  // A negative value counts from the end.
  SCULL_DEVICE u64 row_of(i64 value) const {
    const u64 row = static_cast<u64>(value) + (value < 0 ? rows : 0);
    return row < rows ? row : kNoRow;
  }

  SCULL_DEVICE bool is_bad(u64 position) const {
    return position < count && row_of(value(position)) == kNoRow;
  }
};

// A whole warp calls this once it has met a bad value. The warp that wins the report searches
// from the start for the lowest position, so a good index pays for no reduction.
SCULL_DEVICE void report_bad_index(const Index& index, const FaultSink& sink) {
  const FaultClaim claim(sink);
  if (!any_lane(lane() == 0 && claim.try_win())) return;
  for (u64 start = 0; start < index.count; start += kWarpSize) {
    const int first = first_lane(index.is_bad(start + lane()));
    if (first < 0) continue;
    const u64 position = start + first;
    if (lane() == 0) claim.report(Fault::kBadIndex, position, index.value(position), index.rows);
    return;
  }
}

}  // namespace scull
