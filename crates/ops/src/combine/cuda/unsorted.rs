//! The segments that need no sort at all.

use scull_memory::Queue;
use scull_phi::{Error, Result};

use super::call::{Call, SEGMENT_BLOCKS};
use crate::index::cuda::{Index, WinnersArgs};
use crate::support::bindings::epilogue::Table;
use crate::support::bindings::loader::Rows;
use crate::support::bindings::segments::{Distinct, Scan, Winners};
use crate::support::cuda::{Divider, blocks_for, grid};

impl Call<'_> {
    /// It writes the untouched rows too.
    ///
    /// # Safety
    /// The launch of `queue` was given these tensors, and there is at most one run of positions.
    pub(super) unsafe fn scan(
        &self,
        queue: &mut Queue<'_>,
        index: Index,
        values: Rows,
        table: Table,
    ) -> Result<()> {
        let (rows, elements) = (self.selection.rule.rows(), self.row_elements());
        let len = self.selection.outer * rows * elements;
        let sink = queue.fault_sink()?;
        let segments = Scan { index, rows: Divider::new(rows), table_len: len as u64, sink };
        let config = grid(self.selection.op, blocks_for(len))?;
        let arguments = self.arguments(elements, segments, values, table);
        // SAFETY: there is a thread for each element of the table.
        unsafe { queue.launch_typed(self.kernels.scan, config, arguments) }
    }

    /// It leaves the untouched rows as they are.
    ///
    /// # Safety
    /// The launch of `queue` was given these tensors, and the index names no row twice.
    pub(super) unsafe fn fold_distinct(
        &self,
        queue: &mut Queue<'_>,
        index: Index,
        values: Rows,
        table: Table,
    ) -> Result<()> {
        let config = self.looping_grid(self.selection.count * self.packs(), SEGMENT_BLOCKS)?;
        let arguments =
            self.arguments(self.packs(), Distinct { rows: index.values }, values, table);
        // SAFETY: the kernel checks each row against the table, and no two threads share one.
        unsafe { queue.launch_typed(self.unsorted_kernels().distinct, config, arguments) }
    }

    /// Finds each row's last position, and writes its term. It writes the untouched rows too.
    ///
    /// # Safety
    /// The launch of `queue` was given these tensors, and has the memory of `found`.
    pub(super) unsafe fn write_winners(
        &self,
        queue: &mut Queue<'_>,
        found: WinnersArgs,
        values: Rows,
        table: Table,
    ) -> Result<()> {
        let not_last =
            || Error::invalid_argument(self.selection.op, "only an overwrite has winners");
        let kernel = self.unsorted_kernels().winners.ok_or_else(not_last)?;
        let WinnersArgs { index, winners, lowest_bad } = found;
        let segments = Winners { index, winners, lowest_bad, sink: queue.fault_sink()? };
        let (rows, count) = (self.selection.rule.rows(), self.selection.count);
        let units = if table.is_in_place == 0 { rows } else { rows.min(count) };
        let config = self.grid(blocks_for(units * self.packs()))?.with_early_start(true);
        let arguments = self.arguments(self.packs(), segments, values, table);
        // SAFETY: the kernel waits for the winners, and a row has one at most.
        unsafe {
            found.run(queue)?;
            queue.launch_typed(kernel, config, arguments)
        }
    }
}
