//! Which segments a call uses. All give the same bits.

use super::Job;
use crate::combine::Fold;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Path {
    Sorted,
    Unsorted,
    /// Only for an overwrite.
    Winners,
}

/// The fastest path for a table that is not sparse, and an index that has no plan. The limits come
/// from `cargo xtask bench sweep`.
pub(super) fn choose(job: &Job) -> Path {
    let (Job { rows, count, .. }, row_bytes) = (*job, job.row_bytes());
    if job.fold == Fold::Last && count / 4 > rows {
        return Path::Winners;
    }
    // A wide row costs more to move than to sort, and after a sort it is written only once.
    let is_sort_faster = row_bytes > if job.is_in_place { 4096 } else { 1024 }
        // Without a sort, every row is widened, and every row's count is looked at.
        || job.is_widened() && rows * job.inner > 64 * count
        || job.fold == Fold::Mean && rows > 32 * count;
    if is_sort_faster { Path::Sorted } else { Path::Unsorted }
}
