//! The gradients of a reduction on a GPU: the launches of `kernels/indexing/reduce_grad.cu`.

use bytemuck::Zeroable;
use scull_memory::Queue;
use scull_phi::{DeviceContext, Result};

use super::ReduceGradArgs;
use crate::combine::Fold;
use crate::index::cuda::Index;
use crate::support::bindings::reduce_grad::{self as device, Heirs, ReduceGradArgs as Arguments};
use crate::support::cuda::{Divider, blocks_for, clear, grid, word_at};
use crate::support::elements::Float;

pub(super) fn kernel(context: &DeviceContext, args: ReduceGradArgs<'_>) -> Result<()> {
    let kernel = match args.float()? {
        Float::F16 => device::REDUCE_GRAD_F16,
        Float::BF16 => device::REDUCE_GRAD_BF16,
        Float::F32 => device::REDUCE_GRAD_F32,
        Float::F64 => device::REDUCE_GRAD_F64,
    };
    let (selection, op) = (args.selection, args.selection.op);
    let (values_len, table_len) = (selection.picked_len(), selection.table_len());
    let rows = selection.rule.rows().min(table_len);
    let heirs = match args.fold {
        Fold::Sum => Heirs::ALL,
        Fold::Mean => Heirs::ALL_IN_SHARES,
        Fold::Max | Fold::Min => Heirs::FIRST_THAT_TIES,
        Fold::Last => Heirs::LAST,
    };
    let has_winners = heirs == Heirs::FIRST_THAT_TIES;
    let words = rows + if has_winners { table_len } else { 0 };
    let mut launch = context.launch(op)?;
    let terms = launch.scratch::<u32>(words)?;
    let arguments = Arguments {
        index: Index::of(&mut launch, &selection)?,
        inner: Divider::new(selection.inner),
        count: Divider::new(selection.count),
        rows: Divider::new(rows),
        values_len: values_len as u64,
        table_len: table_len as u64,
        x: launch.read(args.x),
        values: args.values.map_or(0, |values| launch.read(values)),
        out: launch.read(args.out),
        out_grad: launch.read(args.out_grad),
        x_grad: launch.write(args.x_grad),
        values_grad: launch.write(args.values_grad),
        terms,
        winners: if has_winners { word_at(terms, rows) } else { 0 },
        heirs,
        includes_table: args.includes_table.into(),
        ..Zeroable::zeroed()
    };

    let work = |queue: &mut Queue<'_>| {
        let for_items = |items: usize| grid(op, blocks_for(items));
        // SAFETY: validation gave the tensors these sizes, and there is a thread for each element.
        unsafe {
            arguments.index.check(op, queue)?;
            clear(queue, [(terms, words), (0, 0)])?;
            let tally = Arguments { is_tally: 1, ..arguments };
            queue.launch_typed(kernel, for_items(values_len)?, tally)?;
            queue.launch_typed(kernel, for_items(values_len + table_len)?, arguments)
        }
    };
    // SAFETY: the kernels touch only the launch's memory, and fill both outputs.
    unsafe { launch.submit(work) }
}
