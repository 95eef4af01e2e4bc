// Everything that is particular to CUDA or to its warp size. Other files use only these names.
#pragma once

#include <cuda_fp16.h>

#include <cstdint>

#define SCULL_DEVICE __device__ __forceinline__

// A kernel that takes its arguments as one struct, which Rust mirrors with #[repr(C)].
#define SCULL_KERNEL(name, threads, Args) \
  extern "C" __global__ void __launch_bounds__(threads) name(const __grid_constant__ Args args)

namespace scull {

using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = unsigned long long;
using i32 = std::int32_t;
using i64 = long long;

constexpr u32 kWarpSize = 32;

SCULL_DEVICE u32 lane() {
  return threadIdx.x % kWarpSize;
}

// Every lane of the warp must call these three together.
SCULL_DEVICE bool any_lane(bool condition) {
  return __any_sync(~0u, condition);
}

// The lowest lane in which `condition` holds, or -1.
SCULL_DEVICE int first_lane(bool condition) {
  return __ffs(__ballot_sync(~0u, condition)) - 1;
}

template <typename T>
SCULL_DEVICE T from_lane(T value, int source) {
  return __shfl_sync(~0u, value, source);
}

// For memory that no thread of this launch writes.
template <typename T>
SCULL_DEVICE T load_constant(const T* address) {
  return __ldg(address);
}

// The two sides of LaunchConfig::with_early_start. Before sm_90 no launch starts early.
SCULL_DEVICE void let_next_launch_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

SCULL_DEVICE void wait_for_previous_launch() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

SCULL_DEVICE float f16_to_float(u16 bits) {
  return __half2float(__ushort_as_half(bits));
}

SCULL_DEVICE float bf16_to_float(u16 bits) {
  return __uint_as_float(u32{bits} << 16);
}

}  // namespace scull
