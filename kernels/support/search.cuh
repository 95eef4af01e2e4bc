// Searches in an ordered range.
#pragma once

#include "scull/platform.cuh"

namespace scull {

// The first number from `low` on that `is_reached`, which stays true from there. It is `high` if
// there is none below that.
template <typename IsReached>
SCULL_DEVICE u32 first_from(u32 low, u32 high, IsReached is_reached) {
  while (low < high) {
    const u32 middle = low + (high - low) / 2;
    if (is_reached(middle)) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

// The same in fewer steps, since each lane of a team of 2^team_bits tries a number of its own. The
// whole warp calls it, each team with its own range.
template <typename IsReached>
SCULL_DEVICE u32 first_from(u32 low, u32 high, u32 team_bits, IsReached is_reached) {
  const u32 team = 1 << team_bits, member = lane() & (team - 1);
#pragma unroll 1
  while (any_lane(low < high)) {
    const u32 step = ((high - low) >> max(team_bits, 1)) + 1, own = low + (member + 1) * step - 1;
    const LaneMask short_of_it = lanes_where(own < high && !is_reached(own));
    const u32 passed = count_lanes(short_of_it >> (lane() - member) << (kWarpSize - team));
    low += passed * step;
    if (passed < team) high = min(high, low + step - 1);
  }
  return low;
}

}  // namespace scull
