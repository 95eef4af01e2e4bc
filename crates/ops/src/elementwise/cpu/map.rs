//! One job, a block at a time. An operand that is not contiguous passes through a buffer, so the
//! functions see only slices.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use multiversion::multiversion;

use super::arithmetic::{self, Call};
use super::blocks::{BLOCK_BYTES, Block, Blocks};
use super::by_word;
use super::patch::Patch;
use crate::elementwise::axes::OPERANDS;
use crate::elementwise::job::Job;
use crate::support::cpu::{Writer, prefetch_row};

/// The elements of a streamed cast that are converted at once, and how far ahead it fetches.
const CAST_STRIP: usize = 256;
const CAST_BYTES_AHEAD: usize = 4096;

#[repr(align(64))]
struct Buffers(
    #[expect(dead_code, reason = "it is used through a pointer")] [[u8; BLOCK_BYTES]; OPERANDS],
);

/// # Safety
/// The job's inputs can be read, and its output written by nothing else.
pub(super) unsafe fn run(job: &Job) {
    let blocks = Blocks::new(job.axes, job.from.size().max(job.to.size()));
    // SAFETY: the caller vouches for the memory, and no two blocks share an element of the output.
    blocks.in_tasks(|numbers| unsafe { run_blocks(job, &blocks, numbers) });
}

/// Where the blocks of an input are made contiguous.
struct Staging {
    buffer: *mut u8,
    /// What it holds. A broadcast input is often the same for the next block.
    held: Option<Patch>,
}

impl Staging {
    /// # Safety
    /// The buffer holds a block, and the patch is no larger. It can be read, and does not change meanwhile.
    #[inline(always)]
    unsafe fn contiguous(&mut self, patch: Patch, element_bytes: usize) -> &[u8] {
        let own = Patch::dense(self.buffer, patch.size);
        // SAFETY: a dense patch has no gaps, and the buffer is filled before it is borrowed.
        unsafe {
            if !patch.is_dense() && self.held.replace(patch) != Some(patch) {
                by_word!(element_bytes, W => own.copy_from::<W>(patch));
            }
            let first = if patch.is_dense() { patch.first } else { own.first };
            from_raw_parts(first, patch.size[0] * patch.size[1] * element_bytes)
        }
    }
}

/// # Safety
/// That of [`run`], for these blocks.
#[multiversion(targets("x86_64+avx2"))]
unsafe fn run_blocks(job: &Job, blocks: &Blocks, numbers: Range<usize>) {
    let mut buffers = MaybeUninit::<Buffers>::uninit();
    let (aside, mut is_aside_zeroed) = (buffers.as_mut_ptr().cast::<u8>(), false);
    let mut stagings =
        [1, 2].map(|input| Staging { buffer: aside.wrapping_add(input * BLOCK_BYTES), held: None });
    let (to_size, mut scalar) = (job.to.size(), job.scalar.to_le());
    let (is_in_place, scalar) = (job.addresses[1] == job.addresses[0], (&raw mut scalar).cast());
    let mut writer = Writer::new(if is_in_place { 0 } else { job.axes.count() * to_size });

    for Block { origin, size } in blocks.numbered(numbers) {
        let patch = |operand: usize| match job.addresses[operand] {
            0 => Patch { first: scalar, strides: [0, 0], size },
            address => Patch {
                first: (address as *mut u8).wrapping_add(origin[operand] * job.size_of(operand)),
                strides: blocks.strides(operand),
                size,
            },
        };
        let (out, bytes) = (patch(0), size[0] * size[1] * to_size);
        // SAFETY: the caller vouches for the operands. The output is borrowed only where it has no
        // gaps, and beside an input only if that is another tensor.
        unsafe {
            let mut inputs = [&[][..]; 2];
            for (operand, staging) in (1..).zip(&mut stagings) {
                let is_output = operand == 1 && is_in_place && out.is_dense();
                if job.addresses[operand] != 0 && !is_output || operand == 1 && job.is_copy() {
                    inputs[operand - 1] = staging.contiguous(patch(operand), job.from.size());
                }
            }
            if job.is_copy() {
                out.store(inputs[0], to_size, &mut writer);
            } else if out.is_dense() {
                compute(job, inputs, from_raw_parts_mut(out.first, bytes), &mut writer);
            } else {
                if !std::mem::replace(&mut is_aside_zeroed, true) {
                    aside.write_bytes(0, blocks.size[0] * blocks.size[1] * to_size);
                }
                compute(job, inputs, from_raw_parts_mut(aside, bytes), &mut Writer::new(0));
                out.store(from_raw_parts(aside, bytes), to_size, &mut writer);
            }
        }
    }
}

fn compute<'o>(job: &Job, inputs: [&[u8]; 2], out: &'o mut [u8], writer: &mut Writer<'o>) {
    match job.operator {
        Some(operator) => arithmetic::apply(
            operator,
            job.to,
            Call {
                inputs,
                updates_out: inputs[0].is_empty() && job.addresses[1] != 0,
                scalar: job.scalar,
                out,
                writer,
            },
        ),
        None => convert(job, inputs[0], out, writer),
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn convert<'o>(job: &Job, input: &[u8], out: &'o mut [u8], writer: &mut Writer<'o>) {
    let cast = |input, out: &mut [u8]| {
        job.from.cast_bytes(input, job.to, out).expect("the lengths agree");
    };
    let [input_bytes, out_bytes] = [job.from, job.to].map(|dtype| CAST_STRIP * dtype.size());
    if !writer.streams_rows_of(out_bytes) {
        return cast(input, out);
    }
    let mut strip = [0; CAST_STRIP * size_of::<u64>()];
    for (input, out) in input.chunks(input_bytes).zip(out.chunks_mut(out_bytes)) {
        prefetch_row(input.as_ptr().wrapping_add(CAST_BYTES_AHEAD), input.len());
        cast(input, &mut strip[..out.len()]);
        writer.copy(out, &strip);
    }
}
