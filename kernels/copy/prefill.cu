// Copies or zeroes a whole table. Unlike the driver's copy and fill, it lets the next launch read
// its index meanwhile.

#include "support/tile.cuh"

namespace scull {

constexpr u32 kPrefillThreads = 256, kPrefillSteps = 4;

struct PrefillArgs {
  const Vector* base;  // null for zeros
  Vector* out;
  u64 bytes;
};

SCULL_CAPPED_KERNEL(prefill, 32, PrefillArgs) {
  constexpr u32 kTile = kPrefillThreads * kPrefillSteps;
  const u64 vectors = args.bytes / kVectorBytes;
  let_next_launch_start();
  for (u64 first = u64{blockIdx.x} * kTile + threadIdx.x; first < vectors;
       first += u64{gridDim.x} * kTile) {
    Vector moved[kPrefillSteps];
#pragma unroll
    for (u32 step = 0; step < kPrefillSteps; ++step) {
      const u64 at = first + step * kPrefillThreads;
      moved[step] = args.base && at < vectors ? load_constant(args.base + at) : Vector{};
    }
#pragma unroll
    for (u32 step = 0; step < kPrefillSteps; ++step) {
      const u64 at = first + step * kPrefillThreads;
      if (at < vectors) args.out[at] = moved[step];
    }
  }
  const u64 byte = vectors * kVectorBytes + threadIdx.x;
  if (blockIdx.x == 0 && byte < args.bytes) {
    const u8* base = reinterpret_cast<const u8*>(args.base);
    reinterpret_cast<u8*>(args.out)[byte] = base ? base[byte] : 0;
  }
}

}  // namespace scull
