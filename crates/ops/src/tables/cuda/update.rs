//! An update: the launches of `kernels/tables/update.cu`.

use bytemuck::Zeroable;
use scull_memory::Queue;
use scull_phi::{DeviceContext, Result};
use scull_platform::TypedKernel;

use super::plan::sorted_at;
use super::sums::{Sharing, Work, is_aligned, kernel_of};
use crate::index::cuda::levels;
use crate::support::bindings::directory::{Directory, Homes, Plan};
use crate::support::bindings::rules::{Hyperparameters, UpdateRule};
use crate::support::bindings::small_batch::WIDEST_SMALL;
use crate::support::bindings::update::{self as device, BeginArgs, DivideArgs, STEP_BYTES};
use crate::support::cuda::{blocks_for, grid};
use crate::support::elements::Float;
use crate::tables::op::UpdateArgs;
use crate::tables::optimizer::Rule;
use crate::tables::{Optimizer, TablePooling};

/// The rows that a team takes at a time. Those of all running teams must fit in the L2 cache.
const SHARE: usize = 8;
/// Of the blocks for short segments. The host does not know how many rows a batch names, and a block
/// that finds none still takes time.
const MOST_WAVES: usize = 8;
/// The positions of a batch that takes one launch.
const MOST_SMALL: usize = 1 << 15;

pub(in crate::tables) fn update(context: &DeviceContext, args: UpdateArgs<'_>) -> Result<()> {
    let UpdateArgs { set, plan, weights, states, .. } = args;
    let Optimizer { rule, weight_decay, eps, betas, rounds_at_random, .. } = set.optimizer;
    let (positions, mut launch) = (plan.size.positions, context.launch(set.op)?);
    let level = levels(positions)[0];
    // A row's mean square has its order only if a team covers the row, or else is a whole warp.
    let columns = if rule == Rule::RowwiseAdagrad { set.widest() } else { set.usual_width() };
    let segments = positions.min(set.keys);
    let (runs, totals) = (level.runs, level.totals);
    let work = Work {
        segments,
        runs,
        totals,
        columns,
        share: SHARE,
        most_blocks: [1, MOST_WAVES].map(|waves| waves * device::UPDATE_BLOCKS as usize),
    };
    let sharing = Sharing::new(&mut launch, set, &work)?;
    let [weights, states] = [weights, states].map(|pair| {
        let [device, pinned] = pair.map(|tensor| launch.update(tensor));
        Homes { device, pinned }
    });
    let mut arguments = device::UpdateArgs {
        directory: Directory::of(&mut launch, set, args.directory),
        plan: Plan::of(&mut launch, plan),
        sums: sharing.sums,
        sorted: sorted_at(launch.read(args.sorted), plan),
        skip: args.skip.map_or(0, |skip| launch.read(skip)),
        step: launch.scratch::<u8>(STEP_BYTES as usize)?,
        grad: launch.read(args.grad),
        weights,
        states,
        rule: match rule {
            Rule::Sgd => UpdateRule::SGD,
            Rule::Adagrad => UpdateRule::ADAGRAD,
            Rule::RowwiseAdagrad => UpdateRule::ROWWISE_ADAGRAD,
            Rule::AdamW => UpdateRule::ADAM_W,
        },
        rounds_at_random: rounds_at_random.into(),
    };
    let begin = BeginArgs {
        header: arguments.plan.header,
        skip: arguments.skip,
        learning_rate: launch.read(args.learning_rate),
        counters: launch.update(args.counters),
        step: arguments.step,
        arrivals: sharing.sums.arrivals,
        arrival_count: level.totals as u32,
        rule: arguments.rule,
        hyperparameters: Hyperparameters { weight_decay, eps, betas },
        ..Zeroable::zeroed()
    };
    let addresses = [arguments.grad, weights.device, weights.pinned, states.device, states.pinned];
    let (float, is_aligned) = (set.float(), is_aligned(set, &addresses));
    let has_mean = set.features.iter().any(|feature| feature.pooling == TablePooling::Mean);
    let is_divided = has_mean || !is_aligned && set.wide() != set.dtype;
    let divide = DivideArgs {
        directory: arguments.directory,
        plan: arguments.plan,
        grad: arguments.grad,
        divided: launch.scratch::<u8>(if is_divided {
            args.grad.len() * set.wide().size()
        } else {
            0
        })?,
        bags: if is_divided { (set.slots * plan.size.batch) as u32 } else { 0 },
        team_bits: sharing.sums.team_bits,
    };
    let division = grid(set.op, blocks_for((divide.bags as usize) << divide.team_bits))?;
    if is_divided {
        arguments.grad = divide.divided;
    }
    let [runs, short, small] = kernels(float, is_aligned, is_divided);
    let is_small = positions <= MOST_SMALL && set.widest() <= WIDEST_SMALL as usize;
    let config = grid(set.op, blocks_for(level.totals.max(1)))?;
    let work = |queue: &mut Queue<'_>| {
        let begin = BeginArgs { sink: queue.fault_sink()?, ..begin };
        // SAFETY: validation gave the tensors the sizes of the set and the plan. A row is one
        // segment of the sorted keys, so only one team writes it, and none does if the plan is bad.
        unsafe {
            queue.launch_typed(divide_kernel(float), division, divide)?;
            queue.launch_typed(device::UPDATE_BEGIN, config, begin)?;
            match is_small {
                true => sharing.run_small(queue, small, arguments),
                false => sharing.run(queue, [runs, short], arguments),
            }
        }
    };
    // SAFETY: the launch has all of their memory.
    unsafe { launch.submit(work) }
}

fn divide_kernel(float: Float) -> TypedKernel<DivideArgs> {
    match float {
        Float::F16 => device::UPDATE_F16_DIVIDE,
        Float::BF16 => device::UPDATE_BF16_DIVIDE,
        Float::F32 => device::UPDATE_F32_DIVIDE,
        Float::F64 => device::UPDATE_F64_DIVIDE,
    }
}

/// Those for runs, for short segments and for a small batch. A gradient that `is_divided` is of the
/// type that is added in.
fn kernels(
    float: Float,
    is_aligned: bool,
    is_divided: bool,
) -> [TypedKernel<device::UpdateArgs>; 3] {
    use device::{UPDATE_BF16_NARROW_RUNS, UPDATE_BF16_NARROW_SHORT, UPDATE_BF16_NARROW_SMALL};
    use device::{UPDATE_F16_NARROW_RUNS, UPDATE_F16_NARROW_SHORT, UPDATE_F16_NARROW_SMALL};
    match (float, is_divided) {
        (Float::F16, false) => {
            [UPDATE_F16_NARROW_RUNS, UPDATE_F16_NARROW_SHORT, UPDATE_F16_NARROW_SMALL]
        }
        (Float::BF16, false) => {
            [UPDATE_BF16_NARROW_RUNS, UPDATE_BF16_NARROW_SHORT, UPDATE_BF16_NARROW_SMALL]
        }
        (Float::F32 | Float::F64, _) | (_, true) => [
            kernel_of!(device UPDATE RUNS, float, is_aligned),
            kernel_of!(device UPDATE SHORT, float, is_aligned),
            kernel_of!(device UPDATE SMALL, float, is_aligned),
        ],
    }
}
