//! Combining rows by target, which is a segmented reduction.
//!
//! On the CPU and on a GPU it has four parts:
//! - the *segments* say which positions go to which row;
//! - the *loader* says what a position's term is;
//! - the *fold* says how two terms become one;
//! - the *epilogue* says what a fold starts from, and what is done with its total.
//!
//! A target's contributions are taken in ascending position and cut into runs of
//! [`RUN`](crate::index::RUN). Each run is folded left to right, the first from the target's
//! starting value and the others from their first term. Several totals are folded by the same rule,
//! with no starting value. f16 and bf16 are folded in f32 and rounded once.
//!
//! A position that is skipped or bad contributes nothing. In place, a bad one changes nothing.

#[cfg(test)]
mod case;
pub(crate) mod cpu;
#[cfg(feature = "cuda")]
pub(crate) mod cuda;

use scull_phi::{DType, DeviceContext, KernelTable, Layout, Op, Result, TensorView, TensorViewMut};

use crate::index::Selection;
use crate::support::add_kernels;
use crate::support::check::Argument;
use crate::support::elements::{ElementType, Float, Ordered, Summed};
use crate::support::scalar::Scalar;

/// How two values become one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fold {
    /// Integers wrap, and truth values give 1 if either is true.
    Sum,
    /// The sum, divided by the number of terms converted to the type of the sum.
    Mean,
    /// The later value wins only if it is greater, or is the first NaN.
    Max,
    Min,
    /// The later value, bit for bit.
    Last,
}

/// A fold, with the type that it computes in. Only the pairs that have kernels can be made.
#[derive(Clone, Copy)]
enum Arithmetic {
    /// Also that of a mean.
    Sum(Summed),
    Max(Ordered),
    Min(Ordered),
    Last,
}

pub(crate) enum Target<'a> {
    /// A row with no contribution is that of `base`, or zeros.
    Fresh {
        base: Option<TensorView<'a>>,
        out: TensorViewMut<'a>,
    },
    InPlace(TensorViewMut<'a>),
    /// The rows that have contributions, ascending, and how many they are. There is room for as
    /// many as there could be; the unused places hold the table's row count, and zeros. `outer` is 1.
    Sparse {
        rows: TensorViewMut<'a>,
        count: TensorViewMut<'a>,
        out: TensorViewMut<'a>,
    },
}

impl Target<'_> {
    /// What the call starts from, or else its output.
    fn table(&self) -> TensorView<'_> {
        match self {
            Self::Fresh { base: Some(base), .. } => *base,
            Self::Fresh { out, .. } | Self::InPlace(out) | Self::Sparse { out, .. } => out.view(),
        }
    }
}

/// The terms.
#[derive(Clone, Copy)]
pub(crate) enum Values<'a> {
    /// A row for each position.
    Rows(TensorView<'a>),
    /// Every element of every term. Only [`Fold::Last`] takes it.
    Constant(Scalar),
}

pub(crate) struct Combine;

pub(crate) struct CombineArgs<'a> {
    pub(crate) selection: Selection<'a>,
    pub(crate) values: Values<'a>,
    /// What the public op calls the values.
    pub(crate) values_name: &'static str,
    pub(crate) fold: Fold,
    /// What a sum multiplies each value by, in the type that it adds in.
    pub(crate) scale: Option<Scalar>,
    /// Whether the row of the table is the starting value, and a term of a mean. Otherwise a sum
    /// or a mean starts from +0, and the other folds from their first term.
    pub(crate) includes_table: bool,
    pub(crate) target: Target<'a>,
}

impl CombineArgs<'_> {
    #[inline]
    fn dtype(&self) -> DType {
        match self.values {
            Values::Rows(rows) => rows.dtype(),
            Values::Constant(_) => self.target.table().dtype(),
        }
    }

    /// The scale's bits, in the type that is added in.
    #[inline]
    fn scale_bits(&self) -> Result<u64> {
        let element = ElementType::of(self.dtype());
        match (self.scale, element.float) {
            (Some(scale), _) => scale.bits_as(self.selection.op, element.wide()),
            (None, Some(Float::F16 | Float::BF16 | Float::F32)) => Ok(1_f32.to_bits().into()),
            (None, Some(Float::F64)) => Ok(1_f64.to_bits()),
            (None, None) => Ok(1),
        }
    }

    fn arithmetic(&self) -> Result<Arithmetic> {
        const ORDERED: &str = "a float type, i32 or i64";
        let Values::Rows(values) = &self.values else {
            assert_eq!(self.fold, Fold::Last);
            return Ok(Arithmetic::Last);
        };
        let ElementType { summed, ordered, float, .. } = *ElementType::of(values.dtype());
        let (found, expected) = match self.fold {
            Fold::Sum => (summed.map(Arithmetic::Sum), "a type that can be added"),
            Fold::Mean => (float.and(summed).map(Arithmetic::Sum), "a float type"),
            Fold::Max => (ordered.map(Arithmetic::Max), ORDERED),
            Fold::Min => (ordered.map(Arithmetic::Min), ORDERED),
            Fold::Last => return Ok(Arithmetic::Last),
        };
        let (op, name) = (self.selection.op, self.values_name);
        found.ok_or_else(|| Argument::anywhere(op, name, values).wrong_dtype(expected))
    }
}

impl Op for Combine {
    const NAME: &'static str = "combine_rows";
    type Args<'a> = CombineArgs<'a>;

    fn validate(context: &DeviceContext, args: &CombineArgs<'_>) -> Result<(DType, Layout)> {
        let CombineArgs { selection, values, values_name, target, .. } = args;
        let (op, dtype) = (selection.op, args.dtype());
        selection.check_index(context)?;
        selection.check_sortable()?;
        let mut layout = Layout::default();
        if let Values::Rows(rows) = values {
            let argument = Argument::on(context, op, values_name, rows)?;
            match target {
                Target::Fresh { base: Some(x), .. } => argument.has_dtype_of("x", x.dtype())?,
                Target::InPlace(x) => argument.has_dtype_of("x", x.dtype())?,
                Target::Fresh { base: None, .. } | Target::Sparse { .. } => &argument,
            };
            argument.has_len(selection.picked_len())?;
            layout = rows.layout();
        }
        args.arithmetic()?;
        let check = |name: &str, tensor: TensorView<'_>, dtype: DType, len: usize| {
            Argument::on(context, op, name, &tensor)?.has_dtype(dtype)?.has_len(len).map(drop)
        };
        match target {
            Target::Fresh { base, out } => {
                base.map_or(Ok(()), |base| check("x", base, dtype, selection.table_len()))?;
                Argument::on(context, op, "the output", &out.view())?
                    .has_dtype_of(if base.is_some() { "x" } else { values_name }, dtype)?
                    .has_len(selection.table_len())?;
            }
            Target::InPlace(table) => {
                Argument::on_or_pinned(context, op, "x", &table.view())?
                    .has_len(selection.table_len())?;
            }
            Target::Sparse { rows, count, out } => {
                let room = selection.count.min(selection.rule.rows());
                check("the rows", rows.view(), DType::I64, room)?;
                check("the count", count.view(), DType::I64, 1)?;
                check("the output", out.view(), dtype, room * selection.inner)?;
            }
        }
        Ok((dtype, layout))
    }

    fn add_builtin_kernels(table: &mut KernelTable<Self>) {
        add_kernels!(table, DType::ALL.iter().copied(), cpu::kernel, cuda::kernel);
    }
}
