//! The platforms that a test body runs on.

use scull_platform::{Error, Platform};
use scull_sim::Sim;

pub fn simulated() -> Platform {
    Sim::builder().devices(2).build().platform().clone()
}

/// Panics if the machine has no GPU, so that a test cannot pass without running.
pub fn real() -> Platform {
    let platform = Platform::gpu();
    if let Some(reason) = platform.unavailable() {
        panic!("this test needs a GPU: {reason}");
    }
    platform.clone()
}

pub fn injected() -> Error {
    Error::driver("test", 999, "injected")
}
