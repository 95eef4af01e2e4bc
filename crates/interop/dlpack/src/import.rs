//! From another library to Scull.

use scull_phi::{DenseTensor, DeviceContext, Error, Result, StridedTensor};

use crate::offer::{OP, Offer, check_not_null};
use crate::sys::{DLManagedTensor, DLManagedTensorVersioned, FLAG_READ_ONLY, VERSION};

/// Takes another library's tensor, with no copy. With the read-only flag, a write to it is an
/// [`Error::ReadOnly`].
///
/// A device's tensor needs a context on that device, and is
/// [shared with](scull_phi::ForeignMemory::shared_with) the context's stream. Host memory needs none.
///
/// **Scull owns `managed` from this call on, whatever the result**, so rename a Python capsule
/// first. The deleter is called once: before an error is returned, or else when the tensor is
/// dropped and the work on it is done. [`with_owner`](scull_phi::ForeignMemory::with_owner)
/// says which call that is.
///
/// # Errors
/// [`Error::Unsupported`] for another major version, strides that need [`import_strided`],
/// memory that is not aligned for its type, and a type, a rank or a kind of device that Scull lacks.
/// [`Error::Mismatch`] for another device than the context's, and [`Error::InvalidArgument`] for
/// a tensor that DLPack itself does not allow.
///
/// # Safety
/// - `managed` is null or a managed tensor whose pointers are valid, and whose deleter may be
///   called on any thread.
/// - The producer's work on it is done or, on a device, in order before the context's stream.
///   Passing [`stream_argument`](crate::stream_argument) to `__dlpack__` sees to that.
/// - From here on, the contract of [`DenseTensor::from_raw`] says who else may use the memory.
pub unsafe fn import(
    context: &DeviceContext,
    managed: *mut DLManagedTensorVersioned,
) -> Result<DenseTensor> {
    // SAFETY: the caller vouches for it.
    unsafe { versioned(context, managed)?.into_dense() }
}

/// As [`import`], with any strides that are not negative. The gaps between the elements are never
/// written.
///
/// # Safety
/// As for [`import`].
pub unsafe fn import_strided(
    context: &DeviceContext,
    managed: *mut DLManagedTensorVersioned,
) -> Result<StridedTensor> {
    // SAFETY: the caller vouches for it.
    unsafe { versioned(context, managed)?.into_strided() }
}

/// # Safety
/// As for [`import`].
unsafe fn versioned(
    context: &DeviceContext,
    managed: *mut DLManagedTensorVersioned,
) -> Result<Offer> {
    check_not_null(managed, "the managed tensor")?;
    // SAFETY: every version has these two fields in this place.
    let (version, deleter) = unsafe { ((*managed).version, (*managed).deleter) };
    let owner = Lender { managed, deleter };
    if version.major != VERSION.major {
        let (major, minor) = (version.major, version.minor);
        let reason = format_args!("its version is {major}.{minor}, and not {}.x", VERSION.major);
        return Err(Error::unsupported(OP, reason));
    }
    // SAFETY: the layout is known now, and the caller vouches for the rest.
    unsafe {
        Offer::read(context, (*managed).dl_tensor, (*managed).flags & FLAG_READ_ONLY != 0, owner)
    }
}

/// As [`import`], for the form from before DLPack 1.0. It has no flags, so the result is writable.
///
/// # Safety
/// As for [`import`].
pub unsafe fn import_legacy(
    context: &DeviceContext,
    managed: *mut DLManagedTensor,
) -> Result<DenseTensor> {
    // SAFETY: the caller vouches for it.
    unsafe { legacy(context, managed)?.into_dense() }
}

/// As [`import_strided`], for the form of [`import_legacy`].
///
/// # Safety
/// As for [`import`].
pub unsafe fn import_strided_legacy(
    context: &DeviceContext,
    managed: *mut DLManagedTensor,
) -> Result<StridedTensor> {
    // SAFETY: the caller vouches for it.
    unsafe { legacy(context, managed)?.into_strided() }
}

/// # Safety
/// As for [`import`].
unsafe fn legacy(context: &DeviceContext, managed: *mut DLManagedTensor) -> Result<Offer> {
    check_not_null(managed, "the managed tensor")?;
    // SAFETY: the caller vouches for it.
    unsafe {
        let owner = Lender { managed, deleter: (*managed).deleter };
        Offer::read(context, (*managed).dl_tensor, false, owner)
    }
}

/// Calls the deleter when dropped, which is what makes that happen once on every path.
struct Lender<M> {
    managed: *mut M,
    deleter: Option<unsafe extern "C" fn(*mut M)>,
}

// SAFETY: the caller of `import` says that any thread may call the deleter.
unsafe impl<M> Send for Lender<M> {}

impl<M> Drop for Lender<M> {
    fn drop(&mut self) {
        if let Some(deleter) = self.deleter {
            // SAFETY: this is the last use of the managed tensor.
            unsafe { deleter(self.managed) };
        }
    }
}
