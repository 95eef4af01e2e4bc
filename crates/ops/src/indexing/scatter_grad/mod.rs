//! The gradient of `scatter`.

mod cpu;
#[cfg(feature = "cuda")]
mod cuda;
pub(crate) mod op;

use scull_phi::{
    DType, DenseTensor, DeviceContext, Error, Result, Shape, TensorView, TensorViewMut,
};

use self::op::{OutGrad, ScatterGrad, ScatterGradArgs};
use crate::elementwise::{Input, dense_copy};
use crate::index::Indices;
use crate::indexing::forms::ScatterGrads;
use crate::indexing::shapes::Form;
use crate::support::check::is_capturing;
use crate::support::output::empty_like;

/// How the forward `scatter` was called, and which gradient is wanted.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ScatterGradOptions {
    overwrite: bool,
    exact: bool,
    updates_shape: Option<Shape>,
}

impl Default for ScatterGradOptions {
    fn default() -> Self {
        Self::new()
    }
}

impl ScatterGradOptions {
    /// Paddle's gradient of an overwriting scatter with one update for each index.
    pub const fn new() -> Self {
        Self { overwrite: true, exact: false, updates_shape: None }
    }

    /// Whether the scatter overwrote rows, or added into them. It matters only with
    /// [`with_exact`](Self::with_exact).
    #[must_use]
    pub const fn with_overwrite(self, overwrite: bool) -> Self {
        Self { overwrite, ..self }
    }

    /// With `true`, an update that a later duplicate overwrote gets a zero gradient. That is the
    /// true derivative; Paddle gives such an update the gradient of its row.
    #[must_use]
    pub const fn with_exact(self, exact: bool) -> Self {
        Self { exact, ..self }
    }

    /// The shape of the scatter's `updates`, if it had more rows than the index. The surplus
    /// rows get a zero gradient.
    #[must_use]
    pub const fn with_updates_shape(self, shape: Shape) -> Self {
        Self { updates_shape: Some(shape), ..self }
    }

    /// Whether overwritten updates get a zero gradient.
    pub const fn zeroes_overwritten(&self) -> bool {
        self.overwrite && self.exact
    }
}

/// Both gradients of [`scatter`](crate::scatter()). `x_grad` is `out_grad` with every indexed row
/// set to zero, and row `k` of `updates_grad` is `out_grad[index[k]]`.
///
/// `out_grad` is `[R, ...]` of f16, bf16, f32, f64, i32 or i64. `index` is `[N]`, `[N, 1]` or a
/// scalar, of i32, u32 or i64, with values in `-R..R`. If `out_grad` has no elements, `updates_grad` is
/// zeros, and neither the type nor the values of the index are looked at.
///
/// # Errors
/// A value outside `-R..R` is an [`Error::BadIndex`]. On a device it
/// comes from the next wait or host read. The outputs are then still written, as if that position
/// named no row.
#[inline]
pub fn scatter_grad<'a>(
    context: &DeviceContext,
    index: impl Into<Indices<'a>>,
    out_grad: impl Into<TensorView<'a>>,
    options: ScatterGradOptions,
) -> Result<ScatterGrads> {
    let (index, out_grad) = (Form::VectorColumnOrScalar.fit(index.into())?, out_grad.into());
    let updates_shape = match options.updates_shape {
        Some(shape) => shape,
        None => op::usual_updates_shape(index.shape(), out_grad.shape())?,
    };
    let empty = |shape: &Shape| empty_like(context, out_grad, shape);
    let mut grads =
        ScatterGrads { x_grad: empty(out_grad.shape())?, updates_grad: empty(&updates_shape)? };
    let (x_grad, updates_grad) = (grads.x_grad.view_mut(), grads.updates_grad.view_mut());
    scatter_grad_into(context, index, out_grad, options, Some(x_grad), Some(updates_grad))?;
    Ok(grads)
}

/// [`scatter_grad`] into given tensors. A gradient that is `None` is not computed.
#[inline]
pub fn scatter_grad_into<'a>(
    context: &DeviceContext,
    index: impl Into<Indices<'a>>,
    out_grad: impl Into<TensorView<'a>>,
    options: ScatterGradOptions,
    x_grad: Option<TensorViewMut<'a>>,
    updates_grad: Option<TensorViewMut<'a>>,
) -> Result<()> {
    let mut x_grad = x_grad;
    let lent = x_grad.as_mut().map(TensorViewMut::view_mut);
    let out_grad = OutGrad::Kept { out_grad: out_grad.into(), x_grad: lent };
    call(context, index.into(), out_grad, options, updates_grad)?;
    check_filled(context, "x_grad", x_grad)
}

/// [`scatter_grad`] that turns `grad` from `out_grad` into `x_grad`, and so changes only the
/// indexed rows. With a bad index, `grad` stays as it was.
#[inline]
pub fn scatter_grad_in_place<'a>(
    context: &DeviceContext,
    index: impl Into<Indices<'a>>,
    grad: impl Into<TensorViewMut<'a>>,
    options: ScatterGradOptions,
    updates_grad: Option<TensorViewMut<'a>>,
) -> Result<()> {
    call(context, index.into(), OutGrad::InPlace(grad.into()), options, updates_grad)
}

#[inline]
fn call(
    context: &DeviceContext,
    index: Indices<'_>,
    out_grad: OutGrad<'_>,
    options: ScatterGradOptions,
    mut updates_grad: Option<TensorViewMut<'_>>,
) -> Result<()> {
    let index = Form::VectorColumnOrScalar.fit(index)?.without_padding(op::NAME)?;
    let mut widened = None;
    if index.dtype() == DType::U32 && !out_grad.view().is_empty() {
        context.check_place(op::NAME, "index", index.place())?;
        let narrow = Input::Tensor(index.strided());
        widened = Some(dense_copy(context, op::NAME, narrow, DType::I64, index.shape())?);
    }
    let index = widened.as_ref().map_or(index, DenseTensor::view);
    let lent = updates_grad.as_mut().map(TensorViewMut::view_mut);
    context.call::<ScatterGrad>(ScatterGradArgs::new(index, out_grad, options, lent))?;
    check_filled(context, "updates_grad", updates_grad)
}

/// The kernel may be another crate's. A capture writes nothing until it is replayed.
#[inline]
fn check_filled(context: &DeviceContext, name: &str, out: Option<TensorViewMut<'_>>) -> Result<()> {
    let is_filled = out.is_none_or(|out| out.is_empty() || out.into_bytes().is_written());
    if is_filled || is_capturing(context) {
        return Ok(());
    }
    let reason = format_args!("the registered kernel returned without writing {name}");
    Err(Error::invalid_state(op::NAME, reason))
}
