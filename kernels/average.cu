// average_accumulates over one tensor or a list. The counters never leave the device: one small
// kernel advances them and picks each tensor's action, and a second applies it to the sums.

#include "elements.cuh"
#include "scull/fault.cuh"

namespace scull {

constexpr u32 kAdvanceThreads = 1024;
constexpr u32 kSumThreads = 256;
constexpr u32 kVectorsPerThread = 4;
constexpr u32 kTileBytes = kSumThreads * kVectorsPerThread * 16;
constexpr i64 kFoldPeriod = 16384;

// An action is a set of these. It is empty when the step is refused.
constexpr u32 kAdd = 1, kFold = 2, kRestart = 4;

struct AdvanceArgs {
  i64* num_accumulates;
  i64* old_num_accumulates;
  i64* num_updates;
  u32* actions;
  i64 min_window;
  i64 max_window;
  float rate;
  u32 tensors;
  FaultSink sink;
};

SCULL_DEVICE float window_of(i64 updates, float rate) {
  return __ll2float_rn(updates) * rate;
}

// The counter that would overflow in this step, if one would.
SCULL_DEVICE const i64* overflowing(const AdvanceArgs& args, u32 tensor) {
  const i64* updates = args.num_updates + tensor;
  if (*updates == INT64_MAX || !(fabsf(window_of(*updates + 1, args.rate)) < 0x1p63f))
    return updates;
  return args.num_accumulates[tensor] == INT64_MAX ? args.num_accumulates + tensor : nullptr;
}

// One block, so that every tensor is checked before any is changed.
SCULL_KERNEL(average_advance, kAdvanceThreads, AdvanceArgs) {
  bool overflows = false;
  for (u32 tensor = threadIdx.x; tensor < args.tensors; tensor += kAdvanceThreads) {
    overflows |= overflowing(args, tensor) != nullptr;
  }
  const bool is_refused = __syncthreads_or(overflows);
  if (is_refused && threadIdx.x == 0) {
    u32 tensor = 0;
    while (!overflowing(args, tensor)) ++tensor;
    const FaultClaim claim(args.sink);
    if (claim.try_win()) claim.report(Fault::kOverflow, tensor, *overflowing(args, tensor), 0);
  }
  for (u32 tensor = threadIdx.x; tensor < args.tensors; tensor += kAdvanceThreads) {
    if (is_refused) {
      args.actions[tensor] = 0;
      continue;
    }
    const i64 updates = args.num_updates[tensor] + 1;
    const i64 accumulates = args.num_accumulates[tensor] + 1;
    const i64 limit = min(args.max_window, __float2ll_rz(window_of(updates, args.rate)));
    const bool restarts = accumulates >= max(args.min_window, limit);
    args.num_updates[tensor] = updates;
    args.num_accumulates[tensor] = restarts ? 0 : accumulates;
    if (restarts) args.old_num_accumulates[tensor] = accumulates;
    args.actions[tensor] =
        kAdd | (updates % kFoldPeriod == 0 ? kFold : 0) | (restarts ? kRestart : 0);
  }
}

enum class ParamType : u32 { kF16, kBF16, kF32, kF64 };

struct Segment {
  u64 offset;  // of its sums, in bytes
  u64 len;
  u32 first_tile;
  ParamType type;
};

struct SumArgs {
  u8* sums[3];
  const u32* actions;
  // A list has these three tables. For one tensor they are null, and the last two fields serve.
  const u32* tensor_of_tile;
  const Segment* segments;
  const void* const* params;
  Segment segment;
  const void* param;
};

template <typename Param>
SCULL_DEVICE void accumulate(const SumArgs& args, const Segment& segment, const void* params,
                             u32 action) {
  using Sum = Wide<Param>;
  constexpr u32 kPack = 16 / sizeof(Sum), kTile = kTileBytes / sizeof(Sum);
  using Params = Pack<Param, kPack>;
  using Sums = Pack<Sum, kPack>;

  const u64 start = u64{blockIdx.x - segment.first_tile} * kTile;
  const u32 len = min(segment.len - start, u64{kTile});
  const auto sum = [&](u32 which) {
    return reinterpret_cast<Sum*>(args.sums[which] + segment.offset) + start;
  };
  const Param* param = static_cast<const Param*>(params) + start;

  // The usual step is a plain add, in whole aligned packs.
  const bool is_aligned = reinterpret_cast<u64>(param) % sizeof(Params) == 0 &&
                          reinterpret_cast<u64>(sum(0)) % sizeof(Sums) == 0;
  const u32 packs = action == kAdd && is_aligned ? len / kPack : 0;
  Params added[kVectorsPerThread];
  Sums totals[kVectorsPerThread];
#pragma unroll
  for (u32 step = 0; step < kVectorsPerThread; ++step) {
    const u32 pack = step * kSumThreads + threadIdx.x;
    if (pack >= packs) continue;
    added[step] = reinterpret_cast<const Params*>(param)[pack];
    totals[step] = reinterpret_cast<const Sums*>(sum(0))[pack];
  }
#pragma unroll
  for (u32 step = 0; step < kVectorsPerThread; ++step) {
    const u32 pack = step * kSumThreads + threadIdx.x;
    if (pack >= packs) continue;
#pragma unroll
    for (u32 k = 0; k < kPack; ++k) totals[step].item[k] += widen(added[step].item[k]);
    reinterpret_cast<Sums*>(sum(0))[pack] = totals[step];
  }

#pragma unroll 1
  for (u32 at = packs * kPack + threadIdx.x; at < len; at += kSumThreads) {
    Sum first = sum(0)[at] + widen(param[at]);
    if (action != kAdd) {
      Sum second = sum(1)[at];
      if (action & kFold) {
        second += first;
        first = 0;
      }
      if (action & kRestart) {
        sum(2)[at] = first + second;
        first = second = 0;
      }
      sum(1)[at] = second;
    }
    sum(0)[at] = first;
  }
}

SCULL_KERNEL(average_sum, kSumThreads, SumArgs) {
  const bool is_list = args.segments != nullptr;
  const u32 tensor = is_list ? load_constant(args.tensor_of_tile + blockIdx.x) : 0;
  const Segment segment = is_list ? args.segments[tensor] : args.segment;
  const void* param = is_list ? args.params[tensor] : args.param;
  const u32 action = load_constant(args.actions + tensor);
  if (action == 0) return;
  switch (segment.type) {
    case ParamType::kF16:
      return accumulate<F16>(args, segment, param, action);
    case ParamType::kBF16:
      return accumulate<BF16>(args, segment, param, action);
    case ParamType::kF32:
      return accumulate<float>(args, segment, param, action);
    case ParamType::kF64:
      return accumulate<double>(args, segment, param, action);
  }
}

}  // namespace scull
