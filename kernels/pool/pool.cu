// Folds segments that are given by offsets, in the order of addition and with no atomics.
//
// A kernel is a choice of one of combine's folds, a loader, and a way through the places. The first
// launch reads every term, and checks the offsets and the rows as it goes. The next folds the
// totals of long segments.

#include "pool/runs.cuh"
#include "pool/totals.cuh"

namespace scull {

#define SCULL_POOL(name, blocks, ...)                               \
  SCULL_DENSE_KERNEL(pool_##name, kPoolThreads, blocks, PoolArgs) { \
    pool_runs<__VA_ARGS__>(args);                                   \
  }

#define SCULL_TOTALS(name, Rule, T)                            \
  SCULL_KERNEL(pool_##name##_totals, kPoolThreads, PoolArgs) { \
    pool_totals<Accumulator<Rule, T, 1>>(args);                \
  }

#define SCULL_WEIGHTED(name, Rule, T)                                                           \
  SCULL_POOL(name##_indexed, 16, Rule, Weighted<T>, IndexedRows, 0)                             \
  SCULL_POOL(name##_indexed_vectors, 16, Rule, Weighted<T, kUnitsPerVector<T>>, IndexedRows, 0) \
  SCULL_POOL(name##_own, 16, Rule, Weighted<T>, OwnRows, 0)                                     \
  SCULL_POOL(name##_own_vectors, 12, Rule, Weighted<T, kUnitsPerVector<T>>, OwnRows, 0)         \
  SCULL_TOTALS(name, Rule, T)

// `broad` is for segments that mostly have one term or none: a lane takes several packs of it.
// `cached` is for rows that mostly come from the L2 cache, where more threads hide more of the
// wait.
#define SCULL_POOLS(type, T, kVector, cached_blocks)                                              \
  SCULL_WEIGHTED(sum_##type, Sum, T)                                                              \
  SCULL_WEIGHTED(extreme_##type, Extreme, T)                                                      \
  SCULL_POOL(sum_##type##_broad, 16, Sum, Weighted<T>, IndexedRows, 0, 1, 2, 3)                   \
  SCULL_POOL(sum_##type##_broad_vectors, 10, Sum, Weighted<T, kVector>, IndexedRows, 0, 1, 2, 3)  \
  SCULL_POOL(sum_##type##_cached, cached_blocks, Sum, Weighted<T, kVector>, RowsByIndex<true>, 0) \
  SCULL_POOL(tied_##type##_indexed, 16, Extreme, Tied<T>, IndexedRows, 0)                         \
  SCULL_POOL(tied_##type##_own, 12, Extreme, Tied<T>, OwnRows, 0)                                 \
  SCULL_POOL(won_##type, 16, Sum, Won<T>, IndexedRows, 0)                                         \
  SCULL_POOL(power_##type, 16, Sum, Power<T>, OwnRows, 0)                                         \
  SCULL_POOL(product_##type, 16, Sum, Product<T>, OwnRows, 0)

// Some older multiprocessors hold no more than 16. With more than 18, registers spill.
#if __CUDA_ARCH__ >= 900
#define SCULL_MORE_BLOCKS 18
#else
#define SCULL_MORE_BLOCKS 16
#endif

SCULL_POOLS(f16, F16, 8, 16)
SCULL_POOLS(bf16, BF16, 8, 16)
SCULL_POOLS(f32, float, 4, SCULL_MORE_BLOCKS)
SCULL_POOLS(f64, double, 2, SCULL_MORE_BLOCKS)

SCULL_POOL(count_indexed, 16, Sum, One, IndexedRows, 0)
SCULL_POOL(count_own, 16, Sum, One, OwnRows, 0)
SCULL_TOTALS(sum_i32, Sum, i32)
SCULL_TOTALS(extreme_i32, Extreme, i32)

}  // namespace scull
