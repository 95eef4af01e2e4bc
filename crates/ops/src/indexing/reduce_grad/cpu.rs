//! The gradients of a reduction on the CPU, a row of the table at a time.

use bytemuck::{cast_slice, cast_slice_mut};
use half::{bf16, f16};
use multiversion::multiversion;
use scull_memory::{Access, run_filling_host_kernel};
use scull_phi::{DeviceContext, Result};

use super::ReduceGradArgs;
use crate::combine::Fold;
use crate::index::cpu::IndexFormat;
use crate::index::cpu::{Part, Segment, Sorter, Untouched, Walk, plan_access};
use crate::support::cpu::{Number, SharedOutput};
use crate::support::elements::Float;

/// The columns that are handed out together.
const TILE: usize = 1024;

#[derive(Clone, Copy)]
struct Job {
    fold: Fold,
    includes_table: bool,
    count: usize,
}

pub(crate) fn kernel(context: &DeviceContext, args: ReduceGradArgs<'_>) -> Result<()> {
    let ReduceGradArgs { selection, fold, includes_table, .. } = args;
    let job = Job { fold, includes_table, count: selection.count };
    let (outer, rows, inner) = (selection.outer, selection.rule.rows(), selection.inner);
    let (format, dtype) = (IndexFormat::of(&selection)?, args.out_grad.dtype());
    let run = match args.float()? {
        Float::F16 => run::<f16>,
        Float::BF16 => run::<bf16>,
        Float::F32 => run::<f32>,
        Float::F64 => run::<f64>,
    };
    let sorter = Sorter::for_selection(&selection, selection.table_len() > 0)?;
    let reads = [selection.index, args.x, args.values.unwrap_or(args.x), args.out, args.out_grad];
    let accesses = (reads.map(|input| Access::read(input.into_bytes())).into_iter())
        .chain([args.x_grad, args.values_grad].map(|output| Access::write(output.into_bytes())))
        .chain(plan_access(&selection));

    let body = move |inputs: &[&[u8]], outputs: &mut [&mut [u8]]| {
        let (&[index, x, values, out, out_grad, ref plan @ ..], [x_grad, values_grad]) =
            (inputs, outputs)
        else {
            unreachable!("there are five inputs and two outputs");
        };
        let index = format.read(index);
        if x_grad.is_empty() {
            values_grad.fill(0);
            return index.check();
        }
        sorter.with_sorted(index, plan.first().copied(), |entries, _| {
            if entries.len() < job.count {
                values_grad.fill(0);
            }
            let untouched = Untouched::CopiedFrom(out_grad);
            let walk = Walk { entries, untouched, outer, rows, inner, element_bytes: dtype.size() };
            run(job, walk, [x, values, out, out_grad], x_grad, values_grad);
        })
    };
    // SAFETY: the walk writes every row of `x_grad`, and a position's gradient is either written or
    // zeroed beforehand.
    unsafe { run_filling_host_kernel(selection.op, context.stream(), accesses, body) }
}

fn run<T: Number>(
    job: Job,
    walk: Walk<'_>,
    inputs: [&[u8]; 4],
    x_grad: &mut [u8],
    values_grad: &mut [u8],
) {
    let [x, values, out, out_grad] = inputs.map(cast_slice::<u8, T>);
    let values_grad = SharedOutput::new(cast_slice_mut(values_grad));
    let backward = Backward { job, walk, x, values, out, out_grad, values_grad };
    walk.run(x_grad, &|part| backward_rows(&backward, part));
}

struct Backward<'a, T> {
    job: Job,
    walk: Walk<'a>,
    x: &'a [T],
    values: &'a [T],
    out: &'a [T],
    out_grad: &'a [T],
    values_grad: SharedOutput<'a, T>,
}

#[multiversion(targets("x86_64+avx512f+avx512bw", "x86_64+avx2"))]
fn backward_rows<T: Number>(backward: &Backward<'_, T>, part: Part<'_>) {
    let mut left = [T::zeroed(); TILE];
    part.for_each(
        TILE,
        #[inline(always)]
        |segment: Segment<'_, T>, _| backward.backward_row(&mut left[..segment.out.len()], segment),
    );
}

impl<T: Number> Backward<'_, T> {
    /// `due` holds what the next term gets: a mean's share, or the gradient until a term has won.
    #[inline(always)]
    fn backward_row(&self, due: &mut [T], segment: Segment<'_, T>) {
        let Segment { out: x_grad, slab, column, offset, entries } = segment;
        let (Job { fold, includes_table, count }, width) = (self.job, due.len());
        due.copy_from_slice(&self.out_grad[offset..][..width]);
        if fold == Fold::Mean {
            let terms = entries.len() + usize::from(includes_table);
            due.iter_mut().for_each(|due| *due = T::narrow(T::divide(due.widen(), terms)));
        }
        let out = &self.out[offset..][..width];
        match fold {
            _ if !includes_table => x_grad.fill(T::zeroed()),
            Fold::Sum | Fold::Mean | Fold::Last => x_grad.copy_from_slice(due),
            Fold::Max | Fold::Min => pass_to_winner(x_grad, due, &self.x[offset..], out),
        }
        let last = entries.end - 1;
        for (at, entry) in entries.clone().zip(&self.walk.entries[entries]) {
            let start = (slab * count + entry.position as usize) * self.walk.inner + column;
            // SAFETY: a position has one entry, and the walk visits each slab and column of an
            // entry's row once.
            let grad = unsafe { self.values_grad.stretch(start, width) };
            match fold {
                Fold::Last if at < last => grad.fill(T::zeroed()),
                Fold::Sum | Fold::Mean | Fold::Last => grad.copy_from_slice(due),
                Fold::Max | Fold::Min => pass_to_winner(grad, due, &self.values[start..], out),
            }
        }
    }
}

#[inline(always)]
fn pass_to_winner<T: Number>(grad: &mut [T], due: &mut [T], term: &[T], out: &[T]) {
    for ((grad, due), (term, out)) in grad.iter_mut().zip(due).zip(term.iter().zip(out)) {
        let (term, out) = (term.widen(), out.widen());
        let wins = (term == out) | (T::is_nan(term) & T::is_nan(out));
        (*grad, *due) = if wins { (*due, T::zeroed()) } else { (T::zeroed(), *due) };
    }
}
