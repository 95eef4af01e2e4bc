//! Scull's tensor layer: [`DenseTensor`], [`DeviceContext`] and the kernel [`Registry`].
//!
//! A tensor is an element type, a shape, a layout and storage on a place. Views of it cost no
//! copy, and a [`StridedView`] can be sliced and transposed. A context says where work runs, and finds the kernel for an [`Op`]. [`TensorWriter`] and
//! [`TensorFile`] save and load tensors as safetensors.
//!
//! ```
//! use scull_phi::{DenseTensor, DeviceContext};
//!
//! let context = DeviceContext::best()?;
//! let mut table = DenseTensor::from_slice(&context, &[3, 2], &[1_i32, 2, 3, 4, 5, 6])?;
//! table.view_mut().rows(1..2)?.fill(&context, 0_i32)?;
//! assert_eq!(table.to_vec::<i32>()?, [1, 2, 0, 0, 5, 6]);
//! # Ok::<(), scull_phi::Error>(())
//! ```

// A wildcard arm would send a new element type to the code of another.
#![warn(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]

mod context;
mod debug;
mod dtype;
mod file;
mod launch;
mod meta;
mod registry;
mod shape;
mod strided;
mod tensor;
mod view;

pub use context::DeviceContext;
pub use dtype::{Bool, DType, Element, F8E4M3, F8E5M2};
pub use file::{StoredTensor, TensorFile, TensorWriter};
pub use half::{bf16, f16};
pub use launch::Launch;
pub use meta::Layout;
pub use registry::{Kernel, KernelFn, KernelKey, KernelTable, Op, Registry};
pub use scull_memory::ForeignMemory;
pub use scull_platform::backend::KernelBackend;
pub use scull_platform::{Error, FileError, Result};
pub use shape::Shape;
pub use strided::{Chunks, StridedTensor, StridedView, StridedViewMut};
pub use tensor::DenseTensor;
pub use view::{TensorView, TensorViewMut};
