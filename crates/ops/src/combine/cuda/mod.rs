//! Combining rows on a GPU: which parts a call is made of.

mod buckets;
mod call;
mod groups;
mod kernels;
mod path;
mod sorted;
#[cfg(test)]
mod tests;
mod unsorted;

use scull_memory::Queue;
use scull_phi::{DeviceContext, Error, Launch, Result};
use scull_platform::backend::Pattern;

use self::buckets::BucketCall;
use self::call::Call;
use self::kernels::Kernels;
use self::path::Path;
use self::sorted::SortedCall;
use super::{CombineArgs, Target, Values};
use crate::copy::cuda::prefill;
use crate::index::cuda::{Index, WinnersArgs};
use crate::support::bindings::epilogue::{Sparse, Table};
use crate::support::bindings::loader::Rows;
use crate::support::cuda::Unit;

pub(super) fn kernel(context: &DeviceContext, args: CombineArgs<'_>) -> Result<()> {
    kernel_with(context, args, path::choose)
}

/// `choose` gives a path that [serves](Path::serves) the call.
fn kernel_with(
    context: &DeviceContext,
    args: CombineArgs<'_>,
    choose: impl Fn(&Call<'_>) -> Path,
) -> Result<()> {
    let (dtype, arithmetic, scale) = (args.dtype(), args.arithmetic()?, args.scale_bits()?);
    let CombineArgs { selection, values, fold, includes_table, target, .. } = args;
    let row_bytes = selection.inner * dtype.size();
    // Every path has every tensor in one submission, so a refusal leaves the output as it was.
    let mut launch = context.launch(selection.op)?;
    let index = Index::of(&mut launch, &selection)?;
    let values = match values {
        Values::Rows(rows) => Rows { values: launch.read(rows), scale },
        Values::Constant(scalar) => {
            let repeats = u64::MAX / (u64::MAX >> (64 - 8 * dtype.size()));
            Rows { values: 0, scale: scalar.bits_as(selection.op, dtype)? * repeats }
        }
    };
    let multiprocessors = launch.stream().device().info()?.multiprocessors() as usize;
    let is_hosted = launch.stream().is_hosted();
    let is_fresh = matches!(target, Target::Fresh { .. });
    let call = |base: u64, out: u64| {
        let unit = Unit::widest(row_bytes, &[values.values, base, out]);
        let kernels = Kernels::of(arithmetic, unit);
        let takes_vectors = unit == Unit::Vector && kernels.vectors.is_some();
        Call {
            selection,
            kernels,
            fold,
            row_bytes,
            takes_vectors,
            is_fresh,
            is_hosted,
            multiprocessors,
        }
    };
    let (base, out) = match target {
        Target::Fresh { base, out } => {
            (base.map_or(0, |base| launch.read(base)), launch.write(out))
        }
        Target::InPlace(table) => {
            let table = launch.update(table);
            (table, table)
        }
        Target::Sparse { rows, count, out } => {
            let [rows, count, out] = [rows, count, out].map(|part| launch.write(part));
            // SAFETY: the launch has these tensors, and validation gave them the call's sizes.
            return unsafe {
                into_sparse(launch, &call(0, out), index, values, Sparse { out, rows, count })
            };
        }
    };
    let table =
        Table { base, out, includes_table: includes_table.into(), is_in_place: (!is_fresh).into() };
    // SAFETY: the same.
    unsafe { into_table(launch, &call(base, out), index, values, table, choose) }
}

/// # Safety
/// The launch was given these tensors, which have the sizes that `call` says.
unsafe fn into_table<'a>(
    mut launch: Launch<'a>,
    call: &Call<'a>,
    index: Index,
    values: Rows,
    table: Table,
    choose: impl Fn(&Call<'_>) -> Path,
) -> Result<()> {
    let (selection, is_fresh) = (&call.selection, call.is_fresh);
    // Writes a fresh table as it would be with no contribution at all.
    let prefill = |queue: &mut Queue<'_>| {
        let bytes = if is_fresh { call.table_bytes() } else { 0 };
        // The sink may need memory, and so comes before the first write.
        queue.fault_sink()?;
        // SAFETY: only the submissions below call this, and both tables have that size.
        unsafe { prefill(queue, table.base, table.out, bytes) }
    };
    // SAFETY: the caller vouches for the tensors, and each path writes all of a fresh table, by
    // itself or with the prefill.
    unsafe {
        if selection.count == 0 {
            return launch.submit(prefill);
        }
        if selection.table_len() == 0 {
            return launch.submit(|queue| index.check(selection.op, queue));
        }
        match choose(call) {
            Path::Scan => launch.submit(|queue| call.scan(queue, index, values, table)),
            Path::Distinct => launch.submit(|queue| {
                prefill(queue)?;
                call.fold_distinct(queue, index, values, table)
            }),
            path @ (Path::Buckets | Path::Partitioned) => {
                let buckets = BucketCall::new(&mut launch, call, index, path == Path::Partitioned)?;
                launch.submit(|queue| {
                    if !buckets.fills_table() {
                        prefill(queue)?;
                    }
                    buckets.run(queue, values, table)
                })
            }
            Path::Groups => {
                let is_bad = launch.scratch::<u32>((!is_fresh).into())?;
                launch.submit(|queue| call.fold_groups(queue, index, values, table, is_bad))
            }
            Path::Winners => {
                let winners = WinnersArgs::new(&mut launch, index)?;
                launch.submit(|queue| call.write_winners(queue, winners, values, table))
            }
            Path::Sorted => {
                // Narrow rows share their sectors of memory, so to write only some saves nothing.
                let unwritten = (is_fresh && call.takes_vectors).then_some(table);
                let kernels = &call.kernels.table;
                let sorted = SortedCall::new(&mut launch, call, index, kernels, table, unwritten)?;
                launch.submit(|queue| {
                    if unwritten.is_none() {
                        prefill(queue)?;
                    }
                    sorted.run(queue, values)
                })
            }
        }
    }
}

/// # Safety
/// That of [`into_table`].
unsafe fn into_sparse<'a>(
    mut launch: Launch<'a>,
    call: &Call<'a>,
    index: Index,
    values: Rows,
    sparse: Sparse,
) -> Result<()> {
    if call.selection.count == 0 {
        let zero = |queue: &mut Queue<'_>| {
            // SAFETY: the count is one i64.
            unsafe { queue.fill(sparse.count, Pattern::U8(0), size_of::<i64>()) }
        };
        // SAFETY: with no position, the other two outputs have no bytes.
        return unsafe { launch.submit(zero) };
    }
    let not_a_sum = || Error::invalid_argument(call.selection.op, "only a sum can be sparse");
    let kernels = call.kernels.sparse.as_ref().ok_or_else(not_a_sum)?;
    let sorted = SortedCall::new(&mut launch, call, index, kernels, sparse, None)?;
    // SAFETY: the caller vouches for the tensors, and the epilogue fills all three outputs.
    unsafe { launch.submit(|queue| sorted.run(queue, values)) }
}
