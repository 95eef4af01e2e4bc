//! The thread's current device.

use std::{panic, thread};

use rstest::rstest;
use scull_platform::{Device, Platform, Result};
use scull_sim::Sim;

use super::platforms::{real, simulated};

/// Entering a device leaves nothing to undo only if it was already current.
fn is_current(device: &Device) -> Result<bool> {
    let Some(previous) = device.backend().enter(device.number())? else { return Ok(true) };
    // SAFETY: `enter` has just given this thread the value.
    unsafe { device.backend().leave(previous) };
    Ok(false)
}

#[rstest]
#[case::sim(simulated())]
#[ignore = "needs a GPU"]
#[case::gpu(real())]
fn a_device_is_current_only_under_its_guard(#[case] platform: Platform) -> Result<()> {
    let device = platform.first_device()?;
    device.stream_pool().lease()?.synchronize()?;
    assert!(!is_current(&device)?);
    let outer = device.guard()?;
    drop(device.guard()?);
    assert!(is_current(&device)?);
    assert!(!thread::scope(|scope| scope.spawn(|| is_current(&device)).join().unwrap())?);
    drop(outer);
    assert!(!is_current(&device)?);
    Ok(())
}

#[test]
fn nested_guards_restore_each_earlier_device() -> Result<()> {
    let sim = Sim::builder().devices(2).build();
    let [zero, one] = [sim.device(0), sim.device(1)];
    let outer = zero.guard()?;
    let inner = one.guard()?;
    assert_eq!(sim.current_device(), Some(1));
    drop(inner);
    assert_eq!(sim.current_device(), Some(0));
    drop(outer);
    assert_eq!(sim.current_device(), None);
    Ok(())
}

#[test]
fn a_panic_restores_the_device() {
    let sim = Sim::new(0);
    let outcome = panic::catch_unwind(panic::AssertUnwindSafe(|| {
        let device = sim.device(0);
        let _guard = device.guard().unwrap();
        panic::resume_unwind(Box::new(sim.current_device()))
    }));
    assert_eq!(outcome.unwrap_err().downcast_ref(), Some(&Some(0usize)));
    assert_eq!(sim.current_device(), None);
}
