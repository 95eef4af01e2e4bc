//! The ops that write or add rows, and the gradients of those that add.

use scull_phi::{DenseTensor, DeviceContext, Result, Shape, TensorView, TensorViewMut};

use super::forms::ScatterGrads;
use super::forms::{Scatter, adding_grads, adding_grads_into, scatter_op};
use super::reduce::{Backward, Reduction};
use super::shapes::{Form, Picked, along_axis, by_tuples};
use crate::combine::Target;
use crate::index::Indices;
use crate::support::scalar::Scalar;

scatter_op! {
    /// A copy of `x` whose row `index[k]` is `updates[k]`.
    ///
    /// With `overwrite`, the last duplicate wins, as a whole row. Without, an indexed row becomes
    /// the sum of its updates, and what `x` held there is lost: [`index_add`] keeps it.
    ///
    /// `index` is `[N]` or `[N, 1]`, and rows of `updates` from `N` on are ignored. With a scalar
    /// index, `updates` is one row. A negative value counts from the end.
    scatter, scatter_into, scatter_in_place(updates: TensorView<'a>, overwrite: bool) = scatter_rows
}

scatter_op! {
    /// [`scatter`] along any axis: `out[a, index[k], b] = updates[a, k, b]`, where `a` stands for the
    /// axes before `axis`. It takes no surplus updates.
    scatter_on_axis, scatter_on_axis_into, scatter_on_axis_in_place(updates: TensorView<'a>, axis: isize, overwrite: bool) =
        |context, index, x, updates, axis, overwrite| {
            let picked = along_axis("scatter_on_axis", Form::VectorColumnOrScalar, index, x, axis)?;
            replace_rows(context, picked, updates, overwrite)
        }
}

fn scatter_rows<'a>(
    context: &DeviceContext,
    index: Indices<'a>,
    x: &Shape,
    mut updates: TensorView<'a>,
    overwrite: bool,
) -> Result<Scatter<'a>> {
    let (selection, shape) = along_axis("scatter", Form::VectorColumnOrScalar, index, x, 0)?;
    let has_surplus = shape.rank() == x.len()
        && updates.shape().get(1..) == shape.get(1..)
        && updates.shape()[0] > shape[0];
    if has_surplus {
        updates = updates.rows(0..shape[0])?;
    }
    replace_rows(context, (selection, shape), updates, overwrite)
}

fn replace_rows<'a>(
    context: &DeviceContext,
    picked: Picked<'a>,
    updates: TensorView<'a>,
    overwrite: bool,
) -> Result<Scatter<'a>> {
    Ok(Scatter::new(context, picked, "updates", updates)?.reducing(replacement(overwrite)))
}

fn replacement(overwrite: bool) -> Reduction {
    if overwrite { Reduction::ASSIGN } else { Reduction::SUM.with_x_included(false) }
}

/// The gradients of [`scatter_on_axis`], for float types. They are the true derivatives, so an update
/// that a later duplicate overwrote gets zeros.
pub fn scatter_on_axis_grad<'a>(
    context: &DeviceContext,
    index: impl Into<Indices<'a>>,
    out_grad: impl Into<TensorView<'a>>,
    axis: isize,
    overwrite: bool,
) -> Result<ScatterGrads> {
    let out_grad = out_grad.into();
    let backward = replacement_backward(index.into(), out_grad, axis, overwrite)?;
    ScatterGrads::filled(context, out_grad.strided(), &backward.picked.1, |x_grad, updates_grad| {
        backward.run(context, Some(x_grad), Some(updates_grad))
    })
}

/// [`scatter_on_axis_grad`] into given tensors. A gradient that is `None` goes to scratch memory.
pub fn scatter_on_axis_grad_into<'a>(
    context: &DeviceContext,
    index: impl Into<Indices<'a>>,
    out_grad: impl Into<TensorView<'a>>,
    axis: isize,
    overwrite: bool,
    x_grad: Option<TensorViewMut<'a>>,
    updates_grad: Option<TensorViewMut<'a>>,
) -> Result<()> {
    replacement_backward(index.into(), out_grad.into(), axis, overwrite)?.run(
        context,
        x_grad,
        updates_grad,
    )
}

fn replacement_backward<'a>(
    index: Indices<'a>,
    out_grad: TensorView<'a>,
    axis: isize,
    overwrite: bool,
) -> Result<Backward<'a>> {
    let picked = along_axis(
        "scatter_on_axis_grad",
        Form::VectorColumnOrScalar,
        index,
        out_grad.shape(),
        axis,
    )?;
    Ok(Backward { picked, reduction: replacement(overwrite), forward: None, out_grad })
}

scatter_op! {
    /// A copy of `x` with `out[a, index[k], b] += values[a, k, b]`, where `a` stands for the axes
    /// before `axis`. `index` is `[N]`. A negative value or axis counts from the end.
    index_add, index_add_into, index_add_in_place(values: TensorView<'a>, axis: isize) = add_along_axis
}

scatter_op! {
    /// [`index_add`] of `scale` times the values, which is PyTorch's `alpha`. Each product is rounded
    /// once, in the type that is added in, and no copy of the values is made.
    ///
    /// For its gradients, [`multiply`](crate::multiply) the values' of [`index_add_grad`] by `scale`.
    index_add_scaled, index_add_scaled_into, index_add_scaled_in_place(values: TensorView<'a>, axis: isize, scale: impl Into<Scalar>) =
        |context, index, x, values, axis, scale| {
            let scale = Some(Into::into(scale));
            add_along_axis(context, index, x, values, axis).map(|adding| Scatter { scale, ..adding })
        }
}

fn add_along_axis<'a>(
    context: &DeviceContext,
    index: Indices<'a>,
    x: &Shape,
    values: TensorView<'a>,
    axis: isize,
) -> Result<Scatter<'a>> {
    Scatter::new(context, along_axis("index_add", Form::Vector, index, x, axis)?, "values", values)
}

/// The gradients of [`index_add`]: `out_grad` for `x`, and its indexed rows for the values.
pub fn index_add_grad<'a>(
    context: &DeviceContext,
    index: impl Into<Indices<'a>>,
    out_grad: impl Into<TensorView<'a>>,
    axis: isize,
) -> Result<ScatterGrads> {
    let out_grad = out_grad.into();
    adding_grads(
        context,
        along_axis("index_add_grad", Form::Vector, index.into(), out_grad.shape(), axis)?,
        out_grad,
    )
}

/// [`index_add_grad`] into given tensors. A gradient that is `None` is not computed.
pub fn index_add_grad_into<'a>(
    context: &DeviceContext,
    index: impl Into<Indices<'a>>,
    out_grad: impl Into<TensorView<'a>>,
    axis: isize,
    x_grad: Option<TensorViewMut<'a>>,
    values_grad: Option<TensorViewMut<'a>>,
) -> Result<()> {
    let out_grad = out_grad.into();
    let picked = along_axis("index_add_grad", Form::Vector, index.into(), out_grad.shape(), axis)?;
    adding_grads_into(context, picked, out_grad, x_grad, values_grad)
}

scatter_op! {
    /// A copy of `x` with `out[index[p]] += updates[p]`. The index is as for
    /// [`gather_nd`](crate::gather_nd), and `updates` has the shape of that op's result.
    scatter_nd_add, scatter_nd_add_into, scatter_nd_add_in_place(updates: TensorView<'a>) = add_by_tuples
}

fn add_by_tuples<'a>(
    context: &DeviceContext,
    index: Indices<'a>,
    x: &Shape,
    updates: TensorView<'a>,
) -> Result<Scatter<'a>> {
    Scatter::new(context, by_tuples("scatter_nd_add", index, x)?, "updates", updates)
}

/// The gradients of [`scatter_nd_add`]: `out_grad` for `x`, and its indexed parts for the updates.
pub fn scatter_nd_add_grad<'a>(
    context: &DeviceContext,
    index: impl Into<Indices<'a>>,
    out_grad: impl Into<TensorView<'a>>,
) -> Result<ScatterGrads> {
    let out_grad = out_grad.into();
    adding_grads(
        context,
        by_tuples("scatter_nd_add_grad", index.into(), out_grad.shape())?,
        out_grad,
    )
}

/// [`scatter_nd_add_grad`] into given tensors. A gradient that is `None` is not computed.
pub fn scatter_nd_add_grad_into<'a>(
    context: &DeviceContext,
    index: impl Into<Indices<'a>>,
    out_grad: impl Into<TensorView<'a>>,
    x_grad: Option<TensorViewMut<'a>>,
    updates_grad: Option<TensorViewMut<'a>>,
) -> Result<()> {
    let out_grad = out_grad.into();
    let picked = by_tuples("scatter_nd_add_grad", index.into(), out_grad.shape())?;
    adding_grads_into(context, picked, out_grad, x_grad, updates_grad)
}
