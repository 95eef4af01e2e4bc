// Copies the distinct rows that a batch names from pinned memory to the device, in ascending order.
// So each crosses the bus once. The pinned keys come first, so staged row `s` is that of segment
// `s`.

#include "support/tile.cuh"
#include "tables/directory.cuh"

namespace scull {

struct StageArgs {
  Directory directory;
  Sorted sorted;
  const u32* keys;
  u32* staged_keys;  // the same, with the number of its staged row in place of a pinned key
  const u8* weights;
  void* staged;
  Divider pitch;  // in units
  u32 element_bytes;
  u32 positions;
};

template <typename Unit>
SCULL_DEVICE void stage(const StageArgs& args) {
  const Segment* segments = args.sorted.segments;
  const u32 count = args.sorted.header->segments, pinned_keys = args.directory.pinned_keys;
  const u64 first = u64{blockIdx.x} * kRowThreads + threadIdx.x;
  const u64 threads = u64{gridDim.x} * kRowThreads;
  for (u64 item = first; item < count * args.pitch.by; item += threads) {
    const auto [segment, unit] = args.pitch.divide(item);
    const u32 key = segments[segment].row;
    if (key >= pinned_keys) break;
    const TableEntry& table = args.directory.tables[args.directory.table_of(key)];
    if (unit * sizeof(Unit) >= u64{table.width} * args.element_bytes) continue;
    const u64 element = table.weights + u64{key - table.first_key} * table.width;
    const auto* row = reinterpret_cast<const Unit*>(args.weights + element * args.element_bytes);
    static_cast<Unit*>(args.staged)[item] = load_once(row + unit);
  }
  for (u64 position = first; position < args.positions; position += threads) {
    const u32 key = args.keys[position];
    args.staged_keys[position] = key < pinned_keys
                                     ? last_starting_by(
                                           key, count, [&](u32 at) { return segments[at].row; })
                                     : key;
  }
}

SCULL_KERNEL(stage_2, kRowThreads, StageArgs) {
  stage<u16>(args);
}

SCULL_KERNEL(stage_4, kRowThreads, StageArgs) {
  stage<u32>(args);
}

SCULL_KERNEL(stage_16, kRowThreads, StageArgs) {
  stage<Vector>(args);
}

}  // namespace scull
