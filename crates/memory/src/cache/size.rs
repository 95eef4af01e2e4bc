//! How requests are rounded.

use scull_platform::backend::ALIGNMENT;

/// Drivers map memory in pages of this size.
pub(super) const PAGE: usize = 2 << 20;

/// Smaller blocks have segments of their own, so that one of them cannot pin a large segment.
pub(super) fn is_small(bytes: usize) -> bool {
    bytes < PAGE / 8
}

/// Sixteen classes to a doubling, so at most a sixteenth is wasted, and never more than a page.
#[inline]
pub(super) fn class_of(bytes: usize) -> Option<usize> {
    let step = ((1_usize << bytes.checked_ilog2()?) / 16).clamp(ALIGNMENT, PAGE);
    Some(bytes.checked_add(step - 1)? & !(step - 1))
}

/// The segment to get for a block. It grows with the cache, since free blocks merge only within
/// one segment.
pub(super) fn segment_for(block: usize, reserved: usize) -> usize {
    let wanted = if is_small(block) { block } else { block.max(reserved / 16) };
    wanted.checked_next_multiple_of(PAGE).unwrap_or(block)
}
