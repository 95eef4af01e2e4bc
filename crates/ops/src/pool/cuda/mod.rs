//! Pooling on a GPU: the launches of `kernels/pool`.

mod choice;
mod kernels;

use bytemuck::Zeroable;
use scull_memory::Queue;
use scull_phi::{DeviceContext, Launch, Result, TensorView};
use scull_platform::LaunchConfig;

use self::choice::{Choice, is_worth_clearing};
use self::kernels::Kernels;
use super::{Hint, PoolArgs, Pooling, Terms};
use crate::copy::cuda::prefill;
use crate::index::RUN;
use crate::index::cuda::{Bounds, Index, Verdicts};
use crate::support::bindings::pool::{self as device, POOL_THREADS};
use crate::support::bindings::spread::SpreadArgs;
use crate::support::bindings::tile::VECTOR_BYTES;
use crate::support::cuda::{Divider, blocks_for, grid, word_at};

/// The grid's y axis is no longer.
const MOST_SLICES: usize = u16::MAX as usize;
/// The blocks for each multiprocessor in a launch that folds totals.
const TOTALS_BLOCKS: usize = 12;

pub(super) fn kernel(context: &DeviceContext, args: PoolArgs<'_>) -> Result<()> {
    let PoolArgs { op, places, terms, heads, width, .. } = args;
    let address = |tensor: TensorView<'_>| tensor.into_bytes().address();
    let addresses = terms.tensors()[0].map_or(0, address) | address(args.out.view());
    let empty = if matches!(terms, Terms::Winner { .. }) { u64::MAX } else { 0 };
    let (segments, out_bytes) = (places.bounds.segments, args.out.byte_len());
    let schedule = match places.hint {
        Some(Hint::Schedule(schedule)) => Some(schedule),
        Some(Hint::Named(schedule)) => (empty == 0 && is_worth_clearing(&args)).then_some(schedule),
        Some(Hint::Inverse(..)) | None => None,
    };
    let entries = schedule.map_or(segments, |schedule| schedule.len() / 3);
    let choice = Choice::of(&args, entries, addresses.is_multiple_of(VECTOR_BYTES.into()));

    let mut launch = context.launch(op)?;
    let mut read =
        |tensor: Option<_>| tensor.map_or(0, |tensor: TensorView<'_>| launch.read(tensor));
    let [rows, second] = terms.tensors().map(&mut read);
    let [order, weights, schedule] = [places.order, args.weights, schedule].map(&mut read);
    let inverse = match places.hint {
        Some(Hint::Inverse(inverse, each)) => Some((read(Some(inverse)), each)),
        Some(Hint::Schedule(_) | Hint::Named(_)) | None => None,
    };
    let head_width = width / heads / choice.pack;
    let mut arguments = device::PoolArgs {
        bounds: Bounds::of(&mut launch, &places.bounds),
        sources: places
            .rows
            .map_or(Ok(Zeroable::zeroed()), |rows| Index::of(&mut launch, &rows))?,
        order,
        schedule,
        entries: entries as u32,
        weights,
        rows,
        second,
        verdicts: Verdicts::of(&mut launch, args.verdicts),
        out: launch.write(args.out),
        empty,
        width: (width / choice.pack) as u32,
        heads: heads as u32,
        head_width: head_width as u32,
        slices_of_head: Divider::new(head_width.div_ceil(choice.slice)),
        team_bits: choice.team.ilog2(),
        fold: choice.fold,
        ..Zeroable::zeroed()
    };
    if let (Some(inverse), Terms::Weighted { pooling: Pooling::Sum, .. }) = (inverse, terms)
        && heads == 1
        && choice.pack > 1
    {
        // SAFETY: the launch has these tensors, which are aligned, and the hint vouches for the rest.
        return unsafe { spread(launch, op, terms, &arguments, inverse) };
    }

    if places.bounds.longest() > RUN {
        let windows = places.bounds.positions.div_ceil(RUN);
        let total_words = 2 * windows * width * terms.total_bytes() / size_of::<u32>();
        arguments.windows = windows as u32;
        arguments.totals = launch.scratch::<u32>(total_words + 3 * windows)?;
        arguments.long_segments = word_at(arguments.totals, total_words);
        arguments.counts = word_at(arguments.long_segments, windows);
    }
    let work = |queue: &mut Queue<'_>| {
        arguments.sink = queue.fault_sink()?;
        // SAFETY: validation gave the tensors their sizes, and the kernels check every offset,
        // position and row before they use it.
        unsafe {
            if entries < segments {
                prefill(queue, 0, arguments.out, out_bytes)?;
            }
            fold_runs(queue, &choice, arguments)?;
            fold_totals(queue, &choice, device::PoolArgs { width: width as u32, ..arguments })
        }
    };
    // SAFETY: the launch has all of their memory, and every segment's row is cleared or written.
    unsafe { launch.submit(work) }
}

/// # Safety
/// The launch of `queue` was given what `arguments` names.
unsafe fn fold_runs(
    queue: &mut Queue<'_>,
    choice: &Choice,
    arguments: device::PoolArgs,
) -> Result<()> {
    let items = arguments.windows as usize + arguments.entries as usize;
    let blocks = (items * choice.team).div_ceil(POOL_THREADS as usize) as u32;
    let slices = arguments.heads as usize * arguments.slices_of_head.by as usize;
    (0..slices).step_by(MOST_SLICES).try_for_each(|first| {
        let grid = [blocks, (slices - first).min(MOST_SLICES) as u32, 1];
        let arguments = device::PoolArgs { first_slice: first as u32, ..arguments };
        // SAFETY: the caller vouches for the memory.
        unsafe {
            queue.launch_typed(
                choice.runs,
                LaunchConfig::new_3d(grid, [POOL_THREADS, 1, 1]),
                arguments,
            )
        }
    })
}

/// # Safety
/// That of [`fold_runs`], which came just before.
unsafe fn fold_totals(
    queue: &mut Queue<'_>,
    choice: &Choice,
    arguments: device::PoolArgs,
) -> Result<()> {
    // The stride of each launch, and whether it is the last.
    let levels: &[_] = match arguments.windows as usize {
        0 => return Ok(()),
        windows if windows <= RUN * RUN => &[(1, 1)],
        _ => &[(1, 0), (RUN as u32, 1)],
    };
    let most = TOTALS_BLOCKS * queue.device().info()?.multiprocessors() as usize;
    let threads = arguments.windows as usize * arguments.width.next_multiple_of(32) as usize;
    // Few windows have work, so a block takes several.
    let blocks = threads.div_ceil(8 * POOL_THREADS as usize).min(most);
    let config = LaunchConfig::new(blocks as u32, POOL_THREADS).with_early_start(true);
    levels.iter().try_for_each(|&(stride, is_final)| {
        // SAFETY: the caller vouches for the memory, and every thread waits before it reads a total.
        unsafe {
            queue.launch_typed(
                choice.totals,
                config,
                device::PoolArgs { stride, is_final, ..arguments },
            )
        }
    })
}

/// # Safety
/// The launch was given what `pool` names, and the inverse of a [`Hint::Inverse`]. Its width is in vectors.
unsafe fn spread(
    launch: Launch<'_>,
    op: &'static str,
    terms: Terms<'_>,
    pool: &device::PoolArgs,
    (inverse, each): (u64, usize),
) -> Result<()> {
    let device::PoolArgs { order, weights, rows, out, verdicts, width, bounds, .. } = *pool;
    let config = grid(op, blocks_for(bounds.positions as usize / each * width as usize))?;
    let work = |queue: &mut Queue<'_>| {
        let arguments = SpreadArgs {
            order,
            inverse,
            weights,
            rows,
            out,
            verdicts,
            positions: bounds.positions.into(),
            width: Divider::new(width as usize),
            positions_of_row: each as u64,
            sink: queue.fault_sink()?,
        };
        // SAFETY: the caller vouches for the memory.
        unsafe { queue.launch_typed(Kernels::of(terms.float()).spread, config, arguments) }
    };
    // SAFETY: each place is unused or that of one position, and so is written once.
    unsafe { launch.submit(work) }
}
