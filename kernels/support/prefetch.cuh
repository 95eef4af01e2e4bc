// Bringing memory into the L2 cache ahead of its use, which takes no registers.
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

}  // namespace scull
