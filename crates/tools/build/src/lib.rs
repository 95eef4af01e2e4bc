//! Drives nvcc to turn a folder of CUDA sources into images that Scull embeds.
//!
//! Run it by hand, not from a build script, and commit its output: users then never need nvcc.
//! For each `NAME.cu` the output's `images.rs` defines a `scull_platform::ImageSet` called `NAME`.
//! [`Kernels::with_bindings`] also writes the Rust side of each kernel's arguments.
//!
//! ```no_run
//! let kernels = scull_build::Kernels::new("kernels", "cubins");
//! kernels.build(&scull_build::Nvcc::find()?)?;
//! // In CI, with no nvcc:
//! kernels.check()?;
//! # Ok::<(), scull_build::Error>(())
//! ```

mod bindings;
mod error;
mod headers;
mod kernels;
mod manifest;
mod nvcc;
mod packing;
mod target;

pub use error::Error;
pub use kernels::Kernels;
pub use nvcc::Nvcc;
