//! The CPU's row movers. A row is never empty.

use super::{Marks, in_tasks};

const CACHE_LINE: usize = 64;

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

/// A table to take from: one slab of `rows` rows after another.
#[derive(Clone, Copy)]
pub(crate) struct Source<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) rows: usize,
    pub(crate) row_bytes: usize,
}

/// `out[slab, k] = source[slab, row_at(k)]` for `k` below `count`, or zeros where that is `None`.
pub(crate) fn take(
    out: &mut [u8],
    source: Source<'_>,
    count: usize,
    row_at: impl Fn(usize) -> Option<usize> + Copy + Sync,
) {
    let Source { bytes, rows, row_bytes } = source;
    in_tasks(out, row_bytes, row_bytes, |first, mut part| {
        let (mut slab, mut start) = (first / count, first % count);
        while !part.is_empty() {
            let (out, rest) = part.split_at_mut(part.len().min((count - start) * row_bytes));
            let source = &bytes[slab * rows * row_bytes..];
            with_row_bytes!(row_bytes => for (position, out) in (start..).zip(out.chunks_exact_mut(row_bytes)) {
                match row_at(position) {
                    Some(row) => out.copy_from_slice(&source[row * row_bytes..][..row_bytes]),
                    None => out.fill(0),
                }
            });
            (part, slab, start) = (rest, slab + 1, 0);
        }
    });
}

/// `out = source` with the marked rows zeroed.
pub(crate) fn copy_unmarked(out: &mut [u8], source: &[u8], row_bytes: usize, marks: &Marks<'_>) {
    in_tasks(out, row_bytes, row_bytes, |first, part| {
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
    in_tasks(table, row_bytes, row_bytes, |first, part| {
        zero_marked_in(first, part, row_bytes, marks)
    });
}

fn zero_marked_in(first: usize, part: &mut [u8], row_bytes: usize, marks: &Marks<'_>) {
    let marked = marks.within(first..first + part.len() / row_bytes);
    with_row_bytes!(row_bytes => marked.for_each(|row| part[(row - first) * row_bytes..][..row_bytes].fill(0)));
}
