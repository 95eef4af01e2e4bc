//! The checks that ops make on their tensors.

use std::fmt::Display;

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
