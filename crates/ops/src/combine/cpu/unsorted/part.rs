//! One thread's lines of the table. A line is one row of one slab.

use bytemuck::{Zeroable, cast_slice_mut};

use super::step::{Lines, fold_block};
use crate::combine::Fold;
use crate::combine::cpu::Job;
use crate::combine::cpu::fold::Rule;
use crate::index::cpu::{Reader, Untouched, fill};
use crate::support::cpu::{CACHE_LINE, CACHED_BYTES, Number, Writer, threads_for};

/// The positions whose rows are looked up at once.
pub(super) const BLOCK: usize = 512;

/// The counts that are looked at together.
const GROUP: usize = u64::BITS as usize;

/// What all parts fold.
pub(super) struct Pass<'a, T: Number> {
    pub(super) job: Job,
    pub(super) index: &'a Reader<'a>,
    pub(super) values: &'a [T],
    pub(super) untouched: Untouched<'a>,
    /// Takes a line of the whole table, and the total of the run that it has just filled.
    pub(super) end_run: &'a (dyn Fn(usize, &[T::Wide]) + Sync),
}

pub(super) struct Part<'a, T: Number> {
    pub(super) first_line: usize,
    pub(super) out: &'a mut [T],
    /// Empty if `out` holds the accumulators itself.
    pub(super) wide: &'a mut [T::Wide],
    /// The terms in each line's latest run. Empty if nothing needs them.
    pub(super) counts: &'a mut [u8],
}

impl<T: Number> Part<'_, T> {
    /// Calls `task` on parts that cover this one, which is the whole table.
    pub(super) fn share(&mut self, job: &Job, task: &(dyn Fn(&mut Part<'_, T>) + Sync)) {
        let filled = if job.is_in_place { 0 } else { size_of_val(self.out) };
        let folded = job.outer * job.count * job.row_bytes().max(CACHE_LINE / 4);
        let threads = threads_for(folded + filled);
        // Every part of a slab reads the whole index, which is most of the work if rows are narrow
        // and in the cache. With the narrowest, two parts would only just make up for that.
        let is_slab_costly = job.has_groups
            || job.row_bytes() >= CACHE_LINE
            || (job.inner > 4 || threads > 2) && job.rows * job.row_bytes() > CACHED_BYTES
            || filled > 2 * folded;
        let most = if is_slab_costly { job.outer * job.rows } else { job.outer };
        self.split(job.inner, threads.min(most), task);
    }

    fn split(&mut self, inner: usize, parts: usize, task: &(dyn Fn(&mut Part<'_, T>) + Sync)) {
        fn halves<E>(elements: &mut [E], middle: usize) -> (&mut [E], &mut [E]) {
            elements.split_at_mut(middle.min(elements.len()))
        }
        if parts == 1 {
            return task(self);
        }
        let lines = self.out.len() / inner / parts * (parts / 2);
        let (out, wide) = (halves(self.out, lines * inner), halves(self.wide, lines * inner));
        let (counts, first_line) = (halves(self.counts, lines), self.first_line);
        let mut first = Part { first_line, out: out.0, wide: wide.0, counts: counts.0 };
        let mut second =
            Part { first_line: first_line + lines, out: out.1, wide: wide.1, counts: counts.1 };
        rayon::join(
            || first.split(inner, parts / 2, task),
            || second.split(inner, parts - parts / 2, task),
        );
    }

    /// With the counts.
    pub(super) fn accumulators(&mut self) -> (&mut [T::Wide], &mut [u8]) {
        (if self.wide.is_empty() { cast_slice_mut(self.out) } else { self.wide }, self.counts)
    }

    /// Writes the lines as if untouched, and then folds their terms.
    pub(super) fn fold<R: Rule>(&mut self, pass: &Pass<'_, T>) {
        let Pass { job, index, values, untouched, end_run } = *pass;
        let Job { rows, count, inner, .. } = job;
        let (offset, table_bytes) =
            (self.first_line * job.row_bytes(), job.outer * rows * job.row_bytes());
        fill(cast_slice_mut(self.out), offset, untouched, &mut Writer::new(table_bytes));
        let restart = self.begin::<R>(pass);

        let (mut line, mut block) = (self.first_line, [0; BLOCK]);
        let (mut accumulators, mut counts) = self.accumulators();
        while !accumulators.is_empty() {
            let (slab, first_row) = (line / rows, line % rows);
            let len = (rows - first_row).min(accumulators.len() / inner);
            let mut lines = Lines::<T> {
                first_row,
                owns_most: len == rows || job.has_groups,
                inner,
                scale: T::wide_of_bits(job.scale),
                accumulators: accumulators.split_off_mut(..len * inner).unwrap_or_default(),
                counts: counts.split_off_mut(..len).unwrap_or_default(),
                end_run: &move |nth, total| end_run(line + nth, total),
            };
            let mut for_each_block = |work: &mut dyn FnMut(usize, &[usize])| {
                let positions = index.index.positions_for(first_row..first_row + len);
                for first in positions.clone().step_by(BLOCK) {
                    let block = &mut block[..BLOCK.min(positions.end - first)];
                    index.rows_from(first, block);
                    work(first, block);
                }
            };
            if let Some(start) = restart {
                for_each_block(&mut |_, block| lines.restart(block, start));
            }
            for_each_block(&mut |first, block| {
                fold_block::<T, R>(&mut lines, block, &values[(slab * count + first) * inner..]);
            });
            line += len;
        }
    }

    /// Sets the accumulators. Where they are the table itself, an untouched line must stay as it
    /// is, so it may leave a starting value for only the lines that the index names.
    fn begin<R: Rule>(&mut self, pass: &Pass<'_, T>) -> Option<T::Wide> {
        let start = match pass.job.fold {
            _ if pass.job.includes_table => {
                self.wide.iter_mut().zip(&*self.out).for_each(|(wide, own)| *wide = own.widen());
                return None;
            }
            Fold::Last => return None,
            Fold::Sum | Fold::Mean if matches!(pass.untouched, Untouched::Zeroed) => return None,
            Fold::Sum | Fold::Mean => T::Wide::zeroed(),
            Fold::Max | Fold::Min => R::identity(),
        };
        self.wide.fill(start);
        self.wide.is_empty().then_some(start)
    }

    /// Turns the total of each line that has a count into its result.
    pub(super) fn finish(&mut self, job: &Job) {
        // A constant width leaves a few instructions for each line.
        match job.inner {
            1 => self.finish_named(&Job { inner: 1, ..*job }),
            _ => self.finish_named(job),
        }
    }

    #[inline(always)]
    fn finish_named(&mut self, job: &Job) {
        for first in (0..self.counts.len()).step_by(GROUP) {
            // As bits, since a branch on each count could not be foreseen.
            let mut named = non_zero_bits(&self.counts[first..]);
            while named != 0 {
                let line = first + named.trailing_zeros() as usize;
                self.finish_line(job, line, self.counts[line].into());
                named &= named - 1;
            }
        }
    }

    #[inline(always)]
    pub(super) fn finish_line(&mut self, job: &Job, line: usize, terms: usize) {
        let columns = line * job.inner..(line + 1) * job.inner;
        if let Some(terms) = job.divisor(terms) {
            let sums = &mut self.accumulators().0[columns.clone()];
            sums.iter_mut().for_each(|sum| *sum = T::divide(*sum, terms));
        }
        if let Some(totals) = self.wide.get(columns.clone()) {
            let results = self.out[columns].iter_mut().zip(totals);
            results.for_each(|(result, &total)| *result = T::narrow(total));
        }
    }
}

/// A bit for each of the first [`GROUP`] counts, which is set unless the count is zero.
#[inline(always)]
fn non_zero_bits(counts: &[u8]) -> u64 {
    // A product with this moves the lowest bit of each byte into the top byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    let Some(group) = counts.first_chunk::<GROUP>() else {
        return counts.iter().rfold(0, |bits, &count| bits << 1 | u64::from(count > 0));
    };
    let flags = group.map(|count| count.min(1));
    let words = flags.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
    words.rfold(0, |bits, word| bits << 8 | word.wrapping_mul(GATHER) >> 56)
}
