//! The runtime's C functions, with the signatures of `hip_runtime_api.h`.

#![allow(non_snake_case)]

use std::ffi::{c_char, c_void};
use std::thread;

use crate::code::{ILLEGAL_ADDRESS, INVALID_VALUE, NO_DEVICE, OUT_OF_MEMORY};
use crate::entry_points::entry_points;
use crate::state::{Handle, Needs, Out, state};

pub(crate) fn resolve(name: &str) -> *const c_void {
    let has_hip = state().machine.hip.is_some();
    match name {
        _ if !has_hip => std::ptr::null(),
        "hipGetErrorName" => hipGetErrorName as *const c_void,
        "hipGetLastError" => hipGetLastError as *const c_void,
        _ => resolve_listed(name),
    }
}

extern "C" fn hipGetErrorName(code: u32) -> *const c_char {
    let name = match code {
        INVALID_VALUE => c"hipErrorInvalidValue",
        OUT_OF_MEMORY => c"hipErrorOutOfMemory",
        NO_DEVICE => c"hipErrorNoDevice",
        ILLEGAL_ADDRESS => c"hipErrorIllegalAddress",
        _ => c"hipErrorUnknown",
    };
    name.as_ptr()
}

extern "C" fn hipGetLastError() -> u32 {
    state().hip.last_errors.remove(&thread::current().id()).unwrap_or(0)
}

entry_points! {
    fn resolve_listed, served by serve_hip;
    Init {
        hipRuntimeGetVersion(version: Out<i32>) => hip_version;
        hipGetDeviceCount(count: Out<i32>) => device_count;
        hipGetDevice(number: Out<i32>) => hip_get_device;
        hipSetDevice(number: i32) => hip_set_device;
        hipDeviceGet(device: Out<i32>, number: i32) => device_by_ordinal;
        hipDeviceGetName(name: *mut c_char, capacity: i32, device: i32) => device_name;
        hipDeviceTotalMem(bytes: Out<usize>, device: i32) => total_memory;
        hipDeviceGetAttribute(value: Out<i32>, which: u32, number: i32) => hip_attribute;
        hipDeviceCanAccessPeer(can: Out<i32>, number: i32, peer: i32) => hip_can_access;
    }
    Context {
        hipDeviceEnablePeerAccess(peer: i32, flags: u32) => hip_enable_peer;
        hipDeviceSynchronize() => hip_await_device;
        hipMemGetInfo(free: Out<usize>, total: Out<usize>) => memory_info;
        hipMalloc(address: Out<u64>, bytes: usize) => hip_malloc;
        hipFree(address: u64) => free_device;
        hipHostMalloc(address: Out<u64>, bytes: usize, flags: u32) => hip_pin;
        hipHostFree(address: u64) => free_pinned;
        hipMemcpyAsync(dst: u64, src: u64, bytes: usize, kind: u32, stream: Handle) => hip_copy;
        hipMemcpy2DAsync(
            dst: u64, dst_pitch: usize, src: u64, src_pitch: usize, row_bytes: usize, rows: usize,
            kind: u32, stream: Handle
        ) => hip_copy_2d;
        hipMemcpyPeerAsync(
            dst: u64, dst_number: i32, src: u64, src_number: i32, bytes: usize, stream: Handle
        ) => hip_copy_peer;
        hipMemsetD8Async(dst: u64, value: u8, count: usize, stream: Handle) => hip_fill;
        hipMemsetD16Async(dst: u64, value: u16, count: usize, stream: Handle) => hip_fill;
        hipMemsetD32Async(dst: u64, value: u32, count: usize, stream: Handle) => hip_fill;
        hipStreamCreateWithFlags(stream: Out<Handle>, flags: u32) => create_stream;
        hipStreamDestroy(stream: Handle) => hip_destroy_stream;
        hipStreamGetFlags(stream: Handle, flags: Out<u32>) => stream_flags;
        hipStreamIsCapturing(stream: Handle, status: Out<u32>) => capture_status;
        hipStreamQuery(stream: Handle) => hip_query_stream;
        hipStreamSynchronize(stream: Handle) => hip_await_stream;
        hipStreamWaitEvent(stream: Handle, event: Handle, flags: u32) => hip_wait_event;
        hipEventCreateWithFlags(event: Out<Handle>, flags: u32) => create_event;
        hipEventDestroy(event: Handle) => destroy_event;
        hipEventRecord(event: Handle, stream: Handle) => hip_record;
        hipEventQuery(event: Handle) => hip_query_event;
        hipEventSynchronize(event: Handle) => hip_await_event;
    }
}
