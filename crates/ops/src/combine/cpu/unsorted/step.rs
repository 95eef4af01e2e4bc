//! Folding a block of positions into their rows, which is where the time goes.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::compiler_fence;

use multiversion::multiversion;

use super::part::BLOCK;
use crate::combine::cpu::fold::Rule;
use crate::support::cpu::{CACHED_BYTES, Number, prefetch_row};

const ROWS_AHEAD: usize = 12;

/// Some neighbouring rows of one slab.
pub(super) struct Lines<'a, T: Number> {
    pub(super) first_row: usize,
    /// Whether nearly all the positions that it is given name one of them.
    pub(super) owns_most: bool,
    pub(super) inner: usize,
    pub(super) scale: T::Wide,
    pub(super) accumulators: &'a mut [T::Wide],
    /// Empty if nothing needs them.
    pub(super) counts: &'a mut [u8],
    /// Takes the number of one of these lines, and the total of the run that it has just filled.
    pub(super) end_run: &'a dyn Fn(usize, &[T::Wide]),
}

impl<T: Number> Lines<'_, T> {
    /// Sets those that are among `rows`.
    pub(super) fn restart(&mut self, rows: &[usize], start: T::Wide) {
        let len = self.accumulators.len() / self.inner;
        for line in
            rows.iter().map(|row| row.wrapping_sub(self.first_row)).filter(|&line| line < len)
        {
            self.accumulators[line * self.inner..][..self.inner].fill(start);
        }
    }
}

/// Folds the term of each of `rows` that is among `lines`. `terms` starts with that of the first.
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512vl", "x86_64+avx2+f16c"))]
pub(super) fn fold_block<T: Number, R: Rule>(
    lines: &mut Lines<'_, T>,
    rows: &[usize],
    terms: &[T],
) {
    // A constant width leaves a few instructions for each position.
    match lines.inner {
        1 if lines.owns_most => fold_in_order::<T, R>(lines, rows, terms, 1),
        2 if lines.owns_most => fold_in_order::<T, R>(lines, rows, terms, 2),
        3 if lines.owns_most => fold_in_order::<T, R>(lines, rows, terms, 3),
        4 if lines.owns_most => fold_in_order::<T, R>(lines, rows, terms, 4),
        1 => fold_own::<T, R>(lines, rows, terms, 1),
        inner => fold_own::<T, R>(lines, rows, terms, inner),
    }
}

#[inline(always)]
fn fold_in_order<T: Number, R: Rule>(
    lines: &mut Lines<'_, T>,
    rows: &[usize],
    terms: &[T],
    inner: usize,
) {
    let Lines { first_row, scale, end_run, .. } = *lines;
    let (accumulators, counts) = (&mut *lines.accumulators, &mut *lines.counts);
    let bound = accumulators.len() / inner;
    for (row, term) in rows.iter().zip(terms.chunks_exact(inner)) {
        let line = row.wrapping_sub(first_row);
        if line < bound {
            let held = &mut accumulators[line * inner..][..inner];
            fold_term::<T, R>(held, term, scale);
            count_term(counts, line, held, R::identity(), end_run);
        }
    }
}

/// Which positions are another thread's cannot be foreseen, so it first drops them with no branch.
#[inline(always)]
fn fold_own<T: Number, R: Rule>(
    lines: &mut Lines<'_, T>,
    rows: &[usize],
    terms: &[T],
    inner: usize,
) {
    let Lines { first_row, scale, end_run, .. } = *lines;
    let (accumulators, counts) = (&mut *lines.accumulators, &mut *lines.counts);
    let (mut own, mut len, bound) = ([0_u16; BLOCK], 0, accumulators.len() / inner);
    for (position, row) in rows.iter().enumerate() {
        own[len % BLOCK] = position as u16;
        len += usize::from(row.wrapping_sub(first_row) < bound);
    }
    let (own, is_far) = (&own[..len], size_of_val(accumulators) > CACHED_BYTES);
    let skips_terms = len < rows.len();
    for (at, &position) in own.iter().enumerate() {
        if let Some(later) = own.get(at + ROWS_AHEAD).copied().map(usize::from) {
            if is_far {
                let held = accumulators.as_ptr().wrapping_add((rows[later] - first_row) * inner);
                prefetch_row(held, inner * size_of::<T::Wide>());
            }
            if skips_terms {
                prefetch_row(terms.as_ptr().wrapping_add(later * inner), inner * size_of::<T>());
            }
        }
        let (position, line) = (usize::from(position), rows[usize::from(position)] - first_row);
        let held = &mut accumulators[line * inner..][..inner];
        fold_term::<T, R>(held, &terms[position * inner..][..inner], scale);
        count_term(counts, line, held, R::identity(), end_run);
    }
}

/// If the term fills a run, the next starts from `identity`.
#[inline(always)]
fn count_term<W: Copy>(
    counts: &mut [u8],
    line: usize,
    held: &mut [W],
    identity: W,
    end_run: &dyn Fn(usize, &[W]),
) {
    if let Some(count) = counts.get_mut(line) {
        *count = count.wrapping_add(1);
        if *count == 0 {
            end(line, held, identity, end_run);
        }
    }
}

#[cold]
fn end<W: Copy>(line: usize, held: &mut [W], identity: W, end_run: &dyn Fn(usize, &[W])) {
    end_run(line, held);
    held.fill(identity);
}

#[inline(always)]
fn fold_term<T: Number, R: Rule>(held: &mut [T::Wide], term: &[T], scale: T::Wide) {
    let mut rest = (held, term);
    while fold_strip::<T, R, 16>(&mut rest, scale) {
        // Or the compiler vectorises across strips, with gathers, which is ten times slower.
        compiler_fence(SeqCst);
    }
    if !rest.0.is_empty() {
        fold_strip::<T, R, 8>(&mut rest, scale);
        fold_strip::<T, R, 4>(&mut rest, scale);
        fold_strip::<T, R, 2>(&mut rest, scale);
        fold_strip::<T, R, 1>(&mut rest, scale);
    }
}

/// Folds and cuts off the next `N` columns, if there are as many.
#[inline(always)]
fn fold_strip<T: Number, R: Rule, const N: usize>(
    rest: &mut (&mut [T::Wide], &[T]),
    scale: T::Wide,
) -> bool {
    let Some((term, later_terms)) = rest.1.split_first_chunk::<N>() else { return false };
    let Some((held, later)) = std::mem::take(&mut rest.0).split_first_chunk_mut::<N>() else {
        return false;
    };
    let (mut so_far, next) = (*held, T::widen_strip(term));
    for lane in 0..N {
        so_far[lane] = R::next::<T>(so_far[lane], R::scaled::<T>(next[lane], scale));
    }
    (*held, *rest) = (so_far, (later, later_terms));
    true
}
