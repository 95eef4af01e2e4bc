//! An index with a tensor for each axis, and a number in place of the updates, mean what they do when
//! they are written out.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rstest::rstest;
use rstest_reuse::apply;
use scull_ops::*;
use scull_phi::{DType, DenseTensor, Error, Result};
use scull_test_rig::{Rig, assert_refused, everywhere};

use super::check::bytes_of;

/// They reach each of a GPU's ways to send rows.
const COUNTS: [usize; 5] = [0, 7, 300, 5000, 20_000];

/// Seeded coordinates of both signs, as a vector for each axis and as tuples.
fn coordinates(
    rig: &Rig,
    axes: &[usize],
    count: usize,
    dtype: DType,
) -> Result<(Vec<DenseTensor>, DenseTensor)> {
    let random = &mut StdRng::seed_from_u64(count as u64);
    let lengths = axes.iter().cycle().take(count * axes.len()).map(|&length| length as i64);
    let values: Vec<_> = lengths.map(|length| random.random_range(-length..length)).collect();
    let tuples = cast(rig, &DenseTensor::from_slice(rig, &[count, axes.len()], &values)?, dtype)?;
    let vector = |axis| {
        let own: Vec<_> = values.iter().skip(axis).step_by(axes.len()).copied().collect();
        cast(rig, &DenseTensor::from_slice(rig, &[count], &own)?, dtype)
    };
    Ok(((0..axes.len()).map(vector).collect::<Result<_>>()?, tuples))
}

fn varied(rig: &Rig, shape: &[usize], dtype: DType) -> Result<DenseTensor> {
    let values: Vec<_> = (0..shape.iter().product()).map(|at| (at % 97) as f32 / 7.0).collect();
    cast(rig, &DenseTensor::from_slice(rig, shape, &values)?, dtype)
}

#[apply(everywhere)]
fn a_tensor_for_each_axis_gives_the_bits_of_the_stacked_tuples(rig: Rig) -> Result<()> {
    let x = varied(&rig, &[5, 70, 9, 4], DType::F32)?;
    for (depth, count) in (1..=4).flat_map(|depth| COUNTS.map(|count| (depth, count))) {
        let dtype = [DType::I64, DType::I32][depth % 2];
        let (vectors, tuples) = coordinates(&rig, &x.shape()[..depth], count, dtype)?;
        let vectors: Vec<_> = vectors.iter().map(DenseTensor::view).collect();
        let results = |index: Indices<'_>| {
            let taken = gather_nd(&rig, &x, index)?;
            let sent = [
                gather_nd_grad(&rig, x.shape(), index, &taken)?,
                scatter_nd_add(&rig, &x, index, &taken)?,
                scatter_nd_add_grad(&rig, index, &x)?.updates_grad,
                scatter_nd_fill(&rig, &x, index, -1, 0)?,
            ];
            sent.iter()
                .chain([&taken])
                .map(DenseTensor::view)
                .map(bytes_of)
                .collect::<Result<Vec<_>>>()
        };
        let (got, expected) = (results(Indices::per_axis(&vectors)?)?, results((&tuples).into())?);
        assert!(got == expected, "{count} tuples of {depth}");
    }
    Ok(())
}

#[apply(everywhere)]
fn a_bad_coordinate_has_its_position_in_the_stacked_tuples(rig: Rig) -> Result<()> {
    let mut x = DenseTensor::full(&rig, &[2, 3], 1_f32)?;
    let rows = DenseTensor::from_slice(&rig, &[3], &[0_i64, 1, 2])?;
    let columns = DenseTensor::from_slice(&rig, &[3], &[0_i64, -4, 0])?;
    let axes = [rows.view(), columns.view()];
    assert_eq!(
        rig.outcome(scatter_nd_fill_in_place(&rig, &mut x, Indices::per_axis(&axes)?, 0, 0)),
        Err(Error::BadIndex { op: "scatter_nd_fill", position: 3, value: -4, bound: 3 })
    );
    assert_eq!(x.to_vec::<f32>()?, [1.; 6]);
    Ok(())
}

#[apply(everywhere)]
fn tensors_that_do_not_make_tuples_for_the_op_are_refused(rig: Rig) -> Result<()> {
    let zeros = |dtype, len| DenseTensor::zeros(&rig, dtype, &[len]);
    let (first, longer, narrow) =
        (zeros(DType::I64, 2)?, zeros(DType::I64, 3)?, zeros(DType::I32, 2)?);
    let (x, pair) = (zeros(DType::I32, 4)?, [first.view(); 2]);
    let (pair, like_first) = (Indices::per_axis(&pair)?, |other: &DenseTensor| {
        Indices::per_axis(&[first.view(), other.view()]).map(drop)
    });
    for (outcome, cause) in [
        (Indices::per_axis(&[]).map(drop), "there is no tensor"),
        (like_first(&longer), "the shape of tensor 1"),
        (like_first(&narrow), "the element type of tensor 1"),
        (gather_nd(&rig, &x, pair).map(drop), "the number of index tensors"),
        (index_select(&rig, &x, pair, 0).map(drop), "the number of index tensors"),
        (
            scatter_nd_fill(&rig, &x, first.view().reshape(&[2, 1])?, 0.5, 0).map(drop),
            "cannot hold",
        ),
    ] {
        assert_refused(outcome, &[cause]);
    }
    Ok(())
}

#[apply(everywhere)]
fn a_number_overwrites_as_a_tensor_of_it_does_in_every_type(rig: Rig) -> Result<()> {
    for (&dtype, width) in
        DType::ALL.iter().flat_map(|dtype| [1, 3, 16].map(|width| (dtype, width)))
    {
        let (x, value) =
            (varied(&rig, &[400, width], dtype)?, if dtype.is_float() { -0.3 } else { 1.0 });
        for count in COUNTS {
            let (_, index) = coordinates(&rig, &[400], count, DType::I64)?;
            let updates =
                cast(&rig, &DenseTensor::full::<f64>(&rig, &[count, width], value)?, dtype)?;
            let expected = scatter_nd_reduce(&rig, &x, &index, &updates, 0, Reduction::ASSIGN)?;
            let (mut out, mut in_place) =
                (DenseTensor::empty(&rig, dtype, x.shape())?, x.view().copy_to(&rig)?);
            scatter_nd_fill_into(&rig, &x, &index, value, 0, &mut out)?;
            scatter_nd_fill_in_place(&rig, &mut in_place, &index, value, 0)?;
            for got in [out, in_place] {
                assert!(
                    bytes_of(got.view())? == bytes_of(expected.view())?,
                    "{count} rows of {width} {dtype}"
                );
            }
        }
    }
    Ok(())
}

#[apply(everywhere)]
fn a_number_is_put_along_an_axis_as_a_tensor_of_it_is(rig: Rig) -> Result<()> {
    for (dtype, axis) in
        [DType::BF16, DType::F32, DType::F64].into_iter().flat_map(|it| [(it, 0), (it, 1)])
    {
        let (x, (_, index)) =
            (varied(&rig, &[300, 40], dtype)?, coordinates(&rig, &[40], 2400, DType::I64)?);
        let index = index.view().reshape(&[300, 8])?;
        let values = cast(&rig, &DenseTensor::full(&rig, index.shape(), -0.3_f64)?, dtype)?;
        let put =
            |values: Operand<'_>| put_along_axis(&rig, &x, index, values, axis, Reduction::ASSIGN);
        assert!(
            bytes_of(put((-0.3).into())?.view())? == bytes_of(put((&values).into())?.view())?,
            "{dtype} along {axis}"
        );
    }
    Ok(())
}
