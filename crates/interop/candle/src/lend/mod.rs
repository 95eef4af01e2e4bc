//! Lends candle's storage to Scull for one call, with no copy.

mod cpu;
#[cfg_attr(not(feature = "cuda"), path = "no_cuda.rs")]
mod cuda;
pub(crate) mod vars;

use std::ops::Range;

use candle_core::backend::BackendStorage;
use candle_core::{CudaStorage, DType, Device, Error, Layout, Result, Shape};
use scull_memory::Stream;
use scull_phi::{DenseTensor, DeviceContext, StridedView, TensorView, TensorViewMut};

use crate::error::wrap;

/// candle's storage on one kind of device.
pub(crate) trait Lend: BackendStorage {
    /// The context whose work is in order with what this thread gives candle's device.
    fn context(device: &Self::Device) -> Result<DeviceContext>;

    /// Storage for an op to fill. Until then its values are unspecified.
    fn allocate(device: &Self::Device, dtype: DType, shape: &Shape) -> Result<Self>;

    /// Runs `body` on views of the inputs. `context` is that of their device.
    fn read<R>(
        op: &'static str,
        context: &DeviceContext,
        inputs: &[(&Self, &Layout)],
        body: impl FnOnce(&[StridedView<'_>]) -> Result<R>,
    ) -> Result<R>;

    /// Runs `body` on a view that it may write. `context` is that of its device.
    fn write(
        &mut self,
        op: &'static str,
        context: &DeviceContext,
        layout: &Layout,
        body: impl FnOnce(TensorViewMut<'_>) -> scull_phi::Result<()>,
    ) -> Result<()>;
}

/// A new tensor of the first input's type, which `fill` writes in full. It gets a dense copy of an
/// input that is strided.
pub(crate) fn compute<S: Lend, const N: usize>(
    op: &'static str,
    inputs: [(&S, &Layout); N],
    shape: Shape,
    fill: impl FnOnce(&DeviceContext, [TensorView<'_>; N], TensorViewMut<'_>) -> scull_phi::Result<()>,
) -> Result<(S, Shape)> {
    let (device, dtype) = (inputs[0].0.device(), inputs[0].0.dtype());
    // candle multiplies lengths unchecked.
    let len = scull_phi::Shape::new(shape.dims()).map_err(wrap)?.element_count();
    let size = element_type(op, dtype)?.size();
    if len > isize::MAX as usize / size {
        return Err(wrap(scull_phi::Error::invalid_argument(
            op,
            format_args!("{shape:?} is too large"),
        )));
    }
    let context = S::context(device)?;
    // So that a program that never calls `synchronize` still hears of a bad id.
    context.stream().map_or(Ok(()), Stream::check_faults).map_err(wrap)?;

    let mut out = S::allocate(device, dtype, &shape)?;
    S::read(op, &context, &inputs, |inputs| {
        let mut copies: [Option<DenseTensor>; N] = std::array::from_fn(|_| None);
        for (copy, &input) in copies.iter_mut().zip(inputs).filter(|(_, input)| !input.is_dense()) {
            *copy = Some(scull_ops::to_dense(&context, input).map_err(wrap)?);
        }
        let dense =
            |at: usize| copies[at].as_ref().map(DenseTensor::view).or(inputs[at].into_dense());
        let inputs = std::array::from_fn(|at| dense(at).expect("it is dense, or has been copied"));
        out.write(op, &context, &Layout::contiguous(&shape), |out| fill(&context, inputs, out))
    })?;
    Ok((out, shape))
}

/// The context whose work is in order with what this thread gives `device`.
pub(crate) fn context_of(device: &Device) -> Result<DeviceContext> {
    match device {
        Device::Cpu => Ok(DeviceContext::cpu()),
        Device::Cuda(device) => CudaStorage::context(device),
        Device::Metal(_) => {
            Err(wrap(scull_phi::Error::unsupported("Metal", "use the CPU or CUDA")))
        }
    }
}

/// Waits for the work that this thread has given `device`, and returns the first error of Scull's
/// ops among it, once.
///
/// On CUDA an op has returned before its kernel meets a bad id, and candle's own waits know nothing
/// of that. If this is not called, the first op after the kernel has run returns the error. On the
/// CPU an op returns its own error, and this does nothing.
pub fn synchronize(device: &Device) -> Result<()> {
    context_of(device)?.synchronize().map_err(wrap)
}

/// Expands `$body` for the variant of each element type that both libraries have.
macro_rules! match_elements {
    ($storage:expr, $enum:ident($elements:ident) => $body:expr, _ => $other:expr) => {
        match_elements!(@ $storage, $enum, $elements, $body, $other, U8 U32 I16 I32 I64 BF16 F16 F32 F64)
    };
    (@ $storage:expr, $enum:ident, $elements:ident, $body:expr, $other:expr, $($variant:ident)*) => {
        match $storage {
            $($enum::$variant($elements) => $body,)*
            _ => $other,
        }
    };
}
use match_elements;

fn element_type(op: &'static str, dtype: DType) -> Result<scull_phi::DType> {
    const TYPES: [(DType, scull_phi::DType); 9] = [
        (DType::U8, scull_phi::DType::U8),
        (DType::U32, scull_phi::DType::U32),
        (DType::I16, scull_phi::DType::I16),
        (DType::I32, scull_phi::DType::I32),
        (DType::I64, scull_phi::DType::I64),
        (DType::BF16, scull_phi::DType::BF16),
        (DType::F16, scull_phi::DType::F16),
        (DType::F32, scull_phi::DType::F32),
        (DType::F64, scull_phi::DType::F64),
    ];
    look_up(op, &TYPES, dtype)
}

/// The entry for `dtype`, or candle's error for a type that `op` does not take.
pub(crate) fn look_up<T: Copy>(op: &'static str, table: &[(DType, T)], dtype: DType) -> Result<T> {
    let found = table.iter().find(|(known, _)| *known == dtype);
    found.map(|&(_, entry)| entry).ok_or_else(|| unsupported(op, dtype))
}

fn unsupported(op: &'static str, dtype: DType) -> Error {
    Error::UnsupportedDTypeForOp(dtype, op).bt()
}

/// The elements of a whole storage that a layout names.
fn view_in<'a>(storage: TensorView<'a>, layout: &Layout) -> Result<StridedView<'a>> {
    // The offset of an empty view can lie past the end.
    let offset = if layout.dims().contains(&0) { 0 } else { layout.start_offset() };
    storage.as_strided(offset, layout.dims(), layout.stride()).map_err(wrap)
}

/// The elements that a contiguous layout covers, in storage that holds `len`.
fn covered(op: &'static str, layout: &Layout, len: usize) -> Result<Range<usize>> {
    match layout.contiguous_offsets() {
        // The offset of an empty view can lie past the end.
        _ if layout.shape().elem_count() == 0 => Ok(0..0),
        Some((start, end)) if end <= len => Ok(start..end),
        Some((_, end)) => {
            Err(wrap(scull_phi::Error::mismatch(op, "the length of a tensor's storage", end, len)))
        }
        None => Err(Error::RequiresContiguous { op }.bt()),
    }
}
