//! Borrowed strided tensors.

use std::fmt;
use std::ops::RangeBounds;

use scull_memory::{Access, Slice, SliceMut};
use scull_platform::Result;

use super::geometry::{Geometry, Part};
use super::strided_getters;
use crate::{DenseTensor, TensorView, TensorViewMut};

/// A tensor borrowed for reading, whose elements need not be dense. No method copies an element.
///
/// A negative axis counts from the end.
///
/// ```
/// use scull_phi::TensorView;
///
/// let matrix = TensorView::new(&[1_i32, 2, 3, 4, 5, 6], &[2, 3])?.strided();
/// let corners = matrix.slice(1, .., 2)?.transpose(0, 1)?;
/// assert_eq!((&**corners.shape(), corners.strides()), (&[2, 2][..], &[2, 3][..]));
/// # Ok::<(), scull_phi::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct StridedView<'a> {
    pub(super) geometry: Geometry,
    /// From the first element to the last. The gaps may be another view's, so it is never lent.
    pub(super) span: Slice<'a, u8>,
}

/// A strided tensor borrowed for writing. No two of its elements are in one place.
///
/// A write leaves the gaps between its elements as they were. So unless it is dense and covers a
/// whole tensor, that must have been [written](DenseTensor::empty) before.
pub struct StridedViewMut<'a> {
    pub(super) geometry: Geometry,
    pub(super) span: SliceMut<'a, u8>,
}

macro_rules! shared_methods {
    ($($view:ident from $dense:ident),*) => {$(
        impl<'a> $view<'a> {
            strided_getters!(span);

            #[inline]
            pub(super) fn part(self, part: Result<Part>) -> Result<Self> {
                let (geometry, bytes) = part?;
                Ok(Self { geometry, span: self.span.slice(bytes)? })
            }

            /// Every `step`th place of a range along one axis.
            pub fn slice(self, axis: isize, range: impl RangeBounds<usize>, step: usize) -> Result<Self> {
                let part = self.geometry.slice(axis, range, step);
                self.part(part)
            }

            /// One place along an axis, which it removes. A negative index counts from the end.
            pub fn select(self, axis: isize, index: isize) -> Result<Self> {
                let part = self.geometry.select(axis, index);
                self.part(part)
            }

            /// Exchanges two axes.
            pub fn transpose(self, first: isize, second: isize) -> Result<Self> {
                let part = self.geometry.transpose(first, second);
                self.part(part)
            }

            /// Axis `k` of the result is axis `order[k]` of this view.
            pub fn permute(self, order: &[isize]) -> Result<Self> {
                let part = self.geometry.permute(order);
                self.part(part)
            }

            /// Adds an axis of length 1, which is axis `axis` of the result.
            pub fn unsqueeze(self, axis: isize) -> Result<Self> {
                let part = self.geometry.unsqueeze(axis);
                self.part(part)
            }

            /// The same elements as a dense view, if they [are dense](Self::is_dense).
            #[inline]
            pub fn into_dense(self) -> Option<$dense<'a>> {
                self.is_dense().then_some($dense { meta: self.geometry.meta, storage: self.span })
            }

            /// The address of the first element, for use inside
            /// [`Stream::submit`](scull_memory::Stream::submit).
            #[inline]
            pub fn address(&self) -> u64 {
                self.span.address()
            }

            /// Whether it may be read: see [`DenseTensor::empty`].
            #[inline]
            pub fn is_written(&self) -> bool {
                self.span.is_written()
            }
        }

        impl<'a> $dense<'a> {
            /// The same elements as a strided view, to slice or to transpose.
            #[inline]
            pub fn strided(self) -> $view<'a> {
                $view { geometry: Geometry::dense(self.meta), span: self.storage }
            }
        }

        impl<'a> From<$dense<'a>> for $view<'a> {
            #[inline]
            fn from(view: $dense<'a>) -> Self {
                view.strided()
            }
        }

        impl fmt::Debug for $view<'_> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.geometry.describe(stringify!($view), self.place(), f)
            }
        }
    )*};
}
shared_methods!(StridedView from TensorView, StridedViewMut from TensorViewMut);

impl<'a> StridedView<'a> {
    /// Repeats it to fill `shape`, as NumPy does: new axes come first, and an axis of length 1
    /// takes any length.
    #[inline]
    pub fn broadcast(self, shape: &[usize]) -> Result<Self> {
        self.part(self.geometry.broadcast(shape))
    }

    /// The bytes from its first element to its last.
    ///
    /// # Safety
    /// The gaps may be another view's, and in use. The host must not read them, nor borrow them as
    /// [`run_host_kernel`](scull_memory::run_host_kernel) would.
    #[inline]
    pub unsafe fn into_span(self) -> Slice<'a, u8> {
        self.span
    }
}

impl<'a> StridedViewMut<'a> {
    /// Borrows it for reading.
    #[inline]
    pub fn view(&self) -> StridedView<'_> {
        StridedView { geometry: self.geometry, span: self.span.view() }
    }

    /// Borrows it for writing, so that it can be used again afterwards.
    #[inline]
    pub fn view_mut(&mut self) -> StridedViewMut<'_> {
        StridedViewMut { geometry: self.geometry, span: self.span.view_mut() }
    }

    /// The bytes from its first element to its last.
    ///
    /// # Safety
    /// As for [`StridedView::into_span`], and nothing may write the gaps.
    #[inline]
    pub unsafe fn into_span(self) -> SliceMut<'a, u8> {
        self.span
    }

    /// The access of work that sets every element: a write if there are no gaps, or else an update.
    ///
    /// # Safety
    /// That of [`into_span`](Self::into_span).
    #[inline]
    pub unsafe fn into_write_access(self) -> Access<'a> {
        let has_gaps = self.span.len() > self.len() * self.dtype().size();
        if has_gaps { Access::update(self.span) } else { Access::write(self.span) }
    }
}

impl<'a> TensorView<'a> {
    /// Sees its elements with any shape and strides, from element `offset` on.
    ///
    /// # Errors
    /// [`Error::OutOfRange`](crate::Error::OutOfRange) if the result would leave this view.
    pub fn as_strided(
        self,
        offset: usize,
        shape: &[usize],
        strides: &[usize],
    ) -> Result<StridedView<'a>> {
        self.strided().part(Geometry::new(self.dtype(), shape, strides)?.within(offset, self.len()))
    }
}

impl<'a> TensorViewMut<'a> {
    /// As [`TensorView::as_strided`].
    ///
    /// # Errors
    /// Also if two elements may be in one place. With the axes in the order of their strides, each
    /// stride must be longer than all the shorter ones reach together.
    pub fn as_strided(
        self,
        offset: usize,
        shape: &[usize],
        strides: &[usize],
    ) -> Result<StridedViewMut<'a>> {
        let geometry = Geometry::new(self.dtype(), shape, strides)?;
        geometry.check_no_overlap()?;
        let part = geometry.within(offset, self.len());
        self.strided().part(part)
    }
}

impl DenseTensor {
    /// Borrows it for reading, as a strided view.
    #[inline]
    pub fn strided(&self) -> StridedView<'_> {
        self.view().strided()
    }

    /// Borrows it for writing, as a strided view.
    #[inline]
    pub fn strided_mut(&mut self) -> StridedViewMut<'_> {
        self.view_mut().strided()
    }
}

macro_rules! conversions {
    ($($from:ty => $to:ident: $convert:expr;)*) => {$(
        impl<'a> From<$from> for $to<'a> {
            #[inline]
            fn from(tensor: $from) -> Self {
                $convert(tensor)
            }
        }
    )*};
}

conversions! {
    &'a DenseTensor => StridedView: DenseTensor::strided;
    &TensorView<'a> => StridedView: |view: &TensorView<'a>| view.strided();
    &'a TensorViewMut<'_> => StridedView: |view: &'a TensorViewMut<'_>| view.view().strided();
    &StridedView<'a> => StridedView: StridedView::clone;
    &'a StridedViewMut<'_> => StridedView: StridedViewMut::view;
    &'a super::StridedTensor => StridedView: super::StridedTensor::view;
    &'a mut DenseTensor => StridedViewMut: DenseTensor::strided_mut;
    &'a mut TensorViewMut<'_> => StridedViewMut: |view: &'a mut TensorViewMut<'_>| view.view_mut().strided();
    &'a mut StridedViewMut<'_> => StridedViewMut: StridedViewMut::view_mut;
}
