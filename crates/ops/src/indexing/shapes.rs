//! Which index shapes each op takes, and what they select.

use scull_phi::{Error, Result, Shape};

use crate::index::{Indices, Rule, Selection};

/// A selection, and the shape of what it picks.
pub(super) type Picked<'a> = (Selection<'a>, Shape);

/// The shapes that an index over one axis may have.
#[derive(Clone, Copy)]
pub(super) enum Form {
    Vector,
    VectorOrColumn,
    /// A scalar removes the axis.
    VectorColumnOrScalar,
}

impl Form {
    /// The shape of the positions, if an index may have this shape.
    #[inline]
    fn batch(self, index: &[usize]) -> Option<&[usize]> {
        match (self, index) {
            (_, [_]) | (Self::VectorColumnOrScalar, []) => Some(index),
            (Self::VectorOrColumn | Self::VectorColumnOrScalar, [_, 1]) => Some(&index[..1]),
            _ => None,
        }
    }

    /// The index as an op of this form sees it.
    #[inline]
    pub(super) fn fit(self, index: Indices<'_>) -> Result<Indices<'_>> {
        index.with_plan_flattened(|shape| self.batch(shape).is_some())
    }

    fn describe(self) -> &'static str {
        match self {
            Self::Vector => "[N]",
            Self::VectorOrColumn => "[N] or [N, 1]",
            Self::VectorColumnOrScalar => "[N], [N, 1] or []",
        }
    }
}

#[inline]
pub(super) fn along_axis<'a>(
    op: &'static str,
    form: Form,
    index: Indices<'a>,
    x: &Shape,
    axis: isize,
) -> Result<Picked<'a>> {
    let axis = x.axis(axis)?;
    let index = form.fit(index)?;
    let shape = *index.shape();
    let batch = form
        .batch(&shape)
        .ok_or_else(|| Error::mismatch(op, "the shape of index", form.describe(), shape))?;
    Selection::new(op, index, Rule::over(&x[axis..=axis])?, (x, axis), batch)
}

pub(super) fn by_tuples<'a>(
    op: &'static str,
    index: Indices<'a>,
    x: &[usize],
) -> Result<Picked<'a>> {
    by_tuples_from(op, index, x, 0)
}

pub(super) fn by_tuples_from<'a>(
    op: &'static str,
    index: Indices<'a>,
    x: &[usize],
    axis: usize,
) -> Result<Picked<'a>> {
    let shape = *index.shape();
    let (rule, batch) = match index.axis_count() {
        // Too many tensors are an error of the selection.
        Some(count) => (Rule::over(&x[axis..x.len().min(axis + count)])?, &shape[..]),
        None => Rule::for_tuples(op, &shape, &x[axis..])?,
    };
    Selection::new(op, index, rule, (x, axis), batch)
}

pub(super) fn from_embedding<'a>(
    op: &'static str,
    index: Indices<'a>,
    weight: &Shape,
    padding_idx: Option<usize>,
) -> Result<Picked<'a>> {
    let [rows, _] = **weight else {
        return Err(Error::mismatch(op, "the shape of weight", "[R, W]", weight));
    };
    let batch = *index.shape();
    Selection::new(op, index, Rule::for_embedding(op, rows, padding_idx)?, (weight, 0), &batch)
}
