// The epilogue: what a segment's fold starts from, and what is done with its total.
#pragma once

#include "combine/combine.cuh"
#include "index/sorted.cuh"

namespace scull {

// An epilogue has:
//   begin<Acc>(fold, column, row)              the accumulator before a segment's first term
//   finish(acc, column, segment, row, len)     uses the total
//   needs_good_index()                         whether a bad index must change nothing
//   places(extent, sorted, segments)           the segments, and any unused places after them
//   kHasUnusedPlaces                           if so, `clear<Packed>(column, place)` fills one

// Stores the total in its row of a table.
struct Table {
  static constexpr bool kHasUnusedPlaces = false;

  const void* base;  // the table before the op; may be `out`, or null for zeros
  void* out;
  u32 includes_table;
  u32 is_in_place;

  template <typename Acc>
  SCULL_DEVICE Acc begin(Fold fold, const Column& column, u32 row) const {
    Acc acc(fold, true);
    if (includes_table) {
      acc.start_from(static_cast<const typename Acc::Packed*>(base)[column.in_table(row)]);
    }
    return acc;
  }

  template <typename Acc>
  SCULL_DEVICE void finish(const Acc& acc, const Column& column, u32, u32 row, u32 len) const {
    static_cast<typename Acc::Packed*>(out)[column.in_table(row)] =
        acc.result(len + includes_table);
  }

  // Writes a row of a fresh table as it is with no contribution.
  template <typename Packed>
  SCULL_DEVICE void keep(const Column& column, u32 row) const {
    const u64 at = column.in_table(row);
    static_cast<Packed*>(out)[at] = base ? static_cast<const Packed*>(base)[at] : Packed{};
  }

  SCULL_DEVICE bool needs_good_index() const { return is_in_place; }

  SCULL_DEVICE u64 places(const Extent&, const Sorted&, u32 segments) const { return segments; }
};

// Stores the total of segment `s` in row `s`, and lists the segments' rows. There is one slab.
struct Sparse {
  static constexpr bool kHasUnusedPlaces = true;

  void* out;
  i64* rows;
  i64* count;

  template <typename Acc>
  SCULL_DEVICE Acc begin(Fold fold, const Column&, u32) const {
    return Acc(fold, true);
  }

  template <typename Acc>
  SCULL_DEVICE void finish(const Acc& acc, const Column& column, u32 segment, u32, u32 len) const {
    static_cast<typename Acc::Packed*>(out)[column.in_table(segment)] = acc.result(len);
  }

  SCULL_DEVICE bool needs_good_index() const { return false; }

  // It writes the row numbers and the count too.
  SCULL_DEVICE u64 places(const Extent& extent, const Sorted& sorted, u32 segments) const {
    const u64 room = min(extent.count, extent.rows);
    const u64 first = u64{blockIdx.x} * kRowThreads + threadIdx.x;
    if (first == 0) *count = segments;
    for (u64 at = first; at < room; at += u64{gridDim.x} * kRowThreads) {
      rows[at] = at < segments ? sorted.segments[at].row : extent.rows;
    }
    return room;
  }

  template <typename Packed>
  SCULL_DEVICE void clear(const Column& column, u32 place) const {
    static_cast<Packed*>(out)[column.in_table(place)] = {};
  }
};

}  // namespace scull
