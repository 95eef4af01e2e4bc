//! Borrowed tensors.

use std::ops::RangeBounds;

use scull_memory::{CopyFrom, Destination, Slice, SliceMut, Source, StreamCopyFrom};
use scull_platform::{Error, Place, Result};

use crate::meta::{Meta, meta_getters};
use crate::{DType, DenseTensor, DeviceContext, Element};

/// A tensor borrowed for reading: all or part of a [`DenseTensor`], a buffer or a Rust slice.
#[derive(Clone, Copy)]
pub struct TensorView<'a> {
    pub(crate) meta: Meta,
    pub(crate) storage: Slice<'a, u8>,
}

/// A tensor borrowed for writing.
pub struct TensorViewMut<'a> {
    pub(crate) meta: Meta,
    pub(crate) storage: SliceMut<'a, u8>,
}

macro_rules! shared_methods {
    ($($view:ident over $slice:ident),*) => {$(
        impl<'a> $view<'a> {
            meta_getters!();

            /// Sees bytes as a tensor. Their number and alignment must fit.
            #[inline]
            pub fn from_bytes(storage: $slice<'a, u8>, dtype: DType, shape: &[usize]) -> Result<Self> {
                Ok(Self { meta: Meta::over(dtype, shape, storage.address(), storage.len())?, storage })
            }

            /// The same elements in another shape.
            pub fn reshape(self, shape: &[usize]) -> Result<Self> {
                Ok(Self { meta: self.meta.reshaped(shape)?, ..self })
            }

            /// A range of the first axis.
            pub fn rows(self, rows: impl RangeBounds<usize>) -> Result<Self> {
                let (meta, bytes) = self.meta.rows(rows)?;
                Ok(Self { meta, storage: self.storage.slice(bytes)? })
            }

            /// The storage as bytes.
            #[inline]
            pub fn into_bytes(self) -> $slice<'a, u8> {
                self.storage
            }

            /// The storage as elements of `T`, which must be the tensor's type.
            #[inline]
            pub fn into_elements<T: Element>(self) -> Result<$slice<'a, T>> {
                self.meta.check_element::<T>("tensor")?;
                self.storage.cast()
            }
        }
    )*};
}
shared_methods!(TensorView over Slice, TensorViewMut over SliceMut);

impl<'a> TensorView<'a> {
    /// Sees a Rust slice or a buffer as a tensor.
    pub fn new<S>(elements: &'a S, shape: &[usize]) -> Result<Self>
    where
        S: Source<Element: Element> + ?Sized,
    {
        Self::from_bytes(elements.as_source().into_bytes(), S::Element::DTYPE, shape)
    }

    /// Copies the elements to the host, once they are ready.
    ///
    /// # Errors
    /// Among others, the error of an op that they are ordered after, such as [`Error::BadIndex`].
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.into_elements()?.to_vec()
    }

    /// A copy on the context's place.
    pub fn copy_to(&self, context: &DeviceContext) -> Result<DenseTensor> {
        self.copy_to_place(context, context.place())
    }

    /// A copy on any place. See [`TensorViewMut::copy_from`] for the part that the context plays.
    pub fn copy_to_place(
        &self,
        context: &DeviceContext,
        place: impl Into<Place>,
    ) -> Result<DenseTensor> {
        let mut copy = DenseTensor::allocate(context, &place.into(), self.meta)?;
        copy.view_mut().copy_from(context, self)?;
        Ok(copy)
    }
}

impl<'a> TensorViewMut<'a> {
    /// Sees a Rust slice or a buffer as a tensor.
    pub fn new<D>(elements: &'a mut D, shape: &[usize]) -> Result<Self>
    where
        D: Destination<Element: Element> + ?Sized,
    {
        Self::from_bytes(elements.as_destination().into_bytes(), D::Element::DTYPE, shape)
    }

    /// Borrows it for reading.
    #[inline]
    pub fn view(&self) -> TensorView<'_> {
        TensorView { meta: self.meta, storage: self.storage.view() }
    }

    /// Borrows it for writing, so that it can be used again afterwards.
    #[inline]
    pub fn view_mut(&mut self) -> TensorViewMut<'_> {
        TensorViewMut { meta: self.meta, storage: self.storage.view_mut() }
    }

    /// Sets every element to `value`, which must be of the tensor's type.
    ///
    /// It goes on the context's stream if the tensor is on that device, and blocks otherwise.
    pub fn fill<T: Element>(&mut self, context: &DeviceContext, value: T) -> Result<()> {
        self.meta.check_element::<T>("fill")?;
        fill(context, self.storage.view_mut().cast()?, value)
    }

    /// Sets every element to zero, as [`fill`](Self::fill) would.
    pub fn fill_zeros(&mut self, context: &DeviceContext) -> Result<()> {
        fill(context, self.storage.view_mut(), 0)
    }

    /// Copies a tensor of the same type and shape from any place.
    ///
    /// It goes on the context's stream if either side is on that device, and blocks otherwise.
    pub fn copy_from<'s>(
        &mut self,
        context: &DeviceContext,
        source: impl Into<TensorView<'s>>,
    ) -> Result<()> {
        const OP: &str = "copy";
        let source = source.into();
        if source.dtype() != self.dtype() {
            return Err(Error::mismatch(
                OP,
                "the source's element type",
                self.dtype(),
                source.dtype(),
            ));
        }
        if source.shape() != self.shape() {
            return Err(Error::mismatch(OP, "the source's shape", self.shape(), source.shape()));
        }
        match context.stream_for(OP, &[self.place(), source.place()])? {
            Some(stream) => self.storage.copy_from_on(&source.storage, stream),
            None => self.storage.copy_from(&source.storage),
        }
    }
}

fn fill<T: Element>(
    context: &DeviceContext,
    mut elements: SliceMut<'_, T>,
    value: T,
) -> Result<()> {
    match context.stream_for("fill", &[elements.place()])? {
        Some(stream) => elements.fill_on(value, stream),
        None => elements.fill(value),
    }
}

impl<'a> From<&TensorView<'a>> for TensorView<'a> {
    #[inline]
    fn from(view: &TensorView<'a>) -> Self {
        *view
    }
}

impl<'a> From<&'a TensorViewMut<'_>> for TensorView<'a> {
    #[inline]
    fn from(view: &'a TensorViewMut<'_>) -> Self {
        view.view()
    }
}

impl<'a> From<&'a mut TensorViewMut<'_>> for TensorViewMut<'a> {
    #[inline]
    fn from(view: &'a mut TensorViewMut<'_>) -> Self {
        view.view_mut()
    }
}
