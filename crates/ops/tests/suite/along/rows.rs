//! The row ops' u32 indices, reductions, axes and scale, against the element-wise plain loops.

use rand::RngExt;
use rand::rngs::StdRng;
use rstest::rstest;
use rstest_reuse::apply;
use scull_ops::{
    IndexPlan, IndexReduceCall, Indices, Reduction, Scalar, ScatterGradOptions, embedding,
    index_add_scaled, index_add_scaled_in_place, index_reduce, index_reduce_grad, index_select,
    scatter_grad, scatter_on_axis, scatter_on_axis_grad,
};
use scull_phi::{DType, DenseTensor, DeviceContext, Error};
use scull_test_rig::{Rig, everywhere};

use super::case::{Case, Fold};
use crate::suite::elements::{ElementType, FLOATS, Number};
use crate::suite::strided::{Model, for_seeds, one_of};
use crate::suite::tensors::refusals::assert_refused;

/// A case whose index is one good vector, with that vector and dense tensors.
fn by_rows(
    context: &DeviceContext,
    random: &mut StdRng,
    fold: Fold,
    dtype: DType,
) -> (Case, [DenseTensor; 3]) {
    let counts: &[usize] =
        if cfg!(debug_assertions) { &[0, 5, 600] } else { &[0, 5, 600, 5000, 20_000] };
    let (outer, rows, count) =
        (one_of(random, &[1, 1, 2]), one_of(random, &[1, 7, 400]), one_of(random, counts));
    let inner = one_of(random, &[1, 3, 8]);
    let mut case =
        Case::of_shapes(random, fold, dtype, [&[outer, rows, inner], &[outer, count, inner]], 1);
    let vector: Vec<u32> = (0..count).map(|_| random.random_range(0..rows as u32)).collect();
    case.index =
        Model::dense(DType::U32, &case.index.shape).filled(|at| vector[at[1]].to_le_bytes());
    case.values.shape.clone_from(&case.index.shape);
    (case.x, case.values) = (case.x.packed(), case.values.packed());
    if FLOATS.contains(&dtype) {
        case.values.drop_infinities();
    }
    let [x, values] = [&case.x, &case.values].map(|model| dense(context, model));
    (case, [x, DenseTensor::from_slice(context, &[count], &vector).unwrap(), values])
}

fn dense(context: &DeviceContext, model: &Model) -> DenseTensor {
    DenseTensor::from_bytes(context, model.dtype, &model.shape, &model.packed().bytes).unwrap()
}

#[apply(everywhere)]
fn every_reduction_takes_a_u32_index_and_its_plan(rig: Rig) {
    for_seeds(&rig, 25, |random| {
        let fold = one_of(random, &Fold::ALL);
        let dtype = fold.draw_dtype(random);
        let (case, [x, index, values]) = by_rows(&rig, random, fold, dtype);
        let plan = IndexPlan::new(&rig, &index, case.x.shape[1]).unwrap();
        let index = one_of(random, &[Indices::from(&index), Indices::from(&plan)]);
        case.taken().assert_is(&index_select(&rig, &x, index, 1).unwrap());
        let out = index_reduce(&rig, &x, index, &values, 1, case.reduction()).unwrap();
        case.put(|term| term).assert_is_but_for_nans(&out);
        if FLOATS.contains(&dtype) {
            let call = IndexReduceCall::new(&x, index, &values, 1, case.reduction(), &out);
            let (grads, [x_grad, values_grad]) =
                (index_reduce_grad(&rig, call, &x).unwrap(), case.put_grads(&case.x));
            x_grad.assert_is(&grads.x_grad);
            values_grad.assert_is(&grads.updates_grad);
        }
    });
}

#[apply(everywhere)]
fn scatter_on_an_inner_axis_replaces_rows_and_has_their_gradients(rig: Rig) {
    for_seeds(&rig, 15, |random| {
        let (overwrite, dtype) = (random.random(), one_of(random, &FLOATS));
        let (case, [x, index, updates]) =
            by_rows(&rig, random, if overwrite { Fold::Assign } else { Fold::Sum }, dtype);
        let case = Case { includes_x: false, ..case };
        let out = scatter_on_axis(&rig, &x, &index, &updates, -2, overwrite).unwrap();
        case.put(|term| term).assert_is_but_for_nans(&out);
        let (grads, [x_grad, updates_grad]) = (
            scatter_on_axis_grad(&rig, &index, &x, 1, overwrite).unwrap(),
            case.put_grads(&case.x),
        );
        x_grad.assert_is(&grads.x_grad);
        updates_grad.assert_is(&grads.updates_grad);
    });
}

#[apply(everywhere)]
fn a_scale_multiplies_each_term_in_the_type_that_is_added_in(rig: Rig) {
    for_seeds(&rig, 40, |random| {
        let dtype = Fold::Sum.draw_dtype(random);
        let (case, [mut x, index, values]) = by_rows(&rig, random, Fold::Sum, dtype);
        let scale = match (ElementType::of(dtype).read)(&[0; 8][..dtype.size()]) {
            Number::Single(_) | Number::Double(_) => Scalar::from(-0.1),
            Number::Integer(_) => Scalar::from(3),
            Number::Truth(_) => Scalar::from(false),
        };
        let expected = Case { includes_x: true, ..case }.put(|term| match term {
            Number::Single(term) => Number::Single(term * -0.1),
            Number::Double(term) => Number::Double(term * -0.1),
            Number::Integer(term) => Number::Integer(term.wrapping_mul(3)),
            Number::Truth(_) => Number::Truth(false),
        });
        let plan = IndexPlan::new(&rig, &index, x.shape()[1]).unwrap();
        expected
            .assert_is_but_for_nans(&index_add_scaled(&rig, &x, &plan, &values, 1, scale).unwrap());
        index_add_scaled_in_place(&rig, &mut x, &index, &values, 1, scale).unwrap();
        expected.assert_is_but_for_nans(&x);
    });
}

#[apply(everywhere)]
fn a_scale_that_the_type_cannot_hold_is_refused(rig: Rig) -> anyhow::Result<()> {
    let x = DenseTensor::from_slice(&rig, &[1], &[0])?;
    assert_refused(index_add_scaled(&rig, &x, &x, &x, 0, 0.5), "i32 cannot hold the scalar 0.5");
    Ok(())
}

#[apply(everywhere)]
fn a_u32_with_its_top_bit_set_is_large_and_not_negative(rig: Rig) -> anyhow::Result<()> {
    let (x, index) = (
        DenseTensor::full(&rig, &[2, 1], 1_f32)?,
        DenseTensor::from_slice(&rig, &[2], &[1, u32::MAX])?,
    );
    let bad = |op| Err(Error::BadIndex { op, position: 1, value: u32::MAX.into(), bound: 2 });
    assert_eq!(rig.outcome(index_select(&rig, &x, &index, 0).map(drop)), bad("index_select"));
    assert_eq!(
        rig.outcome(index_reduce(&rig, &x, &index, &x, 0, Reduction::SUM).map(drop)),
        bad("index_reduce")
    );
    assert_eq!(
        rig.outcome(scatter_grad(&rig, &index, &x, ScatterGradOptions::new()).map(drop)),
        bad("scatter_grad")
    );
    let padded = embedding(&rig, &x, Indices::with_sentinel(&index, u32::MAX.into()), None)?;
    assert_eq!(padded.to_vec::<f32>()?, [1.0, 0.0]);
    Ok(())
}
