//! Copies, casts and concatenation.

use scull_phi::{
    DType, DenseTensor, DeviceContext, Error, Result, Shape, StridedView, StridedViewMut,
};
use smallvec::SmallVec;

use crate::elementwise::transfer::{copy_between, dense_copy, on_place};
use crate::elementwise::{Input, Operand, Source, map};
use crate::support::output::filled_like;

/// A dense copy of `x` on the context's place. `x` may be on any place, as for [`copy_into`].
pub fn to_dense<'a>(context: &DeviceContext, x: impl Into<StridedView<'a>>) -> Result<DenseTensor> {
    dense_copy(context, "to_dense", x.into(), context)
}

/// Sets every element of `out`: to a scalar, or from a tensor of its type that broadcasts to its
/// shape.
///
/// The two may be on any places. The work on the context's device goes on its stream, and the rest
/// blocks. Between pinned memory and a device, long rows go by the driver's 2D copy.
pub fn copy_into<'a>(
    context: &DeviceContext,
    x: impl Into<Operand<'a>>,
    out: impl Into<StridedViewMut<'a>>,
) -> Result<()> {
    const OP: &str = "copy";
    let out = out.into();
    match x.into().input(OP, out.dtype())? {
        Input::Tensor(x) => copy_between(context, OP, x, out),
        scalar @ (Input::Scalar(_) | Input::Output) => {
            on_place(context, OP, &out.place().clone(), |context| {
                map(context, OP, Source::One(scalar), out)
            })
        }
    }
}

/// A dense copy of `x` with another element type. [`DType::cast_bytes`] has the rules.
pub fn cast<'a>(
    context: &DeviceContext,
    x: impl Into<StridedView<'a>>,
    dtype: DType,
) -> Result<DenseTensor> {
    let x = x.into();
    let mut out = DenseTensor::empty(context, dtype, x.shape())?.with_layout(x.layout());
    cast_into(context, x, &mut out)?;
    Ok(out)
}

/// [`cast`] to the type of `out`, whose shape `x` must broadcast to.
pub fn cast_into<'a>(
    context: &DeviceContext,
    x: impl Into<StridedView<'a>>,
    out: impl Into<StridedViewMut<'a>>,
) -> Result<()> {
    map(context, "cast", Source::One(Input::Tensor(x.into())), out.into())
}

const CONCAT: &str = "concat";

type Parts<'a> = SmallVec<[StridedView<'a>; 4]>;

/// The parts, one after another along `axis`. They have one type, and one length on every other
/// axis. There is at least one.
pub fn concat<'a>(
    context: &DeviceContext,
    parts: impl IntoIterator<Item = impl Into<StridedView<'a>>>,
    axis: isize,
) -> Result<DenseTensor> {
    let parts: Parts<'_> = parts.into_iter().map(Into::into).collect();
    let first =
        parts.first().ok_or_else(|| Error::invalid_argument(CONCAT, "there are no parts"))?;
    let (shape, axis) = (first.shape(), first.shape().axis(axis)?);
    let lengths = parts.iter().filter_map(|part| part.shape().get(axis));
    let length = lengths.fold(0_usize, |sum, &length| sum.saturating_add(length));
    let shape = Shape::concat(&[&shape[..axis], &[length], &shape[axis + 1..]])?;
    filled_like(context, first, &shape, |out| {
        map(context, CONCAT, Source::Joined { parts: &parts, axis }, out.strided_mut())
    })
}

/// [`concat()`] into a given tensor.
pub fn concat_into<'a>(
    context: &DeviceContext,
    parts: impl IntoIterator<Item = impl Into<StridedView<'a>>>,
    axis: isize,
    out: impl Into<StridedViewMut<'a>>,
) -> Result<()> {
    let (parts, out): (Parts<'_>, _) = (parts.into_iter().map(Into::into).collect(), out.into());
    map(context, CONCAT, Source::Joined { parts: &parts, axis: out.shape().axis(axis)? }, out)
}
