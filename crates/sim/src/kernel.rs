//! Runs a host kernel so that neither its panic nor its use of rayon can harm the waiting thread.

use std::panic::{self, AssertUnwindSafe};
use std::sync::LazyLock;
use std::thread;

use rayon::{ThreadPool, ThreadPoolBuilder};
use scull_platform::backend::HostKernel;

use crate::Violation;

/// A kernel this small is not worth splitting over threads, nor worth handing to another.
const SMALL_BYTES: usize = 4 << 10;

/// Every thread of the caller's pool may be blocked in a wait for the kernel. These never are.
static POOL: LazyLock<ThreadPool> = LazyLock::new(|| {
    let builder = ThreadPoolBuilder::new().thread_name(|number| format!("scull-sim-{number}"));
    builder.build().expect("the simulator could not start its threads")
});

/// # Safety
/// As for [`HostKernel::run`].
pub(crate) unsafe fn run(kernel: &HostKernel) -> Result<(), Violation> {
    // SAFETY: the caller's promise.
    let body = || unsafe { kernel.run() };
    let bytes: usize = kernel.footprint().iter().map(|range| range.bytes).sum();
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
        if rayon::current_thread_index().is_some() {
            // A rayon thread takes other jobs while it waits, and one might wait for this kernel.
            thread::scope(|scope| scope.spawn(|| POOL.install(body)).join())
                .unwrap_or_else(|payload| panic::resume_unwind(payload));
        } else if bytes > SMALL_BYTES {
            POOL.install(body);
        } else {
            body();
        }
    }));
    outcome.map_err(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let message = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Violation::KernelPanic { op: kernel.name(), message: message.to_owned() }
    })
}
