//! A line for each op and form.

use scull_ops::*;
use scull_phi::{DType, DenseTensor, DeviceContext, StridedView, StridedViewMut, TensorViewMut};

use super::tensors::{Averages, Inputs, Tensors, Trained, window};

pub type Call<O> = fn(&DeviceContext, &Inputs, &mut O) -> Result<()>;

/// Names each call by its text.
macro_rules! calls {
    (|$c:ident, $i:ident, $o:ident| $($call:expr;)*) => {
        &[$((stringify!($call), |$c, $i, $o| {
            let _ = (&$i, &$o);
            $call.map(drop)
        })),*]
    };
}

const EXACT: ScatterGradOptions = ScatterGradOptions::new().with_exact(true);
const MAX: Reduction = Reduction::MAX;

fn out(tensor: &mut DenseTensor) -> Option<TensorViewMut<'_>> {
    Some(tensor.view_mut())
}

fn forward(i: &Inputs) -> IndexReduceCall<'_> {
    IndexReduceCall::new(&i.x, &i.index, &i.values, 0, MAX, &i.greatest)
}

pub const INDEXING: &[(&str, Call<Tensors>)] = calls! { |c, i, o|
    gather(c, &i.x, &i.index, 0);
    gather_into(c, &i.x, &i.index, 0, &mut o.picked);
    gather_grad(c, i.x.shape(), &i.index, &i.values, 0);
    gather_grad_into(c, &i.index, &i.values, 0, &mut o.table);
    gather_grad_into(c, &i.plan, &i.values, 0, &mut o.table);
    gather_grad_into(c, &i.sparse, i.sparse.values(), 0, &mut o.table);
    index_select(c, &i.x, &i.index, 0);
    index_select_into(c, &i.x, &i.index, 0, &mut o.picked);
    index_select_grad(c, i.x.shape(), &i.index, &i.values, 0);
    index_select_grad_into(c, &i.index, &i.values, 0, &mut o.table);
    gather_nd(c, &i.x, &i.tuples);
    gather_nd_into(c, &i.x, &i.tuples, &mut o.picked);
    gather_nd_grad(c, i.x.shape(), &i.tuples, &i.values);
    gather_nd_grad_into(c, &i.tuples, &i.values, &mut o.table);
    embedding(c, &i.x, &i.index, Some(0));
    embedding_into(c, &i.x, &i.index, Some(0), &mut o.picked);
    embedding_grad(c, i.x.shape(), &i.index, &i.values, Some(0));
    embedding_grad_into(c, &i.index, &i.values, Some(0), &mut o.table);
    embedding_grad_sparse(c, i.x.shape(), &i.index, &i.values, None);
    scatter(c, &i.x, &i.index, &i.values, true);
    scatter_into(c, &i.x, &i.index, &i.values, true, &mut o.table);
    scatter_into(c, &i.x, &i.index, &i.values, false, &mut o.table);
    scatter_in_place(c, &mut o.x, &i.index, &i.values, true);
    scatter_grad(c, &i.index, &i.x, EXACT);
    scatter_grad_into(c, &i.index, &i.x, EXACT, out(&mut o.table), out(&mut o.picked));
    scatter_grad_in_place(c, &i.index, &mut o.x, EXACT, out(&mut o.picked));
    index_add(c, &i.x, &i.index, &i.values, 0);
    index_add_into(c, &i.x, &i.index, &i.values, 0, &mut o.table);
    index_add_in_place(c, &mut o.x, &i.index, &i.values, 0);
    index_add_in_place(c, &mut o.x, &i.plan, &i.values, 0);
    index_add_in_place(c, &mut o.x, &i.sparse, i.sparse.values(), 0);
    index_add_scaled(c, &i.x, &i.index, &i.values, 0, 2);
    index_add_scaled_into(c, &i.x, &i.index, &i.values, 0, 2, &mut o.table);
    index_add_scaled_in_place(c, &mut o.x, &i.index, &i.values, 0, 2);
    scatter_on_axis(c, &i.x, &i.index, &i.values, 0, true);
    scatter_on_axis_into(c, &i.x, &i.index, &i.values, 0, false, &mut o.table);
    scatter_on_axis_in_place(c, &mut o.x, &i.index, &i.values, 0, true);
    scatter_on_axis_grad(c, &i.index, &i.x, 0, true);
    scatter_on_axis_grad_into(c, &i.index, &i.x, 0, true, out(&mut o.table), out(&mut o.picked));
    index_add_grad(c, &i.index, &i.x, 0);
    index_add_grad_into(c, &i.index, &i.x, 0, out(&mut o.table), out(&mut o.picked));
    index_add_grad_into(c, &i.index, &i.x, 0, out(&mut o.table), None);
    scatter_nd_add(c, &i.x, &i.tuples, &i.values);
    scatter_nd_add_into(c, &i.x, &i.tuples, &i.values, &mut o.table);
    scatter_nd_add_in_place(c, &mut o.x, &i.tuples, &i.values);
    scatter_nd_reduce(c, &i.x, &i.tuples, &i.values, 0, MAX);
    scatter_nd_reduce_into(c, &i.x, &i.tuples, &i.values, 0, Reduction::ASSIGN, &mut o.table);
    scatter_nd_reduce_in_place(c, &mut o.x, &i.tuples, &i.values, 0, Reduction::MEAN);
    scatter_nd_fill(c, &i.x, &i.tuples, 2, 0);
    scatter_nd_fill_into(c, &i.x, &i.tuples, 2, 0, &mut o.table);
    scatter_nd_fill_in_place(c, &mut o.x, Indices::per_axis(&[i.index.view(), i.zeros.view()])?, 2, 0);
    scatter_nd_add_grad(c, &i.tuples, &i.x);
    scatter_nd_add_grad_into(c, &i.tuples, &i.x, out(&mut o.table), out(&mut o.picked));
    index_reduce(c, &i.x, &i.index, &i.values, 0, MAX);
    index_reduce_into(c, &i.x, &i.index, &i.values, 0, Reduction::MEAN, &mut o.table);
    index_reduce_in_place(c, &mut o.x, &i.index, &i.values, 0, MAX);
    index_reduce_grad(c, forward(i), &i.x);
    index_reduce_grad_into(c, forward(i), &i.x, out(&mut o.table), out(&mut o.picked));
    index_reduce_grad_into(c, forward(i), &i.x, None, out(&mut o.picked));
    IndexPlan::new(c, &i.index, i.rows()).and_then(|plan| o.use_plan(c, i, &plan));
    IndexPlan::with_sentinel(c, &i.index, i.rows(), 1).and_then(|plan| o.use_plan(c, i, &plan));
    IndexPlan::for_embedding(c, &i.index, i.rows(), None).and_then(|plan| o.use_plan(c, i, &plan));
    IndexPlan::for_tuples(c, &i.tuples, i.x.shape()).and_then(|plan| o.use_plan(c, i, &plan));
    o.table.copy_from(c, &i.x_on_cpu);
    o.on_cpu.copy_from(c, &i.x);
};

/// One column of the index, which reaches only a part of a wider table.
fn column(i: &Inputs) -> StridedView<'_> {
    i.tuples.strided()
}

fn each_element(i: &Inputs) -> StridedView<'_> {
    column(i).broadcast(i.values.shape()).unwrap()
}

fn put(index: StridedView<'_>, reduction: Reduction) -> PutAlongAxisCall<'_> {
    PutAlongAxisCall::new(index, 0, reduction)
}

fn first_column(tensor: &mut DenseTensor) -> StridedViewMut<'_> {
    tensor.strided_mut().slice(1, ..1, 1).unwrap()
}

pub const STRIDED: &[(&str, Call<Tensors>)] = calls! { |c, i, o|
    to_dense(c, i.x_on_cpu.strided().transpose(0, 1)?);
    copy_into(c, i.x_on_cpu.strided().slice(1, ..1, 1)?, first_column(&mut o.x));
    copy_into(c, i.x.strided().slice(1, ..1, 1)?, &mut o.on_cpu);
    cast(c, &i.x, DType::F16);
    cast_into(c, column(i), &mut o.picked);
    concat(c, [&i.x, &i.values], 0);
    concat_into(c, [i.x.view().rows(1..)?, i.x.view().rows(..1)?], 0, &mut o.table);
    add(c, &i.x, &i.x);
    add_into(c, &i.x, 1, &mut o.table);
    add_in_place(c, first_column(&mut o.x), 1);
    subtract(c, 1, &i.x);
    subtract_into(c, &i.x, &i.greatest, &mut o.table);
    subtract_in_place(c, &mut o.x, &i.x);
    multiply(c, &i.index, 2);
    multiply_into(c, &i.x, &i.x, &mut o.table);
    multiply_in_place(c, &mut o.x, 0.5);
    divide(c, &i.index, i.index.strided().select(0, 0)?);
    divide_into(c, &i.x, 3, &mut o.table);
    divide_in_place(c, &mut o.x, 3);
    take_along_axis(c, &i.x, column(i), 0);
    take_along_axis_into(c, &i.x, each_element(i), 0, &mut o.picked);
    take_along_axis_grad(c, i.x.shape(), each_element(i), &i.values, 0);
    take_along_axis_grad_into(c, column(i), i.values.strided().slice(1, ..1, 1)?, 0, &mut o.table);
    put_along_axis(c, &i.x, each_element(i), 1, 0, Reduction::ASSIGN);
    put_along_axis_into(c, &i.x, column(i), &i.values, 0, MAX, &mut o.table);
    put_along_axis_in_place(c, &mut o.x, column(i), &i.values, 0, Reduction::SUM);
    put_along_axis_grad(c, put(column(i), Reduction::MEAN), &i.x);
    put_along_axis_grad_into(c, put(each_element(i), Reduction::SUM), &i.x, out(&mut o.table), out(&mut o.picked));
    put_along_axis_grad_into(c, put(column(i), Reduction::MEAN), &i.x, out(&mut o.table), Some(o.column.view_mut()));
};

fn bags(i: &Inputs) -> Bags<'_> {
    Bags::new(&i.index, &i.offsets)
}

fn listed(i: &Inputs) -> Edges<'_> {
    Edges::new(&i.index, &i.index, i.rows())
}

fn flat(column: &mut DenseTensor) -> TensorViewMut<'_> {
    let len = column.len();
    column.view_mut().reshape(&[len]).unwrap()
}

pub const FUSED: &[(&str, Call<Tensors>)] = calls! { |c, i, o|
    embedding_bag(c, &i.x, bags(i), Pooling::Sum);
    embedding_bag_into(c, &i.x, bags(i), Pooling::Mean, &mut o.table);
    embedding_bag_grad(c, i.x.shape(), bags(i), Pooling::Sum, &i.x);
    embedding_bag_grad_into(c, &i.x, bags(i), Pooling::Max, &i.x, &mut o.table);
    embedding_bag_grad_sparse(c, &i.x, bags(i), Pooling::Mean, &i.x);
    embedding_bag_weights_grad(c, &i.x, bags(i), Pooling::Sum, &i.x);
    embedding_bag_weights_grad_into(c, &i.x, bags(i), Pooling::Mean, &i.x, flat(&mut o.column));
    aggregate(c, &i.x, &i.edges, Pooling::Max);
    aggregate_into(c, &i.x, listed(i), Pooling::Sum, &mut o.table);
    aggregate_grad(c, &i.x, &i.edges, Pooling::Min, &i.x);
    aggregate_grad_into(c, &i.x, listed(i), Pooling::Mean, &i.x, &mut o.table);
    aggregate_weights_grad(c, &i.x, &i.edges, Pooling::Sum, &i.x);
    aggregate_weights_grad_into(c, &i.x, listed(i), Pooling::Max, &i.x, flat(&mut o.column));
    aggregate_winners(c, &i.x, &i.edges, Pooling::Max);
    aggregate_winners_into(c, &i.x, listed(i), Pooling::Max, &mut o.winners);
    segment_reduce(c, &i.values, &i.offsets, Pooling::Sum);
    segment_reduce_into(c, &i.values, &i.edges, Pooling::Min, &mut o.table);
    segment_reduce_grad(c, &i.values, &i.offsets, Pooling::Max, &i.x);
    segment_reduce_grad_into(c, &i.values, &i.offsets, Pooling::Mean, &i.x, &mut o.picked);
    segment_ids(c, &i.offsets, i.index.len());
    segment_ids_into(c, &i.offsets, &mut o.owners);
    segment_softmax(c, &i.values, &i.edges);
    segment_softmax_into(c, &i.values, Segments::by_index(&i.index, i.rows()), &mut o.picked);
    segment_softmax_grad(c, &i.values, &i.edges, &i.values);
    segment_softmax_grad_into(c, &i.values, &i.offsets, &i.values, &mut o.picked);
    edge_dot(c, &i.x, &i.x, &i.edges);
    edge_dot_into(c, &i.x, &i.x, bags(i), flat(&mut o.column));
    edge_dot_grad(c, &i.x, &i.x, &i.edges, &i.weights);
    edge_dot_grad_into(c, &i.x, &i.x, listed(i), &i.weights, out(&mut o.table), out(&mut o.x));
    EdgePlan::new(c, &i.index, &i.index, [i.rows(); 2]);
    i.edges.in_order(c);
    RoutingPlan::new(c, &i.tuples, i.rows());
};

pub const AVERAGING: &[(&str, Call<Averages>)] = calls! { |c, i, o|
    average_accumulates(c, &i.x, &mut o.accumulators, window());
    average_accumulates_list(c, [&i.x, &i.values], &mut o.state, window());
    ModelAverage::new(c, i.model(), window());
    o.mean.step(c, i.model());
    o.mean.read(c, i.model());
    o.mean.read_into(c, &mut o.outputs);
    o.mean.apply(c, &mut o.model).map(Applied::keep);
    o.ema.step(c, i.model());
    o.ema.read_into(c, &mut o.outputs);
    o.ema.apply(c, &mut o.model).and_then(Applied::restore);
};

fn features(i: &Inputs) -> TableIds<'_> {
    let ids = FeatureIds::new(&i.index, &i.offsets);
    TableIds::named([("near", ids.with_weights(&i.weights)), ("pinned", ids)])
}

pub const TABLES: &[(&str, Call<Trained>)] = calls! { |c, i, o|
    Trained::tables(c, i);
    o.tables.lookup(c, features(i));
    o.tables.plan(c, features(i)).and_then(|plan| o.tables.lookup_into(c, &plan, &mut o.out));
    o.tables.plan(c, features(i)).and_then(|plan| o.tables.update(c, &plan, &o.grad));
    o.tables.plan(c, features(i)).and_then(|mut plan| plan.sort(c));
    o.optimizer.update_rows(c, &mut o.x, &i.sparse);
    SparseRows::merge(c, [&i.sparse; 2]);
};
