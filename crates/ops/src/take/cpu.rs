//! Taking rows on the CPU.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::compiler_fence;

use multiversion::multiversion;
use scull_memory::{Access, run_filling_host_kernel};
use scull_phi::{DeviceContext, Result};

use super::TakeArgs;
use crate::elementwise::in_tuples;
use crate::index::cpu::{IndexFormat, NO_ROW, Reader};
use crate::support::cpu::{
    CACHED_BYTES, Lookahead, Writer, by_row_bytes, cut, in_tasks, prefetch_row,
};

/// The positions whose rows are looked up at once.
const BLOCK: usize = 512;
/// Up to this size a row is a few moves, and a call to `memcpy` would cost more than those.
const SHORT_BYTES: usize = 512;
/// The least that a row costs, in bytes moved.
const LEAST_COST: usize = 16;
const SHORT_ROWS_AHEAD: usize = 16;

pub(super) fn kernel(context: &DeviceContext, args: TakeArgs<'_>) -> Result<()> {
    let TakeArgs { selection, table, out } = args;
    let mut tuples = None;
    let selection = in_tuples(context, selection, &mut tuples)?;
    let (format, rows) = (IndexFormat::of(&selection)?, selection.rule.rows());
    // With nothing to write, a row's bytes need not fit in a `usize`.
    let row_bytes = selection.inner.saturating_mul(table.dtype().size());
    let accesses = [
        Access::read(selection.index.into_bytes()),
        Access::read(table.into_bytes()),
        Access::write(out.into_bytes()),
    ];
    let body = move |inputs: &[&[u8]], outputs: &mut [&mut [u8]]| {
        let index = format.read(inputs[0]);
        let source = Source { bytes: inputs[1], rows, row_bytes };
        if outputs[0].is_empty() {
            return index.check();
        }
        let reader = Reader::new(index);
        take(outputs[0], source, index.len(), &|first, rows| reader.rows_from(first, rows));
        reader.check_after_reading()
    };
    // SAFETY: each position gets its row, or zeros.
    unsafe { run_filling_host_kernel(selection.op, context.stream(), accesses, body) }
}

/// A table to take from: one slab of `rows` rows after another.
#[derive(Clone, Copy)]
pub(crate) struct Source<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) rows: usize,
    pub(crate) row_bytes: usize,
}

/// Fills a list with the rows of the positions from this one on.
type RowsFrom<'a> = &'a (dyn Fn(usize, &mut [usize]) + Sync);

/// `out[slab, k] = source[slab, row of k]` for `k` below `count`, or zeros where that is
/// [`NO_ROW`]. A row is never empty, unless `out` is.
pub(crate) fn take(out: &mut [u8], source: Source<'_>, count: usize, rows_from: RowsFrom<'_>) {
    let (row_bytes, output_bytes) = (source.row_bytes, out.len());
    let is_far = source.bytes.len() > CACHED_BYTES;
    in_tasks(
        out,
        row_bytes,
        row_bytes.max(LEAST_COST) * if is_far { 2 } else { 1 },
        |first, part| {
            take_part(part, first, source, count, output_bytes, rows_from);
        },
    );
}

#[multiversion(targets("x86_64+avx2"))]
fn take_part(
    part: &mut [u8],
    first: usize,
    source: Source<'_>,
    count: usize,
    output_bytes: usize,
    rows_from: RowsFrom<'_>,
) {
    let Source { bytes, rows, row_bytes } = source;
    let (mut rest, mut done, mut block) = (part, first, [0; BLOCK]);
    let (mut writer, mut next) =
        (Writer::new(output_bytes), Lookahead::new(row_bytes, bytes.as_ptr()));
    let is_short = row_bytes <= SHORT_BYTES && !writer.streams_rows_of(row_bytes);
    while !rest.is_empty() {
        let (slab, position) = (done / count, done % count);
        let slab = &bytes[slab * rows * row_bytes..][..rows * row_bytes];
        // The block's last rows are there to be fetched early, and are taken with the next.
        let block = &mut block[..BLOCK.min(count - position)];
        rows_from(position, block);
        let ahead = if position + block.len() < count { next.distance } else { 0 };
        let len = (block.len() - ahead).min(rest.len() / row_bytes);
        let out = cut(&mut rest, len * row_bytes);
        done += len;
        if is_short {
            take_short(out, slab, block, row_bytes);
            continue;
        }
        for (at, out) in out.chunks_exact_mut(row_bytes).enumerate() {
            let later = block.get(at + next.distance).filter(|&&row| row != NO_ROW).unwrap_or(&0);
            next.push(slab.as_ptr().wrapping_add(later * row_bytes));
            match block[at] {
                NO_ROW => writer.zero(out),
                row => writer.copy_and_fetch(out, &slab[row * row_bytes..], &next),
            }
        }
    }
}

#[inline(always)]
fn take_short(out: &mut [u8], slab: &[u8], rows: &[usize], row_bytes: usize) {
    by_row_bytes!(row_bytes,
        narrow => take_in_moves::<0>(out, slab, rows, row_bytes),
        other => match row_bytes {
            ..4 => take_in_moves::<2>(out, slab, rows, row_bytes),
            4..8 => take_in_moves::<4>(out, slab, rows, row_bytes),
            8..16 => take_in_moves::<8>(out, slab, rows, row_bytes),
            16..32 => take_in_moves::<16>(out, slab, rows, row_bytes),
            32..=64 => take_in_moves::<32>(out, slab, rows, row_bytes),
            65.. => take_in_moves::<64>(out, slab, rows, row_bytes),
        }
    );
}

/// Copies each row in moves of `N` bytes, of which the last overlaps the one before. With `N` of 0
/// the row's size is a constant, and so one move.
#[inline(always)]
fn take_in_moves<const N: usize>(out: &mut [u8], slab: &[u8], rows: &[usize], row_bytes: usize) {
    let is_far = slab.len() > CACHED_BYTES && row_bytes > 16;
    for (at, (out, &row)) in out.chunks_exact_mut(row_bytes).zip(rows).enumerate() {
        if is_far && let Some(later) = rows.get(at + SHORT_ROWS_AHEAD) {
            let later = slab.as_ptr().wrapping_add(later.wrapping_mul(row_bytes));
            prefetch_row(later, row_bytes);
        }
        if row == NO_ROW {
            out.fill(0);
            continue;
        }
        let row = &slab[row * row_bytes..][..row_bytes];
        if N == 0 {
            out.copy_from_slice(row);
            continue;
        }
        let last = row_bytes - N;
        out[..N].copy_from_slice(&row[..N]);
        let mut start = N;
        while N == 64 && start < last {
            out[start..][..N].copy_from_slice(&row[start..][..N]);
            start += N;
            // Or the compiler makes the loop a call to `memcpy`.
            compiler_fence(SeqCst);
        }
        out[last..][..N].copy_from_slice(&row[last..][..N]);
    }
}
