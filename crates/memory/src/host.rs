//! The host's access to ordinary and pinned memory.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use scull_platform::backend::AccessMode;
use scull_platform::{Cpu, Error, Pinned, Place, PlaceKind, Result};

use crate::allocation::Allocation;
use crate::fault::Taint;
use crate::order::{Hazard, SyncPoints};
use crate::region::Region;
use crate::{Slice, SliceMut};

/// A place whose memory the host may be able to borrow. For [`Place`] that is checked at run time.
#[diagnostic::on_unimplemented(
    message = "the host cannot borrow memory on `{Self}`",
    note = "copy it to the host first, with `to_vec` or `copy_from`"
)]
pub trait HostVisible: PlaceKind {}

impl HostVisible for Cpu {}
impl HostVisible for Pinned {}
impl HostVisible for Place {}

/// The host's hold on an allocation, after the work that conflicts with it has ended.
pub(crate) struct HostGuard<'a> {
    /// Set when a graph shares the allocation, and so must be told to keep off.
    counted_in: Option<&'a Allocation>,
    writes: bool,
    taint: Taint,
}

impl HostGuard<'_> {
    fn empty() -> Self {
        Self { counted_in: None, writes: false, taint: Taint::default() }
    }

    /// Returns the error of an op that the contents are ordered after, once.
    pub(crate) fn report(&self) -> Result<()> {
        self.taint.report()
    }
}

impl Drop for HostGuard<'_> {
    fn drop(&mut self) {
        if let Some(allocation) = self.counted_in {
            let uses = &mut *allocation.uses();
            *(if self.writes { &mut uses.host_writers } else { &mut uses.host_readers }) -= 1;
        }
    }
}

pub(crate) fn wait_for(allocation: &Allocation, mode: AccessMode) -> Result<HostGuard<'_>> {
    let Some(device) = allocation.place.allocating_device() else { return Ok(HostGuard::empty()) };
    device.check_usable()?;
    let writes = mode != AccessMode::Read;
    let shared = allocation.is_shared().then_some(allocation);
    // A wait for device memory lends nothing, so it must not make a replay fail.
    let counted_in = shared.filter(|_| allocation.is_in_graph() && allocation.place.is_host());
    let (guard, mut pending) = {
        let _share_lock = shared.map(|allocation| allocation.share_guard(writes));
        let uses = &mut *allocation.uses();
        if counted_in.is_some() {
            *(if writes { &mut uses.host_writers } else { &mut uses.host_readers }) += 1;
        }
        let mut pending = if writes { uses.reads.clone() } else { SyncPoints::default() };
        uses.write.iter().for_each(|write| pending.insert(write.clone()));
        (HostGuard { counted_in, writes, taint: uses.taint.clone() }, pending)
    };
    if let Some(loan) = allocation.loan() {
        loan.fence_into("wait", &mut pending)?;
    }
    if (if writes { Hazard::HostWriteAfterUse } else { Hazard::HostReadAfterWrite }).is_guarded() {
        pending.wait()?;
    }
    Ok(guard)
}

/// Makes a host region safe to use in this mode for as long as the guard lives.
pub(crate) fn acquire<'a>(
    op: &'static str,
    region: Region<'a>,
    mode: AccessMode,
) -> Result<HostGuard<'a>> {
    if !region.place().is_host() {
        return Err(Error::mismatch(op, "the place", "host memory", region.place()));
    }
    region.check_written(op, mode)?;
    match region.owner.filter(|_| region.bytes > 0) {
        Some(owner) => wait_for(owner, mode),
        None => Ok(HostGuard::empty()),
    }
}

/// A `&[T]` into host memory. No graph can be replayed over it while it lives.
pub struct HostRef<'a, T> {
    region: Region<'a>,
    pub(crate) guard: HostGuard<'a>,
    borrow: PhantomData<&'a [T]>,
}

/// A `&mut [T]` into host memory. No graph that uses it can be replayed while it lives.
pub struct HostMut<'a, T> {
    region: Region<'a>,
    guard: HostGuard<'a>,
    borrow: PhantomData<&'a mut [T]>,
}

impl<'a, T: Pod, P: HostVisible> Slice<'a, T, P> {
    /// Waits for the last write, and lends the elements.
    pub fn read(self) -> Result<HostRef<'a, T>> {
        let elements = self.borrow_for("read")?;
        elements.guard.report()?;
        Ok(elements)
    }
}

impl<'a, T: Pod, P: PlaceKind> Slice<'a, T, P> {
    /// As [`read`](Self::read), but leaves an op's error for the caller to report.
    pub(crate) fn borrow_for(self, op: &'static str) -> Result<HostRef<'a, T>> {
        let guard = acquire(op, self.region, AccessMode::Read)?;
        Ok(HostRef { region: self.region, guard, borrow: PhantomData })
    }
}

impl<'a, T: Pod, P: HostVisible> SliceMut<'a, T, P> {
    /// Waits for every use, and lends the elements. A whole buffer that nothing has written
    /// starts as zeros.
    pub fn write(self) -> Result<HostMut<'a, T>> {
        const OP: &str = "write";
        let mode = if self.is_written() { AccessMode::Update } else { AccessMode::Write };
        let mut elements = self.borrow_for(OP, mode)?;
        if mode == AccessMode::Write {
            elements.fill(T::zeroed());
        }
        elements.guard.report()?;
        Ok(elements)
    }
}

impl<'a, T: Pod, P: PlaceKind> SliceMut<'a, T, P> {
    /// With [`AccessMode::Write`], the caller must go on to write every element.
    pub(crate) fn borrow_for(self, op: &'static str, mode: AccessMode) -> Result<HostMut<'a, T>> {
        debug_assert_ne!(mode, AccessMode::Read);
        let guard = acquire(op, self.region, mode)?;
        if mode == AccessMode::Write && self.region.is_whole() {
            self.region.owner.inspect(|owner| owner.set_written());
        }
        Ok(HostMut { region: self.region, guard, borrow: PhantomData })
    }
}

macro_rules! deref_to_slice {
    ($($name:ident),*) => {$(
        impl<T: Pod> Deref for $name<'_, T> {
            type Target = [T];

            fn deref(&self) -> &[T] {
                let Region { address, bytes, .. } = self.region;
                // SAFETY: these are aligned host elements. The borrow and the guard keep
                // writers away, and all earlier writes have ended.
                unsafe { std::slice::from_raw_parts(address as *const T, bytes / size_of::<T>()) }
            }
        }

        impl<T: Pod + fmt::Debug> fmt::Debug for $name<'_, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                (**self).fmt(f)
            }
        }
    )*};
}
deref_to_slice!(HostRef, HostMut);

impl<T: Pod> DerefMut for HostMut<'_, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        let Region { address, bytes, .. } = self.region;
        // SAFETY: as for `deref`; the borrow is exclusive, and earlier reads have ended too.
        unsafe { std::slice::from_raw_parts_mut(address as *mut T, bytes / size_of::<T>()) }
    }
}
