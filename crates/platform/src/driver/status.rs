//! Turns a driver's results into errors, and notices a fork.

use std::sync::atomic::{AtomicBool, Ordering};

use super::Driver;
use crate::{Error, Result};

static FORKED: AtomicBool = AtomicBool::new(false);

/// A driver's state does not survive a fork, so the child must never call it.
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

#[inline]
pub(crate) fn check<D: Driver>(call: &'static str, code: u32) -> Result<()> {
    if code == 0 { Ok(()) } else { Err(failure::<D>(call, code)) }
}

/// "Not ready" is the usual answer to a query, so it must not pay for building an error.
#[inline]
pub(crate) fn is_ready<D: Driver>(call: &'static str, code: u32) -> Result<bool> {
    if code == D::NOT_READY { Ok(false) } else { check::<D>(call, code).map(|()| true) }
}

#[cold]
pub(crate) fn failure<D: Driver>(call: &'static str, code: u32) -> Error {
    let name = D::claim_failure(code);
    let name = name.unwrap_or_else(|| "an error that the driver cannot name".to_owned());
    Error::Driver { call, code, name }
}
