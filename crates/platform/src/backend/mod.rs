//! The interface that a kind of device implements.

mod types;

use std::fmt::Debug;

pub use types::{
    AccessMode, DeviceKind, Footprint, HostKernel, KernelBackend, MemoryKind, Pattern, PitchedRows,
    Pointer, RawEvent, RawFunction, RawGraph, RawModule, RawStream,
};

use crate::{DeviceInfo, DriverVersion, Error, LaunchConfig, MemoryInfo, Result};

/// The alignment of every allocation that a backend returns.
pub const ALIGNMENT: usize = 256;

/// A driver: memory, streams, events, and work on those streams.
///
/// Any thread may call any method. Each binds the device that it needs and leaves the thread's
/// current device as it found it. Device numbers are below [`device_count`](Self::device_count).
///
/// # Safety
/// The layers above are sound only if the implementation keeps these rules.
/// - An allocation is [`ALIGNMENT`]-aligned, and overlaps no other until it is freed. Pinned
///   memory can be read and written by the host at the address returned.
/// - A stream runs its work in order, and the work touches only the memory that it names.
/// - An event stands for all work put on the stream before its latest record. A wait refers to
///   the record that is latest when the wait is called. An event never recorded is complete.
/// - When a synchronize returns `Ok`, or a query returns true, that work is done and its writes
///   are visible to the host.
/// - With [`KernelBackend::Cpu`], the host can address device memory too. Memory that the host
///   can address holds initialised bytes, whatever their values.
/// - Destroying a stream, an event or a graph does not disturb work that was already submitted.
///
/// The caller of an `unsafe` method passes live handles and pointers of this instance, and sizes
/// that are not zero. It keeps the memory alive, and free of conflicting use, until the work ends.
#[allow(clippy::missing_safety_doc, reason = "one contract, above, covers every method")]
pub unsafe trait Backend: Debug + Send + Sync + 'static {
    /// A short name, such as `cuda`. Places are printed with it.
    fn name(&self) -> &str;

    /// Which kind of place its devices are.
    fn device_kind(&self) -> DeviceKind;

    /// Which kernels its devices run.
    fn kernel_backend(&self) -> KernelBackend;

    /// How many devices there are, or why there are none. It is asked once.
    fn device_count(&self) -> Result<usize>;

    /// The driver's version.
    fn driver_version(&self) -> Result<DriverVersion> {
        Ok(DriverVersion::default())
    }

    /// Describes a device.
    fn device_info(&self, device: usize) -> Result<DeviceInfo>;

    /// A device's free and total memory.
    fn memory_info(&self, device: usize) -> Result<MemoryInfo>;

    /// Whether `device` can reach the memory of `peer` directly. Copies work either way.
    fn can_access_peer(&self, _device: usize, _peer: usize) -> Result<bool> {
        Ok(false)
    }

    /// Fails if the device is known to be unusable. It is called often, so it must be cheap.
    fn check_usable(&self, _device: usize) -> Result<()> {
        Ok(())
    }

    /// Makes `device` the thread's current one, and returns what [`leave`](Self::leave) needs to
    /// undo that. `None` means that there is nothing to undo.
    fn enter(&self, _device: usize) -> Result<Option<usize>> {
        Ok(None)
    }

    /// Restores the current device from a value that [`enter`](Self::enter) gave this thread.
    unsafe fn leave(&self, _previous: usize) {}

    /// Allocates memory with unspecified contents. `None` means that there is not enough.
    fn allocate(&self, device: usize, kind: MemoryKind, bytes: usize) -> Result<Option<Pointer>>;

    /// Frees an allocation that no unfinished work uses.
    unsafe fn free(&self, pointer: Pointer) -> Result<()>;

    /// Creates a stream that has no implicit order with any other.
    fn create_stream(&self, device: usize) -> Result<RawStream>;

    /// Destroys a stream.
    unsafe fn destroy_stream(&self, stream: RawStream) -> Result<()>;

    /// Whether the stream runs independently of the driver's default stream, if there is one.
    unsafe fn is_non_blocking(&self, _stream: RawStream) -> Result<bool> {
        Ok(true)
    }

    /// Whether the stream is recording a graph, and runs nothing. It is asked before each use of a
    /// stream that another library made.
    unsafe fn is_capturing(&self, _stream: RawStream) -> Result<bool> {
        Ok(false)
    }

    /// For a handle that names a different stream on each thread: a stream that any thread can
    /// name, and whose work is in order with the work of all of those.
    fn stand_in_for(&self, _stream: RawStream) -> Option<RawStream> {
        None
    }

    /// Whether all work on the stream is done.
    unsafe fn query_stream(&self, stream: RawStream) -> Result<bool>;

    /// Blocks until all work on the stream is done.
    unsafe fn synchronize_stream(&self, stream: RawStream) -> Result<()>;

    /// Makes later work on the stream wait for all work so far on its device, even on another
    /// library's streams. It may block until that work is done.
    ///
    /// It fails while any stream of the device is capturing, and may spoil a capture that was not
    /// begun through this instance.
    unsafe fn wait_for_device(&self, _stream: RawStream) -> Result<()> {
        Err(lacks(self.name(), "waiting for a whole device"))
    }

    /// Creates an event that keeps no time.
    fn create_event(&self, device: usize) -> Result<RawEvent>;

    /// Destroys an event.
    unsafe fn destroy_event(&self, event: RawEvent) -> Result<()>;

    /// Records an event on a stream of the same device.
    unsafe fn record_event(&self, event: RawEvent, stream: RawStream) -> Result<()>;

    /// Makes later work on the stream wait for an event of any device of this instance.
    unsafe fn wait_event(&self, stream: RawStream, event: RawEvent) -> Result<()>;

    /// Whether the event is complete.
    unsafe fn query_event(&self, event: RawEvent) -> Result<bool>;

    /// Blocks until the event is complete.
    unsafe fn synchronize_event(&self, event: RawEvent) -> Result<()>;

    /// Copies between ranges that do not overlap. At least one is in the memory of the stream's
    /// device; the other is pinned, or on any device of this instance.
    unsafe fn copy(
        &self,
        stream: RawStream,
        dst: Pointer,
        src: Pointer,
        bytes: usize,
    ) -> Result<()>;

    /// Copies rows between pinned memory and that of the stream's device, either way. It touches
    /// nothing between the rows. Unless a backend has a better way, each row is one copy.
    unsafe fn copy_2d(
        &self,
        stream: RawStream,
        dst: Pointer,
        src: Pointer,
        rows: PitchedRows,
    ) -> Result<()> {
        // SAFETY: the caller vouches for the rows.
        unsafe { copy_each_row(self, stream, dst, src, rows) }
    }

    /// Writes `count` copies of `pattern` to aligned memory of the stream's device.
    unsafe fn fill(
        &self,
        stream: RawStream,
        dst: Pointer,
        pattern: Pattern,
        count: usize,
    ) -> Result<()>;

    /// Loads a kernel image, which must be well formed. It stays loaded as long as the backend.
    unsafe fn load_module(&self, _device: usize, _image: &[u8]) -> Result<RawModule> {
        Err(lacks(self.name(), "loading a kernel image"))
    }

    /// Finds a kernel in a loaded image.
    unsafe fn find_function(&self, _module: RawModule, _name: &str) -> Result<RawFunction> {
        Err(lacks(self.name(), "finding a kernel"))
    }

    /// Launches a kernel. `arguments` holds its parameters, laid out as a C struct.
    unsafe fn launch(
        &self,
        _stream: RawStream,
        _function: RawFunction,
        _config: LaunchConfig,
        _arguments: &[u8],
    ) -> Result<()> {
        Err(lacks(self.name(), "launching a kernel"))
    }

    /// Runs a Rust function in stream order. See [`KernelBackend::Cpu`].
    unsafe fn launch_host(&self, _stream: RawStream, _kernel: HostKernel) -> Result<()> {
        Err(lacks(self.name(), "launching a host kernel"))
    }

    /// Whether the four graph methods work. Without them, Scull records the work itself.
    fn has_graphs(&self) -> bool {
        false
    }

    /// From here on, the stream records its work and runs none. Other streams are not affected.
    unsafe fn begin_capture(&self, _stream: RawStream) -> Result<()> {
        Err(lacks(self.name(), "capturing a graph"))
    }

    /// Ends a capture. The stream is an ordinary one again, even if this fails.
    unsafe fn end_capture(&self, _stream: RawStream) -> Result<RawGraph> {
        Err(lacks(self.name(), "capturing a graph"))
    }

    /// Runs captured work on a stream of the same device.
    unsafe fn launch_graph(&self, _stream: RawStream, _graph: RawGraph) -> Result<()> {
        Err(lacks(self.name(), "launching a graph"))
    }

    /// Destroys a graph.
    unsafe fn destroy_graph(&self, _graph: RawGraph) -> Result<()> {
        Ok(())
    }
}

/// # Safety
/// That of [`Backend::copy_2d`].
pub(crate) unsafe fn copy_each_row(
    backend: &(impl Backend + ?Sized),
    stream: RawStream,
    dst: Pointer,
    src: Pointer,
    rows: PitchedRows,
) -> Result<()> {
    (0..rows.count).try_for_each(|row| {
        let [dst, src] = [(dst, rows.dst_pitch), (src, rows.src_pitch)].map(|(first, pitch)| {
            Pointer { address: first.address + (row * pitch) as u64, ..first }
        });
        // SAFETY: the caller vouches for each row.
        unsafe { backend.copy(stream, dst, src, rows.bytes) }
    })
}

pub(crate) fn lacks(backend: &str, op: &'static str) -> Error {
    Error::unsupported(op, format_args!("the {backend} backend does not provide it"))
}
