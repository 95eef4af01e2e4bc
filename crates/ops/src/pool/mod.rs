//! Folding segments that are given by offsets, with no row of scratch for each position.
//!
//! It is [`combine`](crate::combine) for segments that are known, with that module's folds and its
//! order of addition. A segment is a stretch of *places*. Each place has a position, which has the
//! weight, and names the row that the term is made of.
//!
//! A place whose row is skipped or bad has no term, but still counts toward its run. A segment with no
//! term gives zeros. After bad offsets, all of the output is written, with unspecified values.

mod cpu;
#[cfg(feature = "cuda")]
mod cuda;

use scull_phi::{DType, DeviceContext, KernelTable, Layout, Op, Result, TensorView, TensorViewMut};

use crate::index::grouping::Verdicts;
use crate::index::{Bounds, Selection};
use crate::support::add_kernels;
use crate::support::check::Argument;
use crate::support::elements::{ElementType, Float};

/// How the rows of a bag, a segment or a node's edges become one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Pooling {
    /// Their sum, in the one order of addition.
    Sum,
    /// That sum, divided by the number of terms.
    Mean,
    /// The greatest term in each column, or the first NaN. Of equal terms, the first gets the gradient.
    Max,
    /// The same for the least.
    Min,
}

/// The places of each segment.
#[derive(Clone, Copy)]
pub(crate) struct Places<'a> {
    pub(crate) bounds: Bounds<'a>,
    /// The position at each place, as i32. With none, they are the same.
    pub(crate) order: Option<TensorView<'a>>,
    /// The row at each place. With none, it is the position's own, and has no weight.
    pub(crate) rows: Option<Selection<'a>>,
    /// A faster way through them, which a kernel may ignore.
    #[cfg_attr(not(feature = "cuda"), expect(dead_code))]
    pub(crate) hint: Option<Hint<'a>>,
}

#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "cuda"), expect(dead_code))]
pub(crate) enum Hint<'a> {
    /// That part of a grouping.
    Schedule(TensorView<'a>),
    /// The same with only the segments that have a place.
    Named(TensorView<'a>),
    /// Each segment has one place. This has the place of each position, and a position's row is the
    /// position divided by the number.
    Inverse(TensorView<'a>, usize),
}

/// What is folded. `rows` is the table that the places name rows of.
#[derive(Clone, Copy)]
pub(crate) enum Terms<'a> {
    /// The row times the weight.
    Weighted { rows: TensorView<'a>, pooling: Pooling },
    /// The first position whose weighted row gave `result`, as i32, or -1.
    Winner { rows: TensorView<'a>, result: TensorView<'a> },
    /// The sum of the weighted rows, each only in the columns where its row of `winners` has the position.
    Won { rows: TensorView<'a>, winners: TensorView<'a> },
    /// The sum of a softmax's numerators, unrounded.
    Powers { rows: TensorView<'a>, greatest: TensorView<'a> },
    /// The sum of the products of two tensors' own rows, unrounded.
    Products { rows: TensorView<'a>, others: TensorView<'a> },
    /// The number of terms, as i32.
    Count,
}

impl<'a> Terms<'a> {
    /// The rows, and what else is read.
    fn tensors(self) -> [Option<TensorView<'a>>; 2] {
        match self {
            Self::Weighted { rows, .. } => [Some(rows), None],
            Self::Winner { rows, result: second }
            | Self::Won { rows, winners: second }
            | Self::Powers { rows, greatest: second }
            | Self::Products { rows, others: second } => [Some(rows), Some(second)],
            Self::Count => [None, None],
        }
    }

    fn dtype(self) -> DType {
        self.tensors()[0].map_or(DType::F32, |rows| rows.dtype())
    }

    fn float(self) -> Float {
        ElementType::of(self.dtype()).float.expect("only floats have a kernel")
    }

    /// The type of the result.
    pub(crate) fn out_dtype(self) -> DType {
        match self {
            Self::Weighted { .. } | Self::Won { .. } => self.dtype(),
            Self::Powers { .. } | Self::Products { .. } => ElementType::of(self.dtype()).wide(),
            Self::Winner { .. } | Self::Count => DType::I32,
        }
    }

    /// The size of the type that is added in.
    fn total_bytes(self) -> usize {
        ElementType::of(self.out_dtype()).wide().size()
    }
}

pub(crate) struct Pool;

/// There is a segment, and a row has at least one element and under 2^29.
pub(crate) struct PoolArgs<'a> {
    pub(crate) op: &'static str,
    pub(crate) places: Places<'a>,
    pub(crate) terms: Terms<'a>,
    /// One for each position and head.
    pub(crate) weights: Option<TensorView<'a>>,
    /// The equal parts of a row.
    pub(crate) heads: usize,
    pub(crate) width: usize,
    pub(crate) verdicts: Verdicts<'a>,
    pub(crate) out: TensorViewMut<'a>,
}

impl Op for Pool {
    const NAME: &'static str = "pool_segments";
    type Args<'a> = PoolArgs<'a>;

    fn validate(context: &DeviceContext, args: &PoolArgs<'_>) -> Result<(DType, Layout)> {
        let PoolArgs { op, places, terms, weights, heads, width, .. } = *args;
        let (Bounds { segments, positions, .. }, dtype) = (places.bounds, terms.dtype());
        assert!(segments > 0 && (1..1 << 29).contains(&width) && width.is_multiple_of(heads));
        let rows = places.rows.map_or(positions, |rows| rows.rule.rows());
        let second = match terms {
            Terms::Winner { .. } | Terms::Powers { .. } => (dtype, segments * width),
            Terms::Won { .. } => (DType::I32, rows * width),
            Terms::Products { .. } | Terms::Weighted { .. } | Terms::Count => (dtype, rows * width),
        };
        let [first, other] = terms.tensors();
        if let Some(first) = first {
            Argument::on_or_pinned(context, op, "the rows", &first)?.has_len(rows * width)?;
        }
        for (name, tensor, (dtype, len)) in [
            ("the second input", other, second),
            ("weights", weights, (dtype, positions * heads)),
            ("the order", places.order, (DType::I32, positions)),
            ("the output", Some(args.out.view()), (terms.out_dtype(), segments * width)),
        ] {
            if let Some(tensor) = tensor {
                Argument::on(context, op, name, &tensor)?.has_dtype(dtype)?.has_len(len)?;
            }
        }
        if let Some(rows) = places.rows {
            Argument::on(context, op, "index", &rows.index)?.has_len(positions)?;
        }
        Ok((dtype, Layout::default()))
    }

    fn add_builtin_kernels(table: &mut KernelTable<Self>) {
        add_kernels!(table, ElementType::all(|row| row.float.is_some()), cpu::kernel, cuda::kernel);
    }
}
