//! A C library for `python/probe.py`, through which scripts test `scull-dlpack`.
//!
//! Each function returns null, or the text of an error, which lasts until the thread's next one.
//! A context or a tensor is a box, and the last parameter takes a result.

use std::cell::RefCell;
use std::ffi::{CString, c_char, c_void};
use std::ptr;

use scull_dlpack::sys::DLDevice;
use scull_dlpack::{
    Consumer, device_of, export, export_legacy, export_strided, import, import_legacy,
    import_strided,
};
use scull_memory::Stream;
use scull_phi::{DType, DenseTensor, DeviceContext, Result};
use scull_platform::{Gpu, Pinned};

/// Stands for Python's `None` as a stream.
const NO_STREAM: isize = isize::MIN;

fn report(body: impl FnOnce() -> Result<()>) -> *const c_char {
    thread_local! {
        static LATEST: RefCell<CString> = RefCell::default();
    }
    let Err(error) = body() else { return ptr::null() };
    LATEST.set(CString::new(error.to_string()).unwrap_or_default());
    LATEST.with_borrow(|text| text.as_ptr())
}

macro_rules! entry_points {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident: $type:ty),*) $body:block)*) => {$(
        $(#[$doc])*
        ///
        /// # Safety
        /// The arguments keep the contracts of the functions that it calls.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name($($argument: $type),*) -> *const c_char {
            report(|| {
                $body;
                Ok(())
            })
        }
    )*};
}

type Out<'a, T> = &'a mut Option<Box<T>>;

entry_points! {
    /// A context on the CPU.
    fn probe_cpu(out: Out<'_, DeviceContext>) {
        *out = Some(Box::new(DeviceContext::cpu()))
    }

    /// A context on the first GPU, with a stream of its own or the one given.
    fn probe_gpu(handle: isize, out: Out<'_, DeviceContext>) {
        let stream = match handle {
            NO_STREAM => Stream::new(Gpu::first()?),
            // SAFETY: the script keeps the stream alive.
            _ => unsafe { Stream::from_raw(Gpu::first()?, handle.cast_unsigned()) },
        };
        *out = Some(Box::new(DeviceContext::from_stream(stream?)))
    }

    /// Drops a context.
    fn probe_drop_context(context: Box<DeviceContext>) {
        drop(context)
    }

    /// Waits for a context.
    fn probe_synchronize(context: &DeviceContext) {
        context.synchronize()?
    }

    /// The stream to pass to a producer.
    fn probe_stream_argument(context: &DeviceContext, out: &mut isize) {
        *out = scull_dlpack::stream_argument(context)?.unwrap_or(NO_STREAM)
    }

    /// Takes the contents of a capsule.
    fn probe_import(
        context: &DeviceContext, managed: *mut c_void, is_legacy: bool, out: Out<'_, DenseTensor>
    ) {
        // SAFETY: the pointer is from a capsule of this kind, which has been renamed.
        let tensor = unsafe {
            if is_legacy { import_legacy(context, managed.cast()) } else { import(context, managed.cast()) }
        };
        *out = Some(Box::new(tensor?))
    }

    /// Gives a tensor up for a capsule.
    fn probe_export(tensor: Box<DenseTensor>, stream: isize, is_legacy: bool, out: &mut *mut c_void) {
        let stream = Some(stream).filter(|&stream| stream != NO_STREAM);
        // SAFETY: the consumer keeps its stream during `__dlpack__`.
        let consumer = unsafe { Consumer::from_stream_argument(tensor.place(), stream) }?;
        *out = if is_legacy {
            export_legacy(*tensor, &consumer)?.as_ptr().cast()
        } else {
            export(*tensor, &consumer)?.as_ptr().cast()
        }
    }

    /// Takes the contents of a capsule with any strides, adds 1 to every element, and gives back the
    /// transpose for another capsule.
    fn probe_increment_and_transpose(context: &DeviceContext, managed: *mut c_void, out: &mut *mut c_void) {
        // SAFETY: the pointer is from a versioned capsule, which has been renamed.
        let mut tensor = unsafe { import_strided(context, managed.cast()) }?;
        scull_ops::add_in_place(context, tensor.view_mut()?, 1)?;
        tensor.set_view(|view| view.transpose(0, -1))?;
        *out = export_strided(tensor, &Consumer::Host)?.as_ptr().cast()
    }

    /// Where a tensor is.
    fn probe_device(tensor: &DenseTensor, out: &mut DLDevice) {
        *out = device_of(tensor.place())?
    }

    /// The address of a tensor's first element.
    fn probe_address(tensor: &DenseTensor, out: &mut u64) {
        *out = tensor.view().into_bytes().address()
    }

    /// Drops a tensor.
    fn probe_drop_tensor(tensor: Box<DenseTensor>) {
        drop(tensor)
    }

    /// A vector of `f32` in Scull's memory, which nothing has written.
    fn probe_empty(context: &DeviceContext, len: usize, out: Out<'_, DenseTensor>) {
        *out = Some(Box::new(DenseTensor::empty(context, DType::F32, &[len])?))
    }

    /// A copy in memory that the first GPU has pinned.
    fn probe_pin(context: &DeviceContext, tensor: &DenseTensor, out: Out<'_, DenseTensor>) {
        *out = Some(Box::new(tensor.copy_to_place(context, Pinned::new(Gpu::first()?))?))
    }

    /// Fills a tensor of `f32`.
    fn probe_fill(context: &DeviceContext, tensor: &mut DenseTensor, value: f32) {
        tensor.fill(context, value)?
    }

    /// Runs an op.
    fn probe_embedding(
        context: &DeviceContext, weight: &DenseTensor, index: &DenseTensor, out: Out<'_, DenseTensor>
    ) {
        *out = Some(Box::new(scull_ops::embedding(context, weight, index, None)?))
    }
}
