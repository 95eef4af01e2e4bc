// out[a, k, b] = table[a, index[k], b]. The blocks check the index as they read it.

#include "take/bands.cuh"
#include "take/take.cuh"

namespace scull {

struct TakeArgs {
  Index index;
  Slabs slabs;
  RowLength length;
  const void* table;
  void* out;
  u64 out_units;  // of one group
  u32 groups;
  FaultSink sink;
};

// Left alone, the compiler would spend registers, and so occupancy, on reporting a bad index.
#define SCULL_TAKE(name, Unit, registers, groups)                                     \
  SCULL_CAPPED_KERNEL(name, registers, TakeArgs) {                                    \
    take_rows<true>(blockIdx.x, static_cast<const Unit*>(args.table),                 \
                    Picks{args.index, nullptr, &args.slabs, &args.sink}, args.length, \
                    static_cast<Unit*>(args.out), args.out_units, groups);            \
  }

SCULL_TAKE(take_1, u8, 40, 1)
SCULL_TAKE(take_2, u16, 32, 1)
SCULL_TAKE(take_4, u32, 32, 1)
SCULL_TAKE(take_8, u64, 40, 1)
SCULL_TAKE(take_16, Vector, 32, 1)

// To look up a narrow row costs more than to move it, so these do that once for several slabs.
SCULL_TAKE(take_groups_1, u8, 64, args.groups)
SCULL_TAKE(take_groups_2, u16, 64, args.groups)
SCULL_TAKE(take_groups_4, u32, 64, args.groups)
SCULL_TAKE(take_groups_8, u64, 64, args.groups)

struct TakeBandsArgs {
  Index index;
  Bands bands;
  const Vector* table;
  Vector* out;
  FaultSink sink;
};

SCULL_CAPPED_KERNEL(take_bands, 40, TakeBandsArgs) {
  take_band(args.table, args.index, args.bands, args.out, args.sink);
}

}  // namespace scull
