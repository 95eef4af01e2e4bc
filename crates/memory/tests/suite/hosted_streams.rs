//! A stream on which the engine allocates, and captures Scull's work.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use anyhow::Result;
use rstest::rstest;
use scull_memory::{
    Allocator, Buffer, Error, FaultWatch, ForeignMemory, Stream, StreamCopyFrom, run_host_kernel,
};
use scull_platform::backend::{MemoryKind, Pointer, RawGraph};
use scull_sim::Call;

use super::foreign_rig::{Drops, Engine, LEN};
use super::kernels::{report_bad_index, runs_cuda};
use super::rig::{Rig, real_alone, simulated};

const BLOCK: u64 = 1024;

/// Fails with a bad index of -1 at position 7.
fn fail(stream: &Stream) -> Result<(), Error> {
    if runs_cuda(stream) {
        return report_bad_index(stream);
    }
    let error = Error::BadIndex { op: "test", position: 7, value: -1, bound: 0 };
    run_host_kernel("test", Some(stream), [], move |_, _| Err(error.clone()))
}

/// An engine that hands out blocks of one arena, and never reuses them.
struct Host {
    rig: Rig,
    engine: Engine,
    arena: Pointer,
    stream: Stream,
    watch: FaultWatch,
    frees: Arc<Drops>,
}

impl Host {
    fn new(rig: Rig) -> Result<Self> {
        let (engine, frees) = (Engine::new(&rig.device)?, Arc::new(Drops::default()));
        let arena = rig.device.backend().allocate(0, MemoryKind::Device, 1 << 16)?.unwrap();
        let (next, owners) = (AtomicU64::new(arena.address), Arc::clone(&frees));
        let allocate = move |bytes: usize| match bytes as u64 {
            ..=BLOCK => {
                Ok(ForeignMemory::new(next.fetch_add(BLOCK, SeqCst)).with_owner(owners.owner()))
            }
            _ => Err(Error::out_of_memory("the engine", bytes, 0, 0, None)),
        };
        // SAFETY: the engine and its arena last until `finish`.
        let (stream, watch) = unsafe {
            Stream::from_raw_with_allocator(&rig.device, engine.stream.handle, allocate)
        }?;
        Ok(Self { rig, engine, arena, stream, watch, frees })
    }

    fn empty(&self) -> Result<Buffer<u32>, Error> {
        Buffer::empty_for(&self.rig.place(), LEN, &self.stream)
    }

    fn capture(&self, work: impl FnOnce() -> Result<()>) -> Result<RawGraph> {
        let backend = self.rig.device.backend();
        // SAFETY: the stream is live, and no call of Scull's is under way.
        unsafe { backend.begin_capture(self.engine.stream) }?;
        let outcome = work();
        // SAFETY: the stream is capturing.
        let graph = unsafe { backend.end_capture(self.engine.stream) }?;
        outcome.map(|()| graph)
    }

    fn replay(&self, graph: RawGraph) -> Result<()> {
        // SAFETY: the graph's memory is the engine's, which is never reused.
        unsafe { self.rig.device.backend().launch_graph(self.engine.stream, graph) }?;
        Ok(self.stream.synchronize()?)
    }

    fn finish(self, graphs: &[RawGraph]) -> Result<()> {
        let backend = self.rig.device.backend();
        self.stream.synchronize()?;
        // SAFETY: they are live, and the work on them is done.
        unsafe {
            graphs.iter().try_for_each(|&graph| backend.destroy_graph(graph))?;
            backend.free(self.arena)?;
        }
        self.engine.finish()?;
        self.rig.check()
    }
}

#[rstest]
#[case::sim(simulated())]
#[ignore = "needs a GPU"]
#[case::gpu(real_alone())]
fn memory_comes_from_the_engine_and_goes_back_with_the_buffer(#[case] rig: Rig) -> Result<()> {
    let host = Host::new(rig)?;
    let before = Allocator::of(host.rig.place()).stats();
    let mut buffer = host.empty()?;
    assert_eq!(buffer.view().address(), host.arena.address);
    assert!(matches!(buffer.to_vec(), Err(Error::Unwritten { .. })));
    buffer.view_mut().fill_on(3, &host.stream)?;
    assert_eq!(Allocator::of(host.rig.place()).stats(), before);

    assert_eq!(host.frees.count(), 0);
    drop(buffer);
    assert_eq!(host.frees.count(), 1);
    assert_eq!(host.engine.read(host.arena.address)?, [3; LEN]);

    let refused = Buffer::<u32>::empty_for(&host.rig.place(), 1 << 20, &host.stream);
    assert!(matches!(refused, Err(Error::OutOfMemory { .. })));
    host.finish(&[])
}

#[test]
fn a_misaligned_block_is_refused_and_given_back() -> Result<()> {
    let (rig, frees) = (simulated(), Arc::new(Drops::default()));
    let (engine, owners) = (Engine::new(&rig.device)?, Arc::clone(&frees));
    let address = engine.words;
    let allocate = move |_| Ok(ForeignMemory::new(address).with_owner(owners.owner()));
    // SAFETY: the block is never used.
    let (stream, _) =
        unsafe { Stream::from_raw_with_allocator(&rig.device, engine.stream.handle, allocate) }?;
    let error = Buffer::<u32>::empty_for(&rig.place(), LEN, &stream).unwrap_err();
    assert!(error.to_string().contains("not aligned to 256"), "{error}");
    assert_eq!(frees.count(), 1);
    engine.finish()
}

#[test]
fn work_on_the_engines_memory_records_no_event() -> Result<()> {
    let host = Host::new(simulated())?;
    let lent = host.engine.wrap(|memory| memory.shared_with(&host.stream))?;
    host.engine.fill(host.engine.words, 2)?;
    let records = || host.rig.sim().unwrap().stats().calls(Call::RecordEvent);
    let before = records();
    host.empty()?.copy_from_on(&lent, &host.stream)?;
    drop(lent);
    assert_eq!(records(), before);
    host.finish(&[])
}

#[rstest]
#[case::sim(simulated())]
#[ignore = "needs a GPU"]
#[case::gpu(real_alone())]
fn other_streams_and_the_host_still_come_in_order(#[case] rig: Rig) -> Result<()> {
    let host = Host::new(rig)?;
    let (mut buffer, other) = (host.empty()?, host.rig.late_stream()?);
    let mut own = Buffer::empty_for(&host.rig.place(), LEN, &other)?;
    for value in 1..4 {
        host.engine.dawdle()?;
        buffer.view_mut().fill_on(value, &host.stream)?;
        own.copy_from_on(&buffer, &other)?;
        buffer.view_mut().fill_on(value + 10, &host.stream)?;
        assert_eq!((own.to_vec()?, buffer.to_vec()?), (vec![value; LEN], vec![value + 10; LEN]));
        buffer.copy_from_on(&own, &host.stream)?;
        own.view_mut().fill_on(0, &other)?;
        host.stream.completion()?.wait()?;
        assert_eq!(buffer.to_vec()?, [value; LEN]);
    }
    drop(buffer);
    host.finish(&[])
}

#[rstest]
#[case::sim(simulated())]
#[ignore = "needs a GPU"]
#[case::gpu(real_alone())]
fn the_engine_captures_work_on_its_own_memory_and_no_other(#[case] rig: Rig) -> Result<()> {
    let host = Host::new(rig)?;
    let lent = host.engine.wrap(|memory| memory.shared_with(&host.stream))?;
    let (mut out, mut own) = (host.empty()?, host.rig.upload(&[0; LEN])?);
    let graph = host.capture(|| {
        let mut scratch = host.empty()?;
        scratch.copy_from_on(&lent, &host.stream)?;
        out.copy_from_on(&scratch, &host.stream)?;
        let refusals = [
            own.copy_from_on(&scratch, &host.stream),
            host.stream.checked(|stream| scratch.view_mut().fill_on(1, stream)),
            host.stream.synchronize(),
        ];
        assert!(refusals.iter().all(|it| matches!(it, Err(Error::Unsupported { .. }))));
        Ok(())
    })?;
    assert_eq!(host.frees.count(), 1);
    for value in [5, 6] {
        host.engine.fill(host.engine.words, value)?;
        host.replay(graph)?;
        assert_eq!(out.to_vec()?, [value; LEN]);
    }
    drop((lent, out));
    host.finish(&[graph])
}

#[rstest]
#[case::sim(simulated())]
#[ignore = "needs a GPU"]
#[case::gpu(real_alone())]
fn the_engine_captures_work_on_its_pinned_memory_and_the_host_waits_for_it(
    #[case] rig: Rig,
) -> Result<()> {
    let host = Host::new(rig)?;
    let (backend, place) = (host.rig.device.backend(), host.rig.pinned());
    let block = backend.allocate(0, MemoryKind::Pinned, 4 * LEN)?.unwrap();
    let memory = ForeignMemory::new(block.address).shared_with(&host.stream);
    // SAFETY: the block is freed only after the buffer, and after the work on it.
    let mut pinned = unsafe { Buffer::<u32, _>::from_raw(&place, memory, LEN) }?;
    let lent = host.engine.wrap(|memory| memory.shared_with(&host.stream))?;
    let graph = host.capture(|| Ok(pinned.copy_from_on(&lent, &host.stream)?))?;
    host.engine.fill(host.engine.words, 5)?;
    host.replay(graph)?;
    assert_eq!(*pinned.read()?, [5; LEN]);

    host.engine.dawdle()?;
    host.engine.fill(host.engine.words, 6)?;
    pinned.copy_from_on(&lent, &host.stream)?;
    assert_eq!(*pinned.read()?, [6; LEN]);
    drop((lent, pinned));
    // SAFETY: the host has just waited for the last work on it.
    unsafe { backend.free(block) }?;
    host.finish(&[graph])
}

#[rstest]
#[case::sim(simulated())]
#[ignore = "needs a GPU"]
#[case::gpu(real_alone())]
fn the_watch_gets_each_error_with_its_tag_from_every_replay_too(#[case] rig: Rig) -> Result<()> {
    let host = Host::new(rig)?;
    let taken = || match host.watch.take() {
        Some((tag, Error::BadIndex { op: "test", position: 7, value: -1, .. })) => Some(tag),
        other => other.map(|other| panic!("{other:?}")),
    };
    assert!(!host.watch.has_fault());
    fail(&host.stream.tagged(7))?;
    fail(&host.stream.tagged(8))?;
    host.stream.synchronize()?;
    assert!(host.watch.has_fault());
    assert_eq!((taken(), taken(), host.watch.has_fault()), (Some(7), None, false));

    let graph = host.capture(|| Ok(fail(&host.stream.tagged(9))?))?;
    assert_eq!(taken(), None);
    for _ in 0..3 {
        host.replay(graph)?;
        assert_eq!(taken(), Some(9));
    }
    host.finish(&[graph])
}

#[rstest]
#[case::sim(simulated())]
#[ignore = "needs a GPU"]
#[case::gpu(real_alone())]
fn a_checked_call_and_sculls_own_graph_return_their_errors(#[case] rig: Rig) -> Result<()> {
    let host = Host::new(rig)?;
    let checked = host.stream.checked(fail);
    assert!(matches!(checked, Err(Error::BadIndex { position: 7, .. })));

    let (graph, ()) = host.stream.capture(fail)?;
    graph.replay(&host.stream)?;
    host.empty()?.view_mut().fill_on(0, &host.stream)?;
    assert!(matches!(host.stream.synchronize(), Err(Error::BadIndex { position: 7, .. })));
    assert!(!host.watch.has_fault());
    drop(graph);
    host.finish(&[])
}
