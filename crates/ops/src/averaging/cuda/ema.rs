//! The step of a moving average on a GPU.

use scull_memory::Queue;
use scull_phi::{DeviceContext, Result};
use scull_platform::LaunchConfig;

use super::list::Pass;
use crate::averaging::EMA_NAME;
use crate::averaging::ema::EmaStepArgs;
use crate::support::bindings::average::{BlendArgs, EMA_ADVANCE, EMA_BLEND, EmaAdvanceArgs};

pub(in crate::averaging) fn ema_kernel(
    context: &DeviceContext,
    EmaStepArgs { params, state, decay: settings }: EmaStepArgs<'_>,
) -> Result<()> {
    let mut launch = context.launch(EMA_NAME)?;
    let [averages, copies, num_updates, decay_product, decay] =
        state.buffers.each_mut().map(|buffer| launch.update(buffer));
    let Pass { list, config } =
        state.tables.pass(&mut launch, &state.segments.list, params, copies)?;
    let step_weight = launch.scratch::<f64>(1)?;
    let work = |queue: &mut Queue<'_>| {
        let advance = EmaAdvanceArgs {
            num_updates,
            decay_product,
            decay,
            step_weight,
            has_warm_up: settings.has_warm_up().into(),
            has_bias_correction: settings.has_bias_correction().into(),
            sink: queue.fault_sink()?,
        };
        // SAFETY: validation matched the parameters to the segments, which sized the state, and
        // the tiles cover exactly those. Each waits for the step's weight.
        unsafe {
            queue.launch_typed(EMA_ADVANCE, LaunchConfig::new(1, 1), advance)?;
            queue.launch_typed(
                EMA_BLEND,
                config.with_early_start(true),
                BlendArgs { averages, step_weight, list },
            )
        }
    };
    // SAFETY: the kernels touch only what the launch was given.
    unsafe { launch.submit(work) }
}
