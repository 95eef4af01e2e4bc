//! Copies, casts and concatenation on one place, against a plain loop.

use anyhow::Result;
use rand::RngExt;
use rstest::rstest;
use rstest_reuse::apply;
use scull_ops::{add_in_place, cast, cast_into, concat, concat_into, copy_into, to_dense};
use scull_phi::{DType, DenseTensor, Layout};
use scull_test_rig::{Rig, everywhere};

use crate::suite::data::noise;
use crate::suite::strided::{Model, for_seeds, one_of, shape};
use crate::suite::sweep::{sample, with_threads};

fn converted(from: DType, element: &[u8], to: DType) -> Vec<u8> {
    let mut out = vec![0; element.len() / from.size() * to.size()];
    from.cast_bytes(element, to, &mut out).unwrap();
    out
}

#[apply(everywhere)]
fn a_copy_sets_each_element_and_keeps_the_gaps(rig: Rig) {
    for_seeds(&rig, 150, |random| {
        let (dtype, shape) = (one_of(random, DType::ALL), shape(random, 0));
        let (x, out) =
            (Model::draw_smaller(random, dtype, &shape), Model::draw(random, dtype, &shape));
        let (from, mut to) = (x.upload(&rig), out.upload(&rig));
        copy_into(&rig, from.view(), to.view_mut()).unwrap();
        out.filled(|at| x.get(at)).assert_is(&to.storage);

        let dense = to_dense(&rig, from.view()).unwrap();
        assert_eq!(**dense.shape(), *x.shape);
        Model::dense(dtype, &x.shape).filled(|at| x.get(at)).assert_is(&dense);

        copy_into(&rig, 1, to.view_mut()).unwrap();
        out.filled(|_| converted(DType::U8, &[1], dtype)).assert_is(&to.storage);
    });
}

#[apply(everywhere)]
fn a_cast_converts_each_element_and_keeps_the_gaps(rig: Rig) {
    for_seeds(&rig, 200, |random| {
        let (from, to, shape) =
            (one_of(random, DType::ALL), one_of(random, DType::ALL), shape(random, 0));
        let (x, out) = (Model::draw_smaller(random, from, &shape), Model::draw(random, to, &shape));
        let mut stored = out.upload(&rig);
        cast_into(&rig, x.upload(&rig).view(), stored.view_mut()).unwrap();
        out.filled(|at| converted(from, x.get(at), to)).assert_is(&stored.storage);
    });
}

/// Every value of a narrow type. Of a wide one, each pattern of the top 16 bits above tails that
/// make and break ties, and the numbers around each power of two.
fn awkward_values(dtype: DType) -> Vec<u8> {
    let bits = 8 * dtype.size();
    let tops = (0..1_u64 << bits.min(16)).step_by(if cfg!(debug_assertions) && bits > 8 {
        257
    } else {
        1
    });
    let mut values: Vec<u64> = tops.map(|top| top << bits.saturating_sub(16)).collect();
    if bits > 16 {
        let half = 1 << (bits - 17);
        let tails = [0, 1, half - 1, half, half + 1, half >> 3, (half >> 3) + 1, 2 * half - 1];
        values = values.iter().flat_map(|top| tails.map(|tail| top | tail)).collect();
        let powers = (0..bits).flat_map(|high| (0..=high).map(move |low| 1_u64 << high | 1 << low));
        let around = powers.flat_map(|value| [value - 1, value, value + 1, value.wrapping_neg()]);
        values.extend(around.step_by(if cfg!(debug_assertions) { 7 } else { 1 }));
    }
    values.iter().flat_map(|value| value.to_le_bytes().into_iter().take(dtype.size())).collect()
}

#[apply(everywhere)]
fn every_cast_gives_the_bits_of_the_hosts_rule(rig: Rig) -> Result<()> {
    for &from in sample(DType::ALL) {
        let bytes = awkward_values(from);
        let x = DenseTensor::from_bytes(&rig, from, &[bytes.len() / from.size()], &bytes)?;
        for &to in DType::ALL {
            let (got, wanted) =
                (cast(&rig, &x, to)?.view().into_bytes().to_vec()?, converted(from, &bytes, to));
            let triples =
                bytes.chunks(from.size()).zip(got.chunks(to.size()).zip(wanted.chunks(to.size())));
            assert_eq!(
                triples.into_iter().find(|(_, (got, wanted))| got != wanted),
                None,
                "{from} to {to}"
            );
        }
    }
    Ok(())
}

#[apply(everywhere)]
fn concat_puts_the_parts_one_after_another(rig: Rig) {
    for_seeds(&rig, 60, |random| {
        let (dtype, shape) = (one_of(random, DType::ALL), shape(random, 1));
        let axis = random.random_range(0..shape.len());
        let mut ends: Vec<_> =
            (0..random.random_range(0..6)).map(|_| random.random_range(0..=shape[axis])).collect();
        ends.extend([0, shape[axis]]);
        ends.sort_unstable();
        let mut part = |ends: &[usize]| {
            Model::draw_input(
                random,
                dtype,
                &[&shape[..axis], &[ends[1] - ends[0]], &shape[axis + 1..]].concat(),
            )
        };
        let parts: Vec<_> = ends.windows(2).map(&mut part).collect();
        let element = |at: &[usize]| {
            let (mut at, number) = (at.to_vec(), ends.partition_point(|&end| end <= at[axis]) - 1);
            at[axis] -= ends[number];
            parts[number].get(&at)
        };
        let stored: Vec<_> = parts.iter().map(|part| part.upload(&rig)).collect();
        let views = || stored.iter().map(|part| part.view());
        Model::dense(dtype, &shape)
            .filled(element)
            .assert_is(&concat(&rig, views(), axis as isize).unwrap());

        let out = Model::draw(random, dtype, &shape);
        let mut to = out.upload(&rig);
        concat_into(&rig, views(), axis as isize - shape.len() as isize, to.view_mut()).unwrap();
        out.filled(element).assert_is(&to.storage);
    });
}

/// Large enough for threads, for stores that pass the caches, and for a GPU's launch of a row's end.
#[apply(everywhere)]
fn a_large_tensor_of_odd_length_is_cast_and_transposed_whole(rig: Rig) -> Result<()> {
    let [rows, columns] = if cfg!(debug_assertions) { [1025, 1027] } else { [2049, 4099] };
    let bytes = noise(2 * rows * columns, 1);
    let x = DenseTensor::from_bytes(&rig, DType::U16, &[rows, columns], &bytes)?;
    let values = x.to_vec::<u16>()?;
    let mut results = Vec::new();
    with_threads(3, || {
        results.push(cast(&rig, &x, DType::U32).unwrap());
        results.push(cast(&rig, x.strided().transpose(0, 1).unwrap(), DType::U32).unwrap());
    });
    assert!(
        results[0].to_vec::<u32>()?.into_iter().eq(values.iter().map(|&value| u32::from(value)))
    );
    let transposed = (0..values.len()).map(|at| u32::from(values[at % rows * columns + at / rows]));
    assert!(results[1].to_vec::<u32>()?.into_iter().eq(transposed));
    Ok(())
}

#[apply(everywhere)]
fn a_transpose_with_aligned_rows_is_cast_between_every_two_sizes(rig: Rig) -> Result<()> {
    const TYPES: [DType; 4] = [DType::I8, DType::I16, DType::I32, DType::I64];
    let [rows, columns] = [96, 160];
    for from in TYPES {
        let (size, bytes) = (from.size(), noise(rows * columns * from.size(), 2));
        let x = DenseTensor::from_bytes(&rig, from, &[rows, columns], &bytes)?;
        let element = |at: usize| &bytes[(at % rows * columns + at / rows) * size..][..size];
        let transposed: Vec<u8> = (0..rows * columns).flat_map(element).copied().collect();
        for to in TYPES {
            let got = cast(&rig, x.strided().transpose(0, 1)?, to)?.view().into_bytes().to_vec()?;
            assert!(got == converted(from, &transposed, to), "{from} to {to}");
        }
    }
    Ok(())
}

#[apply(everywhere)]
fn threads_write_the_interleaved_parts_of_one_tensor_at_once(rig: Rig) -> Result<()> {
    let mut x = DenseTensor::zeros(&rig, DType::I32, &[3, 7])?;
    std::thread::scope(|scope| {
        for (number, mut part) in (1..).zip(x.strided_mut().chunks_mut(1, 2).unwrap()) {
            let context = if rig.stream().is_some() { rig.sibling() } else { rig.clone() };
            scope.spawn(move || {
                (0..100).for_each(|_| add_in_place(&context, &mut part, number).unwrap())
            });
        }
    });
    assert_eq!(x.to_vec::<i32>()?, [100, 100, 200, 200, 300, 300, 400].repeat(3));
    Ok(())
}

#[apply(everywhere)]
fn one_half_of_a_tensor_is_copied_into_the_other(rig: Rig) -> Result<()> {
    let mut x = DenseTensor::from_slice(&rig, &[2, 4], &[1_u8, 2, 3, 4, 5, 6, 7, 8])?;
    let (left, right) = x.strided_mut().split_at_mut(1, 2)?;
    copy_into(&rig, left.view().transpose(0, 1)?, right)?;
    assert_eq!(x.to_vec::<u8>()?, [1, 2, 1, 5, 5, 6, 2, 6]);
    Ok(())
}

#[test]
fn a_result_keeps_the_layout_unless_axes_have_moved() -> Result<()> {
    let rig = Rig::cpu();
    let x = DenseTensor::zeros(&rig, DType::F32, &[2, 3])?.with_layout(Layout::ChannelsLast);
    assert_eq!(
        cast(&rig, x.strided().slice(0, 1.., 1)?, DType::F16)?.layout(),
        Layout::ChannelsLast
    );
    assert_eq!(to_dense(&rig, x.strided().transpose(0, 1)?)?.layout(), Layout::RowMajor);
    Ok(())
}
