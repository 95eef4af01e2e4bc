//! Scull's ops. Each gives the same bits on CPU and GPU, on every run and for any thread count.
//!
//! Make a context and call the op. On a GPU the call only queues work, so an error that depends
//! on the data, such as a bad index, comes from the next wait or host read.
//!
//! ```
//! use scull_ops::{ScatterGradOptions, scatter_grad};
//! use scull_phi::{DenseTensor, DeviceContext};
//!
//! let context = DeviceContext::best()?;
//! let index = DenseTensor::from_slice(&context, &[1], &[1_i64])?;
//! let out_grad = DenseTensor::from_slice(&context, &[3], &[5.0_f32, 6.0, 7.0])?;
//!
//! let grads = scatter_grad(&context, &index, &out_grad, ScatterGradOptions::new())?;
//! assert_eq!(grads.x_grad.to_vec::<f32>()?, [5.0, 0.0, 7.0]);
//! assert_eq!(grads.updates_grad.to_vec::<f32>()?, [6.0]);
//! # Ok::<(), scull_phi::Error>(())
//! ```

// A wildcard arm would send a new element type to the code of another.
#![warn(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]

// Imports point down this list: public ops, their mechanisms, indices, and then support.

mod averaging;
/// The scatter and gather family. Most of its ops are only checks and shapes over a mechanism.
mod indexing {
    pub(crate) mod along;
    pub(crate) mod forms;
    pub(crate) mod gather;
    pub(crate) mod reduce;
    mod reduce_grad;
    pub(crate) mod scatter;
    pub(crate) mod scatter_grad;
    mod shapes;
    pub(crate) mod sparse;
}
/// The fused ops: bags, segments, a graph's edges and expert routing.
mod segments {
    pub(crate) mod aggregate;
    pub(crate) mod edge_dot;
    pub(crate) mod edges;
    pub(crate) mod links;
    pub(crate) mod partition;
    pub(crate) mod plan;
    pub(crate) mod routing;
    pub(crate) mod softmax;
    mod steps;
}
mod tables;
/// Copies, casts and arithmetic, which take strided tensors.
mod tensor {
    pub(crate) mod arithmetic;
    pub(crate) mod copy;
}

mod combine;
mod copy;
mod dot;
mod elementwise;
mod pool;
mod take;

mod index;

mod support;

pub use averaging::{
    Accumulators, Applied, AverageOptions, AverageRule, AverageState, AverageWindow, Averager, Ema,
    EmaDecay, LoadOptions, LoadReport, ModelAverage, NamedTensors, Treatment, average_accumulates,
    average_accumulates_list,
};
pub use elementwise::Operand;
pub use index::{IndexPlan, Indices};
pub use indexing::along::grad::{
    PutAlongAxisCall, put_along_axis_grad, put_along_axis_grad_into, take_along_axis_grad,
    take_along_axis_grad_into,
};
pub use indexing::along::{
    AlongAxis, put_along_axis, put_along_axis_in_place, put_along_axis_into, take_along_axis,
    take_along_axis_into,
};
pub use indexing::forms::ScatterGrads;
pub use indexing::gather::{
    embedding, embedding_grad, embedding_grad_into, embedding_into, gather, gather_grad,
    gather_grad_into, gather_into, gather_nd, gather_nd_grad, gather_nd_grad_into, gather_nd_into,
    index_select, index_select_grad, index_select_grad_into, index_select_into,
};
pub use indexing::reduce::{
    IndexReduceCall, Reduction, index_reduce, index_reduce_grad, index_reduce_grad_into,
    index_reduce_in_place, index_reduce_into, scatter_nd_fill, scatter_nd_fill_in_place,
    scatter_nd_fill_into, scatter_nd_reduce, scatter_nd_reduce_in_place, scatter_nd_reduce_into,
};
pub use indexing::scatter::{
    index_add, index_add_grad, index_add_grad_into, index_add_in_place, index_add_into,
    index_add_scaled, index_add_scaled_in_place, index_add_scaled_into, scatter, scatter_in_place,
    scatter_into, scatter_nd_add, scatter_nd_add_grad, scatter_nd_add_grad_into,
    scatter_nd_add_in_place, scatter_nd_add_into, scatter_on_axis, scatter_on_axis_grad,
    scatter_on_axis_grad_into, scatter_on_axis_in_place, scatter_on_axis_into,
};
pub use indexing::scatter_grad::{
    ScatterGradOptions, scatter_grad, scatter_grad_in_place, scatter_grad_into,
};
pub use indexing::sparse::{SparseRows, embedding_grad_sparse};
pub use pool::Pooling;
pub use scull_phi::{Error, Result};
pub use segments::aggregate::{
    aggregate, aggregate_grad, aggregate_grad_into, aggregate_into, aggregate_weights_grad,
    aggregate_weights_grad_into, aggregate_winners, aggregate_winners_into, embedding_bag,
    embedding_bag_grad, embedding_bag_grad_into, embedding_bag_grad_sparse, embedding_bag_into,
    embedding_bag_weights_grad, embedding_bag_weights_grad_into, segment_reduce,
    segment_reduce_grad, segment_reduce_grad_into, segment_reduce_into,
};
pub use segments::edge_dot::{
    EdgeDotGrads, edge_dot, edge_dot_grad, edge_dot_grad_into, edge_dot_into,
};
pub use segments::edges::{Bags, Edges};
pub use segments::links::ValuesOrShape;
pub use segments::partition::{Segments, segment_ids, segment_ids_into};
pub use segments::plan::EdgePlan;
pub use segments::routing::RoutingPlan;
pub use segments::softmax::{
    segment_softmax, segment_softmax_grad, segment_softmax_grad_into, segment_softmax_into,
};
pub use support::images::kernel_images;
pub use support::scalar::Scalar;
pub use tables::{
    EmbeddingTables, Feature, FeatureIds, LookupPlan, Optimizer, SparseOptimizer, Table, TableIds,
    TableOptions, TablePooling,
};
#[doc(hidden)]
pub use tables::{PlanSize, StoredPart, TableSet};
pub use tensor::arithmetic::{
    add, add_in_place, add_into, divide, divide_in_place, divide_into, multiply, multiply_in_place,
    multiply_into, subtract, subtract_in_place, subtract_into,
};
pub use tensor::copy::{cast, cast_into, concat, concat_into, copy_into, to_dense};

/// The ops as the registry knows them: for adding a kernel, or keeping one that was found.
pub mod op {
    pub use crate::averaging::op::{
        AverageAccumulates, AverageAccumulatesArgs, AverageAccumulatesList,
        AverageAccumulatesListArgs,
    };
    pub use crate::indexing::scatter_grad::op::{OutGrad, ScatterGrad, ScatterGradArgs};
}
