//! The sorted path: the parts together, over a whole table and in the fixed order.
//!
//! A first pass folds every run but a row's first, so that a hot row keeps all threads busy. The
//! second goes over the table, folds the first runs, and then the totals.

use std::marker::PhantomData;

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};

use super::Job;
use super::epilogue::{Finish, Start};
use super::fold::{Rule, TOTALS_TILE, fold_totals};
use super::loader::Terms;
use super::run::fold_run;
use super::segments::later_run;
use crate::combine::Fold;
use crate::index::RUN;
use crate::index::cpu::{Part, Segment, Untouched, Walk};
use crate::support::cpu::{Number, Scratch, Writer, in_tasks};

/// The columns that are folded together. Their accumulators stay in the first cache.
const TILE: usize = 1024;
/// A segment of up to this many elements is folded in less time than a run takes to set up.
const FEW_ELEMENTS: usize = 24;

/// The most memory that the totals of runs can need, in 64-bit words.
pub(super) fn totals_words(job: &Job) -> usize {
    if job.fold == Fold::Last || job.count <= RUN {
        return 0;
    }
    (job.outer * job.count.div_ceil(RUN) * job.inner * job.total_bytes()).div_ceil(size_of::<u64>())
}

pub(super) fn combine<T: Number, R: Rule>(
    job: Job,
    walk: Walk<'_>,
    values: &[u8],
    table: &mut [u8],
    totals: &Scratch<u64>,
) {
    let windows = walk.entries.len().div_ceil(RUN);
    let passes =
        Passes::<T, R> { job, walk, values: cast_slice(values), windows, rule: PhantomData };
    if (0..windows).all(|window| later_run(walk.entries, window).is_none()) {
        return walk.run(table, &|part| passes.fold_rows(&[], part));
    }
    totals.with(|words| {
        let totals = &mut cast_slice_mut(words)[..job.outer * windows * job.inner];
        let run_bytes = RUN * job.inner * size_of::<T>();
        in_tasks(totals, job.inner, run_bytes, |first, part| passes.fold_later_runs(first, part));
        walk.run(table, &|part| passes.fold_rows(totals, part));
    });
}

struct Passes<'a, T, R> {
    job: Job,
    walk: Walk<'a>,
    values: &'a [T],
    windows: usize,
    rule: PhantomData<R>,
}

impl<T: Number, R: Rule> Passes<'_, T, R> {
    fn terms(&self, slab: usize, column: usize) -> Terms<'_, T> {
        let Job { count, inner, scale, .. } = self.job;
        let columns = &self.values[slab * count * inner + column..];
        Terms { entries: self.walk.entries, columns, inner, scale }
    }

    /// `totals` is `[outer, windows, inner]`, from row `first` on.
    fn fold_later_runs(&self, first: usize, totals: &mut [T::Wide]) {
        for (place, total) in (first..).zip(totals.chunks_exact_mut(self.job.inner)) {
            let Some(run) = later_run(self.walk.entries, place % self.windows) else { continue };
            for (tile, total) in total.chunks_mut(TILE).enumerate() {
                let terms = self.terms(place / self.windows, tile * TILE);
                total.fill(R::identity());
                fold_run::<T, R>(terms, run.clone(), Start::Carried, total, None);
            }
        }
    }

    fn fold_rows(&self, totals: &[T::Wide], part: Part<'_>) {
        let mut tile = [T::Wide::zeroed(); TILE];
        part.for_each(TILE, |segment: Segment<'_, T>, writer| {
            if segment.entries.len() * segment.out.len() <= FEW_ELEMENTS {
                return self.fold_few(segment);
            }
            self.fold_row(&mut tile[..segment.out.len()], totals, segment, writer);
        });
    }

    /// One element at a time.
    #[inline(always)]
    fn fold_few(&self, Segment { out, slab, column, offset, entries }: Segment<'_, T>) {
        let Job { fold, includes_table, .. } = self.job;
        let (terms, scale) = (self.terms(slab, column), T::wide_of_bits(self.job.scale));
        for (column, out) in out.iter_mut().enumerate() {
            let start = match self.walk.untouched {
                Untouched::Kept if includes_table => out.widen(),
                Untouched::CopiedFrom(base) if includes_table => {
                    cast_slice::<u8, T>(base)[offset + column].widen()
                }
                _ if includes_table || matches!(fold, Fold::Sum | Fold::Mean) => T::Wide::zeroed(),
                Untouched::Kept | Untouched::Zeroed | Untouched::CopiedFrom(_) => R::identity(),
            };
            let term = |entry| R::scaled::<T>(terms.of(entry)[column].widen(), scale);
            let next = |so_far, entry| R::next::<T>(so_far, term(entry));
            let total = entries.clone().fold(start, next);
            let divisor = self.job.divisor(entries.len());
            *out = T::narrow(divisor.map_or(total, |terms| T::divide(total, terms)));
        }
    }

    fn fold_row<'a>(
        &self,
        carried: &mut [T::Wide],
        totals: &[T::Wide],
        segment: Segment<'a, T>,
        writer: &mut Writer<'a>,
    ) {
        let Segment { out, slab, column, offset, entries } = segment;
        let Job { fold, includes_table, inner, .. } = self.job;
        let terms = self.terms(slab, column);
        let mut run = entries.start..entries.end.min(entries.start + RUN);
        let mut start = match self.walk.untouched {
            Untouched::Kept if includes_table => {
                fold_run::<T, R>(terms, 0..0, Start::Row(out), carried, None);
                Start::Carried
            }
            Untouched::CopiedFrom(base) if includes_table => {
                Start::Row(&cast_slice(base)[offset..])
            }
            _ if includes_table || matches!(fold, Fold::Sum | Fold::Mean) => Start::Zeros,
            Untouched::Kept | Untouched::Zeroed | Untouched::CopiedFrom(_) => {
                run.start += 1;
                Start::Row(terms.of(entries.start))
            }
        };
        if entries.len() > RUN {
            fold_run::<T, R>(terms, run, start, carried, None);
            let totals = &totals[(slab * self.windows + entries.start / RUN) * inner + column..];
            for (tile, carried) in carried.chunks_mut(TOTALS_TILE).enumerate() {
                let runs = 0..entries.len().div_ceil(RUN);
                let total_of = |run: usize| &totals[run * inner + tile * TOTALS_TILE..];
                fold_totals::<T, R>(carried, &total_of, runs);
            }
            (run, start) = (0..0, Start::Carried);
        }
        let divisor = self.job.divisor(entries.len());
        fold_run::<T, R>(terms, run, start, carried, Some(Finish { out, writer, divisor }));
    }
}
