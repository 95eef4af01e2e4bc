//! Waiting by blocking, by polling and as a future.

use std::pin::Pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;

use anyhow::Result;
use rstest::rstest;
use scull_memory::{Buffer, Completion, Error, StreamCopyFrom};
use scull_sim::Sim;

use super::faults::{bad_index, fail};
use super::rig::{Rig, real, simulated, stall};

type Wait = fn(Completion) -> scull_memory::Result<()>;

fn by_polling(completion: Completion) -> scull_memory::Result<()> {
    while !completion.is_complete()? {
        thread::yield_now();
    }
    Ok(())
}

const WAITS: [Wait; 4] =
    [|completion| completion.wait(), by_polling, pollster::block_on, futures_executor::block_on];

struct Signal(mpsc::Sender<()>);

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        let _ = self.0.send(());
    }
}

/// Polls a future that must be pending. The channel tells when it is woken, or its waker dropped.
fn poll_pending(completion: &mut Completion) -> mpsc::Receiver<()> {
    let (sender, receiver) = mpsc::channel();
    let waker = Waker::from(Arc::new(Signal(sender)));
    assert_eq!(Pin::new(completion).poll(&mut Context::from_waker(&waker)), Poll::Pending);
    receiver
}

#[rstest]
#[case::sim(simulated())]
#[ignore = "needs a GPU"]
#[case::gpu(real())]
fn each_way_of_waiting_ends_after_the_work(#[case] rig: Rig) -> Result<()> {
    for (value, wait) in (1..).zip(WAITS) {
        wait(rig.stream()?.completion()?)?;
        let (source, mut pinned) = (rig.upload(&[value])?, Buffer::zeros(&rig.pinned(), 1)?);
        let stream = rig.late_stream()?;
        pinned.copy_from_on(&source, &stream)?;
        wait(stream.completion()?)?;
        // SAFETY: it is host memory, and the copy has ended. `read` would hide a missing wait.
        assert_eq!(unsafe { *(pinned.view().address() as *const u32) }, value);
    }
    rig.check()
}

#[rstest]
fn each_way_of_waiting_returns_the_error_of_an_op(#[values(0, 1, 2, 3)] way: usize) -> Result<()> {
    let rig = simulated();
    let (stream, mut output) = (rig.stream()?, rig.upload(&[1])?);
    let stall = stall(rig.sim().unwrap(), &stream)?;
    fail(&mut output, 1, &stream)?;
    let mut completion = stream.completion()?;
    poll_pending(&mut completion);
    drop((stall, stream));
    assert_eq!(WAITS[way](completion), Err(bad_index(1)));
    assert_eq!(output.to_vec()?, [0]);
    rig.check()
}

#[test]
fn a_future_wakes_its_latest_waker_and_waits_for_no_later_work() -> Result<()> {
    let rig = simulated();
    let (sim, stream) = (rig.sim().unwrap(), rig.stream()?);
    let (first_stall, mut first) = (stall(sim, &stream)?, stream.completion()?);
    let (second_stall, mut second) = (stall(sim, &stream)?, stream.completion()?);
    let second_woken = poll_pending(&mut second);
    let (replaced, first_woken) = (poll_pending(&mut first), poll_pending(&mut first));
    assert!(replaced.recv().is_err() && !first.is_complete()?);

    drop(first_stall);
    first_woken.recv()?;
    assert!(first.is_complete()? && !second.is_complete()? && second_woken.try_recv().is_err());
    drop(second_stall);
    second_woken.recv()?;
    pollster::block_on(second)?;
    rig.check()
}

#[test]
fn a_waker_that_panics_keeps_no_other_future_asleep() -> Result<()> {
    struct Broken;
    impl Wake for Broken {
        fn wake(self: Arc<Self>) {
            panic!("this executor has shut down");
        }
    }
    let rig = simulated();
    let stream = rig.stream()?;
    let stall = stall(rig.sim().unwrap(), &stream)?;
    let (mut first, mut second) = (stream.completion()?, stream.completion()?);
    let broken = Waker::from(Arc::new(Broken));
    assert!(Pin::new(&mut first).poll(&mut Context::from_waker(&broken)).is_pending());
    let woken = poll_pending(&mut second);
    drop(stall);
    woken.recv()?;
    pollster::block_on(second)?;
    rig.check()
}

#[test]
fn a_dropped_future_cancels_nothing_and_holds_nothing() -> Result<()> {
    let rig = simulated();
    let (stream, mut output) = (rig.stream()?, rig.upload(&[1])?);
    let (stall, monitor) = (stall(rig.sim().unwrap(), &stream)?, rig.sim().unwrap().monitor());
    fail(&mut output, 1, &stream)?;
    let mut completion = stream.completion()?;
    let woken = poll_pending(&mut completion);
    drop(completion);
    assert!(woken.recv().is_err());
    drop(stall);
    assert_eq!(pollster::block_on(stream.completion()?), Err(bad_index(1)));

    drop((rig, stream, output));
    // The watching thread lets go of the stream in its own time.
    while monitor.stats().live_objects() > 0 {
        thread::yield_now();
    }
    Ok(monitor.check()?)
}

#[test]
fn a_driver_error_ends_a_pending_future() -> Result<()> {
    let rig = Rig::from(Sim::new(0));
    let (sim, stream) = (rig.sim().unwrap(), rig.stream()?);
    let (stall, mut completion) = (stall(sim, &stream)?, stream.completion()?);
    let woken = poll_pending(&mut completion);
    let error = Error::device_lost(0, 700, "injected");
    sim.fail_call(1, error.clone());
    woken.recv()?;
    assert_eq!(pollster::block_on(completion), Err(error));
    drop(stall);
    pollster::block_on(stream.completion()?)?;
    rig.check()
}
