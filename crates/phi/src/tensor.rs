//! A tensor that owns its storage.

use scull_memory::{Buffer, ForeignMemory};
use scull_platform::{Place, PlaceKind, Result};

use crate::meta::{Meta, meta_getters};
use crate::{DType, DeviceContext, Element, TensorView, TensorViewMut};

/// An element type, a shape, a layout, and dense storage on a place.
///
/// Constructors put it on a context's place, in order on that context's stream.
pub struct DenseTensor {
    pub(crate) meta: Meta,
    pub(crate) storage: Buffer<u8>,
}

impl DenseTensor {
    meta_getters!();

    #[inline]
    pub(crate) fn allocate(context: &DeviceContext, place: &Place, meta: Meta) -> Result<Self> {
        let storage = match context.stream() {
            Some(stream) => Buffer::empty_for(place, meta.bytes()?, stream),
            None => Buffer::empty(place, meta.bytes()?),
        }?;
        Ok(Self { meta, storage })
    }

    /// A tensor for an op to fill. Until one call writes all of it, every other use is an
    /// [`Error::Unwritten`](crate::Error::Unwritten).
    #[inline]
    pub fn empty(context: &DeviceContext, dtype: DType, shape: &[usize]) -> Result<Self> {
        Self::allocate(context, context.place(), Meta::new(dtype, shape)?)
    }

    /// A tensor of zeros.
    pub fn zeros(context: &DeviceContext, dtype: DType, shape: &[usize]) -> Result<Self> {
        let mut tensor = Self::empty(context, dtype, shape)?;
        tensor.view_mut().fill_zeros(context)?;
        Ok(tensor)
    }

    /// A tensor with `value` everywhere.
    pub fn full<T: Element>(context: &DeviceContext, shape: &[usize], value: T) -> Result<Self> {
        let mut tensor = Self::empty(context, T::DTYPE, shape)?;
        tensor.fill(context, value)?;
        Ok(tensor)
    }

    /// A copy of `elements`, which are in row-major order.
    pub fn from_slice<T: Element>(
        context: &DeviceContext,
        shape: &[usize],
        elements: &[T],
    ) -> Result<Self> {
        TensorView::new(elements, shape)?.copy_to(context)
    }

    /// A copy of elements given as bytes in the host's order. They need not be aligned.
    pub fn from_bytes(
        context: &DeviceContext,
        dtype: DType,
        shape: &[usize],
        bytes: &[u8],
    ) -> Result<Self> {
        let meta = Meta::over(dtype, shape, 0, bytes.len())?;
        Ok(Self { meta, storage: Self::from_slice(context, &[bytes.len()], bytes)?.storage })
    }

    /// Takes a buffer as the storage, with no copy.
    pub fn from_buffer<T: Element, P: PlaceKind>(
        buffer: Buffer<T, P>,
        shape: &[usize],
    ) -> Result<Self> {
        let storage = buffer.into_bytes();
        Ok(Self {
            meta: Meta::over(T::DTYPE, shape, storage.view().address(), storage.len())?,
            storage,
        })
    }

    /// Uses memory that someone else allocated, with no copy. `memory` is an address, or a
    /// [`ForeignMemory`] that also names a stream, an owner, or that it is read-only.
    ///
    /// The elements are dense and row-major. They need only the alignment of their type.
    ///
    /// # Safety
    /// As for [`Buffer::from_raw`], for all the elements of `shape`.
    pub unsafe fn from_raw(
        place: impl Into<Place>,
        memory: impl Into<ForeignMemory>,
        dtype: DType,
        shape: &[usize],
    ) -> Result<Self> {
        let bytes = Meta::new(dtype, shape)?.bytes()?;
        // SAFETY: the caller vouches for these bytes.
        let storage = unsafe { Buffer::<u8>::from_raw(&place.into(), memory, bytes) }?;
        Ok(Self { meta: Meta::over(dtype, shape, storage.view().address(), bytes)?, storage })
    }

    /// Gives up the storage, with no copy.
    pub fn into_buffer(self) -> Buffer<u8> {
        self.storage
    }

    /// Borrows it for reading.
    #[inline]
    pub fn view(&self) -> TensorView<'_> {
        TensorView { meta: self.meta, storage: self.storage.view() }
    }

    /// Borrows it for writing.
    #[inline]
    pub fn view_mut(&mut self) -> TensorViewMut<'_> {
        TensorViewMut { meta: self.meta, storage: self.storage.view_mut() }
    }

    /// Changes its shape to one with as many elements. On an error it stays as it was.
    pub fn set_shape(&mut self, shape: &[usize]) -> Result<()> {
        self.meta = self.meta.reshaped(shape)?;
        Ok(())
    }

    /// See [`TensorView::to_vec`].
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.view().to_vec()
    }

    /// A copy on the context's place.
    pub fn copy_to(&self, context: &DeviceContext) -> Result<Self> {
        self.view().copy_to(context)
    }

    /// See [`TensorView::copy_to_place`].
    pub fn copy_to_place(&self, context: &DeviceContext, place: impl Into<Place>) -> Result<Self> {
        self.view().copy_to_place(context, place)
    }

    /// See [`TensorViewMut::copy_from`].
    pub fn copy_from<'s>(
        &mut self,
        context: &DeviceContext,
        source: impl Into<TensorView<'s>>,
    ) -> Result<()> {
        self.view_mut().copy_from(context, source)
    }

    /// See [`TensorViewMut::fill`].
    pub fn fill<T: Element>(&mut self, context: &DeviceContext, value: T) -> Result<()> {
        self.view_mut().fill(context, value)
    }
}

impl<'a> From<&'a DenseTensor> for TensorView<'a> {
    #[inline]
    fn from(tensor: &'a DenseTensor) -> Self {
        tensor.view()
    }
}

impl<'a> From<&'a mut DenseTensor> for TensorViewMut<'a> {
    #[inline]
    fn from(tensor: &'a mut DenseTensor) -> Self {
        tensor.view_mut()
    }
}
