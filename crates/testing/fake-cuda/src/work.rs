//! Copies and fills, and running what is put on a stream.

use crate::Launch;
use crate::code::{
    ILLEGAL_ADDRESS, INVALID_VALUE, STREAM_CAPTURE_INVALIDATED, STREAM_CAPTURE_UNSUPPORTED,
};
use crate::memory::Kind;
use crate::state::{Handle, Outcome, State, require};

#[derive(Clone)]
pub(crate) enum Work {
    Copy { dst: u64, src: u64, bytes: usize },
    Fill { dst: u64, pattern: Vec<u8>, count: usize },
    Kernel(Launch),
}

/// `CUDA_MEMCPY2D`, field by field as `cuda.h` has it.
#[repr(C)]
pub(crate) struct Copy2d {
    src_x: usize,
    src_y: usize,
    src_kind: u32,
    src_host: u64,
    src_device: u64,
    src_array: u64,
    src_pitch: usize,
    dst_x: usize,
    dst_y: usize,
    dst_kind: u32,
    dst_host: u64,
    dst_device: u64,
    dst_array: u64,
    dst_pitch: usize,
    row_bytes: usize,
    rows: usize,
}

/// Calls `copy` with the addresses of each row of a 2D copy. A side is an address and a pitch.
pub(crate) fn for_each_row(
    sides: [(u64, usize); 2],
    row_bytes: usize,
    rows: usize,
    mut copy: impl FnMut([u64; 2]) -> Outcome,
) -> Outcome {
    let pitches = row_bytes..=i32::MAX as usize;
    require(sides.iter().all(|(_, pitch)| pitches.contains(pitch)), INVALID_VALUE)?;
    (0..rows).try_for_each(|row| copy(sides.map(|(first, pitch)| first + (row * pitch) as u64)))
}

impl State {
    pub(crate) fn enqueue(&mut self, stream: Handle, work: Work) -> Outcome {
        let Some(capture) = &mut self.stream(stream)?.capture else { return self.run(&work) };
        capture.work.as_mut().ok_or(STREAM_CAPTURE_INVALIDATED)?.push(work);
        Ok(())
    }

    /// Looks the memory up again, since a graph may have outlived it.
    pub(crate) fn run(&mut self, work: &Work) -> Outcome {
        let live = |address, bytes| {
            self.allocation(address, bytes).map(|_| address as *mut u8).map_err(|_| ILLEGAL_ADDRESS)
        };
        match work {
            &Work::Copy { dst, src, bytes } => {
                let (dst, src) = (live(dst, bytes)?, live(src, bytes)?);
                // SAFETY: both ranges lie in live allocations.
                unsafe { dst.copy_from(src, bytes) };
            }
            Work::Fill { dst, pattern, count } => {
                let bytes = pattern.repeat(*count);
                let dst = live(*dst, bytes.len())?;
                // SAFETY: the range lies in a live allocation.
                unsafe { dst.copy_from(bytes.as_ptr(), bytes.len()) };
            }
            Work::Kernel(launch) => self.launches.push(launch.clone()),
        }
        Ok(())
    }

    fn check_device_range(&self, address: u64, bytes: usize, context: Handle) -> Outcome {
        let found = self.allocation(address, bytes)?;
        require(!found.is_pinned() && found.context == context, INVALID_VALUE)
    }

    /// The driver would take pageable memory, but might then block or touch it after the call.
    fn check_pinned_range(&mut self, address: u64, bytes: usize) -> Outcome {
        let found = self.allocation(address, bytes)?;
        let Kind::Pinned { is_portable } = found.kind else { return Err(INVALID_VALUE) };
        if !is_portable && found.context != self.context()? {
            self.flag("the host memory is pinned only for another context");
        }
        Ok(())
    }

    pub(crate) fn upload(&mut self, dst: u64, src: u64, bytes: usize, stream: Handle) -> Outcome {
        self.check_device_range(dst, bytes, self.context()?)?;
        self.check_pinned_range(src, bytes)?;
        self.enqueue(stream, Work::Copy { dst, src, bytes })
    }

    pub(crate) fn download(&mut self, dst: u64, src: u64, bytes: usize, stream: Handle) -> Outcome {
        self.check_pinned_range(dst, bytes)?;
        self.check_device_range(src, bytes, self.context()?)?;
        self.enqueue(stream, Work::Copy { dst, src, bytes })
    }

    /// # Safety
    /// `copy` can be read.
    pub(crate) unsafe fn copy_2d(&mut self, copy: *const Copy2d, stream: Handle) -> Outcome {
        const HOST: u32 = 1;
        const DEVICE: u32 = 2;
        // SAFETY: the caller vouches for it.
        let copy = unsafe { &*copy };
        require([copy.src_x, copy.src_y, copy.dst_x, copy.dst_y] == [0; 4], INVALID_VALUE)?;
        let (dst, src, copy_row): (_, _, fn(&mut Self, _, _, _, _) -> _) =
            match (copy.dst_kind, copy.src_kind) {
                (DEVICE, HOST) => (copy.dst_device, copy.src_host, Self::upload),
                (HOST, DEVICE) => (copy.dst_host, copy.src_device, Self::download),
                _ => return Err(INVALID_VALUE),
            };
        let sides = [(dst, copy.dst_pitch), (src, copy.src_pitch)];
        for_each_row(sides, copy.row_bytes, copy.rows, |[dst, src]| {
            copy_row(self, dst, src, copy.row_bytes, stream)
        })
    }

    pub(crate) fn copy_on_device(
        &mut self,
        dst: u64,
        src: u64,
        bytes: usize,
        stream: Handle,
    ) -> Outcome {
        self.check_device_range(dst, bytes, self.context()?)?;
        self.check_device_range(src, bytes, self.context()?)?;
        self.enqueue(stream, Work::Copy { dst, src, bytes })
    }

    pub(crate) fn copy_unified(
        &mut self,
        dst: u64,
        src: u64,
        bytes: usize,
        stream: Handle,
    ) -> Outcome {
        self.allocation(dst, bytes)?;
        self.allocation(src, bytes)?;
        self.enqueue(stream, Work::Copy { dst, src, bytes })
    }

    /// It needs no peer access: without that, the driver goes through the host.
    pub(crate) fn copy_peer(
        &mut self,
        dst: u64,
        dst_context: Handle,
        src: u64,
        src_context: Handle,
        bytes: usize,
        stream: Handle,
    ) -> Outcome {
        for (address, context) in [(dst, dst_context), (src, src_context)] {
            self.device_of(context)?;
            self.check_device_range(address, bytes, context)?;
        }
        self.stream(stream)?.refuse_in_capture(STREAM_CAPTURE_UNSUPPORTED)?;
        self.run(&Work::Copy { dst, src, bytes })
    }

    pub(crate) fn fill<T: Into<u32>>(
        &mut self,
        dst: u64,
        value: T,
        count: usize,
        stream: Handle,
    ) -> Outcome {
        let width = size_of::<T>();
        require(dst.is_multiple_of(width as u64), INVALID_VALUE)?;
        self.check_device_range(dst, count.saturating_mul(width), self.context()?)?;
        let pattern = value.into().to_le_bytes()[..width].to_vec();
        self.enqueue(stream, Work::Fill { dst, pattern, count })
    }
}
