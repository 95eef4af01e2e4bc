//! Which segments a call uses. All give the same bits.

use super::buckets::blocks_each;
use super::call::Call;
use crate::combine::Fold;
use crate::index::RUN;
use crate::index::cuda::Partition;
use crate::support::bindings::bucket::{MOST_HELD, MOST_SCANNED};

/// The buckets' kernel counts columns and items in 32 bits.
const MOST_BUCKET_BYTES: usize = 1 << 30;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Path {
    Scan,
    Distinct,
    /// A warp folds each group of the index by itself.
    Groups,
    /// Each block reads the whole index.
    Buckets,
    /// A launch before the buckets' has put the index in their order.
    Partitioned,
    Winners,
    Sorted,
}

impl Path {
    /// Whether it gives the right result for this call, however slowly.
    pub(super) fn serves(self, call: &Call<'_>) -> bool {
        let (selection, count) = (&call.selection, call.selection.count);
        let suits_buckets = call.value_bytes() <= MOST_BUCKET_BYTES;
        match self {
            Self::Scan => count <= RUN && selection.table_len() <= 1 << 30,
            Self::Distinct => selection.is_distinct && count == selection.index.len(),
            Self::Groups => call.group_share().is_some(),
            Self::Buckets => suits_buckets && count <= MOST_SCANNED as usize,
            Self::Partitioned => suits_buckets && count <= Partition::MOST_POSITIONS,
            Self::Winners => call.fold == Fold::Last,
            Self::Sorted => true,
        }
    }
}

/// The fastest path. The limits come from `cargo xtask bench sweep`, and lie on a flat optimum.
pub(super) fn choose(call: &Call<'_>) -> Path {
    let (selection, count) = (&call.selection, call.selection.count);
    let has_plan = selection.sorted.is_some();
    // One block folds all of a row's terms, which may be most of the call. Only the sort shares them.
    let is_small = call.value_bytes() + 128 * count <= 48 << 20;
    let most_scanned = match (has_plan, call.is_hosted) {
        (true, _) => MOST_HELD as usize,
        // An engine's calls of this size wait for the host, which a second launch costs more than the
        // scan costs the device.
        (false, true) => MOST_SCANNED as usize,
        (false, false) => 10_240 / blocks_each(call),
    };
    // A warp is slow over a long group, unless there are many. It passes over every row, and in
    // place it needs two launches more than the buckets do.
    let has_small_groups = selection.rule.groups.is_some_and(|groups| {
        (groups.len() <= 1024 || groups.count >= call.multiprocessors)
            && (call.is_fresh || count > MOST_HELD as usize && selection.rule.rows() <= 8 * count)
    });
    let paths = [
        (Path::Scan, selection.table_len() <= (8 << 20) / count.next_multiple_of(32)),
        (Path::Distinct, true),
        (Path::Groups, has_small_groups),
        (Path::Buckets, is_small && count <= most_scanned),
        (Path::Winners, !has_plan && selection.rule.rows() <= 32 * count),
        (Path::Partitioned, !has_plan && is_small),
    ];
    let fastest = paths.into_iter().find(|&(path, is_fast)| is_fast && path.serves(call));
    fastest.map_or(Path::Sorted, |(path, _)| path)
}
