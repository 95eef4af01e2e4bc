// Combines rows by target, in one fixed order and with no atomics.
//
// A kernel is a choice of four parts: a fold, a loader, segments and an epilogue. Its name lists
// them. Only the choices that an op uses are compiled.
//
// A thread folds one pack of columns down one short segment or one run. The runs start first, and
// the short segments go beside them. Each further level of totals is one more launch, and the
// untouched rows come last, so that they are written beside those.

#include "combine/buckets.cuh"
#include "combine/groups.cuh"
#include "combine/segments.cuh"
#include "copy/copy.cuh"

namespace scull {

struct UntouchedArgs {
  Extent extent;
  Sorted sorted;
  const Vector* base;  // null for zeros
  Vector* out;
  SortWait wait;
};

// Writes the rows that have no segment, in vectors of any type. It needs only the sort's marks.
SCULL_KERNEL(combine_untouched, kRowThreads, UntouchedArgs) {
  wait_for_sort(args.sorted, args.wait);
  const Extent& extent = args.extent;
  const u64 units = extent.rows * extent.length.units.by;
  for (u64 slab = blockIdx.y; slab < extent.slabs; slab += gridDim.y) {
    keep_unmarked_rows(blockIdx.x, args.base ? args.base + slab * units : nullptr,
                       args.sorted.marks, extent.length, args.out + slab * units, units);
  }
  end_after_previous_launch();
}

// `loader` is a prefix, such as `combine_sum_f32_rows`, and `loader##_acc` is its accumulator.
#define SCULL_CHOICE(loader, Loader, segments, Segments, epilogue, Epilogue)           \
  using loader##_##segments##_##epilogue##_args = Combine<Segments, Loader, Epilogue>; \
  SCULL_KERNEL(loader##_##segments##_##epilogue, kRowThreads,                          \
               loader##_##segments##_##epilogue##_args) {                              \
    combine<loader##_acc>(args);                                                       \
  }

#define SCULL_RUNS(loader, Loader, epilogue, Epilogue)                                            \
  using loader##_runs_##epilogue##_args = Combine<Runs, Loader, Epilogue>;                        \
  SCULL_DENSE_KERNEL(loader##_runs_##epilogue, kRowThreads, 4, loader##_runs_##epilogue##_args) { \
    combine<loader##_acc>(args);                                                                  \
  }

#define SCULL_SHORT(loader, Loader, epilogue, Epilogue) \
  SCULL_CHOICE(loader, Loader, short, ShortSegments, epilogue, Epilogue)

// For each rule, the epilogues of its runs and of its short segments. Only a sum is ever sparse,
// and the last term needs no runs.
#define SCULL_RUNS_Sum(...) \
  SCULL_RUNS(__VA_ARGS__, table, Table) SCULL_RUNS(__VA_ARGS__, sparse, Sparse)
#define SCULL_RUNS_Extreme(...) SCULL_RUNS(__VA_ARGS__, table, Table)
#define SCULL_RUNS_Last(...)
#define SCULL_SHORT_Sum(...) \
  SCULL_SHORT(__VA_ARGS__, table, Table) SCULL_SHORT(__VA_ARGS__, sparse, Sparse)
#define SCULL_SHORT_Extreme(...) SCULL_SHORT(__VA_ARGS__, table, Table)
#define SCULL_SHORT_Last(...) SCULL_SHORT(__VA_ARGS__, table, Table)

// The segments that need no sort of the whole index. Only the last term has winners.
#define SCULL_WINNERS_Sum(loader)
#define SCULL_WINNERS_Extreme(loader)
#define SCULL_WINNERS_Last(loader) SCULL_CHOICE(loader, Rows, winners, Winners, table, Table)
#define SCULL_UNSORTED(loader, Rule)                                                           \
  using loader##_buckets_table_args = Combine<Buckets, Rows, Table>;                           \
  SCULL_DENSE_KERNEL(loader##_buckets_table, kBucketThreads, 2, loader##_buckets_table_args) { \
    combine<loader##_acc>(args);                                                               \
  }                                                                                            \
  SCULL_CHOICE(loader, Rows, distinct, Distinct, table, Table) SCULL_WINNERS_##Rule(loader)

#define SCULL_SORTED(loader, Loader, Rule, T, kCount) \
  using loader##_acc = Accumulator<Rule, T, kCount>;  \
  SCULL_SHORT_##Rule(loader, Loader) SCULL_RUNS_##Rule(loader, Loader)

#define SCULL_GROUPS(loader)                                                                 \
  using loader##_groups_table_args = Combine<OwnGroups, Rows, Table>;                        \
  SCULL_DENSE_KERNEL(loader##_groups_table, kGroupThreads, 16, loader##_groups_table_args) { \
    combine<loader##_acc>(args);                                                             \
  }

// Every type has these, with one element to a thread. The host sizes rows and totals by the two
// constants.
#define SCULL_ELEMENTS(name, Rule, T)                                                             \
  [[maybe_unused]] constexpr u32 name##_element_bytes = sizeof(T);                                \
  [[maybe_unused]] constexpr u32 name##_total_bytes = sizeof(Wide<T>);                            \
  using name##_totals_acc = Accumulator<Rule, T, 1>;                                              \
  SCULL_RUNS_##Rule(name##_totals, Totals) SCULL_SORTED(name##_rows, Rows, Rule, T, 1)            \
      SCULL_UNSORTED(name##_rows, Rule) SCULL_CHOICE(name##_rows, Rows, scan, Scan, table, Table) \
          SCULL_GROUPS(name##_rows)

// The common types also have one vector to a thread.
#define SCULL_VECTORS(name, Rule, T)                              \
  SCULL_ELEMENTS(name, Rule, T)                                   \
  SCULL_SORTED(name##_vectors, Rows, Rule, T, kUnitsPerVector<T>) \
  SCULL_UNSORTED(name##_vectors, Rule)

// A type of four bytes can also be carried by the sort.
#define SCULL_WORDS(name, Rule, T) \
  SCULL_VECTORS(name, Rule, T)     \
  SCULL_SORTED(name##_carried, Carried, Rule, T, 1)

SCULL_ELEMENTS(combine_sum_bool, Sum, Bool)
SCULL_ELEMENTS(combine_sum_u8, Sum, u8)
SCULL_ELEMENTS(combine_sum_u16, Sum, u16)
SCULL_WORDS(combine_sum_i32, Sum, i32)
SCULL_ELEMENTS(combine_sum_i64, Sum, i64)
SCULL_VECTORS(combine_sum_f16, Sum, F16)
SCULL_VECTORS(combine_sum_bf16, Sum, BF16)
SCULL_WORDS(combine_sum_f32, Sum, float)
SCULL_VECTORS(combine_sum_f64, Sum, double)

SCULL_WORDS(combine_extreme_i32, Extreme, i32)
SCULL_ELEMENTS(combine_extreme_i64, Extreme, i64)
SCULL_VECTORS(combine_extreme_f16, Extreme, F16)
SCULL_VECTORS(combine_extreme_bf16, Extreme, BF16)
SCULL_WORDS(combine_extreme_f32, Extreme, float)
SCULL_ELEMENTS(combine_extreme_f64, Extreme, double)

SCULL_ELEMENTS(combine_last_u8, Last, u8)
SCULL_ELEMENTS(combine_last_u16, Last, u16)
SCULL_WORDS(combine_last_i32, Last, i32)
SCULL_ELEMENTS(combine_last_i64, Last, i64)

}  // namespace scull
