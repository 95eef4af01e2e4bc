// What the parts of a combine share: their arguments, and a thread's place in the tensors.
#pragma once

#include "combine/fold.cuh"
#include "support/tile.cuh"

namespace scull {

// The table is [slabs, rows, length], and the values are [slabs, count, length].
struct Extent {
  RowLength length;  // in packs
  u64 slabs;
  u64 rows;
  u64 count;
};

// Each part is aligned to 8 bytes, so that one struct in Rust serves every choice.
template <typename Segments, typename Loader, typename Epilogue>
struct Combine {
  Extent extent;
  Segments segments;
  Loader loader;
  Epilogue epilogue;
  Fold fold;
};

// One thread's pack of columns, in one slab. The offsets are in packs.
struct Column {
  const Extent& extent;
  u64 slab;
  u64 column;

  SCULL_DEVICE u64 width() const { return extent.length.units.by; }

  SCULL_DEVICE u64 in_table(u32 row) const { return (slab * extent.rows + row) * width() + column; }

  SCULL_DEVICE u64 in_first_value() const { return slab * extent.count * width() + column; }

  // A level's totals have a row for each total and slab.
  SCULL_DEVICE u64 in_totals(u32 total) const {
    return (total * extent.slabs + slab) * width() + column;
  }
};

SCULL_DEVICE bool is_first_thread() {
  return blockIdx.x + blockIdx.y + threadIdx.x == 0;
}

// Calls `work` with each of `units` segments or runs that fall to this thread, and its column.
// Slabs are along the grid's y axis.
template <typename Work>
SCULL_DEVICE void for_each_column(const Extent& extent, u64 units, Work work) {
  const Divider& width = extent.length.units;
  for (u64 slab = blockIdx.y; slab < extent.slabs; slab += gridDim.y) {
    const u64 first = u64{blockIdx.x} * kRowThreads + threadIdx.x;
    for (u64 item = first; item < units * width.by; item += u64{gridDim.x} * kRowThreads) {
      const auto [unit, column] = width.divide(item);
      work(static_cast<u32>(unit), Column{extent, slab, column});
    }
  }
}

}  // namespace scull
