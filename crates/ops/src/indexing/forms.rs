//! The forms that the ops come in, on top of `take` and `combine`.

use scull_phi::{
    DenseTensor, DeviceContext, Error, Result, Shape, StridedView, TensorView, TensorViewMut,
};

use super::shapes::Picked;
use crate::combine::{Combine, CombineArgs, Fold, Target, Values};
use crate::index::Selection;
use crate::support::check::{Argument, check_fillable, check_written, is_capturing};
use crate::support::output::fresh;
use crate::support::scalar::Scalar;
use crate::take::{Take, TakeArgs};

/// The two gradients of an op that sends rows to `x`, such as those of
/// [`scatter_grad`](crate::scatter_grad).
#[derive(Debug)]
pub struct ScatterGrads {
    /// The gradient of `x`.
    pub x_grad: DenseTensor,
    /// The gradient of the rows that were sent.
    pub updates_grad: DenseTensor,
}

impl ScatterGrads {
    /// New tensors like `out_grad`, of its shape and of `updates_shape`, which `fill` writes.
    pub(super) fn filled(
        context: &DeviceContext,
        out_grad: StridedView<'_>,
        updates_shape: &[usize],
        fill: impl FnOnce(TensorViewMut<'_>, TensorViewMut<'_>) -> Result<()>,
    ) -> Result<Self> {
        let empty = |shape: &[usize]| {
            DenseTensor::empty(context, out_grad.dtype(), shape)
                .map(|new| new.with_layout(out_grad.layout()))
        };
        let mut grads =
            Self { x_grad: empty(out_grad.shape())?, updates_grad: empty(updates_shape)? };
        fill(grads.x_grad.view_mut(), grads.updates_grad.view_mut())?;
        Ok(grads)
    }
}

#[inline]
pub(super) fn check_shape(
    context: &DeviceContext,
    op: &'static str,
    (name, tensor): (&str, TensorView<'_>),
    (others, shape): (&str, &Shape),
) -> Result<()> {
    Argument::on(context, op, name, &tensor)?.has_shape_for(others, shape).map(drop)
}

#[inline]
pub(super) fn take_into(
    context: &DeviceContext,
    (selection, shape): Picked<'_>,
    table: TensorView<'_>,
    out: TensorViewMut<'_>,
) -> Result<()> {
    check_shape(
        context,
        selection.op,
        ("the output", out.view()),
        ("the input and index", &shape),
    )?;
    context.call::<Take>(TakeArgs { selection, table, out })
}

#[inline]
pub(super) fn take(
    context: &DeviceContext,
    (selection, shape): Picked<'_>,
    table: TensorView<'_>,
) -> Result<DenseTensor> {
    fresh(context, table, &shape, |out| context.call::<Take>(TakeArgs { selection, table, out }))
}

/// Rows to scatter into a table, and what happens to them there.
#[derive(Clone, Copy)]
pub(super) struct Scatter<'a> {
    pub(super) selection: Selection<'a>,
    pub(super) values: Values<'a>,
    pub(super) values_name: &'static str,
    pub(super) fold: Fold,
    pub(super) scale: Option<Scalar>,
    pub(super) includes_table: bool,
}

impl<'a> Scatter<'a> {
    /// Adds onto the table.
    #[inline]
    pub(super) fn new(
        context: &DeviceContext,
        picked: Picked<'a>,
        values_name: &'static str,
        values: TensorView<'a>,
    ) -> Result<Self> {
        Self::checked(context, picked, (values_name, values), "x and index")
    }

    /// The gradient of taking rows, which adds onto zeros.
    #[inline]
    pub(super) fn gradient(
        context: &DeviceContext,
        picked: Picked<'a>,
        out_grad: TensorView<'a>,
    ) -> Result<Self> {
        let others = "index and the gradient's shape";
        let adding = Self::checked(context, picked, ("out_grad", out_grad), others)?;
        Ok(Self { includes_table: false, ..adding })
    }

    #[inline]
    fn checked(
        context: &DeviceContext,
        (selection, shape): Picked<'a>,
        (values_name, values): (&'static str, TensorView<'a>),
        others: &str,
    ) -> Result<Self> {
        check_shape(context, selection.op, (values_name, values), (others, &shape))?;
        Ok(Self::adding(selection, values_name, Values::Rows(values)))
    }

    /// Adds onto the table, with no check of the values' shape.
    #[inline]
    pub(super) fn adding(
        selection: Selection<'a>,
        values_name: &'static str,
        values: Values<'a>,
    ) -> Self {
        Self { selection, values, values_name, fold: Fold::Sum, scale: None, includes_table: true }
    }

    #[inline]
    pub(super) fn to(self, context: &DeviceContext, target: Target<'_>) -> Result<()> {
        let Self { selection, values, values_name, fold, scale, includes_table } = self;
        let args =
            CombineArgs { selection, values, values_name, fold, scale, includes_table, target };
        context.call::<Combine>(args)
    }

    #[inline]
    pub(super) fn onto_zeros(
        self,
        context: &DeviceContext,
        like: TensorView<'_>,
        shape: &Shape,
    ) -> Result<DenseTensor> {
        fresh(context, like, shape, |out| self.to(context, Target::Fresh { base: None, out }))
    }

    pub(super) fn onto_copy_of(
        self,
        context: &DeviceContext,
        x: TensorView<'_>,
    ) -> Result<DenseTensor> {
        fresh(context, x, x.shape(), |out| self.to(context, Target::Fresh { base: Some(x), out }))
    }

    pub(super) fn onto_copy_in(
        self,
        context: &DeviceContext,
        x: TensorView<'_>,
        out: TensorViewMut<'_>,
    ) -> Result<()> {
        check_shape(context, self.selection.op, ("the output", out.view()), ("x", x.shape()))?;
        self.to(context, Target::Fresh { base: Some(x), out })
    }
}

/// Defines an op that takes rows, and its gradient, each with a form that fills a given output.
/// `$pick` gives the selection from the op's name, the index, the table's shape and the attributes.
macro_rules! gather_op {
    (
        $(#[$doc:meta])* $op:ident, $op_into:ident, $grad:ident, $grad_into:ident
        ($x:ident, $x_shape:ident, $x_grad:ident $(, $attribute:ident: $type:ty)*) = $pick:expr
    ) => {
        $(#[$doc])*
        #[inline]
        pub fn $op<'a>(
            context: &DeviceContext,
            $x: impl Into<TensorView<'a>>,
            index: impl Into<Indices<'a>>,
            $($attribute: $type),*
        ) -> Result<DenseTensor> {
            let table = $x.into();
            forms::take(context, $pick(stringify!($op), index.into(), table.shape() $(, $attribute)*)?, table)
        }

        #[doc = concat!("[`", stringify!($op), "`] into a given tensor.")]
        #[inline]
        pub fn $op_into<'a>(
            context: &DeviceContext,
            $x: impl Into<TensorView<'a>>,
            index: impl Into<Indices<'a>>,
            $($attribute: $type,)*
            out: impl Into<TensorViewMut<'a>>,
        ) -> Result<()> {
            let table = $x.into();
            let picked = $pick(stringify!($op), index.into(), table.shape() $(, $attribute)*)?;
            forms::take_into(context, picked, table, out.into())
        }

        #[doc = concat!("The gradient of [`", stringify!($op), "`]: zeros, with each row of")]
        /// `out_grad` added where it was taken from.
        #[inline]
        pub fn $grad<'a>(
            context: &DeviceContext,
            $x_shape: &[usize],
            index: impl Into<Indices<'a>>,
            out_grad: impl Into<TensorView<'a>>,
            $($attribute: $type),*
        ) -> Result<DenseTensor> {
            let (shape, out_grad) = (Shape::new($x_shape)?, out_grad.into());
            let picked = $pick(stringify!($grad), index.into(), &shape $(, $attribute)*)?;
            Scatter::gradient(context, picked, out_grad)?.onto_zeros(context, out_grad, &shape)
        }

        #[doc = concat!("[`", stringify!($grad), "`] into a given tensor, whose contents it replaces.")]
        pub fn $grad_into<'a>(
            context: &DeviceContext,
            index: impl Into<Indices<'a>>,
            out_grad: impl Into<TensorView<'a>>,
            $($attribute: $type,)*
            $x_grad: impl Into<TensorViewMut<'a>>,
        ) -> Result<()> {
            let out = $x_grad.into();
            let picked = $pick(stringify!($grad), index.into(), out.shape() $(, $attribute)*)?;
            Scatter::gradient(context, picked, out_grad.into())?.to(context, Target::Fresh { base: None, out })
        }
    };
}
pub(super) use gather_op;

/// Defines an op that scatters rows into `x`: into a new tensor, into a given one, and in place.
/// `$scatter` gives the [`Scatter`] from the context, the index, x's shape, the values and the attributes.
macro_rules! scatter_op {
    (
        $(#[$doc:meta])* $op:ident, $op_into:ident, $op_in_place:ident
        ($values:ident: $values_type:ty $(, $attribute:ident: $type:ty)*) = $scatter:expr
    ) => {
        $(#[$doc])*
        pub fn $op<'a>(
            context: &DeviceContext,
            x: impl Into<TensorView<'a>>,
            index: impl Into<Indices<'a>>,
            $values: impl Into<$values_type>,
            $($attribute: $type),*
        ) -> Result<DenseTensor> {
            let x = x.into();
            $scatter(context, index.into(), x.shape(), $values.into() $(, $attribute)*)?.onto_copy_of(context, x)
        }

        #[doc = concat!("[`", stringify!($op), "`] into a given tensor.")]
        pub fn $op_into<'a>(
            context: &DeviceContext,
            x: impl Into<TensorView<'a>>,
            index: impl Into<Indices<'a>>,
            $values: impl Into<$values_type>,
            $($attribute: $type,)*
            out: impl Into<TensorViewMut<'a>>,
        ) -> Result<()> {
            let x = x.into();
            $scatter(context, index.into(), x.shape(), $values.into() $(, $attribute)*)?.onto_copy_in(context, x, out.into())
        }

        #[doc = concat!("[`", stringify!($op), "`] on `x` itself. It touches only the indexed rows,")]
        /// and with a bad index none.
        pub fn $op_in_place<'a>(
            context: &DeviceContext,
            x: impl Into<TensorViewMut<'a>>,
            index: impl Into<Indices<'a>>,
            $values: impl Into<$values_type>,
            $($attribute: $type),*
        ) -> Result<()> {
            let x = x.into();
            $scatter(context, index.into(), x.shape(), $values.into() $(, $attribute)*)?.to(context, Target::InPlace(x))
        }
    };
}
pub(super) use scatter_op;

/// The gradients of adding rows onto `x`.
pub(super) fn adding_grads(
    context: &DeviceContext,
    picked: Picked<'_>,
    out_grad: TensorView<'_>,
) -> Result<ScatterGrads> {
    Ok(ScatterGrads {
        updates_grad: take(context, picked, out_grad)?,
        x_grad: out_grad.copy_to(context)?,
    })
}

pub(super) fn adding_grads_into(
    context: &DeviceContext,
    picked: Picked<'_>,
    out_grad: TensorView<'_>,
    x_grad: Option<TensorViewMut<'_>>,
    updates_grad: Option<TensorViewMut<'_>>,
) -> Result<()> {
    let (mut selection, shape) = picked;
    let op = selection.op;
    selection.check_index(context)?;
    context.check_place(op, "out_grad", out_grad.place())?;
    for (name, output, (others, shape)) in [
        ("x_grad", &x_grad, ("out_grad", out_grad.shape())),
        ("the values' gradient", &updates_grad, ("out_grad and index", &shape)),
    ] {
        if let Some(output) = output {
            Argument::on(context, op, name, &output.view())?
                .has_dtype_of("out_grad", out_grad.dtype())?
                .has_shape_for(others, shape)?;
        }
    }
    // The copy comes last and takes no memory, so once it is known to pass, no failure can come
    // between the two outputs.
    if let Some(x_grad) = &x_grad {
        check_fillable(context, op, "x_grad", &x_grad.view(), out_grad.dtype())?;
        if !is_capturing(context) {
            check_written(op, &out_grad)?;
        }
    }
    let taken = match updates_grad {
        Some(out) => context.call::<Take>(TakeArgs { selection, table: out_grad, out }),
        None => {
            // Taking rows of no width only checks the index.
            selection.inner = 0;
            let nothing = DenseTensor::empty(context, out_grad.dtype(), &[0])?;
            take(context, (selection, *nothing.shape()), nothing.view()).map(drop)
        }
    };
    if let (Ok(()) | Err(Error::BadIndex { .. }), Some(mut x_grad)) = (&taken, x_grad) {
        x_grad.copy_from(context, out_grad)?;
    }
    taken
}
