//! The four operations, against a plain loop.

use anyhow::Result;
use rand::RngExt;
use rand::rngs::StdRng;
use rstest::rstest;
use rstest_reuse::apply;
use scull_ops::{self as ops, Operand, Scalar, divide, divide_in_place, divide_into, multiply};
use scull_phi::{DType, DenseTensor, DeviceContext, Error, StridedViewMut, bf16};
use scull_test_rig::{Rig, everywhere};

use crate::suite::elements::{ElementType, FP8, Number};
use crate::suite::strided::{Model, for_seeds, one_of, places, shape};

#[derive(Clone, Copy, PartialEq)]
enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
}
use Operator::{Add, Divide, Multiply, Subtract};

macro_rules! by_operator {
    ($operator:expr, [$add:path, $subtract:path, $multiply:path, $divide:path] $arguments:tt) => {
        match $operator {
            Add => $add $arguments,
            Subtract => $subtract $arguments,
            Multiply => $multiply $arguments,
            Divide => $divide $arguments,
        }
    };
}

impl Operator {
    fn of(self, dtype: DType, x: Number, y: Number) -> [u8; 8] {
        use std::ops::{Add, Div, Mul, Sub};
        let result = match (x, y) {
            (Number::Single(x), Number::Single(y)) => {
                Number::Single(by_operator!(self, [Add::add, Sub::sub, Mul::mul, Div::div](x, y)))
            }
            (Number::Double(x), Number::Double(y)) => {
                Number::Double(by_operator!(self, [Add::add, Sub::sub, Mul::mul, Div::div](x, y)))
            }
            (Number::Integer(x), Number::Integer(y)) => {
                let [x, y] = [x, y].map(|value| match dtype {
                    DType::U64 => i128::from(value.cast_unsigned()),
                    _ => i128::from(value),
                });
                Number::Integer(by_operator!(
                    self,
                    [Add::add, Sub::sub, i128::wrapping_mul, Div::div](x, y)
                ) as i64)
            }
            (Number::Truth(x), Number::Truth(y)) => {
                Number::Truth(if self == Multiply { x && y } else { x || y })
            }
            _ => unreachable!("the operands have one type"),
        };
        (ElementType::of(dtype).bits)(result).to_le_bytes()
    }

    fn fresh(self, on: &DeviceContext, x: Operand<'_>, y: Operand<'_>) -> DenseTensor {
        by_operator!(self, [ops::add, ops::subtract, ops::multiply, ops::divide](on, x, y)).unwrap()
    }

    fn into(self, on: &DeviceContext, x: Operand<'_>, y: Operand<'_>, out: StridedViewMut<'_>) {
        use ops::{add_into, multiply_into, subtract_into};
        by_operator!(self, [add_into, subtract_into, multiply_into, divide_into](on, x, y, out))
            .unwrap();
    }

    fn in_place(self, on: &DeviceContext, x: StridedViewMut<'_>, y: Operand<'_>) {
        use ops::{add_in_place, multiply_in_place, subtract_in_place};
        by_operator!(
            self,
            [add_in_place, subtract_in_place, multiply_in_place, divide_in_place](on, x, y)
        )
        .unwrap();
    }
}

fn draw(random: &mut StdRng) -> (DType, Operator, Vec<usize>) {
    let dtypes: Vec<_> = DType::ALL.iter().copied().filter(|dtype| !FP8.contains(dtype)).collect();
    let dtype = one_of(random, &dtypes);
    let operators = [Add, Multiply, Subtract, Divide];
    (
        dtype,
        one_of(random, &operators[..if dtype == DType::Bool { 2 } else { 4 }]),
        shape(random, 0),
    )
}

fn number(model: &Model, place: &[usize]) -> Number {
    (ElementType::of(model.dtype).read)(model.get(place))
}

fn check_tensors(rig: &DeviceContext, random: &mut StdRng) {
    let (dtype, operator, shape) = draw(random);
    let [mut x, mut y] = [(); 2].map(|()| Model::draw_smaller(random, dtype, &shape));
    if dtype == DType::Bool {
        x.bytes.iter_mut().chain(&mut y.bytes).for_each(|byte| *byte &= 6);
    }
    let out = Model::draw(random, dtype, &shape);
    let (first, second, mut to) = (x.upload(rig), y.upload(rig), out.upload(rig));
    let result = |at: &[usize]| operator.of(dtype, number(&x, at), number(&y, at));

    operator.in_place(rig, to.view_mut(), second.view().into());
    out.filled(|at| operator.of(dtype, number(&out, at), number(&y, at)))
        .assert_is_but_for_nans(&to.storage);

    operator.into(rig, first.view().into(), second.view().into(), to.view_mut());
    out.filled(result).assert_is_but_for_nans(&to.storage);

    let made =
        operator.fresh(rig, first.view().broadcast(&shape).unwrap().into(), second.view().into());
    assert_eq!(**made.shape(), *shape);
    Model::dense(dtype, &shape).filled(result).assert_is_but_for_nans(&made);
}

#[apply(everywhere)]
fn two_tensors_give_the_result_of_a_plain_loop_in_every_form(rig: Rig) {
    for_seeds(&rig, 120, |random| check_tensors(&rig, random));
}

#[test]
fn a_device_with_no_kernel_falls_back_to_the_same_results() {
    let rig = Rig::foreign_sim();
    for_seeds(&rig, 12, |random| check_tensors(&rig.clone().with_cpu_fallback(true), random));
}

#[apply(everywhere)]
fn a_scalar_on_either_side_is_rounded_only_to_the_type_that_is_computed_in(rig: Rig) {
    for_seeds(&rig, 100, |random| {
        let (dtype, operator, shape) = draw(random);
        let (scalar, value) = match (ElementType::of(dtype).read)(&[0; 8][..dtype.size()]) {
            Number::Single(_) => (Scalar::from(0.1), Number::Single(0.1)),
            Number::Double(_) => (Scalar::from(0.1), Number::Double(0.1)),
            Number::Integer(_) => (Scalar::from(101), Number::Integer(101)),
            Number::Truth(_) => (Scalar::from(true), Number::Truth(true)),
        };
        let x = Model::draw(random, dtype, &shape);
        let mut stored = x.upload(&rig);
        let made = operator.fresh(&rig, scalar.into(), stored.view().into());
        let result = |at: &[usize]| operator.of(dtype, value, number(&x, at));
        Model::dense(dtype, &shape).filled(result).assert_is_but_for_nans(&made);

        operator.in_place(&rig, stored.view_mut(), scalar.into());
        x.filled(|at| operator.of(dtype, number(&x, at), value))
            .assert_is_but_for_nans(&stored.storage);
    });
}

#[apply(everywhere)]
fn a_row_and_a_column_broadcast_to_a_matrix(rig: Rig) -> Result<()> {
    let row = DenseTensor::from_slice(&rig, &[3], &[1.0, 2.0, 3.0].map(bf16::from_f32))?;
    let column = DenseTensor::from_slice(&rig, &[2, 1], &[1.0, -0.5].map(bf16::from_f32))?;
    let product = multiply(&rig, &row, &column)?;
    assert_eq!(*product.shape(), [2, 3]);
    assert_eq!(product.to_vec::<bf16>()?, [1.0, 2.0, 3.0, -0.5, -1.0, -1.5].map(bf16::from_f32));
    Ok(())
}

#[apply(everywhere)]
fn integer_division_rounds_toward_zero_and_wraps(rig: Rig) -> Result<()> {
    let x = DenseTensor::from_slice(&rig, &[4], &[7, -7, i64::MIN, i64::MAX])?;
    let y = DenseTensor::from_slice(&rig, &[4], &[-2_i64, 2, -1, -1])?;
    assert_eq!(divide(&rig, &x, &y)?.to_vec::<i64>()?, [-3, -3, i64::MIN, -i64::MAX]);
    Ok(())
}

#[apply(everywhere)]
fn a_zero_divisor_names_its_lowest_position_and_changes_nothing(rig: Rig) {
    for_seeds(&rig, 40, |random| {
        let dtype = one_of(random, &[DType::U8, DType::I16, DType::I32, DType::U64]);
        let shape: Vec<_> = shape(random, 0).into_iter().map(|length| length.max(1)).collect();
        let (x, mut y) =
            (Model::draw(random, dtype, &shape), Model::draw_smaller(random, dtype, &shape));
        for _ in 0..3 {
            let place: Vec<_> =
                y.shape.iter().map(|&length| random.random_range(0..length)).collect();
            y.set(&place, &[0; 8]);
        }
        let position =
            places(&y.shape).position(|at| number(&y, &at) == Number::Integer(0)).unwrap() as u64;
        let refusal = Err(Error::DivisionByZero { op: "divide", position });
        let (mut stored, divisor) = (x.upload(&rig), y.upload(&rig));
        assert_eq!(rig.outcome(divide_in_place(&rig, stored.view_mut(), divisor.view())), refusal);
        assert_eq!(rig.outcome(divide_into(&rig, 5, divisor.view(), stored.view_mut())), refusal);
        assert_eq!(rig.outcome(divide(&rig, stored.view(), divisor.view()).map(drop)), refusal);
        let by_scalar = divide_in_place(&rig, stored.view_mut(), 0);
        assert_eq!(by_scalar, Err(Error::DivisionByZero { op: "divide", position: 0 }));
        x.assert_is(&stored.storage);
    });
}

#[apply(everywhere)]
fn a_float_divided_by_zero_is_an_infinity(rig: Rig) -> Result<()> {
    let x = DenseTensor::from_slice(&rig, &[2], &[1_f32, -1.0])?;
    assert_eq!(divide(&rig, &x, 0)?.to_vec::<f32>()?, [f32::INFINITY, f32::NEG_INFINITY]);
    Ok(())
}
