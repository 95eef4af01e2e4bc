//! Moving the elements of one block between strides.

use std::mem::MaybeUninit;
use std::slice::from_raw_parts_mut;

use super::by_word;
use crate::support::cpu::{Writer, prefetch_row};

/// A shorter row is moved faster element by element.
const SHORTEST_RUN: usize = 8;
/// The lines of a transposed input that are fetched ahead.
const LINES_AHEAD: usize = 8;

/// The elements of one operand in one block.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Patch {
    pub(super) first: *mut u8,
    pub(super) strides: [usize; 2],
    pub(super) size: [usize; 2],
}

impl Patch {
    #[inline(always)]
    pub(super) fn dense(first: *mut u8, size: [usize; 2]) -> Self {
        Self { first, strides: [1, size[0]], size }
    }

    #[inline(always)]
    pub(super) fn is_dense(&self) -> bool {
        self.strides[0] == 1 && (self.size[1] == 1 || self.strides[1] == self.size[0])
    }

    /// # Safety
    /// It can be written, and `from` is of its size, can be read, and lies elsewhere.
    #[inline(never)]
    pub(super) unsafe fn copy_from<W: Copy>(self, from: Self) {
        let (to, [to_x, to_y], [width, height]) = (self.first.cast::<W>(), self.strides, self.size);
        let (from, [from_x, from_y]) = (from.first.cast::<W>(), from.strides);
        // SAFETY: each loop reaches the elements of the two patches, and no other.
        unsafe {
            if width < SHORTEST_RUN || (1..from_x).contains(&from_y) {
                for x in 0..width {
                    let (to, from) = (to.add(x * to_x), from.add(x * from_x));
                    if from_y == 1 {
                        prefetch_row(
                            from.wrapping_add(LINES_AHEAD.wrapping_mul(from_x)),
                            height * size_of::<W>(),
                        );
                    }
                    (0..height).for_each(|y| *to.add(y * to_y) = *from.add(y * from_y));
                }
                return;
            }
            for y in 0..height {
                let (to, from) = (to.add(y * to_y), from.add(y * from_y));
                match (to_x, from_x) {
                    (1, 1) => to.copy_from_nonoverlapping(from, width),
                    (1, 0) => from_raw_parts_mut(to.cast(), width).fill(MaybeUninit::new(*from)),
                    _ => (0..width).for_each(|x| *to.add(x * to_x) = *from.add(x * from_x)),
                }
            }
        }
    }

    /// Sets its elements from dense ones.
    ///
    /// # Safety
    /// It can be written, and nothing else uses it while `writer` lives. `from` is of its size, and
    /// is aligned.
    #[inline(always)]
    pub(super) unsafe fn store(self, from: &[u8], element_bytes: usize, writer: &mut Writer<'_>) {
        // SAFETY: each slice is a run of the patch's own elements.
        unsafe {
            if self.is_dense() {
                writer.copy(from_raw_parts_mut(self.first, from.len()), from);
            } else if self.strides[0] == 1 && self.size[0] >= SHORTEST_RUN {
                for (y, row) in from.chunks_exact(self.size[0] * element_bytes).enumerate() {
                    let first = self.first.add(y * self.strides[1] * element_bytes);
                    writer.copy(from_raw_parts_mut(first, row.len()), row);
                }
            } else {
                let from = Self::dense(from.as_ptr().cast_mut(), self.size);
                by_word!(element_bytes, W => self.copy_from::<W>(from));
            }
        }
    }
}
