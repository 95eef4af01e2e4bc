// Sums the gradient of each row that a plan names, and applies an optimiser's rule to it at once.

#include "support/prefetch.cuh"
#include "tables/small_batch.cuh"
#include "tables/update.cuh"

namespace scull {

// On each multiprocessor, of the kernels that most tables use.
constexpr u32 kUpdateBlocks = 7;

struct BeginArgs {
  const PlanHeader* header;
  const u8* skip;
  const double* learning_rate;
  i64* counters;  // the steps so far, and the seed
  Step* step;
  u32* arrivals;
  u32 arrival_count;
  UpdateRule rule;
  Hyperparameters hyperparameters;
  FaultSink sink;
};

SCULL_KERNEL(update_begin, kRowThreads, BeginArgs) {
  let_next_launch_start();
  const u32 at = blockIdx.x * kRowThreads + threadIdx.x;
  if (at < args.arrival_count) args.arrivals[at] = 0;
  if (at > 0) return;
  args.header->report(args.sink);
  const u64 number = min(u64(args.counters[0]) + 1, u64{INT64_MAX});
  if (is_taken(args.header, args.skip)) args.counters[0] = number;
  const double rate = *args.learning_rate;
  *args.step = {coefficients_of<float>(args.rule, args.hyperparameters, rate, number),
                coefficients_of<double>(args.rule, args.hyperparameters, rate, number),
                mixed(args.counters[1], number)};
}

struct DivideArgs {
  Directory directory;
  Plan plan;
  const void* grad;
  void* divided;  // in the type that is added in
  u32 bags;
  u32 team_bits;
};

// Divides each bag's stretch of the gradient by its divisor. Within the sums a division would be
// repeated for each id, and would keep their loads from overlapping.
template <typename T>
SCULL_DEVICE void divide(const DivideArgs& args) {
  const u32 team = 1 << args.team_bits;
  const u32 number = blockIdx.x * (kRowThreads >> args.team_bits) + (threadIdx.x >> args.team_bits);
  if (number >= args.bags) return;
  const Bag bag = args.plan.bag(number);
  const u32 width = args.directory.tables[bag.table & ~kIsMean].width;
  const Wide<T> divisor = divisor_of(bag, args.plan.padded_in(number));
  const T* from = static_cast<const T*>(args.grad) + bag.out;
  Wide<T>* to = static_cast<Wide<T>*>(args.divided) + bag.out;
#pragma unroll 1
  for (u32 first = lane() & (team - 1); first < width; first += kQuad * team) {
    T own[kQuad];
#pragma unroll
    for (u32 k = 0; k < kQuad; ++k) own[k] = from[min(first + k * team, width - 1)];
#pragma unroll
    for (u32 k = 0; k < kQuad; ++k) {
      if (first + k * team < width) to[first + k * team] = widen(own[k]) / divisor;
    }
  }
}

// A position's term is its bag's stretch of the gradient, times its weight. `sorted` is what the
// sort has for the position.
template <typename Acc>
SCULL_DEVICE Term<Acc> term_of(const Plan& plan, u32 sorted) {
  Acc weight = 1;
  if (plan.weights) {
    weight = load_constant(static_cast<const Acc*>(plan.weights) + sorted);
    sorted = load_constant(plan.owners + sorted);
  }
  return {weight, load_constant(&plan.bags[sorted].out)};
}

template <typename Acc>
struct BagPlaces {
  const UpdateArgs& args;
  const u32 end;
  u32 place;
  u32 next;
  u32 out = 0;
  Acc weight = 1;

  SCULL_DEVICE BagPlaces(const UpdateArgs& args, Span run, u32 team)
      : args(args), end(run.start + run.len), place(run.start + (lane() & (team - 1)) - team) {
    next = sorted_at(place + team);
    advance(team);
  }

  SCULL_DEVICE u32 sorted_at(u32 at) const {
    return at < end ? load_once(args.sorted.positions + at) : kNoRow;
  }

  SCULL_DEVICE void advance(u32 team) {
    const u32 own = next;
    place += team;
    next = sorted_at(place + team);
    if (place >= end) return;
    const Term<Acc> term = term_of<Acc>(args.plan, own);
    weight = term.weight, out = term.row;
  }

  SCULL_DEVICE u32 row() const { return place < end ? out : kNoRow; }

  SCULL_DEVICE u32 tag() const { return 0; }
};

template <typename T, bool kIsAligned, typename Grad = Wide<T>>
struct Update {
  using Acc = Wide<T>;
  using Strand = QuadStrand<Grad, kIsAligned>;
  using Segment = NamedRow<T>;
  using Epilogue = RuleEpilogue<T, kIsAligned>;
  // A large batch has many runs, for which more teams do better than more loads in each.
  static constexpr u32 kRunLoads = kPoolLoads;
  static constexpr u32 kLongestAlone = kShortSegment;

  const UpdateArgs& args;

  SCULL_DEVICE u32 unless_skipped(u32 count) const {
    return is_taken(args.plan.header, args.skip) ? count : 0;
  }

  SCULL_DEVICE u32 runs() const { return unless_skipped(args.sorted.header->runs[0]); }

  SCULL_DEVICE Run run(u32 number) const { return args.sorted.runs[0][number]; }

  SCULL_DEVICE u32 segments() const { return unless_skipped(args.sorted.header->segments); }

  SCULL_DEVICE Term<Acc> term_at(u32 place) const {
    return term_of<Acc>(args.plan, load_constant(args.sorted.positions + place));
  }

  SCULL_DEVICE Segment segment(u32 number) const {
    const auto [key, start, first] = args.sorted.segments[number];
    const u32 len = args.sorted.segments[number + 1].start - start;
    const u32 table = args.directory.table_of(key);
    const TableEntry& entry = args.directory.tables[table];
    const u32 row = key - entry.first_key;
    const u64 element = u64{row} * entry.width;
    const bool is_pinned = key < args.directory.pinned_keys;
    T* weights = static_cast<T*>(is_pinned ? args.weights.pinned : args.weights.device);
    Acc* states = static_cast<Acc*>(is_pinned ? args.states.pinned : args.states.device);
    return {weights + entry.weights + element,
            {start, len},
            {term_of<Acc>(args.plan, first), term_at(start + (len > 1))},
            {states + entry.states[0] + (needs_whole_row() ? row : element),
             states + entry.states[1] + element},
            entry.width,
            table,
            row,
            is_pinned};
  }

  SCULL_DEVICE typename Strand::Terms loader(u32 column, u32 width) const {
    return {computed_once(reinterpret_cast<u64>(args.grad) + column * sizeof(Grad)), sizeof(Grad),
            width - column, args.plan.header};
  }

  SCULL_DEVICE Quad<Acc> sum(const Segment& segment, Span run, u32 column, u32 team) const {
    Strand strands[] = {{loader(column_within(column, segment.width), segment.width),
                         {Fold::kSum, run.start == segment.span.start}}};
    BagPlaces<Acc> places(args, run, team);
    fold_in_team<kRunLoads, true>(strands, places, run.len, team);
    return strands->acc.total;
  }

  // Most have one term or two, for which a team would spend more on sharing than it saves.
  SCULL_DEVICE Quad<Acc> sum_alone(const Segment& segment, u32 len, u32 column, u32 team) const {
    if (any_lane(len > 2)) return sum(segment, {segment.span.start, len}, column, team);
    auto [terms, acc] = Strand{loader(column, segment.width), {Fold::kSum, true}};
    if (column >= segment.width) return acc.total;
    const auto [first, second] = segment.terms;
    const decltype(terms.load(0)) loaded[] = {terms.load(first.row), terms.load(second.row)};
    acc.take_total(terms.term(loaded[0], first.weight));
    if (len > 1) acc.take_total(terms.term(loaded[1], second.weight));
    return acc.total;
  }

  // Not from pinned memory, which the cache need not keep. Nor if rows have several terms each:
  // their loads then hide the wait, and need all of the cache's bandwidth.
  SCULL_DEVICE void prefetch(const Segment& segment, u32 part, u32 parts) const {
    const Header& sorted = *args.sorted.header;
    if (segment.is_pinned || 2 * sorted.segments < sorted.positions) return;
    scull::prefetch(segment.weights, segment.width * sizeof(T), part, parts);
#pragma unroll
    for (u32 k = 0; k < 2; ++k) {
      if (k < state_count(args.rule))
        scull::prefetch(segment.states[k], segment.width * sizeof(Acc), part, parts);
    }
  }

  SCULL_DEVICE bool needs_whole_row() const { return args.rule == UpdateRule::kRowwiseAdagrad; }
};

#define SCULL_UPDATE(name, blocks, ...)                                       \
  SCULL_SUMS(name, blocks, blocks, UpdateArgs, __VA_ARGS__)                   \
  SCULL_DENSE_KERNEL(name##_small, kSmallThreads, kSmallBlocks, UpdateArgs) { \
    sum_small_batch(__VA_ARGS__{args}, args.sums);                            \
  }

#define SCULL_UPDATES(type, T, blocks, aligned_blocks)            \
  SCULL_KERNEL(update_##type##_divide, kRowThreads, DivideArgs) { \
    divide<T>(args);                                              \
  }                                                               \
  SCULL_UPDATE(update_##type, blocks, Update<T, false>)           \
  SCULL_UPDATE(update_##type##_aligned, aligned_blocks, Update<T, true>)

SCULL_UPDATES(f16, F16, 5, kUpdateBlocks)
SCULL_UPDATES(bf16, BF16, 5, kUpdateBlocks)
SCULL_UPDATES(f32, float, 5, kUpdateBlocks)
SCULL_UPDATES(f64, double, 4, 4)
// These read a gradient that is not of the type that is added in.
SCULL_UPDATE(update_f16_narrow, kUpdateBlocks, Update<F16, true, F16>)
SCULL_UPDATE(update_bf16_narrow, kUpdateBlocks, Update<BF16, true, BF16>)

}  // namespace scull
