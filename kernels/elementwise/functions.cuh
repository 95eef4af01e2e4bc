// What is computed for each element. crates/ops/src/elementwise/mod.rs has the rules.
#pragma once

#include "elementwise/convert.cuh"

namespace scull {

enum class Operator : u32 { kAdd, kSubtract, kMultiply, kDivide };

// A kernel is compiled for the sizes of its types, and this tells apart the functions that share
// one. It is looked at once for all of a thread's elements.
struct Choice {
  Encoding from;
  Encoding to;
  Operator op;
  // The operand that is a scalar, or 0. Its bits are those of the type that it is computed in.
  u32 scalar_operand;
  u64 scalar;
};

// A function has the words `In` and `Out`, `kInputs`, and `apply(choice, first, second, out)` on
// arrays of any one length.

template <typename Word>
struct Move {
  using In = Word;
  using Out = Word;
  static constexpr u32 kInputs = 1;

  template <u32 kCount>
  static SCULL_DEVICE void apply(const Choice&, const In (&first)[kCount], const In (&)[kCount],
                                 Out (&out)[kCount]) {
#pragma unroll
    for (u32 k = 0; k < kCount; ++k) out[k] = first[k];
  }
};

template <typename From, typename To>
struct Cast {
  using In = From;
  using Out = To;
  static constexpr u32 kInputs = 1;

  template <u32 kCount>
  static SCULL_DEVICE void apply(const Choice& choice, const In (&first)[kCount],
                                 const In (&)[kCount], Out (&out)[kCount]) {
    using cuda::std::bit_cast;
    with_type<In>(choice.from, [&](auto from) {
      with_type<Out>(choice.to, [&](auto to) {
#pragma unroll
        for (u32 k = 0; k < kCount; ++k) {
          out[k] = bit_cast<Out>(convert<decltype(to)>(bit_cast<decltype(from)>(first[k])));
        }
      });
    });
  }
};

template <Operator kOp, typename T>
SCULL_DEVICE T operate(T first, T second) {
  if constexpr (std::is_same_v<T, bool>) {
    return kOp == Operator::kAdd ? first || second : first && second;
  } else if constexpr (std::is_integral_v<T> && kOp == Operator::kDivide) {
    if (second == 0) return 0;
    if (std::is_signed_v<T> && second == T(-1)) return operate<Operator::kSubtract, T>(0, first);
    return first / second;
  } else {
    // Integers wrap, which C++ promises only of the unsigned ones that it does not promote.
    using Unsigned = std::conditional_t<sizeof(T) == 8, u64, u32>;
    const std::conditional_t<std::is_integral_v<T>, Unsigned, T> left = first, right = second;
    if constexpr (kOp == Operator::kAdd) return left + right;
    if constexpr (kOp == Operator::kSubtract) return left - right;
    if constexpr (kOp == Operator::kMultiply) return left * right;
    if constexpr (kOp == Operator::kDivide) return left / right;
  }
}

template <typename Word>
struct Arithmetic {
  using In = Word;
  using Out = Word;
  static constexpr u32 kInputs = 2;

  template <u32 kCount>
  static SCULL_DEVICE void apply(const Choice& choice, const In (&first)[kCount],
                                 const In (&second)[kCount], Out (&out)[kCount]) {
    using cuda::std::bit_cast;
    with_type<In>(choice.from, [&](auto type) {
      using T = decltype(type);
      if constexpr (!kIsFloat8<T>) {
        const auto operand = [&](u32 number, In bits) {
          const bool is_scalar = choice.scalar_operand == number;
          return is_scalar ? from_low_bits<Wide<T>>(choice.scalar) : widen(bit_cast<T>(bits));
        };
        const auto each = [&](auto op) {
#pragma unroll
          for (u32 k = 0; k < kCount; ++k) {
            const auto result = operate<op.value>(operand(1, first[k]), operand(2, second[k]));
            out[k] = bit_cast<Out>(narrow<T>(result));
          }
        };
        switch (choice.op) {
          case Operator::kAdd:
            return each(std::integral_constant<Operator, Operator::kAdd>{});
          case Operator::kSubtract:
            return each(std::integral_constant<Operator, Operator::kSubtract>{});
          case Operator::kMultiply:
            return each(std::integral_constant<Operator, Operator::kMultiply>{});
          case Operator::kDivide:
            return each(std::integral_constant<Operator, Operator::kDivide>{});
        }
      }
    });
  }
};

}  // namespace scull
