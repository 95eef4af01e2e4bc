//! Borrowed ranges of a buffer or of a Rust slice.

use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;
use std::sync::Arc;

use bytemuck::Pod;
use scull_platform::{Cpu, Error, Place, PlaceKind, Result};

use crate::CopyFrom;
use crate::region::Region;

/// A `&[T]` on the place `P`.
pub struct Slice<'a, T, P = Place> {
    pub(crate) region: Region<'a>,
    borrow: PhantomData<(&'a [T], P)>,
}

/// A `&mut [T]` on the place `P`.
pub struct SliceMut<'a, T, P = Place> {
    pub(crate) region: Region<'a>,
    borrow: PhantomData<(&'a mut [T], P)>,
}

impl<T, P> Clone for Slice<'_, T, P> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, P> Copy for Slice<'_, T, P> {}

macro_rules! shared_methods {
    ($($name:ident),*) => {$(
        impl<'a, T: Pod, P: PlaceKind> $name<'a, T, P> {
            /// The region must hold aligned `T`s on a place of kind `P`.
            #[inline]
            pub(crate) fn new(region: Region<'a>) -> Self {
                const { assert!(size_of::<T>() > 0, "elements must have a size") };
                Self { region, borrow: PhantomData }
            }

            /// The number of elements.
            #[inline]
            pub fn len(&self) -> usize {
                self.region.bytes / size_of::<T>()
            }

            /// Whether it has no elements.
            #[inline]
            pub fn is_empty(&self) -> bool {
                self.region.bytes == 0
            }

            /// Where the elements are.
            #[inline]
            pub fn place(&self) -> &'a Place {
                self.region.place()
            }

            /// The address of the first element, for use inside
            /// [`Stream::submit`](crate::Stream::submit).
            #[inline]
            pub fn address(&self) -> u64 {
                self.region.address
            }

            /// Whether it is [foreign memory](crate::ForeignMemory::with_read_only) that refuses writes.
            #[inline]
            pub fn is_read_only(&self) -> bool {
                self.region.is_read_only()
            }

            /// Whether it may be read: `false` for an `empty` buffer that no call has filled yet.
            #[inline]
            pub fn is_written(&self) -> bool {
                self.region.is_written()
            }

            /// Whether it covers all of a buffer. Only a write to all of one makes it written.
            #[inline]
            pub fn is_whole_buffer(&self) -> bool {
                self.region.is_whole()
            }

            /// Whether a [`Graph`](crate::Graph) has captured its buffer, and so may use it with no borrow.
            #[inline]
            pub fn is_in_graph(&self) -> bool {
                self.region.owner.is_some_and(|owner| owner.is_in_graph())
            }

            /// Whether both are parts of one buffer.
            pub fn is_in_buffer_of<U, Q>(&self, other: &Slice<'_, U, Q>) -> bool {
                self.region.owner.zip(other.region.owner).is_some_and(|(own, other)| Arc::ptr_eq(own, other))
            }

            /// A range of the elements.
            #[inline]
            pub fn slice(self, range: impl RangeBounds<usize>) -> Result<Self> {
                self.region.elements::<T>(range).map(Self::new)
            }

            /// The same bytes as elements of another type, if their length and alignment allow.
            #[inline]
            pub fn cast<U: Pod>(self) -> Result<$name<'a, U, P>> {
                self.region.cast::<U>().map($name::new)
            }

            /// The same memory as bytes on a run-time place.
            #[inline]
            pub fn into_bytes(self) -> $name<'a, u8> {
                $name::new(self.region)
            }

            /// The same elements on a run-time place.
            #[inline]
            pub fn into_any_place(self) -> $name<'a, T> {
                $name::new(self.region)
            }
        }

        impl<T: Pod, P: PlaceKind> fmt::Debug for $name<'_, T, P> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                describe::<T>(f, stringify!($name), self.region)
            }
        }
    )*};
}
shared_methods!(Slice, SliceMut);

pub(crate) fn describe<T>(
    f: &mut fmt::Formatter<'_>,
    name: &str,
    region: Region<'_>,
) -> fmt::Result {
    let (element, len) = (std::any::type_name::<T>(), region.bytes / size_of::<T>());
    write!(f, "{name}([{element}; {len}] on {})", region.place())
}

impl<T: Pod, P: PlaceKind> Slice<'_, T, P> {
    /// Copies the elements to the host, once they are ready.
    pub fn to_vec(self) -> Result<Vec<T>> {
        let mut elements = zeroed_vec(self.len())?;
        elements.copy_from(&self)?;
        Ok(elements)
    }
}

pub(crate) fn zeroed_vec<T: Pod>(len: usize) -> Result<Vec<T>> {
    bytemuck::allocation::try_zeroed_vec(len).map_err(|()| {
        let stats = crate::Allocator::of(Cpu).stats();
        Error::out_of_memory(
            Place::Cpu,
            len.saturating_mul(size_of::<T>()),
            stats.in_use,
            stats.reserved,
            None,
        )
    })
}

impl<T: Pod, P: PlaceKind> SliceMut<'_, T, P> {
    /// The elements before `middle`, and the rest.
    ///
    /// Threads may use the two at once. Device work on them is still put in one order, since that
    /// is kept for each buffer.
    pub fn split_at_mut(self, middle: usize) -> Result<(Self, Self)> {
        // SAFETY: the two ranges do not meet.
        let [front, back] = unsafe { self.into_aliases() };
        Ok((front.slice(..middle)?, back.slice(middle..)?))
    }

    /// Two borrows of all the elements, to cut into parts that interleave.
    ///
    /// # Safety
    /// No element is used through both. A call such as [`write`](Self::write), which lends or
    /// copies a whole slice, uses every element of it.
    pub unsafe fn into_aliases(self) -> [Self; 2] {
        self.region.owner.inspect(|owner| owner.set_shared());
        [Self::new(self.region), self]
    }

    /// Borrows it for reading.
    #[inline]
    pub fn view(&self) -> Slice<'_, T, P> {
        Slice::new(self.region)
    }

    /// Borrows it for writing, so that it can be used again afterwards.
    #[inline]
    pub fn view_mut(&mut self) -> SliceMut<'_, T, P> {
        SliceMut::new(self.region)
    }
}

impl<'a, T: Pod> From<&'a [T]> for Slice<'a, T, Cpu> {
    fn from(slice: &'a [T]) -> Self {
        Self::new(Region { owner: None, address: slice.as_ptr() as u64, bytes: size_of_val(slice) })
    }
}

impl<'a, T: Pod> From<&'a mut [T]> for SliceMut<'a, T, Cpu> {
    fn from(slice: &'a mut [T]) -> Self {
        let bytes = size_of_val(slice);
        Self::new(Region { owner: None, address: slice.as_mut_ptr() as u64, bytes })
    }
}
