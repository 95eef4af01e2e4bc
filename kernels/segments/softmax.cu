// The last pass of a softmax over groups, or of its gradient: each element meets its group's sum.

#include "support/exp.cuh"
#include "support/tile.cuh"

namespace scull {

struct SoftmaxArgs {
  const i32* keys;       // each position's group, or -1
  const void* values;    // the scores, or for the gradient the softmax
  const void* greatest;  // of each group; null for the gradient
  const void* out_grad;
  const void* sums;  // of each group, in the type that is added in
  void* out;
  u64 len;  // in packs, as the width is
  Divider width;
  u32 groups;
};

template <typename T, u32 kCount>
SCULL_DEVICE void finish_softmax(const SoftmaxArgs& args) {
  using Packed = Pack<T, kCount>;
  const u64 at = u64{blockIdx.x} * kRowThreads + threadIdx.x;
  if (at >= args.len) return;
  const auto [position, column] = args.width.divide(at);
  const u32 group = load_constant(args.keys + position);
  const Packed values = static_cast<const Packed*>(args.values)[at];
  Packed out = {};
  // A branch on the group would hold back the other loads until that has come.
  if (args.groups > 0) {
    const u64 own = min(group, args.groups - 1) * args.width.by + column;
    const auto sums = static_cast<const Pack<Wide<T>, kCount>*>(args.sums)[own];
    const auto fill = [&](const Packed second, auto result) {
#pragma unroll
      for (u32 k = 0; k < kCount; ++k) {
        out.item[k] = narrow<T>(result(widen(values.item[k]), widen(second.item[k]), sums.item[k]));
      }
    };
    if (args.greatest) {
      fill(static_cast<const Packed*>(args.greatest)[own], [](auto score, auto greatest, auto sum) {
        return power_below(score, greatest) / (sum == 0 ? 1 : sum);
      });
    } else {
      fill(static_cast<const Packed*>(args.out_grad)[at],
           [](auto value, auto out_grad, auto sum) { return value * (out_grad - sum); });
    }
  }
  if (group >= args.groups) out = {};
  static_cast<Packed*>(args.out)[at] = out;
}

#define SCULL_SOFTMAX(type, T)                                     \
  SCULL_KERNEL(softmax_##type, kRowThreads, SoftmaxArgs) {         \
    finish_softmax<T, 1>(args);                                    \
  }                                                                \
  SCULL_KERNEL(softmax_vectors_##type, kRowThreads, SoftmaxArgs) { \
    finish_softmax<T, kUnitsPerVector<T>>(args);                   \
  }

SCULL_SOFTMAX(f16, F16)
SCULL_SOFTMAX(bf16, BF16)
SCULL_SOFTMAX(f32, float)
SCULL_SOFTMAX(f64, double)

}  // namespace scull
