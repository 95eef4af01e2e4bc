//! One device of a platform, and what belongs to it.

use std::any::Any;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};

use crate::backend::Backend;
use crate::extensions::Extensions;
use crate::{DeviceEvent, DeviceInfo, DeviceStream, MemoryInfo, ResourcePool, Result};

struct Shared {
    backend: Arc<dyn Backend>,
    number: usize,
    info: OnceLock<DeviceInfo>,
    extensions: Extensions,
    streams: OnceLock<ResourcePool<DeviceStream>>,
    events: OnceLock<ResourcePool<DeviceEvent>>,
}

/// A handle to one device of a [`Platform`](crate::Platform). Clones are equal and cheap.
#[derive(Clone)]
pub struct Device(Arc<Shared>);

impl Device {
    pub(crate) fn new(backend: &Arc<dyn Backend>, number: usize) -> Self {
        Self(Arc::new(Shared {
            backend: Arc::clone(backend),
            number,
            info: OnceLock::new(),
            extensions: Extensions::default(),
            streams: OnceLock::new(),
            events: OnceLock::new(),
        }))
    }

    /// Its number within its platform.
    #[inline]
    pub fn number(&self) -> usize {
        self.0.number
    }

    /// The backend instance that serves it.
    #[inline]
    pub fn backend(&self) -> &Arc<dyn Backend> {
        &self.0.backend
    }

    /// Whether both devices are served by one backend instance.
    #[doc(hidden)]
    #[inline]
    pub fn shares_platform_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(self.backend(), other.backend())
    }

    /// Its name, capability, multiprocessors and memory size.
    pub fn info(&self) -> Result<&DeviceInfo> {
        if let Some(info) = self.0.info.get() {
            return Ok(info);
        }
        let info = self.backend().device_info(self.number())?;
        Ok(self.0.info.get_or_init(|| info))
    }

    /// Its free and total memory now.
    pub fn memory_info(&self) -> Result<MemoryInfo> {
        self.backend().memory_info(self.number())
    }

    /// Whether it can reach the memory of another device directly. This is one-way.
    pub fn can_access_peer(&self, peer: &Self) -> Result<bool> {
        if self == peer || !self.shares_platform_with(peer) {
            return Ok(false);
        }
        self.backend().can_access_peer(self.number(), peer.number())
    }

    /// Fails if the device is lost, or if this process is the child of a fork.
    #[inline]
    pub fn check_usable(&self) -> Result<()> {
        self.backend().check_usable(self.number())
    }

    /// Makes this the thread's current device until the guard is dropped.
    ///
    /// Scull's own calls do not need this. It is for calling the driver or its libraries.
    #[inline]
    pub fn guard(&self) -> Result<DeviceGuard<'_>> {
        let previous = self.backend().enter(self.number())?;
        Ok(DeviceGuard { device: self, previous, not_send: PhantomData })
    }

    /// The device's pool of non-blocking streams.
    pub fn stream_pool(&self) -> &ResourcePool<DeviceStream> {
        self.0.streams.get_or_init(|| self.pool_of(DeviceStream::create))
    }

    /// The device's pool of events.
    pub fn event_pool(&self) -> &ResourcePool<DeviceEvent> {
        self.0.events.get_or_init(|| self.pool_of(DeviceEvent::create))
    }

    fn pool_of<T: 'static>(
        &self,
        create: fn(&Arc<dyn Backend>, usize) -> Result<T>,
    ) -> ResourcePool<T> {
        let (backend, number) = (Arc::clone(self.backend()), self.number());
        ResourcePool::new(move || create(&backend, number))
    }

    /// The device's one value of type `T`, such as a cache or a library's handle.
    ///
    /// `create` makes it on first use. It may run more than once, and the extra values are then
    /// dropped. The value must not hold a `Device`, or the two would keep each other alive.
    #[inline]
    pub fn extension<T: Any + Send + Sync>(&self, create: impl Fn() -> T) -> &T {
        self.0.extensions.get_or_insert(create)
    }
}

impl PartialEq for Device {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Device {}

impl Hash for Device {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.backend().name(), self.number())
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Restores the thread's earlier device, or its lack of one, when dropped.
///
/// Drop nested guards innermost first, as scopes do.
#[derive(Debug)]
#[must_use = "the device is current only while the guard lives"]
pub struct DeviceGuard<'a> {
    device: &'a Device,
    previous: Option<usize>,
    not_send: PhantomData<*const ()>,
}

impl Drop for DeviceGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(previous) = self.previous {
            // SAFETY: `enter` gave this value, and the guard cannot leave its thread.
            unsafe { self.device.backend().leave(previous) };
        }
    }
}
