//! AMD's HIP runtime. Every use of it is in this module.

/// Calls a runtime function, and names it in the error. `ready` is for a query.
macro_rules! call {
    ($function:ident $arguments:tt) => {
        call!(@check, $function $arguments)
    };
    (ready $function:ident $arguments:tt) => {
        call!(@is_ready, $function $arguments)
    };
    (@$reader:ident, $function:ident $arguments:tt) => {
        $crate::driver::status::$reader::<$crate::hip::Hip>(
            stringify!($function),
            scull_hip_shim::runtime::$function $arguments,
        )
    };
}

mod event;
mod relay;
mod stream;

use std::ffi::CStr;
use std::ptr;

use scull_hip_shim::runtime as hip;

use self::event::Event;
use self::stream::OwnStream;
use crate::backend::{KernelBackend, MemoryKind, Pattern, PitchedRows, Pointer};
use crate::driver::{Binding, Driver, Handle, single_calls};
use crate::{Capability, DeviceInfo, DriverVersion, Error, Result};

/// The constants are those of ROCm 5 and later.
const OLDEST: DriverVersion = DriverVersion::new(5, 0);
/// Without the last flag, the host might not see the device's writes after a wait for an event.
const PINNED_FOR_ALL: u32 =
    hip::hipHostMallocPortable | hip::hipHostMallocMapped | hip::hipHostMallocCoherent;
const STICKY: [u32; 5] = [
    hip::hipErrorECCNotCorrectable,
    hip::hipErrorIllegalAddress,
    hip::hipErrorLaunchTimeOut,
    hip::hipErrorAssert,
    hip::hipErrorLaunchFailure,
];

pub(crate) struct Hip;

fn direction(dst: Pointer, src: Pointer) -> u32 {
    match (dst.kind, src.kind) {
        (MemoryKind::Pinned, _) => hip::hipMemcpyDeviceToHost,
        (_, MemoryKind::Pinned) => hip::hipMemcpyHostToDevice,
        _ => hip::hipMemcpyDeviceToDevice,
    }
}

// SAFETY: these are the runtime's documented rules. Where it promises less than a backend must,
// `OwnStream` and `Event` make up the difference.
unsafe impl Driver for Hip {
    /// The device's number.
    type Device = i32;

    const NAME: &str = "hip";
    const KERNELS: KernelBackend = KernelBackend::Hip;
    const OUT_OF_MEMORY: u32 = hip::hipErrorOutOfMemory;
    const NOT_READY: u32 = hip::hipErrorNotReady;
    const STREAM_NON_BLOCKING: u32 = hip::hipStreamNonBlocking;
    const LEGACY_STREAM: usize = 0;

    fn load_failure() -> Option<&'static str> {
        scull_hip_shim::LIBRARY.load_failure()
    }

    fn start() -> Result<(Self, Vec<i32>)> {
        let mut count = 0;
        // This starts the runtime too. `hipInit` would call a lack of devices an invalid device.
        // SAFETY: the pointer is to a local.
        unsafe { call!(hipGetDeviceCount(&mut count)) }?;
        let version = Self::version()?;
        if version < OLDEST {
            let reason = format_args!("it is {version}, and Scull needs {OLDEST} or later");
            return Err(Error::unsupported("this HIP version", reason));
        }
        Ok((Self, (0..count).collect()))
    }

    fn is_sticky(code: u32) -> bool {
        STICKY.contains(&code)
    }

    fn claim_failure(code: u32) -> Option<String> {
        // From ROCm 7 on, a failure stays with the thread until it is read. An engine that checks
        // its next launch would be handed this one.
        // SAFETY: it has no preconditions.
        unsafe { hip::hipGetLastError() };
        hip::error_name(code)
    }

    fn version() -> Result<DriverVersion> {
        let mut version = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(hipRuntimeGetVersion(&mut version)) }?;
        // The last five digits are the patch.
        let release = version.unsigned_abs() / 100_000;
        Ok(DriverVersion::new(release / 100, release % 100))
    }

    fn info(&number: &i32) -> Result<DeviceInfo> {
        let attribute = |which| {
            let mut value = 0;
            // SAFETY: the pointer is to a local.
            unsafe { call!(hipDeviceGetAttribute(&mut value, which, number)) }
                .map(|()| value.unsigned_abs())
        };
        let (mut device, mut name, mut memory) = (0, [0_u8; 256], 0);
        // SAFETY: the pointers are to locals, and the name's last byte is left as a terminator.
        unsafe {
            call!(hipDeviceGet(&mut device, number))?;
            call!(hipDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32 - 1, device))?;
            call!(hipDeviceTotalMem(&mut memory, device))?;
        }
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy();
        Ok(DeviceInfo::new(name, memory)
            .with_capability(Capability::new(
                attribute(hip::hipDeviceAttributeComputeCapabilityMajor)?,
                attribute(hip::hipDeviceAttributeComputeCapabilityMinor)?,
            ))
            .with_multiprocessors(attribute(hip::hipDeviceAttributeMultiprocessorCount)?))
    }

    fn can_access(&number: &i32, &peer: &i32) -> Result<bool> {
        let mut can = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(hipDeviceCanAccessPeer(&mut can, number, peer)) }?;
        Ok(can != 0)
    }

    #[inline]
    fn binding(&number: &i32) -> Result<Binding> {
        Ok(number as Binding)
    }

    #[inline]
    fn current() -> Result<Binding> {
        let mut number = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(hipGetDevice(&mut number)) }?;
        Ok(number as Binding)
    }

    fn allocate(kind: MemoryKind, bytes: usize) -> Result<u64> {
        let mut address = ptr::null_mut();
        // SAFETY: the pointer is to a local.
        unsafe {
            match kind {
                MemoryKind::Device => call!(hipMalloc(&mut address, bytes)),
                MemoryKind::Pinned => call!(hipHostMalloc(&mut address, bytes, PINNED_FOR_ALL)),
            }
        }?;
        if address.is_null() {
            // HIP reports success with a null pointer for an empty request.
            return Err(Error::invalid_argument(
                "allocate",
                format_args!("HIP gave null for {bytes} bytes"),
            ));
        }
        Ok(address as u64)
    }

    single_calls! {
        set_current(number: Binding) = call!(hipSetDevice(number as i32));
        memory_info(free: &mut usize, total: &mut usize) = call!(hipMemGetInfo(free, total));
        enable_peer_access(peer: Binding) = call!(hipDeviceEnablePeerAccess(peer as i32, 0));
        free(pointer: Pointer) = match pointer.kind {
            MemoryKind::Device => call!(hipFree(pointer.address as _)),
            MemoryKind::Pinned => call!(hipHostFree(pointer.address as _)),
        };

        destroy_stream(stream: Handle) = OwnStream::take_back(stream.cast());
        stream_flags(stream: Handle, flags: &mut u32) =
            call!(hipStreamGetFlags(stream.cast(), flags));
        capture_status(stream: Handle, status: &mut u32) =
            call!(hipStreamIsCapturing(stream.cast(), status));
        query_stream(stream: Handle) -> bool = call!(ready hipStreamQuery(stream.cast()));
        synchronize_stream(stream: Handle) = call!(hipStreamSynchronize(stream.cast()));
        wait_for_device(_stream: Handle) = call!(hipDeviceSynchronize());

        destroy_event(event: Handle) = Box::from_raw(event.cast::<Event>()).destroy();
        record_event(event: Handle, stream: Handle) = Event::at(event).record(stream.cast());
        wait_event(stream: Handle, event: Handle) = Event::at(event).hold_up(stream.cast());
        query_event(event: Handle) -> bool = Event::at(event).is_complete();
        synchronize_event(event: Handle) = Event::at(event).synchronize();

        copy(stream: Handle, dst: Pointer, src: Pointer, bytes: usize) = call!(hipMemcpyAsync(
            dst.address as _, src.address as _, bytes, direction(dst, src), stream.cast()
        ));
        copy_2d(stream: Handle, dst: Pointer, src: Pointer, rows: PitchedRows) =
            call!(hipMemcpy2DAsync(
                dst.address as _, rows.dst_pitch, src.address as _, rows.src_pitch, rows.bytes,
                rows.count, direction(dst, src), stream.cast()
            ));
        copy_peer(stream: Handle, dst: (u64, Binding), src: (u64, Binding), bytes: usize) = call!(
            hipMemcpyPeerAsync(dst.0 as _, dst.1 as _, src.0 as _, src.1 as _, bytes, stream.cast())
        );
        fill(stream: Handle, dst: u64, pattern: Pattern, count: usize) = {
            let (dst, stream) = (dst as Handle, stream.cast());
            match pattern {
                Pattern::U8(value) => call!(hipMemsetD8Async(dst, value, count, stream)),
                Pattern::U16(value) => call!(hipMemsetD16Async(dst, value, count, stream)),
                Pattern::U32(value) => call!(hipMemsetD32Async(dst, value as i32, count, stream)),
            }
        };
    }

    unsafe fn create_stream(new: &mut Handle) -> Result<()> {
        *new = OwnStream::create()?.hand_out().cast();
        Ok(())
    }

    unsafe fn create_event(new: &mut Handle) -> Result<()> {
        *new = Box::into_raw(Box::new(Event::new()?)).cast();
        Ok(())
    }
}
