//! Tensors whose offsets do not fit in 32 bits, which a GPU does in several launches.

use rstest::rstest;
use scull_ops::{add_in_place, copy_into, divide_in_place, take_along_axis, to_dense};
use scull_phi::{DenseTensor, DeviceContext, Error, Result, TensorView};
use scull_test_rig::Rig;

use crate::suite::large::{WIDTH, for_each_table, telling_rows};

#[rstest]
#[ignore = "needs 13 GB of memory"]
#[case::cpu(Rig::cpu())]
#[ignore = "needs a GPU"]
#[case::gpu(Rig::gpu())]
fn element_wise_ops_reach_rows_past_32_bits(#[case] rig: Rig) -> Result<()> {
    for_each_table(&rig, check)
}

fn check(context: &DeviceContext, rows: usize, picked: [usize; 3]) -> Result<()> {
    let of_row = |row: usize| (row % 251) as u8 + 1;
    let assert_rows = |table: TensorView<'_>| {
        telling_rows(rows, picked).try_for_each(|row| {
            assert!(
                table.rows(row..=row)?.to_vec::<u8>()? == [of_row(row); WIDTH],
                "row {row} of {rows}"
            );
            Ok::<_, Error>(())
        })
    };
    let column =
        DenseTensor::from_slice(context, &[rows, 1], &Vec::from_iter((0..rows).map(of_row)))?;
    let mut table = DenseTensor::full(context, &[rows, WIDTH], 0_u8)?;
    add_in_place(context, &mut table, &column)?;
    assert_rows(table.view())?;

    let mut turned = to_dense(context, table.strided().transpose(0, 1)?)?;
    assert!(turned.view().rows(WIDTH - 1..)?.to_vec::<u8>()? == column.to_vec::<u8>()?);

    let mut index = DenseTensor::full(context, &[rows, 1], -1)?;
    let take = |index: &DenseTensor| {
        let taken = take_along_axis(
            context,
            turned.strided().transpose(0, 1)?,
            index.strided().broadcast(&[rows, WIDTH])?,
            1,
        )?;
        context.synchronize().map(|()| taken)
    };
    assert_rows(take(&index)?.view())?;
    copy_into(context, WIDTH, index.strided_mut().slice(0, picked[1].., 1)?)?;
    let (position, bound) = ((picked[1] * WIDTH) as u64, WIDTH as u64);
    assert_eq!(
        take(&index).map(drop),
        Err(Error::BadIndex { op: "take_along_axis", position, value: WIDTH as i64, bound })
    );

    copy_into(context, 0, table.strided_mut().slice(0, picked[1].., 1)?)?;
    let divided = divide_in_place(context, turned.strided_mut().transpose(0, 1)?, &table);
    assert_eq!(
        divided.and(context.synchronize()),
        Err(Error::DivisionByZero { op: "divide", position })
    );
    Ok(())
}
