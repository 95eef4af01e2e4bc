//! Reading an average on the CPU.

use bytemuck::{Pod, cast_slice, cast_slice_mut, from_bytes};
use half::{bf16, f16};
use rayon::prelude::*;
use scull_memory::{Access, run_host_kernel};
use scull_phi::{DType, DeviceContext, Result};

use super::{Real, TASK_LEN, with_integer};
use crate::average::read::{READ_NAME, ReadAverageArgs};

pub(in crate::average) fn read_kernel(
    context: &DeviceContext,
    ReadAverageArgs { reading, is_copied, out }: ReadAverageArgs<'_>,
) -> Result<()> {
    let (dtype, is_decayed) = (out.dtype(), reading.is_decayed());
    let accesses = reading.reads().chain([Access::update(out.into_bytes())]);
    run_host_kernel(READ_NAME, context.stream(), accesses, move |inputs, outputs| {
        let (sums, weights) = inputs.split_at(if is_decayed { 1 } else { 3 });
        // Each is rounded once, from the exact weight.
        let (single, double) = if is_decayed {
            let weight = 1.0 - from_bytes::<f64>(weights[0]);
            (weight as f32, weight)
        } else {
            let steps = from_bytes::<i64>(weights[0]).wrapping_add(*from_bytes(weights[1]));
            (steps as f32, steps as f64)
        };
        let out = &mut *outputs[0];
        match dtype {
            _ if double <= 0.0 => {}
            _ if is_copied => out.copy_from_slice(sums[0]),
            DType::F16 => divide(out, sums, single, f16::from_f32),
            DType::BF16 => divide(out, sums, single, bf16::from_f32),
            DType::F32 => divide(out, sums, single, |value| value),
            DType::F64 => divide(out, sums, double, |value| value),
            integer => with_integer!(integer, T => {
                divide(out, sums, double, |value| value.round_ties_even() as T)
            }),
        }
        Ok(())
    })
}

fn divide<S: Real + Sync, T: Pod + Send>(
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
    if out.len() > TASK_LEN {
        out.par_chunks_mut(TASK_LEN).enumerate().for_each(run);
    } else if !out.is_empty() {
        run((0, out));
    }
}
