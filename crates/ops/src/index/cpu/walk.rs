//! A walk over the rows of a table that sorted entries name, shared out among threads.

use std::ops::Range;

use bytemuck::{Pod, cast_slice_mut};
use multiversion::multiversion;

use super::Entry;
use crate::support::cpu::{PAGE, Writer, cut, prefetch, task_bytes};

/// The least that a row or an entry costs, in bytes moved.
const LEAST_COST: usize = 32;
/// How far ahead the rows of a table that changes in place are fetched.
const ENTRIES_AHEAD: usize = 16;

/// What becomes of a row that no entry names.
#[derive(Clone, Copy)]
pub(crate) enum Untouched<'a> {
    Kept,
    Zeroed,
    CopiedFrom(&'a [u8]),
}

/// A table `[outer, rows, inner]` with at least one element, and the entries that name its rows.
#[derive(Clone, Copy)]
pub(crate) struct Walk<'a> {
    pub(crate) entries: &'a [Entry],
    pub(crate) untouched: Untouched<'a>,
    pub(crate) outer: usize,
    pub(crate) rows: usize,
    pub(crate) inner: usize,
    pub(crate) element_bytes: usize,
}

/// One thread's stretch of the table: whole slabs, whole rows of a slab, or columns of a row.
pub(crate) struct Part<'a> {
    walk: &'a Walk<'a>,
    out: &'a mut [u8],
    slabs: Range<usize>,
    rows: Range<usize>,
    columns: Range<usize>,
    entries: Range<usize>,
}

/// Some columns of a row that has entries, and the range of those entries.
pub(crate) struct Segment<'a, T> {
    pub(crate) out: &'a mut [T],
    /// The place along `outer`.
    pub(crate) slab: usize,
    /// The first column.
    pub(crate) column: usize,
    /// The number of the first element in the whole table.
    pub(crate) offset: usize,
    pub(crate) entries: Range<usize>,
}

impl Walk<'_> {
    /// Calls `task` on parts that cover `table`.
    pub(crate) fn run(&self, table: &mut [u8], task: &(dyn Fn(Part<'_>) + Sync)) {
        let (slabs, rows, columns) = (0..self.outer, 0..self.rows, 0..self.inner);
        let entries = 0..self.entries.len();
        let whole = Part { walk: self, out: table, slabs, rows, columns, entries };
        match task_bytes(whole.cost()) {
            Some(bytes) => whole.share(bytes, task),
            None => task(whole),
        }
    }
}

fn halves(range: &Range<usize>) -> [Range<usize>; 2] {
    let middle = range.start.midpoint(range.end);
    [range.start..middle, middle..range.end]
}

impl<'a> Part<'a> {
    fn row_bytes(&self) -> usize {
        self.columns.len() * self.walk.element_bytes
    }

    fn cost(&self) -> usize {
        let terms = self.slabs.len().saturating_mul(self.entries.len());
        let filled =
            if matches!(self.walk.untouched, Untouched::Kept) { 0 } else { self.out.len() };
        terms.saturating_mul(self.row_bytes().max(LEAST_COST)).saturating_add(filled)
    }

    fn share(self, task_bytes: usize, task: &(dyn Fn(Part<'_>) + Sync)) {
        let is_one_row = self.slabs.len() == 1 && self.rows.len() == 1;
        if self.cost() <= task_bytes || is_one_row && self.row_bytes() <= PAGE {
            return task(self);
        }
        let [first, second] = self.split();
        rayon::join(|| first.share(task_bytes, task), || second.share(task_bytes, task));
    }

    fn split(self) -> [Self; 2] {
        let Self { walk, out, slabs, rows, columns, entries } = self;
        let [mut first, mut second] = [(); 2].map(|()| Self {
            walk,
            out: &mut [],
            slabs: slabs.clone(),
            rows: rows.clone(),
            columns: columns.clone(),
            entries: entries.clone(),
        });
        if slabs.len() > 1 {
            [first.slabs, second.slabs] = halves(&slabs);
        } else if rows.len() > 1 {
            [first.rows, second.rows] = halves(&rows);
            let is_in_first = |entry: &Entry| (entry.row as usize) < first.rows.end;
            let middle = entries.start + walk.entries[entries].partition_point(is_in_first);
            (first.entries.end, second.entries.start) = (middle, middle);
        } else {
            [first.columns, second.columns] = halves(&columns);
        }
        let first_bytes = first.slabs.len() * first.rows.len() * first.row_bytes();
        (first.out, second.out) = out.split_at_mut(first_bytes);
        [first, second]
    }

    /// Fills the untouched rows, and calls `work` on the others, at most `tile` columns at a time.
    #[inline(always)]
    pub(crate) fn for_each<T: Pod>(
        self,
        tile: usize,
        mut work: impl FnMut(Segment<'a, T>, &mut Writer<'a>),
    ) {
        let Self { walk, out, slabs, rows, columns, entries } = self;
        let is_in_place = matches!(walk.untouched, Untouched::Kept);
        if is_in_place && entries.is_empty() {
            return;
        }
        let table_bytes = walk.outer * walk.rows * walk.inner * size_of::<T>();
        let mut writer = Writer::new(if is_in_place { 0 } else { table_bytes });
        let mut rest = cast_slice_mut::<u8, T>(out);
        // The number of the first element of `rest` in the whole table.
        let mut offset = (slabs.start * walk.rows + rows.start) * walk.inner + columns.start;
        for slab in slabs {
            let mut next = entries.start;
            while next < entries.end {
                let row = walk.entries[next].row;
                let same = next..next + leading(&walk.entries[next..entries.end], row);
                let start = (slab * walk.rows + row as usize) * walk.inner + columns.start;
                if is_in_place && let Some(later) = walk.entries.get(next + ENTRIES_AHEAD) {
                    let later = start + (later.row - row) as usize * walk.inner;
                    prefetch(rest.as_ptr().wrapping_add(later - offset));
                }
                let gap = cast_slice_mut(cut(&mut rest, start - offset));
                if !is_in_place && !gap.is_empty() {
                    fill(gap, offset * size_of::<T>(), walk.untouched, &mut writer);
                }
                (offset, next) = (start, same.end);
                let mut column = columns.start;
                while column < columns.end {
                    let len = tile.min(columns.end - column);
                    let (out, entries) = (cut(&mut rest, len), same.clone());
                    work(Segment { out, slab, column, offset, entries }, &mut writer);
                    (column, offset) = (column + len, offset + len);
                }
            }
        }
        fill(cast_slice_mut(rest), offset * size_of::<T>(), walk.untouched, &mut writer);
    }
}

/// `gap` is untouched, and `offset` bytes into the table.
#[multiversion(targets("x86_64+avx2"))]
pub(crate) fn fill<'a>(
    gap: &'a mut [u8],
    offset: usize,
    untouched: Untouched<'_>,
    writer: &mut Writer<'a>,
) {
    match untouched {
        Untouched::Kept => {}
        Untouched::Zeroed => writer.zero(gap),
        Untouched::CopiedFrom(base) => writer.copy(gap, &base[offset..]),
    }
}

/// How many of the sorted `entries` name `row`, which the first does.
#[inline(always)]
fn leading(entries: &[Entry], row: u32) -> usize {
    const NEAR: usize = 64;
    let near = entries.iter().take(NEAR).position(|entry| entry.row != row);
    near.unwrap_or_else(|| entries.partition_point(|entry| entry.row == row))
}
