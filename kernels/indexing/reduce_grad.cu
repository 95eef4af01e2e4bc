// The gradients of a reduction over rows. The op's module in Rust has the
// rules. The atomics here count and compare, so their order does not show.

#include "index/index.cuh"
#include "support/elements.cuh"
#include "support/tile.cuh"

namespace scull {

// Which of a row's terms get its gradient.
enum class Heirs : u32 { kAll, kAllInShares, kFirstThatTies, kLast };

struct ReduceGradArgs {
  Index index;
  Divider inner;
  Divider count;
  Divider rows;
  u64 values_len;
  u64 table_len;
  // These three are read only if terms are compared.
  const void* x;
  const void* values;
  const void* out;
  const void* out_grad;
  void* x_grad;
  void* values_grad;
  // Both start as zeros.
  u32* terms;  // for each row, how many positions name it, or one more than the last that does
  // For each element, the complement of the first position that ties. It may be null.
  u32* winners;
  Heirs heirs;
  u32 includes_table;
  u32 is_tally;  // the first of the two launches
};

template <typename T>
SCULL_DEVICE void reduce_grad(const ReduceGradArgs& args) {
  const auto read = [](const void* tensor, u64 at) { return static_cast<const T*>(tensor)[at]; };
  const auto ties = [&](T term, u64 at) {
    const Wide<T> value = widen(term), result = widen(read(args.out, at));
    return value == result || (value != value && result != result);
  };
  const auto x_wins = [&](u64 at) { return args.includes_table && ties(read(args.x, at), at); };
  const auto share = [&](u64 at, u64 row) {
    if (args.heirs != Heirs::kAllInShares) return read(args.out_grad, at);
    const auto terms = static_cast<Wide<T>>(args.terms[row] + args.includes_table);
    return narrow<T>(widen(read(args.out_grad, at)) / terms);
  };

  u64 item = u64{blockIdx.x} * kRowThreads + threadIdx.x;
  if (item < args.values_len) {
    const auto [line, column] = args.inner.divide(item);
    const auto [slab, position] = args.count.divide(line);
    const u64 row = args.index.row_at(position);
    const u64 at = (slab * args.index.rows + row) * args.inner.by + column;
    const u32 mark = ~static_cast<u32>(position);
    T grad{};
    if (row >= args.index.rows) {
    } else if (args.is_tally) {
      if (slab == 0 && column == 0) {
        args.heirs == Heirs::kLast ? atomicMax(args.terms + row, ~mark + 1)
                                   : atomicAdd(args.terms + row, 1);
      }
      if (args.winners && ties(read(args.values, item), at)) atomicMax(args.winners + at, mark);
    } else if (!args.winners) {
      if (args.heirs != Heirs::kLast || args.terms[row] == position + 1) grad = share(at, row);
    } else if (args.winners[at] == mark && !x_wins(at)) {
      grad = read(args.out_grad, at);
    }
    if (!args.is_tally) static_cast<T*>(args.values_grad)[item] = grad;
    return;
  }
  item -= args.values_len;
  if (args.is_tally || item >= args.table_len) return;
  const u64 row = args.rows.divide(args.inner.divide(item).quotient).remainder;
  T grad{};
  if (args.terms[row] == 0 || (args.winners && x_wins(item))) {
    grad = read(args.out_grad, item);
  } else if (!args.winners && args.includes_table) {
    grad = share(item, row);
  }
  static_cast<T*>(args.x_grad)[item] = grad;
}

SCULL_KERNEL(reduce_grad_f16, kRowThreads, ReduceGradArgs) {
  reduce_grad<F16>(args);
}
SCULL_KERNEL(reduce_grad_bf16, kRowThreads, ReduceGradArgs) {
  reduce_grad<BF16>(args);
}
SCULL_KERNEL(reduce_grad_f32, kRowThreads, ReduceGradArgs) {
  reduce_grad<float>(args);
}
SCULL_KERNEL(reduce_grad_f64, kRowThreads, ReduceGradArgs) {
  reduce_grad<double>(args);
}

}  // namespace scull
