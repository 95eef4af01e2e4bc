//! What a kernel is registered under.

use std::fmt;

use scull_platform::backend::KernelBackend;

use crate::{DType, Layout};

/// A backend, an element type, and one layout or any.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KernelKey {
    backend: KernelBackend,
    dtype: DType,
    layout: Option<Layout>,
}

impl KernelKey {
    /// A key for any layout.
    #[inline]
    pub const fn new(backend: KernelBackend, dtype: DType) -> Self {
        Self { backend, dtype, layout: None }
    }

    /// The key for this layout alone.
    #[must_use]
    #[inline]
    pub const fn with_layout(self, layout: Layout) -> Self {
        Self { layout: Some(layout), ..self }
    }

    /// Its backend.
    pub fn backend(&self) -> KernelBackend {
        self.backend
    }

    /// Its element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Its layout, or `None` for any.
    pub fn layout(&self) -> Option<Layout> {
        self.layout
    }

    #[inline]
    pub(super) fn for_any_layout(self) -> Self {
        Self { layout: None, ..self }
    }

    pub(super) fn on_cpu(self) -> Self {
        Self { backend: KernelBackend::Cpu, ..self }
    }
}

impl fmt::Display for KernelKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.backend, self.dtype)?;
        self.layout.map_or(Ok(()), |layout| write!(f, "/{layout}"))
    }
}
