//! `average_accumulates` on a GPU.

use scull_memory::Queue;
use scull_phi::{DeviceContext, Launch, Result, TensorViewMut};
use scull_platform::LaunchConfig;

use super::list::{Pass, countable};
use crate::averaging::op::{AverageAccumulatesArgs, AverageAccumulatesListArgs};
use crate::averaging::window::FOLD_PERIOD;
use crate::averaging::{Accumulators, AverageWindow, LIST_NAME, NAME};
use crate::support::bindings::average::{
    self, ADVANCE_THREADS, AVERAGE_ADVANCE, AVERAGE_SUM, AdvanceArgs, SumArgs,
};

const _: () = assert!(average::FOLD_PERIOD == FOLD_PERIOD);

pub(in crate::averaging) fn one_kernel(
    context: &DeviceContext,
    args: AverageAccumulatesArgs<'_>,
) -> Result<()> {
    let mut launch = context.launch(NAME)?;
    let pass = Pass::over_one(&mut launch, args.param)?;
    step(launch, args.accumulators, 1, pass, args.window)
}

pub(in crate::averaging) fn list_kernel(
    context: &DeviceContext,
    AverageAccumulatesListArgs { params, state, window }: AverageAccumulatesListArgs<'_>,
) -> Result<()> {
    if params.is_empty() {
        return Ok(());
    }
    let mut launch = context.launch(LIST_NAME)?;
    let copies = launch.update(&mut state.copies);
    let pass = state.tables.pass(&mut launch, &state.segments.list, params, copies)?;
    step(launch, (&mut state.fields).into(), countable(params.len())?, pass, window)
}

fn step<'a>(
    mut launch: Launch<'a>,
    fields: Accumulators<TensorViewMut<'a>>,
    tensors: u32,
    Pass { list, config }: Pass,
    window: AverageWindow,
) -> Result<()> {
    let [sums @ .., num_accumulates, old_num_accumulates, num_updates] =
        <[_; 6]>::from(fields).map(|field| launch.update(field));
    let actions = launch.scratch::<u32>(tensors as usize)?;
    let work = |queue: &mut Queue<'_>| {
        let advance = AdvanceArgs {
            num_accumulates,
            old_num_accumulates,
            num_updates,
            actions,
            min_window: window.min(),
            max_window: window.max(),
            rate: window.rate(),
            tensors,
            sink: queue.fault_sink()?,
        };
        // SAFETY: validation matched the counters, sums and parameters to the segments, and the
        // tiles cover exactly those. Each waits for its action.
        unsafe {
            queue.launch_typed(AVERAGE_ADVANCE, LaunchConfig::new(1, ADVANCE_THREADS), advance)?;
            queue.launch_typed(
                AVERAGE_SUM,
                config.with_early_start(true),
                SumArgs { sums, actions, list },
            )
        }
    };
    // SAFETY: the kernels touch only what the launch was given.
    unsafe { launch.submit(work) }
}
