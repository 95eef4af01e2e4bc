// Division by a number that the host knows.
#pragma once

#include "scull/platform.cuh"

namespace scull {

struct Division {
  u64 quotient;
  u64 remainder;
};

// Divides through a multiplication: a 64-bit division costs more than moving a row.
struct Divider {
  u64 by;
  u64 reciprocal;  // (2^64 - 1) / by

  SCULL_DEVICE Division divide(u64 number) const {
    const u64 quotient = __umul64hi(number, reciprocal), rest = number - quotient * by;
    return rest < by ? Division{quotient, rest} : Division{quotient + 1, rest - by};
  }

  // The same in a quarter of the instructions, if `by` is under 2^32 too.
  SCULL_DEVICE uint2 divide_narrow(u32 number) const {
    const u32 narrow = by, quotient = __umulhi(number, reciprocal >> 32);
    const u32 rest = number - quotient * narrow;
    return rest < narrow ? uint2{quotient, rest} : uint2{quotient + 1, rest - narrow};
  }
};

}  // namespace scull
