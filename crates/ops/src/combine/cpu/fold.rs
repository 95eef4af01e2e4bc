//! Folding each row's contributions in the fixed order.
//!
//! A first pass folds every run but a row's first, so that a hot row keeps all threads busy. The
//! second goes over the table, folds the first runs, and then the totals.

use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::{Zeroable, cast_slice};
use multiversion::multiversion;
use scull_phi::Result;

use super::Job;
use crate::combine::{Fold, RUN};
use crate::rows::{Entry, Number, Part, Untouched, Visit, Walk, in_tasks, with_scratch};

/// The columns that are folded together. Their accumulators stay in the first cache.
const TILE: usize = 1024;

/// How two values become one.
pub(super) trait Step: Sync {
    fn apply<T: Number>(so_far: T::Wide, next: T::Wide) -> T::Wide;
}

pub(super) struct Total;
pub(super) struct Greatest;
pub(super) struct Least;

impl Step for Total {
    #[inline(always)]
    fn apply<T: Number>(so_far: T::Wide, next: T::Wide) -> T::Wide {
        T::add(so_far, next)
    }
}

impl Step for Greatest {
    #[inline(always)]
    fn apply<T: Number>(so_far: T::Wide, next: T::Wide) -> T::Wide {
        if (next > so_far) | (T::is_nan(next) & !T::is_nan(so_far)) { next } else { so_far }
    }
}

impl Step for Least {
    #[inline(always)]
    fn apply<T: Number>(so_far: T::Wide, next: T::Wide) -> T::Wide {
        if (next < so_far) | (T::is_nan(next) & !T::is_nan(so_far)) { next } else { so_far }
    }
}

pub(super) fn fold<T: Number, S: Step>(
    job: Job,
    walk: Walk<'_>,
    values: &[u8],
    table: &mut [u8],
) -> Result<()> {
    let entries = walk.entries;
    let windows = entries.len().div_ceil(RUN);
    let has_later_runs = (0..windows).any(|window| later_run(entries, window).is_some());
    let totals_len = if has_later_runs { job.outer * windows * job.inner } else { 0 };
    let folder =
        Folder::<T, S> { job, walk, values: cast_slice(values), windows, step: PhantomData };
    with_scratch(totals_len, |totals| {
        let run_bytes = RUN * job.inner * size_of::<T>();
        in_tasks(totals, job.inner, run_bytes, |first, part| fold_later_runs(&folder, first, part));
        walk.run(table, &|part| fold_rows(&folder, totals, part));
        Ok(())
    })
}

/// The run that starts in this window of [`RUN`] entries and is not its row's first. Such runs
/// start at least a window apart, so each window has a place for one total.
fn later_run(entries: &[Entry], window: usize) -> Option<Range<usize>> {
    let before = window.checked_sub(1)? * RUN;
    let row = entries[before + RUN].row;
    let is_long = |start: &usize| entries.get(start + RUN).is_some_and(|entry| entry.row == row);
    let is_lower = |entry: &Entry| entry.row < row;
    let row_start = if is_lower(&entries[before]) {
        before + entries[before..before + RUN].partition_point(is_lower)
    } else {
        entries[..before].partition_point(is_lower)
    };
    let start =
        Some(before + row_start % RUN).filter(|&previous| previous >= row_start).filter(is_long)?
            + RUN;
    let run = &entries[start..entries.len().min(start + RUN)];
    Some(start..start + run.partition_point(|entry| entry.row == row))
}

struct Folder<'a, T, S> {
    job: Job,
    walk: Walk<'a>,
    values: &'a [T],
    windows: usize,
    step: PhantomData<S>,
}

#[multiversion(targets("x86_64+avx512f+avx512bw", "x86_64+avx2"))]
fn fold_later_runs<T: Number, S: Step>(
    folder: &Folder<'_, T, S>,
    first: usize,
    totals: &mut [T::Wide],
) {
    for (place, total) in (first..).zip(totals.chunks_exact_mut(folder.job.inner)) {
        let Some(run) = later_run(folder.walk.entries, place % folder.windows) else { continue };
        for (tile, total) in total.chunks_mut(TILE).enumerate() {
            let columns = folder.columns(place / folder.windows, tile * TILE);
            match total {
                [one] => folder.fold_run(std::slice::from_mut(one), columns, run.clone(), false),
                _ => folder.fold_run(total, columns, run.clone(), false),
            }
        }
    }
}

#[multiversion(targets("x86_64+avx512f+avx512bw", "x86_64+avx2"))]
fn fold_rows<T: Number, S: Step>(folder: &Folder<'_, T, S>, totals: &[T::Wide], part: Part<'_>) {
    let mut tile = [T::Wide::zeroed(); TILE];
    part.for_each(
        TILE,
        #[inline(always)]
        |visit: Visit<'_, T>| match visit.out.len() {
            // A constant width keeps the accumulator in a register.
            1 => folder.fold_row(&mut [T::Wide::zeroed()], totals, visit),
            width => folder.fold_row(&mut tile[..width], totals, visit),
        },
    );
}

impl<T: Number, S: Step> Folder<'_, T, S> {
    /// The values from this column of a slab's first position on.
    #[inline(always)]
    fn columns(&self, slab: usize, column: usize) -> &[T] {
        &self.values[slab * self.job.count * self.job.inner + column..]
    }

    #[inline(always)]
    fn fold_run(
        &self,
        so_far: &mut [T::Wide],
        columns: &[T],
        mut run: Range<usize>,
        has_start: bool,
    ) {
        let width = so_far.len();
        let term = |entry: usize| {
            &columns[self.walk.entries[entry].position as usize * self.job.inner..][..width]
        };
        if !has_start {
            widen(so_far, term(run.start));
            run.start += 1;
        }
        for entry in run {
            for (so_far, next) in so_far.iter_mut().zip(term(entry)) {
                *so_far = S::apply::<T>(*so_far, next.widen());
            }
        }
    }

    #[inline(always)]
    fn fold_row(&self, so_far: &mut [T::Wide], totals: &[T::Wide], visit: Visit<'_, T>) {
        let Visit { out, slab, column, offset, entries } = visit;
        let Job { fold, includes_table, inner, .. } = self.job;
        match self.walk.untouched {
            Untouched::Kept if includes_table => widen(so_far, out),
            Untouched::CopiedFrom(base) if includes_table => {
                widen(so_far, &cast_slice::<u8, T>(base)[offset..]);
            }
            _ => so_far.fill(T::Wide::zeroed()),
        }
        let has_start = includes_table || matches!(fold, Fold::Sum | Fold::Mean);
        let first_run = entries.start..entries.end.min(entries.start + RUN);
        self.fold_run(so_far, self.columns(slab, column), first_run, has_start);
        if entries.len() > RUN {
            let totals = &totals[(slab * self.windows + entries.start / RUN) * inner + column..];
            for (nth, so_far) in so_far.chunks_mut(TOTALS_TILE).enumerate() {
                let mut copy = [T::Wide::zeroed(); TOTALS_TILE];
                let copy = &mut copy[..so_far.len()];
                copy.copy_from_slice(so_far);
                let runs = entries.len().div_ceil(RUN);
                fold_totals::<T, S>(copy, &totals[nth * TOTALS_TILE..], inner, 0..runs);
                so_far.copy_from_slice(copy);
            }
        }
        if fold == Fold::Mean {
            let terms = entries.len() + usize::from(includes_table);
            so_far.iter_mut().for_each(|sum| *sum = T::divide(*sum, terms));
        }
        out.iter_mut().zip(so_far).for_each(|(out, wide)| *out = T::narrow(*wide));
    }
}

#[inline(always)]
fn widen<T: Number>(wide: &mut [T::Wide], narrow: &[T]) {
    wide.iter_mut().zip(narrow).for_each(|(wide, narrow)| *wide = narrow.widen());
}

/// The columns whose totals are folded together.
const TOTALS_TILE: usize = 64;

/// Folds the totals of `runs`, which lie `stride` apart. `so_far` holds the first of them.
fn fold_totals<T: Number, S: Step>(
    so_far: &mut [T::Wide],
    totals: &[T::Wide],
    stride: usize,
    runs: Range<usize>,
) {
    // The runs that each term of the last level stands for.
    let span = RUN.pow((runs.len() - 1).max(1).ilog(RUN));
    let group = |start: usize| start..runs.end.min(start + span);
    if span > 1 {
        fold_totals::<T, S>(so_far, totals, stride, group(runs.start));
    }
    let folded = &mut [T::Wide::zeroed(); TOTALS_TILE][..so_far.len()];
    for start in runs.clone().step_by(span).skip(1) {
        let mut term = &totals[start * stride..][..so_far.len()];
        if span > 1 {
            folded.copy_from_slice(term);
            fold_totals::<T, S>(folded, totals, stride, group(start));
            term = folded;
        }
        so_far
            .iter_mut()
            .zip(term)
            .for_each(|(so_far, &next)| *so_far = S::apply::<T>(*so_far, next));
    }
}
