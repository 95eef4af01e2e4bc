// Kernels that make a missing wait visible.

#include <cstdint>

// The result depends on how often, and in which order, it was applied.
extern "C" __global__ void mix(uint32_t* target, const uint32_t* source, uint64_t count,
                               uint64_t salt) {
  const uint64_t i = uint64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) {
    target[i] = (target[i] * 31 + source[i] * 6 + static_cast<uint32_t>(salt)) | 1;
  }
}

static __device__ uint64_t now() {
  uint64_t nanoseconds;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
  return nanoseconds;
}

// Holds up its stream. It ends by itself, since the driver may wait for it inside any other call.
extern "C" __global__ void spin(uint64_t nanoseconds) {
  const uint64_t start = now();
  while (now() - start < nanoseconds) {
    __nanosleep(1000);
  }
}
