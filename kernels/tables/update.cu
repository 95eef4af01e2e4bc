// Sums the gradient of each row that a plan names, and applies an optimiser's rule to it at once.

#include "support/prefetch.cuh"
#include "tables/random.cuh"
#include "tables/rules.cuh"
#include "tables/small_batch.cuh"

namespace scull {

// What the first launch works out for the second.
struct Step {
  Coefficients<float> narrow;
  Coefficients<double> wide;
  u64 key;
  u32 is_taken;
};

[[maybe_unused]] constexpr u32 kStepBytes = sizeof(Step);

struct BeginArgs {
  const PlanHeader* header;
  const u8* skip;  // may be null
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
  const bool is_taken = args.header->lowest_bad == 0 && !(args.skip && *args.skip);
  const u64 number = min(u64(args.counters[0]) + 1, u64{INT64_MAX});
  if (is_taken) args.counters[0] = number;
  const double rate = *args.learning_rate;
  *args.step = {coefficients_of<float>(args.rule, args.hyperparameters, rate, number),
                coefficients_of<double>(args.rule, args.hyperparameters, rate, number),
                mixed(args.counters[1], number), is_taken};
}

struct UpdateArgs {
  Directory directory;
  Plan plan;
  Sums sums;
  // Of the keys. Unless the plan has weights, it has the positions' bags in place of them.
  Sorted sorted;
  const Step* step;
  const void* grad;
  Homes weights;
  Homes states;
  UpdateRule rule;
  u32 rounds_at_random;
};

// What a position's term is made of: its bag's stretch of the gradient, over the bag's divisor,
// times its weight.
template <typename Acc>
struct Share {
  Bag bag = {};
  u32 padded = 0;
  Acc weight = 1;

  // `sorted` is what the sort has for the position.
  SCULL_DEVICE void read(const Plan& plan, u32 sorted) {
    if (plan.weights) {
      weight = load_constant(static_cast<const Acc*>(plan.weights) + sorted);
      sorted = load_constant(plan.owners + sorted);
    }
    bag = plan.bag(sorted), padded = plan.padded_in(sorted);
  }

  SCULL_DEVICE u32 tag() const { return divisor_of(bag, padded); }
};

template <typename Acc>
struct BagPlaces : Share<Acc> {
  const UpdateArgs& args;
  const u32 end;
  u32 place;
  u32 next;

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
    if (place < end) this->read(args.plan, own);
  }

  SCULL_DEVICE u32 row() const { return place < end ? this->bag.out : kNoRow; }
};

template <typename T, bool kIsAligned>
struct Update {
  using Acc = Wide<T>;
  using Strand = QuadStrand<T, kIsAligned, true>;
  static constexpr u32 kLongestAlone = kShortSegment;

  const UpdateArgs& args;

  struct alignas(16) Segment {
    Term<Acc> first;
    Span span;
    u32 width;
    u32 key;
    u32 table;
  };

  SCULL_DEVICE u32 runs() const { return args.step->is_taken ? args.sorted.header->runs[0] : 0; }

  SCULL_DEVICE Run run(u32 number) const { return args.sorted.runs[0][number]; }

  SCULL_DEVICE u32 segments() const {
    return args.step->is_taken ? args.sorted.header->segments : 0;
  }

  SCULL_DEVICE Term<Acc> term_of(u32 sorted) const {
    Share<Acc> share;
    share.read(args.plan, sorted);
    return {share.weight, share.bag.out, share.tag()};
  }

  SCULL_DEVICE Term<Acc> term_at(u32 place) const {
    return term_of(load_constant(args.sorted.positions + place));
  }

  SCULL_DEVICE Segment segment(u32 number) const {
    const auto [key, start, first] = args.sorted.segments[number];
    const u32 len = args.sorted.segments[number + 1].start - start;
    const u32 table = args.directory.table_of(key);
    return {term_of(first), {start, len}, args.directory.tables[table].width, key, table};
  }

  SCULL_DEVICE typename Strand::Terms loader(u32 column, u32 width) const {
    return {computed_once(reinterpret_cast<u64>(args.grad) + column * sizeof(T)), sizeof(T),
            width - column};
  }

  template <u32 kLoads = kRunLoads<Acc>>
  SCULL_DEVICE Quad<Acc> sum(const Segment& segment, Span run, u32 column, u32 team) const {
    Strand strands[] = {{loader(column_within(column, segment.width), segment.width),
                         {Fold::kSum, run.start == segment.span.start}}};
    BagPlaces<Acc> places(args, run, team);
    fold_in_team<kLoads>(strands, places, run.len, team);
    return strands->acc.total;
  }

  // Most have one term or two, for which a team would spend more on sharing than it saves.
  SCULL_DEVICE Quad<Acc> sum_alone(const Segment& segment, u32 len, u32 column, u32 team) const {
    if (any_lane(len > 2)) return sum<kPoolLoads>(segment, {segment.span.start, len}, column, team);
    auto [terms, acc] = Strand{loader(column, segment.width), {Fold::kSum, true}};
    if (column >= segment.width) return acc.total;
    const auto first = terms.load(segment.first.row);
    const Term<Acc> second = len > 1 ? term_at(segment.span.start + 1) : Term<Acc>{};
    acc.take_total(terms.term(first, segment.first.weight, segment.first.tag));
    if (len > 1) acc.take_total(terms.term(terms.load(second.row), second.weight, second.tag));
    return acc.total;
  }

  // Not from pinned memory, which the cache need not keep.
  SCULL_DEVICE void prefetch(const Segment& segment, u32 part, u32 parts) const {
    if (segment.key >= args.directory.pinned_keys) Epilogue(*this, segment).prefetch(part, parts);
  }

  SCULL_DEVICE bool needs_whole_row() const { return args.rule == UpdateRule::kRowwiseAdagrad; }

  struct Epilogue {
    using Weights = Quads<T, kIsAligned>;
    using States = Quads<Acc, kIsAligned>;

    const UpdateArgs& args;
    const Segment& segment;
    typename Weights::Loaded weights;
    // Row-wise Adagrad has its sums of squares in the first, and then its rate in the second.
    Quad<Acc> states[2] = {};

    SCULL_DEVICE Epilogue(const Update& job, const Segment& segment)
        : args(job.args), segment(segment) {}

    SCULL_DEVICE const Coefficients<Acc>& step() const {
      if constexpr (sizeof(Acc) == sizeof(float)) {
        return args.step->narrow;
      } else {
        return args.step->wide;
      }
    }

    SCULL_DEVICE const TableEntry& table() const { return args.directory.tables[segment.table]; }

    SCULL_DEVICE u32 row() const { return segment.key - table().first_key; }

    template <typename Element>
    SCULL_DEVICE Element* at(const Homes& homes, u64 offset) const {
      const bool is_pinned = segment.key < args.directory.pinned_keys;
      return static_cast<Element*>(is_pinned ? homes.pinned : homes.device) + offset;
    }

    SCULL_DEVICE u64 element(u32 column) const { return u64{row()} * segment.width + column; }

    SCULL_DEVICE u32 state_count() const {
      return args.rule == UpdateRule::kAdamW ? 2 : args.rule == UpdateRule::kAdagrad;
    }

    SCULL_DEVICE void prefetch(u32 part, u32 parts) const {
      const T* row = at<T>(args.weights, table().weights + element(0));
      scull::prefetch(row, segment.width * sizeof(T), part, parts);
      for (u32 k = 0; k < state_count(); ++k) {
        const Acc* state = at<Acc>(args.states, table().states[k] + element(0));
        scull::prefetch(state, segment.width * sizeof(Acc), part, parts);
      }
    }

    // Before the sum, so that the two waits overlap.
    SCULL_DEVICE void load(u32 column) {
      const auto read = [](const auto* word) { return load_once(word); };
      const u32 left = segment.width - column;
      const TableEntry& table = this->table();
      weights = Weights::load(at<T>(args.weights, table.weights + element(column)), left, read);
#pragma unroll
      for (u32 k = 0; k < 2; ++k) {
        if (k >= state_count()) continue;
        const Acc* state = at<Acc>(args.states, table.states[k] + element(column));
        states[k] = States::widened(States::load(state, left, read));
      }
    }

    SCULL_DEVICE void measure(const Quad<Acc>& grad, u32 column) {
#pragma unroll
      for (u32 k = 0; k < kQuad; ++k) {
        if (column + k < segment.width) states[0].item[k] += grad.item[k] * grad.item[k];
      }
    }

    // In the order of a dot product. The team covers 128 columns, or the whole row.
    SCULL_DEVICE void end_measuring(const Sums& sums, bool is_final) {
      const Acc* own = states[0].item;
      Acc squares = (own[0] + own[1]) + (own[2] + own[3]), rate = 0;
#pragma unroll 1
      for (u32 distance = 1; distance < sums.team(); distance *= 2) {
        squares += from_lane(squares, lane() ^ distance);
      }
      if (is_final && segment.width > 0 && sums.member() == 0) {
        Acc& sum = *at<Acc>(args.states, table().states[0] + row());
        rate = rowwise_rate(step(), squares / static_cast<Acc>(segment.width), sum);
      }
      states[1].item[0] = from_member(rate, 0, sums.team());
    }

    SCULL_DEVICE Quad<Acc> changes(Quad<Acc> grad) {
      const Coefficients<Acc>& step = this->step();
      auto& [first, second] = states;
      if (args.rule == UpdateRule::kAdamW) {
#pragma unroll
        for (u32 k = 0; k < kQuad; ++k) {
          grad.item[k] = adam_change(step, grad.item[k], first.item[k], second.item[k]);
        }
      } else if (args.rule == UpdateRule::kAdagrad) {
#pragma unroll
        for (u32 k = 0; k < kQuad; ++k) {
          grad.item[k] = adagrad_change(step, grad.item[k], first.item[k]);
        }
      } else {
        const Acc rate = args.rule == UpdateRule::kSgd ? step.rate : second.item[0];
        for (Acc& item : grad.item) item *= rate;
      }
      return grad;
    }

    SCULL_DEVICE Quad<T> rounded(const Quad<Acc>& wide, u32 column) const {
      Quad<T> quad;
#pragma unroll
      for (u32 k = 0; k < kQuad; ++k) quad.item[k] = narrow<T>(wide.item[k]);
      if constexpr (sizeof(T) < sizeof(Acc)) {
        if (!args.rounds_at_random) return quad;
        const u64 key = mixed(mixed(args.step->key, table().name), row());
#pragma unroll
        for (u32 k = 0; k < kQuad; ++k) {
          const float unit = unit_of(mixed(key, table().first_column + column + k));
          quad.item[k] = round_at_random<T>(wide.item[k], unit);
        }
      }
      return quad;
    }

    SCULL_DEVICE void finish(const Quad<Acc>& grad, u32 column) {
      const Quad<Acc> change = changes(grad);
      Quad<Acc> wide = Weights::widened(weights);
#pragma unroll
      for (u32 k = 0; k < kQuad; ++k) wide.item[k] = wide.item[k] * step().kept - change.item[k];
      const u32 left = segment.width - column;
      const TableEntry& table = this->table();
      Weights::store(at<T>(args.weights, table.weights + element(column)), left,
                     rounded(wide, column));
#pragma unroll
      for (u32 k = 0; k < 2; ++k) {
        if (k >= state_count()) continue;
        States::store(at<Acc>(args.states, table.states[k] + element(column)), left, states[k]);
      }
    }
  };
};

#define SCULL_UPDATE(name, blocks, ...)                                       \
  SCULL_SUMS(name, blocks, UpdateArgs, __VA_ARGS__)                           \
  SCULL_DENSE_KERNEL(name##_small, kSmallThreads, kSmallBlocks, UpdateArgs) { \
    sum_small_batch(__VA_ARGS__{args}, args.sums);                            \
  }

#define SCULL_UPDATES(type, T, blocks)                  \
  SCULL_UPDATE(update_##type, blocks, Update<T, false>) \
  SCULL_UPDATE(update_##type##_aligned, blocks, Update<T, true>)

SCULL_UPDATES(f16, F16, 6)
SCULL_UPDATES(bf16, BF16, 6)
SCULL_UPDATES(f32, float, 6)
SCULL_UPDATES(f64, double, 4)

}  // namespace scull
