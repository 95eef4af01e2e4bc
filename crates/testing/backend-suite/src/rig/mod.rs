//! The raw backend, with a list of all that one check has made on it.
//!
//! Nothing is freed before [`Rig::release`], so work that runs too early or too late gives a wrong
//! value and never touches freed memory.

mod block;
mod relay;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use scull_platform::backend::{
    ALIGNMENT, Backend, MemoryKind, Pattern, PitchedRows, Pointer, RawEvent, RawGraph, RawStream,
};
use scull_platform::{Device, Platform};

pub(crate) use self::block::{Block, expect_bytes, noise};
pub(crate) use self::relay::Relay;

#[derive(Default)]
struct Live {
    memory: Vec<Pointer>,
    streams: Vec<RawStream>,
    events: Vec<RawEvent>,
    graphs: Vec<RawGraph>,
}

/// A check passes it only handles that it made, and has not destroyed.
pub(crate) struct Rig {
    platform: Platform,
    live: Mutex<Live>,
}

macro_rules! calls_on_handles {
    ($($name:ident($($argument:ident: $type:ty),*) -> $output:ty;)*) => {$(
        pub(crate) fn $name(&self, $($argument: $type),*) -> Result<$output> {
            // SAFETY: the handles are this rig's, and live.
            unsafe { self.backend().$name($($argument),*) }.context(stringify!($name))
        }
    )*};
}

macro_rules! destructors {
    ($($name:ident($type:ty) in $list:ident;)*) => {$(
        pub(crate) fn $name(&self, handle: $type) -> Result<()> {
            let list = &mut self.live.lock().$list;
            // One entry only: a backend whose objects hold no state may give all one handle.
            let found = list.iter().position(|live| *live == handle);
            list.swap_remove(found.expect("the handle is live"));
            // SAFETY: it was live, and is no longer listed.
            unsafe { self.backend().$name(handle) }.context(stringify!($name))
        }
    )*};
}

impl Rig {
    pub(crate) fn new(platform: Platform) -> Self {
        Self { platform, live: Mutex::default() }
    }

    pub(crate) fn devices(&self) -> &[Device] {
        self.platform.devices()
    }

    pub(crate) fn numbers(&self) -> std::ops::Range<usize> {
        0..self.devices().len()
    }

    /// The device for checks that need only one. Mistakes hide on device 0.
    pub(crate) fn last(&self) -> usize {
        self.devices().len() - 1
    }

    pub(crate) fn backend(&self) -> &dyn Backend {
        &**self.devices()[0].backend()
    }

    pub(crate) fn allocate(&self, device: usize, kind: MemoryKind, bytes: usize) -> Result<Block> {
        let start = (self.backend().allocate(device, kind, bytes)?)
            .with_context(|| format!("no room for {bytes} bytes of {kind:?} memory"))?;
        self.live.lock().memory.push(start);
        ensure!(
            (start.device, start.kind) == (device, kind) && start.address != 0,
            "asked for {kind:?} memory on device {device}, and got {start:x?}"
        );
        ensure!(
            start.address.is_multiple_of(ALIGNMENT as u64),
            "{:#x} is not aligned",
            start.address
        );
        Ok(Block::new(start, bytes))
    }

    pub(crate) fn on_device(&self, device: usize, bytes: usize) -> Result<Block> {
        self.allocate(device, MemoryKind::Device, bytes)
    }

    pub(crate) fn pinned(&self, device: usize, contents: &[u8]) -> Result<Block> {
        let block = self.allocate(device, MemoryKind::Pinned, contents.len())?;
        block.write(contents);
        Ok(block)
    }

    pub(crate) fn stream(&self, device: usize) -> Result<RawStream> {
        let stream = self.backend().create_stream(device).context("create_stream")?;
        ensure!(stream.device == device, "asked for a stream of device {device}, got {stream:?}");
        self.live.lock().streams.push(stream);
        Ok(stream)
    }

    pub(crate) fn event(&self, device: usize) -> Result<RawEvent> {
        let event = self.backend().create_event(device).context("create_event")?;
        ensure!(event.device == device, "asked for an event of device {device}, got {event:?}");
        self.live.lock().events.push(event);
        Ok(event)
    }

    pub(crate) fn capture(
        &self,
        stream: RawStream,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<RawGraph> {
        // SAFETY: the stream is live.
        unsafe { self.backend().begin_capture(stream) }.context("begin_capture")?;
        let recorded = work();
        // SAFETY: the stream is capturing.
        let graph = unsafe { self.backend().end_capture(stream) };
        recorded?;
        let graph = graph.context("end_capture")?;
        self.live.lock().graphs.push(graph);
        Ok(graph)
    }

    calls_on_handles! {
        is_non_blocking(stream: RawStream) -> bool;
        query_stream(stream: RawStream) -> bool;
        synchronize_stream(stream: RawStream) -> ();
        record_event(event: RawEvent, stream: RawStream) -> ();
        wait_event(stream: RawStream, event: RawEvent) -> ();
        query_event(event: RawEvent) -> bool;
        synchronize_event(event: RawEvent) -> ();
        launch_graph(stream: RawStream, graph: RawGraph) -> ();
    }

    destructors! {
        destroy_stream(RawStream) in streams;
        destroy_event(RawEvent) in events;
        destroy_graph(RawGraph) in graphs;
    }

    pub(crate) fn copy(&self, stream: RawStream, dst: Block, src: Block) -> Result<()> {
        assert_eq!(dst.len(), src.len());
        // SAFETY: a block lies within an allocation that outlives the work.
        unsafe { self.backend().copy(stream, dst.start(), src.start(), src.len()) }.context("copy")
    }

    pub(crate) fn copy_2d(
        &self,
        stream: RawStream,
        dst: Block,
        src: Block,
        rows: PitchedRows,
    ) -> Result<()> {
        assert!(rows.count * rows.dst_pitch <= dst.len());
        assert!(rows.count * rows.src_pitch <= src.len());
        // SAFETY: as for a copy, and the rows lie within their blocks.
        unsafe { self.backend().copy_2d(stream, dst.start(), src.start(), rows) }.context("copy_2d")
    }

    pub(crate) fn fill(&self, stream: RawStream, dst: Block, pattern: Pattern) -> Result<()> {
        assert!(dst.start().address.is_multiple_of(pattern.width() as u64));
        let count = dst.len() / pattern.width();
        // SAFETY: as for a copy, and the block is aligned.
        unsafe { self.backend().fill(stream, dst.start(), pattern, count) }.context("fill")
    }

    /// New device memory that holds `contents` by the time that this returns.
    pub(crate) fn upload(&self, stream: RawStream, contents: &[u8]) -> Result<Block> {
        let block = self.on_device(stream.device, contents.len())?;
        self.copy(stream, block, self.pinned(stream.device, contents)?)?;
        self.synchronize_stream(stream)?;
        Ok(block)
    }

    pub(crate) fn download(&self, stream: RawStream, block: Block) -> Result<Vec<u8>> {
        let host = self.pinned(stream.device, &vec![0; block.len()])?;
        self.copy(stream, host, block)?;
        self.synchronize_stream(stream)?;
        Ok(host.read())
    }

    /// Waits for all work, and then destroys everything. No block may be used afterwards.
    pub(crate) fn release(&self) -> Result<()> {
        let Live { memory, streams, events, graphs } = std::mem::take(&mut *self.live.lock());
        for &stream in &streams {
            self.synchronize_stream(stream)?;
            ensure!(
                self.query_stream(stream)?,
                "query_stream says not done after synchronize_stream"
            );
        }
        let backend = self.backend();
        // SAFETY: each is live and listed once, and all work has ended.
        unsafe {
            graphs.into_iter().try_for_each(|graph| backend.destroy_graph(graph))?;
            events.into_iter().try_for_each(|event| backend.destroy_event(event))?;
            streams.into_iter().try_for_each(|stream| backend.destroy_stream(stream))?;
            memory.into_iter().try_for_each(|start| backend.free(start))?;
        }
        Ok(())
    }
}
