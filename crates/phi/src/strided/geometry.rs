//! Where each element of a strided tensor lies, and how each view changes that.

use std::fmt;
use std::ops::{Range, RangeBounds};

use scull_platform::{Error, Place, Result};

use crate::meta::{Meta, range_within};
use crate::{DType, Layout, Shape};

const OP: &str = "strided view";

/// Its span, from the first element to the last, has at most `isize::MAX` bytes. So has any stride.
#[derive(Clone, Copy)]
pub(super) struct Geometry {
    pub(super) meta: Meta,
    strides: [usize; Shape::MAX_RANK],
}

/// A view of some elements of another, and its bytes within that one's span.
pub(super) type Part = (Geometry, Range<usize>);

impl Geometry {
    #[inline]
    pub(super) fn dense(meta: Meta) -> Self {
        let mut strides = [0; Shape::MAX_RANK];
        let mut stride = usize::from(!meta.shape.contains(&0));
        for (axis, &length) in meta.shape.iter().enumerate().rev() {
            (strides[axis], stride) = (stride, stride * length);
        }
        Self { meta, strides }
    }

    pub(super) fn new(dtype: DType, shape: &[usize], given: &[usize]) -> Result<Self> {
        let meta = Meta::new(dtype, shape)?;
        if given.len() != shape.len() {
            return Err(Error::mismatch(OP, "the number of strides", shape.len(), given.len()));
        }
        let mut geometry = Self::dense(meta);
        if shape.contains(&0) {
            return Ok(geometry);
        }
        // No step is taken along an axis of one element, so its stride may be anything.
        let stepped = (0..shape.len()).filter(|&axis| shape[axis] > 1);
        let mut room = isize::MAX as usize / dtype.size() - 1;
        geometry.strides.fill(0);
        for axis in stepped {
            let reach = given[axis].checked_mul(shape[axis] - 1);
            room = reach.and_then(|reach| room.checked_sub(reach)).ok_or_else(|| {
                let reason =
                    format_args!("{shape:?} with strides {given:?} is too large to address");
                Error::invalid_argument(OP, reason)
            })?;
            geometry.strides[axis] = given[axis];
        }
        Ok(geometry)
    }

    #[inline]
    pub(super) fn strides(&self) -> &[usize] {
        &self.strides[..self.meta.shape.rank()]
    }

    /// The length and the stride of each axis.
    #[inline]
    fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, usize)> {
        self.meta.shape.iter().copied().zip(self.strides().iter().copied())
    }

    #[inline]
    pub(super) fn span_bytes(&self) -> usize {
        if self.meta.shape.contains(&0) {
            return 0;
        }
        let last: usize = self.axes().map(|(length, stride)| (length - 1) * stride).sum();
        (last + 1) * self.meta.dtype.size()
    }

    #[inline]
    pub(super) fn is_dense(&self) -> bool {
        let mut stepped = self.axes().rev().filter(|&(length, _)| length > 1);
        let next = |dense, (length, stride)| (stride == dense).then_some(dense * length);
        self.meta.shape.contains(&0) || stepped.try_fold(1, next).is_some()
    }

    /// Each stride must pass over all that the shorter ones reach. To settle the rarer cases is a
    /// subset-sum problem, so those are refused too.
    pub(super) fn check_no_overlap(&self) -> Result<()> {
        let mut axes = [(0, 0); Shape::MAX_RANK];
        axes.iter_mut().zip(self.axes()).for_each(|(slot, axis)| *slot = axis);
        axes.sort_unstable_by_key(|&(_, stride)| stride);
        let mut stepped = axes.into_iter().filter(|&(length, _)| length > 1);
        let next =
            |reach, (length, stride)| (stride > reach).then(|| reach + (length - 1) * stride);
        if self.meta.shape.contains(&0) || stepped.try_fold(0, next).is_some() {
            return Ok(());
        }
        let (shape, strides) = (self.meta.shape, self.strides());
        let reason = format_args!(
            "{shape} with strides {strides:?} may overlap itself, so it cannot be written"
        );
        Err(Error::invalid_argument(OP, reason))
    }

    /// Itself, from element `offset` of storage that holds `len` elements.
    pub(super) fn within(self, offset: usize, len: usize) -> Result<Part> {
        let (size, bytes) = (self.meta.dtype.size(), self.span_bytes());
        let end = offset as i128 + (bytes / size) as i128;
        if end > len as i128 {
            return Err(Error::OutOfRange { what: "the view's end", value: end, count: len });
        }
        Ok(self.starting_at(offset))
    }

    fn starting_at(self, offset: usize) -> Part {
        match self.span_bytes() {
            0 => (self, 0..0),
            bytes => {
                let start = offset * self.meta.dtype.size();
                (self, start..start + bytes)
            }
        }
    }

    fn with_axes(&self, axes: impl Iterator<Item = (usize, usize)>) -> Result<Self> {
        // With room for one too many, which `Shape` then refuses.
        let [mut lengths, mut strides] = [[0; Shape::MAX_RANK + 1]; 2];
        let mut rank = 0;
        for axis in axes {
            (lengths[rank], strides[rank]) = axis;
            rank += 1;
        }
        let meta = Meta::new(self.meta.dtype, &lengths[..rank])?;
        Ok(Self { meta, strides: std::array::from_fn(|axis| strides[axis]) })
    }

    pub(super) fn slice(
        &self,
        axis: isize,
        range: impl RangeBounds<usize>,
        step: usize,
    ) -> Result<Part> {
        let axis = self.meta.shape.axis(axis)?;
        let range = range_within("slice", "slice end", range, self.meta.shape[axis])?;
        if step == 0 {
            return Err(Error::invalid_argument("slice", "the step is zero"));
        }
        let (length, stride) = (range.len().div_ceil(step), self.strides[axis]);
        let sliced = (length, if length > 1 { stride * step } else { stride });
        let axes = self.axes().enumerate().map(|(at, own)| if at == axis { sliced } else { own });
        let mut part = self.with_axes(axes)?;
        part.meta.layout = self.meta.layout;
        Ok(part.starting_at(range.start * stride))
    }

    pub(super) fn select(&self, axis: isize, index: isize) -> Result<Part> {
        let axis = self.meta.shape.axis(axis)?;
        let index = crate::shape::from_either_end("index", index, self.meta.shape[axis])?;
        let others = self.axes().enumerate().filter(|&(at, _)| at != axis).map(|(_, own)| own);
        Ok(self.with_axes(others)?.starting_at(index * self.strides[axis]))
    }

    pub(super) fn transpose(&self, first: isize, second: isize) -> Result<Part> {
        let mut order: [isize; Shape::MAX_RANK] = std::array::from_fn(|axis| axis as isize);
        order.swap(self.meta.shape.axis(first)?, self.meta.shape.axis(second)?);
        self.permute(&order[..self.meta.shape.rank()])
    }

    pub(super) fn permute(&self, order: &[isize]) -> Result<Part> {
        let shape = &self.meta.shape;
        if order.len() != shape.rank() {
            return Err(Error::mismatch(
                "permute",
                "the number of axes",
                shape.rank(),
                order.len(),
            ));
        }
        let mut axes = [0; Shape::MAX_RANK];
        for (at, &given) in order.iter().enumerate() {
            axes[at] = shape.axis(given)?;
            if axes[..at].contains(&axes[at]) {
                let reason = format_args!("{order:?} names axis {} twice", axes[at]);
                return Err(Error::invalid_argument("permute", reason));
            }
        }
        let moved = axes[..order.len()].iter().map(|&axis| (shape[axis], self.strides[axis]));
        Ok(self.with_axes(moved)?.starting_at(0))
    }

    pub(super) fn unsqueeze(&self, axis: isize) -> Result<Part> {
        let axis = crate::shape::from_either_end("axis", axis, self.meta.shape.rank() + 1)?;
        let axes = self.axes().take(axis).chain([(1, 0)]).chain(self.axes().skip(axis));
        Ok(self.with_axes(axes)?.starting_at(0))
    }

    #[inline]
    pub(super) fn broadcast(&self, shape: &[usize]) -> Result<Part> {
        let (own, meta) = (&self.meta.shape, Meta::new(self.meta.dtype, shape)?);
        let mut pairs = own.iter().rev().zip(shape.iter().rev());
        if own.rank() > shape.len() || pairs.any(|(&own, &wanted)| own != wanted && own != 1) {
            let expected = format_args!("one that broadcasts to {shape:?}");
            return Err(Error::mismatch("broadcast", "the shape", expected, own));
        }
        let (mut strides, added) = ([0; Shape::MAX_RANK], shape.len() - own.rank());
        for (slot, (length, stride)) in strides[added..].iter_mut().zip(self.axes()) {
            *slot = if length == 1 { 0 } else { stride };
        }
        let layout = if added == 0 { self.meta.layout } else { Layout::default() };
        Ok(Self { meta: Meta { layout, ..meta }, strides }.starting_at(0))
    }

    pub(super) fn describe(
        &self,
        name: &str,
        place: &Place,
        f: &mut fmt::Formatter<'_>,
    ) -> fmt::Result {
        let Meta { dtype, shape, .. } = self.meta;
        write!(f, "{name}({dtype} {shape} with strides {:?} on {place})", self.strides())
    }
}
