// The arguments of an update, and the epilogue that applies an optimiser's rule to one row.
#pragma once

#include "tables/random.cuh"
#include "tables/rules.cuh"
#include "tables/sums.cuh"

namespace scull {

// What `update_begin` works out for the sums.
struct Step {
  Coefficients<float> narrow;
  Coefficients<double> wide;
  u64 key;
};

[[maybe_unused]] constexpr u32 kStepBytes = sizeof(Step);

// `skip` may be null.
SCULL_DEVICE bool is_taken(const PlanHeader* header, const u8* skip) {
  const bool is_skipped = skip && *skip;
  return header->lowest_bad == 0 && !is_skipped;
}

struct UpdateArgs {
  Directory directory;
  Plan plan;
  Sums sums;
  // Of the keys. Unless the plan has weights, it has the positions' bags in place of them.
  Sorted sorted;
  const u8* skip;
  const Step* step;
  const void* grad;
  Homes weights;
  Homes states;
  UpdateRule rule;
  u32 rounds_at_random;
};

// A row that the batch names.
template <typename T>
struct alignas(16) NamedRow {
  using Acc = Wide<T>;

  T* weights;
  Span span;
  Term<Acc> terms[2];  // its first two, or its only one twice
  Acc* states[2];
  u32 width;
  u32 table;
  u32 row;
  u32 is_pinned;
};

// Of the states that have an element for each weight.
SCULL_DEVICE u32 state_count(UpdateRule rule) {
  return rule == UpdateRule::kAdamW ? 2 : rule == UpdateRule::kAdagrad;
}

template <typename T, bool kIsAligned>
struct RuleEpilogue {
  using Acc = Wide<T>;
  using Weights = Quads<T, kIsAligned>;
  using States = Quads<Acc, kIsAligned>;

  const UpdateArgs& args;
  const NamedRow<T>& row;
  typename Weights::Loaded weights;
  // Row-wise Adagrad has its sums of squares in the first, and then its rate in the second.
  Quad<Acc> states[2] = {};

  template <typename Job>
  SCULL_DEVICE RuleEpilogue(const Job& job, const NamedRow<T>& row) : args(job.args), row(row) {}

  SCULL_DEVICE const Coefficients<Acc>& step() const {
    if constexpr (sizeof(Acc) == sizeof(float)) {
      return args.step->narrow;
    } else {
      return args.step->wide;
    }
  }

  // Before the sum, so that the two waits overlap.
  SCULL_DEVICE void load(u32 column) {
    const auto read = [](const auto* word) { return load_once(word); };
    const u32 left = row.width - column;
    weights = Weights::load(row.weights + column, left, read);
#pragma unroll
    for (u32 k = 0; k < 2; ++k) {
      if (k < state_count(args.rule))
        states[k] = States::widened(States::load(row.states[k] + column, left, read));
    }
  }

  SCULL_DEVICE void measure(const Quad<Acc>& grad, u32 column) {
#pragma unroll
    for (u32 k = 0; k < kQuad; ++k) {
      if (column + k < row.width) states[0].item[k] += grad.item[k] * grad.item[k];
    }
  }

  // In the order of a dot product. The team covers 128 columns, or the whole row.
  SCULL_DEVICE void end_measuring(const Sums& sums, bool is_final) {
    const Acc* own = states[0].item;
    Acc squares = (own[0] + own[1]) + (own[2] + own[3]), rate = 0;
#pragma unroll 1
    for (u32 distance = 1; distance < sums.team(); distance *= 2) {
      squares += from_lane(squares, lane() ^ distance);
    }
    if (is_final && row.width > 0 && sums.member() == 0) {
      Acc& sum = *row.states[0];
      rate = rowwise_rate(step(), squares / static_cast<Acc>(row.width), sum);
    }
    states[1].item[0] = from_member(rate, 0, sums.team());
  }

  SCULL_DEVICE Quad<Acc> changes(Quad<Acc> grad) {
    const Coefficients<Acc>& step = this->step();
    auto& [first, second] = states;
    if (args.rule == UpdateRule::kAdamW) {
#pragma unroll
      for (u32 k = 0; k < kQuad; ++k) {
        grad.item[k] = adam_change(step, grad.item[k], first.item[k], second.item[k]);
      }
    } else if (args.rule == UpdateRule::kAdagrad) {
#pragma unroll
      for (u32 k = 0; k < kQuad; ++k) {
        grad.item[k] = adagrad_change(step, grad.item[k], first.item[k]);
      }
    } else {
      const Acc rate = args.rule == UpdateRule::kSgd ? step.rate : second.item[0];
      for (Acc& item : grad.item) item *= rate;
    }
    return grad;
  }

  SCULL_DEVICE Quad<T> rounded(const Quad<Acc>& wide, u32 column) const {
    Quad<T> quad;
#pragma unroll
    for (u32 k = 0; k < kQuad; ++k) quad.item[k] = narrow<T>(wide.item[k]);
    if constexpr (sizeof(T) < sizeof(Acc)) {
      if (!args.rounds_at_random) return quad;
      const TableEntry& table = args.directory.tables[row.table];
      const u64 key = mixed(mixed(args.step->key, table.name), row.row);
#pragma unroll
      for (u32 k = 0; k < kQuad; ++k) {
        const float unit = unit_of(mixed(key, table.first_column + column + k));
        quad.item[k] = round_at_random<T>(wide.item[k], unit);
      }
    }
    return quad;
  }

  SCULL_DEVICE void finish(const Quad<Acc>& grad, u32 column) {
    const Quad<Acc> change = changes(grad);
    Quad<Acc> wide = Weights::widened(weights);
#pragma unroll
    for (u32 k = 0; k < kQuad; ++k) wide.item[k] = wide.item[k] * step().kept - change.item[k];
    const u32 left = row.width - column;
    Weights::store(row.weights + column, left, rounded(wide, column));
#pragma unroll
    for (u32 k = 0; k < 2; ++k) {
      if (k < state_count(args.rule)) States::store(row.states[k] + column, left, states[k]);
    }
  }
};

}  // namespace scull
