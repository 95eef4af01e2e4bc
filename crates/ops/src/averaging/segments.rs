//! Where each tensor of a list has its state, in allocations that the whole list shares.

use std::fmt;
use std::ops::Range;

use scull_memory::Buffer;
use scull_phi::{
    DType, DenseTensor, DeviceContext, Error, Result, Shape, TensorView, TensorViewMut,
};
use scull_platform::Place;

use crate::support::check::Argument;
use crate::support::elements::{ElementType, Numeric};

/// Each tensor's state starts on a cache line of any device.
const ALIGNMENT: usize = 128;

/// The type that values are averaged in.
#[derive(Clone, Copy)]
pub(super) enum Precision {
    F32,
    F64,
}

impl Precision {
    /// Half-precision sums would stop growing after a few hundred steps.
    pub(super) fn of(param: Numeric) -> Self {
        use Numeric::{BF16, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
        match param {
            F16 | BF16 | F32 => Self::F32,
            F64 | U8 | U16 | U32 | U64 | I8 | I16 | I32 | I64 => Self::F64,
        }
    }

    pub(super) fn dtype(self) -> DType {
        match self {
            Self::F32 => DType::F32,
            Self::F64 => DType::F64,
        }
    }
}

/// One tensor, and where its state is.
#[derive(Clone, Copy)]
pub(super) struct Segment {
    pub(super) shape: Shape,
    pub(super) param_type: DType,
    /// `None` if its state is its latest value, which lies among the copies.
    pub(super) averaged: Option<Numeric>,
    pub(super) offset: usize,
}

impl Segment {
    /// A tensor whose state has allocations of its own.
    pub(super) fn alone(op: &'static str, param: TensorView<'_>, is_copied: bool) -> Result<Self> {
        let param_type = param.dtype();
        let averaged = ElementType::of(param_type).averaged.filter(|_| !is_copied);
        if averaged.is_none() && !is_copied {
            return Err(Error::invalid_argument(op, format_args!("{param_type} has no average")));
        }
        Ok(Self { shape: *param.shape(), param_type, averaged, offset: 0 })
    }

    pub(super) fn is_copied(&self) -> bool {
        self.averaged.is_none()
    }

    pub(super) fn state_type(&self) -> DType {
        self.averaged.map_or(self.param_type, |averaged| Precision::of(averaged).dtype())
    }

    pub(super) fn bytes(&self) -> usize {
        self.shape.element_count().saturating_mul(self.state_type().size())
    }

    /// Its part of the allocation with this number.
    pub(super) fn part(&self, buffer: usize) -> Part {
        Part { buffer, offset: self.offset, dtype: self.state_type(), shape: self.shape }
    }
}

/// The segments of a list, in order.
#[derive(Default)]
pub(crate) struct Segments {
    pub(super) list: Vec<Segment>,
    /// Empty if the list has only positions.
    pub(super) names: Vec<Box<str>>,
    pub(super) averaged_bytes: usize,
    pub(super) copied_bytes: usize,
}

impl Segments {
    pub(super) fn push(
        &mut self,
        op: &'static str,
        param: TensorView<'_>,
        is_copied: bool,
    ) -> Result<()> {
        let bytes = if is_copied { &mut self.copied_bytes } else { &mut self.averaged_bytes };
        let segment = Segment { offset: *bytes, ..Segment::alone(op, param, is_copied)? };
        *bytes = (bytes.checked_add(segment.bytes()))
            .and_then(|end| end.checked_next_multiple_of(ALIGNMENT))
            .ok_or_else(|| {
                Error::invalid_argument(op, "the tensors have too many bytes to address")
            })?;
        self.list.push(segment);
        Ok(())
    }

    /// The tensor at this position, as errors call it.
    pub(super) fn describe(&self, position: usize) -> impl fmt::Display {
        fmt::from_fn(move |f| match self.names.get(position) {
            Some(name) => write!(f, "{name:?}"),
            None => write!(f, "parameter {position}"),
        })
    }

    /// Fails unless `param` could be the tensor at this position.
    #[inline]
    pub(super) fn check_one(
        &self,
        op: &'static str,
        context: &DeviceContext,
        position: usize,
        param: &TensorView<'_>,
    ) -> Result<()> {
        let segment = &self.list[position];
        let argument = Argument::on_or_pinned(context, op, self.describe(position), param)?;
        argument.has_dtype(segment.param_type)?.has_shape(&segment.shape).map(drop)
    }

    /// The same for the whole list.
    pub(super) fn check(
        &self,
        op: &'static str,
        context: &DeviceContext,
        params: &[TensorView<'_>],
    ) -> Result<()> {
        if params.len() != self.list.len() {
            let what = "the number of parameters";
            return Err(Error::mismatch(op, what, self.list.len(), params.len()));
        }
        let mut params = params.iter().enumerate();
        params.try_for_each(|(position, param)| self.check_one(op, context, position, param))
    }
}

/// A tensor inside one of a state's allocations.
#[derive(Clone, Copy)]
pub(crate) struct Part {
    pub(super) buffer: usize,
    pub(super) offset: usize,
    pub(super) dtype: DType,
    pub(super) shape: Shape,
}

impl Part {
    /// One element of an allocation, as a tensor of shape `[1]`.
    pub(super) fn element(buffer: usize, dtype: DType, position: usize) -> Result<Self> {
        Ok(Self { buffer, offset: position * dtype.size(), dtype, shape: Shape::new(&[1])? })
    }

    pub(super) fn bytes(&self) -> usize {
        self.shape.element_count() * self.dtype.size()
    }

    fn range(&self) -> Range<usize> {
        self.offset..self.offset + self.bytes()
    }

    pub(super) fn of<'a>(&self, buffer: &'a DenseTensor) -> Result<TensorView<'a>> {
        let bytes = buffer.view().into_bytes().slice(self.range())?;
        TensorView::from_bytes(bytes, self.dtype, &self.shape)
    }

    pub(super) fn of_mut<'a>(&self, buffer: &'a mut DenseTensor) -> Result<TensorViewMut<'a>> {
        let bytes = buffer.view_mut().into_bytes().slice(self.range())?;
        TensorViewMut::from_bytes(bytes, self.dtype, &self.shape)
    }
}

/// An allocation for the state of a list.
pub(super) fn zeros(context: &DeviceContext, place: &Place, bytes: usize) -> Result<DenseTensor> {
    if place == context.place() {
        return DenseTensor::zeros(context, DType::U8, &[bytes]);
    }
    DenseTensor::from_buffer(Buffer::<u8>::zeros(place, bytes)?, &[bytes])
}
