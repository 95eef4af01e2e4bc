//! From Scull to another library.

use std::ptr::NonNull;
use std::sync::Arc;

use scull_phi::{DenseTensor, Result, StridedTensor};

use crate::loan::Loan;
use crate::sys::{DLManagedTensor, DLManagedTensorVersioned};
use crate::{Consumer, ExportError, StridedExportError};

/// Gives a tensor to another library. It lives until that library calls the deleter, once, on any
/// thread. If it is read-only, so is the result.
///
/// # Errors
/// [`Unwritten`](scull_phi::Error::Unwritten) if nothing has written it, and
/// [`Unsupported`](scull_phi::Error::Unsupported) if DLPack has no name for its place.
/// The error holds the tensor.
pub fn export(
    tensor: DenseTensor,
    consumer: &Consumer,
) -> Result<NonNull<DLManagedTensorVersioned>, ExportError> {
    Loan::give(tensor, consumer, false, ExportError::new).map(Loan::versioned)
}

/// As [`export`], for a consumer from before DLPack 1.0.
///
/// # Errors
/// Also [`ReadOnly`](scull_phi::Error::ReadOnly), since this form cannot forbid writes.
pub fn export_legacy(
    tensor: DenseTensor,
    consumer: &Consumer,
) -> Result<NonNull<DLManagedTensor>, ExportError> {
    Loan::give(tensor, consumer, true, ExportError::new).map(Loan::legacy)
}

/// Lends a tensor that you go on reading, with the read-only flag set. The result holds a clone of
/// the `Arc` until its deleter is called.
///
/// Nothing enforces the flag, and PyTorch ignores it: the program must not write what it is lent.
pub fn export_read_only(
    tensor: &Arc<DenseTensor>,
    consumer: &Consumer,
) -> Result<NonNull<DLManagedTensorVersioned>> {
    Loan::share(tensor, consumer).map(Loan::versioned)
}

/// As [`export`], with the tensor's strides. One that may overlap itself, as a broadcast does, gets
/// the read-only flag.
pub fn export_strided(
    tensor: StridedTensor,
    consumer: &Consumer,
) -> Result<NonNull<DLManagedTensorVersioned>, StridedExportError> {
    Loan::give(tensor, consumer, false, StridedExportError::new).map(Loan::versioned)
}

/// As [`export_legacy`], with the tensor's strides. It refuses one that may overlap itself.
pub fn export_strided_legacy(
    tensor: StridedTensor,
    consumer: &Consumer,
) -> Result<NonNull<DLManagedTensor>, StridedExportError> {
    Loan::give(tensor, consumer, true, StridedExportError::new).map(Loan::legacy)
}

/// As [`export_read_only`], with the tensor's strides.
pub fn export_strided_read_only(
    tensor: &Arc<StridedTensor>,
    consumer: &Consumer,
) -> Result<NonNull<DLManagedTensorVersioned>> {
    Loan::share(tensor, consumer).map(Loan::versioned)
}
