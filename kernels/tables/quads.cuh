// The four neighbouring columns that a lane takes of a row.
#pragma once

#include "combine/fold.cuh"
#include "pool/team.cuh"
#include "support/tile.cuh"

namespace scull {

constexpr u32 kQuad = 4;

template <typename T>
using Quad = Pack<T, kQuad>;

// With `kIsAligned`, every row starts on a quad and has whole ones. Otherwise a row has `left`
// elements from the quad's first on, and a load repeats the last.
template <typename T, bool kIsAligned>
struct Quads {
  using Word =
      std::conditional_t<!kIsAligned, Bits<T>, std::conditional_t<sizeof(T) == 2, uint2, Vector>>;
  static constexpr u32 kWords = sizeof(Quad<T>) / sizeof(Word);
  // As words, because the compiler would unpack narrow elements at once, and wait for them.
  using Loaded = Pack<Word, kWords>;

  template <typename Read>
  static SCULL_DEVICE Loaded load(const void* first, u32 left, Read read) {
    Loaded loaded;
#pragma unroll
    for (u32 k = 0; k < kWords; ++k) {
      loaded.item[k] = read(static_cast<const Word*>(first) + (kIsAligned ? k : min(k, left - 1)));
    }
    return loaded;
  }

  static SCULL_DEVICE Quad<Wide<T>> widened(const Loaded& loaded) {
    const auto quad = cuda::std::bit_cast<Quad<T>>(loaded);
    Quad<Wide<T>> wide;
#pragma unroll
    for (u32 k = 0; k < kQuad; ++k) wide.item[k] = widen(quad.item[k]);
    return wide;
  }

  // Nothing reads it again soon.
  static SCULL_DEVICE void store(void* first, u32 left, const Quad<T>& quad) {
    const auto words = cuda::std::bit_cast<Loaded>(quad);
#pragma unroll
    for (u32 k = 0; k < kWords; ++k) {
      if (kIsAligned || k < left) store_once(static_cast<Word*>(first) + k, words.item[k]);
    }
  }
};

// What a term is made of.
template <typename Acc>
struct Term {
  Acc weight;
  u32 row;
};

// One quad of rows that lie `pitch` bytes apart. A term is the row times its weight.
template <typename T, bool kIsAligned>
struct QuadStrand {
  using Of = Quads<T, kIsAligned>;

  struct Terms {
    static constexpr bool kNeedsTag = false;
    u64 first;
    u32 pitch;
    u32 left;
    const void* spare;  // any quad that may be read

    // It takes kNoRow too. If a load has a condition, the compiler waits for it before the next.
    SCULL_DEVICE typename Of::Loaded load(u32 row) const {
      const void* quad = reinterpret_cast<const void*>(first + u64{row} * pitch);
      return Of::load(row == kNoRow ? spare : quad, left,
                      [](const auto* word) { return load_constant(word); });
    }

    SCULL_DEVICE auto term(const typename Of::Loaded& loaded, Wide<T> weight, u32 = 0) const {
      auto quad = Of::widened(loaded);
      for (auto& item : quad.item) item *= weight;
      return quad;
    }
  };

  Terms loader;
  Accumulator<Sum, T, kQuad> acc;
};

}  // namespace scull
