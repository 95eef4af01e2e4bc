//! The ops whose index has a value for each element: PyTorch's `gather` and `scatter`.

pub(crate) mod grad;
mod lines;

use scull_phi::{DenseTensor, DeviceContext, Result, StridedView, StridedViewMut, TensorViewMut};

use self::lines::Lines;
use super::reduce::Reduction;
use crate::combine::Target;
use crate::elementwise::{Input, Operand, Source, dense_copy, map};
use crate::support::output::filled_like;
use crate::take::{Take, TakeArgs};

/// `out[a, k, b] = x[a, index[a, k, b], b]`, where `a` stands for the axes before `axis`. This is
/// PyTorch's `gather`.
///
/// `index` has the rank of `x`, and is no longer than `x` on any other axis. The result has its
/// shape. A negative value or axis counts from the end. An index that is
/// [broadcast](StridedView::broadcast) along the last axes takes whole rows, as
/// [`index_select`](crate::index_select) does.
pub fn take_along_axis<'a>(
    context: &DeviceContext,
    x: impl Into<StridedView<'a>>,
    index: impl Into<StridedView<'a>>,
    axis: isize,
) -> Result<DenseTensor> {
    let (x, index) = (x.into(), index.into());
    filled_like(context, &x, index.shape(), |out| {
        take_along_axis_into(context, x, index, axis, out.view_mut())
    })
}

/// [`take_along_axis`] into a given tensor.
pub fn take_along_axis_into<'a>(
    context: &DeviceContext,
    x: impl Into<StridedView<'a>>,
    index: impl Into<StridedView<'a>>,
    axis: isize,
    out: impl Into<TensorViewMut<'a>>,
) -> Result<()> {
    AlongAxis::new(index, axis).take_into(context, x, out)
}

fn take(
    context: &DeviceContext,
    lines: &Lines<'_>,
    x: StridedView<'_>,
    out: TensorViewMut<'_>,
) -> Result<()> {
    lines.check_like_index(context, "the output", out.view().strided())?;
    let table = lines.part_of(x)?;
    match table.into_dense().filter(|_| lines.takes_rows(x.dtype())) {
        Some(table) => {
            let index = lines.distinct_values(context)?;
            context.call::<Take>(TakeArgs { selection: lines.selection(index.view())?, table, out })
        }
        None => {
            let source =
                Source::Picked { table, index: lines.index, axis: lines.axis, wraps: lines.wraps };
            map(context, lines.op, source, out.strided())
        }
    }
}

/// A copy of `x` in which `out[a, index[a, k, b], b]` takes the terms `values[a, k, b]`, by a
/// [`Reduction`]. This is PyTorch's `scatter`, `scatter_add` and `scatter_reduce`.
///
/// `index` is as for [`take_along_axis`]. `values` is a scalar, or a tensor that is at least as long
/// as `index` on every axis. An element's terms come in the order of `k`, and are added as
/// [`index_add`](crate::index_add) adds a row's.
pub fn put_along_axis<'a>(
    context: &DeviceContext,
    x: impl Into<StridedView<'a>>,
    index: impl Into<StridedView<'a>>,
    values: impl Into<Operand<'a>>,
    axis: isize,
    reduction: Reduction,
) -> Result<DenseTensor> {
    let (x, index, values) = (x.into(), index.into(), values.into());
    filled_like(context, &x, x.shape(), |out| {
        put_along_axis_into(context, x, index, values, axis, reduction, out.view_mut())
    })
}

const PUT: &str = "put_along_axis";

/// [`put_along_axis`] into a given tensor.
pub fn put_along_axis_into<'a>(
    context: &DeviceContext,
    x: impl Into<StridedView<'a>>,
    index: impl Into<StridedView<'a>>,
    values: impl Into<Operand<'a>>,
    axis: isize,
    reduction: Reduction,
    out: impl Into<TensorViewMut<'a>>,
) -> Result<()> {
    AlongAxis::new(index, axis).put_into(context, x, values, reduction, out)
}

/// [`put_along_axis`] on `x` itself. With a bad index, `x` stays as it was.
pub fn put_along_axis_in_place<'a>(
    context: &DeviceContext,
    x: impl Into<StridedViewMut<'a>>,
    index: impl Into<StridedView<'a>>,
    values: impl Into<Operand<'a>>,
    axis: isize,
    reduction: Reduction,
) -> Result<()> {
    AlongAxis::new(index, axis).put_in_place(context, x, values, reduction)
}

/// An element-wise index with its axis, for a call that needs an option.
#[derive(Debug, Clone, Copy)]
pub struct AlongAxis<'a> {
    index: StridedView<'a>,
    axis: isize,
    wraps: bool,
}

impl<'a> AlongAxis<'a> {
    /// `index` and `axis` as [`take_along_axis`] reads them.
    pub fn new(index: impl Into<StridedView<'a>>, axis: isize) -> Self {
        Self { index: index.into(), axis, wraps: true }
    }

    /// Makes a negative value a bad index, as it is in PyTorch.
    #[must_use]
    pub fn non_negative(self) -> Self {
        Self { wraps: false, ..self }
    }

    /// [`take_along_axis_into`].
    pub fn take_into(
        self,
        context: &DeviceContext,
        x: impl Into<StridedView<'a>>,
        out: impl Into<TensorViewMut<'a>>,
    ) -> Result<()> {
        let x = x.into();
        take(context, &Lines::new(context, "take_along_axis", self, x.shape())?, x, out.into())
    }

    /// [`put_along_axis_into`].
    pub fn put_into(
        self,
        context: &DeviceContext,
        x: impl Into<StridedView<'a>>,
        values: impl Into<Operand<'a>>,
        reduction: Reduction,
        out: impl Into<TensorViewMut<'a>>,
    ) -> Result<()> {
        let x = x.into();
        let lines = Lines::new(context, PUT, self, x.shape())?;
        let (index, values, mut held) =
            (lines.distinct_values(context)?, (values.into(), x.dtype()), None);
        let scatter = lines.put(context, index.view(), values, reduction, &mut held)?;
        lines.fill_from(context, Some(x), out.into(), |base, out| {
            scatter.to(context, Target::Fresh { base, out })
        })
    }

    /// [`put_along_axis_in_place`].
    pub fn put_in_place(
        self,
        context: &DeviceContext,
        x: impl Into<StridedViewMut<'a>>,
        values: impl Into<Operand<'a>>,
        reduction: Reduction,
    ) -> Result<()> {
        let x = x.into();
        let lines = Lines::new(context, PUT, self, x.shape())?;
        let (index, values, mut held) =
            (lines.distinct_values(context)?, (values.into(), x.dtype()), None);
        let scatter = lines.put(context, index.view(), values, reduction, &mut held)?;
        let mut part = lines.part_of_mut(x)?;
        if let Some(dense) = part.view_mut().into_dense() {
            return scatter.to(context, Target::InPlace(dense));
        }
        let mut copy =
            dense_copy(context, PUT, Input::Tensor(part.view()), part.dtype(), part.shape())?;
        lines.despite_bad_index(scatter.to(context, Target::InPlace(copy.view_mut())), || {
            map(context, PUT, Source::One(Input::Tensor(copy.strided())), part)
        })
    }
}
