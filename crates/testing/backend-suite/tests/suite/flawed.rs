//! The simulator, behind a wrapper that breaks one rule.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use scull_platform::backend::{
    Backend, DeviceKind, HostKernel, KernelBackend, MemoryKind, Pattern, PitchedRows, Pointer,
    RawEvent, RawGraph, RawStream,
};
use scull_platform::{DeviceInfo, Error, MemoryInfo, Platform, Result};
use scull_sim::Sim;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flaw {
    StreamSynchronizeReturnsEarly,
    StreamQueryIsAlwaysTrue,
    StreamsBlock,
    EventSynchronizeReturnsEarly,
    EventQueryIsAlwaysTrue,
    NewEventIsIncomplete,
    WaitDoesNothing,
    WaitIgnoresOtherDevices,
    WaitBindsLate,
    OnlyFirstRecordCounts,
    Misaligned,
    Overlapping,
    ExhaustionIsAnError,
    OddCopyIsShort,
    PeerCopyDoesNothing,
    RowsShareOnePitch,
    WideFillUsesOneByte,
    DeviceStaysCurrent,
    HostKernelRunsAtOnce,
    GraphLaunchDoesNothing,
    DeviceWaitDoesNothing,
    InfoPanics,
}

#[derive(Debug)]
struct Flawed {
    sim: Arc<dyn Backend>,
    flaw: Flaw,
    recorded: Mutex<HashSet<RawEvent>>,
    late_waits: Mutex<HashMap<RawStream, RawEvent>>,
    last_small: Mutex<Option<Pointer>>,
}

pub fn platform_with(flaw: Flaw) -> Platform {
    Platform::new(Flawed {
        sim: Arc::clone(Sim::builder().devices(2).build().device(0).backend()),
        flaw,
        recorded: Mutex::default(),
        late_waits: Mutex::default(),
        last_small: Mutex::default(),
    })
}

/// Each method goes to the simulator, unless the backend has the flaw named after it.
macro_rules! forward {
    ($(
        $($word:ident)+ ($($argument:ident: $type:ty),*) -> $output:ty
        $(, $flaw:ident => $answer:expr)?;
    )*) => {$(
        $($word)+(&self, $($argument: $type),*) -> $output {
            $(if self.flaw == Flaw::$flaw {
                return $answer;
            })?
            forward!(@call self, $($word)+ ($($argument),*))
        }
    )*};
    (@call $this:ident, fn $name:ident $arguments:tt) => { $this.sim.$name $arguments };
    (@call $this:ident, unsafe fn $name:ident $arguments:tt) => {
        // SAFETY: the caller's contract is the simulator's.
        unsafe { $this.sim.$name $arguments }
    };
}

// SAFETY: it breaks the rules on purpose, but the simulator checks every handle and range, and
// keeps memory until the work on it has run.
unsafe impl Backend for Flawed {
    forward! {
        fn name() -> &str;
        fn device_kind() -> DeviceKind;
        fn kernel_backend() -> KernelBackend;
        fn device_count() -> Result<usize>;
        fn device_info(device: usize) -> Result<DeviceInfo>;
        fn memory_info(device: usize) -> Result<MemoryInfo>;
        fn enter(device: usize) -> Result<Option<usize>>;
        unsafe fn leave(previous: usize) -> ();
        unsafe fn free(pointer: Pointer) -> Result<()>, Overlapping => Ok(());
        fn create_stream(device: usize) -> Result<RawStream>;
        unsafe fn destroy_stream(stream: RawStream) -> Result<()>;
        unsafe fn is_non_blocking(stream: RawStream) -> Result<bool>, StreamsBlock => Ok(false);
        unsafe fn query_stream(stream: RawStream) -> Result<bool>,
            StreamQueryIsAlwaysTrue => Ok(true);
        unsafe fn synchronize_stream(stream: RawStream) -> Result<()>,
            StreamSynchronizeReturnsEarly => Ok(());
        unsafe fn wait_for_device(stream: RawStream) -> Result<()>, DeviceWaitDoesNothing => Ok(());
        unsafe fn destroy_event(event: RawEvent) -> Result<()>;
        unsafe fn synchronize_event(event: RawEvent) -> Result<()>,
            EventSynchronizeReturnsEarly => Ok(());
        fn has_graphs() -> bool;
        unsafe fn begin_capture(stream: RawStream) -> Result<()>;
        unsafe fn end_capture(stream: RawStream) -> Result<RawGraph>;
        unsafe fn launch_graph(stream: RawStream, graph: RawGraph) -> Result<()>,
            GraphLaunchDoesNothing => Ok(());
        unsafe fn destroy_graph(graph: RawGraph) -> Result<()>;
    }

    fn can_access_peer(&self, _device: usize, _peer: usize) -> Result<bool> {
        assert!(self.flaw != Flaw::InfoPanics, "a bug in the backend");
        Ok(false)
    }

    fn allocate(&self, device: usize, kind: MemoryKind, bytes: usize) -> Result<Option<Pointer>> {
        let Some(start) = self.sim.allocate(device, kind, bytes.saturating_add(512))? else {
            return match self.flaw {
                Flaw::ExhaustionIsAnError => Err(Error::invalid_argument("allocate", "no room")),
                _ => Ok(None),
            };
        };
        Ok(Some(match (self.flaw, kind, bytes) {
            (Flaw::Misaligned, _, 3) => start.offset(64),
            (Flaw::Overlapping, MemoryKind::Device, 255) => *self.last_small.lock().insert(start),
            (Flaw::Overlapping, MemoryKind::Device, 256) => {
                self.last_small.lock().take().unwrap_or(start)
            }
            _ => start,
        }))
    }

    fn create_event(&self, device: usize) -> Result<RawEvent> {
        if self.flaw == Flaw::DeviceStaysCurrent {
            self.sim.enter(device)?;
        }
        self.sim.create_event(device)
    }

    unsafe fn record_event(&self, event: RawEvent, stream: RawStream) -> Result<()> {
        if !self.recorded.lock().insert(event) && self.flaw == Flaw::OnlyFirstRecordCounts {
            return Ok(());
        }
        // SAFETY: the caller's contract is the simulator's.
        unsafe { self.sim.record_event(event, stream) }
    }

    unsafe fn wait_event(&self, stream: RawStream, event: RawEvent) -> Result<()> {
        match self.flaw {
            Flaw::WaitDoesNothing => {}
            Flaw::WaitIgnoresOtherDevices if stream.device != event.device => {}
            Flaw::WaitBindsLate => drop(self.late_waits.lock().insert(stream, event)),
            // SAFETY: the caller's contract is the simulator's.
            _ => unsafe { self.sim.wait_event(stream, event) }?,
        }
        Ok(())
    }

    unsafe fn query_event(&self, event: RawEvent) -> Result<bool> {
        match self.flaw {
            Flaw::EventQueryIsAlwaysTrue => Ok(true),
            Flaw::NewEventIsIncomplete if !self.recorded.lock().contains(&event) => Ok(false),
            // SAFETY: the caller's contract is the simulator's.
            _ => unsafe { self.sim.query_event(event) },
        }
    }

    unsafe fn copy(&self, on: RawStream, dst: Pointer, src: Pointer, bytes: usize) -> Result<()> {
        if let Some(event) = self.late_waits.lock().remove(&on) {
            // SAFETY: the simulator refuses an event that has been destroyed.
            unsafe { self.sim.wait_event(on, event) }?;
        }
        let is_peer_copy = dst.kind == src.kind && dst.device != src.device;
        let bytes = match self.flaw {
            Flaw::PeerCopyDoesNothing if is_peer_copy => return Ok(()),
            Flaw::OddCopyIsShort if bytes > 1 => bytes & !1,
            _ => bytes,
        };
        // SAFETY: the range is within the caller's.
        unsafe { self.sim.copy(on, dst, src, bytes) }
    }

    unsafe fn copy_2d(
        &self,
        on: RawStream,
        dst: Pointer,
        src: Pointer,
        mut rows: PitchedRows,
    ) -> Result<()> {
        if self.flaw == Flaw::RowsShareOnePitch {
            let pitch = rows.dst_pitch.min(rows.src_pitch);
            (rows.dst_pitch, rows.src_pitch) = (pitch, pitch);
        }
        // SAFETY: the rows lie within the caller's ranges.
        unsafe { self.sim.copy_2d(on, dst, src, rows) }
    }

    unsafe fn fill(&self, on: RawStream, dst: Pointer, with: Pattern, count: usize) -> Result<()> {
        let (with, count) = match (self.flaw, with) {
            (Flaw::WideFillUsesOneByte, Pattern::U32(word)) => (Pattern::U8(word as u8), 4 * count),
            _ => (with, count),
        };
        // SAFETY: the range is the caller's.
        unsafe { self.sim.fill(on, dst, with, count) }
    }

    unsafe fn launch_host(&self, stream: RawStream, kernel: HostKernel) -> Result<()> {
        // SAFETY: the memory is live, and no simulated work runs meanwhile.
        unsafe {
            if self.flaw == Flaw::HostKernelRunsAtOnce {
                kernel.run();
                return Ok(());
            }
            self.sim.launch_host(stream, kernel)
        }
    }
}
