// Taking rows of a table that is larger than the cache, one band of its rows after another.
//
// The grid's second axis is the band. Blocks start in order, so those that run together read one
// band, which the cache can hold. No result depends on that order.
#pragma once

#include "index/index.cuh"
#include "support/tile.cuh"

namespace scull {

struct Bands {
  Divider rows;         // of each band
  Divider row_vectors;  // few enough that a block counts its vectors in 32 bits
  u32 positions;        // that a block looks at, up to one for each thread
};

// One stretch of out[k] = table[index[k]], for the positions whose rows lie in this block's band.
SCULL_DEVICE void take_band(const Vector* table, const Index& index, const Bands& bands,
                            Vector* out, const FaultSink& sink) {
  constexpr u32 kSteps = 4, kNearRows = 4 * kRowThreads;
  __shared__ u64 rows[kRowThreads];
  __shared__ u32 offsets[kRowThreads];
  __shared__ u32 kept;
  const u64 first = u64{blockIdx.x} * bands.positions;
  const u32 len = min(index.count - first, u64{bands.positions});
  // A sorted stretch gains nothing from bands. One block takes it all, and the others skip it.
  const i64 ends[] = {index.fetch(first), index.fetch(first + len - 1)};
  const bool is_near = index.row_of(ends[1]) - index.row_of(ends[0]) < kNearRows;
  if (is_near && blockIdx.x % gridDim.y != blockIdx.y) return;

  if (threadIdx.x == 0) kept = 0;
  const u64 row = threadIdx.x < len ? index.row_at(first + threadIdx.x) : 0;
  const u64 band = row < index.rows ? bands.rows.divide(row).quotient : 0;
  const bool is_kept = threadIdx.x < len && (is_near || band == blockIdx.y);
  __syncthreads();
  if (is_kept) {
    const u32 at = atomicAdd(&kept, 1);
    rows[at] = row;
    offsets[at] = threadIdx.x;
  }
  const bool has_bad = __syncthreads_or(is_kept && row == kBadRow);

  const u32 width = bands.row_vectors.by, vectors = kept * width;
  out += first * width;
#pragma unroll 1
  for (u32 start = 0; start < vectors; start += kSteps * kRowThreads) {
    Vector moved[kSteps];
#pragma unroll
    for (u32 step = 0; step < kSteps; ++step) {
      const auto [at, column] = bands.row_vectors.divide_narrow(start + slot(step));
      const u64 source = start + slot(step) < vectors ? rows[at] : kSkippedRow;
      moved[step] = source < index.rows ? load_constant(table + source * width + column) : Vector{};
    }
#pragma unroll
    for (u32 step = 0; step < kSteps; ++step) {
      if (start + slot(step) >= vectors) continue;
      const auto [at, column] = bands.row_vectors.divide_narrow(start + slot(step));
      store_once(out + (offsets[at] * width + column), moved[step]);
    }
  }
  if (has_bad) {
    report_bad_index(index, sink, kRowThreads,
                     [&](u32 offset) { return offset < len ? first + offset : kNoPosition; });
  }
}

}  // namespace scull
