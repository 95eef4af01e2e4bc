//! The checks that ops make on their tensors.

use std::fmt::Display;

use scull_memory::Stream;
use scull_phi::{DType, DeviceContext, Error, Result, Shape, TensorView};

/// One argument of one call.
pub(crate) struct Argument<'a, N> {
    op: &'static str,
    name: N,
    tensor: &'a TensorView<'a>,
}

impl<'a, N: Display> Argument<'a, N> {
    /// Starts with the check that every argument needs: that the context can use it.
    #[inline]
    pub(crate) fn on(
        context: &DeviceContext,
        op: &'static str,
        name: N,
        tensor: &'a TensorView<'a>,
    ) -> Result<Self> {
        context.check_place(op, &name, tensor.place())?;
        Ok(Self { op, name, tensor })
    }

    /// For a tensor whose place is checked elsewhere.
    pub(crate) fn anywhere(op: &'static str, name: N, tensor: &'a TensorView<'a>) -> Self {
        Self { op, name, tensor }
    }

    /// For a kernel that can also reach the pinned memory of its device's platform.
    #[inline]
    pub(crate) fn on_or_pinned(
        context: &DeviceContext,
        op: &'static str,
        name: N,
        tensor: &'a TensorView<'a>,
    ) -> Result<Self> {
        let place = tensor.place();
        let devices = place.allocating_device().zip(context.place().device());
        if place.is_host() && devices.is_some_and(|(pinner, own)| pinner.shares_platform_with(own))
        {
            return Ok(Self { op, name, tensor });
        }
        Self::on(context, op, name, tensor)
    }

    /// `earlier` names the argument that has this type.
    #[inline]
    pub(crate) fn has_dtype_of(&self, earlier: &str, dtype: DType) -> Result<&Self> {
        if self.tensor.dtype() == dtype {
            return Ok(self);
        }
        Err(self.wrong_dtype(format_args!("{dtype}, like that of {earlier}")))
    }

    /// `others` names the arguments that call for this shape.
    #[inline]
    pub(crate) fn has_shape_for(&self, others: &str, shape: &Shape) -> Result<&Self> {
        if self.tensor.shape() == shape {
            return Ok(self);
        }
        Err(self.wrong_shape(format_args!("{shape}, to fit {others}")))
    }

    #[inline]
    pub(crate) fn has_dtype(&self, dtype: DType) -> Result<&Self> {
        if self.tensor.dtype() == dtype {
            Ok(self)
        } else {
            Err(self.mismatch("element type", dtype, self.tensor.dtype()))
        }
    }

    #[inline]
    pub(crate) fn has_shape(&self, shape: &Shape) -> Result<&Self> {
        if self.tensor.shape() == shape { Ok(self) } else { Err(self.wrong_shape(shape)) }
    }

    #[inline]
    pub(crate) fn has_len(&self, len: usize) -> Result<&Self> {
        if self.tensor.len() == len {
            Ok(self)
        } else {
            Err(self.mismatch("element count", len, self.tensor.len()))
        }
    }

    pub(crate) fn wrong_shape(&self, expected: impl Display) -> Error {
        self.mismatch("shape", expected, self.tensor.shape())
    }

    pub(crate) fn wrong_dtype(&self, expected: impl Display) -> Error {
        self.mismatch("element type", expected, self.tensor.dtype())
    }

    #[cold]
    fn mismatch(&self, property: &str, expected: impl Display, got: impl Display) -> Error {
        Error::mismatch(self.op, format_args!("the {property} of {}", self.name), expected, got)
    }
}

/// What a write of all of `output` would find, for an op that must know before it writes another.
pub(crate) fn check_writable(op: &'static str, output: &TensorView<'_>) -> Result<()> {
    match output.into_bytes() {
        bytes if bytes.is_read_only() && !bytes.is_empty() => Err(Error::read_only(op)),
        _ => Ok(()),
    }
}

/// The same with its type, and whether it is a part of an unwritten tensor. A capture leaves that to
/// each replay.
pub(crate) fn check_fillable(
    context: &DeviceContext,
    op: &'static str,
    name: &str,
    output: &TensorView<'_>,
    dtype: DType,
) -> Result<()> {
    Argument::on(context, op, name, output)?.has_dtype(dtype)?;
    check_writable(op, output)?;
    if is_capturing(context) || output.into_bytes().is_whole_buffer() {
        Ok(())
    } else {
        check_written(op, output)
    }
}

/// What a read of `input` would find.
pub(crate) fn check_written(op: &'static str, input: &TensorView<'_>) -> Result<()> {
    if input.is_empty() || input.into_bytes().is_written() {
        return Ok(());
    }
    Err(Error::unwritten(op))
}

/// A capture only records work, so what is written by then is known only at each replay.
#[inline]
pub(crate) fn is_capturing(context: &DeviceContext) -> bool {
    context.stream().is_some_and(Stream::is_capturing)
}
