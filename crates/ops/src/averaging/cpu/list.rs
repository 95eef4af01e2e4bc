//! One pass over every tensor of a list and its state.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};
use multiversion::multiversion;
use num_traits::AsPrimitive;
use rayon::prelude::*;
use scull_memory::host_threads;

use super::{PARALLEL_BYTES, TASK_LEN};
use crate::averaging::segments::Segment;
use crate::support::cpu::Number;
use crate::support::elements::Numeric;

/// f16 values are widened this many at a time, into a buffer that stays in the first cache.
const WIDEN_LEN: usize = 512;

/// A stretch of one averaged tensor, and of its `N` sums.
pub(super) struct Stretch<'a, const N: usize> {
    pub(super) tensor: usize,
    pub(super) averaged: Numeric,
    param: &'a [u8],
    pub(super) sums: [&'a mut [u8]; N],
}

enum Task<'a, const N: usize> {
    Average(Stretch<'a, N>),
    Copy(&'a mut [u8], &'a [u8]),
}

/// Hands out the parts of some allocations from front to back.
struct Cutter<'a, const N: usize> {
    rest: [&'a mut [u8]; N],
    done: usize,
}

impl<'a, const N: usize> Cutter<'a, N> {
    fn cut(&mut self, offset: usize, bytes: usize) -> [&'a mut [u8]; N] {
        let padding = offset - self.done;
        self.done = offset + bytes;
        self.rest.each_mut().map(|rest| {
            &mut rest.split_off_mut(..padding + bytes).expect("validation sized it")[padding..]
        })
    }
}

/// Copies the tensors that are copied, and calls `average` on each stretch of the others.
pub(super) fn for_each_stretch<'a, const N: usize>(
    segments: &[Segment],
    params: &[&'a [u8]],
    sums: [&'a mut [u8]; N],
    copies: &'a mut [u8],
    average: impl Fn(Stretch<'a, N>) + Sync,
) {
    let is_large = sums[0].len() + copies.len() >= PARALLEL_BYTES && host_threads() > 1;
    let (mut sums, mut copies) =
        (Cutter { rest: sums, done: 0 }, Cutter { rest: [copies], done: 0 });
    let mut tasks = Vec::new();
    for (tensor, (segment, param)) in segments.iter().zip(params).enumerate() {
        let (param_type, state_size) = (segment.param_type, segment.state_type().size());
        for (number, param) in param.chunks(TASK_LEN * param_type.size()).enumerate() {
            let offset = segment.offset + number * TASK_LEN * state_size;
            let bytes = param.len() / param_type.size() * state_size;
            tasks.push(match segment.averaged {
                Some(averaged) => Task::Average(Stretch {
                    tensor,
                    averaged,
                    param,
                    sums: sums.cut(offset, bytes),
                }),
                None => {
                    let [copy] = copies.cut(offset, bytes);
                    Task::Copy(copy, param)
                }
            });
        }
    }
    let run = |task: Task<'a, N>| match task {
        Task::Average(stretch) => average(stretch),
        Task::Copy(copy, param) => copy.copy_from_slice(param),
    };
    if is_large { tasks.into_par_iter().for_each(run) } else { tasks.into_iter().for_each(run) }
}

/// How a value enters a state of type `S`.
pub(super) trait Update<S>: Copy {
    fn next(self, state: S, value: S) -> S;
}

impl<const N: usize> Stretch<'_, N> {
    /// Brings the parameter into the first sum.
    pub(super) fn update<R: Update<f32> + Update<f64>>(&mut self, rule: R) {
        let update = match self.averaged {
            Numeric::U8 => update_integer::<u8, R>,
            Numeric::U16 => update_integer::<u16, R>,
            Numeric::U32 => update_integer::<u32, R>,
            Numeric::U64 => update_integer::<u64, R>,
            Numeric::I8 => update_integer::<i8, R>,
            Numeric::I16 => update_integer::<i16, R>,
            Numeric::I32 => update_integer::<i32, R>,
            Numeric::I64 => update_integer::<i64, R>,
            Numeric::F16 => update_f16::<R>,
            Numeric::BF16 => update_float::<bf16, R>,
            Numeric::F32 => update_float::<f32, R>,
            Numeric::F64 => update_float::<f64, R>,
        };
        update(self.sums[0], self.param, rule);
    }
}

#[multiversion(targets("x86_64+avx512f+avx512bw", "x86_64+avx2"))]
pub(super) fn update<P: Number, R: Update<P::Wide>>(states: &mut [P::Wide], params: &[P], rule: R) {
    for (state, &param) in states.iter_mut().zip(params) {
        *state = rule.next(*state, param.widen());
    }
}

fn update_float<P: Number, R: Update<P::Wide>>(states: &mut [u8], params: &[u8], rule: R) {
    update::<P, R>(cast_slice_mut(states), cast_slice(params), rule);
}

fn update_f16<R: Update<f32>>(states: &mut [u8], params: &[u8], rule: R) {
    let (states, params) = (cast_slice_mut::<_, f32>(states), cast_slice::<_, f16>(params));
    let mut widened = [0.0; WIDEN_LEN];
    for (states, params) in states.chunks_mut(WIDEN_LEN).zip(params.chunks(WIDEN_LEN)) {
        let widened = &mut widened[..params.len()];
        params.convert_to_f32_slice(widened);
        update::<f32, R>(states, widened, rule);
    }
}

fn update_integer<P: Pod + AsPrimitive<f64>, R: Update<f64>>(
    states: &mut [u8],
    params: &[u8],
    rule: R,
) {
    for (state, param) in cast_slice_mut(states).iter_mut().zip(cast_slice::<_, P>(params)) {
        *state = rule.next(*state, param.as_());
    }
}
