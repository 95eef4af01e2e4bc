//! The element-wise ops, captured and replayed.

use anyhow::Result;
use rstest::rstest;
use rstest_reuse::apply;
use scull_ops::{
    Reduction, add, cast, concat, divide_in_place, put_along_axis_in_place, take_along_axis,
    take_along_axis_grad,
};
use scull_phi::{DType, DenseTensor, DeviceContext, Error, TensorView};
use scull_test_rig::{Rig, on_devices};

fn rewrite(context: &DeviceContext, tensor: &mut DenseTensor, values: [i32; 4]) -> Result<()> {
    Ok(tensor.copy_from(context, TensorView::new(&values, &[2, 2])?)?)
}

#[apply(on_devices)]
fn each_replay_works_on_the_inputs_of_its_time(rig: Rig) -> Result<()> {
    let mut x = DenseTensor::zeros(&rig, DType::I32, &[2, 2])?;
    let (graph, made) = rig.capture(|context| {
        let sum = add(context, &x, x.strided().transpose(0, 1)?)?;
        let joined = concat(context, [sum.strided(), x.strided().slice(1, 1.., 1)?], 1)?;
        cast(context, &joined, DType::F32)
    })?;
    for (values, expected) in
        [([1, 2, 3, 4], [2, 5, 2, 5, 8, 4]), ([0, 7, 0, 1], [0, 7, 7, 7, 2, 1])]
    {
        rewrite(&rig, &mut x, values)?;
        rig.replay(&graph)?;
        assert_eq!(made.to_vec::<f32>()?, expected.map(|value| value as f32));
    }
    Ok(())
}

#[apply(on_devices)]
fn a_replay_that_divides_by_zero_changes_nothing_and_the_next_works(rig: Rig) -> Result<()> {
    let (mut x, mut y) =
        (DenseTensor::full(&rig, &[2, 2], 12)?, DenseTensor::full(&rig, &[2, 2], 1)?);
    let (graph, ()) = rig.capture(|context| divide_in_place(context, &mut x, &y))?;
    rewrite(&rig, &mut y, [2, 3, 0, 0])?;
    assert_eq!(
        rig.outcome(rig.replay(&graph)),
        Err(Error::DivisionByZero { op: "divide", position: 2 })
    );
    rewrite(&rig, &mut y, [2, 3, 4, 6])?;
    rig.replay(&graph)?;
    assert_eq!(x.to_vec::<i32>()?, [6, 4, 3, 2]);
    Ok(())
}

#[apply(on_devices)]
fn each_replay_follows_the_element_wise_index_of_its_time(rig: Rig) -> Result<()> {
    let x = DenseTensor::from_slice(&rig, &[2, 2], &[1, 2, 3, 4])?;
    let (mut index, mut counts) =
        (DenseTensor::full(&rig, &[2, 2], 0)?, DenseTensor::full(&rig, &[2, 2], 0)?);
    let (graph, [taken, sums]) = rig.capture(|context| {
        put_along_axis_in_place(
            context,
            counts.strided_mut().transpose(0, 1)?,
            &index,
            1,
            1,
            Reduction::SUM,
        )?;
        Ok::<_, Error>([
            take_along_axis(context, &x, &index, 1)?,
            take_along_axis_grad(context, &[2, 2], &index, &x, 1)?,
        ])
    })?;
    rewrite(&rig, &mut index, [0, 0, 2, 0])?;
    let bad = Error::BadIndex { op: "put_along_axis", position: 2, value: 2, bound: 2 };
    assert_eq!(rig.outcome(rig.replay(&graph)), Err(bad));
    rewrite(&rig, &mut index, [1, 1, 1, 0])?;
    rig.replay(&graph)?;
    assert_eq!(counts.to_vec::<i32>()?, [0, 1, 2, 1]);
    assert_eq!(
        (taken.to_vec::<i32>()?, sums.to_vec::<i32>()?),
        (vec![2, 2, 4, 3], vec![0, 3, 4, 3])
    );
    Ok(())
}
