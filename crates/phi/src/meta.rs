//! Everything about a tensor but its storage.

use std::fmt;
use std::ops::{Bound, Range, RangeBounds};

use scull_platform::{Error, Result};

use crate::{DType, Element, Shape};

/// What a tensor's axes mean, for kernels that care.
///
/// It is only a label: elements are always dense, in the row-major order of the shape.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Default)]
#[non_exhaustive]
pub enum Layout {
    /// No special meaning, or channels before the spatial axes (NCHW).
    #[default]
    RowMajor,
    /// The last axis is the channels (NHWC).
    ChannelsLast,
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::RowMajor => "row-major",
            Self::ChannelsLast => "channels-last",
        })
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Meta {
    pub(crate) shape: Shape,
    pub(crate) dtype: DType,
    pub(crate) layout: Layout,
}

impl Meta {
    #[inline]
    pub(crate) fn new(dtype: DType, shape: &[usize]) -> Result<Self> {
        Ok(Self { shape: Shape::new(shape)?, dtype, layout: Layout::default() })
    }

    #[inline]
    pub(crate) fn bytes(&self) -> Result<usize> {
        self.shape.element_count().checked_mul(self.dtype.size()).ok_or_else(|| {
            Error::invalid_argument(
                "shape",
                format_args!("{} of {} has too many bytes to address", self.shape, self.dtype),
            )
        })
    }

    /// The description of storage that exists already.
    #[inline]
    pub(crate) fn over(dtype: DType, shape: &[usize], address: u64, bytes: usize) -> Result<Self> {
        const OP: &str = "tensor";
        let meta = Self::new(dtype, shape)?;
        let needed = meta.bytes()?;
        if needed != bytes {
            return Err(Error::mismatch(
                OP,
                format_args!("the bytes of {dtype} {}", meta.shape),
                needed,
                bytes,
            ));
        }
        if !address.is_multiple_of(dtype.size() as u64) {
            return Err(Error::invalid_argument(
                OP,
                format_args!("the storage is not aligned for {dtype}"),
            ));
        }
        Ok(meta)
    }

    #[inline]
    pub(crate) fn check_element<T: Element>(&self, op: &'static str) -> Result<()> {
        if T::DTYPE == self.dtype {
            return Ok(());
        }
        Err(Error::mismatch(op, "the element type", self.dtype, T::DTYPE))
    }

    pub(crate) fn reshaped(self, lengths: &[usize]) -> Result<Self> {
        let (shape, count) = (Shape::new(lengths)?, self.shape.element_count());
        if shape.element_count() != count {
            let what = format_args!("the element count of {shape}");
            return Err(Error::mismatch("reshape", what, count, shape.element_count()));
        }
        Ok(Self { shape, ..self })
    }

    /// The description of some rows, and their bytes.
    pub(crate) fn rows(self, rows: impl RangeBounds<usize>) -> Result<(Self, Range<usize>)> {
        let Some((&count, tail)) = self.shape.split_first() else {
            return Err(Error::invalid_argument("rows", "a scalar has no rows"));
        };
        let rows = range_within("rows", "row range end", rows, count)?;
        // The row comes first in the product, so a tensor with no rows cannot overflow it.
        let offset = |row: usize| row * tail.iter().product::<usize>() * self.dtype.size();
        let shape = Shape::concat(&[&[rows.len()], tail])?;
        Ok((Self { shape, ..self }, offset(rows.start)..offset(rows.end)))
    }
}

/// A caller's range of an axis of length `count`. `what` names its end.
pub(crate) fn range_within(
    op: &'static str,
    what: &'static str,
    range: impl RangeBounds<usize>,
    count: usize,
) -> Result<Range<usize>> {
    let end = match range.end_bound() {
        Bound::Included(&last) => last as i128 + 1,
        Bound::Excluded(&end) => end as i128,
        Bound::Unbounded => count as i128,
    };
    if end > count as i128 {
        return Err(Error::OutOfRange { what, value: end, count });
    }
    let start = match range.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(&before) => before.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let range = start..end as usize;
    if range.start > range.end {
        return Err(Error::invalid_argument(
            op,
            format_args!("the range {range:?} runs backwards"),
        ));
    }
    Ok(range)
}

/// The getters that a tensor and its views share.
macro_rules! meta_getters {
    () => {
        /// The type of the elements.
        #[inline]
        pub fn dtype(&self) -> $crate::DType {
            self.meta.dtype
        }

        /// The lengths of the axes.
        #[inline]
        pub fn shape(&self) -> &$crate::Shape {
            &self.meta.shape
        }

        /// What the axes mean.
        #[inline]
        pub fn layout(&self) -> $crate::Layout {
            self.meta.layout
        }

        /// The same tensor with another label. No element moves.
        #[must_use]
        pub fn with_layout(mut self, layout: $crate::Layout) -> Self {
            self.meta.layout = layout;
            self
        }

        /// Where the elements are.
        #[inline]
        pub fn place(&self) -> &scull_platform::Place {
            self.storage.place()
        }

        /// The number of elements.
        #[inline]
        pub fn len(&self) -> usize {
            self.storage.len() >> self.meta.dtype.size().trailing_zeros()
        }

        /// Whether it has no elements.
        #[inline]
        pub fn is_empty(&self) -> bool {
            self.storage.is_empty()
        }

        /// The size of the elements in bytes.
        #[inline]
        pub fn byte_len(&self) -> usize {
            self.storage.len()
        }
    };
}
pub(crate) use meta_getters;
