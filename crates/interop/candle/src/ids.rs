//! candle's indices as Scull's.

use candle_core::{DType, Result, Tensor};
use scull_ops::Indices;
use scull_phi::TensorView;

use crate::lend::look_up;

const SENTINELS: [(DType, i64); 4] = [
    (DType::U8, u8::MAX as i64),
    (DType::U32, u32::MAX as i64),
    (DType::I32, i32::MAX as i64),
    (DType::I64, i64::MAX),
];

/// What the values of an index mean, which depends on the type that the caller gave it in.
#[derive(Clone, Copy)]
pub(crate) struct IdRule {
    sentinel: i64,
}

impl IdRule {
    /// Returns the ids too, in a type that Scull takes.
    pub(crate) fn of(op: &'static str, ids: &Tensor) -> Result<(Self, Tensor)> {
        let sentinel = look_up(op, &SENTINELS, ids.dtype())?;
        let ids = if ids.elem_count() == 0 {
            // candle cannot launch a conversion of nothing.
            Tensor::zeros(ids.shape(), DType::I64, ids.device())?
        } else if ids.dtype() == DType::U8 {
            ids.to_dtype(DType::U32)?
        } else {
            ids.clone()
        };
        Ok((Self { sentinel }, ids))
    }

    /// As in candle, the largest value of the type names no row, and a negative one is an error.
    pub(crate) fn indices(self, ids: TensorView<'_>) -> Indices<'_> {
        Indices::with_sentinel(ids, self.sentinel)
    }
}
