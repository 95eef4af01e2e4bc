// The optimisers' rules. crates/ops/src/tables/cpu/rules.rs does the same operations in the same
// order.
#pragma once

#include "support/elements.cuh"

namespace scull {

enum class UpdateRule : u32 { kSgd, kAdagrad, kRowwiseAdagrad, kAdamW };

struct Hyperparameters {
  double weight_decay;
  double eps;
  double betas[2];
};

// The numbers of one step, in the type that is added in.
template <typename Acc>
struct Coefficients {
  Acc kept;  // of a weight, after its decay
  Acc rate;
  Acc eps;
  Acc correction;  // of the root of Adam's second moment
  Acc betas[2];
  Acc shares[2];  // one less each of those
};

// By squaring, so that every device agrees.
SCULL_DEVICE double power(double base, u64 exponent) {
  double result = 1;
  for (; exponent != 0; exponent /= 2, base *= base) {
    if (exponent % 2 == 1) result *= base;
  }
  return result;
}

// Steps count from 1.
template <typename Acc>
SCULL_DEVICE Coefficients<Acc> coefficients_of(UpdateRule rule, const Hyperparameters& given,
                                               double rate, u64 step) {
  const double first = given.betas[0], second = given.betas[1];
  const bool is_adam = rule == UpdateRule::kAdamW;
  return {Acc(1 - rate * given.weight_decay),
          Acc(is_adam ? rate / (1 - power(first, step)) : rate),
          Acc(given.eps),
          Acc(is_adam ? sqrt(1 - power(second, step)) : 1),
          {Acc(first), Acc(second)},
          {Acc(1 - first), Acc(1 - second)}};
}

// Each of these gives what is taken from the decayed weight.

template <typename Acc>
SCULL_DEVICE Acc adagrad_change(const Coefficients<Acc>& step, Acc grad, Acc& sum) {
  sum += grad * grad;
  return step.rate * grad / (sqrt(sum) + step.eps);
}

template <typename Acc>
SCULL_DEVICE Acc adam_change(const Coefficients<Acc>& step, Acc grad, Acc& mean, Acc& square) {
  mean = step.betas[0] * mean + step.shares[0] * grad;
  square = step.betas[1] * square + step.shares[1] * (grad * grad);
  return step.rate * mean / (sqrt(square) / step.correction + step.eps);
}

// What the gradient of a whole row is multiplied by.
template <typename Acc>
SCULL_DEVICE Acc rowwise_rate(const Coefficients<Acc>& step, Acc mean_square, Acc& sum) {
  sum += mean_square;
  return step.rate / (sqrt(sum) + step.eps);
}

}  // namespace scull
