//! An update: the launches of `kernels/tables/update.cu`.

use bytemuck::Zeroable;
use scull_memory::Queue;
use scull_phi::{DeviceContext, Result};

use super::plan::sorted_at;
use super::sums::{Sharing, Work, is_aligned, kernel_of};
use crate::index::cuda::levels;
use crate::support::bindings::directory::{Directory, Homes, Plan};
use crate::support::bindings::rules::{Hyperparameters, UpdateRule};
use crate::support::bindings::small_batch::WIDEST_SMALL;
use crate::support::bindings::update::{self as device, BeginArgs, STEP_BYTES};
use crate::support::cuda::{blocks_for, grid};
use crate::tables::Optimizer;
use crate::tables::op::UpdateArgs;
use crate::tables::optimizer::Rule;

/// The host does not know how many rows a batch names, so most blocks may find none. With this many
/// for a team there are fewer of those.
const SHARE: usize = 4;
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
    let work = Work { segments, runs: level.runs, totals: level.totals, columns, share: SHARE };
    let sharing = Sharing::new(&mut launch, set, &work)?;
    let [weights, states] = [weights, states].map(|pair| {
        let [device, pinned] = pair.map(|tensor| launch.update(tensor));
        Homes { device, pinned }
    });
    let arguments = device::UpdateArgs {
        directory: Directory::of(&mut launch, set, args.directory),
        plan: Plan::of(&mut launch, plan),
        sums: sharing.sums,
        sorted: sorted_at(launch.read(args.sorted), plan),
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
        skip: args.skip.map_or(0, |skip| launch.read(skip)),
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
    let is_small = positions <= MOST_SMALL && set.widest() <= WIDEST_SMALL as usize;
    let config = grid(set.op, blocks_for(level.totals.max(1)))?;
    let work = |queue: &mut Queue<'_>| {
        let begin = BeginArgs { sink: queue.fault_sink()?, ..begin };
        // SAFETY: validation gave the tensors the sizes of the set and the plan. A row is one
        // segment of the sorted keys, so only one team writes it, and none does if the plan is bad.
        unsafe {
            queue.launch_typed(device::UPDATE_BEGIN, config, begin)?;
            if is_small {
                return sharing.run_small(
                    queue,
                    kernel_of!(device UPDATE SMALL, float, is_aligned),
                    arguments,
                );
            }
            let kernels = [
                kernel_of!(device UPDATE RUNS, float, is_aligned),
                kernel_of!(device UPDATE SHORT, float, is_aligned),
            ];
            sharing.run(queue, kernels, arguments)
        }
    };
    // SAFETY: the launch has all of their memory.
    unsafe { launch.submit(work) }
}
