// Bringing memory into the caches ahead of its use, which takes no registers.
#pragma once

#include "scull/platform.cuh"

namespace scull {

// Some threads each take one part of the bytes.
SCULL_DEVICE void prefetch(const void* first, u32 bytes, u32 part, u32 parts) {
  constexpr u32 kBurstBytes = 64;
#pragma unroll 1
  for (u32 at = part * kBurstBytes; at < bytes; at += parts * kBurstBytes) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(static_cast<const u8*>(first) + at));
  }
}

// As load_constant, for a word whose neighbours come next. Its whole line is brought into the L2
// cache, and is the last to leave the first cache.
template <typename Word>
SCULL_DEVICE Word load_keeping_line(const Word* address) {
#define SCULL_LOAD(type) "ld.global.nc.L1::evict_last.L2::128B." #type " %0, [%1];"
  Word word;
  if constexpr (sizeof(Word) == 2) asm(SCULL_LOAD(b16) : "=h"(word) : "l"(address));
  if constexpr (sizeof(Word) == 4) asm(SCULL_LOAD(b32) : "=r"(word) : "l"(address));
  if constexpr (sizeof(Word) == 8) asm(SCULL_LOAD(b64) : "=l"(word) : "l"(address));
  return word;
#undef SCULL_LOAD
}

}  // namespace scull
