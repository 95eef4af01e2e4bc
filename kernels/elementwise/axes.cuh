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

  SCULL_DEVICE void advance(const Axis& axis, u64 steps) {
#pragma unroll
    for (u32 k = 0; k < kOperands; ++k) of[k] += steps * axis.strides[k];
  }
};

// The innermost comes first. There is at least one, and none is empty.
struct Axes {
  u64 count;  // the product of the lengths
  u32 rank;
  Axis axis[kMostAxes];

  // The place with this number among those of the axes from `first` on.
  SCULL_DEVICE Offsets locate(u64 number, u32 first = 0) const {
    Offsets offsets{};
#pragma unroll 1
    for (u32 at = first; at + 1 < rank; ++at) {
      const auto [rest, steps] = axis[at].length.divide(number);
      offsets.advance(axis[at], steps);
      number = rest;
    }
    offsets.advance(axis[rank - 1], number);
    return offsets;
  }
};

// The number of the item that this thread takes at one of its `kSteps`.
template <u32 kThreads, u32 kSteps>
SCULL_DEVICE u64 item_at(u32 step) {
  return u64{blockIdx.x} * (kThreads * kSteps) + (step * kThreads + threadIdx.x);
}

}  // namespace scull
