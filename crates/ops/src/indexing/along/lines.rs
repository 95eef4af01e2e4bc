//! An element-wise index as one over rows.
//!
//! The first axes that the index is broadcast along become slabs, and the last ones the width of a
//! row. What is left of it is `[groups, positions, columns]`.

use scull_phi::{
    DType, DenseTensor, DeviceContext, Error, Result, Shape, StridedView, StridedViewMut,
    TensorView, TensorViewMut,
};

use super::AlongAxis;
use crate::combine::Values;
use crate::elementwise::{Input, Operand, Source, dense_copy, map};
use crate::index::{Groups, Rule, Selection};
use crate::indexing::forms::Scatter;
use crate::indexing::reduce::Reduction;
use crate::support::elements::index_type;

/// A tensor's elements, densely: its own if they are so already, or else a copy.
pub(super) enum Dense<'a> {
    Borrowed(TensorView<'a>),
    Copied(DenseTensor),
}

impl<'a> Dense<'a> {
    pub(super) fn of(
        context: &DeviceContext,
        op: &'static str,
        tensor: StridedView<'a>,
    ) -> Result<Self> {
        match tensor.into_dense() {
            Some(dense) => Ok(Self::Borrowed(dense)),
            None => dense_copy(context, op, Input::Tensor(tensor), tensor.dtype(), tensor.shape())
                .map(Self::Copied),
        }
    }

    pub(super) fn view(&self) -> TensorView<'_> {
        match self {
            Self::Borrowed(view) => *view,
            Self::Copied(copy) => copy.view(),
        }
    }
}

/// An index that fits the shape of `x`.
pub(super) struct Lines<'a> {
    pub(super) op: &'static str,
    pub(super) index: StridedView<'a>,
    pub(super) axis: usize,
    /// Whether a negative value counts from the end.
    pub(super) wraps: bool,
    x_shape: Shape,
    /// The axes from the first along which the index varies to the last. `axis` is among them.
    varied: std::ops::Range<usize>,
}

impl<'a> Lines<'a> {
    pub(super) fn new(
        context: &DeviceContext,
        op: &'static str,
        AlongAxis { index, axis, wraps }: AlongAxis<'a>,
        x_shape: &Shape,
    ) -> Result<Self> {
        let (axis, shape) = (x_shape.axis(axis)?, index.shape());
        context.check_place(op, "index", index.place())?;
        index_type(op, index.dtype())?;
        let is_inside = |at: usize| at == axis || shape[at] <= x_shape[at];
        if shape.rank() != x_shape.rank() || !(0..shape.rank()).all(is_inside) {
            let expected = format_args!("within {x_shape} on every axis but {axis}");
            return Err(Error::mismatch(op, "the shape of index", expected, shape));
        }
        let varies = |&at: &usize| index.is_empty() || shape[at] > 1 && index.strides()[at] > 0;
        let first = (0..axis).find(varies).unwrap_or(axis);
        let last = (axis..shape.rank()).rfind(varies).unwrap_or(axis);
        Ok(Self { op, index, axis, wraps, x_shape: *x_shape, varied: first..last + 1 })
    }

    /// Runs the `rest` of the op unless its first part has failed. Its own bad index does not stop
    /// it, since on a device that is not known yet. An earlier op's does: the first part has not run.
    pub(super) fn despite_bad_index(
        &self,
        first: Result<()>,
        rest: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        match first {
            Ok(()) => rest(),
            Err(Error::BadIndex { op, .. }) if op == self.op => first.and(rest()),
            Err(_) => first,
        }
    }

    /// The slabs, the groups, the columns and the width of a row.
    fn lengths(&self) -> [usize; 4] {
        let (shape, start, end) = (self.index.shape(), self.varied.start, self.varied.end);
        [&shape[..start], &shape[start..self.axis], &shape[self.axis + 1..end], &shape[end..]]
            .map(|lengths| lengths.iter().product())
    }

    /// Whether to take rows is quicker than to pick single elements, and can be done.
    pub(super) fn takes_rows(&self, dtype: DType) -> bool {
        const VECTOR_BYTES: usize = 16;
        let [slabs, groups, columns, width] = self.lengths();
        let is_plain = groups == 1 && columns == 1;
        // A GPU finds a position's group in 32 bits.
        is_plain
            || width.saturating_mul(dtype.size()) >= VECTOR_BYTES
                && u32::try_from(self.index.len() / slabs / width).is_ok()
    }

    /// The index without its slabs and its rows' width.
    pub(super) fn distinct_values(&self, context: &DeviceContext) -> Result<Dense<'a>> {
        let mut repeated = (0..self.x_shape.rank()).filter(|at| !self.varied.contains(at));
        let once =
            repeated.try_fold(self.index, |index, at| index.slice(at.cast_signed(), ..1, 1))?;
        Dense::of(context, self.op, once)
    }

    /// `values` is the result of [`distinct_values`](Self::distinct_values).
    pub(super) fn selection<'v>(&self, values: TensorView<'v>) -> Result<Selection<'v>> {
        let [slabs, count, columns, width] = self.lengths();
        let groups = Groups { count, positions: self.index.shape()[self.axis], columns };
        let rule = Rule {
            groups: (count != 1 || columns != 1).then_some(groups),
            repeats: width,
            wraps: self.wraps,
            ..Rule::over(&self.x_shape[self.axis..=self.axis])?
        };
        Ok(Selection::of_each(self.op, values, rule, [slabs, width]))
    }

    /// Adds the terms onto the table.
    pub(super) fn scatter<'v>(
        &self,
        index: TensorView<'v>,
        values: TensorView<'v>,
    ) -> Result<Scatter<'v>> {
        Ok(Scatter::adding(self.selection(index)?, "values", Values::Rows(values)))
    }

    /// Sends the terms by a reduction. `held` keeps them, if they need a tensor.
    pub(super) fn put<'v, 't: 'v>(
        &self,
        context: &DeviceContext,
        index: TensorView<'v>,
        (values, dtype): (Operand<'t>, DType),
        reduction: Reduction,
        held: &'v mut Option<Dense<'t>>,
    ) -> Result<Scatter<'v>> {
        if let Some(value) = values.scalar().filter(|_| reduction == Reduction::ASSIGN) {
            return Ok(Scatter::filling(self.selection(index)?, value));
        }
        let terms = held.insert(self.terms(context, values, dtype)?);
        Ok(self.scatter(index, (*terms).view())?.reducing(reduction))
    }

    /// One term for each place of the index.
    pub(super) fn terms<'v>(
        &self,
        context: &DeviceContext,
        values: Operand<'v>,
        dtype: DType,
    ) -> Result<Dense<'v>> {
        let shape = self.index.shape();
        let values = match values.input(self.op, dtype)? {
            Input::Tensor(values) => values,
            scalar @ (Input::Scalar(_) | Input::Output) => {
                return dense_copy(context, self.op, scalar, dtype, shape).map(Dense::Copied);
            }
        };
        context.check_place(self.op, "values", values.place())?;
        let own = values.shape();
        if own.rank() != shape.rank()
            || own.iter().zip(shape.iter()).any(|(own, needed)| own < needed)
        {
            let expected = format_args!("at least {shape}, to fit index");
            return Err(Error::mismatch(self.op, "the shape of values", expected, own));
        }
        let mut axes = (0..).zip(shape.iter());
        Dense::of(
            context,
            self.op,
            axes.try_fold(values, |values, (at, &len)| values.slice(at, ..len, 1))?,
        )
    }

    pub(super) fn check_like_index(
        &self,
        context: &DeviceContext,
        name: &str,
        tensor: StridedView<'_>,
    ) -> Result<()> {
        self.check(context, name, tensor, ("index", self.index.shape()))
    }

    pub(super) fn check_like_x(
        &self,
        context: &DeviceContext,
        name: &str,
        tensor: StridedView<'_>,
    ) -> Result<()> {
        self.check(context, name, tensor, ("x", &self.x_shape))
    }

    fn check(
        &self,
        context: &DeviceContext,
        name: &str,
        tensor: StridedView<'_>,
        (other, shape): (&str, &Shape),
    ) -> Result<()> {
        context.check_place(self.op, name, tensor.place())?;
        if tensor.shape() == shape {
            return Ok(());
        }
        let (what, expected) =
            (format_args!("the shape of {name}"), format_args!("{shape}, to fit {other}"));
        Err(Error::mismatch(self.op, what, expected, tensor.shape()))
    }

    /// Each axis on which the index is shorter than `x`, with its length there.
    fn short_axes(&self) -> impl Iterator<Item = (isize, usize)> {
        let shape = self.index.shape();
        let axes = (0..shape.rank()).filter(|&at| at != self.axis && shape[at] < self.x_shape[at]);
        axes.map(|at| (at.cast_signed(), shape[at]))
    }

    pub(super) fn reaches_all(&self) -> bool {
        self.short_axes().next().is_none()
    }

    /// What the index can reach of a tensor like `x`.
    pub(super) fn part_of<'v>(&self, x: StridedView<'v>) -> Result<StridedView<'v>> {
        self.short_axes().try_fold(x, |x, (axis, len)| x.slice(axis, ..len, 1))
    }

    pub(super) fn part_of_mut<'v>(&self, x: StridedViewMut<'v>) -> Result<StridedViewMut<'v>> {
        self.short_axes().try_fold(x, |x, (axis, len)| x.slice(axis, ..len, 1))
    }

    /// Has `fill` make the part of `out` that the index can reach, from that part of `base`. The rest
    /// is that of `base`, or zeros.
    pub(super) fn fill_from(
        &self,
        context: &DeviceContext,
        base: Option<StridedView<'_>>,
        out: TensorViewMut<'_>,
        fill: impl FnOnce(Option<TensorView<'_>>, TensorViewMut<'_>) -> Result<()>,
    ) -> Result<()> {
        self.check_like_x(context, "the output", out.view().strided())?;
        let dense =
            base.map(|base| Dense::of(context, self.op, self.part_of(base)?)).transpose()?;
        let dense = dense.as_ref().map(Dense::view);
        if self.reaches_all() {
            return fill(dense, out);
        }
        // It is put together aside, so that a lack of memory leaves `out` as it was.
        let rest = base.map_or(Input::Scalar(0), Input::Tensor);
        let mut whole = dense_copy(context, self.op, rest, out.dtype(), out.shape())?;
        let place = self.part_of_mut(whole.strided_mut())?;
        let mut part = DenseTensor::empty(context, place.dtype(), place.shape())?;
        let filled = fill(dense, part.view_mut());
        let placed = self.despite_bad_index(filled, || {
            map(context, self.op, Source::One(Input::Tensor(part.strided())), place)
        });
        self.despite_bad_index(placed, || { out }.copy_from(context, &whole))
    }
}
