//! Handing a tensor's work over to whoever takes it.

use scull_memory::{Access, Slice, SliceMut, Stream};
use scull_phi::{Error, Result};
use scull_platform::Place;

use crate::device::Vendor;

const OP: &str = "dlpack export";

/// Where an exported tensor will be used.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Consumer {
    /// Anywhere. The export blocks until Scull's work on the tensor is done, and returns an op's
    /// error if there is one. The consumer's work must be done when it calls the deleter.
    Host,
    /// On this stream, which is made to wait for Scull's work. The host does not wait. The memory
    /// is reused only after the work that the stream has when the deleter is called.
    Stream(Stream),
    /// The consumer sees to the order itself, in both directions.
    Unordered,
}

impl Consumer {
    /// Reads the `stream` that a consumer passed to `__dlpack__`, for a tensor on `place`.
    ///
    /// `None` is the host for host memory, and the legacy default stream for a device's. -1 is
    /// [`Unordered`](Self::Unordered).
    ///
    /// # Safety
    /// Any other number keeps the contract of [`Stream::from_raw`]. So the stream lives until the
    /// tensor is dropped: by the deleter, or by whoever holds it after that.
    pub unsafe fn from_stream_argument(place: &Place, stream: Option<isize>) -> Result<Self> {
        let refuse =
            |number| Error::invalid_argument(OP, format_args!("{number} is no stream of {place}"));
        let Some(device) = place.device() else {
            return match stream {
                None => Ok(Self::Host),
                Some(-1) => Ok(Self::Unordered),
                Some(number) => Err(refuse(number)),
            };
        };
        let vendor = Vendor::of(OP, device)?;
        match stream.unwrap_or(vendor.default_stream) {
            -1 => Ok(Self::Unordered),
            number if number < 0 || vendor.forbidden_streams.contains(&number) => {
                Err(refuse(number))
            }
            // SAFETY: the caller vouches for the stream.
            number => unsafe { Stream::from_raw(device, number.cast_unsigned()) }.map(Self::Stream),
        }
    }

    pub(crate) fn receive(&self, bytes: Slice<'_, u8>) -> Result<()> {
        match (self, bytes.place().allocating_device()) {
            (Self::Stream(stream), _) => bytes.share_with(stream).map(drop),
            (_, Some(device)) => self.receive_through(&Stream::new(device)?, Access::read(bytes)),
            (_, None) => bytes.read().map(drop),
        }
    }

    pub(crate) fn receive_mut(&self, bytes: SliceMut<'_, u8>) -> Result<()> {
        match (self, bytes.place().allocating_device()) {
            (Self::Stream(stream), _) => bytes.share_with(stream).map(drop),
            (_, Some(device)) => self.receive_through(&Stream::new(device)?, Access::update(bytes)),
            (_, None) => self.receive(bytes.view()),
        }
    }

    /// An empty submission checks that the tensor is written, and collects the work on it.
    fn receive_through(&self, stream: &Stream, access: Access<'_>) -> Result<()> {
        // SAFETY: there is no work, and the access is no `Access::write`.
        unsafe { stream.submit(OP, &[access], |_| Ok(())) }?;
        if matches!(self, Self::Host) { stream.synchronize() } else { Ok(()) }
    }
}
