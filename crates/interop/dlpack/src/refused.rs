//! The error that gives a tensor back.

use std::fmt;

use scull_phi::{DenseTensor, Error, StridedTensor};

macro_rules! export_error {
    ($name:ident, $tensor:ty) => {
        /// Why a tensor could not be exported, together with that tensor. `?` turns it into an
        /// [`Error`].
        #[derive(Debug)]
        pub struct $name(Box<(Error, $tensor)>);

        impl $name {
            pub(crate) fn new(error: Error, tensor: $tensor) -> Self {
                Self(Box::new((error, tensor)))
            }

            /// The cause.
            pub fn error(&self) -> &Error {
                &self.0.0
            }

            /// The tensor, with its contents as they were.
            pub fn into_tensor(self) -> $tensor {
                self.0.1
            }
        }

        impl From<$name> for Error {
            fn from(refused: $name) -> Self {
                refused.0.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.error().fmt(f)
            }
        }

        impl std::error::Error for $name {}
    };
}

export_error!(ExportError, DenseTensor);
export_error!(StridedExportError, StridedTensor);
