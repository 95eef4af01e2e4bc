//! A tensor that another library holds, and the block that it holds it by.

use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use scull_memory::{Slice, SliceMut};
use scull_phi::{DenseTensor, Error, Result, Shape, StridedTensor, StridedView, StridedViewMut};
use scull_platform::Device;

use crate::consumer::follow_device;
use crate::sys::{
    DLDataType, DLDevice, DLManagedTensor, DLManagedTensorVersioned, DLTensor, FLAG_READ_ONLY,
    VERSION,
};
use crate::{Consumer, device_of, dtype};

const OP: &str = "dlpack export";

/// A tensor that owns its storage.
pub(crate) trait Lent: Send + Sync + 'static {
    fn elements(&self) -> StridedView<'_>;

    /// `None` if it may overlap itself.
    fn elements_mut(&mut self) -> Option<StridedViewMut<'_>>;

    fn span(&self) -> Slice<'_, u8> {
        // SAFETY: this crate uses a span only to order work, and looks at none of its bytes.
        unsafe { self.elements().into_span() }
    }

    /// `None` unless it may be written.
    fn span_mut(&mut self) -> Option<SliceMut<'_, u8>> {
        // SAFETY: as for `span`.
        self.elements_mut()
            .map(|view| unsafe { view.into_span() })
            .filter(|span| !span.is_read_only())
    }
}

impl Lent for DenseTensor {
    fn elements(&self) -> StridedView<'_> {
        self.strided()
    }

    fn elements_mut(&mut self) -> Option<StridedViewMut<'_>> {
        Some(self.strided_mut())
    }
}

impl Lent for StridedTensor {
    fn elements(&self) -> StridedView<'_> {
        self.view()
    }

    fn elements_mut(&mut self) -> Option<StridedViewMut<'_>> {
        self.view_mut().ok()
    }
}

fn types_of(tensor: StridedView<'_>) -> Result<(DLDevice, DLDataType)> {
    let unknown = || Error::unsupported(OP, format_args!("DLPack has no {}", tensor.dtype()));
    Ok((device_of(tensor.place())?, dtype::to_dlpack(tensor.dtype()).ok_or_else(unknown)?))
}

/// All that a managed tensor points to.
pub(crate) struct Loan {
    tensor: Arc<dyn Lent>,
    types: (DLDevice, DLDataType),
    is_read_only: bool,
    shape: [i64; Shape::MAX_RANK],
    strides: [i64; Shape::MAX_RANK],
    device_to_follow: Option<Device>,
}

impl Drop for Loan {
    fn drop(&mut self) {
        if let Some(device) = &self.device_to_follow
            && let Err(error) = follow_device(device, self.tensor.span())
        {
            tracing::warn!(%error, "leaked a tensor that its consumer may still be using");
            std::mem::forget(Arc::clone(&self.tensor));
        }
    }
}

/// The header comes first, so that its address is the block's.
#[repr(C)]
struct Block<H> {
    header: MaybeUninit<H>,
    loan: Loan,
}

impl Loan {
    /// Gives the tensor up. After an error, `refuse` gets it back.
    pub(crate) fn give<T: Lent, E>(
        mut tensor: T,
        consumer: &Consumer,
        must_be_writable: bool,
        refuse: fn(Error, T) -> E,
    ) -> Result<Self, E> {
        let received = types_of(tensor.elements()).and_then(|types| match tensor.span_mut() {
            Some(span) => consumer.receive_mut(span).map(|()| (types, false)),
            None if must_be_writable => Err(Error::read_only(OP)),
            None => consumer.receive(tensor.span()).map(|()| (types, true)),
        });
        match received {
            Ok((types, is_read_only)) => {
                Ok(Self::new(Arc::new(tensor), types, is_read_only, consumer))
            }
            Err(error) => Err(refuse(error, tensor)),
        }
    }

    pub(crate) fn share(tensor: &Arc<impl Lent>, consumer: &Consumer) -> Result<Self> {
        let types = types_of(tensor.elements())?;
        consumer.receive(tensor.span())?;
        Ok(Self::new(tensor.clone(), types, true, consumer))
    }

    fn new(
        tensor: Arc<dyn Lent>,
        types: (DLDevice, DLDataType),
        is_read_only: bool,
        consumer: &Consumer,
    ) -> Self {
        let (view, mut step) = (tensor.elements(), 1);
        let (mut shape, mut strides) = ([0; Shape::MAX_RANK], [0; Shape::MAX_RANK]);
        // A shape's lengths, their products and the strides fit an `isize`.
        for (axis, (&length, &stride)) in view.shape().iter().zip(view.strides()).enumerate().rev()
        {
            // A consumer may know a dense tensor only by the usual strides, even on its single axes.
            (shape[axis], strides[axis]) =
                (length as i64, if view.is_dense() { step } else { stride as i64 });
            step *= length.max(1) as i64;
        }
        let device_to_follow = consumer.device_to_follow(tensor.span());
        Self { tensor, types, is_read_only, shape, strides, device_to_follow }
    }

    pub(crate) fn versioned(self) -> NonNull<DLManagedTensorVersioned> {
        let flags = if self.is_read_only { FLAG_READ_ONLY } else { 0 };
        self.manage(|dl_tensor| DLManagedTensorVersioned {
            version: VERSION,
            manager_ctx: ptr::null_mut(),
            deleter: Some(delete),
            flags,
            dl_tensor,
        })
    }

    pub(crate) fn legacy(self) -> NonNull<DLManagedTensor> {
        self.manage(|dl_tensor| DLManagedTensor {
            dl_tensor,
            manager_ctx: ptr::null_mut(),
            deleter: Some(delete),
        })
    }

    fn manage<H>(self, header: impl FnOnce(DLTensor) -> H) -> NonNull<H> {
        let ((device, dtype), ndim) = (self.types, self.tensor.elements().shape().rank() as i32);
        let bytes = self.tensor.span();
        let data = if bytes.is_empty() { ptr::null_mut() } else { bytes.address() as _ };
        let block = Box::into_raw(Box::new(Block { header: MaybeUninit::uninit(), loan: self }));
        // SAFETY: the block is live, and is not moved until the deleter frees it.
        unsafe {
            let shape = (&raw mut (*block).loan.shape).cast();
            let strides = (&raw mut (*block).loan.strides).cast();
            let tensor = DLTensor { data, device, ndim, dtype, shape, strides, byte_offset: 0 };
            (*block).header.write(header(tensor));
            NonNull::new_unchecked(block.cast())
        }
    }
}

/// # Safety
/// `header` is null, or came from [`Loan::manage`] and is not used again.
unsafe extern "C" fn delete<H>(header: *mut H) {
    if !header.is_null() {
        // SAFETY: the header is the start of a boxed block.
        drop(unsafe { Box::from_raw(header.cast::<Block<H>>()) });
    }
}
