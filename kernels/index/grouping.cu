// From an index to offsets, and back.

#include "index/bucket.cuh"
#include "index/grouping.cuh"
#include "support/tile.cuh"

namespace scull {

struct OwnersArgs {
  Bounds bounds;
  i32* owners;
  FaultSink sink;
};

// A thread checks one offset, and finds the segment of one position.
SCULL_KERNEL(grouping_find_owners, kRowThreads, OwnersArgs) {
  const Bounds& bounds = args.bounds;
  const u32 at = blockIdx.x * kRowThreads + threadIdx.x;
  if (at < bounds.positions) {
    const bool has_owner = bounds.segments > 0 && at < bounds.offset(bounds.segments);
    args.owners[at] = has_owner ? i32(bounds.owner(at)) : -1;
  }
  const bool is_bad =
      at <= bounds.segments && bounds.is_bad(at, bounds.offset(at - (at > 0)), bounds.offset(at));
  report_lowest_of_warp(is_bad ? at : kNoPosition, args.sink, [&](u64 number) {
    return FaultClaim::Finding{Fault::kBadOffset, bounds.describe(number)};
  });
}

struct SortedGroupsArgs {
  Grouping grouping;
  Sorted sorted;  // with no header if there is no position
  i64* rows;      // if given, the groups are the distinct rows, and not all rows
  i64* distinct;
};

// The first segment whose row is not below `row`.
SCULL_DEVICE u32 first_segment_from(const Sorted& sorted, u32 segments, u32 rows, u32 row) {
  // Rows are distinct, which bounds the answer from both sides.
  return first_from(row - min(row, rows - segments), min(row, segments),
                    [&](u32 at) { return sorted.segments[at].row >= row; });
}

// A thread takes one group, one place and one position.
SCULL_KERNEL(grouping_from_sort, kRowThreads, SortedGroupsArgs) {
  wait_for_previous_launch();
  const auto& [out, sorted, rows, distinct] = args;
  const u32 at = blockIdx.x * kRowThreads + threadIdx.x;
  const u32 kept = sorted.header ? sorted.header->positions : 0;
  const u32 segments = sorted.header ? sorted.header->segments : 0;
  const auto segment_at = [&](u32 number) {
    return number < segments ? args.sorted.segments[number] : Segment{kNoKey, kept, 0};
  };
  if (at == 0 && distinct) *distinct = segments;
  if (at <= out.groups) {
    const u32 segment = distinct ? at : first_segment_from(sorted, segments, out.groups, at);
    const Segment found = segment_at(segment);
    out.offsets[at] = found.start;
    if (out.classes && at < out.groups) {
      out.list_class(at, found.row == at ? segment_at(segment + 1).start - found.start : 0);
    }
    if (distinct && at < out.groups) rows[at] = at < segments ? found.row : out.index.rows;
  }
  u32 bad_partner = kNoKey;
  if (at < out.index.count) {
    if (out.list_position(at)) bad_partner = at;
    at < kept ? out.list_place(at, sorted.positions[at]) : out.list_unused(at);
    if (out.named)
      out.list_named(at, segment_at(at).row, segment_at(at).start, segment_at(at + 1).start);
  }
  out.report(bad_partner, sorted.header ? ~sorted.header->lowest_bad : kNoKey);
}

struct BucketGroupsArgs {
  Grouping grouping;
  Deal deal;  // of one round, so that the buckets lie in the order of their rows
  Partition partition;
  Entry* spill;
};

// A block sorts the positions of a range of groups. There is a position, and a group.
SCULL_DENSE_KERNEL(grouping_from_buckets, kBucketThreads, 2, BucketGroupsArgs) {
  const Grouping& out = args.grouping;
  const u32 count = out.index.count, group_bits = args.deal.granule_bits;
  u32 bad_partner = kNoKey;
#pragma unroll 1
  for (u32 at = blockIdx.x * kBucketThreads + threadIdx.x; at < count;
       at += gridDim.x * kBucketThreads) {
    if (out.list_position(at)) bad_partner = min(bad_partner, at);
  }
  Bucket bucket(out.index, args.deal, args.partition, args.spill);
  bucket.sort(args.deal, group_bits);
  const auto start_of = [&](u32 group) {
    return bucket.offset +
           first_from(0, bucket.len, [&](u32 at) { return bucket.list[at].row >= group; });
  };

#pragma unroll 2
  for (u32 at = threadIdx.x; at < bucket.len; at += kBucketThreads) {
    const auto [position, group] = bucket.list[at];
    const u32 place = bucket.offset + at;
    out.list_place(place, position);
    if (!out.named) continue;
    const bool is_first = !bucket.shares_row(at, at - 1);
    out.list_named(place, is_first ? group : kNoKey, place, is_first ? start_of(group + 1) : place);
  }
  const u32 first = blockIdx.x << group_bits, end = min(first + (1u << group_bits), out.groups);
#pragma unroll 1
  for (u32 group = first + threadIdx.x; group < end; group += kBucketThreads) {
    const u32 start = out.offsets[group] = start_of(group);
    if (out.classes) out.list_class(group, start_of(group + 1) - start);
  }
  if (end == out.groups) {
    const u32 kept = bucket.offset + bucket.len;
    if (threadIdx.x == 0) out.offsets[end] = kept;
#pragma unroll 1
    for (u32 place = kept + threadIdx.x; place < count; place += kBucketThreads) {
      out.list_unused(place);
      if (out.named) out.list_named(place, kNoKey, 0, 0);
    }
  }
  out.report(bad_partner, bucket.lowest_bad);
}

struct ScheduleArgs {
  const u32* by_class;
  const i32* offsets;
  i32* schedule;
  u32 groups;
};

SCULL_KERNEL(grouping_list_schedule, kRowThreads, ScheduleArgs) {
  const u32 at = blockIdx.x * kRowThreads + threadIdx.x;
  if (at >= args.groups) return;
  const u32 group = args.by_class[at];
  i32* entry = args.schedule + at;
  entry[0] = group;
  entry[args.groups] = args.offsets[group];
  entry[2 * args.groups] = args.offsets[group + 1];
}

}  // namespace scull
