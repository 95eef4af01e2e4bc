//! One job, a block at a time. An operand that is not contiguous passes through a buffer, so the
//! functions see only slices.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use multiversion::multiversion;

use super::blocks::{BLOCK_BYTES, Block, Blocks};
use super::{arithmetic, by_word};
use crate::elementwise::job::Job;
use crate::support::cpu::{Writer, prefetch_row};

/// A shorter row is moved faster element by element.
const SHORTEST_RUN: usize = 8;
/// The lines of a transposed input that are fetched ahead.
const LINES_AHEAD: usize = 8;

#[repr(align(64))]
struct Buffer(MaybeUninit<[u8; BLOCK_BYTES]>);

/// The elements of one operand in one block.
#[derive(Clone, Copy, PartialEq)]
struct Patch {
    first: *mut u8,
    strides: [usize; 2],
    size: [usize; 2],
}

impl Patch {
    #[inline(always)]
    fn dense(first: *mut u8, size: [usize; 2]) -> Self {
        Self { first, strides: [1, size[0]], size }
    }

    #[inline(always)]
    fn is_dense(&self) -> bool {
        self.strides[0] == 1 && (self.size[1] == 1 || self.strides[1] == self.size[0])
    }

    /// # Safety
    /// It can be written, and `from` is of its size, can be read, and lies elsewhere.
    #[inline(never)]
    unsafe fn copy_from<W: Copy>(self, from: Self) {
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
}

/// # Safety
/// The job's inputs can be read, and its output written by nothing else.
pub(super) unsafe fn run(job: &Job) {
    let blocks = Blocks::new(job.axes, job.from.size().max(job.to.size()));
    // SAFETY: the caller vouches for the memory, and no two blocks share an element of the output.
    blocks.in_tasks(|numbers| unsafe { run_blocks(job, &blocks, numbers) });
}

/// # Safety
/// That of [`run`], for these blocks.
#[multiversion(targets("x86_64+avx2"))]
unsafe fn run_blocks(job: &Job, blocks: &Blocks, numbers: Range<usize>) {
    let mut buffers = [const { Buffer(MaybeUninit::uninit()) }; 3];
    let buffers = buffers.each_mut().map(|buffer| buffer.0.as_mut_ptr().cast::<u8>());
    let (from_size, to_size, mut scalar) = (job.from.size(), job.to.size(), job.scalar.to_le());
    let is_in_place = job.addresses[1] == job.addresses[0];
    let mut writer = Writer::new(if is_in_place { 0 } else { job.axes.count() * to_size });
    // What each input's buffer holds. A broadcast input is often the same for the next block.
    let mut held = [None; 3];
    let mut has_result_buffer = false;

    for Block { origin, size } in blocks.numbered(numbers) {
        let patch = |operand: usize| Patch {
            first: (job.addresses[operand] as *mut u8)
                .wrapping_add(origin[operand] * job.size_of(operand)),
            strides: blocks.strides(operand),
            size,
        };
        let (out, len) = (patch(0), size[0] * size[1]);
        // SAFETY: a buffer holds a block, and is filled before it is borrowed. The output is
        // borrowed beside an input only if that is another tensor, and only in whole runs.
        unsafe {
            let mut contiguous = |operand: usize, patch: Patch| {
                if patch.is_dense() {
                    return from_raw_parts(patch.first, len * from_size);
                }
                if held[operand].replace(patch) != Some(patch) {
                    by_word!(from_size, W => Patch::dense(buffers[operand], size).copy_from::<W>(patch));
                }
                from_raw_parts(buffers[operand], len * from_size)
            };
            let mut result = if job.is_copy() && job.addresses[1] == 0 {
                contiguous(1, Patch { first: (&raw mut scalar).cast(), strides: [0, 0], size })
            } else if job.addresses[1] == 0 {
                &[]
            } else {
                contiguous(1, patch(1))
            };
            if !job.is_copy() {
                let is_direct = out.is_dense() && !is_in_place && !writer.streams();
                if !is_direct && !std::mem::replace(&mut has_result_buffer, true) {
                    buffers[0].write_bytes(0, blocks.size[0] * blocks.size[1] * to_size);
                }
                let second = if job.addresses[2] == 0 { &[] } else { contiguous(2, patch(2)) };
                let made = from_raw_parts_mut(
                    if is_direct { out.first } else { buffers[0] },
                    len * to_size,
                );
                match job.operator {
                    Some(operator) => {
                        arithmetic::apply(operator, job.to, [result, second], job.scalar, made)
                    }
                    None => job.from.cast_bytes(result, job.to, made).expect("the lengths agree"),
                }
                if is_direct {
                    continue;
                }
                result = made;
            }
            if out.is_dense() {
                writer.copy(from_raw_parts_mut(out.first, result.len()), result);
            } else if out.strides[0] == 1 && size[0] >= SHORTEST_RUN {
                for (y, row) in result.chunks_exact(size[0] * to_size).enumerate() {
                    writer.copy(
                        from_raw_parts_mut(out.first.add(y * out.strides[1] * to_size), row.len()),
                        row,
                    );
                }
            } else {
                by_word!(to_size, W => out.copy_from::<W>(Patch::dense(result.as_ptr().cast_mut(), size)));
            }
        }
    }
}
