//! Places, as types and as values.

use std::collections::HashSet;

use rstest::rstest;
use scull_platform::backend::DeviceKind;
use scull_platform::{Cpu, Custom, Error, Gpu, Pinned, Place, Result, Xpu};
use scull_sim::Sim;

use super::platforms::real;

/// Whether the place converts to `Cpu`, `Pinned`, `Gpu`, `Xpu` and `Custom`, and back unchanged.
fn kinds_of(place: &Place) -> [bool; 5] {
    let round_trips = [
        Cpu::try_from(place.clone()).map(Place::from),
        Pinned::try_from(place.clone()).map(Place::from),
        Gpu::try_from(place.clone()).map(Place::from),
        Xpu::try_from(place.clone()).map(Place::from),
        Custom::try_from(place.clone()).map(Place::from),
    ];
    round_trips.map(|back| back.as_ref() == Ok(place))
}

#[test]
fn ordinary_memory_has_no_device() {
    let place = Place::from(Cpu);
    assert_eq!(kinds_of(&place), [true, false, false, false, false]);
    assert_eq!((place.is_host(), place.device(), place.allocating_device()), (true, None, None));
    assert_eq!(place.to_string(), "cpu");
}

#[test]
fn pinned_memory_is_the_hosts_and_has_an_owner() {
    let device = Sim::builder().devices(2).build().device(1);
    let place = Place::from(Pinned::new(&device));
    assert_eq!(kinds_of(&place), [false, true, false, false, false]);
    assert_eq!(
        (place.is_host(), place.device(), place.allocating_device()),
        (true, None, Some(&device))
    );
    assert_eq!(place.to_string(), "pinned(sim:1)");
}

#[rstest]
#[case(DeviceKind::Gpu, [true, false, false])]
#[case(DeviceKind::Xpu, [false, true, false])]
#[case(DeviceKind::Custom, [false, false, true])]
fn a_device_is_a_place_of_its_own_kind(#[case] kind: DeviceKind, #[case] expected: [bool; 3]) {
    let device = Sim::builder().devices(2).device_kind(kind).build().device(1);
    let place = Place::from(&device);
    assert_eq!(kinds_of(&place), [false, false, expected[0], expected[1], expected[2]]);
    let from_the_device = [
        Gpu::try_from(device.clone()).is_ok(),
        Xpu::try_from(device.clone()).is_ok(),
        Custom::try_from(device.clone()).is_ok(),
    ];
    assert_eq!(from_the_device, expected);
    assert!(!place.is_host());
    assert_eq!((place.device(), place.allocating_device()), (Some(&device), Some(&device)));
    assert_eq!(place.to_string(), "sim:1");
}

#[test]
fn a_wrong_kind_is_an_error_that_names_both() {
    let error = Xpu::try_from(Sim::new(0).device(0)).unwrap_err();
    assert_eq!(error, Error::mismatch("place", "its kind", "Xpu", "sim:0"));
}

#[test]
fn places_are_equal_only_for_one_device_of_one_platform() -> Result<()> {
    let (sim, other) = (Sim::builder().devices(2).build(), Sim::new(0));
    let typed = Gpu::try_from(sim.device(0))?;
    assert_eq!(Place::from(&typed), Place::from(sim.device(0)));
    let devices = [sim.device(0), sim.device(0), sim.device(1), other.device(0)];
    assert_eq!(HashSet::from(devices.map(Place::from)).len(), 3);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn the_first_gpu_is_number_zero() -> Result<()> {
    let device = real().first_device()?;
    assert_eq!(Gpu::first()?.device(), &device);
    assert_eq!(Gpu::new(0)?, Gpu::first()?);
    assert_eq!(Place::from(device).to_string(), "cuda:0");
    Ok(())
}
