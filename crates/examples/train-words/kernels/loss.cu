// The loss of guessing a masked word, and its gradient. src/loss/cpu.rs does the same operations
// in the same order, and so gives the same bits.
#include <initializer_list>

#include "scull/platform.cuh"

using namespace scull;

namespace {

constexpr int kWidth = 64, kWindow = 5, kCandidates = 16, kRows = kWindow + kCandidates;
constexpr u32 kThreads = 128;

// A warp takes one example, and each lane this many of its columns.
constexpr int kColumns = kWidth / kWarpSize;

SCULL_DEVICE float exp_of_negative(float x) {
  if (x < -80.0f) return 0.0f;
  constexpr float kRounder = 12582912.0f;
  const float rounded = x * 1.442695f + kRounder;
  const float twos = rounded - kRounder;
  const float rest = x - twos * 0.6933594f + twos * 2.1219444e-4f;
  float series = 0.0f;
  for (const float factorial : {720.0f, 120.0f, 24.0f, 6.0f, 2.0f, 1.0f, 1.0f}) {
    series = series * rest + 1.0f / factorial;
  }
  return series * __uint_as_float((__float_as_uint(rounded) + 127) << 23);
}

SCULL_DEVICE float log_from_one(float x) {
  const u32 exponent = __float_as_uint(x) >> 23;
  const float mantissa = x * __uint_as_float((254 - exponent) << 23);
  const float ratio = (mantissa - 1.0f) / (mantissa + 1.0f);
  float series = 0.0f;
  for (const float odd : {13.0f, 11.0f, 9.0f, 7.0f, 5.0f, 3.0f, 1.0f}) {
    series = series * (ratio * ratio) + 2.0f / odd;
  }
  return (static_cast<float>(exponent) - 127.0f) * 0.6931472f + series * ratio;
}

SCULL_DEVICE float dot(const float (&a)[kColumns], const float (&b)[kColumns]) {
  float sum = a[0] * b[0] + a[1] * b[1];
  for (u32 half = kWarpSize / 2; half > 0; half /= 2) sum += from_lane(sum, lane() ^ half);
  return sum;
}

}  // namespace

struct Args {
  const float* rows;
  const float* scales;
  float* losses;
  float* grads;
  u64 examples;
};

SCULL_KERNEL(masked_word_loss, kThreads, Args) {
  const u64 example = (u64{blockIdx.x} * kThreads + threadIdx.x) / kWarpSize;
  if (example >= args.examples) return;
  const auto at = [&](int row, int column) {
    return (example * kRows + row) * kWidth + column * kWarpSize + lane();
  };

  float rows[kRows][kColumns], scales[kRows];
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    scales[row] = args.scales[example * kRows + row];
    for (int c = 0; c < kColumns; ++c) rows[row][c] = args.rows[at(row, c)];
  }

  float mean[kColumns] = {};
#pragma unroll
  for (int c = 0; c < kColumns; ++c) {
    for (int row = 0; row < kWindow; ++row) mean[c] += rows[row][c];
    mean[c] /= kWindow;
  }

  // Each lane goes on with one candidate's score.
  const int own = lane() % kCandidates;
  float score = 0.0f, best = 0.0f, total = 0.0f;
#pragma unroll
  for (int k = 0; k < kCandidates; ++k) {
    const float other = dot(mean, rows[kWindow + k]);
    if (k == own) score = other;
    if (k == 0 || other > best) best = other;
  }
  const float odds = exp_of_negative(score - best);
#pragma unroll
  for (int k = 0; k < kCandidates; ++k) total += from_lane(odds, k);
  const float loss = log_from_one(total) - (score - best);
  const float own_grad = odds / total - (own == 0 ? 1.0f : 0.0f);
  if (lane() == 0) args.losses[example] = loss;

  float mean_grad[kColumns] = {};
#pragma unroll
  for (int k = 0; k < kCandidates; ++k) {
    const int row = kWindow + k;
    const float score_grad = from_lane(own_grad, k);
    for (int c = 0; c < kColumns; ++c) {
      mean_grad[c] += score_grad * rows[row][c];
      args.grads[at(row, c)] = scales[row] * score_grad * mean[c];
    }
  }
#pragma unroll
  for (int row = 0; row < kWindow; ++row) {
    for (int c = 0; c < kColumns; ++c) {
      args.grads[at(row, c)] = scales[row] / kWindow * mean_grad[c];
    }
  }
}
