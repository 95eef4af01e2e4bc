//! A lookup: the launches of `kernels/tables/lookup.cu`, after that of `stage.cu` for pinned
//! tables.

use bytemuck::Zeroable;
use scull_memory::Queue;
use scull_phi::{DeviceContext, Launch, Result};
use scull_platform::{LaunchConfig, TypedKernel};

use super::plan::sorted_at;
use super::sums::{Sharing, Work, is_aligned, kernel_of};
use crate::support::bindings::directory::{Directory, Homes, Plan};
use crate::support::bindings::lookup as device;
use crate::support::bindings::stage::{self, StageArgs};
use crate::support::cuda::{Divider, Unit, blocks_for, clear, grid};
use crate::tables::LookupPlan;
use crate::tables::op::LookupArgs;
use crate::tables::plan::{Part, RECORD_WORDS};

/// On each multiprocessor. They have far more loads in flight than the bus can serve.
const STAGE_BLOCKS: usize = 16;
/// The bags that a team takes. With more, the teams that have long ones end late.
const SHARE: usize = 2;

pub(in crate::tables) fn look_up(context: &DeviceContext, args: LookupArgs<'_>) -> Result<()> {
    let LookupArgs { set, directory, plan, weights, out } = args;
    let mut launch = context.launch(set.op)?;
    let [device, pinned] = weights.map(|weights| launch.read(weights));
    let (bags, runs) =
        (set.slots * plan.size.batch, plan.parts().range(Part::Runs).len() / RECORD_WORDS);
    // An empty batch has a block too, which reports a bad offset.
    let work = Work {
        segments: bags.max(1),
        runs,
        totals: runs,
        columns: set.usual_width(),
        share: SHARE,
        most_blocks: [device::LOOKUP_RUN_BLOCKS as usize, usize::MAX],
    };
    let sharing = Sharing::new(&mut launch, set, &work)?;
    let mut arguments = device::LookupArgs {
        directory: Directory::of(&mut launch, set, directory),
        plan: Plan::of(&mut launch, plan),
        sums: sharing.sums,
        weights: Homes { device, pinned },
        bags: bags as u32,
        out: launch.write(out),
        ..Zeroable::zeroed()
    };
    let staging = stage(&mut launch, plan, &mut arguments)?;
    let (float, is_aligned) = (set.float(), is_aligned(set, &[device, arguments.out]));
    let kernels = [
        kernel_of!(device LOOKUP RUNS, float, is_aligned),
        kernel_of!(device LOOKUP SHORT, float, is_aligned),
    ];
    let work = |queue: &mut Queue<'_>| {
        arguments.sink = queue.fault_sink()?;
        // SAFETY: validation gave the tensors the sizes of the set and the plan, whose keys are
        // checked.
        unsafe {
            if let Some((kernel, config, arguments)) = staging {
                queue.launch_typed(kernel, config, arguments)?;
            }
            clear(queue, [(sharing.sums.arrivals, runs), (0, 0)])?;
            sharing.run(queue, kernels, arguments)
        }
    };
    // SAFETY: the launch has all of their memory, and the bags cover the output.
    unsafe { launch.submit(work) }
}

/// The launch that stages the pinned rows, if there can be any. `lookup` then reads those.
fn stage<'a>(
    launch: &mut Launch<'a>,
    plan: &'a LookupPlan,
    lookup: &mut device::LookupArgs,
) -> Result<Option<(TypedKernel<StageArgs>, LaunchConfig, StageArgs)>> {
    let (set, positions) = (&plan.set, plan.size.positions);
    let rows = positions.min(set.pinned_keys);
    if rows == 0 {
        return Ok(None);
    }
    let sorted = plan.sorted.as_ref().expect("a plan of pinned tables is sorted when it is made");
    let widths =
        set.tables.iter().filter(|table| table.spec.is_pinned).map(|table| table.spec.width);
    let (size, pitch) = (set.dtype.size(), widths.clone().max().unwrap_or(0));
    let all_widths = widths.fold(0, |bits, width| bits | width);
    let (kernel, unit) = match Unit::widest(all_widths * size, &[lookup.weights.pinned]) {
        Unit::U8 | Unit::U16 => (stage::STAGE_2, Unit::U16),
        Unit::U32 | Unit::U64 => (stage::STAGE_4, Unit::U32),
        Unit::Vector => (stage::STAGE_16, Unit::Vector),
    };
    let units = unit.count_in(pitch * size);
    let arguments = StageArgs {
        directory: lookup.directory,
        sorted: sorted_at(launch.read(sorted), plan),
        keys: lookup.plan.keys,
        staged_keys: launch.scratch::<u32>(positions)?,
        weights: lookup.weights.pinned,
        staged: launch.scratch::<u8>(rows * pitch * size)?,
        pitch: Divider::new(units),
        element_bytes: size as u32,
        positions: positions as u32,
    };
    (lookup.plan.keys, lookup.weights.pinned) = (arguments.staged_keys, arguments.staged);
    lookup.staged_pitch = pitch as u32;
    let most = STAGE_BLOCKS * launch.stream().device().info()?.multiprocessors() as usize;
    Ok(Some((kernel, grid(set.op, blocks_for(positions.max(rows * units)).min(most))?, arguments)))
}
