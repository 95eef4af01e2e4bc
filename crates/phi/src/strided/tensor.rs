//! A strided tensor that owns its storage.

use std::fmt;
use std::ops::Range;

use scull_memory::{Buffer, ForeignMemory};
use scull_platform::{Error, Place, Result};

use super::geometry::Geometry;
use super::{StridedView, StridedViewMut, strided_getters};
use crate::{DType, DenseTensor};

/// A strided view together with its storage, as another library lends or takes one.
pub struct StridedTensor {
    geometry: Geometry,
    /// It holds the span, and may hold more.
    storage: Buffer<u8>,
    bytes: Range<usize>,
}

const INSIDE: &str = "the span lies in the storage";

impl StridedTensor {
    strided_getters!(storage);

    /// Uses memory that someone else allocated, with no copy. `memory` is that of the first
    /// element. Scull never writes the gaps.
    ///
    /// # Safety
    /// As for [`DenseTensor::from_raw`], for the elements. The gaps are in the same allocation.
    pub unsafe fn from_raw(
        place: impl Into<Place>,
        memory: impl Into<ForeignMemory>,
        dtype: DType,
        shape: &[usize],
        strides: &[usize],
    ) -> Result<Self> {
        let geometry = Geometry::new(dtype, shape, strides)?;
        let len = geometry.span_bytes() / dtype.size();
        // SAFETY: the caller vouches for the span, of which views use only the elements.
        let span = unsafe { DenseTensor::from_raw(place, memory, dtype, &[len]) }?;
        Ok(Self { geometry, ..span.into() })
    }

    /// Borrows it for reading.
    pub fn view(&self) -> StridedView<'_> {
        let span = self.storage.view().slice(self.bytes.clone()).expect(INSIDE);
        StridedView { geometry: self.geometry, span }
    }

    /// Borrows it for writing.
    ///
    /// # Errors
    /// If it may [overlap itself](crate::TensorViewMut::as_strided), as a broadcast does.
    pub fn view_mut(&mut self) -> Result<StridedViewMut<'_>> {
        self.geometry.check_no_overlap()?;
        let span = self.storage.view_mut().slice(self.bytes.clone())?;
        Ok(StridedViewMut { geometry: self.geometry, span })
    }

    /// Becomes the view that `change` makes of it. On an error it stays as it was.
    ///
    /// ```
    /// use scull_phi::{DType, DenseTensor, DeviceContext, StridedTensor};
    ///
    /// let dense = DenseTensor::zeros(&DeviceContext::cpu(), DType::F32, &[2, 3])?;
    /// let mut tensor = StridedTensor::from(dense);
    /// tensor.set_view(|view| view.transpose(0, 1))?;
    /// assert_eq!(tensor.strides(), [1, 3]);
    /// # Ok::<(), scull_phi::Error>(())
    /// ```
    pub fn set_view(
        &mut self,
        change: impl for<'v> FnOnce(StridedView<'v>) -> Result<StridedView<'v>>,
    ) -> Result<()> {
        let StridedView { geometry, span } = change(self.view())?;
        // Its address would not tell: another tensor's elements may lie in this one's gaps.
        if !span.is_in_buffer_of(&self.storage.view()) {
            return Err(Error::invalid_argument("set_view", "the view is of another tensor"));
        }
        let start = (span.address() - self.storage.view().address()) as usize;
        (self.geometry, self.bytes) = (geometry, start..start + span.len());
        Ok(())
    }

    /// The same tensor as a dense one, with no copy, if it is dense and fills its storage.
    /// Otherwise it comes back as the error.
    #[expect(clippy::result_large_err, reason = "it is about the size of the success")]
    pub fn into_dense(self) -> Result<DenseTensor, Self> {
        if !self.is_dense() || self.bytes.len() < self.storage.len() {
            return Err(self);
        }
        Ok(DenseTensor { meta: self.geometry.meta, storage: self.storage })
    }
}

impl From<DenseTensor> for StridedTensor {
    fn from(DenseTensor { meta, storage }: DenseTensor) -> Self {
        Self { geometry: Geometry::dense(meta), bytes: 0..storage.len(), storage }
    }
}

impl fmt::Debug for StridedTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.geometry.describe("StridedTensor", self.place(), f)
    }
}
