//! The four operations, with broadcasting.

use scull_phi::{DenseTensor, DeviceContext, Error, Result, Shape, StridedView, StridedViewMut};

use crate::elementwise::{Input, Operand, Operator, Source, map};
use crate::support::elements::ElementType;
use crate::support::output::filled_like;

macro_rules! operation {
    ($($(#[$doc:meta])* $operator:ident: $op:ident, $op_into:ident, $op_in_place:ident;)*) => {$(
        $(#[$doc])*
        pub fn $op<'a>(
            context: &DeviceContext,
            x: impl Into<Operand<'a>>,
            y: impl Into<Operand<'a>>,
        ) -> Result<DenseTensor> {
            fresh(context, (stringify!($op), Operator::$operator), x.into(), y.into())
        }

        #[doc = concat!("[`", stringify!($op), "`] into a given tensor, whose shape both must broadcast to.")]
        pub fn $op_into<'a>(
            context: &DeviceContext,
            x: impl Into<Operand<'a>>,
            y: impl Into<Operand<'a>>,
            out: impl Into<StridedViewMut<'a>>,
        ) -> Result<()> {
            apply(context, (stringify!($op), Operator::$operator), Some(x.into()), y.into(), out.into())
        }

        #[doc = concat!("[`", stringify!($op), "`] on `x` itself, whose shape `y` must broadcast to.")]
        pub fn $op_in_place<'a>(
            context: &DeviceContext,
            x: impl Into<StridedViewMut<'a>>,
            y: impl Into<Operand<'a>>,
        ) -> Result<()> {
            apply(context, (stringify!($op), Operator::$operator), None, y.into(), x.into())
        }
    )*};
}

operation! {
    /// `x + y`, element by element. One of the two may be a [scalar](crate::Scalar).
    ///
    /// Tensors have one type, and their shapes broadcast as in NumPy. Integers wrap. f16 and bf16 are
    /// computed in f32, and rounded once. For truth values it is `or`. The 8-bit floats are refused.
    Add: add, add_into, add_in_place;
    /// `x - y`, by the rules of [`add`]. Truth values are refused.
    Subtract: subtract, subtract_into, subtract_in_place;
    /// `x * y`, by the rules of [`add`]. For truth values it is `and`.
    Multiply: multiply, multiply_into, multiply_in_place;
    /// `x / y`, by the rules of [`add`]. Integers round toward zero. Truth values are refused.
    ///
    /// # Errors
    /// [`Error::DivisionByZero`] if an integer `y` holds a zero. On a device it comes from the next
    /// wait or host read, as a bad index does. An output that had contents then keeps them. In a
    /// graph, that means contents from before the capture.
    Divide: divide, divide_into, divide_in_place;
}

type Operation = (&'static str, Operator);

fn fresh(
    context: &DeviceContext,
    operation: Operation,
    x: Operand<'_>,
    y: Operand<'_>,
) -> Result<DenseTensor> {
    let (like, shape) = match (x.tensor(), y.tensor()) {
        (Some(x), Some(y)) => (x, common_shape(operation.0, &x, &y)?),
        (Some(only), None) | (None, Some(only)) => (only, *only.shape()),
        (None, None) => return Err(no_tensor(operation.0)),
    };
    filled_like(context, &like, &shape, |out| {
        apply(context, operation, Some(x), y, out.strided_mut())
    })
}

fn no_tensor(op: &'static str) -> Error {
    Error::invalid_argument(op, "both operands are scalars")
}

fn common_shape(op: &'static str, x: &StridedView<'_>, y: &StridedView<'_>) -> Result<Shape> {
    let (x, y, mut lengths) = (x.shape(), y.shape(), [1; Shape::MAX_RANK]);
    for shape in [x, y] {
        for (common, &own) in lengths.iter_mut().rev().zip(shape.iter().rev()) {
            if *common == 1 {
                *common = own;
            } else if own != 1 && own != *common {
                return Err(Error::mismatch(
                    op,
                    "the shape of y",
                    format_args!("one that broadcasts with {x}"),
                    y,
                ));
            }
        }
    }
    Shape::new(&lengths[Shape::MAX_RANK - x.rank().max(y.rank())..])
}

/// With no `x`, it is what `out` holds.
fn apply(
    context: &DeviceContext,
    (op, operator): Operation,
    x: Option<Operand<'_>>,
    y: Operand<'_>,
    out: StridedViewMut<'_>,
) -> Result<()> {
    let wide = ElementType::of(out.dtype()).wide();
    let inputs = [x.map_or(Ok(Input::Output), |x| x.input(op, wide))?, y.input(op, wide)?];
    let is_integer = ElementType::of(wide).numeric.is_some() && !wide.is_float();
    match inputs {
        [Input::Scalar(_), Input::Scalar(_)] => Err(no_tensor(op)),
        [_, Input::Scalar(0)] if operator == Operator::Divide && is_integer && !out.is_empty() => {
            Err(Error::DivisionByZero { op, position: 0 })
        }
        _ => map(context, op, Source::Two(operator, inputs), out),
    }
}
