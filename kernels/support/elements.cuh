// Element types, and the types that they are added in.
#pragma once

#include <cuda/std/bit>
#include <type_traits>

#include "scull/platform.cuh"

namespace scull {

struct F16 {
  u16 bits;
};
struct BF16 {
  u16 bits;
};
struct Bool {
  u8 bits;
};

SCULL_DEVICE float widen(F16 value) {
  return f16_to_float(value.bits);
}
SCULL_DEVICE float widen(BF16 value) {
  return bf16_to_float(value.bits);
}
SCULL_DEVICE bool widen(Bool value) {
  return value.bits != 0;
}
template <typename T>
SCULL_DEVICE T widen(T value) {
  return value;
}

template <typename T>
using Wide = decltype(widen(T{}));

template <typename T>
SCULL_DEVICE T narrow(Wide<T> value) {
  if constexpr (std::is_same_v<T, F16>) {
    return {float_to_f16(value)};
  } else if constexpr (std::is_same_v<T, BF16>) {
    return {float_to_bf16(value)};
  } else {
    return {value};
  }
}

// The unsigned integer of the same size.
template <typename T>
using Bits = std::conditional_t<(sizeof(T) > 2), std::conditional_t<sizeof(T) == 8, u64, u32>,
                                std::conditional_t<sizeof(T) == 2, u16, u8>>;

// A number that the host has put in the low bytes of a word.
template <typename T>
SCULL_DEVICE T from_low_bits(u64 bits) {
  return cuda::std::bit_cast<T>(static_cast<Bits<T>>(bits));
}

// Elements that are loaded and stored together.
template <typename T, u32 kCount>
struct alignas(sizeof(T) * kCount < 16 ? sizeof(T) * kCount : 16) Pack {
  T item[kCount];
};

}  // namespace scull
