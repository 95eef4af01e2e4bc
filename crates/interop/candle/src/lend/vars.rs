//! Lends whole tensors, which candle keeps behind locks.

use candle_core::{CpuStorage, CudaStorage, Error, InplaceOp1, Layout, Result, Storage, Tensor};
use scull_phi::{DeviceContext, StridedView, TensorView, TensorViewMut};

use super::Lend;
use crate::error::wrap;

/// Runs `body` on views of the tensors. They are all on the device of `context`.
pub(crate) fn read<'t, R>(
    op: &'static str,
    context: &DeviceContext,
    tensors: impl Iterator<Item = &'t Tensor>,
    body: impl FnOnce(&[TensorView<'_>]) -> scull_phi::Result<R>,
) -> Result<R> {
    let locked: Vec<_> = tensors.map(Tensor::storage_and_layout).collect();
    let (mut on_cpu, mut on_cuda) = (Vec::new(), Vec::new());
    for (storage, layout) in &locked {
        match &**storage {
            Storage::Cpu(storage) => on_cpu.push((storage, *layout)),
            Storage::Cuda(storage) => on_cuda.push((storage, *layout)),
            Storage::Metal(_) => unreachable!("Metal has no context"),
        }
    }
    let body = |views: &[StridedView<'_>]| {
        let dense: Option<Vec<_>> = views.iter().map(|view| view.into_dense()).collect();
        body(&dense.ok_or_else(|| Error::RequiresContiguous { op }.bt())?).map_err(wrap)
    };
    if on_cuda.is_empty() {
        CpuStorage::read(op, context, &on_cpu, body)
    } else {
        CudaStorage::read(op, context, &on_cuda, body)
    }
}

/// Runs `body` on a view that it may write. The tensor is on the device of `context`.
pub(crate) fn write(
    op: &'static str,
    context: &DeviceContext,
    tensor: &Tensor,
    body: impl Fn(TensorViewMut<'_>) -> scull_phi::Result<()>,
) -> Result<()> {
    tensor.inplace_op1(&Write { op, context, body })
}

/// An in-place op is the only way to a tensor's write lock.
struct Write<'a, F> {
    op: &'static str,
    context: &'a DeviceContext,
    body: F,
}

impl<F: Fn(TensorViewMut<'_>) -> scull_phi::Result<()>> InplaceOp1 for Write<'_, F> {
    fn name(&self) -> &'static str {
        self.op
    }

    fn cpu_fwd(&self, storage: &mut CpuStorage, layout: &Layout) -> Result<()> {
        storage.write(self.op, self.context, layout, &self.body)
    }

    fn cuda_fwd(&self, storage: &mut CudaStorage, layout: &Layout) -> Result<()> {
        storage.write(self.op, self.context, layout, &self.body)
    }
}
