//! Copies between any two places, chosen by their types.

mod pitched;
mod route;
pub(crate) mod staging;

use bytemuck::Pod;
use scull_platform::{Cpu, Custom, Error, Gpu, Pinned, Place, PlaceKind, Result, Xpu};

pub(crate) use self::route::PARALLEL_CHUNK;
use crate::{Buffer, Slice, SliceMut, Stream};

/// Elements that can be copied from: a buffer, a view of one, or a Rust slice, array or vector.
pub trait Source {
    /// The type of the elements.
    type Element: Pod;
    /// The kind of memory that they are in.
    type Place: PlaceKind;

    /// Borrows them.
    fn as_source(&self) -> Slice<'_, Self::Element, Self::Place>;
}

/// Elements that can also be copied to.
pub trait Destination: Source {
    /// Borrows them for writing.
    fn as_destination(&mut self) -> SliceMut<'_, Self::Element, Self::Place>;
}

macro_rules! endpoints {
    ($([$($generics:tt)*] $type:ty, $place:ty, |$this:ident| $source:expr $(, $destination:expr)?;)*) => {$(
        impl<T: Pod, $($generics)*> Source for $type {
            type Element = T;
            type Place = $place;

            fn as_source(&self) -> Slice<'_, T, $place> {
                let $this = self;
                $source
            }
        }

        endpoints!(@destination [$($generics)*] $type, $place, $this $(, $destination)?);
    )*};
    (@destination [$($generics:tt)*] $type:ty, $place:ty, $this:ident) => {};
    (@destination [$($generics:tt)*] $type:ty, $place:ty, $this:ident, $destination:expr) => {
        impl<T: Pod, $($generics)*> Destination for $type {
            fn as_destination(&mut self) -> SliceMut<'_, T, $place> {
                let $this = self;
                $destination
            }
        }
    };
}

endpoints! {
    [] [T], Cpu, |this| this.into(), this.into();
    [] Vec<T>, Cpu, |this| this.as_slice().into(), this.as_mut_slice().into();
    [const N: usize] [T; N], Cpu, |this| this.as_slice().into(), this.as_mut_slice().into();
    [P: PlaceKind] Buffer<T, P>, P, |this| this.view(), this.view_mut();
    [P: PlaceKind] SliceMut<'_, T, P>, P, |this| this.view(), this.view_mut();
    [P: PlaceKind] Slice<'_, T, P>, P, |this| *this;
}

/// Says that a copy from `S` to this kind of place can go on a stream: one side is a device.
/// Where a side is [`Place`], that is checked at run time.
#[diagnostic::on_unimplemented(
    message = "there is no stream copy from `{S}` to `{Self}`",
    note = "a copy from host to host does not involve a device: use `copy_from`"
)]
pub trait HasStreamCopy<S: PlaceKind>: PlaceKind {}

macro_rules! stream_copies {
    ($($device:ty),*) => {$(
        impl<S: PlaceKind> HasStreamCopy<S> for $device {}
        impl HasStreamCopy<$device> for Cpu {}
        impl HasStreamCopy<$device> for Pinned {}
    )*};
}
stream_copies!(Gpu, Xpu, Custom, Place);

/// The blocking copy, which every pair of places has.
pub trait CopyFrom<S: ?Sized> {
    /// Copies all of `source` into `self`, and returns when the copy is done.
    ///
    /// # Errors
    /// [`Error::Mismatch`] if the lengths differ. If an op that produced the data failed on the
    /// device, the data is copied and then that op's error is returned.
    fn copy_from(&mut self, source: &S) -> Result<()>;
}

/// The copy on a stream, which every pair with a device side has.
pub trait StreamCopyFrom<S: ?Sized> {
    /// Copies all of `source` into `self`, in order on a stream of either side's device.
    ///
    /// Between pinned and device memory of one platform it does not block. Other memory goes
    /// through pinned staging, and the call returns only when it has no more need of that memory.
    fn copy_from_on(&mut self, source: &S, stream: &Stream) -> Result<()>;
}

impl<D, S> CopyFrom<S> for D
where
    D: Destination + ?Sized,
    S: Source<Element = D::Element> + ?Sized,
{
    fn copy_from(&mut self, source: &S) -> Result<()> {
        copy(self.as_destination(), source.as_source(), None)
    }
}

impl<D, S> StreamCopyFrom<S> for D
where
    D: Destination + ?Sized,
    S: Source<Element = D::Element> + ?Sized,
    D::Place: HasStreamCopy<S::Place>,
{
    fn copy_from_on(&mut self, source: &S, stream: &Stream) -> Result<()> {
        copy(self.as_destination(), source.as_source(), Some(stream))
    }
}

fn copy<T: Pod, D: PlaceKind, S: PlaceKind>(
    dst: SliceMut<'_, T, D>,
    src: Slice<'_, T, S>,
    stream: Option<&Stream>,
) -> Result<()> {
    if dst.len() != src.len() {
        return Err(Error::mismatch(route::OP, "the source's length", dst.len(), src.len()));
    }
    route::copy(dst.into_bytes(), src.into_bytes(), stream)
}
