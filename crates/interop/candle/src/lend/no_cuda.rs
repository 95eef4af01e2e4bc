//! CUDA tensors, when only candle has its `cuda` feature on.

use candle_core::{CudaDevice, CudaStorage, DType, Layout, Result, Shape};
use scull_phi::{DeviceContext, Error, StridedView, TensorViewMut};

use super::Lend;

impl Lend for CudaStorage {
    fn context(_: &CudaDevice) -> Result<DeviceContext> {
        refuse()
    }

    fn allocate(_: &CudaDevice, _: DType, _: &Shape) -> Result<Self> {
        refuse()
    }

    fn read<R>(
        _: &'static str,
        _: &DeviceContext,
        _: &[(&Self, &Layout)],
        _: impl FnOnce(&[StridedView<'_>]) -> Result<R>,
    ) -> Result<R> {
        refuse()
    }

    fn write(
        &mut self,
        _: &'static str,
        _: &DeviceContext,
        _: &Layout,
        _: impl FnOnce(TensorViewMut<'_>) -> scull_phi::Result<()>,
    ) -> Result<()> {
        refuse()
    }
}

fn refuse<T>() -> Result<T> {
    Err(crate::error::wrap(Error::unsupported("CUDA", "turn on scull-candle's `cuda` feature")))
}
