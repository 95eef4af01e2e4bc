//! The backend over a [`Driver`]: each call finds its card, and runs with that card current.

use std::{fmt, ptr};

use dashmap::DashSet;

use super::card::Card;
use super::status::{check_not_forked, watch_for_fork};
use super::{Driver, Handle};
use crate::backend::{
    Backend, DeviceKind, KernelBackend, MemoryKind, Pattern, PitchedRows, Pointer, RawEvent,
    RawFunction, RawGraph, RawModule, RawStream, copy_each_row,
};
use crate::{DeviceInfo, DriverVersion, Error, LaunchConfig, MemoryInfo, Result};

pub(crate) struct DriverBackend<D: Driver> {
    driver: D,
    cards: Vec<Card<D>>,
    /// Pairs (device, peer) for which direct access has been tried.
    peers_tried: DashSet<(usize, usize)>,
}

impl<D: Driver> fmt::Debug for DriverBackend<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(D::NAME)
    }
}

impl<D: Driver> DriverBackend<D> {
    pub(crate) fn open() -> Result<Self> {
        if let Some(reason) = D::load_failure() {
            return Err(Error::NoDevice { reason: reason.to_owned() });
        }
        watch_for_fork();
        let (driver, devices) = (check_not_forked().and_then(|()| D::start()))
            .map_err(|error| Error::NoDevice { reason: error.to_string() })?;
        let cards = (0..).zip(devices).map(|(number, device)| Card::new(number, device)).collect();
        Ok(Self { driver, cards, peers_tried: DashSet::new() })
    }

    #[inline]
    fn card(&self, device: usize) -> Result<&Card<D>> {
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
            let binding = self.card(peer)?.binding()?;
            // SAFETY: the peer's binding is valid as long as `self`.
            let outcome = self.on(device, || unsafe { D::enable_peer_access(binding) });
            tracing::debug!(device, peer, ?outcome, "asked for peer access");
        }
        Ok(())
    }
}

/// Defines methods that hand their arguments to the driver's method of the same name.
macro_rules! on_the_device {
    ($($name:ident($first:ident: $kind:ty $(, $other:ident: $type:ty)*) -> $output:ty;)*) => {$(
        unsafe fn $name(&self, $first: $kind $(, $other: $type)*) -> Result<$output> {
            // SAFETY: the handles are live.
            self.on($first.device, || unsafe {
                D::$name($first.handle as _ $(, $other.handle as _)*)
            })
        }
    )*};
}

// SAFETY: the driver keeps the rules when the right device is current. In each block below, the
// handles and ranges are valid by the trait's contract with its caller.
unsafe impl<D: Driver> Backend for DriverBackend<D> {
    fn name(&self) -> &str {
        D::NAME
    }

    fn device_kind(&self) -> DeviceKind {
        DeviceKind::Gpu
    }

    fn kernel_backend(&self) -> KernelBackend {
        D::KERNELS
    }

    fn device_count(&self) -> Result<usize> {
        Ok(self.cards.len())
    }

    fn driver_version(&self) -> Result<DriverVersion> {
        check_not_forked().and_then(|()| D::version())
    }

    fn device_info(&self, device: usize) -> Result<DeviceInfo> {
        D::info(self.card(device)?.device()?)
    }

    fn memory_info(&self, device: usize) -> Result<MemoryInfo> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: it takes no handle.
        self.on(device, || unsafe { D::memory_info(&mut free, &mut total) })?;
        Ok(MemoryInfo { free, total })
    }

    fn can_access_peer(&self, device: usize, peer: usize) -> Result<bool> {
        D::can_access(self.card(device)?.device()?, self.card(peer)?.device()?)
    }

    fn check_usable(&self, device: usize) -> Result<()> {
        self.card(device)?.check_usable()
    }

    fn enter(&self, device: usize) -> Result<Option<usize>> {
        self.card(device)?.enter()
    }

    unsafe fn leave(&self, previous: usize) {
        // SAFETY: the caller had it from `enter`.
        unsafe { Card::<D>::restore(previous) };
    }

    fn allocate(&self, device: usize, kind: MemoryKind, bytes: usize) -> Result<Option<Pointer>> {
        match self.on(device, || D::allocate(kind, bytes)) {
            Err(Error::Driver { code, .. }) if code == D::OUT_OF_MEMORY => Ok(None),
            allocated => Ok(Some(Pointer { device, kind, address: allocated? })),
        }
    }

    unsafe fn free(&self, pointer: Pointer) -> Result<()> {
        // SAFETY: the allocation is live and idle.
        self.on(pointer.device, || unsafe { D::free(pointer) })
    }

    fn create_stream(&self, device: usize) -> Result<RawStream> {
        // SAFETY: it only stores a handle.
        let handle = self.create(device, |new| unsafe { D::create_stream(new) })?;
        Ok(RawStream { device, handle })
    }

    unsafe fn is_non_blocking(&self, stream: RawStream) -> Result<bool> {
        let mut flags = 0;
        // SAFETY: the stream is live.
        self.on(stream.device, || unsafe { D::stream_flags(stream.handle as _, &mut flags) })?;
        Ok(flags & D::STREAM_NON_BLOCKING != 0)
    }

    unsafe fn is_capturing(&self, stream: RawStream) -> Result<bool> {
        let mut status = 0;
        // SAFETY: the stream is live.
        self.on(stream.device, || unsafe { D::capture_status(stream.handle as _, &mut status) })?;
        Ok(status != 0)
    }

    fn stand_in_for(&self, stream: RawStream) -> Option<RawStream> {
        let legacy = RawStream { handle: D::LEGACY_STREAM, ..stream };
        (stream.handle == D::PER_THREAD_STREAM).then_some(legacy)
    }

    unsafe fn wait_for_device(&self, stream: RawStream) -> Result<()> {
        let card = self.card(stream.device)?;
        card.bound(|| match card.captures.read() {
            // SAFETY: the stream is live.
            captures if *captures == 0 => unsafe { D::wait_for_device(stream.handle as _) },
            _ => Err(Error::unsupported("wait_for_device", "a graph is being captured")),
        })
    }

    fn create_event(&self, device: usize) -> Result<RawEvent> {
        // SAFETY: it only stores a handle.
        let handle = self.create(device, |new| unsafe { D::create_event(new) })?;
        Ok(RawEvent { device, handle })
    }

    unsafe fn record_event(&self, event: RawEvent, stream: RawStream) -> Result<()> {
        // SAFETY: both are live, and of one device.
        self.on(stream.device, || unsafe { D::record_event(event.handle as _, stream.handle as _) })
    }

    on_the_device! {
        destroy_stream(stream: RawStream) -> ();
        query_stream(stream: RawStream) -> bool;
        synchronize_stream(stream: RawStream) -> ();
        destroy_event(event: RawEvent) -> ();
        wait_event(stream: RawStream, event: RawEvent) -> ();
        query_event(event: RawEvent) -> bool;
        synchronize_event(event: RawEvent) -> ();
        launch_graph(stream: RawStream, graph: RawGraph) -> ();
        destroy_graph(graph: RawGraph) -> ();
    }

    unsafe fn copy(
        &self,
        stream: RawStream,
        dst: Pointer,
        src: Pointer,
        bytes: usize,
    ) -> Result<()> {
        let queue = stream.handle as Handle;
        if dst.kind == src.kind && dst.device != src.device {
            let peer = if stream.device == dst.device { src.device } else { dst.device };
            self.try_peer_access(stream.device, peer)?;
            let to = (dst.address, self.card(dst.device)?.binding()?);
            let from = (src.address, self.card(src.device)?.binding()?);
            // SAFETY: each range is valid on the device given with it.
            return self.on(stream.device, || unsafe { D::copy_peer(queue, to, from, bytes) });
        }
        // SAFETY: the ranges are valid.
        self.on(stream.device, || unsafe { D::copy(queue, dst, src, bytes) })
    }

    unsafe fn copy_2d(
        &self,
        stream: RawStream,
        dst: Pointer,
        src: Pointer,
        rows: PitchedRows,
    ) -> Result<()> {
        // SAFETY: the rows are valid.
        unsafe {
            // That is the greatest pitch that the drivers report.
            if i32::try_from(rows.dst_pitch.max(rows.src_pitch)).is_err() {
                return copy_each_row(self, stream, dst, src, rows);
            }
            self.on(stream.device, || D::copy_2d(stream.handle as _, dst, src, rows))
        }
    }

    unsafe fn fill(
        &self,
        stream: RawStream,
        dst: Pointer,
        pattern: Pattern,
        count: usize,
    ) -> Result<()> {
        // SAFETY: the range is valid and aligned.
        self.on(stream.device, || unsafe {
            D::fill(stream.handle as _, dst.address, pattern, count)
        })
    }

    unsafe fn load_module(&self, device: usize, image: &[u8]) -> Result<RawModule> {
        // SAFETY: the image is well formed.
        let handle = self.on(device, || unsafe { self.driver.load_module(image) })?;
        Ok(RawModule { device, handle })
    }

    unsafe fn find_function(&self, module: RawModule, name: &str) -> Result<RawFunction> {
        if name.contains('\0') {
            return Err(Error::invalid_argument(
                "find_function",
                "a kernel's name holds a zero byte",
            ));
        }
        let RawModule { device, handle } = module;
        // SAFETY: the module is loaded.
        let handle = self.on(device, || unsafe { self.driver.find_function(handle, name) })?;
        Ok(RawFunction { device, handle })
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
            D::launch(stream.handle as _, function.handle as _, config, arguments)
        })
    }

    fn has_graphs(&self) -> bool {
        D::HAS_GRAPHS
    }

    unsafe fn begin_capture(&self, stream: RawStream) -> Result<()> {
        let card = self.card(stream.device)?;
        card.bound(|| {
            let mut captures = card.captures.write();
            // SAFETY: the stream is live.
            unsafe { D::begin_capture(stream.handle as _) }.map(|()| *captures += 1)
        })
    }

    unsafe fn end_capture(&self, stream: RawStream) -> Result<RawGraph> {
        let (RawStream { device, handle }, card) = (stream, self.card(stream.device)?);
        let handle = self.create(device, |new| {
            // SAFETY: the stream is capturing.
            let ended = unsafe { D::end_capture(handle as _, new) };
            let mut captures = card.captures.write();
            *captures = captures.saturating_sub(1);
            ended
        })?;
        Ok(RawGraph { device, handle })
    }
}
