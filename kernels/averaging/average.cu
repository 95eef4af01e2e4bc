// Averages over one tensor or a list. The counters never leave the device: one small kernel
// advances them and decides what the step does, and a second does that to the state.

#include <cuda/std/limits>

#include "averaging/list.cuh"
#include "scull/fault.cuh"

namespace scull {

constexpr u32 kAdvanceThreads = 1024;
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
  __shared__ u32 first;
  let_next_launch_start();
  if (threadIdx.x == 0) first = args.tensors;
  __syncthreads();
  for (u32 tensor = threadIdx.x; tensor < args.tensors; tensor += kAdvanceThreads) {
    if (overflowing(args, tensor)) atomicMin(&first, tensor);
  }
  __syncthreads();
  const bool is_refused = first < args.tensors;
  if (is_refused && threadIdx.x == 0) {
    const FaultClaim claim(args.sink);
    if (claim.try_win()) claim.report(Fault::kOverflow, first, *overflowing(args, first), 0);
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

struct SumArgs {
  u8* sums[3];
  const u32* actions;
  List list;
};

struct SumRule {
  const SumArgs& args;
  u32 action;

  SCULL_DEVICE u8* first_state() const { return args.sums[0]; }
  SCULL_DEVICE bool is_refused() const { return action == 0; }
  SCULL_DEVICE bool is_plain() const { return action == kAdd; }

  template <typename S>
  SCULL_DEVICE S next(S sum, S value) const {
    return sum + value;
  }

  template <typename S>
  SCULL_DEVICE void store(u64 offset, S first) const {
    const auto sum = [&](u32 which) { return reinterpret_cast<S*>(args.sums[which] + offset); };
    if (!is_plain()) {
      S second = *sum(1);
      if (action & kFold) {
        second += first;
        first = 0;
      }
      if (action & kRestart) {
        *sum(2) = first + second;
        first = second = 0;
      }
      *sum(1) = second;
    }
    *sum(0) = first;
  }
};

SCULL_KERNEL(average_sum, kTileThreads, SumArgs) {
  const u32 tensor = tensor_of_block(args.list);
  wait_for_previous_launch();
  update_tile(args.list, tensor, SumRule{args, args.actions[tensor]});
}

struct EmaAdvanceArgs {
  i64* num_updates;
  double* decay_product;
  const float* decay;
  double* step_weight;  // negative when the step is refused
  u32 has_warm_up;
  u32 has_bias_correction;
  FaultSink sink;
};

SCULL_KERNEL(ema_advance, 1, EmaAdvanceArgs) {
  let_next_launch_start();
  const i64 updates = *args.num_updates;
  if (updates == INT64_MAX) {
    *args.step_weight = -1;
    const FaultClaim claim(args.sink);
    if (claim.try_win()) claim.report(Fault::kOverflow, 0, updates, 0);
    return;
  }
  const float steps = __ll2float_rn(updates);
  float decay = *args.decay;
  if (args.has_warm_up) decay = fminf(decay, (1 + steps) / (10 + steps));
  if (!args.has_bias_correction && updates == 0) decay = 0;
  const double product = *args.decay_product * decay;
  *args.step_weight = product < 1 ? (1 - double{decay}) / (1 - product) : 0;
  *args.decay_product = product;
  *args.num_updates = updates + 1;
}

struct BlendArgs {
  u8* averages;
  const double* step_weight;
  List list;
};

struct BlendRule {
  u8* averages;
  double step_weight;

  SCULL_DEVICE u8* first_state() const { return averages; }
  SCULL_DEVICE bool is_refused() const { return step_weight < 0; }
  SCULL_DEVICE bool is_plain() const { return true; }

  // The CPU's `Blend` has the same steps.
  template <typename S>
  SCULL_DEVICE S next(S average, S value) const {
    const S weight = static_cast<S>(step_weight), gap = value - average;
    if (weight == 1) return value;
    if (weight == 0 || value == average) return average;
    // Values of opposite signs may be too far apart for their type, and one may be infinite.
    return isfinite(gap) ? average + gap * weight : average * (1 - weight) + value * weight;
  }

  template <typename S>
  SCULL_DEVICE void store(u64 offset, S average) const {
    *reinterpret_cast<S*>(averages + offset) = average;
  }
};

SCULL_KERNEL(ema_blend, kTileThreads, BlendArgs) {
  const u32 tensor = tensor_of_block(args.list);
  wait_for_previous_launch();
  update_tile(args.list, tensor, BlendRule{args.averages, *args.step_weight});
}

struct ReadArgs {
  const void* sums[3];  // a moving average has one, which is the average itself
  // A window has the first, and a moving average the second.
  const i64* counters[2];
  const double* decay_product;
  Segment segment;
  void* out;
  bool fills_output;  // with zeros, if there is no average
};

// To the nearest, ties to even, and saturating, with NaN as 0: what Rust's `as` gives.
template <typename Integer>
SCULL_DEVICE Integer to_integer(double value) {
  using Limits = cuda::std::numeric_limits<Integer>;
  const double rounded = rint(value);
  if (rounded != rounded) return 0;
  if (rounded <= static_cast<double>(Limits::min())) return Limits::min();
  if (rounded >= static_cast<double>(Limits::max())) return Limits::max();
  return static_cast<Integer>(rounded);
}

template <typename Out, typename S>
SCULL_DEVICE void divide(const ReadArgs& args, S weight) {
  const Tile tile = tile_of<S>(args.segment);
  const auto sum = [&](u32 which) { return static_cast<const S*>(args.sums[which]); };
#pragma unroll 1
  for (u64 at = tile.start + threadIdx.x; at < tile.start + tile.len; at += kTileThreads) {
    S average = 0;
    if (weight > 0) {
      average = args.decay_product ? sum(0)[at] : (sum(0)[at] + sum(1)[at] + sum(2)[at]) / weight;
    }
    if constexpr (std::is_integral_v<Out>) {
      static_cast<Out*>(args.out)[at] = to_integer<Out>(average);
    } else {
      static_cast<Out*>(args.out)[at] = narrow<Out>(average);
    }
  }
}

SCULL_KERNEL(average_read, kTileThreads, ReadArgs) {
  const auto counter = [&](u32 which) { return static_cast<u64>(*args.counters[which]); };
  const i64 steps = args.decay_product ? *args.decay_product < 1 : counter(0) + counter(1);
  if (steps <= 0 && !args.fills_output) return;
  with_type(args.segment.type, [&](auto type) {
    using Out = decltype(type);
    // The weight is rounded once, from the exact number.
    if constexpr (std::is_same_v<Out, Copied>) {
      if (steps <= 0) return zero_tile(args.segment, static_cast<u8*>(args.out));
      copy_tile(args.segment, static_cast<u8*>(args.out), static_cast<const u8*>(args.sums[0]));
    } else if constexpr (std::is_same_v<Wide<Out>, float>) {
      divide<Out>(args, __ll2float_rn(steps));
    } else {
      divide<Out>(args, __ll2double_rn(steps));
    }
  });
}

}  // namespace scull
