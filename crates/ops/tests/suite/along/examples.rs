//! Small calls with an element-wise index, worked out by hand, and those that are refused.

use anyhow::Result;
use rstest::rstest;
use rstest_reuse::apply;
use scull_ops::{
    PutAlongAxisCall, Reduction, put_along_axis, put_along_axis_grad, put_along_axis_grad_into,
    put_along_axis_in_place, put_along_axis_into, take_along_axis, take_along_axis_grad,
    take_along_axis_into,
};
use scull_phi::{DType, DenseTensor, Error};
use scull_platform::Pinned;
use scull_test_rig::{Rig, everywhere};

use crate::suite::tensors::refusals::assert_refused;

#[apply(everywhere)]
fn a_scalar_put_into_zeros_is_one_hot(rig: Rig) -> Result<()> {
    let (labels, zero) = (
        DenseTensor::from_slice(&rig, &[2], &[2_i64, 0])?,
        DenseTensor::zeros(&rig, DType::F32, &[])?,
    );
    let (zeros, labels) = (zero.strided().broadcast(&[2, 3])?, labels.strided().unsqueeze(1)?);
    let hot = put_along_axis(&rig, zeros, labels, 1, 1, Reduction::ASSIGN)?;
    assert_eq!(hot.to_vec::<f32>()?, [0.0, 0.0, 1.0, 1.0, 0.0, 0.0]);
    Ok(())
}

#[apply(everywhere)]
fn an_index_broadcast_along_the_row_moves_whole_rows_of_each_batch(rig: Rig) -> Result<()> {
    let x = DenseTensor::from_slice(&rig, &[2, 2, 4], &Vec::from_iter(0..16))?;
    let rows = DenseTensor::from_slice(&rig, &[2, 1, 1], &[1, 0])?;
    let index = rows.strided().broadcast(&[2, 1, 4])?;
    let taken = take_along_axis(&rig, &x, index, 1)?;
    assert_eq!(taken.to_vec::<i32>()?, [4, 5, 6, 7, 8, 9, 10, 11]);
    let back = take_along_axis_grad(&rig, &[2, 2, 4], index, &taken, 1)?;
    assert_eq!(back.to_vec::<i32>()?, [0, 0, 0, 0, 4, 5, 6, 7, 8, 9, 10, 11, 0, 0, 0, 0]);
    Ok(())
}

#[apply(everywhere)]
fn the_last_duplicate_wins_and_alone_gets_the_gradient(rig: Rig) -> Result<()> {
    let x = DenseTensor::from_slice(&rig, &[1, 3], &[1_f32, 2.0, 3.0])?;
    let index = DenseTensor::from_slice(&rig, &[1, 3], &[0, -3, 1])?;
    let reduction = Reduction::ASSIGN.with_x_included(true);
    assert_eq!(
        put_along_axis(&rig, &x, &index, &x, 1, reduction)?.to_vec::<f32>()?,
        [2.0, 3.0, 3.0]
    );
    let grads = put_along_axis_grad(&rig, PutAlongAxisCall::new(&index, 1, reduction), &x)?;
    assert_eq!(grads.x_grad.to_vec::<f32>()?, [0.0, 0.0, 3.0]);
    assert_eq!(grads.updates_grad.to_vec::<f32>()?, [0.0, 1.0, 2.0]);
    Ok(())
}

#[apply(everywhere)]
fn every_value_is_bad_on_an_empty_axis(rig: Rig) -> Result<()> {
    let (x, index) =
        (DenseTensor::zeros(&rig, DType::F32, &[2, 0])?, DenseTensor::full(&rig, &[2, 3], 0)?);
    let bad = |op| Err(Error::BadIndex { op, position: 0, value: 0, bound: 0 });
    assert_eq!(rig.outcome(take_along_axis(&rig, &x, &index, 1).map(drop)), bad("take_along_axis"));
    assert_eq!(
        rig.outcome(put_along_axis(&rig, &x, &index, 1, 1, Reduction::SUM).map(drop)),
        bad("put_along_axis")
    );
    Ok(())
}

#[apply(everywhere)]
fn a_wrong_shape_type_or_place_is_refused_and_changes_nothing(rig: Rig) -> Result<()> {
    let zeros = |dtype, shape: &[usize]| DenseTensor::zeros(&rig, dtype, shape).unwrap();
    let (x, mut out) = (zeros(DType::F32, &[2, 3]), DenseTensor::full(&rig, &[2, 3], 7_f32)?);
    let [index, short, tall, flat] =
        [&[2, 3][..], &[1, 3], &[3, 3], &[3]].map(|shape| zeros(DType::I64, shape));
    let (far, sum) = (DenseTensor::zeros(&rig.elsewhere(), DType::F32, &[2, 3])?, Reduction::SUM);

    assert_refused(take_along_axis(&rig, &x, &index, 2), "axis 2 is out of range");
    assert_refused(
        take_along_axis(&rig, &x, &tall, 1),
        "within [2, 3] on every axis but 1, got [3, 3]",
    );
    assert_refused(take_along_axis(&rig, &x, &flat, 1), "the shape of index");
    assert_refused(take_along_axis(&rig, &x, &x, 1), "i32, u32 or i64, got f32");
    assert_refused(take_along_axis_into(&rig, &x, &short, 1, &mut out), "[1, 3], to fit index");
    assert_refused(take_along_axis_into(&rig, &index, &index, 1, &mut out), "element type");
    assert_refused(take_along_axis_into(&rig, &far, &index, 1, &mut out), "the place of");
    for index in [&index, &short] {
        assert_refused(
            put_along_axis_in_place(&rig, &mut out, index, &tall, 1, sum),
            "element type of values",
        );
        assert_refused(
            put_along_axis_in_place(&rig, &mut out, index, &flat, 1, sum),
            "the shape of values",
        );
        assert_refused(
            put_along_axis_into(&rig, &x, index, &far, 1, sum, &mut out),
            "the place of values",
        );
        assert_refused(
            put_along_axis_into(&rig, &far, index, &x, 1, sum, &mut out),
            "the place of",
        );
        assert_refused(put_along_axis(&rig, &tall, index, 1, 1, Reduction::MEAN), "a float type");

        let call = PutAlongAxisCall::new(index, 1, Reduction::MAX);
        let outcome = put_along_axis_grad_into(&rig, call, &x, Some(out.view_mut()), None);
        assert_refused(outcome, "needs the tensors of the forward call");
    }
    let (call, mut wrong) = (PutAlongAxisCall::new(&index, 1, sum), zeros(DType::F64, &[2, 3]));
    let outcome =
        put_along_axis_grad_into(&rig, call, &x, Some(wrong.view_mut()), Some(out.view_mut()));
    assert_refused(outcome, "the element type of x_grad");
    assert_eq!(out.to_vec::<f32>()?, [7.0; 6]);
    Ok(())
}

#[test]
fn an_earlier_ops_error_that_comes_with_an_input_is_returned_and_changes_nothing() -> Result<()> {
    let (sim, cpu) = (Rig::sim(), Rig::cpu());
    let (x, bad) = (DenseTensor::full(&sim, &[1, 1], 1_f32)?, DenseTensor::full(&sim, &[1], 5)?);
    let pinned = Pinned::new(sim.place().device().unwrap());
    let spoilt = scull_ops::gather(&sim, &x, &bad, 0)?.copy_to_place(&sim, pinned)?;
    let (x, index) =
        (DenseTensor::full(&cpu, &[1, 2], 1_f32)?, DenseTensor::full(&cpu, &[1, 1], 0)?);
    let mut out = DenseTensor::full(&cpu, &[1, 2], 7_f32)?;
    let outcome = put_along_axis_into(&cpu, &x, &index, &spoilt, 0, Reduction::SUM, &mut out);
    assert_eq!(outcome, Err(Error::BadIndex { op: "gather", position: 0, value: 5, bound: 1 }));
    assert_eq!(out.to_vec::<f32>()?, [7.0; 2]);
    Ok(())
}
