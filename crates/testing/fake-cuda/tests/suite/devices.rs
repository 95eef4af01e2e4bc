//! Finding devices, and asking about them.

use rstest::rstest;
use scull_fake_cuda::{Card, Machine, code};
use scull_memory::{Allocator, Buffer};
use scull_platform::{Capability, DeviceInfo, DriverVersion, Error, Gpu, MemoryInfo, Platform};

use super::scenario::{scenario, two_cards};
use super::workload::use_everything;

#[test]
fn each_device_is_described_without_making_a_context() {
    let small = Card { name: "Small", capability: (8, 6), multiprocessors: 28, memory: 5 << 32 };
    scenario(Machine::new([Card::default(), small]).version(12, 4).peers(&[(0, 1)]), |driver| {
        let [zero, one] = Platform::gpu().devices() else { panic!("there are two cards") };
        let expected = DeviceInfo::new("Small", 5 << 32)
            .with_capability(Capability::new(8, 6))
            .with_multiprocessors(28)
            .with_l2_cache_bytes(50 << 20);
        assert_eq!(*one.info()?, expected);
        assert_eq!(zero.info()?.name(), "Fake GPU");
        assert_eq!(one.to_string(), "cuda:1");
        assert_eq!(Platform::gpu().driver_version()?, DriverVersion::new(12, 4));
        assert_eq!((zero.can_access_peer(one)?, one.can_access_peer(zero)?), (true, false));
        assert_eq!([driver.primary_context(0), driver.primary_context(1)], [None, None]);
        Ok(())
    });
}

#[test]
fn free_memory_is_that_of_the_device_asked() {
    scenario(two_cards(), |_| {
        let (zero, one, total) = (Gpu::new(0)?, Gpu::new(1)?, Card::default().memory);
        let _held = Buffer::<u8, _>::empty(&one, 1000)?;
        let free = total - Allocator::of(&one).stats().reserved;
        assert!(free < total);
        assert_eq!(one.device().memory_info()?, MemoryInfo::new(free, total));
        assert_eq!(zero.device().memory_info()?, MemoryInfo::new(total, total));
        Ok(())
    });
}

#[rstest]
#[case("cuInit", code::SYSTEM_DRIVER_MISMATCH, "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH (803)")]
#[case("cuInit", code::DEVICE_UNAVAILABLE, "CUDA_ERROR_DEVICE_UNAVAILABLE (46)")]
#[case("cuInit", 12345, "(12345)")]
#[case("cuDeviceGetCount", 12345, "(12345)")]
#[case("cuDeviceGet", code::DEVICE_UNAVAILABLE, "CUDA_ERROR_DEVICE_UNAVAILABLE (46)")]
fn a_failed_start_gives_no_devices_and_the_reason(
    #[case] function: &'static str,
    #[case] code: u32,
    #[case] cause: &str,
) {
    scenario(two_cards(), |driver| {
        driver.fail_next(function, code);
        assert_eq!(Platform::gpu().device_count(), 0);
        let error = Gpu::first().unwrap_err();
        assert_eq!(Platform::gpu().unavailable(), Some(&error));
        let error = Platform::cuda().first_device().unwrap_err();
        let Error::NoDevice { reason, .. } = error else { panic!("{error:?}") };
        assert!(reason.starts_with(function) && reason.ends_with(cause), "{reason}");
        Ok(())
    });
}

#[test]
fn a_driver_with_no_cards_says_so() {
    scenario(Machine::new([]), |_| {
        let reason = Gpu::first().unwrap_err().to_string();
        assert!(reason.contains("CUDA_ERROR_NO_DEVICE (100)"), "{reason}");
        Ok(())
    });
}

#[test]
fn work_on_device_one_never_reaches_device_zero() {
    scenario(two_cards().peers(&[(0, 1), (1, 0)]), |driver| {
        use_everything(&Gpu::new(1)?)?;
        let on_zero = driver.calls().into_iter().filter(|call| call.device == Some(0));
        assert_eq!(on_zero.map(|call| call.function).collect::<Vec<_>>(), ["cuDeviceGet"]);
        assert_eq!(driver.primary_context(0), None);
        Ok(())
    });
}
