//! The choice of what a row's terms become.

use scull_phi::{DenseTensor, DeviceContext, Result, Shape, TensorView, TensorViewMut};

use super::forms::ScatterGrads;
use super::forms::{Scatter, check_shape, scatter_op};
use super::reduce_grad::{ReduceGrad, ReduceGradArgs};
use super::shapes::{Form, Picked, along_axis, by_tuples_from};
use crate::combine::{Fold, Target, Values};
use crate::index::{Indices, Selection};
use crate::support::output::empty_like;
use crate::support::scalar::Scalar;

/// What [`index_reduce`] makes of a row's terms, and [`put_along_axis`](crate::put_along_axis) of
/// an element's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Reduction {
    fold: Fold,
    includes_x: bool,
}

impl Reduction {
    /// The last term, bit for bit, for every type. What `x` held is lost.
    pub const ASSIGN: Self = Self { fold: Fold::Last, includes_x: false };
    /// The sum, for every type but the 8-bit floats.
    pub const SUM: Self = Self { fold: Fold::Sum, includes_x: true };
    /// The sum divided by the number of terms, for float types.
    pub const MEAN: Self = Self { fold: Fold::Mean, includes_x: true };
    /// The greatest term, for float types, i32 and i64. NaN wins, and the first of equals.
    pub const MAX: Self = Self { fold: Fold::Max, includes_x: true };
    /// The least term, for float types, i32 and i64. NaN wins, and the first of equals.
    pub const MIN: Self = Self { fold: Fold::Min, includes_x: true };

    /// Whether an indexed row of `x` is the first of its terms, as it is by default. This is PyTorch's
    /// `include_self`. It has no effect on [`ASSIGN`](Self::ASSIGN).
    #[must_use]
    pub const fn with_x_included(self, includes_x: bool) -> Self {
        Self { includes_x: includes_x && !matches!(self.fold, Fold::Last), ..self }
    }

    /// Whether its gradient depends on the forward call's tensors.
    pub(super) fn compares_terms(self) -> bool {
        matches!(self.fold, Fold::Max | Fold::Min)
    }
}

impl<'a> Scatter<'a> {
    pub(super) fn reducing(self, reduction: Reduction) -> Self {
        Self { fold: reduction.fold, includes_table: reduction.includes_x, ..self }
    }

    /// Overwrites with one number.
    pub(super) fn filling(selection: Selection<'a>, value: Scalar) -> Self {
        Self::adding(selection, "the value", Values::Constant(value)).reducing(Reduction::ASSIGN)
    }
}

scatter_op! {
    /// [`index_add`](crate::index_add) with any [`Reduction`] in place of the sum. A row
    /// that no position names keeps its value.
    index_reduce, index_reduce_into, index_reduce_in_place(values: TensorView<'a>, axis: isize, reduction: Reduction) = reduce_along_axis
}

fn reduce_along_axis<'a>(
    context: &DeviceContext,
    index: Indices<'a>,
    x: &Shape,
    values: TensorView<'a>,
    axis: isize,
    reduction: Reduction,
) -> Result<Scatter<'a>> {
    let adding = Scatter::new(
        context,
        along_axis("index_reduce", Form::Vector, index, x, axis)?,
        "values",
        values,
    )?;
    Ok(adding.reducing(reduction))
}

scatter_op! {
    /// [`scatter_nd_add`](crate::scatter_nd_add) with any [`Reduction`], and with tuples that address
    /// the axes from `axis` on. This is PyTorch's `index_put`.
    ///
    /// `updates` has the shape of `x`, with the index's batch in place of the addressed axes.
    scatter_nd_reduce, scatter_nd_reduce_into, scatter_nd_reduce_in_place(updates: TensorView<'a>, axis: isize, reduction: Reduction) =
        |context, index, x: &Shape, updates, axis, reduction| {
            let picked = by_tuples_from("scatter_nd_reduce", index, x, x.axis(axis)?)?;
            Scatter::new(context, picked, "updates", updates).map(|adding| adding.reducing(reduction))
        }
}

scatter_op! {
    /// [`scatter_nd_reduce`] that overwrites every addressed element with one number. This is
    /// `x[index] = value` in PyTorch. A GPU needs no tensor of updates for it.
    scatter_nd_fill, scatter_nd_fill_into, scatter_nd_fill_in_place(value: Scalar, axis: isize) =
        |_, index, x: &Shape, value, axis| {
            let picked = by_tuples_from("scatter_nd_fill", index, x, x.axis(axis)?);
            picked.map(|(selection, _)| Scatter::filling(selection, value))
        }
}

/// A call of [`index_reduce`] and its result, which its gradients depend on.
#[derive(Debug, Clone, Copy)]
pub struct IndexReduceCall<'a> {
    x: TensorView<'a>,
    index: Indices<'a>,
    values: TensorView<'a>,
    axis: isize,
    reduction: Reduction,
    out: TensorView<'a>,
}

impl<'a> IndexReduceCall<'a> {
    /// The arguments of the call, and then what it returned.
    pub fn new(
        x: impl Into<TensorView<'a>>,
        index: impl Into<Indices<'a>>,
        values: impl Into<TensorView<'a>>,
        axis: isize,
        reduction: Reduction,
        out: impl Into<TensorView<'a>>,
    ) -> Self {
        let (x, index, values, out) = (x.into(), index.into(), values.into(), out.into());
        Self { x, index, values, axis, reduction, out }
    }
}

/// The gradients of [`index_reduce`], for float types.
///
/// A sum gives `out_grad` to each of its terms, and a mean shares it evenly among them. The others
/// give all of it to the term that won: the first of equals, or for an assignment the last. A row
/// that no position names passes it to `x`.
pub fn index_reduce_grad<'a>(
    context: &DeviceContext,
    call: IndexReduceCall<'a>,
    out_grad: impl Into<TensorView<'a>>,
) -> Result<ScatterGrads> {
    let (x_grad, updates_grad) = (
        empty_like(context, call.x, call.x.shape())?,
        empty_like(context, call.values, call.values.shape())?,
    );
    let mut grads = ScatterGrads { x_grad, updates_grad };
    let (x_grad, values_grad) = (grads.x_grad.view_mut(), grads.updates_grad.view_mut());
    index_reduce_grad_into(context, call, out_grad.into(), Some(x_grad), Some(values_grad))?;
    Ok(grads)
}

/// [`index_reduce_grad`] into given tensors. A gradient that is `None` goes to scratch memory.
pub fn index_reduce_grad_into<'a>(
    context: &DeviceContext,
    call: IndexReduceCall<'a>,
    out_grad: impl Into<TensorView<'a>>,
    x_grad: Option<TensorViewMut<'a>>,
    values_grad: Option<TensorViewMut<'a>>,
) -> Result<()> {
    let IndexReduceCall { x, index, values, axis, reduction, out } = call;
    let picked = along_axis("index_reduce_grad", Form::Vector, index, x.shape(), axis)?;
    let backward =
        Backward { picked, reduction, forward: Some([x, values, out]), out_grad: out_grad.into() };
    backward.run(context, x_grad, values_grad)
}

/// The gradients of a reduction over rows.
#[derive(Clone, Copy)]
pub(super) struct Backward<'a> {
    pub(super) picked: Picked<'a>,
    pub(super) reduction: Reduction,
    /// `x`, the values and the result. Only a reduction that compares terms needs them.
    pub(super) forward: Option<[TensorView<'a>; 3]>,
    pub(super) out_grad: TensorView<'a>,
}

impl Backward<'_> {
    /// A gradient that is `None` goes to scratch memory.
    pub(super) fn run(
        self,
        context: &DeviceContext,
        x_grad: Option<TensorViewMut<'_>>,
        values_grad: Option<TensorViewMut<'_>>,
    ) -> Result<()> {
        let Self { picked: (selection, picked), reduction, forward, out_grad } = self;
        // Where they are not looked at, any tensor of their type and size serves.
        let [x, out] = forward.map_or([out_grad; 2], |[x, _, out]| [x, out]);
        let (values, mut scratch) = (forward.map(|[_, values, _]| values), [None, None]);
        let [x_scratch, values_scratch] = &mut scratch;
        let x_grad = match x_grad {
            Some(given) => given,
            None => x_scratch.insert(empty_like(context, x, x.shape())?).view_mut(),
        };
        let values_grad = match values_grad {
            Some(given) => given,
            None => values_scratch.insert(empty_like(context, x, &picked)?).view_mut(),
        };
        let (like_x, like_values) = (("x", x.shape()), ("x and index", &picked));
        let others = [
            (("out", out), like_x),
            (("out_grad", out_grad), like_x),
            (("x_grad", x_grad.view()), like_x),
            (("values_grad", values_grad.view()), like_values),
        ];
        for (argument, shape) in
            values.map(|values| (("values", values), like_values)).into_iter().chain(others)
        {
            check_shape(context, selection.op, argument, shape)?;
        }
        let Reduction { fold, includes_x: includes_table } = reduction;
        let args = ReduceGradArgs {
            selection,
            fold,
            includes_table,
            x,
            values,
            out,
            out_grad,
            x_grad,
            values_grad,
        };
        context.call::<ReduceGrad>(args)
    }
}
