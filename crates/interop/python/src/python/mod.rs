//! The extension module `scull._native`. `python/scull/_native.pyi` has its types.

mod averager;
mod dlpack;
mod errors;
mod exchange;
mod fused;
mod kernel;
mod launch;
mod lending;
mod op;
mod pinned;
mod streams;
mod tables;

use pyo3::prelude::*;

/// Scull's kernels, as `scull.torch` calls them. Nothing here is public.
#[pymodule]
mod _native {
    #[pymodule_export]
    use super::averager::Averager;
    #[pymodule_export]
    use super::dlpack::{Context, Tensor};
    #[pymodule_export]
    use super::errors::{BadIndex, BadOffset, BadTableValue, Invalid, Unsupported};
    #[pymodule_export]
    use super::fused::{plan_lengths, run_fused};
    #[pymodule_export]
    use super::kernel::Kernel;
    #[pymodule_export]
    use super::op::Op;
    #[pymodule_export]
    use super::pinned::PinnedBlock;
    #[pymodule_export]
    use super::streams::{devices_used, has_fault, take_faults, why_no_gpu};
    #[pymodule_export]
    use super::tables::{Plan, TableSet};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
