//! Tensors that are not dense, both ways.

use std::sync::Arc;

use rstest::rstest;
use scull_dlpack::sys::FLAG_READ_ONLY;
use scull_dlpack::{
    Consumer, export_strided, export_strided_legacy, export_strided_read_only, import_strided,
    import_strided_legacy,
};
use scull_phi::{DType, DenseTensor, DeviceContext, Error, Result, StridedTensor, StridedView};

use super::producer::Producer;

fn take(producer: &mut Producer) -> Result<StridedTensor> {
    // SAFETY: the pointers are valid, or the tensor is refused before they are used.
    unsafe { import_strided(&DeviceContext::cpu(), &raw mut producer.managed) }
}

fn element(matrix: StridedView<'_>, row: isize, column: isize) -> Result<i32> {
    Ok(matrix.select(0, row)?.select(0, column)?.into_dense().unwrap().to_vec()?[0])
}

#[rstest]
#[case::dense([3, 1], true)]
#[case::transposed([1, 2], true)]
#[case::padded([4, 1], true)]
#[case::broadcast([0, 1], false)]
fn an_import_keeps_the_producers_strides(
    #[case] strides: [i64; 2],
    #[case] is_writable: bool,
) -> Result<()> {
    let mut producer = Producer::new();
    producer.lay_out(&[2, 3], &strides);
    producer.tensor().byte_offset = 4;
    let mut tensor = take(&mut producer)?;
    assert_eq!(i64::from(element(tensor.view(), 1, 2)?), 1 + strides[0] + 2 * strides[1]);
    assert_eq!(tensor.view_mut().is_ok(), is_writable);
    drop(tensor);
    assert_eq!(producer.deletions(), 1);
    Ok(())
}

#[rstest]
#[case::reversed(&[3], &[-1], "one of the strides [-1] is negative")]
#[case::past_memory(&[3, 3], &[i64::MAX, 1], "too large to address")]
fn strides_that_scull_cannot_follow_are_refused(
    #[case] shape: &[i64],
    #[case] strides: &[i64],
    #[case] cause: &str,
) {
    let mut producer = Producer::new();
    producer.lay_out(shape, strides);
    let message = take(&mut producer).unwrap_err().to_string();
    assert!(message.contains(cause), "{message}");
    assert_eq!(producer.deletions(), 1);
}

/// `[[1, 4], [2, 5]]`, as a part of a transposed matrix.
fn corner() -> Result<StridedTensor> {
    let mut tensor = StridedTensor::from(DenseTensor::from_slice(
        &DeviceContext::cpu(),
        &[2, 3],
        &[0, 1, 2, 3, 4, 5],
    )?);
    tensor.set_view(|view| view.transpose(0, 1)?.slice(0, 1.., 1))?;
    Ok(tensor)
}

#[test]
fn every_form_of_export_comes_back_with_its_strides_in_the_same_memory() -> Result<()> {
    let (cpu, host, [given, old, shared]) =
        (DeviceContext::cpu(), Consumer::Host, [corner()?, corner()?, corner()?]);
    let addresses = [&given, &old, &shared].map(|tensor| tensor.view().address());
    // SAFETY: each pointer is a managed tensor that nothing else uses.
    let back = unsafe {
        [
            import_strided(&cpu, export_strided(given, &host)?.as_ptr())?,
            import_strided_legacy(&cpu, export_strided_legacy(old, &host)?.as_ptr())?,
            import_strided(&cpu, export_strided_read_only(&Arc::new(shared), &host)?.as_ptr())?,
        ]
    };
    for (tensor, address) in back.iter().zip(addresses) {
        assert_eq!((tensor.strides(), tensor.view().address()), (&[1, 3][..], address));
        assert_eq!(element(tensor.view(), 1, 1)?, 5);
    }
    Ok(())
}

#[test]
fn a_broadcast_is_exported_for_reading_only() -> Result<()> {
    let mut tensor =
        StridedTensor::from(DenseTensor::zeros(&DeviceContext::cpu(), DType::I32, &[3])?);
    tensor.set_view(|view| view.broadcast(&[2, 3]))?;
    let refused = export_strided_legacy(tensor, &Consumer::Host).unwrap_err();
    assert!(matches!(refused.error(), Error::ReadOnly { .. }));
    let managed = export_strided(refused.into_tensor(), &Consumer::Host)?.as_ptr();
    // SAFETY: it is a managed tensor that nothing else uses.
    let (flags, back) =
        unsafe { ((*managed).flags, import_strided(&DeviceContext::cpu(), managed)?) };
    assert_eq!((flags, back.strides()), (FLAG_READ_ONLY, &[0, 1][..]));
    Ok(())
}
