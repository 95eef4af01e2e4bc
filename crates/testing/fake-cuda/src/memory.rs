//! Device and pinned memory. Both are on the heap.

use std::alloc::{self, Layout};

use crate::code::{INVALID_VALUE, OUT_OF_MEMORY};
use crate::state::{Handle, Out, Outcome, State, require};

const ALIGNMENT: usize = 256;
const PORTABLE: u32 = 1;
const PINNED_FLAGS: u32 = 0b111;
const PINNED_MEMORY: usize = 1 << 30;
/// The driver does not clear memory, so zeros must not come for free.
const POISON: u8 = 0xA5;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Device(usize),
    Pinned { is_portable: bool },
}

pub(crate) struct Allocation {
    pub(crate) kind: Kind,
    pub(crate) context: Handle,
    layout: Layout,
}

impl Allocation {
    pub(crate) fn is_pinned(&self) -> bool {
        matches!(self.kind, Kind::Pinned { .. })
    }
}

impl State {
    /// The allocation that holds all of a range.
    pub(crate) fn allocation(&self, address: u64, bytes: usize) -> Outcome<&Allocation> {
        let (start, found) = self.allocations.range(..=address).next_back().ok_or(INVALID_VALUE)?;
        let room = found.layout.size().checked_sub((address - start) as usize);
        require(room.is_some_and(|room| bytes <= room), INVALID_VALUE).map(|()| found)
    }

    fn bytes_in(&self, counts: impl Fn(&Allocation) -> bool) -> usize {
        self.allocations.values().filter(|found| counts(found)).map(|it| it.layout.size()).sum()
    }

    fn free_on(&self, device: usize) -> usize {
        self.machine.cards[device].memory - self.bytes_in(|it| it.kind == Kind::Device(device))
    }

    pub(crate) fn memory_info(&self, free: Out<usize>, total: Out<usize>) -> Outcome {
        let device = self.device_of(self.context()?)?;
        free.set(self.free_on(device))?;
        total.set(self.machine.cards[device].memory)
    }

    pub(crate) fn allocate_device(&mut self, address: Out<u64>, bytes: usize) -> Outcome {
        let device = self.device_of(self.context()?)?;
        address.set(self.allocate(Kind::Device(device), bytes, self.free_on(device))?)
    }

    pub(crate) fn allocate_pinned(
        &mut self,
        address: Out<u64>,
        bytes: usize,
        flags: u32,
    ) -> Outcome {
        require(flags & !PINNED_FLAGS == 0, INVALID_VALUE)?;
        let kind = Kind::Pinned { is_portable: flags & PORTABLE != 0 };
        let free = PINNED_MEMORY - self.bytes_in(Allocation::is_pinned);
        address.set(self.allocate(kind, bytes, free)?)
    }

    fn allocate(&mut self, kind: Kind, bytes: usize, free: usize) -> Outcome<u64> {
        let context = self.context()?;
        self.check_captures_allow_it()?;
        require(bytes > 0, INVALID_VALUE)?;
        require(bytes <= free, OUT_OF_MEMORY)?;
        let layout = Layout::from_size_align(bytes, ALIGNMENT).map_err(|_| OUT_OF_MEMORY)?;
        // SAFETY: the size is not zero.
        let start = unsafe { alloc::alloc(layout) };
        require(!start.is_null(), OUT_OF_MEMORY)?;
        // SAFETY: these bytes were just allocated.
        unsafe { start.write_bytes(POISON, bytes) };
        self.allocations.insert(start as u64, Allocation { kind, context, layout });
        Ok(start as u64)
    }

    pub(crate) fn free_device(&mut self, address: u64) -> Outcome {
        self.free(address, false)
    }

    pub(crate) fn free_pinned(&mut self, address: u64) -> Outcome {
        self.free(address, true)
    }

    fn free(&mut self, address: u64, is_pinned: bool) -> Outcome {
        self.check_captures_allow_it()?;
        let found = self.allocations.get(&address).ok_or(INVALID_VALUE)?;
        require(found.is_pinned() == is_pinned, INVALID_VALUE)?;
        // SAFETY: it was allocated with this layout, and leaves the map below.
        unsafe { alloc::dealloc(address as *mut u8, found.layout) };
        self.allocations.remove(&address);
        Ok(())
    }
}
