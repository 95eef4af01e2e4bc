//! candle's vectors as views.

use candle_core::backend::BackendStorage;
use candle_core::cpu_backend::CpuDevice;
use candle_core::{CpuStorage, DType, Error, Layout, Result, Shape};
use scull_phi::{DeviceContext, StridedView, TensorView, TensorViewMut};

use super::{Lend, covered, look_up, match_elements, unsupported, view_in};
use crate::error::wrap;

impl Lend for CpuStorage {
    fn context(_: &CpuDevice) -> Result<DeviceContext> {
        Ok(DeviceContext::cpu())
    }

    fn allocate(_: &CpuDevice, dtype: DType, shape: &Shape) -> Result<Self> {
        type Allocate = fn(usize) -> Result<CpuStorage>;
        const ZEROED: [(DType, Allocate); 9] = [
            (DType::U8, |len| zeroed(len).map(CpuStorage::U8)),
            (DType::U32, |len| zeroed(len).map(CpuStorage::U32)),
            (DType::I16, |len| zeroed(len).map(CpuStorage::I16)),
            (DType::I32, |len| zeroed(len).map(CpuStorage::I32)),
            (DType::I64, |len| zeroed(len).map(CpuStorage::I64)),
            (DType::BF16, |len| zeroed(len).map(CpuStorage::BF16)),
            (DType::F16, |len| zeroed(len).map(CpuStorage::F16)),
            (DType::F32, |len| zeroed(len).map(CpuStorage::F32)),
            (DType::F64, |len| zeroed(len).map(CpuStorage::F64)),
        ];
        look_up("allocate", &ZEROED, dtype)?(shape.elem_count())
    }

    fn read<R>(
        op: &'static str,
        _: &DeviceContext,
        inputs: &[(&Self, &Layout)],
        body: impl FnOnce(&[StridedView<'_>]) -> Result<R>,
    ) -> Result<R> {
        let views = inputs.iter().map(|&(storage, layout)| {
            match_elements!(storage, Self(elements) => {
                view_in(TensorView::new(elements, &[elements.len()]).map_err(wrap)?, layout)
            }, _ => Err(unsupported(op, storage.dtype())))
        });
        body(&views.collect::<Result<Vec<_>>>()?)
    }

    fn write(
        &mut self,
        op: &'static str,
        _: &DeviceContext,
        layout: &Layout,
        body: impl FnOnce(TensorViewMut<'_>) -> scull_phi::Result<()>,
    ) -> Result<()> {
        let view = match_elements!(self, Self(elements) => {
            let range = covered(op, layout, elements.len())?;
            TensorViewMut::new(&mut elements[range], layout.dims())
        }, _ => return Err(unsupported(op, self.dtype())));
        view.and_then(body).map_err(wrap)
    }
}

/// Large zeroed memory comes untouched from the system, so the op's threads fault it in.
fn zeroed<T: bytemuck::Zeroable>(len: usize) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(len)
        .map_err(|()| Error::Io(std::io::ErrorKind::OutOfMemory.into()).bt())
}
