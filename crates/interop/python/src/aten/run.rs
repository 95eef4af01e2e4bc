//! Running a call on Scull's ops, which want some of its tensors dense and none overlapping.

use scull_ops::{self as ops, AlongAxis, Indices, Operand, Reduction};
use scull_phi::{DenseTensor, DeviceContext, Result, StridedTensor, TensorView, TensorViewMut};

use super::call::{Kind, Terms};
use super::tensor::made_dense;
use super::{Call, Site, Tensor};

/// Lends the tensors of one call to Scull. Only [`Call::run`] makes one, and its caller vouches for
/// them.
struct Lender<'a> {
    context: &'a DeviceContext,
    out: Tensor,
    is_in_place: bool,
}

impl Lender<'_> {
    /// It is a copy if the output may overlap it.
    #[inline]
    fn strided(&self, input: &Tensor) -> Result<StridedTensor> {
        // SAFETY: the memory is live, and if the output may overlap it, it is gone before any write.
        let lent = unsafe { input.lend(self.context) }?;
        if input.may_overlap(&self.out) {
            return ops::to_dense(self.context, &lent).map(Into::into);
        }
        Ok(lent)
    }

    #[inline]
    fn dense(&self, input: &Tensor) -> Result<DenseTensor> {
        made_dense(self.context, self.strided(input)?)
    }

    /// What a call starts from, unless that is the output itself.
    #[inline]
    fn base(&self, x: &Tensor) -> Result<Option<DenseTensor>> {
        (!self.is_in_place).then(|| self.dense(x)).transpose()
    }

    /// Has `fill` write the output, by way of a dense copy if it is not dense.
    #[inline]
    fn write(&self, fill: impl FnOnce(TensorViewMut<'_>) -> Result<()>) -> Result<()> {
        let context = self.context;
        // SAFETY: the memory is live, and no input that is still lent overlaps it.
        let mut lent = unsafe { self.out.lend(context) }?;
        let mut out = lent.view_mut()?;
        if let Some(dense) = out.view_mut().into_dense() {
            return fill(dense);
        }
        let mut copy = match self.is_in_place {
            true => ops::to_dense(context, &out)?,
            false => DenseTensor::empty(context, out.dtype(), out.shape())?,
        };
        fill(copy.view_mut())?;
        ops::copy_into(context, &copy, out)
    }
}

impl Call {
    /// Writes the result to `out`. A bad index is told by the [`Site`] with the number `op`, which is
    /// returned beside an error, and is the tag of the work on a device.
    ///
    /// # Safety
    /// - The call's tensors and `out` describe live memory on the context's place, which PyTorch uses
    ///   only in order with the context.
    /// - `out` has the [result's shape](Self::result_shape), and has passed
    ///   [`check_output`](Self::check_output).
    pub unsafe fn run(
        &self,
        context: &DeviceContext,
        op: u8,
        out: &Tensor,
    ) -> Result<(), (Site, scull_phi::Error)> {
        let site = self.site(op, out);
        let tagged = site.tagged(context);
        let context = tagged.as_ref().unwrap_or(context);
        let lender =
            Lender { context, out: out.with_an_axis(), is_in_place: self.is_in_place(out) };
        self.run_with(lender).map_err(|error| (site, error))
    }

    /// Whether rows are taken element by element, since a dense copy of `x` would cost more.
    fn picks_rows(&self, out: &Tensor) -> bool {
        matches!(self.kind, Kind::TakeRows)
            && !self.x.is_dense()
            && (1..self.x.len()).contains(&out.len())
    }

    fn site(&self, op: u8, out: &Tensor) -> Site {
        if let Kind::SendByTuples { repeats, .. } = self.kind {
            let depth = 1 + self.later_axes.len();
            return Site::new(op, self.axis, depth, depth.saturating_mul(repeats));
        }
        let width = || self.x.shape[self.axis + 1..].iter().product();
        Site::new(op, self.axis, 1, if self.picks_rows(out) { width() } else { 1 })
    }

    fn run_with(&self, lender: Lender<'_>) -> Result<()> {
        let (context, axis) = (lender.context, self.axis.cast_signed());
        match self.kind {
            Kind::TakeRows if self.picks_rows(&lender.out) => {
                let (x, index) = (lender.strided(&self.x)?, lender.strided(&self.index)?);
                let mut after = self.axis + 1..self.x.rank();
                let column = after.try_fold(index.view(), |index, _| index.unsqueeze(-1))?;
                let along =
                    AlongAxis::new(column.broadcast(&lender.out.shape)?, axis).non_negative();
                lender.write(|out| along.take_into(context, &x, out))
            }
            Kind::TakeRows => {
                let (x, index) = (lender.dense(&self.x)?, lender.dense(&self.index)?);
                let index = Indices::non_negative(&index);
                lender.write(|out| ops::index_select_into(context, &x, index, axis, out))
            }
            Kind::TakeElements => {
                let (x, index) = (lender.strided(&self.x)?, lender.strided(&self.index)?);
                lender.write(|out| {
                    AlongAxis::new(&index, axis).non_negative().take_into(context, &x, out)
                })
            }
            Kind::SendRows { values, reduction, scale, wraps } => {
                let (lender, [x, values], axis) = self.in_order_of_output(lender, [self.x, values]);
                let (base, index, values) =
                    (lender.base(&x)?, lender.dense(&self.index)?, lender.dense(&values)?);
                let index =
                    if wraps { Indices::from(&index) } else { Indices::non_negative(&index) };
                lender.write(|out| match (&base, scale) {
                    (None, None) => {
                        ops::index_reduce_in_place(context, out, index, &values, axis, reduction)
                    }
                    (Some(x), None) => {
                        ops::index_reduce_into(context, x, index, &values, axis, reduction, out)
                    }
                    (None, Some(scale)) => {
                        ops::index_add_scaled_in_place(context, out, index, &values, axis, scale)
                    }
                    (Some(x), Some(scale)) => {
                        ops::index_add_scaled_into(context, x, index, &values, axis, scale, out)
                    }
                })
            }
            Kind::SendElements { values, reduction } => {
                let (base, index, lent);
                (base, index) = (lender.base(&self.x)?, lender.strided(&self.index)?);
                let values: Operand<'_> = match values {
                    Terms::Scalar(scalar) => scalar.into(),
                    Terms::Tensor(values) => {
                        lent = lender.strided(&values)?;
                        lent.view().into()
                    }
                };
                let along = AlongAxis::new(&index, axis).non_negative();
                lender.write(|out| match &base {
                    None => along.put_in_place(context, out, values, reduction),
                    Some(x) => along.put_into(context, x, values, reduction, out),
                })
            }
            Kind::SendByTuples { values, reduction, .. } => {
                self.send_by_tuples(lender, values, reduction)
            }
            Kind::EmbeddingGrad { padding, is_mean } => {
                let (grad, index) = (lender.dense(&self.x)?, lender.dense(&self.index)?);
                let index = index.view().reshape(&[index.len()])?;
                let grad = grad.view().reshape(&[index.len(), lender.out.shape[1]])?;
                lender.write(|out| match is_mean {
                    false => ops::embedding_grad_into(context, index, grad, padding, out),
                    true => mean_of_each_id(context, index, grad, padding, out),
                })
            }
            Kind::Copy if lender.is_in_place || lender.out.len() == 0 => Ok(()),
            Kind::Copy => {
                let x = lender.strided(&self.x)?;
                lender.write(|out| ops::copy_into(context, &x, out))
            }
        }
    }

    fn send_by_tuples(
        &self,
        lender: Lender<'_>,
        values: Terms,
        reduction: Reduction,
    ) -> Result<()> {
        let (lender, [x], axis) = match values {
            Terms::Scalar(_) if self.later_axes.is_empty() => {
                self.in_order_of_output(lender, [self.x])
            }
            _ => (lender, [self.x], self.axis.cast_signed()),
        };
        let context = lender.context;
        let axes =
            [&self.index].into_iter().chain(&self.later_axes).map(|index| lender.dense(index));
        let (base, axes) = (lender.base(&x)?, axes.collect::<Result<Vec<_>>>()?);
        let axes: Vec<_> = axes.iter().map(DenseTensor::view).collect();
        let index = Indices::per_axis(&axes)?;
        match values {
            Terms::Tensor(values) => {
                let values = lender.dense(&values)?;
                lender.write(|out| match &base {
                    None => ops::scatter_nd_reduce_in_place(
                        context, out, index, &values, axis, reduction,
                    ),
                    Some(x) => ops::scatter_nd_reduce_into(
                        context, x, index, &values, axis, reduction, out,
                    ),
                })
            }
            Terms::Scalar(value) => lender.write(|out| match &base {
                None => ops::scatter_nd_fill_in_place(context, out, index, value, axis),
                Some(x) => ops::scatter_nd_fill_into(context, x, index, value, axis, out),
            }),
        }
    }

    /// Puts the axes of a row op in the order in which its output is dense, if there is one, which
    /// saves two copies of a transposed table. Returns the tensors and the axis in that order too.
    #[inline]
    fn in_order_of_output<'a, const N: usize>(
        &self,
        lender: Lender<'a>,
        tensors: [Tensor; N],
    ) -> (Lender<'a>, [Tensor; N], isize) {
        let Some(order) = (!lender.out.is_dense()).then(|| lender.out.dense_order()).flatten()
        else {
            return (lender, tensors, self.axis.cast_signed());
        };
        let axis = order.iter().position(|&axis| axis == self.axis).expect("it has every axis");
        let lender = Lender { out: lender.out.permuted(&order), ..lender };
        (lender, tensors.map(|tensor| tensor.permuted(&order)), axis.cast_signed())
    }
}

/// An embedding's gradient with `scale_grad_by_freq`.
fn mean_of_each_id(
    context: &DeviceContext,
    index: TensorView<'_>,
    grad: TensorView<'_>,
    padding: Option<usize>,
    mut out: TensorViewMut<'_>,
) -> Result<()> {
    let index = padding.map_or(Indices::non_negative(index), |padding| {
        Indices::with_sentinel(index, padding as i64)
    });
    out.fill_zeros(context)?;
    ops::index_reduce_in_place(context, out, index, grad, 0, Reduction::MEAN.with_x_included(false))
}
