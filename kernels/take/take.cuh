// Moving the rows that an index picks.
#pragma once

#include "index/index.cuh"
#include "support/tile.cuh"

namespace scull {

// The units of a tile, when they are vectors and when they are narrower.
constexpr u32 kVectorTakeTile = 2 * kRowThreads, kNarrowTakeTile = 8 * kRowThreads;

template <typename Unit>
constexpr u32 kTakeTile = kUnitsPerVector<Unit> == 1 ? kVectorTakeTile : kNarrowTakeTile;

// Loads that each thread has in flight before its first store.
template <typename Unit>
constexpr u32 kTakeSteps = kTakeTile<Unit> / kRowThreads;

// The leading axes of a table whose indexed axis is not the first.
struct Slabs {
  u64 count;
  Divider rows;  // of the output, in each
};

constexpr u64 kNowhere = 1ull << 63;

// How the rows of an output pick the rows of a table.
struct Picks {
  const Index& index;
  // If given, only the position that it names for a row may pick that row.
  const u32* winners = nullptr;
  // If given, the index repeats for each of this many slabs of the table.
  const Slabs* slabs = nullptr;
  // If given, a bad value is reported there.
  const FaultSink* sink = nullptr;

  // The slab and the position of a row of the output.
  SCULL_DEVICE Division locate(u64 row) const {
    return slabs && slabs->count > 1 ? slabs->rows.divide(row) : Division{0, row};
  }
};

struct LookedUp {
  const u64* bases;
  bool is_bad;  // whether this thread met a bad value
};

// Notes, for each row of the tile, what to add to an offset to reach the picked row of a table.
// A row leads nowhere if it picks none, or lies past the end of the index.
template <u32 kSteps>
SCULL_DEVICE LookedUp look_up_rows(const Tile& tile, const Picks& picks, u64 row_units) {
  __shared__ u64 bases[kSteps * kRowThreads];
  const Index& index = picks.index;
  const u32 rows = tile.rows();
  const auto locate = [&](u32 step) { return picks.locate(tile.first_row + slot(step)); };
  i64 values[kSteps];
#pragma unroll
  for (u32 step = 0; step < kSteps && step * kRowThreads < rows; ++step) {
    const u64 position = locate(step).remainder;
    values[step] = slot(step) < rows && position < index.count ? index.fetch(position) : INT64_MAX;
  }
  bool is_bad = false;
#pragma unroll
  for (u32 step = 0; step < kSteps && slot(step) < rows; ++step) {
    const auto [slab, position] = locate(step);
    const u64 row = index.row_of(values[step]);
    is_bad |= row == kBadRow;
    const bool wins = row < index.rows && (!picks.winners || picks.winners[row] == position + 1);
    const u64 source = slab * index.rows + row;
    bases[slot(step)] = wins ? (source - slot(step)) * row_units + tile.first_column : kNowhere;
  }
  __syncthreads();
  return {bases, is_bad};
}

// One tile of out[k] = source[index[k]], with zeros for a row that leads nowhere.
// `kIsAlone` says that no other job of the op streams through the cache: keeping the output out of
// it then saves reads of repeated rows. The tensors hold `groups` of the picks' slabs, and the
// block takes its tile of each.
template <bool kIsAlone, typename Unit>
SCULL_DEVICE void take_rows(u64 number, const Unit* source, const Picks& picks,
                            const RowLength& length, Unit* out, u64 out_units, u32 groups = 1) {
  constexpr u32 kSteps = kTakeSteps<Unit>;
  const Tile tile(number, kTakeTile<Unit>, out_units, length);
  const auto [bases, is_bad] = look_up_rows<kSteps>(tile, picks, length.units.by);
#pragma unroll 1
  for (u32 group = 0; group < groups; ++group, out += out_units) {
    Unit units[kSteps];
#pragma unroll
    for (u32 step = 0; step < kSteps; ++step) {
      const u64 base = slot(step) < tile.len ? bases[tile.row(slot(step))] : kNowhere;
      units[step] = base == kNowhere ? Unit{} : load_constant(source + (base + slot(step)));
    }
#pragma unroll
    for (u32 step = 0; step < kSteps; ++step) {
      if (slot(step) >= tile.len) continue;
      if constexpr (kIsAlone) {
        store_once(out + tile.start + slot(step), units[step]);
      } else {
        out[tile.start + slot(step)] = units[step];
      }
    }
    if (picks.slabs) source += picks.slabs->count * picks.index.rows * length.units.by;
  }
  // Last, so that it takes no registers from the copy.
  if (picks.sink && __syncthreads_or(is_bad)) {
    report_bad_index(picks.index, *picks.sink, kTakeTile<Unit>, [&](u32 row) {
      return row < tile.rows() ? picks.locate(tile.first_row + row).remainder : kNoPosition;
    });
  }
}

// One tile of table[index[k]] = 0.
template <typename Unit>
SCULL_DEVICE void zero_rows(u64 number, const Index& index, const RowLength& length, Unit* table) {
  constexpr u32 kSteps = kTakeSteps<Unit>;
  const Tile tile(number, kTakeTile<Unit>, index.count * length.units.by, length);
  const u64* bases = look_up_rows<kSteps>(tile, Picks{index}, length.units.by).bases;
#pragma unroll
  for (u32 step = 0; step < kSteps; ++step) {
    const u64 base = slot(step) < tile.len ? bases[tile.row(slot(step))] : kNowhere;
    if (base != kNowhere) table[base + slot(step)] = Unit{};
  }
}

}  // namespace scull
