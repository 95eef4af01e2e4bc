// Binary search.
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

}  // namespace scull
