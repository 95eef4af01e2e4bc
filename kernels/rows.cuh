// Moving whole rows as plain bits. A `Unit` is the widest word that the row length and the
// addresses allow, so one instance serves every element type of that width.
#pragma once

#include "index.cuh"

namespace scull {

#ifndef TUNE_THREADS
#define TUNE_THREADS 256
#endif
#ifndef TUNE_VECTORS
#define TUNE_VECTORS 4
#endif
#ifndef TUNE_NARROW
#define TUNE_NARROW 8
#endif
constexpr u32 kRowThreads = TUNE_THREADS;

using Vector = uint4;

// Loads that each thread has in flight before its first store.
template <typename Unit>
constexpr u32 kUnitsPerThread = sizeof(Unit) == sizeof(Vector) ? TUNE_VECTORS : TUNE_NARROW;

// Divides by a row's length with a multiplication: a 64-bit division costs more than the copy.
struct RowLength {
  u64 units;
  u64 reciprocal;  // (2^64 - 1) / units

  struct Position {
    u64 row;
    u64 column;
  };

  SCULL_DEVICE Position locate(u64 unit) const {
    const u64 row = __umul64hi(unit, reciprocal);
    const u64 column = unit - row * units;
    return column < units ? Position{row, column} : Position{row + 1, column - units};
  }
};

template <typename Unit>
SCULL_DEVICE u64 unit_of_thread(u64 tile, u32 step) {
  return (tile * kUnitsPerThread<Unit> + step) * kRowThreads + threadIdx.x;
}

// One tile of out[k] = source[index[k]]. A row is zero if its index is bad, if it lies past the
// end of the index, or if `winners` is given and names another position for its source row.
template <typename Unit>
SCULL_DEVICE void take_rows(u64 tile, const Unit* source, const Index& index, const u32* winners,
                            RowLength length, Unit* out, u64 out_units) {
  constexpr u32 kSteps = kUnitsPerThread<Unit>;
  i64 values[kSteps];
  RowLength::Position at[kSteps];
#pragma unroll
  for (u32 step = 0; step < kSteps; ++step) {
    at[step] = length.locate(unit_of_thread<Unit>(tile, step));
    values[step] = at[step].row < index.count ? index.value(at[step].row) : INT64_MAX;
  }
  Unit units[kSteps];
#pragma unroll
  for (u32 step = 0; step < kSteps; ++step) {
    const u64 row = index.row_of(values[step]);
    const bool is_taken = row != kNoRow && (!winners || winners[row] == at[step].row + 1);
    units[step] = is_taken ? load_constant(source + row * length.units + at[step].column) : Unit{};
  }
#pragma unroll
  for (u32 step = 0; step < kSteps; ++step) {
    const u64 unit = unit_of_thread<Unit>(tile, step);
    if (unit < out_units) store_once(out + unit, units[step]);
  }
}

// One tile of table[index[k]] = 0, for an index with no bad value.
template <typename Unit>
SCULL_DEVICE void zero_rows(u64 tile, const Index& index, RowLength length, Unit* table) {
#pragma unroll
  for (u32 step = 0; step < kUnitsPerThread<Unit>; ++step) {
    const auto [position, column] = length.locate(unit_of_thread<Unit>(tile, step));
    if (position < index.count) {
      table[index.row_of(index.value(position)) * length.units + column] = Unit{};
    }
  }
}

// One bit for each row from `first_row` on.
struct RowMarks {
  const u32* words;
  u64 first_row;

  SCULL_DEVICE bool has(u64 row) const {
    const u64 bit = row - first_row;
    return words[bit / 32] >> (bit % 32) & 1;
  }
};

constexpr u32 kCopyTileVectors = kRowThreads * kUnitsPerThread<Vector>;

// A table seen as the 16-byte vectors that its copy is written in. The first and the last may
// lie partly outside it.
template <typename Unit>
struct VectorGrid {
  static constexpr u32 kUnits = sizeof(Vector) / sizeof(Unit);
  u64 units;
  u32 lead;  // units of the first vector that come before the table

  SCULL_DEVICE VectorGrid(const Unit* out, u64 units)
      : units(units), lead(reinterpret_cast<u64>(out) / sizeof(Unit) % kUnits) {}

  // Wraps around for the first vector, and so compares as out of range.
  SCULL_DEVICE u64 first_unit(u64 vector) const { return vector * kUnits - lead; }

  SCULL_DEVICE bool is_whole(u64 first) const { return first < units && units - first >= kUnits; }
};

// One tile of out = source with the marked rows zeroed.
template <typename Unit>
SCULL_DEVICE void copy_unmarked_rows(u64 tile, const Unit* source, RowMarks marks, RowLength length,
                                     Unit* out, u64 units) {
  using Grid = VectorGrid<Unit>;
  constexpr u32 kSteps = kUnitsPerThread<Vector>;
  const Grid grid(out, units);
  const auto first_unit = [&](u32 step) {
    return grid.first_unit(unit_of_thread<Vector>(tile, step));
  };
  const bool is_aligned_alike =
      (reinterpret_cast<u64>(source) - reinterpret_cast<u64>(out)) % sizeof(Vector) == 0;

  union Parts {
    Vector whole;
    Unit unit[Grid::kUnits];
  } parts[kSteps];
#pragma unroll
  for (u32 step = 0; step < kSteps; ++step) {
    const u64 first = first_unit(step);
    parts[step].whole = Vector{};
    if (!grid.is_whole(first)) continue;
    if constexpr (Grid::kUnits == 1) {
      // A vector lies in one row, so a marked row is never read.
      if (!marks.has(length.locate(first).row)) parts[step].whole = load_once(source + first);
    } else if (is_aligned_alike) {
      parts[step].whole = load_once(reinterpret_cast<const Vector*>(source + first));
    } else {
#pragma unroll
      for (u32 k = 0; k < Grid::kUnits; ++k)
        parts[step].unit[k] = load_constant(source + first + k);
    }
  }
#pragma unroll
  for (u32 step = 0; step < kSteps; ++step) {
    const u64 first = first_unit(step);
    if (grid.is_whole(first)) {
      if constexpr (Grid::kUnits > 1) {
        auto [row, column] = length.locate(first);
        // Counting only within this vector keeps the loop in 32 bits.
        const u32 period = min(length.units, u64{Grid::kUnits});
        u32 next_row_at = min(length.units - column, u64{Grid::kUnits});
        bool is_marked = marks.has(row);
#pragma unroll
        for (u32 k = 0; k < Grid::kUnits; ++k) {
          if (k == next_row_at) {
            is_marked = marks.has(++row);
            next_row_at += period;
          }
          if (is_marked) parts[step].unit[k] = Unit{};
        }
      }
      store_once(reinterpret_cast<Vector*>(out + first), parts[step].whole);
    } else if constexpr (Grid::kUnits > 1) {
#pragma unroll 1
      for (u32 k = 0; k < Grid::kUnits; ++k) {
        const u64 unit = first + k;
        if (unit < units) out[unit] = marks.has(length.locate(unit).row) ? Unit{} : source[unit];
      }
    }
  }
}

}  // namespace scull
