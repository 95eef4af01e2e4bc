//! An engine that has a stream and memory of its own, and calls the backend with no ordering.
//!
//! Its frees wait for the whole GPU, so its tests run there alone.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use anyhow::{Context, Result};
use scull_memory::{Buffer, ForeignMemory, Stream};
use scull_platform::backend::{MemoryKind, Pattern, Pointer, RawStream};
use scull_platform::{Device, Place};

use super::kernels::delay;

pub const LEN: usize = 64;

pub struct Engine {
    device: Device,
    pub stream: RawStream,
    /// Room for [`LEN`] words, aligned only for those.
    pub words: u64,
    memory: [Pointer; 2],
    has_stream: bool,
}

impl Engine {
    pub fn new(device: &Device) -> Result<Self> {
        let mut engine = Self::on(device, device.backend().create_stream(0)?.handle)?;
        engine.has_stream = true;
        Ok(engine)
    }

    /// An engine on one of the driver's default streams.
    pub fn on(device: &Device, handle: usize) -> Result<Self> {
        let allocate = |kind| device.backend().allocate(0, kind, 4 + 4 * LEN)?.context("no memory");
        let memory = [allocate(MemoryKind::Device)?, allocate(MemoryKind::Pinned)?];
        let (stream, words) = (RawStream { device: 0, handle }, memory[0].address + 4);
        Ok(Self { device: device.clone(), stream, words, memory, has_stream: false })
    }

    pub fn wrap_stream(&self) -> Result<Stream> {
        // SAFETY: each test ends its use of the stream before the engine destroys it.
        Ok(unsafe { Stream::from_raw(&self.device, self.stream.handle) }?)
    }

    pub fn wrap(&self, terms: impl FnOnce(ForeignMemory) -> ForeignMemory) -> Result<Buffer<u32>> {
        let memory = terms(ForeignMemory::new(self.words));
        // SAFETY: the engine uses the words only on its stream, and outlives the work on them.
        Ok(unsafe { Buffer::from_raw(&Place::from(&self.device), memory, LEN) }?)
    }

    /// Makes the engine's later work late.
    pub fn dawdle(&self) -> Result<()> {
        Ok(delay(&self.wrap_stream()?, Duration::from_millis(30))?)
    }

    fn on_device(&self, address: u64) -> Pointer {
        Pointer { address, ..self.memory[0] }
    }

    pub fn fill(&self, address: u64, value: u32) -> Result<()> {
        let (to, value) = (self.on_device(address), Pattern::U32(value));
        // SAFETY: tests pass the address of `LEN` words that the engine may write.
        Ok(unsafe { self.device.backend().fill(self.stream, to, value, LEN) }?)
    }

    pub fn read(&self, address: u64) -> Result<Vec<u32>> {
        let (backend, host) = (self.device.backend(), self.memory[1]);
        // SAFETY: tests pass the address of `LEN` words, and the host looks after the copy.
        unsafe {
            backend.copy(self.stream, host, self.on_device(address), 4 * LEN)?;
            backend.synchronize_stream(self.stream)?;
            Ok(std::slice::from_raw_parts(host.address as *const u32, LEN).to_vec())
        }
    }

    pub fn destroy_stream(&mut self) -> Result<()> {
        assert!(std::mem::take(&mut self.has_stream));
        // SAFETY: the engine made it, and uses it no more.
        Ok(unsafe { self.device.backend().destroy_stream(self.stream) }?)
    }

    /// Frees everything. The work on its memory must be done.
    pub fn finish(mut self) -> Result<()> {
        if self.has_stream {
            self.destroy_stream()?;
        }
        // SAFETY: the engine allocated them, and they are idle.
        Ok(self
            .memory
            .iter()
            .try_for_each(|&block| unsafe { self.device.backend().free(block) })?)
    }
}

/// Counts the drops of the owners that it makes.
#[derive(Default)]
pub struct Drops(Arc<AtomicUsize>);

pub struct Counted(Arc<AtomicUsize>);

impl Drops {
    pub fn owner(&self) -> Counted {
        Counted(Arc::clone(&self.0))
    }

    pub fn count(&self) -> usize {
        self.0.load(SeqCst)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.fetch_add(1, SeqCst);
    }
}
