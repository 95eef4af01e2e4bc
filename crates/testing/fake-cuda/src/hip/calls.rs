//! The calls whose arguments or rules are not CUDA's.

use std::thread;

use crate::code::{INVALID_VALUE, NOT_READY};
use crate::devices::{CAPABILITY_MAJOR, CAPABILITY_MINOR, FIRST_DEVICE, MULTIPROCESSOR_COUNT};
use crate::state::{Handle, Out, Outcome, State, require};
use crate::work::for_each_row;

const COHERENT: u32 = 0x4000_0000;
const INVALID_MEMCPY_DIRECTION: u32 = 21;

impl State {
    pub(super) fn hip_version(&self, version: Out<i32>) -> Outcome {
        const PATCH: u32 = 42_134;
        let (major, minor) = self.machine.hip.expect("the machine has HIP");
        version.set((10_000_000 * major + 100_000 * minor + PATCH).cast_signed())
    }

    pub(super) fn hip_get_device(&self, number: Out<i32>) -> Outcome {
        number.set(self.hip.current_device() as i32)
    }

    pub(super) fn hip_set_device(&mut self, number: i32) -> Outcome {
        let device = self.hip_device(number)?;
        self.hip.devices.insert(thread::current().id(), device);
        Ok(())
    }

    pub(super) fn hip_attribute(&mut self, value: Out<i32>, which: u32, number: i32) -> Outcome {
        let in_cuda = match which {
            23 => CAPABILITY_MAJOR,
            61 => CAPABILITY_MINOR,
            63 => MULTIPROCESSOR_COUNT,
            _ => return Err(INVALID_VALUE),
        };
        self.attribute(value, in_cuda, FIRST_DEVICE + number)
    }

    pub(super) fn hip_can_access(&mut self, can: Out<i32>, number: i32, peer: i32) -> Outcome {
        self.can_access_peer(can, FIRST_DEVICE + number, FIRST_DEVICE + peer)
    }

    pub(super) fn hip_enable_peer(&mut self, peer: i32, flags: u32) -> Outcome {
        let context = self.hip_context(peer)?;
        self.enable_peer_access(context, flags)
    }

    pub(super) fn hip_malloc(&mut self, address: Out<u64>, bytes: usize) -> Outcome {
        if bytes == 0 { address.set(0) } else { self.allocate_device(address, bytes) }
    }

    pub(super) fn hip_pin(&mut self, address: Out<u64>, bytes: usize, flags: u32) -> Outcome {
        if flags & COHERENT == 0 {
            self.flag("the memory may be stale after a wait for an event");
        }
        self.allocate_pinned(address, bytes, flags & !COHERENT)
    }

    pub(super) fn hip_copy(
        &mut self,
        dst: u64,
        src: u64,
        bytes: usize,
        kind: u32,
        stream: Handle,
    ) -> Outcome {
        self.hip.pending.insert(stream);
        match kind {
            1 => self.upload(dst, src, bytes, stream),
            2 => self.download(dst, src, bytes, stream),
            3 => self.copy_on_device(dst, src, bytes, stream),
            _ => Err(INVALID_MEMCPY_DIRECTION),
        }
    }

    #[expect(clippy::too_many_arguments, reason = "they are the runtime's")]
    pub(super) fn hip_copy_2d(
        &mut self,
        dst: u64,
        dst_pitch: usize,
        src: u64,
        src_pitch: usize,
        row_bytes: usize,
        rows: usize,
        kind: u32,
        stream: Handle,
    ) -> Outcome {
        for_each_row([(dst, dst_pitch), (src, src_pitch)], row_bytes, rows, |[dst, src]| {
            self.hip_copy(dst, src, row_bytes, kind, stream)
        })
    }

    pub(super) fn hip_copy_peer(
        &mut self,
        dst: u64,
        dst_number: i32,
        src: u64,
        src_number: i32,
        bytes: usize,
        stream: Handle,
    ) -> Outcome {
        self.hip.pending.insert(stream);
        let (to, from) = (self.hip_context(dst_number)?, self.hip_context(src_number)?);
        self.copy_peer(dst, to, src, from, bytes, stream)
    }

    pub(super) fn hip_fill<T: Into<u32>>(
        &mut self,
        dst: u64,
        value: T,
        count: usize,
        stream: Handle,
    ) -> Outcome {
        self.hip.pending.insert(stream);
        self.fill(dst, value, count, stream)
    }

    pub(super) fn hip_destroy_stream(&mut self, stream: Handle) -> Outcome {
        if self.hip.pending.contains(&stream) {
            self.flag("the stream is busy, and its work may be dropped");
        }
        self.destroy_stream(stream)
    }

    pub(super) fn hip_record(&mut self, event: Handle, stream: Handle) -> Outcome {
        if !self.hip.pending.insert(event) {
            self.flag("the event is pending, so the result is undefined");
        }
        self.record_event(event, stream)
    }

    pub(super) fn hip_query_stream(&mut self, stream: Handle) -> Outcome {
        let was_done = !self.hip.pending.contains(&stream);
        self.hip_await_stream(stream).and(require(was_done, NOT_READY))
    }

    pub(super) fn hip_query_event(&mut self, event: Handle) -> Outcome {
        let was_done = !self.hip.pending.contains(&event);
        self.hip_await_event(event).and(require(was_done, NOT_READY))
    }

    pub(super) fn hip_await_device(&mut self) -> Outcome {
        self.hip.pending.clear();
        self.await_context()
    }

    pub(super) fn hip_await_stream(&mut self, stream: Handle) -> Outcome {
        self.hip.pending.clear();
        self.await_stream(stream)
    }

    pub(super) fn hip_wait_event(&mut self, stream: Handle, event: Handle, flags: u32) -> Outcome {
        self.hip.pending.insert(stream);
        self.follow_to_stream(event);
        self.wait_event(stream, event, flags)
    }

    /// The runtime reads the stream that recorded an event, to see whether it is capturing.
    fn follow_to_stream(&mut self, event: Handle) {
        let stream = self.events.get(&event).and_then(|event| event.recorded_on);
        if stream.is_some_and(|stream| !self.streams.contains_key(&stream)) {
            self.flag("the stream that recorded the event is destroyed");
        }
    }

    pub(super) fn hip_await_event(&mut self, event: Handle) -> Outcome {
        self.follow_to_stream(event);
        self.hip.pending.clear();
        self.await_event(event)
    }
}
