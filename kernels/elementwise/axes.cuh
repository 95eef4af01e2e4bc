// Where an element lies in each operand of an element-wise op.
#pragma once

#include "support/divider.cuh"

namespace scull {

// The output, and then two inputs.
constexpr u32 kOperands = 3;
constexpr u32 kMostAxes = 9;

struct Axis {
  Divider length;
  u64 strides[kOperands];
};

// A place in each operand, in its elements.
struct Offsets {
  u64 of[kOperands];

  SCULL_DEVICE void advance(const u64 (&strides)[kOperands], u32 steps) {
#pragma unroll
    for (u32 k = 0; k < kOperands; ++k) of[k] += steps * strides[k];
  }
};

// The innermost comes first, and none is empty. A launch has under 2^31 places.
struct Axes {
  u32 count;  // the product of the lengths
  u32 rank;   // those in `axis`, of which there is at least one
  Axis axis[kMostAxes];
  // The strides of one more axis, if any. Its length is not needed, which saves a division.
  u64 outermost[kOperands];

  // The place with this number among those of the axes from `kFirst` on.
  template <u32 kFirst = 0>
  SCULL_DEVICE Offsets locate(u32 number) const {
    Offsets offsets{};
    const auto peel = [&](const Axis& next) {
      const auto [rest, steps] = next.length.divide_narrow(number);
      offsets.advance(next.strides, steps);
      number = rest;
    };
    // Most calls have no other, and this one's fields are operands of their instructions.
    if (kFirst == 0) peel(axis[0]);
#pragma unroll 1
    for (u32 at = max(kFirst, 1); at < rank; ++at) peel(axis[at]);
    offsets.advance(outermost, number);
    return offsets;
  }
};

// The number of the item that this thread takes at one of its `kSteps`.
template <u32 kThreads, u32 kSteps>
SCULL_DEVICE u32 item_at(u32 step) {
  return (blockIdx.x * kSteps + step) * kThreads + threadIdx.x;
}

}  // namespace scull
