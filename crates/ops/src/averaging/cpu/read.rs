//! Reading an average on the CPU.

use bytemuck::{Pod, cast_slice, cast_slice_mut, from_bytes};
use half::{bf16, f16};
use num_traits::{AsPrimitive, Float};
use rayon::prelude::*;
use scull_memory::{host_threads, run_host_kernel};
use scull_phi::{DeviceContext, Result};

use super::TASK_LEN;
use crate::averaging::read::{READ_NAME, Read};
use crate::support::cpu::Number;
use crate::support::elements::Numeric;

/// What a kernel keeps of a [`Read`] until it runs.
#[derive(Clone, Copy)]
struct Job {
    /// `None` for a copy.
    averaged: Option<Numeric>,
    is_decayed: bool,
}

pub(in crate::averaging) fn read_kernel(
    context: &DeviceContext,
    reads: Vec<Read<'_>>,
) -> Result<()> {
    let job = |read: &Read<'_>| {
        Ok(Job { averaged: read.segment()?.averaged, is_decayed: read.reading.is_decayed() })
    };
    let jobs = reads.iter().map(job).collect::<Result<Vec<Job>>>()?;
    let accesses = reads.into_iter().flat_map(Read::into_accesses);
    run_host_kernel(READ_NAME, context.stream(), accesses, move |mut inputs, outputs| {
        for (job, out) in jobs.iter().zip(outputs) {
            let (own, rest) = inputs.split_at(if job.is_decayed { 2 } else { 5 });
            job.run(own, out);
            inputs = rest;
        }
        Ok(())
    })
}

impl Job {
    fn run(self, inputs: &[&[u8]], out: &mut [u8]) {
        let (sums, weights) = inputs.split_at(if self.is_decayed { 1 } else { 3 });
        let weight = match self.is_decayed {
            true => (*from_bytes::<f64>(weights[0]) < 1.0).into(),
            false => from_bytes::<i64>(weights[0]).wrapping_add(*from_bytes(weights[1])),
        };
        let divide = match self.averaged {
            _ if weight <= 0 => return,
            None => return out.copy_from_slice(sums[0]),
            Some(Numeric::U8) => into_integer::<u8>,
            Some(Numeric::U16) => into_integer::<u16>,
            Some(Numeric::U32) => into_integer::<u32>,
            Some(Numeric::U64) => into_integer::<u64>,
            Some(Numeric::I8) => into_integer::<i8>,
            Some(Numeric::I16) => into_integer::<i16>,
            Some(Numeric::I32) => into_integer::<i32>,
            Some(Numeric::I64) => into_integer::<i64>,
            Some(Numeric::F16) => into_float::<f16>,
            Some(Numeric::BF16) => into_float::<bf16>,
            Some(Numeric::F32) => into_float::<f32>,
            Some(Numeric::F64) => into_float::<f64>,
        };
        divide(out, sums, weight);
    }
}

/// The weight is rounded once, from the exact number.
fn into_float<T: Number<Wide: Float>>(out: &mut [u8], sums: &[&[u8]], weight: i64)
where
    i64: AsPrimitive<T::Wide>,
{
    divide(out, sums, weight.as_(), T::narrow);
}

fn into_integer<T: Pod + Send>(out: &mut [u8], sums: &[&[u8]], weight: i64)
where
    f64: AsPrimitive<T>,
{
    divide::<f64, T>(out, sums, weight as f64, |value| value.round_ties_even().as_());
}

fn divide<S: Float + Pod + Sync, T: Pod + Send>(
    out: &mut [u8],
    sums: &[&[u8]],
    weight: S,
    narrow: impl Fn(S) -> T + Sync,
) {
    let run = |(number, out): (usize, &mut [T])| {
        let sum = |which: usize| cast_slice::<u8, S>(sums[which])[number * TASK_LEN..].iter();
        if sums.len() == 1 {
            out.iter_mut().zip(sum(0)).for_each(|(out, &sum)| *out = narrow(sum / weight));
            return;
        }
        for (out, ((&first, &second), &third)) in out.iter_mut().zip(sum(0).zip(sum(1)).zip(sum(2)))
        {
            *out = narrow((first + second + third) / weight);
        }
    };
    let out = cast_slice_mut::<u8, T>(out);
    if out.len() > TASK_LEN && host_threads() > 1 {
        out.par_chunks_mut(TASK_LEN).enumerate().for_each(run);
    } else if !out.is_empty() {
        run((0, out));
    }
}
