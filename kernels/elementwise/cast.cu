// Casts between strided tensors, by the sizes of the two types.

#include "elementwise/walks.cuh"

namespace scull {

#define SCULL_CASTS(name, From)        \
  SCULL_MAP(name##_1, Cast<From, u8>)  \
  SCULL_MAP(name##_2, Cast<From, u16>) \
  SCULL_MAP(name##_4, Cast<From, u32>) \
  SCULL_MAP(name##_8, Cast<From, u64>)

SCULL_CASTS(cast_1, u8)
SCULL_CASTS(cast_2, u16)
SCULL_CASTS(cast_4, u32)
SCULL_CASTS(cast_8, u64)

}  // namespace scull
