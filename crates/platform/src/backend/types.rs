//! The plain values that cross the [`Backend`](super::Backend) boundary.

use std::fmt;
use std::sync::Arc;

/// Which kind of [`Place`](crate::Place) a backend's devices are.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DeviceKind {
    /// [`Gpu`](crate::Gpu) places.
    Gpu,
    /// [`Xpu`](crate::Xpu) places.
    Xpu,
    /// [`Custom`](crate::Custom) places.
    Custom,
}

/// Which kernels a device runs. It is the backend part of a kernel's key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum KernelBackend {
    /// Rust functions over host memory. A device with this value implements
    /// [`launch_host`](super::Backend::launch_host).
    Cpu,
    /// CUDA kernels.
    Cuda,
    /// HIP kernels.
    Hip,
    /// The kernels of another backend, by its name.
    Custom(&'static str),
}

impl fmt::Display for KernelBackend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cpu => "cpu",
            Self::Cuda => "cuda",
            Self::Hip => "hip",
            Self::Custom(name) => name,
        })
    }
}

macro_rules! raw_handles {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        pub struct $name {
            /// The number of the device that it belongs to.
            pub device: usize,
            /// The backend's own handle.
            pub handle: usize,
        }
    )*};
}

raw_handles! {
    /// A backend's stream. With CUDA, the handle is a `CUstream`, and with HIP a `hipStream_t`.
    RawStream;
    /// A backend's event. With CUDA, the handle is a `CUevent`. With HIP it is not a `hipEvent_t`.
    RawEvent;
    /// A kernel image loaded on a device.
    RawModule;
    /// A kernel of a loaded image. With CUDA, the handle is a `CUfunction`.
    RawFunction;
    /// Captured work that is ready to launch. With CUDA, the handle is a `CUgraphExec`.
    RawGraph;
}

/// Which of a device's two memories is meant.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum MemoryKind {
    /// The device's own.
    Device,
    /// Page-locked host memory. Every device of the backend, and its kernels, can reach it at
    /// the host's address.
    Pinned,
}

/// An address in memory that a backend allocated.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Pointer {
    /// The device that it was allocated through.
    pub device: usize,
    /// Device or pinned memory.
    pub kind: MemoryKind,
    /// The address.
    pub address: u64,
}

impl Pointer {
    /// The address `bytes` further on.
    #[must_use]
    pub fn offset(self, bytes: usize) -> Self {
        Self { address: self.address.wrapping_add(bytes as u64), ..self }
    }
}

/// A value that a fill repeats.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pattern {
    /// One byte.
    U8(u8),
    /// Two bytes.
    U16(u16),
    /// Four bytes.
    U32(u32),
}

impl Pattern {
    /// Its size in bytes, which is also the alignment that it needs.
    pub fn width(self) -> usize {
        match self {
            Self::U8(_) => 1,
            Self::U16(_) => 2,
            Self::U32(_) => 4,
        }
    }
}

/// What a piece of work does with a range of memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum AccessMode {
    /// Reads it.
    Read,
    /// Replaces all of it, and does not depend on what it held.
    Write,
    /// Reads it, and may change any part of it.
    Update,
}

/// A range of memory that a [`HostKernel`] touches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Footprint {
    /// Where it starts.
    pub start: Pointer,
    /// Its length, which is not zero.
    pub bytes: usize,
    /// What is done with it.
    pub mode: AccessMode,
}

impl Footprint {
    /// `bytes` bytes from `start` on.
    pub const fn new(start: Pointer, bytes: usize, mode: AccessMode) -> Self {
        Self { start, bytes, mode }
    }
}

/// A Rust function to run in stream order, on a device whose memory the host can address.
#[derive(Clone)]
pub struct HostKernel {
    name: &'static str,
    footprint: Arc<[Footprint]>,
    body: Arc<dyn Fn() + Send + Sync>,
}

impl HostKernel {
    /// A kernel whose `body` touches the memory in `footprint`.
    pub fn new(
        name: &'static str,
        footprint: impl IntoIterator<Item = Footprint>,
        body: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        Self { name, footprint: footprint.into_iter().collect(), body: Arc::new(body) }
    }

    /// The name of the op.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The memory that it touches.
    pub fn footprint(&self) -> &[Footprint] {
        &self.footprint
    }

    /// Runs the body.
    ///
    /// # Safety
    /// The memory in the footprint is live, and nothing else is using it in a way that conflicts.
    pub unsafe fn run(&self) {
        (self.body)();
    }
}

impl fmt::Debug for HostKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HostKernel").field("name", &self.name).finish_non_exhaustive()
    }
}

/// The sizes of a 2D copy: rows of bytes that lie evenly apart on each side.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PitchedRows {
    /// The number of rows.
    pub count: usize,
    /// The size of each.
    pub bytes: usize,
    /// The bytes from the start of one row to that of the next, in the destination. It is at least
    /// the size of a row.
    pub dst_pitch: usize,
    /// The same in the source.
    pub src_pitch: usize,
}
