// The loader: what a position's term is.
#pragma once

#include "combine/combine.cuh"

namespace scull {

// A loader has `terms<Packed>(column)`, which gives a function from a position to its term's bits.
// A sum multiplies each term by the loader's `scale`, which is of the type that it adds in.

// The position's row of the values. An overwrite may have none, and then writes a constant, whose
// bits are repeated in `scale`.
struct Rows {
  const void* values;
  u64 scale;

  // An overwrite may see an element in parts, or several as one.
  template <typename Acc>
  SCULL_DEVICE auto constant(u32 column) const {
    typename Acc::Packed pack;
    u32 byte = column * sizeof(pack);
#pragma unroll
    for (auto& item : pack.item) {
      item = from_low_bits<typename Acc::Element>(scale >> byte % sizeof(scale) * 8);
      byte += sizeof(item);
    }
    return pack;
  }

  template <typename Packed>
  SCULL_DEVICE auto terms(const Column& column) const {
    const u64 row_bytes = computed_once(column.width() * sizeof(Packed));
    const u64 first = computed_once(
        reinterpret_cast<u64>(static_cast<const Packed*>(values) + column.in_first_value()));
    return [=](u32 position) {
      const u64 address = first + position * row_bytes;
      if constexpr (sizeof(Packed) == sizeof(Vector)) {
        // As words, because the compiler would unpack narrow elements at once, and wait for them.
        return load_once(reinterpret_cast<const Vector*>(address));
      } else {
        return *reinterpret_cast<const Packed*>(address);
      }
    };
  }

  // The same for single elements in rows of under 2^32 bytes, in two instructions for each.
  template <typename T>
  SCULL_DEVICE auto near_terms(const Column& column) const {
    const u32 row_bytes = computed_once(column.width() * sizeof(T));
    const u64 first = computed_once(
        reinterpret_cast<u64>(static_cast<const T*>(values) + column.in_first_value()));
    return [=](u32 position) {
      const auto* bits = reinterpret_cast<const Bits<T>*>(first + u64{position} * row_bytes);
      return cuda::std::bit_cast<T>(load_constant(bits));
    };
  }
};

// Rows of four bytes, which the sort has moved in place of their positions.
struct Carried {
  u64 scale;

  template <typename Packed>
  SCULL_DEVICE auto terms(const Column&) const {
    return [](u32 bits) { return cuda::std::bit_cast<Packed>(bits); };
  }
};

// Folds the terms of the `len` positions at `sorted`, which lie kStride words apart, and of which
// `first` is the first. The next batch's positions are loaded ahead of their terms.
template <u32 kBatch, u32 kStride = 1, typename Acc, typename Loader>
SCULL_DEVICE void fold_terms(Acc& acc, const Loader& loader, const Column& column,
                             const u32* sorted, u32 len, u32 first) {
  const auto term_at = loader.template terms<typename Acc::Packed>(column);
  u32 positions[kBatch] = {first};
#pragma unroll
  for (u32 k = 1; k < kBatch; ++k) positions[k] = k < len ? sorted[k * kStride] : 0;
#pragma unroll 1
  for (; static_cast<int>(len) > 0; len -= kBatch) {
    decltype(term_at(0)) terms[kBatch];
#pragma unroll
    for (u32 k = 0; k < kBatch; ++k) {
      if (k < len) terms[k] = term_at(positions[k]);
    }
    sorted += kBatch * kStride;
#pragma unroll
    for (u32 k = 0; k < kBatch; ++k) {
      if (kBatch + k < len) positions[k] = sorted[k * kStride];
    }
    acc.template take<typename Acc::Element>(terms, len, loader.scale);
  }
}

// Folds one position's term.
template <typename Acc, typename Loader>
SCULL_DEVICE void fold_term(Acc& acc, const Loader& loader, const Column& column, u32 position) {
  if constexpr (Acc::kNeedsOnlyLast && std::is_same_v<Loader, Rows>) {
    if (!loader.values) return acc.take_total(loader.template constant<Acc>(column.column));
  }
  fold_terms<1>(acc, loader, column, nullptr, 1, position);
}

// Folds the terms of a short segment, or the last of any if that is all that counts.
template <u32 kStride = 1, typename Acc, typename Loader>
SCULL_DEVICE void fold_short(Acc& acc, const Loader& loader, const Column& column,
                             const u32* sorted, u32 len, u32 first) {
  if constexpr (Acc::kNeedsOnlyLast) {
    fold_term(acc, loader, column, len > 1 ? sorted[(len - 1) * kStride] : first);
  } else {
    fold_terms<4, kStride>(acc, loader, column, sorted, len, first);
  }
}

// Folds the terms of a run. It is a long chain of additions, so it keeps many loads in flight.
template <typename Acc, typename Loader>
SCULL_DEVICE void fold_run(Acc& acc, const Loader& loader, const Column& column, const u32* sorted,
                           u32 len, u32 first) {
  fold_terms<16>(acc, loader, column, sorted, len, first);
}

// Each thread reads cache lines of its own, and a load of a vector costs it no more than one of a
// word. So only the ends of the run are read in words.
template <typename Acc>
SCULL_DEVICE void fold_run(Acc& acc, const Carried& loader, const Column& column, const u32* words,
                           u32 len, u32 first) {
  constexpr u32 kWords = sizeof(Vector) / sizeof(u32);
  constexpr u32 kBatch = 8;
  const u32 head = min(len, -static_cast<u32>(reinterpret_cast<u64>(words) / sizeof(u32)) % kWords);
  fold_terms<kWords>(acc, loader, column, words, head, first);
  const auto* vectors = reinterpret_cast<const Pack<u32, kWords>*>(words + head);
#pragma unroll 1
  for (int left = (len - head) / kWords; left > 0; left -= kBatch, vectors += kBatch) {
    Pack<u32, kWords> batch[kBatch];
#pragma unroll
    for (int k = 0; k < int{kBatch}; ++k) {
      if (k < left) batch[k] = vectors[k];
    }
#pragma unroll
    for (int k = 0; k < int{kBatch}; ++k) {
      if (k < left) acc.template take<typename Acc::Element>(batch[k].item, kWords, loader.scale);
    }
  }
  if (const u32 tail = (len - head) % kWords) {
    fold_terms<kWords>(acc, loader, column, words + len - tail, tail, words[len - tail]);
  }
}

// The totals of the runs on the level below, in the type that is added in. A run's lie in order,
// so they need no positions.
struct Totals {
  const void* totals;

  template <u32 kBatch, typename Acc>
  SCULL_DEVICE void fold(Acc& acc, const Column& column, u32 start, u32 len) const {
    using Total = typename Acc::Total;
    const u64 stride = column.extent.slabs * column.width();
    const Total* next = static_cast<const Total*>(totals) + column.in_totals(start);
#pragma unroll 1
    for (; static_cast<int>(len) > 0; len -= kBatch, next += kBatch * stride) {
      Total terms[kBatch];
#pragma unroll
      for (u32 k = 0; k < kBatch; ++k) {
        if (k < len) terms[k] = next[k * stride];
      }
      acc.template take<typename Acc::Acc>(terms, len);
    }
  }
};

}  // namespace scull
