// What the kernels know of a set of tables, and of one batch's ids. crates/ops/src/tables has the
// host's side.
#pragma once

#include "index/bounds.cuh"
#include "index/sorted.cuh"
#include "pool/team.cuh"

namespace scull {

// The rows of all tables are numbered in one sequence, with those in pinned memory first. Such a
// number is a key.
struct alignas(16) TableEntry {
  u32 first_key;
  u32 rows;
  u32 width;
  u32 first_column;  // of the table that this is a part of
  // Where its parts start, in elements.
  u64 weights;
  u64 states[2];
  u64 name;  // a hash
};

// A feature has a bag for each sample and slot. A pooled one has one slot.
struct FeatureEntry {
  u32 table;
  u32 first_slot;
  u32 slots;
  u32 column;   // of the output
  i64 padding;  // an id that is left out, if it has one
  u32 id_label;
  u32 offset_label;
  bool has_padding;
  bool is_pooled;
  bool is_mean;
};

// The last of `count` things that starts at or before `number`. The first does.
template <typename StartOf>
SCULL_DEVICE u32 last_starting_by(u32 number, u32 count, StartOf start_of) {
  return first_from(0, count - 1, [&](u32 at) { return start_of(at + 1) > number; });
}

struct Directory {
  const TableEntry* tables;
  const FeatureEntry* features;
  u32 table_count;
  u32 pinned_keys;

  SCULL_DEVICE u32 table_of(u32 key) const {
    return last_starting_by(key, table_count,
                            [&](u32 at) { return load_constant(&tables[at].first_key); });
  }
};

// The two allocations that the tables, or their states, lie in.
struct Homes {
  void* device;
  void* pinned;
};

// The positions that are pooled into one stretch of the output.
struct alignas(16) Bag {
  u32 start;
  u32 len;
  u32 out;    // its first element there
  u32 table;  // with kIsMean
};

constexpr u32 kIsMean = 1u << 31;

// It starts as zeros.
struct PlanHeader {
  BadValue bad;
  Fault fault;
  u32 lowest_bad;  // the complement of its number, or 0
  u32 runs;

  SCULL_DEVICE void report(const FaultSink& sink) const {
    if (lowest_bad == 0) return;
    const FaultClaim claim(sink);
    if (claim.try_win()) claim.report(fault, bad.position, bad.value, bad.bound);
  }
};

static_assert(sizeof(PlanHeader) >= 4 * sizeof(double), "it is read in place of a missing quad");

// The positions of all features, one after another. After a bad id or offset, only the bags' places
// in the output and their tables can be relied on.
struct Plan {
  PlanHeader* header;
  u32* padded;  // the ids that each bag leaves out; null if no mean can have any
  Bag* bags;
  u32* keys;      // kNoRow for an id that is left out
  u32* owners;    // each position's bag
  void* weights;  // in the type that is added in; null if there are none
  Run* runs;      // of the bags that have several

  SCULL_DEVICE u32 padded_in(u32 bag) const { return padded ? load_constant(padded + bag) : 0; }

  SCULL_DEVICE Bag bag(u32 number) const {
    return cuda::std::bit_cast<Bag>(load_constant(reinterpret_cast<const uint4*>(bags + number)));
  }
};

// What a bag's sum is divided by.
SCULL_DEVICE u32 divisor_of(const Bag& bag, u32 padded) {
  return bag.table & kIsMean ? max(bag.len - padded, 1u) : 1;
}

}  // namespace scull
