//! A failure at each call that a typical run makes to its backend.

use std::collections::BTreeSet;

use anyhow::Result;
use rstest::rstest;
use scull_memory::{Allocator, Buffer, CopyFrom, Error, Stream, StreamCopyFrom};
use scull_platform::{Cpu, Device, Pinned, Place};
use scull_sim::{Call, Sim};

use super::kernels::{mix, mix_on_host};
use super::rig::assert_fails;

/// Enough for a staged copy to take several chunks.
const WORDS: usize = 150_000;

fn places(device: &Device) -> [Place; 2] {
    [device.into(), Pinned::new(device).into()]
}

fn typical_run(sim: &Sim) -> Result<(), Error> {
    let ([place, pinned], peer) = (places(&sim.device(0)), Place::from(sim.device(1)));
    let (a, b) = (Stream::new(sim.device(0))?, Stream::new(sim.device(0))?);
    let mut input = Buffer::empty_for(&place, WORDS, &a)?;
    input.copy_from_on(&vec![2; WORDS], &a)?;
    let mut total = Buffer::zeros(&place, 4)?;
    mix(total.view_mut(), input.slice(..4)?, 0, &b)?;
    let (graph, output) = a.capture(|s| {
        mix(total.view_mut(), input.slice(4..8)?, 0, s)?;
        let mut output = Buffer::empty_for(&pinned, 4, s)?;
        output.copy_from_on(&total, s).map(|()| output)
    })?;
    graph.replay(&a)?;
    graph.replay(&b)?;
    b.completion()?.wait()?;

    let mut expected = [0; 4];
    (0..3).for_each(|_| mix_on_host(&mut expected, &[2; 4], 0));
    assert_eq!(*output.read()?, expected);
    let mut on_peer = Buffer::empty(&peer, WORDS)?;
    on_peer.copy_from_on(&input, &b)?;
    assert!(on_peer.to_vec()? == vec![2; WORDS]);
    input.view_mut().fill_on(0, &a)?;
    drop((graph, input, total, output, on_peer, a, b));
    [place, pinned, peer].iter().try_for_each(|place| Allocator::of(place).trim())
}

fn driver_error() -> Error {
    Error::driver("test", 999, "injected")
}

fn out_of_memory() -> Error {
    Error::out_of_memory("test", 1, 0, 0, None)
}

#[rstest]
fn a_failure_at_any_call_is_an_error_and_the_next_run_works(
    #[values(driver_error(), out_of_memory())] error: Error,
    #[values(true, false)] graphs: bool,
) -> Result<()> {
    let mut kinds = BTreeSet::new();
    for n in 1.. {
        let sim = Sim::builder().devices(2).graphs(graphs).build();
        sim.fail_call(n, error.clone());
        let outcome = typical_run(&sim);
        let Some(call) = sim.failed_call() else {
            outcome?;
            break;
        };
        let is_retried = call == Call::Allocate && error == out_of_memory();
        // A drop has nobody to tell.
        let expected =
            if is_retried || call == Call::DestroyGraph { Ok(()) } else { Err(error.clone()) };
        assert_eq!(outcome, expected, "call {n}, {call:?}");
        for place in sim.platform().devices().iter().flat_map(places) {
            assert_eq!(Allocator::of(place).stats().in_use, 0, "call {n}, {call:?}");
        }
        typical_run(&sim)?;
        let monitor = sim.monitor();
        drop(sim);
        assert_eq!(monitor.stats().live_objects(), 0, "call {n}, {call:?}");
        monitor.check()?;
        kinds.insert(call);
    }
    assert!(kinds.len() >= 11, "the run makes only {kinds:?}");
    Ok(())
}

#[rstest]
#[case::download(0, 1)]
#[case::upload(1, 0)]
#[case::pinned(2, 1)]
fn a_failed_copy_never_shows_the_last_owners_data(
    #[case] to: usize,
    #[case] from: usize,
) -> Result<()> {
    for n in 1.. {
        let sim = Sim::new(0);
        let places = [&[Cpu.into()][..], &places(&sim.device(0))].concat();
        let source = Buffer::from_slice(&places[from], &vec![1; WORDS])?;
        drop(Buffer::from_slice(&places[to], &vec![9_u32; WORDS])?);
        let mut target = Buffer::empty(&places[to], WORDS)?;
        sim.fail_call(n, driver_error());
        if target.copy_from(&source).is_ok() {
            assert_eq!(sim.failed_call(), None);
            break;
        }
        match target.to_vec() {
            Ok(words) => assert!(!words.contains(&9), "call {n}"),
            refused => assert_fails!(refused, Error::Unwritten { .. }),
        }
        sim.check()?;
    }
    Ok(())
}
