//! How a call is shared out on a GPU. Every choice gives the same bits.

use super::kernels::{Kernel, Kernels};
use crate::pool::{PoolArgs, Pooling, Terms};
use crate::support::bindings::fold::Fold;
use crate::support::bindings::pool as named;
use crate::support::bindings::team::POOL_LOADS;
use crate::support::bindings::tile::VECTOR_BYTES;

const WARP: usize = 32;
/// A slice of a table that is read many times over is worth keeping in the L2 cache if it is no
/// larger than this. Data that every multiprocessor reads has about half of an H100's 50 MB, but a
/// slice of twice that still hits often enough.
const CACHED_SLICE_BYTES: usize = 48 << 20;
/// A narrower slice spends more on reading the index again than it saves.
const LEAST_SLICE_BYTES: usize = 256;

/// A lane that takes several packs reads one term at a time, so a long run takes it over 100 us. A call
/// of this many packs takes about as long anyway.
const LEAST_BROAD_PACKS: usize = 1 << 22;

/// In vectors, such rows of a segment would leave a team of a few lanes, and a warp that waits for the
/// longest of many segments.
const MOST_NARROW_ELEMENTS: usize = 16;

pub(super) struct Choice {
    pub(super) runs: Kernel,
    pub(super) totals: Kernel,
    pub(super) fold: Fold,
    /// The elements of a pack.
    pub(super) pack: usize,
    /// The lanes that share a run.
    pub(super) team: usize,
    /// The packs of a row that they take.
    pub(super) slice: usize,
}

/// Whether teams would spend longer on the empty segments than one more launch takes.
pub(super) fn is_worth_clearing(args: &PoolArgs<'_>) -> bool {
    const LEAST_ROW: usize = 32;
    args.places.bounds.segments * args.width.max(LEAST_ROW) >= 1 << 20
}

impl Choice {
    /// `segments` of them take a team. `is_aligned` says whether the rows and the output start on a
    /// vector.
    pub(super) fn of(args: &PoolArgs<'_>, segments: usize, is_aligned: bool) -> Self {
        let (kernels, bounds) = (Kernels::of(args.terms.float()), args.places.bounds);
        let (head_width, size) = (args.width / args.heads, args.terms.dtype().size());
        let (rows, per_vector) = (args.places.rows, VECTOR_BYTES as usize / size);
        let by_rows = usize::from(rows.is_some());
        let has_vectors = is_aligned
            && head_width.is_multiple_of(per_vector)
            && matches!(args.terms, Terms::Weighted { .. })
            && (rows.is_some() || head_width > MOST_NARROW_ELEMENTS);
        let (pack, by_pack) = if has_vectors { (per_vector, 1) } else { (1, 0) };
        let (packs, mut strands) = (head_width / pack, 1);
        let is_reread = rows.is_some_and(|rows| bounds.positions >= 4 * rows.rule.rows());
        let (runs, totals, fold) = match args.terms {
            Terms::Weighted { pooling, .. } => {
                let (own, fold) = match pooling {
                    Pooling::Sum => (&kernels.sum, Fold::SUM),
                    Pooling::Mean => (&kernels.sum, Fold::MEAN),
                    Pooling::Max => (&kernels.extreme, Fold::MAX),
                    Pooling::Min => (&kernels.extreme, Fold::MIN),
                };
                let mut runs = [own.elements, own.vectors][by_pack][by_rows];
                if rows.is_some() && matches!(pooling, Pooling::Sum | Pooling::Mean) {
                    let loads = POOL_LOADS as usize;
                    let is_sparse = bounds.positions <= 3 * segments && packs > 2 * loads;
                    let has_time =
                        bounds.longest() <= loads || segments * packs >= LEAST_BROAD_PACKS;
                    if is_sparse && has_time {
                        (runs, strands) = (kernels.broad[by_pack], loads);
                    } else if has_vectors && (is_reread || packs <= loads) {
                        runs = kernels.cached;
                    }
                }
                (runs, own.totals, fold)
            }
            Terms::Winner { .. } => {
                (kernels.tied[by_rows], named::POOL_EXTREME_I32_TOTALS, Fold::MIN)
            }
            Terms::Won { .. } => (kernels.won, kernels.sum.totals, Fold::SUM),
            Terms::Powers { .. } => (kernels.power, kernels.wide_totals, Fold::SUM),
            Terms::Products { .. } => (kernels.product, kernels.wide_totals, Fold::SUM),
            Terms::Count => {
                let runs = [named::POOL_COUNT_OWN, named::POOL_COUNT_INDEXED][by_rows];
                (runs, named::POOL_SUM_I32_TOTALS, Fold::SUM)
            }
        };

        let lane_bytes = strands * pack * size;
        let mut team = packs.div_ceil(strands).next_power_of_two().min(WARP);
        if let Some(rows) = rows.map(|rows| rows.rule.rows()) {
            let fits = |lanes: usize| rows * lanes * lane_bytes <= CACHED_SLICE_BYTES;
            let least = (LEAST_SLICE_BYTES / lane_bytes).min(team);
            if is_reread && fits(least) {
                while !fits(2 * team) && team > least {
                    team /= 2;
                }
            }
            team = team.max(POOL_LOADS as usize);
        }
        Self { runs, totals, fold, pack, team, slice: team * strands }
    }
}
