//! The runtime's functions and constants. A test has the C compiler check these tables.

#![allow(non_camel_case_types, non_snake_case, non_upper_case_globals, clippy::too_many_arguments)]

use std::ffi::{CStr, c_char, c_void};

/// What a `hipStream_t` points to.
#[derive(Debug)]
#[repr(C)]
pub struct ihipStream_t([u8; 0]);

/// What a `hipEvent_t` points to.
#[derive(Debug)]
#[repr(C)]
pub struct ihipEvent_t([u8; 0]);

/// A stream.
pub type Stream = *mut ihipStream_t;
/// An event.
pub type Event = *mut ihipEvent_t;

macro_rules! constants {
    ($($name:ident = $value:literal;)*) => {
        $(
            #[doc = concat!("The header's `", stringify!($name), "`.")]
            pub const $name: u32 = $value;
        )*

        #[cfg(all(test, target_arch = "x86_64"))]
        pub(crate) const CONSTANTS: &[(&str, u32)] = &[$((stringify!($name), $name)),*];
    };
}

constants! {
    hipErrorOutOfMemory = 2;
    hipErrorInsufficientDriver = 35;
    hipErrorNoDevice = 100;
    hipErrorECCNotCorrectable = 214;
    hipErrorNotReady = 600;
    hipErrorIllegalAddress = 700;
    hipErrorLaunchTimeOut = 702;
    hipErrorAssert = 710;
    hipErrorLaunchFailure = 719;
    hipDeviceAttributeComputeCapabilityMajor = 23;
    hipDeviceAttributeComputeCapabilityMinor = 61;
    hipDeviceAttributeMultiprocessorCount = 63;
    hipMemcpyHostToDevice = 1;
    hipMemcpyDeviceToHost = 2;
    hipMemcpyDeviceToDevice = 3;
    hipHostMallocPortable = 0x1;
    hipHostMallocMapped = 0x2;
    hipHostMallocCoherent = 0x4000_0000;
    hipStreamNonBlocking = 0x1;
    hipEventDisableTiming = 0x2;
}

macro_rules! functions {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {
        scull_loader::functions! { in crate::LIBRARY; $($name($($argument: $type),*);)* }

        /// Each function's name, and its type in C.
        #[cfg(all(test, target_arch = "x86_64"))]
        pub(crate) fn signatures() -> Vec<(&'static str, String)> {
            use crate::rocm::{CType, function_type};
            vec![
                (GET_ERROR_NAME, GetErrorName::in_c()),
                $((stringify!($name), function_type::<u32>(&[$(<$type>::in_c()),*])),)*
            ]
        }
    };
}

functions! {
    hipRuntimeGetVersion(version: *mut i32);
    hipGetLastError();
    hipGetDeviceCount(count: *mut i32);
    hipGetDevice(number: *mut i32);
    hipSetDevice(number: i32);
    hipDeviceGet(device: *mut i32, number: i32);
    hipDeviceGetName(name: *mut c_char, capacity: i32, device: i32);
    hipDeviceTotalMem(bytes: *mut usize, device: i32);
    hipDeviceGetAttribute(value: *mut i32, attribute: u32, number: i32);
    hipDeviceCanAccessPeer(can: *mut i32, number: i32, peer: i32);
    hipDeviceEnablePeerAccess(peer: i32, flags: u32);
    hipDeviceSynchronize();
    hipMemGetInfo(free: *mut usize, total: *mut usize);
    hipMalloc(address: *mut *mut c_void, bytes: usize);
    hipFree(address: *mut c_void);
    hipHostMalloc(address: *mut *mut c_void, bytes: usize, flags: u32);
    hipHostFree(address: *mut c_void);
    hipMemcpyAsync(dst: *mut c_void, src: *const c_void, bytes: usize, kind: u32, stream: Stream);
    hipMemcpy2DAsync(
        dst: *mut c_void, dst_pitch: usize, src: *const c_void, src_pitch: usize, row_bytes: usize,
        rows: usize, kind: u32, stream: Stream
    );
    hipMemcpyPeerAsync(
        dst: *mut c_void, dst_number: i32, src: *const c_void, src_number: i32, bytes: usize,
        stream: Stream
    );
    hipMemsetD8Async(dst: *mut c_void, value: u8, count: usize, stream: Stream);
    hipMemsetD16Async(dst: *mut c_void, value: u16, count: usize, stream: Stream);
    hipMemsetD32Async(dst: *mut c_void, value: i32, count: usize, stream: Stream);
    hipStreamCreateWithFlags(stream: *mut Stream, flags: u32);
    hipStreamDestroy(stream: Stream);
    hipStreamGetFlags(stream: Stream, flags: *mut u32);
    hipStreamIsCapturing(stream: Stream, status: *mut u32);
    hipStreamQuery(stream: Stream);
    hipStreamSynchronize(stream: Stream);
    hipStreamWaitEvent(stream: Stream, event: Event, flags: u32);
    hipEventCreateWithFlags(event: *mut Event, flags: u32);
    hipEventDestroy(event: Event);
    hipEventRecord(event: Event, stream: Stream);
    hipEventQuery(event: Event);
    hipEventSynchronize(event: Event);
}

/// The one function that returns no result code.
const GET_ERROR_NAME: &str = "hipGetErrorName";
type GetErrorName = unsafe extern "C" fn(u32) -> *const c_char;

/// The runtime's name for a result code.
pub fn error_name(code: u32) -> Option<String> {
    let address = crate::LIBRARY.resolve(GET_ERROR_NAME).ok()?;
    // SAFETY: the symbol has this signature, takes any code, and returns a static C string.
    unsafe {
        let name = std::mem::transmute::<*const c_void, GetErrorName>(address as _)(code);
        (!name.is_null()).then(|| CStr::from_ptr(name).to_string_lossy().into_owned())
    }
}
