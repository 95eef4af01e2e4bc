//! Moving whole rows as plain bytes, whatever their element type.

pub(crate) mod cpu;
#[cfg(feature = "cuda")]
pub(crate) mod cuda;
mod marks;

pub(crate) use marks::Marks;
