//! Element-wise ops on a GPU: the launches of `kernels/elementwise`.

mod kernels;
mod walk;

use bytemuck::Zeroable;
use scull_memory::Queue;
use scull_phi::{DeviceContext, Result, Shape};
use scull_platform::LaunchConfig;
use smallvec::SmallVec;

use super::MapArgs;
use super::axes::{Axes, Axis, OPERANDS};
use super::job::ZeroSearch;
use super::pick::Pick;
use crate::index::Rule;
use crate::index::cuda::Index;
use crate::support::bindings::arithmetic::FindZeroArgs;
use crate::support::bindings::axes as device;
use crate::support::bindings::pick::{PICK_STEPS, PICK_THREADS, PickArgs};
use crate::support::bindings::walks::{ELEMENT_STEPS, MAP_THREADS, ZeroCheck};
use crate::support::cuda::{Divider, clear, grid};

const _: () = assert!(device::MOST_AXES as usize == Shape::MAX_RANK);
const _: () = assert!(device::OPERANDS as usize == OPERANDS);

impl From<&Axes> for device::Axes {
    fn from(axes: &Axes) -> Self {
        let mut all =
            Self { count: axes.count() as u64, rank: axes.len() as u32, ..Self::zeroed() };
        for (slot, &Axis { len, strides }) in all.axis.iter_mut().zip(axes.iter()) {
            *slot = device::Axis {
                length: Divider::new(len),
                strides: strides.map(|stride| stride as u64),
            };
        }
        all
    }
}

fn config(op: &'static str, blocks: usize, threads: u32) -> Result<LaunchConfig> {
    Ok(LaunchConfig::new(grid(op, blocks)?.grid()[0], threads))
}

/// A grid whose threads take `steps` items each.
fn grid_for(op: &'static str, items: usize, threads: u32, steps: u32) -> Result<LaunchConfig> {
    config(op, items.div_ceil((threads * steps) as usize), threads)
}

pub(super) fn kernel(context: &DeviceContext, args: MapArgs<'_>) -> Result<()> {
    let (pick, search, keeps_output) =
        (Pick::of(&args)?, ZeroSearch::of(&args), args.needs_contents());
    let (op, mut walks) = (args.op, SmallVec::<[_; 1]>::new());
    // Every grid is known to fit before the first launch.
    for job in args.jobs()? {
        walk::choose(op, job, &mut |walk| walks.push(walk))?;
    }
    let mut launch = context.launch(op)?;
    args.source.tensors().for_each(|tensor| _ = launch.read_strided(tensor));
    _ = if keeps_output { launch.update_strided(args.out) } else { launch.write_strided(args.out) };
    let found = launch.scratch::<u64>(search.is_some().into())?;

    let work = |queue: &mut Queue<'_>| {
        let mut zeros =
            ZeroCheck { found, keeps_output: keeps_output.into(), ..Zeroable::zeroed() };
        // SAFETY: the launch has the views that these were made from, and the word `found`.
        unsafe {
            if let Some(search) = search {
                zeros.sink = queue.fault_sink()?;
                find_zero(queue, op, &search, found)?;
            }
            walks.iter().try_for_each(|walk| walk.run(queue, zeros))?;
            pick.map_or(Ok(()), |pick| run_pick(queue, op, &pick))
        }
    };
    // SAFETY: the kernels touch only the views' elements, and set all those of an output whose
    // contents do not matter.
    unsafe { launch.submit(work) }
}

/// # Safety
/// The submission may read the divisor, and write the word at `found`.
unsafe fn find_zero(
    queue: &mut Queue<'_>,
    op: &'static str,
    search: &ZeroSearch,
    found: u64,
) -> Result<()> {
    let config = grid_for(op, search.axes.count(), MAP_THREADS, ELEMENT_STEPS)?;
    let arguments = FindZeroArgs { axes: (&search.axes).into(), divisor: search.address, found };
    // SAFETY: the caller vouches for the memory.
    unsafe {
        clear(queue, [(found, size_of::<u64>() / size_of::<u32>()), (0, 0)])?;
        queue.launch_typed(kernels::find_zero(search.dtype), config, arguments)
    }
}

/// # Safety
/// The submission may read the index and the table, and write the output.
unsafe fn run_pick(queue: &mut Queue<'_>, op: &'static str, pick: &Pick) -> Result<()> {
    let (count, [out, values, table]) = (pick.axes.count(), pick.addresses);
    let arguments = PickArgs {
        axes: (&pick.axes).into(),
        index: Index::at(values, pick.index_type, &Rule::over(&[pick.rows])?, count),
        table,
        row_stride: pick.row_stride as u64,
        out,
        sink: queue.fault_sink()?,
    };
    let config = grid_for(op, count, PICK_THREADS, PICK_STEPS)?;
    // SAFETY: the caller vouches for the memory, and the kernel checks each value.
    unsafe { queue.launch_typed(kernels::pick(pick.dtype), config, arguments) }
}
