//! candle's indices as Scull's.

use candle_core::{DType, Error, Result, Tensor};
use scull_ops::{IndexPlan, Indices};
use scull_phi::{DeviceContext, TensorView};

/// What the values of an index mean, which depends on the type that the caller gave it in.
#[derive(Clone, Copy)]
pub(crate) struct IdRule {
    is_signed: bool,
}

impl IdRule {
    /// Returns the ids too, contiguous and in a type that Scull takes.
    ///
    /// Unsigned ids are widened. Read as i32, a u32 of 2^31 or more would be negative.
    pub(crate) fn of(op: &'static str, ids: &Tensor) -> Result<(Self, Tensor)> {
        let is_signed = match ids.dtype() {
            DType::U8 | DType::U32 => false,
            DType::I32 | DType::I64 => true,
            other => return Err(Error::UnsupportedDTypeForOp(other, op).bt()),
        };
        let ids = if ids.elem_count() == 0 {
            // candle cannot launch a conversion of nothing.
            Tensor::zeros(ids.shape(), DType::I64, ids.device())?
        } else if is_signed {
            ids.contiguous()?
        } else {
            ids.to_dtype(DType::I64)?
        };
        Ok((Self { is_signed }, ids))
    }

    /// Runs an op that would count a negative id from the end, so that it refuses one as candle does.
    pub(crate) fn without_wrapping(
        self,
        context: &DeviceContext,
        ids: TensorView<'_>,
        rows: usize,
        op: impl FnOnce(Indices<'_>) -> scull_phi::Result<()>,
    ) -> scull_phi::Result<()> {
        if self.is_signed {
            op((&IndexPlan::for_embedding(context, ids, rows, None)?).into())
        } else {
            op(ids.into())
        }
    }
}
