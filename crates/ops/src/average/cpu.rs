//! `average_accumulates` on the CPU.

use std::ops::Add;
use std::sync::Arc;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};
use multiversion::multiversion;
use rayon::prelude::*;
use scull_memory::run_host_kernel;
use scull_phi::{DType, DeviceContext, Error, Result, TensorView, TensorViewMut};

use super::op::{AverageAccumulatesArgs, AverageAccumulatesListArgs, accesses};
use super::state::Segment;
use super::window::Action;
use super::{Accumulators, AverageWindow, NAME, SUMS};

/// The elements of one task.
const TASK_LEN: usize = 64 << 10;
/// Fewer bytes of sums than this are added faster than threads are woken.
const PARALLEL_BYTES: usize = 1 << 20;
/// f16 values are widened this many at a time, into a buffer that stays in the first cache.
const WIDEN_LEN: usize = 512;

pub(super) fn one_kernel(context: &DeviceContext, args: AverageAccumulatesArgs<'_>) -> Result<()> {
    let segments = Arc::new([Segment::new("param", args.param, 0)?]);
    run(context, segments, args.accumulators, &[args.param], args.window)
}

pub(super) fn list_kernel(
    context: &DeviceContext,
    args: AverageAccumulatesListArgs<'_>,
) -> Result<()> {
    run(
        context,
        Arc::clone(&args.state.segments),
        (&mut args.state.fields).into(),
        args.params,
        args.window,
    )
}

fn run<'a>(
    context: &DeviceContext,
    segments: Arc<[Segment]>,
    fields: Accumulators<TensorViewMut<'a>>,
    params: &[TensorView<'a>],
    window: AverageWindow,
) -> Result<()> {
    run_host_kernel(NAME, context.stream(), accesses(fields, params), move |params, fields| {
        let [sum_1, sum_2, sum_3, accumulates, old_accumulates, updates] = fields else {
            unreachable!("the six fields are the only outputs");
        };
        let counters = [accumulates, old_accumulates, updates].map(|bytes| cast_slice_mut(bytes));
        let actions = advance(counters, window)?;
        let is_large = sum_1.len() >= PARALLEL_BYTES;
        let tasks = tasks(&segments, params, &actions, [sum_1, sum_2, sum_3]);
        if is_large {
            tasks.into_par_iter().for_each(Task::run);
        } else {
            tasks.into_iter().for_each(Task::run);
        }
        Ok(())
    })
}

/// Moves every tensor's counters on by a step, or none of them.
fn advance(counters: [&mut [i64]; 3], window: AverageWindow) -> Result<Vec<Action>> {
    let [accumulates, old_accumulates, updates] = counters;
    let action = |tensor: usize| {
        let overflow = |value: i64| Error::Overflow { op: NAME, position: tensor as u64, value };
        window.next_action(accumulates[tensor], updates[tensor]).map_err(overflow)
    };
    let actions = (0..updates.len()).map(action).collect::<Result<Vec<Action>>>()?;
    for (tensor, action) in actions.iter().enumerate() {
        updates[tensor] += 1;
        accumulates[tensor] += 1;
        if action.restarts {
            old_accumulates[tensor] = std::mem::take(&mut accumulates[tensor]);
        }
    }
    Ok(actions)
}

/// A stretch of one parameter, and of its sums.
struct Task<'a> {
    param_type: DType,
    action: Action,
    param: &'a [u8],
    sums: [&'a mut [u8]; SUMS],
}

fn tasks<'a>(
    segments: &[Segment],
    params: &[&'a [u8]],
    actions: &[Action],
    mut sums: [&'a mut [u8]; SUMS],
) -> Vec<Task<'a>> {
    let mut cut = |bytes: usize| {
        sums.each_mut().map(|rest| rest.split_off_mut(..bytes).expect("validation sized the sums"))
    };
    let (mut tasks, mut done) = (Vec::new(), 0);
    for ((segment, param), &action) in segments.iter().zip(params).zip(actions) {
        let Segment { param_type, sum_type, offset, .. } = *segment;
        cut(offset - done);
        for param in param.chunks(TASK_LEN * param_type.size()) {
            let sums = cut(param.len() / param_type.size() * sum_type.size());
            tasks.push(Task { param_type, action, param, sums });
        }
        done = segment.range().end;
    }
    tasks
}

impl Task<'_> {
    fn run(self) {
        let first = &mut *self.sums[0];
        match self.param_type {
            DType::F16 => add_f16(cast_slice_mut(first), cast_slice(self.param)),
            // bf16 is the top half of an f32, which vectorises where `to_f32` does not.
            DType::BF16 => add(cast_slice_mut(first), cast_slice(self.param), |value: bf16| {
                f32::from_bits(u32::from(value.to_bits()) << 16)
            }),
            DType::F32 => add(cast_slice_mut(first), cast_slice(self.param), |value: f32| value),
            _ => add(cast_slice_mut(first), cast_slice(self.param), |value: f64| value),
        }
        match self.param_type {
            DType::F64 => carry::<f64>(self.sums, self.action),
            _ => carry::<f32>(self.sums, self.action),
        }
    }
}

#[multiversion(targets("x86_64+avx512f+avx512bw", "x86_64+avx2"))]
fn add<P: Copy, S: Copy + Add<Output = S>, W: Fn(P) -> S>(sums: &mut [S], params: &[P], widen: W) {
    for (sum, &param) in sums.iter_mut().zip(params) {
        *sum = *sum + widen(param);
    }
}

fn add_f16(sums: &mut [f32], params: &[f16]) {
    let mut widened = [0.0; WIDEN_LEN];
    for (sums, params) in sums.chunks_mut(WIDEN_LEN).zip(params.chunks(WIDEN_LEN)) {
        let widened = &mut widened[..params.len()];
        params.convert_to_f32_slice(widened);
        add(sums, widened, |value: f32| value);
    }
}

/// The fold and the restart, in that order.
fn carry<S: Pod + Add<Output = S>>(sums: [&mut [u8]; SUMS], action: Action) {
    let [first, second, third] = sums.map(cast_slice_mut::<u8, S>);
    if action.folds {
        add(second, first, |value: S| value);
        first.fill(S::zeroed());
    }
    if action.restarts {
        third.copy_from_slice(first);
        add(third, second, |value: S| value);
        first.fill(S::zeroed());
        second.fill(S::zeroed());
    }
}
