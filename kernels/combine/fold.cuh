// The fold: how two terms become one. crates/ops/src/combine/mod.rs has the rules.
#pragma once

#include <cuda/std/bit>
#include <cuda/std/limits>

#include "support/elements.cuh"

namespace scull {

// A rule below is compiled into a kernel, and this tells apart the folds that share one.
enum class Fold : u32 { kSum, kMean, kMax, kMin, kLast };

// A rule has:
//   identity<Acc>(fold, from_zero)    a start that leaves the first term as it is; or +0 for a sum
//   scaled(term, scale)               what a value counts as
//   next(fold, held, term)            the two as one
//   finish(fold, total, terms)        the result

// kSum and kMean.
struct Sum {
  template <typename Acc>
  static SCULL_DEVICE Acc identity(Fold, bool from_zero) {
    if constexpr (std::is_floating_point_v<Acc>) {
      return from_zero ? Acc{0} : -Acc{0};
    } else {
      return {};
    }
  }

  template <typename Acc>
  static SCULL_DEVICE Acc scaled(Acc term, u64 scale) {
    if constexpr (std::is_floating_point_v<Acc>) {
      return term * from_low_bits<Acc>(scale);
    } else {
      return static_cast<Acc>(term * scale);
    }
  }

  template <typename Acc>
  static SCULL_DEVICE Acc next(Fold, Acc held, Acc term) {
    if constexpr (std::is_floating_point_v<Acc>) {
      return held + term;
    } else if constexpr (std::is_same_v<Acc, bool>) {
      return held || term;
    } else {
      return static_cast<std::make_unsigned_t<Acc>>(held) + term;
    }
  }

  template <typename Acc, u32 kCount>
  static SCULL_DEVICE void finish(Fold fold, Pack<Acc, kCount>& total, u32 terms) {
    if constexpr (std::is_floating_point_v<Acc>) {
      if (fold != Fold::kMean) return;
      for (Acc& item : total.item) item /= static_cast<Acc>(terms);
    }
  }
};

struct Unscaled {
  template <typename Acc>
  static SCULL_DEVICE Acc scaled(Acc term, u64) {
    return term;
  }
};

// kMax and kMin.
struct Extreme : Unscaled {
  template <typename Acc>
  static SCULL_DEVICE Acc identity(Fold fold, bool) {
    using Limits = cuda::std::numeric_limits<Acc>;
    if constexpr (std::is_floating_point_v<Acc>) {
      return fold == Fold::kMax ? -Limits::infinity() : Limits::infinity();
    } else {
      return fold == Fold::kMax ? Limits::min() : Limits::max();
    }
  }

  template <typename Acc>
  static SCULL_DEVICE Acc next(Fold fold, Acc held, Acc term) {
    // Written so that a NaN term is not "no better", and a NaN that is held stays.
    return turned(fold, term) <= turned(fold, held) || held != held ? held : term;
  }

  // Reverses the order for a minimum, in a third of the instructions of a choice of comparisons.
  template <typename Acc>
  static SCULL_DEVICE Acc turned(Fold fold, Acc value) {
    if constexpr (std::is_floating_point_v<Acc>) {
      return value * Acc(fold == Fold::kMax ? 1 : -1);
    } else {
      return value ^ Acc(fold == Fold::kMax ? 0 : -1);
    }
  }

  template <typename Total>
  static SCULL_DEVICE void finish(Fold, Total&, u32) {}
};

// kLast. It runs on integers, so that no bit of a float can change.
struct Last : Unscaled {
  template <typename Acc>
  static SCULL_DEVICE Acc identity(Fold, bool) {
    return {};
  }

  template <typename Acc>
  static SCULL_DEVICE Acc next(Fold, Acc, Acc term) {
    return term;
  }

  template <typename Total>
  static SCULL_DEVICE void finish(Fold, Total&, u32) {}
};

// The running result for `kCount` neighbouring elements.
template <typename Rule, typename T, u32 kCount>
struct Accumulator {
  using Element = T;
  using Acc = Wide<T>;
  using Packed = Pack<T, kCount>;
  using Total = Pack<Acc, kCount>;
  using Single = Accumulator<Rule, T, 1>;
  // Then a segment's other terms need not be read.
  static constexpr bool kNeedsOnlyLast = std::is_same_v<Rule, Last>;

  Fold fold;
  Total total;

  SCULL_DEVICE Accumulator(Fold fold, bool from_zero) : fold(fold) {
    for (Acc& item : total.item) item = Rule::template identity<Acc>(fold, from_zero);
  }

  SCULL_DEVICE void start_from(const Packed& start) {
#pragma unroll
    for (u32 k = 0; k < kCount; ++k) total.item[k] = widen(start.item[k]);
  }

  static SCULL_DEVICE Acc scaled(Acc term, u64 scale) { return Rule::scaled(term, scale); }

  // Takes the first `len` of `terms`, in order. Each has the bits of `kCount` of `From`. Values
  // come with their scale, and totals with none.
  template <typename From, typename Term, u32 kBatch, typename... Scale>
  SCULL_DEVICE void take(const Term (&terms)[kBatch], u32 len, Scale... scale) {
#pragma unroll
    for (u32 term = 0; term < kBatch && term < len; ++term) {
      const auto pack = cuda::std::bit_cast<Pack<From, kCount>>(terms[term]);
#pragma unroll
      for (u32 k = 0; k < kCount; ++k) {
        Acc wide = widen(pack.item[k]);
        if constexpr (sizeof...(scale) > 0) wide = scaled(wide, scale...);
        total.item[k] = Rule::template next<Acc>(fold, total.item[k], wide);
      }
    }
  }

  // Takes one term that has the bits of a Total.
  template <typename Term>
  SCULL_DEVICE void take_total(const Term& term) {
    take<Acc, Term, 1>({term}, 1);
  }

  SCULL_DEVICE Packed result(u32 terms) const {
    Total wide = total;
    Rule::finish(fold, wide, terms);
    Packed out;
#pragma unroll
    for (u32 k = 0; k < kCount; ++k) out.item[k] = narrow<T>(wide.item[k]);
    return out;
  }
};

}  // namespace scull
