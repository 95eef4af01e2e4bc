//! Folding one run, which is where the time goes.
//!
//! A few terms at a time are read side by side, a strip of columns at a time. Memory serves several
//! streams faster than one, and a strip's accumulators stay in registers.

use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::Zeroable;
use multiversion::multiversion;

use super::epilogue::{Finish, Start};
use super::fold::Rule;
use super::loader::Terms;
use crate::support::cpu::{CACHE_LINE, Number, prefetch, rows_ahead};

/// The terms that are read side by side.
const BATCH: usize = 8;
/// A full batch of rows this wide keeps memory busy by itself, and fetching more only crowds it.
const WIDE_BYTES: usize = 2048;

/// Folds the terms of `run` onto `start`, over as many columns as `carried` has. The result goes to
/// `finish`, or else stays in `carried`.
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512vl", "x86_64+avx2+f16c"))]
pub(super) fn fold_run<T: Number, R: Rule>(
    terms: Terms<'_, T>,
    run: Range<usize>,
    start: Start<'_, T>,
    carried: &mut [T::Wide],
    finish: Option<Finish<'_, '_, T>>,
) {
    let (mut run, mut start, mut finish) = (run, start, finish);
    let row_bytes = carried.len() * size_of::<T>();
    let least_ahead = rows_ahead(row_bytes);
    loop {
        let len = run.len().min(BATCH);
        let ahead = if len == BATCH && row_bytes >= WIDE_BYTES { 0 } else { least_ahead.max(len) };
        let mut rows = [(&terms.columns[..0], terms.columns.as_ptr()); BATCH];
        for (entry, row) in (run.start..).zip(&mut rows[..len]) {
            let later = (entry + ahead).min(terms.entries.len() - 1);
            *row = (terms.of(entry), terms.of(later).as_ptr());
        }
        run.start += len;
        let finish = finish.take_if(|_| run.is_empty());
        let mut batch = Batch::<T, R> {
            rows: &rows[..len],
            scale: T::wide_of_bits(terms.scale),
            start,
            carried,
            finish,
            done: 0,
            rule: PhantomData,
        };
        batch.fold_strips::<32>();
        batch.fold_strips::<8>();
        batch.fold_strips::<1>();
        if run.is_empty() {
            return;
        }
        start = Start::Carried;
    }
}

struct Batch<'a, 'o, 'w, T: Number, R> {
    /// Each term, and a later one to fetch meanwhile.
    rows: &'a [(&'a [T], *const T)],
    scale: T::Wide,
    start: Start<'a, T>,
    carried: &'a mut [T::Wide],
    finish: Option<Finish<'o, 'w, T>>,
    /// The columns that are folded.
    done: usize,
    rule: PhantomData<R>,
}

impl<T: Number, R: Rule> Batch<'_, '_, '_, T, R> {
    /// Folds as many strips of `N` columns as are left.
    #[inline(always)]
    fn fold_strips<const N: usize>(&mut self) {
        while let Some(carried) = self.carried[self.done..].first_chunk_mut::<N>() {
            let column = self.done;
            let mut so_far = match self.start {
                Start::Zeros => [T::Wide::zeroed(); N],
                Start::Row(row) => T::widen_strip(strip(row, column)),
                Start::Carried => *carried,
            };
            for &(row, later) in self.rows {
                for line in 0..size_of::<[T; N]>().div_ceil(CACHE_LINE) {
                    prefetch(later.wrapping_add(column).wrapping_byte_add(line * CACHE_LINE));
                }
                let next = T::widen_strip::<N>(strip(row, column));
                for lane in 0..N {
                    so_far[lane] =
                        R::next::<T>(so_far[lane], R::scaled::<T>(next[lane], self.scale));
                }
            }
            match &mut self.finish {
                None => *carried = so_far,
                Some(finish) => finish.store(so_far),
            }
            self.done += N;
        }
    }
}

#[inline(always)]
fn strip<T, const N: usize>(row: &[T], column: usize) -> &[T; N] {
    row[column..].first_chunk().expect("a term is as wide as its target")
}
