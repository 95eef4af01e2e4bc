//! Launching a kernel.

use std::ffi::c_void;
use std::ptr::null_mut;

use scull_cuda_shim::driver::{Handle, LaunchAttribute, LaunchOptions};

use super::status::call;
use crate::{LaunchConfig, Result};

const PARAMETER_BUFFER: usize = 1;
const PARAMETER_BUFFER_SIZE: usize = 2;
const PROGRAMMATIC_STREAM_SERIALIZATION: u32 = 6;

/// # Safety
/// The handles are live in the current context, and the arguments fit the kernel.
#[inline]
pub(super) unsafe fn launch(
    stream: Handle,
    function: Handle,
    config: LaunchConfig,
    arguments: &[u8],
) -> Result<()> {
    let mut size = arguments.len();
    let mut buffer: [*mut c_void; 5] = [
        PARAMETER_BUFFER as _,
        arguments.as_ptr() as _,
        PARAMETER_BUFFER_SIZE as _,
        (&raw mut size).cast(),
        null_mut(),
    ];
    let extra = if arguments.is_empty() { null_mut() } else { buffer.as_mut_ptr() };
    let (grid, block, shared_bytes) = (config.grid(), config.block(), config.shared_bytes());
    if config.starts_early() {
        let attributes = &LaunchAttribute {
            id: PROGRAMMATIC_STREAM_SERIALIZATION,
            value: [1, 0, 0, 0, 0, 0, 0, 0],
        };
        let options =
            LaunchOptions { grid, block, shared_bytes, stream, attributes, attribute_count: 1 };
        // SAFETY: the caller vouches for the launch. The driver copies the rest before it returns.
        return unsafe { call!(cuLaunchKernelEx(&options, function, null_mut(), extra)) };
    }
    let ([gx, gy, gz], [bx, by, bz]) = (grid, block);
    // SAFETY: as above.
    unsafe {
        call!(cuLaunchKernel(
            function,
            gx,
            gy,
            gz,
            bx,
            by,
            bz,
            shared_bytes,
            stream,
            null_mut(),
            extra
        ))
    }
}
