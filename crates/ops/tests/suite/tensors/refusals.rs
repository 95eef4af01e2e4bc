//! Calls that are refused, with an error that names the cause.

use anyhow::Result;
use rstest::rstest;
use rstest_reuse::apply;
use scull_ops::{
    Scalar, add, add_in_place, add_into, cast, cast_into, concat, concat_into, copy_into,
    multiply_in_place, subtract, to_dense,
};
use scull_phi::{DType, DenseTensor, Error};
use scull_test_rig::{Rig, everywhere};

#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(outcome: scull_phi::Result<T>, words: &str) {
    let message = outcome.unwrap_err().to_string();
    assert!(message.contains(words), "{message}");
}

#[apply(everywhere)]
fn a_wrong_shape_type_or_place_is_refused_and_changes_nothing(rig: Rig) -> Result<()> {
    let zeros = |dtype, shape: &[usize]| DenseTensor::zeros(&rig, dtype, shape);
    let mut x = DenseTensor::full(&rig, &[2, 3], 7_i32)?;
    let (pair, floats, stack) =
        (zeros(DType::I32, &[2])?, zeros(DType::F32, &[2, 3])?, zeros(DType::I32, &[4, 2, 3])?);
    let far = DenseTensor::zeros(&rig.elsewhere(), DType::I32, &[2, 3])?;

    assert_refused(
        add(&rig, &x, &pair),
        "add: expected the shape of y to be one that broadcasts with [2, 3], got [2]",
    );
    assert_refused(
        add_in_place(&rig, &mut x, &stack),
        "broadcasts to the output's [2, 3], got [4, 2, 3]",
    );
    assert_refused(copy_into(&rig, &pair, &mut x), "broadcasts to the output's [2, 3], got [2]");
    assert_refused(cast_into(&rig, &pair, &mut x), "broadcasts to the output's [2, 3], got [2]");
    assert_refused(add_in_place(&rig, &mut x, &floats), "to be i32, got f32");
    assert_refused(copy_into(&rig, &floats, &mut x), "to be f32, got i32");
    assert_refused(add_in_place(&rig, &mut x, &far), "the place of an input");
    assert_refused(cast(&rig, &far, DType::F32), "the place of an input");
    assert_refused(add_into(&rig, 1, 2, &mut x), "both operands are scalars");
    assert_refused(add(&rig, 1, 2), "both operands are scalars");

    assert_refused(concat(&rig, [&x; 0], 0), "there are no parts");
    assert_refused(concat(&rig, [&x, &x], 2), "axis 2 is out of range");
    assert_refused(concat(&rig, [&x, &pair], 1), "on every axis but 1, got [2]");
    assert_refused(concat(&rig, [&x, &floats], 0), "to be i32, got f32");
    let part = stack.strided().select(0, 0)?;
    assert_refused(concat_into(&rig, [part, part], 0, &mut x), "4 long on axis 0, got [2, 3]");
    assert_eq!(x.to_vec::<i32>()?, [7; 6]);
    Ok(())
}

#[rstest]
#[case(DType::I32, 0.5.into())]
#[case(DType::I64, f64::NAN.into())]
#[case(DType::I64, 2_f64.powi(63).into())]
#[case(DType::I64, u64::MAX.into())]
#[case(DType::U64, (-1).into())]
#[case(DType::U8, 256.into())]
#[case(DType::Bool, 2.into())]
fn a_scalar_that_an_integer_type_cannot_hold_is_refused(
    #[case] dtype: DType,
    #[case] scalar: Scalar,
) -> Result<()> {
    let rig = Rig::cpu();
    let mut x = DenseTensor::zeros(&rig, dtype, &[2])?;
    assert_refused(
        multiply_in_place(&rig, &mut x, scalar),
        &format!("{dtype} cannot hold the scalar"),
    );
    multiply_in_place(&rig, &mut x, 1.0)?;
    Ok(())
}

#[test]
fn a_type_that_lacks_an_operation_is_refused() -> Result<()> {
    let rig = Rig::cpu();
    let [truth, narrow] =
        [DType::Bool, DType::F8E4M3].map(|dtype| DenseTensor::zeros(&rig, dtype, &[2]).unwrap());
    assert_refused(subtract(&rig, &truth, &truth), "got bool");
    assert_refused(add(&rig, &narrow, 1), "16 bits or more, got f8e4m3");
    Ok(())
}

#[apply(everywhere)]
fn only_a_write_of_every_element_fills_an_unwritten_tensor(rig: Rig) -> Result<()> {
    let mut x = DenseTensor::empty(&rig, DType::I32, &[2, 3])?;
    let is_unwritten = |outcome| matches!(outcome, Err(Error::Unwritten { .. }));
    assert!(is_unwritten(copy_into(&rig, 1, x.strided_mut().slice(1, .., 2)?)));
    assert!(is_unwritten(add_in_place(&rig, &mut x, 1)));
    assert!(is_unwritten(to_dense(&rig, x.strided().transpose(0, 1)?).map(drop)));
    copy_into(&rig, 1, x.strided_mut().transpose(0, 1)?)?;
    assert_eq!(x.to_vec::<i32>()?, [1; 6]);
    Ok(())
}

#[apply(everywhere)]
fn a_result_too_large_to_address_is_refused_at_once(rig: Rig) -> Result<()> {
    let one = DenseTensor::zeros(&rig, DType::F64, &[1])?;
    let huge = one.strided().broadcast(&[1 << 62])?;
    assert_refused(to_dense(&rig, huge), "too many bytes");
    assert_refused(concat(&rig, [huge; 5], 0), "too many elements");
    assert_refused(add(&rig, huge, huge.unsqueeze(1)?), "too many elements");
    Ok(())
}
