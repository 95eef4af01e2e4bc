//! An argument that is a tensor or a number.

use scull_phi::{
    DType, DenseTensor, Result, StridedTensor, StridedView, StridedViewMut, TensorView,
    TensorViewMut,
};

use super::Input;
use crate::support::scalar::{Scalar, with_scalar_types};

/// A tensor or a [`Scalar`]. Any borrowed tensor, and any number, converts into one.
#[derive(Debug, Clone, Copy)]
pub struct Operand<'a>(Kind<'a>);

#[derive(Debug, Clone, Copy)]
enum Kind<'a> {
    Tensor(StridedView<'a>),
    Scalar(Scalar),
}

impl<'a> Operand<'a> {
    #[inline]
    pub(crate) fn tensor(&self) -> Option<StridedView<'a>> {
        match self.0 {
            Kind::Tensor(tensor) => Some(tensor),
            Kind::Scalar(_) => None,
        }
    }

    #[inline]
    pub(crate) fn scalar(&self) -> Option<Scalar> {
        match self.0 {
            Kind::Tensor(_) => None,
            Kind::Scalar(scalar) => Some(scalar),
        }
    }

    /// A scalar becomes an element of `dtype`.
    #[inline]
    pub(crate) fn input(self, op: &'static str, dtype: DType) -> Result<Input<'a>> {
        match self.0 {
            Kind::Tensor(tensor) => Ok(Input::Tensor(tensor)),
            Kind::Scalar(scalar) => scalar.bits_as(op, dtype).map(Input::Scalar),
        }
    }
}

macro_rules! operands {
    ($kind:ident: $($type:ty),*) => {$(
        impl<'a> From<$type> for Operand<'a> {
            #[inline]
            fn from(value: $type) -> Self {
                Self(Kind::$kind(value.into()))
            }
        }
    )*};
    ($($type:ty),*) => {
        operands!(Scalar: $($type),*);
    };
}

with_scalar_types!(operands);
operands!(Scalar);
operands!(Tensor: &'a DenseTensor, TensorView<'a>, &TensorView<'a>, &'a TensorViewMut<'_>);
operands!(Tensor: &'a StridedTensor, StridedView<'a>, &StridedView<'a>, &'a StridedViewMut<'_>);
