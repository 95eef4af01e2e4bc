//! `scatter_grad` in the registry: its arguments and their checks.

use scull_phi::{
    DType, DeviceContext, Error, KernelTable, Layout, Op, Result, Shape, TensorView, TensorViewMut,
};

use super::ScatterGradOptions;
use crate::support::add_kernels;
use crate::support::check::Argument;
use crate::support::elements::{ElementType, IndexType, index_type};

pub(super) const NAME: &str = "scatter_grad";

/// The op behind [`scatter_grad`](crate::scatter_grad) and its two other forms.
#[derive(Debug, Clone, Copy)]
pub struct ScatterGrad;

/// The incoming gradient, and where `x_grad` goes.
#[derive(Debug)]
pub enum OutGrad<'a> {
    /// It is only read.
    Kept {
        /// The gradient of the scatter's result.
        out_grad: TensorView<'a>,
        /// The output, if it is wanted.
        x_grad: Option<TensorViewMut<'a>>,
    },
    /// It becomes `x_grad`.
    InPlace(TensorViewMut<'a>),
}

impl OutGrad<'_> {
    /// The incoming gradient.
    #[inline]
    pub fn view(&self) -> TensorView<'_> {
        match self {
            Self::Kept { out_grad, .. } => *out_grad,
            Self::InPlace(grad) => grad.view(),
        }
    }
}

/// The arguments of [`ScatterGrad`].
#[derive(Debug)]
#[non_exhaustive]
pub struct ScatterGradArgs<'a> {
    /// The scatter's index.
    pub index: TensorView<'a>,
    /// The incoming gradient, and where `x_grad` goes.
    pub out_grad: OutGrad<'a>,
    /// The other output, if it is wanted.
    pub updates_grad: Option<TensorViewMut<'a>>,
    /// The attributes.
    pub options: ScatterGradOptions,
}

impl<'a> ScatterGradArgs<'a> {
    /// Gathers the arguments. They are checked when the op is called.
    #[inline]
    pub fn new(
        index: TensorView<'a>,
        out_grad: OutGrad<'a>,
        options: ScatterGradOptions,
        updates_grad: Option<TensorViewMut<'a>>,
    ) -> Self {
        Self { index, out_grad, updates_grad, options }
    }

    /// The number of rows and the bytes of each, unless `out_grad` is empty.
    #[inline]
    pub(super) fn rows(&self) -> Option<(usize, usize)> {
        let out_grad = self.out_grad.view();
        let rows = *out_grad.shape().first().filter(|_| !out_grad.is_empty())?;
        Some((rows, out_grad.byte_len() / rows))
    }

    /// The whole op when `out_grad` is empty.
    pub(super) fn zero_updates_grad(self, context: &DeviceContext) -> Result<()> {
        self.updates_grad.map_or(Ok(()), |mut updates_grad| updates_grad.fill_zeros(context))
    }
}

/// One update for each index.
#[inline]
pub(super) fn usual_updates_shape(index: &Shape, out_grad: &Shape) -> Result<Shape> {
    let Some((_, tail)) = out_grad.split_first() else {
        return Err(Error::mismatch(NAME, "the shape of out_grad", "[R, ...]", out_grad));
    };
    match **index {
        [] => Shape::new(tail),
        [count] | [count, 1] => Shape::concat(&[&[count], tail]),
        _ => Err(Error::mismatch(NAME, "the shape of index", "[N], [N, 1] or []", index)),
    }
}

impl Op for ScatterGrad {
    const NAME: &'static str = NAME;
    type Args<'a> = ScatterGradArgs<'a>;

    fn validate(context: &DeviceContext, args: &ScatterGradArgs<'_>) -> Result<(DType, Layout)> {
        let out_grad = args.out_grad.view();
        Argument::on(context, NAME, "out_grad", &out_grad)?;
        Argument::on(context, NAME, "index", &args.index)?;
        let usual = usual_updates_shape(args.index.shape(), out_grad.shape())?;
        // Other crates' kernels know no third type, so the public functions widen a u32.
        if !out_grad.is_empty() && (index_type(NAME, args.index.dtype())? == IndexType::U32) {
            return Err(Argument::anywhere(NAME, "index", &args.index).wrong_dtype("i32 or i64"));
        }
        // A row's last position is kept in 32 bits.
        if args.options.zeroes_overwritten() && u32::try_from(args.index.len()).is_err() {
            return Err(Error::invalid_argument(
                NAME,
                "the exact form takes fewer than 2^32 indices",
            ));
        }
        if let OutGrad::Kept { x_grad: Some(x_grad), .. } = &args.out_grad {
            Argument::on(context, NAME, "x_grad", &x_grad.view())?
                .has_dtype_of("out_grad", out_grad.dtype())?
                .has_shape_for("out_grad", out_grad.shape())?;
        }
        if let Some(output) = &args.updates_grad {
            let output = output.view();
            let updates_grad = Argument::on(context, NAME, "updates_grad", &output)?;
            updates_grad.has_dtype_of("out_grad", out_grad.dtype())?;
            if let Some(shape) = &args.options.updates_shape {
                updates_grad.has_shape(shape)?;
            }
            let (shape, may_be_longer) = (output.shape(), args.index.shape().rank() > 0);
            let is_longer =
                || may_be_longer && shape.get(1..) == usual.get(1..) && shape[0] > usual[0];
            if !out_grad.is_empty() && *shape != usual && !is_longer() {
                let or_longer = if may_be_longer { ", or that with more rows" } else { "" };
                return Err(updates_grad.wrong_shape(format_args!("{usual}{or_longer}")));
            }
        }
        Ok((out_grad.dtype(), out_grad.layout()))
    }

    fn add_builtin_kernels(table: &mut KernelTable<Self>) {
        let dtypes = ElementType::all(|row| row.has_scatter_grad);
        add_kernels!(table, dtypes, super::cpu::kernel, super::cuda::kernel);
    }
}
