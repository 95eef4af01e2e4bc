// Casts between element types, with the bits of `DType::cast_bytes` on the host.
#pragma once

#include <cuda/std/bit>
#include <cuda/std/limits>

#include "support/elements.cuh"

namespace scull {

// Together with its size, this names an element type.
enum class Encoding : u32 { kTruth, kUnsigned, kSigned, kIeee, kBrain, kE4m3, kE5m2 };

constexpr u32 kFloatSign = 1u << 31, kFloatQuietNan = 0x7fc00000, kFloatMantissaBits = 23;

// An 8-bit float. Too large a value gets the magnitude `kOverflow`, and all above that are NaN.
template <u32 kMantissaBits, u32 kOverflow>
struct Float8 {
  static constexpr u32 kRebias = 128 - (1 << (6 - kMantissaBits));
  static constexpr u32 kDropped = kFloatMantissaBits - kMantissaBits;

  u8 bits;

  static SCULL_DEVICE float power_of_two(u32 biased_exponent) {
    return __uint_as_float(biased_exponent << kFloatMantissaBits);
  }

  SCULL_DEVICE float to_float() const {
    constexpr u32 kOne = 1 << kMantissaBits;
    const u32 magnitude = bits & 0x7f, shifted = magnitude << kDropped;
    u32 wide = shifted + (kRebias << kFloatMantissaBits);
    if (magnitude < kOne) {
      wide = __float_as_uint(magnitude * power_of_two(kRebias + 1 - kMantissaBits));
    }
    if (kOverflow % kOne == 0 && magnitude == kOverflow) wide = 0xff << kFloatMantissaBits;
    if (magnitude > kOverflow) wide = shifted | kFloatQuietNan;
    return __uint_as_float(wide | (u32{bits} << 24 & kFloatSign));
  }

  static SCULL_DEVICE Float8 of(float value) {
    const float size = fabsf(value), anchor = power_of_two(kRebias + 1 + kDropped);
    const u32 rebiased = __float_as_uint(size) - (kRebias << kFloatMantissaBits);
    const u32 rounded = rebiased + (1 << (kDropped - 1)) - 1 + (rebiased >> kDropped & 1);
    u32 magnitude = min(rounded >> kDropped, kOverflow);
    // The anchor's last place is the step between subnormals, so the addition rounds.
    if (size < power_of_two(kRebias + 1)) {
      magnitude = __float_as_uint(size + anchor) - __float_as_uint(anchor);
    }
    if (value != value) magnitude = 0x7f;
    return {static_cast<u8>(magnitude | (__float_as_uint(value) & kFloatSign) >> 24)};
  }
};

using E4m3 = Float8<3, 0x7e>;
using E5m2 = Float8<2, 0x7c>;

// Calls `work` with a value of the type that has this encoding and the size of `Word`.
template <typename Word, typename Work>
SCULL_DEVICE void with_type(Encoding encoding, Work work) {
  if (encoding == Encoding::kUnsigned) return work(Word{});
  if (encoding == Encoding::kSigned) return work(std::make_signed_t<Word>{});
  if constexpr (sizeof(Word) == 1) {
    if (encoding == Encoding::kTruth) return work(Bool{});
    encoding == Encoding::kE4m3 ? work(E4m3{}) : work(E5m2{});
  } else if constexpr (sizeof(Word) == 2) {
    encoding == Encoding::kBrain ? work(BF16{}) : work(F16{});
  } else {
    work(std::conditional_t<sizeof(Word) == 4, float, double>{});
  }
}

template <typename T>
constexpr bool kIsFloat8 = std::is_same_v<T, E4m3> || std::is_same_v<T, E5m2>;

// The same value as a number of the language. The hardware's conversions would give every NaN the
// same bits, so here and below a NaN gets those that the host gives it.
template <typename T>
SCULL_DEVICE auto as_number(T value) {
  if constexpr (kIsFloat8<T>) {
    return value.to_float();
  } else if constexpr (std::is_same_v<T, F16>) {
    const u32 nan = u32{value.bits} << 16 & kFloatSign | u32{value.bits} << 13 | kFloatQuietNan;
    return (value.bits & 0x7fff) > 0x7c00 ? __uint_as_float(nan) : widen(value);
  } else if constexpr (std::is_same_v<T, Bool>) {
    return u32{widen(value)};
  } else {
    return widen(value);
  }
}

// Rounds toward zero, and sets the last bit if anything was lost. To round that again, to a much
// narrower type, gives what one rounding would.
template <typename Number>
SCULL_DEVICE float round_to_odd(Number value) {
  if constexpr (std::is_same_v<Number, float> || sizeof(Number) <= 2) {
    return value;
  } else {
    float kept;
    if constexpr (std::is_same_v<Number, double>) {
      kept = __double2float_rz(value);
    } else if constexpr (std::is_signed_v<Number>) {
      kept = __ll2float_rz(value);
    } else {
      kept = __ull2float_rz(value);
    }
    return __uint_as_float(__float_as_uint(kept) | u32{static_cast<Number>(kept) != value});
  }
}

template <typename To, typename From>
SCULL_DEVICE To convert(From from) {
  const auto value = as_number(from);
  using Number = std::remove_const_t<decltype(value)>;
  if constexpr (std::is_same_v<To, Bool>) {
    return {value != 0};
  } else if constexpr (kIsFloat8<To>) {
    return To::of(round_to_odd(value));
  } else if constexpr (std::is_class_v<To>) {
    const float wide = round_to_odd(value);
    const u32 nan = (std::is_same_v<To, F16> ? 0x7e00 : 0x7fc0) | __float_as_uint(wide) >> 31 << 15;
    return wide != wide ? To{static_cast<u16>(nan)} : narrow<To>(wide);
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<Number>) {
    constexpr To kLeast = cuda::std::numeric_limits<To>::min();
    constexpr To kGreatest = cuda::std::numeric_limits<To>::max();
    if (value >= static_cast<Number>(kGreatest)) return kGreatest;
    if (value > static_cast<Number>(kLeast)) return static_cast<To>(value);
    return value != value ? 0 : kLeast;
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace scull
