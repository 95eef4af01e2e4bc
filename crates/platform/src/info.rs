//! Facts about a device and its driver.

use std::fmt;

/// A device's compute capability, such as 9.0.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Default)]
pub struct Capability {
    /// The architecture.
    pub major: u32,
    /// The revision within it.
    pub minor: u32,
}

/// The newest version of its API that a driver supports, such as CUDA 12.9.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Default)]
pub struct DriverVersion {
    /// The 12 of 12.9.
    pub major: u32,
    /// The 9 of 12.9.
    pub minor: u32,
}

macro_rules! dotted_pair {
    ($($name:ident),*) => {$(
        impl $name {
            /// `major.minor`.
            pub const fn new(major: u32, minor: u32) -> Self {
                Self { major, minor }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}.{}", self.major, self.minor)
            }
        }
    )*};
}
dotted_pair!(Capability, DriverVersion);

/// What never changes about a device.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DeviceInfo {
    name: String,
    total_memory: usize,
    capability: Capability,
    multiprocessors: u32,
    l2_cache_bytes: usize,
}

impl DeviceInfo {
    /// A device with capability 0.0 and one multiprocessor.
    pub fn new(name: impl Into<String>, total_memory: usize) -> Self {
        Self {
            name: name.into(),
            total_memory,
            capability: Capability::default(),
            multiprocessors: 1,
            l2_cache_bytes: 0,
        }
    }

    /// Sets the compute capability.
    #[must_use]
    pub fn with_capability(self, capability: Capability) -> Self {
        Self { capability, ..self }
    }

    /// Sets the number of multiprocessors.
    #[must_use]
    pub fn with_multiprocessors(self, multiprocessors: u32) -> Self {
        Self { multiprocessors, ..self }
    }

    /// Sets the size of the L2 cache.
    #[must_use]
    pub fn with_l2_cache_bytes(self, l2_cache_bytes: usize) -> Self {
        Self { l2_cache_bytes, ..self }
    }

    /// The product's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The size of its memory in bytes.
    pub fn total_memory(&self) -> usize {
        self.total_memory
    }

    /// Its compute capability.
    pub fn capability(&self) -> Capability {
        self.capability
    }

    /// How many multiprocessors it has.
    pub fn multiprocessors(&self) -> u32 {
        self.multiprocessors
    }

    /// The size of the cache that its multiprocessors share, or 0 if the backend does not say.
    pub fn l2_cache_bytes(&self) -> usize {
        self.l2_cache_bytes
    }
}

/// A device's memory as its driver sees it, over all processes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryInfo {
    /// Bytes that nobody holds.
    pub free: usize,
    /// Bytes in all.
    pub total: usize,
}

impl MemoryInfo {
    /// For a backend to report.
    pub const fn new(free: usize, total: usize) -> Self {
        Self { free, total }
    }
}
