//! An index's positions, sorted by the row that they name.

use bytemuck::{Pod, Zeroable};
use scull_phi::Result;

use super::with_scratch;
use crate::index::Index;

/// The most bits of a row number that one pass sorts by. Its counters fit in the first cache.
const DIGIT_BITS: u32 = 11;
/// Fewer entries than this are compared faster than the counters are cleared.
const RADIX_LEN: usize = 256;

/// A position that names a row. They order by row first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Entry {
    pub(crate) row: u32,
    pub(crate) position: u32,
}

/// Puts the positions that name a row at the front of `entries`, in order, and counts them.
/// `entries` has a place for each position, and rows and positions fit in 32 bits.
pub(crate) fn sort(index: Index<'_>, entries: &mut [Entry]) -> Result<usize> {
    let mut kept = 0;
    for position in 0..index.len() {
        if let Some(row) = index.row(position) {
            entries[kept] = Entry { row: row as u32, position: position as u32 };
            kept += 1;
        }
    }
    let entries = &mut entries[..kept];
    if kept < RADIX_LEN {
        entries.sort_unstable();
    } else if !entries.is_sorted_by_key(|entry| entry.row) {
        let bits = usize::BITS - (index.rows() - 1).leading_zeros();
        with_scratch(kept, |spare| {
            radix_sort(entries, spare, bits);
            Ok(())
        })?;
    }
    Ok(kept)
}

/// Sorts by the low `bits` of the row, and keeps the order of equals.
fn radix_sort(entries: &mut [Entry], spare: &mut [Entry], bits: u32) {
    let passes = bits.div_ceil(DIGIT_BITS);
    let digit_bits = bits.div_ceil(passes);
    let (mut from, mut to) = (entries, spare);
    for pass in 0..passes {
        distribute(from, to, pass * digit_bits, digit_bits);
        (from, to) = (to, from);
    }
    if passes % 2 == 1 {
        to.copy_from_slice(from);
    }
}

fn distribute(from: &[Entry], to: &mut [Entry], shift: u32, bits: u32) {
    let digit = |entry: &Entry| (entry.row >> shift) as usize & ((1 << bits) - 1);
    let next = &mut [0_u32; 1 << DIGIT_BITS][..1 << bits];
    from.iter().for_each(|entry| next[digit(entry)] += 1);
    next.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
    for entry in from {
        let place = &mut next[digit(entry)];
        to[*place as usize] = *entry;
        *place += 1;
    }
}
