// The four operations on strided tensors, by the size of the type.

#include "elementwise/walks.cuh"

namespace scull {

SCULL_MAP(arithmetic_1, Arithmetic<u8>)
SCULL_MAP(arithmetic_2, Arithmetic<u16>)
SCULL_MAP(arithmetic_4, Arithmetic<u32>)
SCULL_MAP(arithmetic_8, Arithmetic<u64>)

// The first operand's offsets are the positions to report, and the second is the divisor.
struct FindZeroArgs {
  Axes axes;
  const void* divisor;
  u64 first_position;
  u64* found;  // starts as 0
};

template <typename Word>
SCULL_DEVICE void find_zero(const FindZeroArgs& args) {
  u64 found = 0;
#pragma unroll
  for (u32 step = 0; step < kElementSteps; ++step) {
    const u32 item = min(item_at<kMapThreads, kElementSteps>(step), args.axes.count - 1);
    const Offsets at = args.axes.locate(item);
    found = max(found, static_cast<const Word*>(args.divisor)[at.of[1]] == 0
                           ? ~(args.first_position + at.of[0])
                           : 0);
  }
  if (found != 0 && found > *static_cast<volatile u64*>(args.found)) atomicMax(args.found, found);
}

#define SCULL_FIND_ZERO(name, Word)               \
  SCULL_KERNEL(name, kMapThreads, FindZeroArgs) { \
    find_zero<Word>(args);                        \
  }

SCULL_FIND_ZERO(arithmetic_find_zero_1, u8)
SCULL_FIND_ZERO(arithmetic_find_zero_2, u16)
SCULL_FIND_ZERO(arithmetic_find_zero_4, u32)
SCULL_FIND_ZERO(arithmetic_find_zero_8, u64)

}  // namespace scull
