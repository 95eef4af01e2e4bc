// The segments of an index in groups, whose rows are single elements. A group's positions name only
// its own rows, so one warp keeps those in shared memory and folds the terms as they come.
#pragma once

#include "combine/epilogue.cuh"
#include "combine/loader.cuh"

namespace scull {

constexpr u32 kGroupThreads = kWarpSize;

struct OwnGroups {
  Index index;
  // What a block takes, which is whole groups. The last may have fewer.
  u32 rows;
  u32 positions;
  u32 row_bits;
  u32 most_long;      // the segments of several runs that a block can have
  const u32* is_bad;  // null unless the index has been checked
  FaultSink sink;
};

// A segment of several runs, of which there are at most kRun.
template <typename Total>
struct alignas(8) LongSegment {
  Total full_runs;
  u32 terms;
};

// The host sizes shared memory by these: a block's long segments, then a total and a tally for
// each of its rows.
constexpr u32 kLongSegmentBytes = 16;
using Tally = u16;
[[maybe_unused]] constexpr u32 kTallyBytes = sizeof(Tally);

// The rows of one block. A row's tally is the number of its terms or, above kRun, says which long
// segment it is.
template <typename Acc>
struct HeldRows {
  using Total = typename Acc::Total;
  using Long = LongSegment<Total>;
  static_assert(sizeof(Long) <= kLongSegmentBytes);

  Long* longs;
  Total* totals;  // of each row's latest run
  Tally* tallies;
  u32* long_count;

  SCULL_DEVICE Long& long_segment(u32 tally) const { return longs[tally - kRun - 1]; }

  SCULL_DEVICE u32 terms(u32 tally) const {
    return tally > kRun ? long_segment(tally).terms : tally;
  }

  // Makes `acc`, which holds the latest run, the total of them all.
  SCULL_DEVICE void add_full_runs(Acc& acc, u32 tally) const {
    if (tally <= kRun) return;
    const Total latest = acc.total;
    acc.total = long_segment(tally).full_runs;
    acc.take_total(latest);
  }

  // The whole warp calls it. It folds each lane's term, unless two share a row or one has a long
  // segment. To find that out, each lane signs its row's tally: only one signature stays.
  SCULL_DEVICE bool fold_if_apart(Fold fold, u32 row, typename Acc::Acc term) const {
    const bool has_row = row != ~0u;
    Acc acc(fold, false);
    u32 tally = 0;
    if (has_row) acc.total = totals[row], tally = tallies[row];
    sync_lanes();
    if (has_row) tallies[row] = lane();
    sync_lanes();
    const bool is_apart = !any_lane(has_row && (tallies[row] != lane() || tally >= kRun));
    acc.take_total(term);
    sync_lanes();
    if (has_row) tallies[row] = tally + is_apart;
    if (has_row && is_apart) totals[row] = acc.total;
    sync_lanes();
    return is_apart;
  }

  // The whole warp calls it. The lowest of the `peers` that share a row folds all their terms.
  SCULL_DEVICE void fold(Fold fold, u32 row, LaneMask peers, typename Acc::Acc term) const {
    const bool leads = peers != 0 && (peers & lower_lanes()) == 0;
    Acc acc(fold, false);
    u32 tally = 0;
    if (leads) acc.total = totals[row], tally = tallies[row];
    u32 count = terms(tally);
    LaneMask left = leads ? peers : 0;
    typename Acc::Acc next = term;
#pragma unroll 1
    while (true) {
      if (left != 0) {
        if (count % kRun == 0 && count > 0) {
          add_full_runs(acc, tally);
          if (count == kRun) tally = kRun + 1 + atomicAdd(long_count, 1);
          long_segment(tally).full_runs = acc.total;
          acc = Acc(fold, false);
        }
        acc.take_total(next);
        ++count;
      }
      left &= left - 1;
      if (!any_lane(left != 0)) break;
      next = from_lane(+term, __ffs(left) - 1);
    }
    if (leads) {
      totals[row] = acc.total, tallies[row] = count > kRun ? tally : count;
      if (count > kRun) long_segment(tally).terms = count;
    }
    sync_lanes();
  }
};

// The lanes that have this lane's row. A vote for each bit is quicker than `lanes_with` when most
// rows differ.
SCULL_DEVICE LaneMask lanes_sharing(u32 row, u32 bits, bool has_row) {
  LaneMask peers = lanes_where(has_row);
#pragma unroll 1
  for (; static_cast<int>(bits) > 0; bits -= 4, row >>= 4) {
#pragma unroll
    for (u32 bit = 1; bit < 16; bit *= 2) {
      const LaneMask set = lanes_where(row & bit);
      peers &= row & bit ? set : ~set;
    }
  }
  return has_row ? peers : 0;
}

// Calls `work` with each of a block's rows and what the table held there, with many loads in
// flight.
template <typename Packed, typename Work>
SCULL_DEVICE void for_each_held(const Packed* before, u32 rows, Work work) {
  constexpr u32 kBatch = 8;
#pragma unroll 1
  for (u32 first = lane(); first < rows; first += kBatch * kWarpSize) {
    Packed batch[kBatch] = {};
#pragma unroll
    for (u32 k = 0; k < kBatch; ++k) {
      if (before && first + k * kWarpSize < rows) batch[k] = before[first + k * kWarpSize];
    }
#pragma unroll
    for (u32 k = 0; k < kBatch; ++k) {
      if (first + k * kWarpSize < rows) work(first + k * kWarpSize, batch[k]);
    }
  }
}

// Returns whether this lane met a bad value.
template <typename Acc>
SCULL_DEVICE bool fold_own_positions(const Combine<OwnGroups, Rows, Table>& args,
                                     const HeldRows<Acc>& held, u32 first, u32 len) {
  using Element = typename Acc::Element;
  constexpr u32 kBatch = 8;
  const Index& index = args.segments.index;
  // Apart, since a load into a register waits for the one before, even if only one of them runs.
  i64 wide_values[kBatch] = {};
  i32 narrow_values[kBatch] = {};
  Element terms[kBatch];
  const auto load = [&](u32 k, u32 at) {
    const u32 position = first + min(at, len - 1);
    if (index.is_wide)
      wide_values[k] = load_constant(static_cast<const i64*>(index.values) + position);
    if (!index.is_wide)
      narrow_values[k] = load_constant(static_cast<const i32*>(index.values) + position);
    const auto* values = static_cast<const Element*>(args.loader.values);
    const bool is_constant = Acc::kNeedsOnlyLast && !values;
    terms[k] = is_constant ? from_low_bits<Element>(args.loader.scale) : values[position];
  };
#pragma unroll
  for (u32 k = 0; k < kBatch; ++k) load(k, k * kWarpSize + lane());
  bool is_bad = false;
#pragma unroll 1
  for (u32 done = 0; done < len; done += kBatch * kWarpSize) {
    u32 rows[kBatch];
    typename Acc::Acc wide[kBatch];
#pragma unroll
    for (u32 k = 0; k < kBatch; ++k) {
      const u32 at = done + k * kWarpSize + lane();
      const u64 coordinate =
          index.on_axis(wide_values[k] | index.widened(narrow_values[k]), index.axes[0]);
      is_bad |= coordinate == kBadRow;
      // The block starts at a group, so its own positions give its own rows.
      rows[k] =
          at < len && coordinate != kBadRow ? index.groups.row(at, coordinate, index.axes[0]) : ~0u;
      wide[k] = Acc::scaled(widen(terms[k]), args.loader.scale);
    }
#pragma unroll
    for (u32 k = 0; k < kBatch; ++k) load(k, done + (kBatch + k) * kWarpSize + lane());
#pragma unroll
    for (u32 k = 0; k < kBatch; ++k) {
      if (done + k * kWarpSize >= len) break;
      if (held.fold_if_apart(args.fold, rows[k], wide[k])) continue;
      const LaneMask peers = lanes_sharing(rows[k], args.segments.row_bits, rows[k] != ~0u);
      held.fold(args.fold, rows[k], peers, wide[k]);
    }
  }
  return is_bad;
}

template <typename Acc>
SCULL_DEVICE void combine(const Combine<OwnGroups, Rows, Table>& args) {
  using Packed = typename Acc::Packed;
  using Held = HeldRows<Acc>;
  extern __shared__ u64 memory[];
  __shared__ u32 long_count;
  const OwnGroups& own = args.segments;
  const Table& table = args.epilogue;
  if (own.is_bad && *own.is_bad) return;

  const u32 first_row = blockIdx.x * own.rows, first = blockIdx.x * own.positions;
  const u32 rows = min(own.rows, u32(own.index.rows) - first_row);
  const u32 len = min(own.positions, u32(own.index.count) - first);
  auto* longs = reinterpret_cast<typename Held::Long*>(memory);
  auto* totals = reinterpret_cast<typename Acc::Total*>(longs + own.most_long);
  const Held held{longs, totals, reinterpret_cast<Tally*>(totals + (rows + rows % 2)), &long_count};
  const Packed* base = table.base ? static_cast<const Packed*>(table.base) + first_row : nullptr;

  if (lane() == 0) long_count = 0;
  for_each_held(table.includes_table ? base : nullptr, rows, [&](u32 row, Packed before) {
    Acc acc(args.fold, true);
    if (table.includes_table) acc.start_from(before);
    held.totals[row] = acc.total, held.tallies[row] = 0;
  });
  sync_lanes();

  const bool is_bad = any_lane(fold_own_positions<Acc>(args, held, first, len));

  Packed* out = static_cast<Packed*>(table.out) + first_row;
  for_each_held(table.is_in_place ? nullptr : base, rows, [&](u32 row, Packed before) {
    const u32 tally = held.tallies[row];
    if (tally == 0 && table.is_in_place) return;
    Acc acc(args.fold, false);
    acc.total = held.totals[row];
    held.add_full_runs(acc, tally);
    out[row] = tally == 0 ? before : acc.result(held.terms(tally) + table.includes_table);
  });
  if (is_bad) {
    report_bad_index(own.index, own.sink, len + kWarpSize - 1,
                     [&](u32 at) { return u64{first} + at; });
  }
}

}  // namespace scull
