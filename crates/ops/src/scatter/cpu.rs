//! `scatter_grad` on the CPU.

use scull_memory::run_host_kernel;
use scull_phi::{DeviceContext, Result};

use super::op::{NAME, OutGrad, ScatterGradArgs};
use crate::index::{Index, IndexFormat, Rule};
use crate::rows::{Marks, cpu};

pub(super) fn kernel(context: &DeviceContext, args: ScatterGradArgs<'_>) -> Result<()> {
    let Some((rows, row_bytes)) = args.rows() else { return args.zero_updates_grad(context) };
    let (dtype, count) = (args.index.dtype(), args.index.len());
    let format = IndexFormat { op: NAME, dtype, rule: Rule::over(&[rows])?, count };
    let has_updates_grad = args.updates_grad.is_some();
    let is_exact = args.options.zeroes_overwritten() && has_updates_grad;
    let is_in_place = matches!(args.out_grad, OutGrad::InPlace(_));

    run_host_kernel(NAME, context.stream(), args.into_accesses(), move |inputs, outputs| {
        let index = format.read(inputs[0]);
        let (x_grad, updates_grad) =
            outputs.split_at_mut(outputs.len() - usize::from(has_updates_grad));
        let verdict = index.check();
        with_marks(index, rows, is_exact, |indexed, overwritten| {
            if let [updates_grad] = updates_grad {
                let out_grad = if is_in_place { &*x_grad[0] } else { inputs[1] };
                let is_kept = |position: usize| !is_exact || !overwritten.contains(position);
                let row_at = |position: usize| index.row(position).filter(|_| is_kept(position));
                let source = cpu::Source { bytes: out_grad, rows, row_bytes };
                cpu::take(updates_grad, source, updates_grad.len() / row_bytes, row_at);
            }
            match x_grad {
                [x_grad] if !is_in_place => {
                    cpu::copy_unmarked(x_grad, inputs[1], row_bytes, indexed)
                }
                [grad] if verdict.is_ok() => cpu::zero_marked(grad, row_bytes, indexed),
                _ => {}
            }
        })?;
        verdict
    })
}

/// Lends the indexed rows and, for the exact form, the positions that a later one overwrites.
fn with_marks(
    index: Index<'_>,
    rows: usize,
    is_exact: bool,
    work: impl FnOnce(&Marks<'_>, &Marks<'_>),
) -> Result<()> {
    Marks::with(rows, |indexed| {
        Marks::with(if is_exact { index.len() } else { 0 }, |overwritten| {
            for position in (0..index.len()).rev() {
                let Some(row) = index.row(position) else { continue };
                if is_exact && indexed.contains(row) {
                    overwritten.insert(position);
                }
                indexed.insert(row);
            }
            work(indexed, overwritten);
            Ok(())
        })
    })
}
