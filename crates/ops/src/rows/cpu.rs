//! The CPU's row movers. A row is never empty.

use rayon::prelude::*;

use super::Marks;

/// The bytes of one task. It fits in a core's own cache.
const TASK_BYTES: usize = 256 << 10;
/// Less than this is moved faster than threads are woken.
const PARALLEL_BYTES: usize = 1 << 20;
const CACHE_LINE: usize = 64;

/// Calls `task` with the number of a first row and the bytes of some rows from there on.
fn in_tasks(table: &mut [u8], row_bytes: usize, task: impl Fn(usize, &mut [u8]) + Sync) {
    if table.len() < PARALLEL_BYTES {
        return task(0, table);
    }
    let rows = TASK_BYTES.div_ceil(row_bytes);
    table
        .par_chunks_mut(rows * row_bytes)
        .enumerate()
        .for_each(|(number, part)| task(number * rows, part));
}

/// Gives the narrowest rows a constant length, so that moving one is a single instruction.
macro_rules! with_row_bytes {
    ($row_bytes:ident => $body:expr) => {
        with_row_bytes!($row_bytes => $body; 2 4 8 16)
    };
    ($row_bytes:ident => $body:expr; $($constant:literal)*) => {
        match $row_bytes {
            $($constant => {
                let $row_bytes = $constant;
                $body
            })*
            _ => $body,
        }
    };
}

/// `out[k] = source[row_at(k)]`, or zeros where that is `None`.
pub(crate) fn take(
    out: &mut [u8],
    source: &[u8],
    row_bytes: usize,
    row_at: impl Fn(usize) -> Option<usize> + Sync,
) {
    in_tasks(out, row_bytes, |first, part| {
        with_row_bytes!(row_bytes => for (position, out) in (first..).zip(part.chunks_exact_mut(row_bytes)) {
            match row_at(position) {
                Some(row) => out.copy_from_slice(&source[row * row_bytes..][..row_bytes]),
                None => out.fill(0),
            }
        });
    });
}

/// `out = source` with the marked rows zeroed.
pub(crate) fn copy_unmarked(out: &mut [u8], source: &[u8], row_bytes: usize, marks: &Marks<'_>) {
    in_tasks(out, row_bytes, |first, part| {
        let source = &source[first * row_bytes..][..part.len()];
        if row_bytes < CACHE_LINE {
            // Skipping such a row would save no memory traffic, and would cut the copy up.
            part.copy_from_slice(source);
            return zero_marked_in(first, part, row_bytes, marks);
        }
        let mut done = 0;
        for start in
            marks.within(first..first + part.len() / row_bytes).map(|row| (row - first) * row_bytes)
        {
            part[done..start].copy_from_slice(&source[done..start]);
            done = start + row_bytes;
            part[start..done].fill(0);
        }
        part[done..].copy_from_slice(&source[done..]);
    });
}

/// Zeroes the marked rows.
pub(crate) fn zero_marked(table: &mut [u8], row_bytes: usize, marks: &Marks<'_>) {
    in_tasks(table, row_bytes, |first, part| zero_marked_in(first, part, row_bytes, marks));
}

fn zero_marked_in(first: usize, part: &mut [u8], row_bytes: usize, marks: &Marks<'_>) {
    let marked = marks.within(first..first + part.len() / row_bytes);
    with_row_bytes!(row_bytes => marked.for_each(|row| part[(row - first) * row_bytes..][..row_bytes].fill(0)));
}
