//! A device's one value of each type.

use std::sync::{Arc, Barrier};
use std::{ptr, thread};

use scull_sim::Sim;

#[test]
fn there_is_one_value_for_each_type_and_device() {
    let sim = Sim::builder().devices(2).build();
    assert_eq!(sim.device(0).extension(|| 1u32), &1);
    assert_eq!(sim.device(0).extension(|| 2u64), &2);
    assert_eq!(sim.device(1).extension(|| 3u32), &3);
    assert_eq!(Sim::new(0).device(0).extension(|| 4u32), &4);
    assert_eq!(sim.device(0).extension::<u32>(|| panic!("it already exists")), &1);
}

#[test]
fn making_one_may_ask_for_another() {
    let device = Sim::new(0).device(0);
    assert_eq!(device.extension(|| u64::from(*device.extension(|| 1u32)) + 1), &2);
    assert_eq!(device.extension(|| 9u32), &1);
}

#[test]
fn threads_that_race_get_one_value_which_goes_with_the_device() {
    const THREADS: usize = 4;
    let (device, original) = (Sim::new(0).device(0), Arc::new(()));
    let all_are_creating = Barrier::new(THREADS);
    let create = || {
        all_are_creating.wait();
        Arc::clone(&original)
    };
    let values = thread::scope(|scope| {
        let threads = [(); THREADS].map(|()| scope.spawn(|| device.extension(create)));
        threads.map(|thread| thread.join().unwrap())
    });
    assert!(values.iter().all(|&value| ptr::eq(value, values[0])));
    assert_eq!(Arc::strong_count(&original), 2);
    drop(device);
    assert_eq!(Arc::strong_count(&original), 1);
}
