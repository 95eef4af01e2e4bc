// The parts of a grouping, whichever way its positions were sorted.
// crates/ops/src/index/grouping.rs says what each is.
#pragma once

#include "index/bounds.cuh"
#include "index/radix.cuh"
#include "index/sorted.cuh"

namespace scull {

// Groups are classed by the length of their last run, the longest first.
constexpr u32 kClassLen = 4, kLengthClasses = kRun / kClassLen + 1;

struct Grouping {
  Index index;
  Index partners;  // with no values, a position's partner is the position over `per_partner`
  Divider per_partner;
  u32 groups;
  i32* offsets;
  i32* order;
  i32* others;
  u32* verdict;
  // These may be null.
  i32* keys;
  i32* inverse;
  i32* classes;
  i32* named;  // a schedule with an entry for each position
  FaultSink sink;

  SCULL_DEVICE void list_class(u32 group, u32 len) const {
    classes[group] = kLengthClasses - 1 - (len == 0 ? 0 : (len - 1) % kRun / kClassLen + 1);
  }

  // An entry that is not used has kNoKey for its group, and no places.
  SCULL_DEVICE void list_named(u32 entry, u32 group, u32 start, u32 end) const {
    named[entry] = group, named[index.count + entry] = start, named[2 * index.count + entry] = end;
  }

  SCULL_DEVICE i32 partner_of(u32 position) const {
    return partners.values ? key_at(partners, position) : per_partner.divide_narrow(position).x;
  }

  SCULL_DEVICE void list_place(u32 place, u32 position) const {
    others[place] = partner_of(position), order[place] = position;
    if (inverse) inverse[position] = place;
  }

  SCULL_DEVICE void list_unused(u32 place) const { order[place] = others[place] = -1; }

  // Returns whether its partner is bad.
  SCULL_DEVICE bool list_position(u32 position) const {
    if (keys || inverse) {
      const i32 key = key_at(index, position);
      if (keys) keys[position] = key;
      if (inverse && key < 0) inverse[position] = -1;
    }
    return partners.values && partners.row_at(position) == kBadRow;
  }

  // Every thread calls it, with its lowest position whose partner is bad, and the lowest of all
  // whose own row is. Either may be kNoKey. A bad partner comes first.
  SCULL_DEVICE void report(u32 bad_partner, u32 bad_row) const {
    u32 lowest = lowest_in_block(bad_partner);
    if (threadIdx.x > 0) return;
    if (blockIdx.x == 0) {
      const bool is_bad = bad_row != kNoKey;
      const Verdict found{is_bad ? index.describe(bad_row) : BadValue{}, is_bad};
      memcpy(verdict, &found, sizeof(found));
      if (is_bad) lowest = min(lowest, kFirstRowNumber + bad_row);
    }
    if (lowest == kNoKey) return;
    FaultClaim(sink).report_lowest(lowest, [&](u64 number) {
      const Index& found = number < kFirstRowNumber && partners.values ? partners : index;
      return found.describe(min(number % kFirstRowNumber, index.count - 1));
    });
  }

 private:
  static SCULL_DEVICE i32 key_at(const Index& index, u32 position) {
    const u64 row = index.row_at(position);
    return row < index.rows ? i32(row) : -1;
  }
};

}  // namespace scull
