//! Copies, casts and arithmetic on strided tensors, which are one mechanism.
//!
//! A call becomes jobs, whose axes are merged as far as they can be. Each device then walks a
//! job along rows, in tiles or by single elements, and applies one function:
//!
//! - A copy moves bits, and a cast follows [`DType::cast_bytes`].
//! - Integers wrap, and their division rounds toward zero. A zero divisor gives 0 and an error,
//!   and then an output that has contents keeps them.
//! - f16 and bf16 are computed in f32, and rounded once. Truth values add and multiply as `or` and
//!   `and`.

mod axes;
mod cpu;
#[cfg(feature = "cuda")]
mod cuda;
mod fallback;
mod job;
mod operand;
mod pick;
pub(crate) mod transfer;
mod written_out;

use scull_phi::{
    DType, DeviceContext, Error, KernelTable, Layout, Op, Result, StridedView, StridedViewMut,
};

pub use self::operand::Operand;
pub(crate) use self::written_out::{dense_copy, in_tuples};
use crate::support::add_kernels;
use crate::support::elements::{ElementType, Encoding, index_type};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
}

#[derive(Clone, Copy)]
pub(crate) enum Input<'a> {
    /// It is broadcast to the output's shape.
    Tensor(StridedView<'a>),
    /// The bits of the output's type or, in arithmetic, of the type that that is computed in.
    Scalar(u64),
    /// What the output holds.
    Output,
}

/// What an output is made of.
#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    /// A copy, or a cast if the types differ.
    One(Input<'a>),
    /// At most one input is a scalar.
    Two(Operator, [Input<'a>; 2]),
    /// One part after another along an axis.
    Joined { parts: &'a [StridedView<'a>], axis: usize },
    /// `out[a, k, b] = table[a, index[a, k, b], b]`, or zero for a bad value. The output is dense.
    /// With `wraps`, a negative value counts from the end.
    Picked { table: StridedView<'a>, index: StridedView<'a>, axis: usize, wraps: bool },
}

pub(crate) struct Map;

pub(crate) struct MapArgs<'a> {
    /// The public op, for errors.
    pub(crate) op: &'static str,
    pub(crate) source: Source<'a>,
    pub(crate) out: StridedViewMut<'a>,
}

impl<'a> Source<'a> {
    /// Every tensor that it reads, but the output.
    fn tensors(&self) -> impl Iterator<Item = StridedView<'a>> + use<'a> {
        let tensor = |input| if let Input::Tensor(tensor) = input { Some(tensor) } else { None };
        let (few, many): (_, &[_]) = match *self {
            Self::One(input) => ([tensor(input), None], &[]),
            Self::Two(_, inputs) => (inputs.map(tensor), &[]),
            Self::Joined { parts, .. } => ([None, None], parts),
            Self::Picked { table, index, .. } => ([Some(table), Some(index)], &[]),
        };
        few.into_iter().flatten().chain(many.iter().copied())
    }
}

impl MapArgs<'_> {
    /// The divisor, if it is a tensor of integers and anything is divided.
    fn integer_divisor(&self) -> Option<StridedView<'_>> {
        let is_checked = !self.out.dtype().is_float() && !self.out.is_empty();
        match self.source {
            Source::Two(Operator::Divide, [_, Input::Tensor(divisor)]) if is_checked => {
                Some(divisor)
            }
            Source::One(_) | Source::Two(..) | Source::Joined { .. } | Source::Picked { .. } => {
                None
            }
        }
    }

    /// Whether the output's contents matter: they are an input, or stay if a divisor is zero.
    fn needs_contents(&self) -> bool {
        matches!(self.source, Source::Two(_, [Input::Output, _]))
            || self.integer_divisor().is_some() && self.out.is_written()
    }

    fn check_arithmetic(&self, operator: Operator) -> Result<()> {
        let dtype = self.out.dtype();
        let ElementType { numeric, encoding, .. } = *ElementType::of(dtype);
        let is_logical = matches!(operator, Operator::Add | Operator::Multiply);
        if numeric.is_some() || is_logical && encoding == Encoding::Truth {
            return Ok(());
        }
        let expected = "an integer type, or a float type of 16 bits or more";
        Err(Error::mismatch(self.op, "the element type", expected, dtype))
    }

    /// Fails unless `tensor` has the output's type, and `fits` its lengths on all axes but one.
    fn check_beside(
        &self,
        tensor: &StridedView<'_>,
        axis: usize,
        fits: impl Fn(usize, usize) -> bool,
    ) -> Result<()> {
        let (own, wanted) = (tensor.shape(), self.out.shape());
        let mut others = (0..wanted.rank()).filter(|&other| other != axis);
        if axis < own.rank()
            && own.rank() == wanted.rank()
            && others.all(|at| fits(own[at], wanted[at]))
        {
            return self.check_dtype(tensor);
        }
        let expected = format_args!("one that fits {wanted} on every axis but {axis}");
        Err(Error::mismatch(self.op, "the shape of an input", expected, own))
    }

    fn check_dtype(&self, tensor: &StridedView<'_>) -> Result<()> {
        let (own, wanted) = (tensor.dtype(), self.out.dtype());
        if own == wanted {
            return Ok(());
        }
        Err(Error::mismatch(self.op, "the element type of every tensor", wanted, own))
    }
}

impl Op for Map {
    const NAME: &'static str = "map_elements";
    type Args<'a> = MapArgs<'a>;

    /// A tensor that does not broadcast is refused when its job is made.
    fn validate(context: &DeviceContext, args: &MapArgs<'_>) -> Result<(DType, Layout)> {
        let MapArgs { op, ref source, ref out } = *args;
        source
            .tensors()
            .try_for_each(|tensor| context.check_place(op, "an input", tensor.place()))?;
        context.check_place(op, "the output", out.place())?;
        let wrong_shape = |expected: &dyn std::fmt::Display| {
            Err(Error::mismatch(op, "the shape of the output", expected, out.shape()))
        };
        match *source {
            Source::One(_) => {}
            Source::Two(operator, _) => {
                source.tensors().try_for_each(|tensor| args.check_dtype(&tensor))?;
                args.check_arithmetic(operator)?;
            }
            Source::Joined { parts, axis } => {
                parts
                    .iter()
                    .try_for_each(|part| args.check_beside(part, axis, |own, out| own == out))?;
                let length: u128 = parts.iter().map(|part| part.shape()[axis] as u128).sum();
                if out.shape().get(axis).is_none_or(|&own| own as u128 != length) {
                    return wrong_shape(&format_args!("{length} long on axis {axis}"));
                }
            }
            Source::Picked { table, index, axis, .. } => {
                index_type(op, index.dtype())?;
                if index.shape() != out.shape() || !out.is_dense() {
                    return wrong_shape(index.shape());
                }
                args.check_beside(&table, axis, |own, out| own >= out)?;
            }
        }
        Ok((out.dtype(), out.layout()))
    }

    fn add_builtin_kernels(table: &mut KernelTable<Self>) {
        add_kernels!(table, DType::ALL.iter().copied(), cpu::kernel, cuda::kernel);
    }
}

/// Sets every element of `out`, which like all inputs is where the context's kernels can use it.
#[inline]
pub(crate) fn map<'a>(
    context: &DeviceContext,
    op: &'static str,
    source: Source<'a>,
    out: StridedViewMut<'a>,
) -> Result<()> {
    context.call::<Map>(MapArgs { op, source, out })
}
