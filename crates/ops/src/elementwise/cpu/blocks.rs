//! Cutting the elements into blocks that fit the first cache, and sharing those among threads.

use std::ops::Range;

use rayon::prelude::*;

use crate::elementwise::axes::{Axes, Axis, Offsets};
use crate::support::cpu::task_bytes;

/// No block has more bytes in any operand.
pub(super) const BLOCK_BYTES: usize = 16 << 10;
/// The side of a tile, in elements.
const TILE_SIDE: usize = 64;
/// A row this long is a block by itself, so that it need not be moved to be contiguous.
const LONG_ROW_BYTES: usize = 1024;
/// A block of fewer elements costs more to set up than to do.
const FEW_ELEMENTS: usize = 128;

/// Some neighbouring places along the first two axes.
#[derive(Clone, Copy)]
pub(super) struct Block {
    pub(super) origin: Offsets,
    /// Along the first axis, and along the second.
    pub(super) size: [usize; 2],
}

pub(super) struct Blocks {
    axes: Axes,
    /// The first two axes.
    pub(super) sides: [Axis; 2],
    /// That of a block that no edge cuts short.
    pub(super) size: [usize; 2],
    element_bytes: usize,
}

impl Blocks {
    /// `element_bytes` is that of the widest operand.
    pub(super) fn new(mut axes: Axes, element_bytes: usize) -> Self {
        let (is_tiled, room) = (axes.arrange_for_tiles(), BLOCK_BYTES / element_bytes);
        if axes.len() > 2 && axes[0].len * axes[1].len < FEW_ELEMENTS {
            let longest = (1..axes.len()).max_by_key(|&at| axes[at].len).unwrap_or(1);
            axes[1..=longest].rotate_right(1);
        }
        let sides = [axes[0], axes.get(1).copied().unwrap_or(Axis::UNIT)];
        let width = sides[0].len.min(if is_tiled { TILE_SIDE } else { room });
        let is_long = !is_tiled && width * element_bytes >= LONG_ROW_BYTES;
        let height = if is_long { 1 } else { sides[1].len.min(room / width) };
        Self { axes, sides, size: [width, height], element_bytes }
    }

    /// The strides of an operand along a block's two sides.
    #[inline(always)]
    pub(super) fn strides(&self, operand: usize) -> [usize; 2] {
        self.sides.map(|side| side.strides[operand])
    }

    fn counts(&self) -> [usize; 2] {
        [0, 1].map(|side| self.sides[side].len.div_ceil(self.size[side]))
    }

    /// Calls `task` with ranges of block numbers that together cover them all.
    pub(super) fn in_tasks(&self, task: impl Fn(Range<usize>) + Sync) {
        let [across, down] = self.counts();
        let count = across * down * (self.axes.count() / self.sides[0].len / self.sides[1].len);
        let Some(bytes) = task_bytes(self.axes.count().saturating_mul(2 * self.element_bytes))
        else {
            return task(0..count);
        };
        let each = bytes.div_ceil(self.size[0] * self.size[1] * self.element_bytes);
        let tasks = (0..count.div_ceil(each)).into_par_iter();
        tasks.for_each(|number| task(number * each..count.min((number + 1) * each)));
    }

    #[inline(always)]
    pub(super) fn numbered(&self, numbers: Range<usize>) -> impl Iterator<Item = Block> {
        let ([across, down], [x, y]) = (self.counts(), self.sides);
        numbers.map(move |number| {
            let (column, band) = (number % across * self.size[0], number / across);
            let row = band % down * self.size[1];
            Block {
                origin: x.advance(y.advance(self.axes.locate(band / down, 2), row), column),
                size: [self.size[0].min(x.len - column), self.size[1].min(y.len - row)],
            }
        })
    }
}
