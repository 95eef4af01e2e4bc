//! The custom ops, and their gradients.

use candle_core::shape::Dim;
use candle_core::{CpuStorage, CudaStorage, CustomOp2, CustomOp3, Layout, Result, Shape, Tensor};

use crate::ids::IdRule;
use crate::lend::{Lend, compute};

/// The rows of `table` that `ids` name: Scull's `embedding`, with its gradient.
///
/// `table` is `[rows, width]`, `ids` has any shape, and the result is `[...ids, width]`. As in
/// candle, the largest value of the ids' type names no row, and gives zeros.
///
/// # Errors
/// Any other id outside `0..rows` is a `BadIndex`. On CUDA it comes [later](crate::synchronize).
pub fn lookup(table: &Tensor, ids: &Tensor) -> Result<Tensor> {
    let (rule, ids) = IdRule::of("embedding ids", ids)?;
    Rows::Embedding(rule).apply(table, &ids)
}

/// A copy of `x` to whose row `ids[k]` along `dim` is added row `k` of `values`: Scull's
/// `index_add`, with its gradients. The arguments are those of [`Tensor::index_add`], and there
/// too the largest value of the ids' type names no row.
///
/// # Errors
/// Any other id outside that axis is a `BadIndex`. On CUDA it comes [later](crate::synchronize).
pub fn index_add(x: &Tensor, ids: &Tensor, values: &Tensor, dim: impl Dim) -> Result<Tensor> {
    let dim = dim.to_index(x.shape(), "index_add")?;
    let (rule, ids) = IdRule::of("index_add ids", ids)?;
    IndexAdd { dim, rule }.apply(x, &ids, values)
}

/// candle asks for every gradient, even of an input that no variable leads to.
fn if_tracked(input: &Tensor, grad: impl FnOnce() -> Result<Tensor>) -> Result<Option<Tensor>> {
    input.track_op().then(grad).transpose()
}

/// Implements the forward methods of a custom op with its one generic `run`.
macro_rules! forward_to_run {
    ($(($storage:ident, $layout:ident)),*) => {
        fn cpu_fwd(&self, $($storage: &CpuStorage, $layout: &Layout),*) -> Result<(CpuStorage, Shape)> {
            self.run([$(($storage, $layout)),*])
        }

        fn cuda_fwd(&self, $($storage: &CudaStorage, $layout: &Layout),*) -> Result<(CudaStorage, Shape)> {
            self.run([$(($storage, $layout)),*])
        }
    };
}

/// The ops of one tensor and its ids.
#[derive(Clone, Copy)]
enum Rows {
    Embedding(IdRule),
    EmbeddingGrad {
        rows: usize,
        rule: IdRule,
    },
    /// The gradient of that op for its values.
    IndexAddGrad(IndexAdd),
}

impl Rows {
    fn apply(self, input: &Tensor, ids: &Tensor) -> Result<Tensor> {
        input.apply_op2(ids, self)
    }

    fn run<S: Lend>(self, inputs: [(&S, &Layout); 2]) -> Result<(S, Shape)> {
        let [(_, input), (_, ids)] = inputs;
        let mut dims = input.dims().to_vec();
        match self {
            Self::Embedding(_) => dims = [ids.dims(), &[input.shape().dims2()?.1]].concat(),
            Self::EmbeddingGrad { rows, .. } => {
                dims = [&[rows], &dims[ids.dims().len()..]].concat()
            }
            Self::IndexAddGrad(op) => dims[op.dim] = ids.shape().elem_count(),
        }
        compute(self.name(), inputs, dims.into(), |context, [input, ids], out| match self {
            Self::Embedding(rule) => {
                scull_ops::embedding_into(context, input, rule.indices(ids), None, out)
            }
            Self::EmbeddingGrad { rule, .. } => {
                scull_ops::embedding_grad_into(context, rule.indices(ids), input, None, out)
            }
            Self::IndexAddGrad(IndexAdd { dim, rule }) => {
                scull_ops::index_select_into(context, input, rule.indices(ids), dim as isize, out)
            }
        })
    }
}

impl CustomOp2 for Rows {
    fn name(&self) -> &'static str {
        match self {
            Self::Embedding(_) => "embedding",
            Self::EmbeddingGrad { .. } => "embedding_grad",
            Self::IndexAddGrad(_) => "index_add_grad",
        }
    }

    forward_to_run!((input, input_layout), (ids, ids_layout));

    fn bwd(
        &self,
        input: &Tensor,
        ids: &Tensor,
        _out: &Tensor,
        out_grad: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>)> {
        let grad = if_tracked(input, || match *self {
            Self::Embedding(rule) => {
                Self::EmbeddingGrad { rows: input.dim(0)?, rule }.apply(out_grad, ids)
            }
            Self::EmbeddingGrad { rule, .. } => Self::Embedding(rule).apply(out_grad, ids),
            Self::IndexAddGrad(op) => op.apply(&input.zeros_like()?, ids, out_grad),
        })?;
        Ok((grad, None))
    }
}

#[derive(Clone, Copy)]
struct IndexAdd {
    dim: usize,
    rule: IdRule,
}

impl IndexAdd {
    fn apply(self, x: &Tensor, ids: &Tensor, values: &Tensor) -> Result<Tensor> {
        x.apply_op3(ids, values, self)
    }

    fn run<S: Lend>(self, inputs: [(&S, &Layout); 3]) -> Result<(S, Shape)> {
        let Self { dim, rule } = self;
        let shape = inputs[0].1.shape().clone();
        compute(self.name(), inputs, shape, |context, [x, ids, values], out| {
            scull_ops::index_add_into(context, x, rule.indices(ids), values, dim as isize, out)
        })
    }
}

impl CustomOp3 for IndexAdd {
    fn name(&self) -> &'static str {
        "index_add"
    }

    forward_to_run!((x, x_layout), (ids, ids_layout), (values, values_layout));

    fn bwd(
        &self,
        x: &Tensor,
        ids: &Tensor,
        values: &Tensor,
        _out: &Tensor,
        out_grad: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>, Option<Tensor>)> {
        let x_grad = if_tracked(x, || Ok(out_grad.clone()))?;
        let values_grad = if_tracked(values, || Rows::IndexAddGrad(*self).apply(out_grad, ids))?;
        Ok((x_grad, None, values_grad))
    }
}
