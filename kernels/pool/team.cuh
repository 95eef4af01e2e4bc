// How a team of lanes folds a run whose rows an index names. Each lane reads the rows and weights
// of its own places, a step ahead of their use, and the team passes them round.
#pragma once

#include "support/elements.cuh"

namespace scull {

// The loads that a lane usually has in flight: for as many terms, or else for as many packs of one
// term. No team is smaller.
constexpr u32 kPoolLoads = 4;
constexpr u32 kNoRow = ~0u;

// The whole warp calls it, each team with its own run of `len` places, and gets the number of
// terms.
//
// `places` is one lane's share of them. It has:
//   row(checks...)      the row of its place, or kNoRow for no term
//   weight, tag()       the term's weight, and one more number for the loader
//   advance(team)       moves on by that many places
// A strand is a `loader` and an `acc`, for one pack of columns. With `kLoadsAlways`, the loader is
// given kNoRow too.
template <u32 kLoads = kPoolLoads, bool kLoadsAlways = false, typename Strand, u32 kStrands,
          typename Places, typename... Checks>
SCULL_DEVICE u32 fold_in_team(Strand (&strands)[kStrands], Places& places, u32 len, u32 team,
                              Checks&... checks) {
  constexpr u32 kBatch = kLoads / kStrands;
  decltype(strands->loader.load(0)) loaded[kBatch][kStrands] = {};
  u32 terms = 0;
  const u32 longest = greatest_of_lanes(len);
#pragma unroll 1
  for (u32 done = 0; done < longest; done += team) {
    const u32 own_row = places.row(checks...), own_tag = places.tag();
    const auto own_weight = widen(places.weight);
    if (done + team < longest) places.advance(team);
#pragma unroll 1
    for (u32 from = 0; from < min(team, longest - done); from += kBatch) {
      u32 rows[kBatch], all_rows = kNoRow;
#pragma unroll
      for (u32 k = 0; k < kBatch; ++k) {
        rows[k] = from_member(own_row, from + k, team);
        if (kBatch > kPoolLoads && k >= team) rows[k] = kNoRow;
        all_rows &= rows[k];
#pragma unroll
        for (u32 at = 0; at < kStrands; ++at) {
          if (kLoadsAlways || rows[k] != kNoRow) loaded[k][at] = strands[at].loader.load(rows[k]);
        }
      }
      // Without a branch here, the compiler may use one term before it has loaded the next.
      if (!any_lane(all_rows != kNoRow)) continue;
#pragma unroll
      for (u32 k = 0; k < kBatch; ++k) {
        const auto weight = from_member(own_weight, from + k, team);
        const u32 tag = Strand::Terms::kNeedsTag ? from_member(own_tag, from + k, team) : 0;
        terms += rows[k] != kNoRow;
#pragma unroll
        for (u32 at = 0; at < kStrands; ++at) {
          auto& [loader, acc] = strands[at];
          auto term = loader.term(loaded[k][at], weight, tag);
          if (rows[k] != kNoRow) acc.take_total(term);
        }
      }
    }
  }
  return terms;
}

}  // namespace scull
