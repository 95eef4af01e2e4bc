//! NVIDIA's driver. Every use of cust and of the driver is in this module.

mod device;
mod launch;
mod status;

use std::ptr;
use std::sync::Arc;

use cust::CudaApiVersion;
use cust::module::Module;
use parking_lot::Mutex;
use scull_cuda_shim::driver;

use self::device::CudaDevice;
use self::status::{call, through_cust};
use crate::backend::{KernelBackend, MemoryKind, Pattern, PitchedRows, Pointer};
use crate::driver::{Binding, Driver, Handle, single_calls};
use crate::{DeviceInfo, DriverVersion, Error, LaunchConfig, Result};

const EVENT_NO_TIMING: u32 = cust::sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32;
const PINNED_FOR_ALL: u32 =
    cust::sys::CU_MEMHOSTALLOC_PORTABLE | cust::sys::CU_MEMHOSTALLOC_DEVICEMAP;
/// The other modes would make allocations fail, on this thread or all, while a capture lasts.
const CAPTURE_RELAXED: u32 = cust::sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED as u32;
const NOT_CAPTURING: u32 = cust::sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE as u32;
const CALL_REQUIRES_NEWER_DRIVER: u32 = 36;
const NOT_SUPPORTED: u32 = 801;

#[derive(Default)]
pub(crate) struct Cuda {
    /// Never locked across a driver call: loading a kernel can wait for its device.
    modules: Mutex<Vec<Arc<Module>>>,
}

fn pitched(first: Pointer, pitch: usize) -> driver::PitchedMemory {
    use cust::sys::CUmemorytype::{CU_MEMORYTYPE_DEVICE, CU_MEMORYTYPE_HOST};
    let (kind, host, device) = match first.kind {
        MemoryKind::Pinned => (CU_MEMORYTYPE_HOST, first.address, 0),
        MemoryKind::Device => (CU_MEMORYTYPE_DEVICE, 0, first.address),
    };
    let (origin, array) = ([0, 0], ptr::null_mut());
    driver::PitchedMemory { origin, kind: kind as u32, host: host as _, device, array, pitch }
}

/// Makes calls that would otherwise fail, and spoil an engine's capture, while one is under way.
fn despite_captures<T>(calls: impl FnOnce() -> Result<T>) -> Result<T> {
    let mut mode = CAPTURE_RELAXED;
    // SAFETY: the pointer is to a local.
    unsafe { call!(cuThreadExchangeStreamCaptureMode(&mut mode)) }?;
    let outcome = calls();
    // SAFETY: the same. It cannot fail with the mode that it has just given.
    unsafe { driver::cuThreadExchangeStreamCaptureMode(&mut mode) };
    outcome
}

// SAFETY: these are the driver's documented rules for streams, events and memory.
unsafe impl Driver for Cuda {
    type Device = CudaDevice;

    const NAME: &str = "cuda";
    const KERNELS: KernelBackend = KernelBackend::Cuda;
    const HAS_GRAPHS: bool = true;
    const OUT_OF_MEMORY: u32 = 2;
    const NOT_READY: u32 = 600;
    const STREAM_NON_BLOCKING: u32 = cust::sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
    const LEGACY_STREAM: usize = 1;

    fn load_failure() -> Option<&'static str> {
        scull_cuda_shim::LIBRARY.load_failure()
    }

    fn start() -> Result<(Self, Vec<CudaDevice>)> {
        Ok((Self::default(), CudaDevice::find_all()?))
    }

    fn is_sticky(code: u32) -> bool {
        // The driver does not promise to repeat 214 and 220, uncorrectable errors of memory and of
        // NVLink. But nothing says which data they spoilt, so no later result can be trusted.
        matches!(code, 214 | 220 | 226 | 700 | 702 | 710 | 714..=719 | 721 | 810 | 911)
    }

    fn claim_failure(code: u32) -> Option<String> {
        status::name_of(code)
    }

    fn version() -> Result<DriverVersion> {
        let version = through_cust("cuDriverGetVersion", CudaApiVersion::get)?;
        Ok(DriverVersion::new(version.major().unsigned_abs(), version.minor().unsigned_abs()))
    }

    fn info(device: &CudaDevice) -> Result<DeviceInfo> {
        device.info()
    }

    fn can_access(device: &CudaDevice, peer: &CudaDevice) -> Result<bool> {
        device.can_access(peer)
    }

    #[inline]
    fn binding(device: &CudaDevice) -> Result<Binding> {
        device.context()
    }

    #[inline]
    fn current() -> Result<Binding> {
        let mut context = ptr::null_mut();
        // SAFETY: the pointer is to a local.
        unsafe { call!(cuCtxGetCurrent(&mut context)) }?;
        Ok(context as Binding)
    }

    fn allocate(kind: MemoryKind, bytes: usize) -> Result<u64> {
        let (mut on_device, mut on_host) = (0, ptr::null_mut());
        // SAFETY: the pointers are to locals.
        despite_captures(|| unsafe {
            match kind {
                MemoryKind::Device => call!(cuMemAlloc_v2(&mut on_device, bytes)),
                MemoryKind::Pinned => call!(cuMemHostAlloc(&mut on_host, bytes, PINNED_FOR_ALL)),
            }
        })?;
        Ok(if kind == MemoryKind::Device { on_device } else { on_host as u64 })
    }

    single_calls! {
        set_current(context: Binding) = call!(cuCtxSetCurrent(context as _));
        memory_info(free: &mut usize, total: &mut usize) = call!(cuMemGetInfo_v2(free, total));
        enable_peer_access(peer: Binding) = call!(cuCtxEnablePeerAccess(peer as _, 0));
        free(pointer: Pointer) = despite_captures(|| match pointer.kind {
            MemoryKind::Device => call!(cuMemFree_v2(pointer.address)),
            MemoryKind::Pinned => call!(cuMemFreeHost(pointer.address as _)),
        });

        create_stream(new: &mut Handle) = call!(cuStreamCreate(new, Self::STREAM_NON_BLOCKING));
        destroy_stream(stream: Handle) = call!(cuStreamDestroy_v2(stream));
        stream_flags(stream: Handle, flags: &mut u32) = call!(cuStreamGetFlags(stream, flags));
        capture_status(stream: Handle, status: &mut u32) =
            call!(cuStreamIsCapturing(stream, status));
        query_stream(stream: Handle) -> bool =
            despite_captures(|| call!(ready cuStreamQuery(stream)));
        synchronize_stream(stream: Handle) =
            despite_captures(|| call!(cuStreamSynchronize(stream)));

        create_event(new: &mut Handle) = call!(cuEventCreate(new, EVENT_NO_TIMING));
        destroy_event(event: Handle) = call!(cuEventDestroy_v2(event));
        record_event(event: Handle, stream: Handle) = call!(cuEventRecord(event, stream));
        wait_event(stream: Handle, event: Handle) = call!(cuStreamWaitEvent(stream, event, 0));
        query_event(event: Handle) -> bool =
            despite_captures(|| call!(ready cuEventQuery(event)));
        synchronize_event(event: Handle) =
            despite_captures(|| call!(cuEventSynchronize(event)));

        copy(stream: Handle, dst: Pointer, src: Pointer, bytes: usize) = {
            let (to, from) = (dst.address, src.address);
            match (dst.kind, src.kind) {
                (MemoryKind::Pinned, _) => call!(cuMemcpyDtoHAsync_v2(to as _, from, bytes, stream)),
                (_, MemoryKind::Pinned) => call!(cuMemcpyHtoDAsync_v2(to, from as _, bytes, stream)),
                _ => call!(cuMemcpyDtoDAsync_v2(to, from, bytes, stream)),
            }
        };
        copy_2d(stream: Handle, dst: Pointer, src: Pointer, rows: PitchedRows) = {
            let (src, dst) = (pitched(src, rows.src_pitch), pitched(dst, rows.dst_pitch));
            let copy = driver::Copy2d { src, dst, row_bytes: rows.bytes, rows: rows.count };
            call!(cuMemcpy2DAsync_v2(&copy, stream))
        };
        fill(stream: Handle, dst: u64, pattern: Pattern, count: usize) = match pattern {
            Pattern::U8(value) => call!(cuMemsetD8Async(dst, value, count, stream)),
            Pattern::U16(value) => call!(cuMemsetD16Async(dst, value, count, stream)),
            Pattern::U32(value) => call!(cuMemsetD32Async(dst, value, count, stream)),
        };

        launch(stream: Handle, kernel: Handle, config: LaunchConfig, arguments: &[u8]) =
            launch::launch(stream, kernel, config, arguments);
        begin_capture(stream: Handle) = call!(cuStreamBeginCapture_v2(stream, CAPTURE_RELAXED));
        launch_graph(stream: Handle, graph: Handle) = call!(cuGraphLaunch(graph, stream));
        // The driver frees it once its launches have ended.
        destroy_graph(graph: Handle) = call!(cuGraphExecDestroy(graph));
    }

    unsafe fn wait_for_device(stream: Handle) -> Result<()> {
        let (context, mut event) = (Self::current()?, ptr::null_mut());
        // SAFETY: the stream is live, and the event is of the current context.
        unsafe {
            Self::create_event(&mut event)?;
            let waited = match call!(cuCtxRecordEvent(context as _, event)) {
                Err(Error::Driver { code: CALL_REQUIRES_NEWER_DRIVER | NOT_SUPPORTED, .. }) => {
                    call!(cuCtxSynchronize())
                }
                recorded => recorded.and_then(|()| Self::wait_event(stream, event)),
            };
            waited.and(Self::destroy_event(event))
        }
    }

    unsafe fn copy_peer(
        stream: Handle,
        (to, to_context): (u64, Binding),
        (from, from_context): (u64, Binding),
        bytes: usize,
    ) -> Result<()> {
        let mut capture = 0;
        // SAFETY: the stream is live, and each range is valid in the context given with it.
        unsafe {
            call!(cuStreamIsCapturing(stream, &mut capture))?;
            if capture == NOT_CAPTURING {
                call!(cuMemcpyPeerAsync(
                    to,
                    to_context as _,
                    from,
                    from_context as _,
                    bytes,
                    stream
                ))
            } else {
                // A graph cannot hold the peer call, only a copy between unified addresses.
                call!(cuMemcpyAsync(to, from, bytes, stream))
            }
        }
    }

    unsafe fn load_module(&self, image: &[u8]) -> Result<usize> {
        // cust appends the zero byte that PTX needs, so this loads either format.
        let module = despite_captures(|| {
            through_cust("cuModuleLoadDataEx", || Module::from_cubin(image, &[]))
        })?;
        let mut modules = self.modules.lock();
        modules.push(Arc::new(module));
        Ok(modules.len() - 1)
    }

    unsafe fn find_function(&self, module: usize, name: &str) -> Result<usize> {
        let module = Arc::clone(&self.modules.lock()[module]);
        let found =
            despite_captures(|| through_cust("cuModuleGetFunction", || module.get_function(name)))?;
        Ok(found.to_raw() as usize)
    }

    unsafe fn end_capture(stream: Handle, executable: &mut Handle) -> Result<()> {
        let mut template = ptr::null_mut();
        // SAFETY: the stream is capturing. An executable graph does not need its template.
        unsafe {
            call!(cuStreamEndCapture(stream, &mut template))?;
            let instantiated = call!(cuGraphInstantiateWithFlags(executable, template, 0));
            driver::cuGraphDestroy(template);
            instantiated
        }
    }
}
