//! Taking rows on a GPU: the launch of `kernels/take/take.cu`.

mod bands;
#[cfg(test)]
mod tests;

use bytemuck::Zeroable;
use scull_phi::{DeviceContext, Result};

use super::TakeArgs;
use crate::index::cuda::Index;
use crate::support::bindings::take::{self, NARROW_TAKE_TILE, Slabs, VECTOR_TAKE_TILE};
use crate::support::cuda::{Divider, RowLength, Unit, grid};

/// The slabs are cut into at most this many groups, which share their look-ups, as long as each
/// multiprocessor still gets this many blocks.
const MOST_GROUPS: usize = 8;
const FEWEST_BLOCKS: usize = 16;

/// The blocks that take or zero this many bytes of rows.
#[inline]
pub(crate) fn take_tiles(unit: Unit, bytes: usize) -> usize {
    let tile = if unit == Unit::Vector { VECTOR_TAKE_TILE } else { NARROW_TAKE_TILE };
    unit.count_in(bytes).div_ceil(tile as usize)
}

pub(super) fn kernel(context: &DeviceContext, args: TakeArgs<'_>) -> Result<()> {
    let device = context.require_stream(args.selection.op)?.device();
    kernel_with(context, args, device.info()?.l2_cache_bytes())
}

fn kernel_with(context: &DeviceContext, args: TakeArgs<'_>, cache_bytes: usize) -> Result<()> {
    let TakeArgs { selection, table, out } = args;
    let (op, out_bytes, element_bytes) = (selection.op, out.byte_len(), table.dtype().size());
    let mut launch = context.launch(op)?;
    let index = Index::of(&mut launch, &selection)?;
    let (table, out) = (launch.read(table), launch.write(out));
    if out_bytes == 0 {
        // SAFETY: the check only reads the index, and the output has no bytes to write.
        return unsafe { launch.submit(|queue| index.check(op, queue)) };
    }
    let row_bytes = selection.inner * element_bytes;
    let unit = Unit::widest(row_bytes, &[table, out]);
    if unit == Unit::Vector
        && let Some((bands, config)) = bands::choose(&selection, row_bytes, cache_bytes)?
    {
        // SAFETY: validation gave the tensors these sizes. Each position is in one block's stretch
        // and one band, and that block reads the row that it names.
        return unsafe {
            launch.submit(|queue| {
                let sink = queue.fault_sink()?;
                let arguments = take::TakeBandsArgs { index, bands, table, out, sink };
                queue.launch_typed(take::TAKE_BANDS, config, arguments)
            })
        };
    }
    let multiprocessors = launch.stream().device().info()?.multiprocessors() as usize;
    let most_groups =
        (take_tiles(unit, out_bytes) / (FEWEST_BLOCKS * multiprocessors)).min(MOST_GROUPS);
    let groups = (2..=most_groups).rev().find(|&groups| selection.outer.is_multiple_of(groups));
    let (kernel, groups) = match (unit, groups) {
        (Unit::U8, None) => (take::TAKE_1, 1),
        (Unit::U16, None) => (take::TAKE_2, 1),
        (Unit::U32, None) => (take::TAKE_4, 1),
        (Unit::U64, None) => (take::TAKE_8, 1),
        (Unit::Vector, _) => (take::TAKE_16, 1),
        (Unit::U8, Some(groups)) => (take::TAKE_GROUPS_1, groups),
        (Unit::U16, Some(groups)) => (take::TAKE_GROUPS_2, groups),
        (Unit::U32, Some(groups)) => (take::TAKE_GROUPS_4, groups),
        (Unit::U64, Some(groups)) => (take::TAKE_GROUPS_8, groups),
    };
    let (slabs, group_bytes) = (selection.outer / groups, out_bytes / groups);
    let config = grid(op, take_tiles(unit, group_bytes))?;
    let arguments = |sink| take::TakeArgs {
        index,
        slabs: Slabs { count: slabs as u64, rows: Divider::new(selection.count) },
        length: RowLength::new(unit.count_in(row_bytes)),
        table,
        out,
        out_units: unit.count_in(group_bytes) as u64,
        groups: groups as u32,
        sink,
        ..Zeroable::zeroed()
    };
    // SAFETY: validation gave the tensors these sizes. The kernel reads the index and the rows that
    // it names, and its tiles cover the output exactly.
    unsafe {
        launch.submit(|queue| {
            let arguments = arguments(queue.fault_sink()?);
            queue.launch_typed(kernel, config, arguments)
        })
    }
}
