//! What CUDA and HIP share: one backend over a [`Driver`], with static dispatch.

mod backend;
mod card;
pub(crate) mod status;

use std::ffi::c_void;

pub(crate) use self::backend::DriverBackend;
use crate::backend::{KernelBackend, MemoryKind, Pattern, PitchedRows, Pointer, lacks};
use crate::{DeviceInfo, DriverVersion, LaunchConfig, Result};

/// A driver's stream, event, function or graph.
pub(crate) type Handle = *mut c_void;

/// What a thread has current: a context with CUDA, and a device's number with HIP.
pub(crate) type Binding = usize;

/// A vendor's calls. From `memory_info` on, each runs with the right device current.
///
/// # Safety
/// A method keeps the rules of the [`Backend`](crate::backend::Backend) method that it serves, and
/// its caller keeps that method's contract.
pub(crate) unsafe trait Driver: Sized + Send + Sync + 'static {
    /// What is kept for each device.
    type Device: Send + Sync;

    const NAME: &str;
    const KERNELS: KernelBackend;
    const HAS_GRAPHS: bool = false;
    const OUT_OF_MEMORY: u32;
    const NOT_READY: u32;
    const STREAM_NON_BLOCKING: u32;
    /// The default stream that all threads share.
    const LEGACY_STREAM: usize;
    /// The calling thread's default stream. It waits for the legacy one, which waits for it.
    const PER_THREAD_STREAM: usize = 2;

    /// Why the library could not be loaded, if it could not.
    fn load_failure() -> Option<&'static str>;
    fn start() -> Result<(Self, Vec<Self::Device>)>;
    /// Whether this code leaves the device unusable.
    fn is_sticky(code: u32) -> bool;
    /// Takes charge of the failure that a call has just returned, and gives its name.
    fn claim_failure(code: u32) -> Option<String>;

    fn version() -> Result<DriverVersion>;
    fn info(device: &Self::Device) -> Result<DeviceInfo>;
    fn can_access(device: &Self::Device, peer: &Self::Device) -> Result<bool>;
    fn binding(device: &Self::Device) -> Result<Binding>;
    fn current() -> Result<Binding>;
    unsafe fn set_current(binding: Binding) -> Result<()>;

    unsafe fn memory_info(free: &mut usize, total: &mut usize) -> Result<()>;
    unsafe fn enable_peer_access(peer: Binding) -> Result<()>;
    fn allocate(kind: MemoryKind, bytes: usize) -> Result<u64>;
    unsafe fn free(pointer: Pointer) -> Result<()>;

    unsafe fn create_stream(stream: &mut Handle) -> Result<()>;
    unsafe fn destroy_stream(stream: Handle) -> Result<()>;
    unsafe fn stream_flags(stream: Handle, flags: &mut u32) -> Result<()>;
    /// Stores zero if the stream is not capturing.
    unsafe fn capture_status(stream: Handle, status: &mut u32) -> Result<()>;
    unsafe fn query_stream(stream: Handle) -> Result<bool>;
    unsafe fn synchronize_stream(stream: Handle) -> Result<()>;
    unsafe fn wait_for_device(stream: Handle) -> Result<()>;

    unsafe fn create_event(event: &mut Handle) -> Result<()>;
    unsafe fn destroy_event(event: Handle) -> Result<()>;
    unsafe fn record_event(event: Handle, stream: Handle) -> Result<()>;
    unsafe fn wait_event(stream: Handle, event: Handle) -> Result<()>;
    unsafe fn query_event(event: Handle) -> Result<bool>;
    unsafe fn synchronize_event(event: Handle) -> Result<()>;

    /// A copy that involves no other device.
    unsafe fn copy(stream: Handle, dst: Pointer, src: Pointer, bytes: usize) -> Result<()>;
    /// Neither pitch is above `i32::MAX`.
    unsafe fn copy_2d(stream: Handle, dst: Pointer, src: Pointer, rows: PitchedRows) -> Result<()>;
    unsafe fn copy_peer(
        stream: Handle,
        dst: (u64, Binding),
        src: (u64, Binding),
        bytes: usize,
    ) -> Result<()>;
    unsafe fn fill(stream: Handle, dst: u64, pattern: Pattern, count: usize) -> Result<()>;

    unsafe fn load_module(&self, _image: &[u8]) -> Result<usize> {
        Err(lacks(Self::NAME, "loading a kernel image"))
    }

    unsafe fn find_function(&self, _module: usize, _name: &str) -> Result<usize> {
        Err(lacks(Self::NAME, "finding a kernel"))
    }

    unsafe fn launch(_stream: Handle, _kernel: Handle, _: LaunchConfig, _: &[u8]) -> Result<()> {
        Err(lacks(Self::NAME, "launching a kernel"))
    }

    unsafe fn begin_capture(_stream: Handle) -> Result<()> {
        Err(lacks(Self::NAME, "capturing a graph"))
    }

    unsafe fn end_capture(_stream: Handle, _graph: &mut Handle) -> Result<()> {
        Err(lacks(Self::NAME, "capturing a graph"))
    }

    unsafe fn launch_graph(_stream: Handle, _graph: Handle) -> Result<()> {
        Err(lacks(Self::NAME, "launching a graph"))
    }

    unsafe fn destroy_graph(_graph: Handle) -> Result<()> {
        Ok(())
    }
}

/// Defines methods of [`Driver`] that are one unsafe call each.
macro_rules! single_calls {
    ($($name:ident($($argument:ident: $type:ty),*) $(-> $output:ty)? = $call:expr;)*) => {$(
        #[inline]
        #[allow(unused_parens, reason = "the output is `()` where none is given")]
        unsafe fn $name($($argument: $type),*) -> $crate::Result<($($output)?)> {
            // SAFETY: the arguments are valid by the trait's contract with its caller.
            unsafe { $call }
        }
    )*};
}
pub(crate) use single_calls;
