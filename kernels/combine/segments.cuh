// The segments: which positions go to which row. Each kind has a `combine`, which is a whole
// kernel.
#pragma once

#include "combine/epilogue.cuh"
#include "combine/loader.cuh"

namespace scull {

// How a launch comes to see the sort's output.
enum class SortWait : u32 {
  kNone,   // an earlier submission made it
  kOwn,    // the sort is the previous launch
  kRelay,  // it runs beside the launch that follows the sort
};

// A wait shows the sort's writes only to the launch that waits. That one passes them on through a
// flag, since for a later launch to wait would be to wait for all before it.
SCULL_DEVICE void wait_for_sort(const Sorted& sorted, SortWait wait) {
  u32* flag = &sorted.header->is_relayed;
  if (wait == SortWait::kOwn) {
    wait_for_previous_launch();
    if (is_first_thread()) store_release(flag, 1);
  } else if (wait == SortWait::kRelay) {
    while (threadIdx.x == 0 && load_acquire(flag) == 0) {
    }
    __syncthreads();
  }
}

// For a launch that ran beside the one before it: whatever follows must follow both.
SCULL_DEVICE void end_after_previous_launch() {
  if (blockIdx.x == gridDim.x - 1 && blockIdx.y == gridDim.y - 1) wait_for_previous_launch();
}

template <typename Epilogue>
SCULL_DEVICE bool is_refused(const Sorted& sorted, const Epilogue& epilogue) {
  return epilogue.needs_good_index() && sorted.header->lowest_bad != 0;
}

// The segments of a sorted index that have no runs. This launch reports a bad index.
struct ShortSegments {
  Sorted sorted;
  FaultSink sink;
  SortWait wait;
};

template <typename Acc, typename Loader, typename Epilogue>
SCULL_DEVICE void fold_short_segments(const Combine<ShortSegments, Loader, Epilogue>& args) {
  const Sorted& sorted = args.segments.sorted;
  const u32 segments = sorted.header->segments;
  const u64 places = args.epilogue.places(args.extent, sorted, segments);
  for_each_column(args.extent, places, [&](u32 number, const Column& column) {
    if constexpr (Epilogue::kHasUnusedPlaces) {
      if (number >= segments) {
        return args.epilogue.template clear<typename Acc::Packed>(column, number);
      }
    }
    const Segment segment = sorted.segments[number];
    const u32 len = sorted.segments[number + 1].start - segment.start;
    const u32* positions = sorted.positions + segment.start;
    if (!Acc::kNeedsOnlyLast && len > kShortSegment) return;
    Acc acc = args.epilogue.template begin<Acc>(args.fold, column, segment.row);
    fold_short(acc, args.loader, column, positions, len, segment.first_position);
    args.epilogue.finish(acc, column, number, segment.row, len);
  });
}

template <typename Acc, typename Loader, typename Epilogue>
SCULL_DEVICE void combine(const Combine<ShortSegments, Loader, Epilogue>& args) {
  const Sorted& sorted = args.segments.sorted;
  wait_for_sort(sorted, args.segments.wait);
  let_next_launch_start();
  if (is_first_thread()) sorted.header->report(args.segments.sink);
  if (!is_refused(sorted, args.epilogue)) fold_short_segments<Acc>(args);
  end_after_previous_launch();
}

// The runs of the long segments, on one level.
struct Runs {
  Sorted sorted;
  void* totals;  // of the runs that are not their segment's last level
  u32 level;
  SortWait wait;
};

template <typename Acc, typename Loader, typename Epilogue>
SCULL_DEVICE void combine(const Combine<Runs, Loader, Epilogue>& args) {
  const Sorted& sorted = args.segments.sorted;
  const u32 level = args.segments.level;
  wait_for_sort(sorted, args.segments.wait);
  let_next_launch_start();
  if (is_refused(sorted, args.epilogue)) return end_after_previous_launch();
  for_each_column(args.extent, sorted.header->runs[level], [&](u32 number, const Column& column) {
    const Run run = sorted.runs[level][number];
    const Segment segment = sorted.segments[run.segment];
    Acc acc(args.fold, false);
    if constexpr (std::is_same_v<Loader, Totals>) {
      wait_for_previous_launch();
      constexpr u32 kBatch = sizeof(acc.total) == 4 ? 64 : 16;
      args.loader.template fold<kBatch>(acc, column, run.start, run.len);
    } else {
      const u32* positions = sorted.positions + run.start;
      const u32 first = *positions;
      if (run.start == segment.start) {
        acc = args.epilogue.template begin<Acc>(args.fold, column, segment.row);
      }
      fold_run(acc, args.loader, column, positions, run.len, first);
    }
    if (run.total == kFinal) {
      const u32 len = sorted.segments[run.segment + 1].start - segment.start;
      args.epilogue.finish(acc, column, run.segment, segment.row, len);
    } else {
      static_cast<typename Acc::Total*>(args.segments.totals)[column.in_totals(run.total)] =
          acc.total;
    }
  });
  end_after_previous_launch();
}

// An index that is known to name no row twice, so each position is a segment and needs no sort.
// A row past the table is an unused place.
struct Distinct {
  const i64* rows;
};

template <typename Acc, typename Loader, typename Epilogue>
SCULL_DEVICE void combine(const Combine<Distinct, Loader, Epilogue>& args) {
  for_each_column(args.extent, args.extent.count, [&](u32 position, const Column& column) {
    const u64 row = load_constant(args.segments.rows + position);
    if (row >= args.extent.rows) return;
    Acc acc = args.epilogue.template begin<Acc>(args.fold, column, row);
    fold_term(acc, args.loader, column, position);
    args.epilogue.finish(acc, column, position, row, 1);
  });
}

// For an overwrite: the last position of each row, which winners.cu has found. It is the only one
// that counts.
struct Winners {
  Index index;
  const u32* winners;
  const u32* lowest_bad;
  FaultSink sink;
};

template <typename Acc, typename Loader>
SCULL_DEVICE void combine(const Combine<Winners, Loader, Table>& args) {
  const auto& [index, winners, lowest_bad, sink] = args.segments;
  const Table& table = args.epilogue;
  wait_for_previous_launch();
  if (*lowest_bad != 0) {
    if (is_first_thread()) index.report(~*lowest_bad, sink);
    if (table.needs_good_index()) return;
  }
  // It goes through the rows or the positions, whichever are fewer. A fresh table needs every row.
  const bool is_by_row = !table.is_in_place || index.rows <= index.count;
  const u64 units = is_by_row ? index.rows : index.count;
  for_each_column(args.extent, units, [&](u32 unit, const Column& column) {
    const u64 row = is_by_row ? unit : args.segments.index.row_at(unit);
    const u32 winner = row < args.extent.rows ? args.segments.winners[row] : 0;
    if (is_by_row ? winner != 0 : winner == unit + 1) {
      Acc acc(args.fold, false);
      fold_term(acc, args.loader, column, winner - 1);
      table.finish(acc, column, row, row, 1);
    } else if (!table.is_in_place) {
      table.keep<typename Acc::Packed>(column, row);
    }
  });
}

// At most one run of positions, which a thread for each element of a small table scans for its own
// row. That is one launch with no sort, and writes the untouched rows too.
struct Scan {
  Index index;
  Divider rows;
  u64 table_len;
  FaultSink sink;
};

template <typename Acc, typename Loader>
SCULL_DEVICE void combine(const Combine<Scan, Loader, Table>& args) {
  using Packed = typename Acc::Packed;
  __shared__ u32 rows[kRun];
  const Index& index = args.segments.index;
  const Table& table = args.epilogue;
  bool is_bad = false;
  for (u32 position = threadIdx.x; position < kRun; position += kRowThreads) {
    const u64 row = position < index.count ? index.row_at(position) : kSkippedRow;
    is_bad |= row == kBadRow;
    rows[position] = row;
  }
  is_bad = __syncthreads_or(is_bad);
  if (is_bad && blockIdx.x == 0) {
    report_bad_index(index, args.segments.sink, kRun, [](u32 position) { return u64{position}; });
  }
  const u64 at = u64{blockIdx.x} * kRowThreads + threadIdx.x;
  if (at >= args.segments.table_len || (is_bad && table.needs_good_index())) return;

  const auto [line, element] = args.extent.length.units.divide(at);
  const auto [slab, row] = args.segments.rows.divide(line);
  const Column column{args.extent, slab, element};
  const Packed before = table.base ? static_cast<const Packed*>(table.base)[at] : Packed{};
  Acc acc(args.fold, true);
  if (table.includes_table) acc.start_from(before);
  u32 terms = 0;
  for (u32 done = 0; done < index.count; done += 32) {
    u32 matches = 0;
#pragma unroll
    for (u32 k = 0; k < 32; ++k) matches |= u32{rows[done + k] == static_cast<u32>(row)} << k;
    for (; matches != 0; matches &= matches - 1, ++terms) {
      fold_term(acc, args.loader, column, done + __ffs(matches) - 1);
    }
  }
  if (terms > 0) {
    table.finish(acc, column, row, row, terms);
  } else if (!table.is_in_place) {
    static_cast<Packed*>(table.out)[at] = before;
  }
}

}  // namespace scull
