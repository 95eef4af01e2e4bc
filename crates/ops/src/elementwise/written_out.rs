//! Arguments in their short forms, written out for a kernel that reads only dense tensors.

use scull_phi::{DType, DenseTensor, DeviceContext, Result, StridedView};

use super::{Input, Source, map};
use crate::index::Selection;

/// A new tensor of this shape, to which `input` is broadcast.
pub(crate) fn dense_copy(
    context: &DeviceContext,
    op: &'static str,
    input: Input<'_>,
    dtype: DType,
    shape: &[usize],
) -> Result<DenseTensor> {
    let mut copy = DenseTensor::empty(context, dtype, shape)?;
    map(context, op, Source::One(input), copy.strided_mut())?;
    Ok(copy)
}

/// The selection with its index in one tensor, which `held` keeps if it had one for each axis.
#[inline]
pub(crate) fn in_tuples<'a>(
    context: &DeviceContext,
    selection: Selection<'a>,
    held: &'a mut Option<DenseTensor>,
) -> Result<Selection<'a>> {
    if selection.later_axes.is_empty() {
        return Ok(selection);
    }
    let Selection { op, index, later_axes, count, .. } = selection;
    let columns = [&index].into_iter().chain(later_axes).map(|axis| axis.reshape(&[count, 1]));
    let parts = columns.map(|column| column.map(StridedView::from)).collect::<Result<Vec<_>>>()?;
    let tuples = held.insert(DenseTensor::empty(context, index.dtype(), &[count, parts.len()])?);
    map(context, op, Source::Joined { parts: &parts, axis: 1 }, tuples.strided_mut())?;
    Ok(Selection { index: (*tuples).view(), later_axes: &[], ..selection })
}
