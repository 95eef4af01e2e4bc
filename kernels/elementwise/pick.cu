// Takes single elements by an index of the output's shape. Both inputs may be strided.

#include "elementwise/axes.cuh"
#include "index/index.cuh"

namespace scull {

// A block's tile is long, so that the elements that it picks from one line meet in its own cache.
constexpr u32 kPickThreads = 512, kPickSteps = 8;

// The operands are the dense output, the index, and the table with no stride along its axis.
struct PickArgs {
  Axes axes;
  Index index;
  const void* table;
  u64 row_stride;
  void* out;
  FaultSink sink;
};

template <typename Word>
SCULL_DEVICE void pick(const PickArgs& args) {
  const Index& index = args.index;
  const auto item = item_at<kPickThreads, kPickSteps>;
  i64 values[kPickSteps];
  u64 lines[kPickSteps];
#pragma unroll
  for (u32 step = 0; step < kPickSteps; ++step) {
    const Offsets at = args.axes.locate(min(item(step), args.axes.count - 1));
    values[step] = index.value(at.of[1]), lines[step] = at.of[2];
  }
  Word words[kPickSteps];
  u32 first_bad = kPickSteps;
#pragma unroll
  for (u32 step = 0; step < kPickSteps; ++step) {
    const u64 row = index.row_of(values[step]);
    const Word* word = static_cast<const Word*>(args.table) + lines[step] + row * args.row_stride;
    words[step] = row == kBadRow ? 0 : load_constant(word);
    if (row == kBadRow) first_bad = min(first_bad, step);
  }
#pragma unroll
  for (u32 step = 0; step < kPickSteps; ++step) {
    if (item(step) < args.axes.count)
      store_once(static_cast<Word*>(args.out) + item(step), words[step]);
  }

  // One thread tells the host, since each access to the record crosses the bus.
  __shared__ u64 lowest;
  if (threadIdx.x == 0) lowest = kNoPosition;
  if (!__syncthreads_or(first_bad < kPickSteps)) return;
  if (first_bad < kPickSteps) atomicMin(&lowest, item(first_bad));
  __syncthreads();
  if (threadIdx.x != 0) return;
  FaultClaim(args.sink).report_lowest(lowest, [&](u64 position) {
    return BadValue{position, index.value(args.axes.locate(position).of[1]), index.rows};
  });
}

#define SCULL_PICK(name, Word)                          \
  SCULL_DENSE_KERNEL(name, kPickThreads, 2, PickArgs) { \
    pick<Word>(args);                                   \
  }

SCULL_PICK(pick_1, u8)
SCULL_PICK(pick_2, u16)
SCULL_PICK(pick_4, u32)
SCULL_PICK(pick_8, u64)

}  // namespace scull
