//! The segments of an index in groups: how warps share the groups, and their launch.

use scull_memory::Queue;
use scull_phi::{Error, Result};
use scull_platform::LaunchConfig;

use super::call::Call;
use crate::index::RUN;
use crate::index::cuda::Index;
use crate::support::bindings::epilogue::Table;
use crate::support::bindings::groups::{GROUP_THREADS, LONG_SEGMENT_BYTES, OwnGroups, TALLY_BYTES};
use crate::support::bindings::loader::Rows;
use crate::support::cuda::clear;

/// Every GPU gives a block this much shared memory, beside the kernel's own few bytes.
const MOST_SHARED_BYTES: usize = 47 << 10;
/// A block takes several small groups, up to about this many rows or positions.
const USUAL_LEN: usize = 256;

/// What one block takes.
pub(super) struct Share {
    rows: usize,
    positions: usize,
    most_long: usize,
    shared_bytes: usize,
}

impl Call<'_> {
    /// `None` unless the rows are single elements, in groups that fit a block. Neither the table nor
    /// the index is empty.
    pub(super) fn group_share(&self) -> Option<Share> {
        let rule = &self.selection.rule;
        let groups = rule.groups.filter(|groups| groups.positions <= RUN * RUN)?;
        let rows_each = rule.rows() / groups.count;
        let taken = (USUAL_LEN / rows_each.max(groups.len())).max(1);
        let (rows, positions) = (taken * rows_each, taken * groups.len());
        let most_long = positions / (RUN + 1);
        let shared_bytes = most_long * LONG_SEGMENT_BYTES as usize
            + (rows + 1) * (self.kernels.total_bytes + TALLY_BYTES as usize);
        let fits = self.selection.outer == 1
            && self.row_elements() == 1
            && shared_bytes <= MOST_SHARED_BYTES;
        fits.then_some(Share { rows, positions, most_long, shared_bytes })
    }

    /// It writes the untouched rows too. In place, it first checks the index.
    ///
    /// # Safety
    /// The launch of `queue` was given these tensors and, in place, the word at `is_bad`.
    pub(super) unsafe fn fold_groups(
        &self,
        queue: &mut Queue<'_>,
        index: Index,
        values: Rows,
        table: Table,
        is_bad: u64,
    ) -> Result<()> {
        let op = self.selection.op;
        let share = self
            .group_share()
            .ok_or_else(|| Error::invalid_argument(op, "no group fits a block"))?;
        let segments = OwnGroups {
            index,
            rows: share.rows as u32,
            positions: share.positions as u32,
            row_bits: share.rows.next_power_of_two().ilog2(),
            most_long: share.most_long as u32,
            is_bad,
            sink: queue.fault_sink()?,
        };
        let blocks = self.selection.count.div_ceil(share.positions);
        let config = LaunchConfig::new(blocks as u32, GROUP_THREADS)
            .with_shared_bytes(share.shared_bytes as u32);
        // SAFETY: the shared memory is of the size that the kernel uses, and no two blocks share a row.
        unsafe {
            if is_bad != 0 {
                clear(queue, [(is_bad, 1), (0, 0)])?;
                index.check_and_flag(op, queue, is_bad)?;
            }
            queue.launch_typed(
                self.kernels.groups,
                config,
                self.arguments(1, segments, values, table),
            )
        }
    }
}
