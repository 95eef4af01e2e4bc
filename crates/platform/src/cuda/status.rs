//! Calls to the driver that give Scull's errors.

use std::ffi::CStr;

use cust::error::CudaResult;
use scull_cuda_shim::driver;

use super::Cuda;
use crate::Result;
use crate::driver::status::failure;

pub(super) fn name_of(code: u32) -> Option<String> {
    let mut name = std::ptr::null();
    // SAFETY: on success the driver stores a static C string.
    unsafe {
        (driver::cuGetErrorName(code, &mut name) == 0 && !name.is_null())
            .then(|| CStr::from_ptr(name).to_string_lossy().into_owned())
    }
}

/// Runs one of cust's wrappers, and keeps the driver's own code, which cust would drop.
pub(super) fn through_cust<T>(
    call: &'static str,
    run: impl FnOnce() -> CudaResult<T>,
) -> Result<T> {
    scull_cuda_shim::take_forwarded_failure();
    run().map_err(|error| {
        failure::<Cuda>(call, scull_cuda_shim::take_forwarded_failure().unwrap_or(error as u32))
    })
}

/// Calls a driver function, and names it in the error. `ready` is for a query.
macro_rules! call {
    ($function:ident $arguments:tt) => {
        call!(@check, $function $arguments)
    };
    (ready $function:ident $arguments:tt) => {
        call!(@is_ready, $function $arguments)
    };
    (@$reader:ident, $function:ident $arguments:tt) => {
        $crate::driver::status::$reader::<$crate::cuda::Cuda>(
            stringify!($function),
            scull_cuda_shim::driver::$function $arguments,
        )
    };
}
pub(super) use call;
