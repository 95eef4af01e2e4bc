//! The gradients of a reduction over rows.
//!
//! Nothing is added here, so no order is needed: a first pass counts each row's terms or finds
//! each element's winner, and a second hands out the gradient.
//!
//! - A row with no contribution passes its gradient to `x`.
//! - For a sum, each term gets `out_grad`, and for an overwrite the last does.
//! - For a mean, each term gets `out_grad` divided by the number of terms. f16 and bf16 divide in
//!   f32 and round once.
//! - For the others, the first term that equals `out`, or is NaN as `out` is, gets `out_grad`. `x`
//!   comes before the values, if it is a term.
//! - Everything else gets +0, a position that is skipped or bad included.

mod cpu;
#[cfg(feature = "cuda")]
mod cuda;

use scull_phi::{
    DType, DeviceContext, Error, KernelTable, Layout, Op, Result, TensorView, TensorViewMut,
};

use crate::combine::Fold;
use crate::index::Selection;
use crate::support::add_kernels;
use crate::support::check::Argument;
use crate::support::elements::{ElementType, Float};

pub(crate) struct ReduceGrad;

pub(crate) struct ReduceGradArgs<'a> {
    pub(crate) selection: Selection<'a>,
    pub(crate) fold: Fold,
    pub(crate) includes_table: bool,
    pub(crate) x: TensorView<'a>,
    /// Only a maximum and a minimum need them.
    pub(crate) values: Option<TensorView<'a>>,
    pub(crate) out: TensorView<'a>,
    pub(crate) out_grad: TensorView<'a>,
    pub(crate) x_grad: TensorViewMut<'a>,
    pub(crate) values_grad: TensorViewMut<'a>,
}

impl ReduceGradArgs<'_> {
    fn float(&self) -> Result<Float> {
        let dtype = self.x.dtype();
        let refuse =
            || Error::mismatch(self.selection.op, "the element type of x", "a float type", dtype);
        ElementType::of(dtype).float.ok_or_else(refuse)
    }
}

impl Op for ReduceGrad {
    const NAME: &'static str = "index_reduce_grad";
    type Args<'a> = ReduceGradArgs<'a>;

    fn validate(context: &DeviceContext, args: &ReduceGradArgs<'_>) -> Result<(DType, Layout)> {
        let (selection, dtype) = (&args.selection, args.x.dtype());
        selection.check_index(context)?;
        selection.check_sortable()?;
        let (table, picked) = (selection.table_len(), selection.picked_len());
        if args.values.is_none() && matches!(args.fold, Fold::Max | Fold::Min) {
            let reason = "a maximum or a minimum needs the tensors of the forward call";
            return Err(Error::invalid_argument(selection.op, reason));
        }
        for (name, tensor, len) in [
            ("x", args.x, table),
            args.values.map_or(("x", args.x, table), |values| ("values", values, picked)),
            ("out", args.out, table),
            ("out_grad", args.out_grad, table),
            ("x_grad", args.x_grad.view(), table),
            ("values_grad", args.values_grad.view(), picked),
        ] {
            Argument::on(context, selection.op, name, &tensor)?
                .has_dtype_of("x", dtype)?
                .has_len(len)?;
        }
        Ok((dtype, args.out_grad.layout()))
    }

    fn add_builtin_kernels(table: &mut KernelTable<Self>) {
        add_kernels!(table, ElementType::all(|row| row.float.is_some()), cpu::kernel, cuda::kernel);
    }
}
