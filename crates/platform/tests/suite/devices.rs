//! Finding devices, and asking about them.

use rstest::rstest;
use scull_platform::{Capability, DriverVersion, Error, Gpu, Platform, Result};
use scull_sim::{Call, Sim};

use super::platforms::{injected, real, simulated};

#[rstest]
#[case::sim(simulated())]
#[case::machine(Platform::gpu().clone())]
#[ignore = "needs a GPU"]
#[case::gpu(real())]
fn a_bad_number_is_an_error_with_the_count_and_the_value(#[case] platform: Platform) {
    let count = platform.device_count();
    for number in [-1, i32::MIN] {
        let reason = format!("device number {number} is negative: the count is {count}");
        assert_eq!(platform.device(number), Err(Error::invalid_argument("device", reason)));
    }
    for number in [count as i32, i32::MAX] {
        let expected = Error::OutOfRange { what: "device number", value: number.into(), count };
        assert_eq!(platform.device(number), Err(expected));
    }
}

#[rstest]
#[case::sim(simulated())]
#[ignore = "needs a GPU"]
#[case::gpu(real())]
fn each_device_describes_itself(#[case] platform: Platform) -> Result<()> {
    assert_eq!(platform.first_device()?, platform.device(0)?);
    for (number, device) in platform.devices().iter().enumerate() {
        assert_eq!((device.number(), device), (number, &platform.device(number as i32)?));
        device.check_usable()?;
        let (info, memory) = (device.info()?, device.memory_info()?);
        assert!(!info.name().is_empty() && info.multiprocessors() > 0, "{info:?}");
        assert!(0 < memory.free && memory.free <= memory.total, "{memory:?}");
        assert!(memory.total <= info.total_memory(), "{memory:?} {info:?}");
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_gpu_has_a_capability_and_a_driver_version() -> Result<()> {
    let platform = real();
    assert!(platform.first_device()?.info()?.capability() >= Capability::new(5, 0));
    assert!(
        (DriverVersion::new(11, 0)..DriverVersion::new(99, 0))
            .contains(&platform.driver_version()?)
    );
    Ok(())
}

#[test]
fn the_machine_has_devices_or_a_reason_and_never_both() {
    let platform = Platform::gpu();
    let reason = platform.unavailable();
    assert_eq!(platform.device_count() == 0, reason.is_some());
    assert!(
        reason
            .is_none_or(|why| matches!(why, Error::NoDevice { reason, .. } if !reason.is_empty()))
    );
    assert_eq!(Gpu::first().err().as_ref(), reason);
    assert_eq!(platform.driver_version().err().as_ref(), reason);
}

#[test]
#[cfg(not(feature = "cuda"))]
fn a_build_without_cuda_says_so() {
    let reason = Platform::cuda().first_device().unwrap_err().to_string();
    assert!(reason.contains("without its `cuda` feature"), "{reason}");
}

#[test]
fn a_driver_with_no_devices_gives_a_reason() {
    let sim = Sim::builder().devices(0).build();
    let (platform, reason) = (sim.platform(), Error::no_device("the sim driver sees none"));
    assert_eq!((platform.devices(), platform.unavailable()), (&[][..], Some(&reason)));
    assert_eq!(platform.first_device(), Err(reason));
}

#[test]
fn info_is_asked_for_until_it_has_been_given() -> Result<()> {
    let sim = Sim::new(0);
    sim.fail_call(1, injected());
    assert_eq!(sim.device(0).info(), Err(injected()));
    assert_eq!(sim.device(0).info()?, sim.device(0).info()?);
    assert_eq!(sim.stats().calls(Call::DeviceInfo), 2);
    Ok(())
}

#[test]
fn peer_access_is_one_way_and_stays_inside_a_platform() -> Result<()> {
    let options = Sim::builder().devices(2).peer_access(|from, _| from == 0);
    let (sim, other) = (options.clone().build(), options.build());
    assert!(sim.device(0).can_access_peer(&sim.device(1))?);
    assert!(!sim.device(1).can_access_peer(&sim.device(0))?);
    assert!(!sim.device(0).can_access_peer(&sim.device(0))?);
    assert!(!sim.device(0).can_access_peer(&other.device(1))?);
    Ok(())
}
