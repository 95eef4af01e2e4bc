//! The step of a moving average on the CPU.

use std::sync::Arc;

use bytemuck::{from_bytes, from_bytes_mut};
use scull_memory::run_host_kernel;
use scull_phi::{DeviceContext, Error, Result};

use super::Real;
use super::list::{Update, for_each_stretch};
use crate::average::EMA_NAME;
use crate::average::ema::{EmaStepArgs, updates};
use crate::average::op::reads;

#[derive(Clone, Copy)]
struct Blend(f32);

impl Update for Blend {
    fn next<S: Real>(self, state: S, value: S) -> S {
        let decay = S::from(self.0);
        // Zero times an infinite state would be NaN.
        if self.0 == 0.0 { value } else { state * decay + value * (S::from(1.0) - decay) }
    }
}

pub(in crate::average) fn ema_kernel(
    context: &DeviceContext,
    EmaStepArgs { params, state, decay: settings }: EmaStepArgs<'_>,
) -> Result<()> {
    let segments = Arc::clone(&state.segments);
    let accesses = updates(&mut state.buffers).into_iter().chain(reads(params));
    run_host_kernel(EMA_NAME, context.stream(), accesses, move |params, outputs| {
        let [averages, copies, num_updates, decay_product, decay] = outputs else {
            unreachable!("the state's allocations are the only outputs");
        };
        let num_updates: &mut i64 = from_bytes_mut(num_updates);
        let decay = settings.after(*num_updates, *from_bytes(decay));
        let overflow = Error::Overflow { op: EMA_NAME, position: 0, value: *num_updates };
        *num_updates = num_updates.checked_add(1).ok_or(overflow)?;
        *from_bytes_mut::<f64>(decay_product) *= f64::from(decay);
        for_each_stretch(&segments.list, params, [averages], copies, |mut stretch| {
            stretch.update(Blend(decay));
        });
        Ok(())
    })
}
