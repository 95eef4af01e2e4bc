//! Turns the driver's results into errors, and remembers the ones that last.

use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, Ordering};

use cust::error::CudaResult;
use scull_cuda_shim::driver;

use crate::{Error, Result};

pub(super) const OUT_OF_MEMORY: u32 = 2;
pub(super) const NOT_READY: u32 = 600;

static FORKED: AtomicBool = AtomicBool::new(false);

/// The driver's state does not survive a fork, so the child must never call it.
pub(super) fn watch_for_fork() {
    #[cfg(unix)]
    {
        extern "C" fn in_child() {
            FORKED.store(true, Ordering::Relaxed);
        }
        // SAFETY: the handler only stores to an atomic, which is allowed after a fork.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    }
}

#[inline]
pub(super) fn check_not_forked() -> Result<()> {
    if FORKED.load(Ordering::Relaxed) { Err(Error::Forked) } else { Ok(()) }
}

/// Whether the driver documents this code as leaving the context unusable.
pub(super) fn is_sticky(code: u32) -> bool {
    matches!(code, 226 | 700 | 702 | 710 | 714..=719 | 721 | 810 | 911)
}

pub(super) fn name_of(code: u32) -> String {
    let mut name = std::ptr::null();
    // SAFETY: on success the driver stores a static C string.
    unsafe {
        if driver::cuGetErrorName(code, &mut name) == 0 && !name.is_null() {
            return CStr::from_ptr(name).to_string_lossy().into_owned();
        }
    }
    "an error that the driver cannot name".to_owned()
}

#[inline]
pub(super) fn check(call: &'static str, code: u32) -> Result<()> {
    if code == 0 { Ok(()) } else { Err(failure(call, code)) }
}

#[cold]
fn failure(call: &'static str, code: u32) -> Error {
    Error::Driver { call, code, name: name_of(code) }
}

/// Runs one of cust's wrappers, and keeps the driver's own code, which cust would drop.
pub(super) fn through_cust<T>(
    call: &'static str,
    run: impl FnOnce() -> CudaResult<T>,
) -> Result<T> {
    check_not_forked()?;
    scull_cuda_shim::take_forwarded_failure();
    run().map_err(|error| {
        failure(call, scull_cuda_shim::take_forwarded_failure().unwrap_or(error as u32))
    })
}

/// Calls a driver function, and names it in the error.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::cuda::status::check(
            stringify!($function),
            scull_cuda_shim::driver::$function($($argument),*),
        )
    };
}
pub(super) use call;

/// Reads the code `expected` as `None` and not as a failure.
pub(super) fn unless(expected: u32, result: Result<()>) -> Result<Option<()>> {
    match result {
        Err(Error::Driver { code, .. }) if code == expected => Ok(None),
        other => other.map(Some),
    }
}
