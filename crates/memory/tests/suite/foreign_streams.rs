//! Work on a stream that an engine made.

use anyhow::Result;
use rstest::rstest;
use scull_memory::{Access, Allocator, Buffer, Error, Stream, StreamCopyFrom, run_host_kernel};
use scull_sim::{Call, Sim};

use super::foreign_rig::{Drops, Engine, LEN};
use super::rig::{MIB, Rig, assert_fails, event_calls, pattern, real_alone, simulated};

#[rstest]
#[case::sim(simulated())]
#[ignore = "needs a GPU"]
#[case::gpu(real_alone())]
fn stamps_outlive_the_engines_stream(#[case] rig: Rig) -> Result<()> {
    let mut engine = Engine::new(&rig.device)?;
    let (stream, mut buffer) = (engine.wrap_stream()?, rig.upload(&[1; LEN])?);
    let mut scratch = Buffer::<u32>::empty_for(&rig.place(), LEN, &stream)?;
    engine.dawdle()?;
    buffer.view_mut().fill_on(2, &stream)?;
    scratch.view_mut().fill_on(3, &stream)?;
    let completion = stream.completion()?;
    engine.destroy_stream()?;
    drop((scratch, stream));

    assert_eq!(rig.upload(&[4; LEN])?.to_vec()?, [4; LEN]);
    assert_eq!(buffer.to_vec()?, [2; LEN]);
    completion.wait()?;
    engine.finish()?;
    rig.check()
}

#[rstest]
#[case::null(0)]
#[case::legacy(1)]
#[case::per_thread(2)]
#[ignore = "needs a GPU"]
fn a_default_stream_of_the_gpu_works_from_any_thread(#[case] handle: usize) -> Result<()> {
    let rig = real_alone();
    let engine = Engine::on(&rig.device, handle)?;
    let stream = engine.wrap_stream()?;
    let mut theirs = engine.wrap(|memory| memory.shared_with(&stream))?;
    let mut ours = rig.upload(&[0; LEN])?;
    engine.fill(engine.words, 1)?;
    engine.dawdle()?;
    engine.fill(engine.words, 2)?;
    let elsewhere = || {
        ours.copy_from_on(&theirs, &stream)?;
        theirs.view_mut().fill_on(3, &stream)
    };
    std::thread::scope(|scope| scope.spawn(elsewhere).join().expect("the thread panicked"))?;
    assert_eq!(engine.read(engine.words)?, [3; LEN]);
    assert_eq!(ours.to_vec()?, [2; LEN]);

    // A copy this large is staged by several threads.
    let bytes = pattern(24 * MIB);
    let mut large = Buffer::empty_for(&rig.place(), bytes.len(), &stream)?;
    large.copy_from_on(&bytes, &stream)?;
    assert!(large.to_vec()? == bytes);
    drop(theirs);
    engine.finish()?;
    rig.check()
}

#[test]
fn a_call_costs_one_event_and_no_wait_and_reuses_its_scratch() -> Result<()> {
    let sim = Sim::new(0);
    let rig = Rig::from(sim.clone());
    let engine = Engine::new(&rig.device)?;
    engine.fill(engine.words, 1)?;
    let (stream, _stall) = (engine.wrap_stream()?, sim.stall(engine.stream));
    let call = |stream: &Stream| {
        let input = engine.wrap(|memory| memory.shared_with(stream))?;
        let mut scratch = Buffer::empty_for(&rig.place(), LEN, stream)?;
        scratch.copy_from_on(&input, stream)?;
        anyhow::Ok(scratch.view().address())
    };
    let first = call(&stream)?;
    for _ in 0..99 {
        assert_eq!(call(&stream)?, first);
    }
    let stats = sim.stats();
    assert_eq!(stats.calls(Call::RecordEvent), 100);
    assert_eq!(event_calls(&sim), 100 + stats.calls(Call::CreateEvent));

    drop(stream);
    for _ in 0..100 {
        assert_eq!(call(&engine.wrap_stream()?)?, first);
    }
    // The handle could have been a new stream's, which must wait for the old one's blocks.
    assert_eq!(sim.stats().calls(Call::WaitEvent), 100);
    assert!(sim.stats().events().peak <= 64);
    assert_eq!(sim.stats().host_waits(), 0);
    rig.check()
}

#[test]
fn short_lived_streams_leave_little_behind() -> Result<()> {
    let sim = Sim::new(0);
    let rig = Rig::from(sim.clone());
    let source = rig.upload(&[1; LEN])?;
    for _ in 0..200 {
        let engine = Engine::new(&rig.device)?;
        let mut copy = engine.wrap(|memory| memory)?;
        copy.copy_from_on(&source, &engine.wrap_stream()?)?;
        assert_eq!(engine.read(engine.words)?, [1; LEN]);
        engine.finish()?;
    }
    assert!(sim.stats().events().peak < 20, "{:?}", sim.stats().events());
    rig.check()
}

#[test]
fn a_completion_covers_the_engines_work() -> Result<()> {
    let sim = Sim::new(0);
    let engine = Engine::new(&sim.device(0))?;
    let (stream, stall) = (engine.wrap_stream()?, sim.stall(engine.stream));
    let completion = stream.completion()?;
    assert!(!completion.is_complete()?);
    drop(stall);
    Ok(completion.wait()?)
}

#[test]
fn an_ops_error_comes_back_with_no_wait_once_the_engine_has_waited() -> Result<()> {
    let rig = simulated();
    let engine = Engine::new(&rig.device)?;
    let stream = engine.wrap_stream()?;
    let mut buffer = engine.wrap(|memory| memory.shared_with(&stream))?;
    engine.fill(engine.words, 1)?;
    let error = Error::BadIndex { op: "op", position: 1, value: 9, bound: 2 };
    let reported = error.clone();
    let accesses = [Access::update(buffer.view_mut())];
    run_host_kernel("op", Some(&stream), accesses, move |_, _| Err(reported.clone()))?;
    stream.check_faults()?;
    engine.read(engine.words)?;
    assert_eq!(stream.check_faults(), Err(error));
    stream.synchronize()?;
    rig.check()
}

#[rstest]
#[case::sim(simulated())]
#[ignore = "needs a GPU"]
#[case::gpu(real_alone())]
fn the_engines_capture_is_refused_and_sculls_own_works(#[case] rig: Rig) -> Result<()> {
    let (engine, backend) = (Engine::new(&rig.device)?, rig.device.backend());
    let (stream, other) = (engine.wrap_stream()?, rig.stream()?);
    let mut buffer = engine.wrap(|memory| memory.shared_with(&stream))?;
    let (graph, ()) = stream.capture(|capturing| buffer.view_mut().fill_on(5, capturing))?;

    // SAFETY: the stream is live, and no call of Scull's is under way.
    unsafe { backend.begin_capture(engine.stream) }?;
    assert_fails!(buffer.view_mut().fill_on(1, &stream), Error::Unsupported { .. });
    assert_fails!(buffer.view_mut().fill_on(1, &other), Error::Unsupported { .. });
    assert_fails!(graph.replay(&stream), Error::Unsupported { .. });
    assert_fails!(stream.synchronize(), Error::Unsupported { .. });
    assert_fails!(stream.completion(), Error::Unsupported { .. });
    // SAFETY: the stream is capturing, and the graph is never launched.
    unsafe { backend.destroy_graph(backend.end_capture(engine.stream)?) }?;

    for replayer in [&stream, &rig.late_stream()?] {
        engine.fill(engine.words, 4)?;
        graph.replay(replayer)?;
        assert_eq!(engine.read(engine.words)?, [5; LEN]);
    }
    engine.finish()?;
    rig.check()
}

#[test]
fn a_streams_owner_lasts_as_long_as_its_clones_and_buffers() -> Result<()> {
    let (rig, drops) = (simulated(), Drops::default());
    let engine = Engine::new(&rig.device)?;
    // SAFETY: the engine outlives the stream.
    let stream =
        unsafe { Stream::from_raw_with_owner(&rig.device, engine.stream.handle, drops.owner()) }?;
    assert_eq!(stream.raw()?, engine.stream);
    let buffer = engine.wrap(|memory| memory.shared_with(&stream))?;
    drop(stream);
    assert_eq!(drops.count(), 0);
    drop(buffer);
    assert_eq!(drops.count(), 1);
    engine.finish()?;
    rig.check()
}

#[test]
fn no_failed_call_lets_a_race_in_or_a_dead_handle_be_used() -> Result<()> {
    for failing in 1.. {
        let sim = Sim::new(failing as u64);
        let rig = Rig::from(sim.clone());
        let (mut engine, other) = (Engine::new(&rig.device)?, rig.stream()?);
        let (stream, mut ours) = (engine.wrap_stream()?, rig.upload(&[1; LEN])?);
        let mut theirs = engine.wrap(|memory| memory.shared_with(&stream))?;
        engine.fill(engine.words, 2)?;

        sim.fail_call(failing, Error::driver("call", 1, String::new()));
        let _ = ours.copy_from_on(&theirs, &stream);
        let _ = theirs.copy_from_on(&ours, &other);
        let _ = ours.view_mut().fill_on(3, &stream);
        sim.cancel_failure();

        engine.fill(engine.words, 4)?;
        drop((theirs, stream));
        engine.destroy_stream()?;
        ours.view_mut().fill(5)?;
        drop(ours);
        Allocator::of(rig.place()).trim()?;
        rig.check()?;
        if sim.failed_call().is_none() {
            assert!(failing > 10);
            break;
        }
    }
    Ok(())
}
