// A sorted index: what sort.cu writes, a plan keeps, and a combine reads.
#pragma once

#include "index/index.cuh"

namespace scull {

// Contributions are folded in runs of this many, and so are the totals of runs.
constexpr u32 kRun = 256;
// 256^4 exceeds any count.
constexpr u32 kLevels = 4;
// A segment up to this long needs no run of its own, and is too short to hold up a launch.
constexpr u32 kShortSegment = 32;
constexpr u32 kFinal = ~0u;

// The positions that name one row. They end where the next segment's start.
struct alignas(16) Segment {
  u32 row;
  u32 start;
  u32 first_position;  // saves the reader a dependent load
};

// A run of a long segment: of sorted positions on level 0, and of the totals of the level below on
// any other.
struct alignas(16) Run {
  u32 start;
  u32 len;
  u32 segment;
  u32 total;  // where its total goes among those of its level, or kFinal
};

// It starts as zeros.
struct Header {
  BadValue bad;    // the sort's last launch fills it in
  u64 lowest_bad;  // the complement of its position, or 0
  u32 positions;   // those that name a row
  u32 segments;
  u32 needs_sort;  // whether a position is out of order, or names no row
  u32 is_relayed;  // see wait_for_sort
  u32 runs[kLevels];
  u32 totals[kLevels];

  SCULL_DEVICE void report(const FaultSink& sink) const {
    if (lowest_bad != 0) report_bad_value(bad, sink);
  }
};

struct Sorted {
  Header* header;
  u32* marks;         // a bit for each row that has a segment; may be null
  u32* positions;     // by row, and then ascending
  Segment* segments;  // by row, and one more that only starts
  Run* runs[kLevels];
};

}  // namespace scull
