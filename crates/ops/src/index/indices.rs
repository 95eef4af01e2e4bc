//! The index argument of an op.

use scull_phi::{DenseTensor, Error, Result, Shape, TensorView};

use super::IndexPlan;
use crate::support::check::Argument;

/// The index of an op: a tensor of i32, u32 or i64, an [`IndexPlan`], or the rows of a
/// [`SparseRows`](crate::SparseRows).
#[derive(Debug, Clone, Copy)]
pub struct Indices<'a> {
    pub(super) values: TensorView<'a>,
    pub(super) origin: Origin<'a>,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Origin<'a> {
    Tensor,
    Plan(&'a IndexPlan),
    /// Unused places hold the number of rows of the table.
    Padded(usize),
    /// This value names no row, and none counts from the end.
    Sentinel(i64),
    /// No value counts from the end.
    NonNegative,
    /// The values are those of the first axis, and these are the others'.
    PerAxis(&'a [TensorView<'a>]),
}

impl<'a> From<TensorView<'a>> for Indices<'a> {
    #[inline]
    fn from(values: TensorView<'a>) -> Self {
        Self { values, origin: Origin::Tensor }
    }
}

impl<'a> From<&TensorView<'a>> for Indices<'a> {
    #[inline]
    fn from(values: &TensorView<'a>) -> Self {
        (*values).into()
    }
}

impl<'a> From<&'a DenseTensor> for Indices<'a> {
    #[inline]
    fn from(values: &'a DenseTensor) -> Self {
        values.view().into()
    }
}

impl<'a> From<&'a IndexPlan> for Indices<'a> {
    fn from(plan: &'a IndexPlan) -> Self {
        Self { values: plan.index(), origin: Origin::Plan(plan) }
    }
}

impl<'a> Indices<'a> {
    /// An index over one axis in which `sentinel` names no row, and is no error: it takes zeros,
    /// and sends nothing. No negative value counts from the end.
    pub fn with_sentinel(values: impl Into<TensorView<'a>>, sentinel: i64) -> Self {
        Self { values: values.into(), origin: Origin::Sentinel(sentinel) }
    }

    /// An index in which a negative value is bad, and does not count from the end.
    pub fn non_negative(values: impl Into<TensorView<'a>>) -> Self {
        Self { values: values.into(), origin: Origin::NonNegative }
    }

    /// Tuples whose coordinates lie in a tensor for each axis, as in NumPy's `x[rows, columns]`. The
    /// tensors have one shape `[I...]` and one type.
    ///
    /// An op that takes tuples, such as [`gather_nd`](crate::gather_nd), sees them as stacked into
    /// `[I..., K]`, and an error counts positions in that shape. A GPU reads them where they are.
    pub fn per_axis(axes: &'a [TensorView<'a>]) -> Result<Self> {
        const NAME: &str = "per_axis";
        let no_axis = || Error::invalid_argument(NAME, "there is no tensor");
        let (&values, later) = axes.split_first().ok_or_else(no_axis)?;
        for (number, axis) in (1_usize..).zip(later) {
            Argument::anywhere(NAME, format_args!("tensor {number}"), axis)
                .has_dtype_of("tensor 0", values.dtype())?
                .has_shape_for("tensor 0", values.shape())?;
        }
        Ok(Self { values, origin: Origin::PerAxis(later) })
    }

    /// Distinct rows of i64, with `table_rows` in the unused places.
    pub(crate) fn padded(values: TensorView<'a>, table_rows: usize) -> Self {
        Self { values, origin: Origin::Padded(table_rows) }
    }

    /// The values, for an op that cannot leave out any position.
    #[inline]
    pub(crate) fn without_padding(self, op: &'static str) -> Result<TensorView<'a>> {
        let reason = match self.origin {
            Origin::Plan(plan) if plan.sentinel().is_some() => "the plan has a sentinel",
            Origin::Tensor | Origin::Plan(_) => return Ok(self.values),
            Origin::Padded(_) => "the index is a SparseRows: pass its trimmed rows",
            Origin::Sentinel(_) => "the index has a sentinel",
            Origin::NonNegative => "the index refuses negative values",
            Origin::PerAxis(_) => "the index has a tensor for each axis",
        };
        Err(Error::unsupported(op, reason))
    }

    /// A plan over one axis was taken in any shape, so an op must not refuse it for that. Unless
    /// `is_taken` says that the op takes its shape, it becomes a vector.
    #[inline]
    pub(crate) fn with_plan_flattened(self, is_taken: impl Fn(&[usize]) -> bool) -> Result<Self> {
        match self.origin {
            Origin::Plan(plan) if plan.rule().axes.rank() == 1 && !is_taken(self.shape()) => {
                Ok(Self { values: self.values.reshape(&[self.values.len()])?, ..self })
            }
            Origin::Tensor
            | Origin::Plan(_)
            | Origin::Padded(_)
            | Origin::Sentinel(_)
            | Origin::NonNegative
            | Origin::PerAxis(_) => Ok(self),
        }
    }

    /// The number of its tensors, if it has one for each axis.
    #[inline]
    pub(crate) fn axis_count(&self) -> Option<usize> {
        let Origin::PerAxis(later) = self.origin else { return None };
        Some(1 + later.len())
    }

    #[inline]
    pub(crate) fn shape(&self) -> &Shape {
        self.values.shape()
    }
}
