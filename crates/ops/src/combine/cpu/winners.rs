//! An overwrite by many more positions than rows. It finds each row's last position, and reads only
//! that term.

use scull_phi::Result;

use super::Job;
use crate::index::cpu::{Index, Reader, Untouched, fill};
use crate::support::cpu::{Scratch, Writer, by_row_bytes, in_tasks, threads_for};

/// The positions whose rows are looked up at once.
const BLOCK: usize = 512;
/// What a position or a narrow row costs, in bytes moved.
const LEAST_COST: usize = 16;

/// The memory of this path: a list for each stretch of the index. It has one more than each row's
/// last position there, and a place for the positions that name no row.
pub(super) struct Winners {
    lists: Scratch<u32>,
    stretch_len: usize,
}

impl Winners {
    /// The table is not empty.
    pub(super) fn new(job: &Job) -> Result<Self> {
        // A list costs about as much as a stretch of its own length.
        let stretches = threads_for(job.count * LEAST_COST).min(job.count / job.rows / 2).max(1);
        let lists = Scratch::new(stretches * (job.rows + 1))?;
        Ok(Self { lists, stretch_len: job.count.div_ceil(stretches).max(1) })
    }

    /// Writes every row of `table`, unless the untouched ones are kept.
    pub(super) fn overwrite(
        &self,
        job: &Job,
        index: Index<'_>,
        values: &[u8],
        untouched: Untouched<'_>,
        table: &mut [u8],
    ) -> Result<()> {
        self.lists.with(|lists| {
            let (reader, list_len) = (Reader::new(index), job.rows + 1);
            in_tasks(lists, list_len, self.stretch_len * LEAST_COST, |first, lists| {
                for (nth, list) in (first..).zip(lists.chunks_mut(list_len)) {
                    let start = nth * self.stretch_len;
                    note_positions(&reader, start, job.count.min(start + self.stretch_len), list);
                }
            });
            let checked = reader.check_after_reading();
            if checked.is_ok() || !job.is_in_place {
                write_winners(job, lists, values, untouched, table);
            }
            checked
        })
    }
}

fn note_positions(index: &Reader<'_>, start: usize, end: usize, list: &mut [u32]) {
    let (mut block, nowhere) = ([0; BLOCK], list.len() - 1);
    for first in (start..end).step_by(BLOCK) {
        let rows = &mut block[..BLOCK.min(end - first)];
        index.rows_from(first, rows);
        for (claim, &row) in (first as u32 + 1..).zip(&*rows) {
            list[row.min(nowhere)] = claim;
        }
    }
}

fn write_winners(
    job: &Job,
    lists: &[u32],
    values: &[u8],
    untouched: Untouched<'_>,
    table: &mut [u8],
) {
    let (Job { rows, count, .. }, row_bytes, table_bytes) = (*job, job.row_bytes(), table.len());
    in_tasks(table, row_bytes, 2 * row_bytes.max(LEAST_COST), |first, part| {
        fill(part, first * row_bytes, untouched, &mut Writer::new(table_bytes));
        let (mut slab, mut row) = (first / rows, first % rows);
        for out in part.chunks_exact_mut(row_bytes) {
            let mut claims = lists.chunks_exact(rows + 1).rev().map(|list| list[row]);
            if let Some(claim) = claims.find(|&claim| claim != 0) {
                let term = &values[(slab * count + claim as usize - 1) * row_bytes..];
                by_row_bytes!(row_bytes,
                    narrow => out[..row_bytes].copy_from_slice(&term[..row_bytes]),
                    other => out.copy_from_slice(&term[..row_bytes])
                );
            }
            (slab, row) = if row + 1 < rows { (slab, row + 1) } else { (slab + 1, 0) };
        }
    });
}
