// Pools the bags of a plan into one output.

#include "tables/sums.cuh"

namespace scull {

// On each multiprocessor.
constexpr u32 kLookupRunBlocks = 4;

struct LookupArgs {
  Directory directory;
  Plan plan;
  Sums sums;
  // The pinned one is the staged rows, and the plan's keys then name those.
  Homes weights;
  u32 staged_pitch;  // in elements
  u32 bags;
  void* out;
  FaultSink sink;
};

template <typename Acc>
struct KeyPlaces {
  const Plan& plan;
  const u32 end;
  u32 place;
  u32 key;
  Acc weight = 1;

  SCULL_DEVICE KeyPlaces(const Plan& plan, Span run, u32 team)
      : plan(plan), end(run.start + run.len), place(run.start + (lane() & (team - 1)) - team) {
    advance(team);
  }

  SCULL_DEVICE void advance(u32 team) {
    place += team;
    key = place < end ? load_once(plan.keys + place) : kNoRow;
    if (place < end && plan.weights) weight = load_once(static_cast<Acc*>(plan.weights) + place);
  }

  SCULL_DEVICE u32 row() const { return key; }

  SCULL_DEVICE u32 tag() const { return 1; }
};

// After a bad id or offset, every bag is empty.
template <typename T, bool kIsAligned>
struct Lookup {
  using Acc = Wide<T>;
  // A run is a long chain of additions, and there are few.
  static constexpr u32 kRunLoads = sizeof(Acc) == sizeof(float) ? 2 * kPoolLoads : kPoolLoads;
  static constexpr u32 kLongestAlone = kRun;

  const LookupArgs& args;
  const bool is_good = args.plan.header->lowest_bad == 0;

  struct alignas(16) Segment {
    Span span;
    u32 width;
    u32 out;
    u32 divisor;
    u32 pitch;
    u64 rows;  // where the row of key 0 would be
  };

  SCULL_DEVICE u32 runs() const { return is_good ? args.plan.header->runs : 0; }

  SCULL_DEVICE Run run(u32 number) const { return args.plan.runs[number]; }

  SCULL_DEVICE u32 segments() const {
    if (blockIdx.x + threadIdx.x == 0) args.plan.header->report(args.sink);
    return args.bags;
  }

  SCULL_DEVICE Segment segment(u32 number) const {
    const Bag bag = args.plan.bag(number);
    const TableEntry& table = args.directory.tables[bag.table & ~kIsMean];
    const bool is_staged = table.first_key < args.directory.pinned_keys;
    const u64 before = table.weights - u64{table.first_key} * table.width;
    return {{bag.start, is_good ? bag.len : 0},
            table.width,
            bag.out,
            divisor_of(bag, args.plan.padded_in(number)),
            (is_staged ? args.staged_pitch : table.width) * u32{sizeof(T)},
            is_staged ? reinterpret_cast<u64>(args.weights.pinned)
                      : reinterpret_cast<u64>(args.weights.device) + before * sizeof(T)};
  }

  template <u32 kLoads = kRunLoads>
  SCULL_DEVICE Quad<Acc> sum(const Segment& segment, Span run, u32 column, u32 team) const {
    column = column_within(column, segment.width);
    QuadStrand<T, kIsAligned> strands[] = {
        {{computed_once(segment.rows + column * sizeof(T)), segment.pitch, segment.width - column,
          args.plan.header},
         {Fold::kSum, run.start == segment.span.start}}};
    KeyPlaces<Acc> places(args.plan, run, team);
    fold_in_team<kLoads, true>(strands, places, run.len, team);
    return strands->acc.total;
  }

  SCULL_DEVICE Quad<Acc> sum_alone(const Segment& segment, u32 len, u32 column, u32 team) const {
    return sum<kPoolLoads>(segment, {segment.span.start, len}, column, team);
  }

  SCULL_DEVICE void prefetch(const Segment&, u32, u32) const {}

  static SCULL_DEVICE constexpr bool needs_whole_row() { return false; }

  struct Epilogue {
    const Lookup& job;
    const Segment& segment;

    SCULL_DEVICE Epilogue(const Lookup& job, const Segment& segment) : job(job), segment(segment) {}

    SCULL_DEVICE void load(u32) {}

    SCULL_DEVICE void measure(const Quad<Acc>&, u32) {}

    SCULL_DEVICE void end_measuring(const Sums&, bool) {}

    SCULL_DEVICE void finish(const Quad<Acc>& sum, u32 column) const {
      Accumulator<Sum, T, kQuad> acc(segment.divisor > 1 ? Fold::kMean : Fold::kSum, true);
      acc.total = sum;
      Quads<T, kIsAligned>::store(static_cast<T*>(job.args.out) + segment.out + column,
                                  segment.width - column, acc.result(segment.divisor));
    }
  };
};

#define SCULL_LOOKUPS(type, T, blocks, aligned_blocks)                              \
  SCULL_SUMS(lookup_##type, kLookupRunBlocks, blocks, LookupArgs, Lookup<T, false>) \
  SCULL_SUMS(lookup_##type##_aligned, kLookupRunBlocks, aligned_blocks, LookupArgs, Lookup<T, true>)

SCULL_LOOKUPS(f16, F16, 6, 8)
SCULL_LOOKUPS(bf16, BF16, 6, 8)
SCULL_LOOKUPS(f32, float, 6, 8)
SCULL_LOOKUPS(f64, double, 5, 5)

}  // namespace scull
