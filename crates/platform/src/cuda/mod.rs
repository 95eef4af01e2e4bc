//! The CUDA backend. Every use of cust and of the driver is in this module.

mod card;
mod launch;
mod status;

use std::ptr;

use cust::module::Module;
use cust::{CudaApiVersion, CudaFlags};
use dashmap::DashSet;
use parking_lot::Mutex;
use scull_cuda_shim::driver::{self, Handle};

use self::card::Card;
use self::status::{NOT_READY, OUT_OF_MEMORY, call, through_cust, unless};
use crate::backend::{
    Backend, DeviceKind, KernelBackend, MemoryKind, Pattern, Pointer, RawEvent, RawFunction,
    RawGraph, RawModule, RawStream,
};
use crate::{DeviceInfo, DriverVersion, Error, LaunchConfig, MemoryInfo, Result};

const STREAM_NON_BLOCKING: u32 = cust::sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
const EVENT_NO_TIMING: u32 = cust::sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32;
const PINNED_FOR_ALL: u32 =
    cust::sys::CU_MEMHOSTALLOC_PORTABLE | cust::sys::CU_MEMHOSTALLOC_DEVICEMAP;
/// The other modes would make allocations fail, on this thread or all, while a capture lasts.
const CAPTURE_RELAXED: u32 = cust::sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED as u32;
const NOT_CAPTURING: u32 = cust::sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE as u32;

pub(crate) struct Cuda {
    cards: Vec<Card>,
    modules: Mutex<Vec<Module>>,
    /// Pairs (device, peer) for which direct access has been tried.
    peers_tried: DashSet<(usize, usize)>,
}

impl std::fmt::Debug for Cuda {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Cuda")
    }
}

impl Cuda {
    pub(crate) fn open() -> Result<Self> {
        if let Some(reason) = scull_cuda_shim::load_failure() {
            return Err(Error::NoDevice { reason: reason.to_owned() });
        }
        status::watch_for_fork();
        let cards =
            Self::find_cards().map_err(|error| Error::NoDevice { reason: error.to_string() })?;
        Ok(Self { cards, modules: Mutex::default(), peers_tried: DashSet::new() })
    }

    fn find_cards() -> Result<Vec<Card>> {
        if cfg!(feature = "link-driver") {
            // No forwarder shields cust from the codes that it lacks, so meet them here first.
            // SAFETY: it has no preconditions, and may be repeated.
            unsafe { call!(cuInit(0)) }?;
        }
        through_cust("cuInit", || cust::init(CudaFlags::empty()))?;
        let count = through_cust("cuDeviceGetCount", cust::device::Device::num_devices)?;
        (0..count).map(Card::open).collect()
    }

    #[inline]
    fn card(&self, device: usize) -> Result<&Card> {
        self.cards.get(device).ok_or(Error::OutOfRange {
            what: "device number",
            value: device as i128,
            count: self.cards.len(),
        })
    }

    #[inline]
    fn on<T>(&self, device: usize, calls: impl FnOnce() -> Result<T>) -> Result<T> {
        self.card(device)?.bound(calls)
    }

    /// Runs a call that stores a new handle.
    fn create(&self, device: usize, call: impl FnOnce(&mut Handle) -> Result<()>) -> Result<usize> {
        let mut handle = ptr::null_mut();
        self.on(device, || call(&mut handle))?;
        Ok(handle as usize)
    }

    /// Without direct access the driver goes through the host, so a refusal is no error.
    fn try_peer_access(&self, device: usize, peer: usize) -> Result<()> {
        if self.peers_tried.insert((device, peer)) && self.can_access_peer(device, peer)? {
            let context = self.card(peer)?.context()?;
            // SAFETY: the peer's context is retained.
            let outcome = self.on(device, || unsafe { call!(cuCtxEnablePeerAccess(context, 0)) });
            tracing::debug!(device, peer, ?outcome, "asked for peer access");
        }
        Ok(())
    }
}

// SAFETY: these are the driver's documented rules for streams, events and memory. In each block
// below, the handles and ranges are valid by the trait's contract with its caller.
unsafe impl Backend for Cuda {
    fn name(&self) -> &str {
        "cuda"
    }

    fn device_kind(&self) -> DeviceKind {
        DeviceKind::Gpu
    }

    fn kernel_backend(&self) -> KernelBackend {
        KernelBackend::Cuda
    }

    fn device_count(&self) -> Result<usize> {
        Ok(self.cards.len())
    }

    fn driver_version(&self) -> Result<DriverVersion> {
        let version = through_cust("cuDriverGetVersion", CudaApiVersion::get)?;
        Ok(DriverVersion::new(version.major().unsigned_abs(), version.minor().unsigned_abs()))
    }

    fn device_info(&self, device: usize) -> Result<DeviceInfo> {
        self.card(device)?.info()
    }

    fn memory_info(&self, device: usize) -> Result<MemoryInfo> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: the pointers are to locals.
        self.on(device, || unsafe { call!(cuMemGetInfo_v2(&mut free, &mut total)) })?;
        Ok(MemoryInfo { free, total })
    }

    fn can_access_peer(&self, device: usize, peer: usize) -> Result<bool> {
        self.card(device)?.can_access(self.card(peer)?)
    }

    fn check_usable(&self, device: usize) -> Result<()> {
        self.card(device)?.check_usable()
    }

    fn enter(&self, device: usize) -> Result<Option<usize>> {
        Ok(self.card(device)?.enter()?.map(|previous| previous as usize))
    }

    unsafe fn leave(&self, previous: usize) {
        // SAFETY: the caller had it from `enter`.
        unsafe { card::restore(previous as Handle) };
    }

    fn allocate(&self, device: usize, kind: MemoryKind, bytes: usize) -> Result<Option<Pointer>> {
        let (mut on_device, mut on_host) = (0, ptr::null_mut());
        // SAFETY: the pointers are to locals.
        let allocated = self.on(device, || unsafe {
            match kind {
                MemoryKind::Device => call!(cuMemAlloc_v2(&mut on_device, bytes)),
                MemoryKind::Pinned => call!(cuMemHostAlloc(&mut on_host, bytes, PINNED_FOR_ALL)),
            }
        });
        let address = if kind == MemoryKind::Device { on_device } else { on_host as u64 };
        Ok(unless(OUT_OF_MEMORY, allocated)?.map(|()| Pointer { device, kind, address }))
    }

    unsafe fn free(&self, pointer: Pointer) -> Result<()> {
        // SAFETY: the allocation is live and idle.
        self.on(pointer.device, || unsafe {
            match pointer.kind {
                MemoryKind::Device => call!(cuMemFree_v2(pointer.address)),
                MemoryKind::Pinned => call!(cuMemFreeHost(pointer.address as _)),
            }
        })
    }

    fn create_stream(&self, device: usize) -> Result<RawStream> {
        // SAFETY: `new` points to a local.
        self.create(device, |new| unsafe { call!(cuStreamCreate(new, STREAM_NON_BLOCKING)) })
            .map(|handle| RawStream { device, handle })
    }

    unsafe fn destroy_stream(&self, stream: RawStream) -> Result<()> {
        // SAFETY: the stream is live.
        self.on(stream.device, || unsafe { call!(cuStreamDestroy_v2(stream.handle as _)) })
    }

    unsafe fn is_non_blocking(&self, stream: RawStream) -> Result<bool> {
        let mut flags = 0;
        // SAFETY: the stream is live.
        self.on(stream.device, || unsafe {
            call!(cuStreamGetFlags(stream.handle as _, &mut flags))
        })?;
        Ok(flags & STREAM_NON_BLOCKING != 0)
    }

    unsafe fn query_stream(&self, stream: RawStream) -> Result<bool> {
        // SAFETY: the stream is live.
        self.on(stream.device, || unsafe {
            is_ready("cuStreamQuery", driver::cuStreamQuery(stream.handle as _))
        })
    }

    unsafe fn synchronize_stream(&self, stream: RawStream) -> Result<()> {
        // SAFETY: the stream is live.
        self.on(stream.device, || unsafe { call!(cuStreamSynchronize(stream.handle as _)) })
    }

    fn create_event(&self, device: usize) -> Result<RawEvent> {
        // SAFETY: `new` points to a local.
        self.create(device, |new| unsafe { call!(cuEventCreate(new, EVENT_NO_TIMING)) })
            .map(|handle| RawEvent { device, handle })
    }

    unsafe fn destroy_event(&self, event: RawEvent) -> Result<()> {
        // SAFETY: the event is live.
        self.on(event.device, || unsafe { call!(cuEventDestroy_v2(event.handle as _)) })
    }

    unsafe fn record_event(&self, event: RawEvent, stream: RawStream) -> Result<()> {
        // SAFETY: both are live, and of one context.
        self.on(stream.device, || unsafe {
            call!(cuEventRecord(event.handle as _, stream.handle as _))
        })
    }

    unsafe fn wait_event(&self, stream: RawStream, event: RawEvent) -> Result<()> {
        // SAFETY: both are live.
        self.on(stream.device, || unsafe {
            call!(cuStreamWaitEvent(stream.handle as _, event.handle as _, 0))
        })
    }

    unsafe fn query_event(&self, event: RawEvent) -> Result<bool> {
        // SAFETY: the event is live.
        self.on(event.device, || unsafe {
            is_ready("cuEventQuery", driver::cuEventQuery(event.handle as _))
        })
    }

    unsafe fn synchronize_event(&self, event: RawEvent) -> Result<()> {
        // SAFETY: the event is live.
        self.on(event.device, || unsafe { call!(cuEventSynchronize(event.handle as _)) })
    }

    unsafe fn copy(
        &self,
        stream: RawStream,
        dst: Pointer,
        src: Pointer,
        bytes: usize,
    ) -> Result<()> {
        let (to, from, queue) = (dst.address, src.address, stream.handle as Handle);
        if dst.kind == src.kind && dst.device != src.device {
            let peer = if stream.device == dst.device { src.device } else { dst.device };
            self.try_peer_access(stream.device, peer)?;
            let contexts = (self.card(dst.device)?.context()?, self.card(src.device)?.context()?);
            // SAFETY: each range is valid in the context given with it.
            return self.on(stream.device, || unsafe {
                let mut capture = 0;
                call!(cuStreamIsCapturing(queue, &mut capture))?;
                if capture == NOT_CAPTURING {
                    call!(cuMemcpyPeerAsync(to, contexts.0, from, contexts.1, bytes, queue))
                } else {
                    // A graph cannot hold the peer call, only a copy between unified addresses.
                    call!(cuMemcpyAsync(to, from, bytes, queue))
                }
            });
        }
        // SAFETY: the ranges are valid, and of the kinds matched.
        self.on(stream.device, || unsafe {
            match (dst.kind, src.kind) {
                (MemoryKind::Pinned, _) => call!(cuMemcpyDtoHAsync_v2(to as _, from, bytes, queue)),
                (_, MemoryKind::Pinned) => call!(cuMemcpyHtoDAsync_v2(to, from as _, bytes, queue)),
                _ => call!(cuMemcpyDtoDAsync_v2(to, from, bytes, queue)),
            }
        })
    }

    unsafe fn fill(
        &self,
        stream: RawStream,
        dst: Pointer,
        pattern: Pattern,
        count: usize,
    ) -> Result<()> {
        let (to, queue) = (dst.address, stream.handle as Handle);
        // SAFETY: the range is valid and aligned.
        self.on(stream.device, || unsafe {
            match pattern {
                Pattern::U8(value) => call!(cuMemsetD8Async(to, value, count, queue)),
                Pattern::U16(value) => call!(cuMemsetD16Async(to, value, count, queue)),
                Pattern::U32(value) => call!(cuMemsetD32Async(to, value, count, queue)),
            }
        })
    }

    unsafe fn load_module(&self, device: usize, image: &[u8]) -> Result<RawModule> {
        // cust appends the zero byte that PTX needs, so this loads either format.
        let load = || through_cust("cuModuleLoadDataEx", || Module::from_cubin(image, &[]));
        let module = self.on(device, load)?;
        let mut modules = self.modules.lock();
        modules.push(module);
        Ok(RawModule { device, handle: modules.len() - 1 })
    }

    unsafe fn find_function(&self, module: RawModule, name: &str) -> Result<RawFunction> {
        if name.contains('\0') {
            return Err(Error::invalid("find_function", "a kernel's name holds a zero byte"));
        }
        let modules = self.modules.lock();
        let find =
            || modules[module.handle].get_function(name).map(|found| found.to_raw() as usize);
        let handle = self.on(module.device, || through_cust("cuModuleGetFunction", find))?;
        Ok(RawFunction { device: module.device, handle })
    }

    unsafe fn launch(
        &self,
        stream: RawStream,
        function: RawFunction,
        config: LaunchConfig,
        arguments: &[u8],
    ) -> Result<()> {
        // SAFETY: the handles are live, and the arguments fit the kernel.
        self.on(stream.device, || unsafe {
            launch::launch(stream.handle as _, function.handle as _, config, arguments)
        })
    }

    fn has_graphs(&self) -> bool {
        true
    }

    unsafe fn begin_capture(&self, stream: RawStream) -> Result<()> {
        // SAFETY: the stream is live.
        self.on(stream.device, || unsafe {
            call!(cuStreamBeginCapture_v2(stream.handle as _, CAPTURE_RELAXED))
        })
    }

    unsafe fn end_capture(&self, stream: RawStream) -> Result<RawGraph> {
        // SAFETY: the stream is capturing. An executable graph does not need its template.
        let handle = self.create(stream.device, |executable| unsafe {
            let mut template = ptr::null_mut();
            call!(cuStreamEndCapture(stream.handle as _, &mut template))?;
            let instantiated = call!(cuGraphInstantiateWithFlags(executable, template, 0));
            driver::cuGraphDestroy(template);
            instantiated
        })?;
        Ok(RawGraph { device: stream.device, handle })
    }

    unsafe fn launch_graph(&self, stream: RawStream, graph: RawGraph) -> Result<()> {
        // SAFETY: both are live.
        self.on(stream.device, || unsafe {
            call!(cuGraphLaunch(graph.handle as _, stream.handle as _))
        })
    }

    unsafe fn destroy_graph(&self, graph: RawGraph) -> Result<()> {
        // SAFETY: the graph is live. The driver frees it once its launches have ended.
        self.on(graph.device, || unsafe { call!(cuGraphExecDestroy(graph.handle as _)) })
    }
}

/// "Not ready" is the usual answer to a query, so it must not pay for building an error.
fn is_ready(call: &'static str, code: u32) -> Result<bool> {
    if code == NOT_READY { Ok(false) } else { status::check(call, code).map(|()| true) }
}
