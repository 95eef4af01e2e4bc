//! How requests are rounded.

use scull_platform::backend::ALIGNMENT;

/// Drivers map memory in pages of this size.
pub(super) const PAGE: usize = 2 << 20;
/// The largest segment for medium blocks.
pub(super) const MEDIUM_SEGMENT: usize = 8 * PAGE;
/// A live block keeps its whole segment from being given back, so the segment should be at most
/// this many times its size.
const MOST_SEGMENT_RATIO: usize = 12;

/// Each tier has segments of its own, so that a small block cannot pin or divide a large one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
// A whole word: an `Option<Block>` moves the padding after a byte in pieces that stall the loads.
#[repr(usize)]
pub(super) enum Tier {
    Small,
    Medium,
    Large,
}

impl Tier {
    pub(super) const ALL: [Self; 3] = [Self::Small, Self::Medium, Self::Large];

    pub(super) fn of(bytes: usize) -> Self {
        match bytes {
            _ if bytes < PAGE / 8 => Self::Small,
            _ if bytes < PAGE * 2 => Self::Medium,
            _ => Self::Large,
        }
    }
}

/// Sixteen classes to a doubling, so at most a sixteenth is wasted, and less of a large block.
#[inline]
pub(super) fn class_of(bytes: usize) -> Option<usize> {
    let step = ((1_usize << bytes.checked_ilog2()?) / 16).clamp(ALIGNMENT, PAGE / 8);
    Some(bytes.checked_add(step - 1)? & !(step - 1))
}

/// The largest segment that a block should lie in.
pub(super) fn largest_segment_for(block: usize) -> usize {
    block.saturating_mul(MOST_SEGMENT_RATIO).max(MEDIUM_SEGMENT)
}

/// The segment to get for a block. It grows with the cache, as far as there is `room`, since free
/// blocks merge only within one segment.
pub(super) fn segment_for(block: usize, reserved: usize, room: usize) -> usize {
    let wanted = match Tier::of(block) {
        Tier::Small => 0,
        Tier::Medium => (reserved / 32).min(MEDIUM_SEGMENT),
        Tier::Large => (reserved / 4).min(largest_segment_for(block)),
    };
    wanted.min(room).max(block).checked_next_multiple_of(PAGE).unwrap_or(block)
}
