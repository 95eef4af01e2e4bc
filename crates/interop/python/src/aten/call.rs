//! Which arguments each of PyTorch's ops accepts, and the shape of its result.

use scull_ops::{Reduction, Scalar};
use scull_phi::{DType, Shape};

use super::tensor::{Axes, common_shape, shape_of};
use super::{Number, Refusal, Tensor, require};

/// A call that PyTorch would accept, as one of Scull's.
#[derive(Debug, Clone)]
pub struct Call {
    /// The tensor that is indexed or, for an embedding's gradient, the rows that are added.
    pub(super) x: Tensor,
    pub(super) axis: usize,
    pub(super) index: Tensor,
    /// The indices of the axes that follow, if the call has one for each.
    pub(super) later_axes: Vec<Tensor>,
    pub(super) kind: Kind,
    result: Shape,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Kind {
    TakeRows,
    TakeElements,
    /// With `wraps`, a negative index counts from the end.
    SendRows {
        values: Tensor,
        reduction: Reduction,
        scale: Option<Scalar>,
        wraps: bool,
    },
    SendElements {
        values: Terms,
        reduction: Reduction,
    },
    /// `repeats` tuples in a row stand for one position of the caller's.
    SendByTuples {
        values: Terms,
        reduction: Reduction,
        repeats: usize,
    },
    EmbeddingGrad {
        padding: Option<usize>,
        is_mean: bool,
    },
    /// An element-wise index with no elements, which PyTorch takes in any type and shape.
    Copy,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Terms {
    Tensor(Tensor),
    Scalar(Scalar),
}

/// What `scatter` and `index_put` send.
#[derive(Debug, Clone, Copy)]
pub enum Source {
    /// An element for each place of the index.
    Tensor(Tensor),
    /// The same for all.
    Number(Number),
}

/// The reduction that PyTorch calls `name`, if `accepted` has that name.
pub fn reduction_named(name: &str, accepted: &[&str]) -> Result<Reduction, Refusal> {
    require(accepted.contains(&name))?;
    match name {
        "add" | "sum" => Ok(Reduction::SUM),
        "mean" => Ok(Reduction::MEAN),
        "amax" | "max" => Ok(Reduction::MAX),
        "amin" | "min" => Ok(Reduction::MIN),
        _ => Err(Refusal::because("a product")),
    }
}

fn check_reducible(dtype: DType, reduction: Reduction) -> Result<(), Refusal> {
    let is_float = matches!(dtype, DType::F16 | DType::BF16 | DType::F32 | DType::F64);
    let is_ordered = matches!(dtype, DType::I32 | DType::I64);
    let is_narrow = matches!(dtype, DType::Bool | DType::U8 | DType::I8 | DType::I16);
    let reduction = reduction.with_x_included(true);
    if is_float
        || reduction == Reduction::ASSIGN
        || is_ordered && reduction != Reduction::MEAN
        || is_narrow && reduction == Reduction::SUM
    {
        return Ok(());
    }
    Err(Refusal::because("a reduction that Scull lacks for this element type"))
}

fn check_index(index: &Tensor, x: &Tensor) -> Result<(), Refusal> {
    require(matches!(index.dtype, DType::I64 | DType::I32) && index.device == x.device)
}

fn check_values(values: &Tensor, x: &Tensor, reduction: Reduction) -> Result<(), Refusal> {
    require(values.dtype == x.dtype && values.device == x.device)?;
    check_reducible(x.dtype, reduction)
}

/// The shape of `x`, with `count` as the length of `axis`.
fn with_length(x: &Tensor, axis: usize, count: usize) -> Result<Shape, Refusal> {
    let mut lengths = Axes::from_slice(&x.with_an_axis().shape);
    lengths[axis] = count;
    shape_of(&lengths)
}

/// Fails unless `index` has the rank of `tensor`, and is no longer on any axis but `except`.
fn check_within(index: &Tensor, tensor: &Tensor, except: Option<usize>) -> Result<(), Refusal> {
    let (index, tensor) = (index.with_an_axis().shape, tensor.with_an_axis().shape);
    let fits = |at: usize| Some(at) == except || index[at] <= tensor[at];
    require(index.rank() == tensor.rank() && (0..index.rank()).all(fits))
}

impl Call {
    fn new(x: Tensor, axis: usize, index: Tensor, kind: Kind, result: Shape) -> Self {
        let (x, index) = (x.with_an_axis(), index.with_an_axis());
        Self { x, axis, index, later_axes: Vec::new(), kind, result }
    }

    /// `aten::index_select`.
    pub fn index_select(x: Tensor, dim: i64, index: Tensor) -> Result<Self, Refusal> {
        let axis = x.axis(dim)?;
        check_index(&index, &x)?;
        require(index.rank() <= 1 && (x.rank() > 0 || index.len() == 1))?;
        let result = if x.rank() == 0 { x.shape } else { with_length(&x, axis, index.len())? };
        Ok(Self::new(x, axis, index, Kind::TakeRows, result))
    }

    /// `aten::gather`.
    pub fn gather(x: Tensor, dim: i64, index: Tensor) -> Result<Self, Refusal> {
        let axis = x.axis(dim)?;
        require(index.device == x.device)?;
        if index.len() == 0 {
            return Ok(Self::new(x, axis, index, Kind::Copy, index.shape));
        }
        check_index(&index, &x)?;
        check_within(&index, &x, Some(axis))?;
        Ok(Self::new(x, axis, index, Kind::TakeElements, index.shape))
    }

    /// `aten::index_add` for a sum, and `aten::index_reduce` for the others, whose `alpha` is 1.
    pub fn index_reduce(
        x: Tensor,
        dim: i64,
        index: Tensor,
        source: Tensor,
        reduction: Reduction,
        alpha: Number,
    ) -> Result<Self, Refusal> {
        require(source.rank() == x.rank())?;
        let scale = (!alpha.is_one()).then(|| alpha.beside(x.dtype)).transpose()?;
        Self::send_rows(x, dim, index, source, reduction, scale)
    }

    /// `aten::index_copy`.
    pub fn index_copy(x: Tensor, dim: i64, index: Tensor, source: Tensor) -> Result<Self, Refusal> {
        require(index.dtype == DType::I64)?;
        Self::send_rows(x, dim, index, source, Reduction::ASSIGN, None)
    }

    fn send_rows(
        x: Tensor,
        dim: i64,
        index: Tensor,
        source: Tensor,
        reduction: Reduction,
        scale: Option<Scalar>,
    ) -> Result<Self, Refusal> {
        let (axis, values) = (x.axis(dim)?, source.with_an_axis());
        check_index(&index, &x)?;
        require(index.rank() <= 1 && values.shape == with_length(&x, axis, index.len())?)?;
        check_values(&values, &x, reduction)?;
        Ok(Self::new(
            x,
            axis,
            index,
            Kind::SendRows { values, reduction, scale, wraps: false },
            x.shape,
        ))
    }

    /// `aten::scatter`, `aten::scatter_add` and `aten::scatter_reduce`.
    pub fn scatter(
        x: Tensor,
        dim: i64,
        index: Tensor,
        source: Source,
        reduction: Reduction,
    ) -> Result<Self, Refusal> {
        let axis = x.axis(dim)?;
        require(index.device == x.device)?;
        let values = match source {
            Source::Tensor(values) => {
                check_values(&values, &x, reduction)?;
                Terms::Tensor(values.with_an_axis())
            }
            Source::Number(number) => {
                check_reducible(x.dtype, reduction)?;
                Terms::Scalar(number.beside(x.dtype)?)
            }
        };
        if index.len() == 0 {
            return Ok(Self::new(x, axis, index, Kind::Copy, x.shape));
        }
        check_index(&index, &x)?;
        check_within(&index, &x, Some(axis))?;
        if let Terms::Tensor(values) = &values {
            check_within(&index, values, None)?;
        }
        Ok(Self::new(x, axis, index, Kind::SendElements { values, reduction }, x.shape))
    }

    /// `aten::index_put` by integer indices of one type, for neighbouring axes. `repeats` positions in
    /// a row stand for one in errors. A number can only overwrite.
    pub fn index_put(
        x: Tensor,
        indices: &[Option<Tensor>],
        source: Source,
        accumulates: bool,
        repeats: usize,
    ) -> Result<Self, Refusal> {
        let reduction = if accumulates { Reduction::SUM } else { Reduction::ASSIGN };
        let axis = indices.iter().position(Option::is_some).ok_or(Refusal::Invalid)?;
        let given = indices[axis..].iter().map_while(Option::as_ref);
        let end = axis + given.clone().count();
        require(indices.len() <= x.rank() && indices[end..].iter().all(Option::is_none))?;
        let batch = common_shape(given.clone())?;
        let mut axes = given.map(|index| check_index(index, &x).and(index.broadcast(&batch)));
        let index = axes.next().ok_or(Refusal::Invalid)??;
        let later_axes = axes.collect::<Result<Vec<_>, _>>()?;
        require(later_axes.iter().all(|later| later.dtype == index.dtype))?;

        let values = match source {
            Source::Tensor(values) => {
                check_values(&values, &x, reduction)?;
                let lengths = [&x.shape[..axis], &batch, &x.shape[end..]].into_iter().flatten();
                let values = values.broadcast(&shape_of(&lengths.copied().collect::<Axes>())?)?;
                if later_axes.is_empty() && batch.rank() == 1 {
                    let kind = Kind::SendRows { values, reduction, scale: None, wraps: true };
                    return Ok(Self::new(x, axis, index, kind, x.shape));
                }
                Terms::Tensor(values)
            }
            Source::Number(number) => {
                require(!accumulates).and(number.beside(x.dtype)).map(Terms::Scalar)?
            }
        };
        let kind = Kind::SendByTuples { values, reduction, repeats };
        Ok(Self { x, axis, index, later_axes, kind, result: x.shape })
    }

    /// `aten::embedding_dense_backward`.
    pub fn embedding_grad(
        grad: Tensor,
        index: Tensor,
        rows: i64,
        padding_idx: i64,
        scales_by_count: bool,
    ) -> Result<Self, Refusal> {
        check_index(&index, &grad)?;
        let rows = usize::try_from(rows).map_err(|_| Refusal::Invalid)?;
        let width = *grad.shape.last().ok_or(Refusal::Invalid)?;
        require(index.len().checked_mul(width) == Some(grad.len()))?;
        check_reducible(grad.dtype, Reduction::MEAN)?;
        let padding = usize::try_from(padding_idx).ok().filter(|&padding| padding < rows);
        let kind = Kind::EmbeddingGrad { padding, is_mean: scales_by_count };
        Ok(Self::new(grad, 0, index, kind, shape_of(&[rows, width])?))
    }

    /// The shape of the result.
    pub fn result_shape(&self) -> &[usize] {
        &self.result
    }

    pub(super) fn values(&self) -> Option<&Tensor> {
        match &self.kind {
            Kind::SendRows { values, .. }
            | Kind::SendByTuples { values: Terms::Tensor(values), .. }
            | Kind::SendElements { values: Terms::Tensor(values), .. } => Some(values),
            _ => None,
        }
    }

    /// Whether the call starts from `x`, and `out` is `x` already.
    pub(super) fn is_in_place(&self, out: &Tensor) -> bool {
        !matches!(self.kind, Kind::TakeRows | Kind::TakeElements | Kind::EmbeddingGrad { .. })
            && self.x == out.with_an_axis()
    }

    /// Fails unless PyTorch would write to `out`, once that has the result's shape.
    ///
    /// PyTorch refuses an output that overlaps an input only if neither has gaps or repeats. Any other
    /// such input is copied first.
    pub fn check_output(&self, out: &Tensor) -> Result<(), Refusal> {
        require(out.dtype == self.x.dtype && out.device == self.x.device && !out.has_repeats())?;
        let base = (!self.is_in_place(out)).then_some(&self.x);
        let inputs = [base, Some(&self.index), self.values()].into_iter().flatten();
        require(!inputs.chain(&self.later_axes).any(|input| {
            input.may_overlap(out) && input.dense_order().is_some() && out.dense_order().is_some()
        }))
    }

    /// About how many bytes it moves to make `out`.
    pub fn cost(&self, out: &Tensor) -> usize {
        const CACHE_LINE: usize = 64;
        let written = if self.is_in_place(out) && out.is_dense() { 0 } else { out.byte_len() };
        let is_gradient = matches!(self.kind, Kind::EmbeddingGrad { .. });
        let sent = self.values().or(is_gradient.then_some(&self.x)).map_or(0, Tensor::byte_len);
        let moved = written.saturating_add(sent).saturating_mul(2);
        moved.saturating_add(self.index.len().saturating_mul(CACHE_LINE))
    }
}
