//! Lending a buffer to an engine.

use bytemuck::Pod;
use scull_platform::{PlaceKind, Result};

use crate::{Access, Slice, SliceMut, Stream};

const OP: &str = "share_with";

fn share(access: Access<'_>, stream: &Stream) -> Result<u64> {
    let live = stream.live(OP)?;
    // SAFETY: there is no work, and the access is no `Access::write`.
    unsafe { stream.submit(OP, std::slice::from_ref(&access), |_| Ok(())) }?;
    if let Some(allocation) = access.allocation() {
        allocation.lend().add(stream, live);
    }
    Ok(access.address())
}

impl<T: Pod, P: PlaceKind> Slice<'_, T, P> {
    /// As [`SliceMut::share_with`], for code that only reads.
    pub fn share_with(self, stream: &Stream) -> Result<u64> {
        share(Access::read(self), stream)
    }
}

impl<T: Pod, P: PlaceKind> SliceMut<'_, T, P> {
    /// Returns the address, for other code to read and write through work on `stream`. It can do
    /// so between Scull's calls, until the buffer is dropped. The host does not wait.
    ///
    /// From now on `stream` is in order with all of Scull's work on the buffer, earlier and later,
    /// and the memory is reused only after the work that `stream` has when the buffer is dropped.
    /// Each use on another stream costs two events. To lend a buffer for one call, use
    /// [`Stream::submit`] instead.
    pub fn share_with(self, stream: &Stream) -> Result<u64> {
        share(Access::update(self), stream)
    }
}
