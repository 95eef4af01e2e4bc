//! Memory that Scull and an engine both use.

use std::any::Any;
use std::sync::Arc;

use anyhow::Result;
use rstest::rstest;
use scull_memory::{
    Access, Allocator, Buffer, CopyFrom, Error, ForeignMemory, Stream, StreamCopyFrom,
    run_host_kernel,
};
use scull_platform::Cpu;
use scull_platform::backend::{MemoryKind, Pointer};
use scull_sim::{Call, Sim};

use super::foreign_rig::{Drops, Engine, LEN};
use super::rig::{Rig, assert_fails, real_alone, simulated, stall};

#[rstest]
#[case::sim(simulated())]
#[ignore = "needs a GPU"]
#[case::gpu(real_alone())]
fn shared_memory_is_in_order_on_any_stream(
    #[case] rig: Rig,
    #[values(false, true)] is_sculls: bool,
    #[values(false, true)] crosses: bool,
) -> Result<()> {
    let engine = Engine::new(&rig.device)?;
    let (theirs, mut copy) = (engine.wrap_stream()?, rig.upload(&[0; LEN])?);
    let stream = || if crosses { rig.late_stream() } else { Ok(theirs.clone()) };
    let mut shared =
        if is_sculls { rig.upload(&[0; LEN]) } else { engine.wrap(|it| it.shared_with(&theirs)) }?;
    shared.view_mut().fill_on(1, &stream()?)?;
    let address = if is_sculls { shared.view_mut().share_with(&theirs)? } else { engine.words };
    assert_eq!(engine.read(address)?, [1; LEN]);

    (0..2).try_for_each(|_| engine.dawdle())?;
    engine.fill(address, 2)?;
    copy.copy_from_on(&shared, &stream()?)?;
    engine.fill(address, 3)?;
    assert_eq!(copy.to_vec()?, [2; LEN]);

    engine.dawdle()?;
    engine.fill(address, 4)?;
    assert_eq!(shared.to_vec()?, [4; LEN]);

    shared.view_mut().fill_on(5, &stream()?)?;
    std::mem::forget(shared);
    assert_eq!(engine.read(address)?, [5; LEN]);
    engine.finish()?;
    rig.check()
}

#[test]
fn the_simulator_sees_the_race_if_the_stream_is_not_named() -> Result<()> {
    let rig = simulated();
    let engine = Engine::new(&rig.device)?;
    engine.fill(engine.words, 1)?;
    let _ = engine.wrap(|memory| memory)?.to_vec();
    assert!(rig.check().is_err());
    Ok(())
}

#[rstest]
#[case::sim(simulated())]
#[ignore = "needs a GPU"]
#[case::gpu(real_alone())]
fn a_shared_block_is_reused_only_after_the_engines_work(#[case] rig: Rig) -> Result<()> {
    let (mut engine, stream) = (Engine::new(&rig.device)?, rig.stream()?);
    let mut lent = rig.upload(&[1; LEN])?;
    let address = lent.view_mut().share_with(&engine.wrap_stream()?)?;
    engine.dawdle()?;
    engine.fill(address, 2)?;
    drop(lent);
    engine.destroy_stream()?;

    let mut heirs = Vec::new();
    while heirs.len() < 20_000 {
        let mut heir = Buffer::<u32>::empty_for(&rig.place(), LEN, &stream)?;
        if heir.view().address() == address {
            heir.view_mut().fill_on(3, &stream)?;
            std::thread::sleep(std::time::Duration::from_millis(40));
            assert_eq!(heir.to_vec()?, [3; LEN]);
            engine.finish()?;
            return rig.check();
        }
        heirs.push(heir);
    }
    // The cache may pass over a busy block. It must then wait before it gives that back.
    drop(heirs);
    Allocator::of(rig.place()).trim()?;
    engine.finish()?;
    rig.check()
}

#[test]
fn the_host_waits_for_the_engines_work_on_shared_pinned_memory() -> Result<()> {
    let rig = simulated();
    let (engine, mut pinned) =
        (Engine::new(&rig.device)?, Buffer::<u32>::zeros(&rig.pinned(), LEN)?);
    let address = pinned.view_mut().share_with(&engine.wrap_stream()?)?;
    engine.fill(engine.words, 3)?;
    let from = Pointer { device: 0, kind: MemoryKind::Device, address: engine.words };
    let to = Pointer { kind: MemoryKind::Pinned, address, ..from };
    // SAFETY: both hold `LEN` words, and the buffer is shared with this stream.
    unsafe { rig.device.backend().copy(engine.stream, to, from, 4 * LEN) }?;
    assert_eq!(*pinned.read()?, [3_u32; LEN]);
    rig.check()
}

#[test]
fn sharing_again_with_one_handle_adds_no_cost() -> Result<()> {
    let sim = Sim::new(0);
    let rig = Rig::from(sim.clone());
    let (engine, mut buffer) = (Engine::new(&rig.device)?, rig.upload(&[1; LEN])?);
    for _ in 0..50 {
        buffer.view().share_with(&engine.wrap_stream()?)?;
    }
    let before = sim.stats().calls(Call::RecordEvent);
    buffer.view_mut().fill_on(2, &rig.stream()?)?;
    assert_eq!(sim.stats().calls(Call::RecordEvent) - before, 2);
    assert_eq!(engine.read(buffer.view().address())?, [2; LEN]);
    rig.check()
}

#[test]
fn an_owner_is_released_once_and_only_after_the_work() -> Result<()> {
    let (sim, drops) = (Sim::new(0), Drops::default());
    let rig = Rig::from(sim.clone());
    let (engine, stream, idle) = (Engine::new(&rig.device)?, rig.stream()?, rig.stream()?);
    let wrap = || engine.wrap(|memory| memory.with_owner(drops.owner()));
    drop(wrap()?);
    assert_eq!(drops.count(), 1, "nothing was in flight");

    let (mut buffer, stall) = (wrap()?, stall(&sim, &stream)?);
    buffer.view_mut().fill_on(1, &stream)?;
    let calls = sim.stats().total_calls();
    drop(buffer);
    assert_eq!(sim.stats().total_calls(), calls);
    idle.synchronize()?;
    assert_eq!(drops.count(), 1);
    drop(stall);
    stream.synchronize()?;
    assert_eq!(drops.count(), 2);

    wrap()?.view_mut().fill_on(2, &stream)?;
    Allocator::of(rig.place()).trim()?;
    assert_eq!(drops.count(), 3);

    let refused = ForeignMemory::new(engine.words + 1).with_owner(drops.owner());
    // SAFETY: the address is refused.
    assert!(unsafe { Buffer::<u32>::from_raw(&rig.place(), refused, 1) }.is_err());
    assert_eq!(drops.count(), 4);
    engine.finish()?;
    rig.check()
}

/// Calls Scull when dropped, which would hang under a lock, and then frees the engine's memory.
struct Reentrant(Option<Engine>, Stream);

impl Drop for Reentrant {
    fn drop(&mut self) {
        Stream::new(self.1.device()).and_then(|idle| idle.synchronize()).unwrap();
        self.1.completion().map(drop).unwrap();
        self.0.take().unwrap().finish().unwrap();
    }
}

#[test]
fn every_order_of_drops_releases_an_owner_safely() -> Result<()> {
    for mut order in 0..120 {
        let sim = Sim::new(order as u64);
        let (device, monitor) = (sim.device(0), sim.monitor());
        let (engine, own) = (Engine::new(&device)?, Stream::new(&device)?);
        let (theirs, memory) = (engine.wrap_stream()?, ForeignMemory::new(engine.words));
        engine.fill(engine.words, 1)?;
        let memory = memory.shared_with(&theirs).with_owner(Reentrant(Some(engine), own.clone()));
        // SAFETY: the owner keeps the words and the stream.
        let mut buffer = unsafe { Buffer::<u32>::from_raw(&(&device).into(), memory, LEN) }?;
        let (graph, ()) = own.capture(|capturing| buffer.view_mut().fill_on(2, capturing))?;
        graph.replay(&own)?;

        let mut objects: Vec<Box<dyn Any>> =
            vec![Box::new(sim), Box::new(theirs), Box::new(own), Box::new(buffer), Box::new(graph)];
        while let count @ 1.. = objects.len() {
            drop(objects.remove(order % count));
            order /= count;
        }
        Allocator::of(&device).trim()?;
        drop(device);
        assert_eq!(monitor.stats().live_objects(), 0);
        monitor.check()?;
    }
    Ok(())
}

#[test]
fn read_only_memory_refuses_every_kind_of_write() -> Result<()> {
    let rig = simulated();
    let (engine, stream) = (Engine::new(&rig.device)?, rig.stream()?);
    engine.fill(engine.words, 7)?;
    engine.read(engine.words)?;
    let on_host = Buffer::from_read_only_owner(Arc::<[u32]>::from([7; LEN])).into_any_place();
    let (source, mut on_device) =
        (rig.upload(&[1; LEN])?, engine.wrap(|memory| memory.with_read_only(true))?);
    let captured = stream.capture(|capturing| on_device.view_mut().fill_on(1, capturing));
    assert_fails!(captured, Error::ReadOnly { .. });
    assert_fails!(on_device.view_mut().share_with(&stream), Error::ReadOnly { .. });

    for (mut buffer, stream) in [(on_host, None), (on_device, Some(&stream))] {
        assert!(buffer.view().is_read_only());
        assert_fails!(buffer.slice_mut(1..)?.fill(1), Error::ReadOnly { .. });
        assert_fails!(buffer.copy_from(&[1; LEN]), Error::ReadOnly { .. });
        assert_fails!(buffer.copy_from(&source), Error::ReadOnly { .. });
        assert!(buffer.write().is_err());
        let update = [Access::update(buffer.view_mut())];
        assert_fails!(run_host_kernel("op", stream, update, |_, _| Ok(())), Error::ReadOnly { .. });
        buffer.synchronize()?;
        assert_eq!(buffer.to_vec()?, [7; LEN]);
    }
    rig.check()
}

#[test]
fn a_host_owner_is_used_in_place_and_dropped_with_its_buffer() -> Result<()> {
    let elements = vec![1_u32, 2, 3];
    let address = elements.as_ptr() as u64;
    let mut buffer = Buffer::from_owner(elements);
    buffer.write()?[1] = 9;
    assert_eq!((buffer.view().address(), buffer.to_vec()?), (address, vec![1, 9, 3]));
    assert_eq!(Buffer::<u8, Cpu>::from_owner([4, 5]).to_vec()?, [4, 5]);
    assert!(Buffer::<u8, Cpu>::from_owner(Vec::new()).view().cast::<u64>()?.is_empty());

    let shared = Arc::<[u32]>::from([1]);
    drop(Buffer::from_read_only_owner(Arc::clone(&shared)));
    assert_eq!(Arc::strong_count(&shared), 1);
    Ok(())
}

#[test]
fn a_stream_that_cannot_use_the_memory_is_refused() -> Result<()> {
    let (rig, stranger) = (simulated(), simulated().stream()?);
    let (engine, buffer) = (Engine::new(&rig.device)?, rig.upload(&[1])?);
    assert!(engine.wrap(|memory| memory.shared_with(&stranger)).is_err());
    assert_fails!(buffer.view().share_with(&stranger), Error::Mismatch { .. });
    let captured = rig.stream()?.capture(|capturing| buffer.view().share_with(capturing));
    assert_fails!(captured, Error::Unsupported { .. });
    Ok(())
}
