//! Constructors, since other crates cannot write out a variant that may gain fields.

use std::fmt::Display;
use std::path::PathBuf;

use super::{Error, FileError};

impl Error {
    /// An [`Error::InvalidArgument`].
    #[cold]
    pub fn invalid_argument(op: &'static str, reason: impl Display) -> Self {
        Self::InvalidArgument { op, reason: reason.to_string() }
    }

    /// An [`Error::InvalidState`].
    #[cold]
    pub fn invalid_state(op: &'static str, reason: impl Display) -> Self {
        Self::InvalidState { op, reason: reason.to_string() }
    }

    /// An [`Error::Mismatch`].
    #[cold]
    pub fn mismatch(
        op: &'static str,
        what: impl Display,
        expected: impl Display,
        got: impl Display,
    ) -> Self {
        Self::Mismatch {
            op,
            what: what.to_string(),
            expected: expected.to_string(),
            got: got.to_string(),
        }
    }

    /// An [`Error::Unsupported`].
    #[cold]
    pub fn unsupported(op: &'static str, reason: impl Display) -> Self {
        Self::Unsupported { op, reason: reason.to_string() }
    }

    /// An [`Error::NotFound`].
    #[cold]
    pub fn not_found(op: &'static str, wanted: impl Display, available: impl Display) -> Self {
        Self::NotFound { op, wanted: wanted.to_string(), available: available.to_string() }
    }

    /// An [`Error::Unwritten`].
    #[cold]
    pub fn unwritten(op: &'static str) -> Self {
        Self::Unwritten { op }
    }

    /// An [`Error::ReadOnly`].
    #[cold]
    pub fn read_only(op: &'static str) -> Self {
        Self::ReadOnly { op }
    }

    /// An [`Error::Borrowed`].
    #[cold]
    pub fn borrowed(op: &'static str) -> Self {
        Self::Borrowed { op }
    }

    /// An [`Error::OutOfMemory`].
    #[cold]
    pub fn out_of_memory(
        place: impl Display,
        requested: usize,
        in_use: usize,
        reserved: usize,
        limit: Option<usize>,
    ) -> Self {
        Self::OutOfMemory { place: place.to_string(), requested, in_use, reserved, limit }
    }

    /// An [`Error::NoDevice`].
    #[cold]
    pub fn no_device(reason: impl Display) -> Self {
        Self::NoDevice { reason: reason.to_string() }
    }

    /// An [`Error::Driver`].
    #[cold]
    pub fn driver(call: &'static str, code: u32, name: impl Display) -> Self {
        Self::Driver { call, code, name: name.to_string() }
    }

    /// An [`Error::DeviceLost`].
    #[cold]
    pub fn device_lost(device: usize, code: u32, name: impl Display) -> Self {
        Self::DeviceLost { device, code, name: name.to_string() }
    }

    /// An [`Error::File`]. The cause may be a [`std::io::Error`].
    #[cold]
    pub fn file(path: impl Into<PathBuf>, cause: impl Into<FileError>) -> Self {
        Self::File { path: path.into(), cause: cause.into() }
    }
}
