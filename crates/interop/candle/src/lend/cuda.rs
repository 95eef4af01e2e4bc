//! candle's device memory as views, and its stream as a context.

use std::cell::RefCell;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use candle_core::backend::{BackendDevice, BackendStorage};
use candle_core::cuda::CudaStorageSlice;
use candle_core::cuda::cudarc::driver::{CudaStream, DevicePtr, DevicePtrMut};
use candle_core::{CudaDevice, CudaStorage, DType, Layout, Result, Shape};
use scull_memory::{ForeignMemory, Stream};
use scull_phi::{DenseTensor, DeviceContext, StridedView, TensorViewMut};
use scull_platform::Platform;

use super::{Lend, covered, element_type, match_elements, unsupported, view_in};
use crate::error::wrap;

thread_local! {
    /// A context keeps its ops' errors and scratch memory, so it outlives the call. Each thread has
    /// its own, since candle's usual stream is another one on each thread.
    static CONTEXTS: RefCell<Contexts> = const { RefCell::new(Contexts(Vec::new())) };
}

struct Contexts(Vec<(Weak<CudaStream>, DeviceContext)>);

/// Dropping a context opens spans, and a subscriber may abort on those while its thread is ending.
/// So the next thread that makes one drops them.
fn orphans() -> MutexGuard<'static, Vec<DeviceContext>> {
    static ORPHANS: Mutex<Vec<DeviceContext>> = Mutex::new(Vec::new());
    ORPHANS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Drop for Contexts {
    fn drop(&mut self) {
        orphans().extend(self.0.drain(..).map(|(_, context)| context));
    }
}

impl Lend for CudaStorage {
    fn context(device: &CudaDevice) -> Result<DeviceContext> {
        let stream = device.cuda_stream();
        let key = Arc::downgrade(&stream);
        CONTEXTS.with_borrow_mut(|Contexts(contexts)| {
            if let Some((_, context)) = contexts.iter().find(|(known, _)| known.ptr_eq(&key)) {
                return Ok(context.clone());
            }
            contexts.retain(|(known, _)| known.strong_count() > 0);
            orphans().clear();
            let context = context_on(&stream).map_err(wrap)?;
            contexts.push((key, context.clone()));
            Ok(context)
        })
    }

    fn allocate(device: &CudaDevice, dtype: DType, shape: &Shape) -> Result<Self> {
        // SAFETY: an op writes all of its output, and the storage is dropped if the op fails.
        unsafe { device.alloc_uninit(shape, dtype) }
    }

    fn read<R>(
        op: &'static str,
        context: &DeviceContext,
        inputs: &[(&Self, &Layout)],
        body: impl FnOnce(&[StridedView<'_>]) -> Result<R>,
    ) -> Result<R> {
        let (mut tensors, mut uses) = (Vec::new(), Vec::new());
        for &(storage, _) in inputs {
            let dtype = storage.dtype();
            let ((address, in_use), len) = match_elements!(&storage.slice, CudaStorageSlice(slice) => {
                (slice.device_ptr(slice.stream()), slice.len())
            }, _ => return Err(unsupported(op, dtype)));
            uses.push(in_use);
            // SAFETY: the storage is borrowed until the tensor is dropped, and is only read.
            tensors.push(unsafe {
                borrow(op, context, (address, len), dtype, &Layout::contiguous(len))
            }?);
        }
        // Dropping `uses` afterwards tells cudarc of the work, if it is tracking its streams.
        let views =
            tensors.iter().zip(inputs).map(|(whole, (_, layout))| view_in(whole.view(), layout));
        body(&views.collect::<Result<Vec<_>>>()?)
    }

    fn write(
        &mut self,
        op: &'static str,
        context: &DeviceContext,
        layout: &Layout,
        body: impl FnOnce(TensorViewMut<'_>) -> scull_phi::Result<()>,
    ) -> Result<()> {
        let (dtype, stream) = (self.dtype(), self.device.cuda_stream());
        let (len, (address, _in_use)) = match_elements!(&mut self.slice, CudaStorageSlice(slice) => {
            (slice.len(), slice.device_ptr_mut(&stream))
        }, _ => return Err(unsupported(op, dtype)));
        // SAFETY: the storage is borrowed alone until the tensor is dropped.
        let mut tensor = unsafe { borrow(op, context, (address, len), dtype, layout) }?;
        body(tensor.view_mut()).map_err(wrap)
    }
}

fn context_on(stream: &CudaStream) -> scull_phi::Result<DeviceContext> {
    let platform = Platform::cuda();
    // If Scull has no device at all, this says why.
    platform.first_device()?;
    let device = platform.device(stream.context().ordinal())?;
    // SAFETY: candle's streams belong to the primary context. The result is used only in calls that
    // hold the candle device, which keeps its stream alive.
    unsafe { Stream::from_raw(device, stream.cu_stream() as usize) }.map(DeviceContext::from_stream)
}

/// The part of an allocation of `len` elements that `layout` covers.
///
/// # Safety
/// It is candle's, on the device of `context`, and is borrowed for as long as the result lives:
/// alone, if the result is written.
unsafe fn borrow(
    op: &'static str,
    context: &DeviceContext,
    (address, len): (u64, usize),
    dtype: DType,
    layout: &Layout,
) -> Result<DenseTensor> {
    let dtype = element_type(op, dtype)?;
    let start = address + (covered(op, layout, len)?.start * dtype.size()) as u64;
    let memory = ForeignMemory::new(start).shared_with(context.require_stream(op).map_err(wrap)?);
    // SAFETY: the range lies in the allocation, which candle uses and frees in order on that stream.
    unsafe { DenseTensor::from_raw(context.place(), memory, dtype, layout.dims()) }.map_err(wrap)
}
