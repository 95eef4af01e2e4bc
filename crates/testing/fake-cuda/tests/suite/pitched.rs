//! Strided copies that go by the drivers' 2D copy.

use anyhow::Result;
use scull_fake_cuda::FakeDriver;
use scull_ops::copy_into;
use scull_phi::{DType, DenseTensor, DeviceContext};
use scull_platform::{Device, Pinned, Platform};

use super::scenario::{scenario, two_cards};

/// Sends the right half of each row to the device's left, and back to the host's left.
pub fn check_one_call_each_way(driver: FakeDriver, gpu: Device, call: &str) -> Result<()> {
    let (cpu, gpu) = (DeviceContext::cpu(), DeviceContext::new(gpu)?);
    let pinned = Pinned::new(gpu.place().device().unwrap());
    let values = DenseTensor::from_slice(&cpu, &[3, 64], &Vec::from_iter(0..192))?;
    let (mut host, mut device) =
        (values.copy_to_place(&cpu, pinned)?, DenseTensor::zeros(&gpu, DType::I32, &[3, 40])?);

    copy_into(&gpu, host.strided().slice(1, 32.., 1)?, device.strided_mut().slice(1, ..32, 1)?)?;
    copy_into(&gpu, device.strided().slice(1, ..32, 1)?, host.strided_mut().slice(1, ..32, 1)?)?;
    assert_eq!(driver.devices_called(call), [0, 0]);
    assert_eq!(host.to_vec::<i32>()?, Vec::from_iter((0..192).map(|at| at | 32)));
    assert!(device.to_vec::<i32>()?.chunks(40).all(|row| row[32..] == [0; 8]));
    Ok(())
}

#[test]
fn a_block_of_columns_is_one_call_of_the_driver() {
    scenario(two_cards(), |driver| {
        check_one_call_each_way(driver, Platform::cuda().device(0)?, "cuMemcpy2DAsync_v2")
    });
}
