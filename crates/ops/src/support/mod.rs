//! What every op needs, and what knows of none.

/// The kernels, structs and constants of `kernels/`, with a module for each file.
#[cfg(feature = "cuda")]
pub(crate) mod bindings {
    include!("../../cubins/bindings.rs");
}
pub(crate) mod check;
pub(crate) mod cpu;
#[cfg(feature = "cuda")]
pub(crate) mod cuda;
pub(crate) mod elements;
pub(crate) mod images;
pub(crate) mod output;
pub(crate) mod scalar;

/// Registers an op's CPU kernel, and its CUDA one if that is built, for each of `$dtypes`.
macro_rules! add_kernels {
    ($table:ident, $dtypes:expr, $cpu:path, $cuda:path) => {
        for dtype in $dtypes {
            use scull_phi::{KernelBackend, KernelKey};
            $table.insert(KernelKey::new(KernelBackend::Cpu, dtype), $cpu);
            #[cfg(feature = "cuda")]
            $table.insert(KernelKey::new(KernelBackend::Cuda, dtype), $cuda);
        }
    };
}
pub(crate) use add_kernels;
