// Neighbouring elements as whole words, which move in one instruction.
#pragma once

#include "support/elements.cuh"

namespace scull {

// The loads and stores are intrinsics. Given plain ones, the compiler would unpack narrow elements
// at once and so wait for each load, and would store them one by one.
template <typename T, u32 kCount>
struct Packed {
  static constexpr u32 kBytes = sizeof(T) * kCount, kWords = (kBytes + 3) / 4;

  u32 words[kWords];

  // `first` is aligned to the pack's size, or to a vector.
  static SCULL_DEVICE Packed load(const T* first) {
    Packed pack;
    if constexpr (kBytes <= 4) {
      pack.words[0] = __ldca(reinterpret_cast<const Bits<Pack<T, kCount>>*>(first));
    } else if constexpr (kBytes == 8) {
      const uint2 pair = __ldca(reinterpret_cast<const uint2*>(first));
      pack = {{pair.x, pair.y}};
    } else {
#pragma unroll
      for (u32 at = 0; at < kWords; at += 4) {
        const uint4 vector = __ldca(reinterpret_cast<const uint4*>(first) + at / 4);
        u32* to = pack.words + at;
        to[0] = vector.x, to[1] = vector.y, to[2] = vector.z, to[3] = vector.w;
      }
    }
    return pack;
  }

  SCULL_DEVICE void store(T* first) const {
    if constexpr (kBytes <= 4) {
      *reinterpret_cast<Bits<Pack<T, kCount>>*>(first) = words[0];
    } else if constexpr (kBytes == 8) {
      __stwb(reinterpret_cast<uint2*>(first), {words[0], words[1]});
    } else {
#pragma unroll
      for (u32 at = 0; at < kWords; at += 4) {
        const u32* from = words + at;
        __stwb(reinterpret_cast<uint4*>(first) + at / 4, {from[0], from[1], from[2], from[3]});
      }
    }
  }

  // `element_at` gives each element from its number.
  template <typename ElementAt>
  static SCULL_DEVICE Packed of(ElementAt element_at) {
    Packed pack{};
#pragma unroll
    for (u32 k = 0; k < kCount; ++k) {
      const u64 element = element_at(k);
      pack.words[k * sizeof(T) / 4] |= static_cast<u32>(element) << k * sizeof(T) % 4 * 8;
      if constexpr (sizeof(T) == 8) pack.words[2 * k + 1] = element >> 32;
    }
    return pack;
  }

  SCULL_DEVICE T operator[](u32 k) const {
    if constexpr (sizeof(T) == 8) {
      return words[2 * k] | u64{words[2 * k + 1]} << 32;
    } else {
      return words[k * sizeof(T) / 4] >> k * sizeof(T) % 4 * 8;
    }
  }
};

}  // namespace scull
