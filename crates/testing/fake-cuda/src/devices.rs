//! Starting the driver, and questions about devices.

use std::ffi::{CStr, c_char};

use crate::code::{self, INVALID_DEVICE, INVALID_VALUE, NO_DEVICE};
use crate::state::{Out, Outcome, State, require};

pub(crate) const MULTIPROCESSOR_COUNT: u32 = 16;
const L2_CACHE_SIZE: u32 = 38;
pub(crate) const CAPABILITY_MAJOR: u32 = 75;
pub(crate) const CAPABILITY_MINOR: u32 = 76;

/// A `CUdevice` is opaque. Here it differs from the ordinal, so that a mix-up shows.
pub(crate) const FIRST_DEVICE: i32 = 100;

impl State {
    pub(crate) fn init(&mut self, flags: u32) -> Outcome {
        require(flags == 0, INVALID_VALUE)?;
        require(!self.machine.cards.is_empty(), NO_DEVICE)?;
        self.is_initialised = true;
        Ok(())
    }

    pub(crate) fn version(&self, version: Out<i32>) -> Outcome {
        let (major, minor) = self.machine.version;
        version.set((1000 * major + 10 * minor).cast_signed())
    }

    pub(crate) fn error_name(&mut self, code: u32, name: Out<*const c_char>) -> Outcome {
        let known = code::name(code);
        name.set(known.map_or(std::ptr::null(), CStr::as_ptr))?;
        require(known.is_some(), INVALID_VALUE)
    }

    /// The ordinal of a `CUdevice`. The call is logged under it.
    pub(crate) fn ordinal(&mut self, device: i32) -> Outcome<usize> {
        let ordinal =
            usize::try_from(device.wrapping_sub(FIRST_DEVICE)).map_err(|_| INVALID_DEVICE)?;
        require(ordinal < self.machine.cards.len(), INVALID_DEVICE)?;
        self.call.device.get_or_insert(ordinal);
        Ok(ordinal)
    }

    pub(crate) fn device_count(&self, count: Out<i32>) -> Outcome {
        count.set(self.machine.cards.len() as i32)
    }

    pub(crate) fn device_by_ordinal(&mut self, device: Out<i32>, ordinal: i32) -> Outcome {
        let handle = ordinal.wrapping_add(FIRST_DEVICE);
        self.ordinal(handle)?;
        device.set(handle)
    }

    /// # Safety
    /// `name` has room for `capacity` bytes.
    pub(crate) unsafe fn device_name(
        &mut self,
        name: *mut c_char,
        capacity: i32,
        device: i32,
    ) -> Outcome {
        let device = self.ordinal(device)?;
        require(!name.is_null() && capacity > 0, INVALID_VALUE)?;
        let text = self.machine.cards[device].name;
        let length = text.len().min(capacity as usize - 1);
        // SAFETY: the text is cut to leave room for its terminator.
        unsafe {
            name.copy_from(text.as_ptr().cast(), length);
            name.add(length).write(0);
        }
        Ok(())
    }

    pub(crate) fn attribute(&mut self, value: Out<i32>, attribute: u32, device: i32) -> Outcome {
        let device = self.ordinal(device)?;
        let card = &self.machine.cards[device];
        value.set(match attribute {
            MULTIPROCESSOR_COUNT => card.multiprocessors,
            L2_CACHE_SIZE => 50 << 20,
            CAPABILITY_MAJOR => card.capability.0,
            CAPABILITY_MINOR => card.capability.1,
            _ => return Err(INVALID_VALUE),
        } as i32)
    }

    pub(crate) fn total_memory(&mut self, bytes: Out<usize>, device: i32) -> Outcome {
        let device = self.ordinal(device)?;
        bytes.set(self.machine.cards[device].memory)
    }

    pub(crate) fn can_access_peer(&mut self, can: Out<i32>, device: i32, peer: i32) -> Outcome {
        let pair = (self.ordinal(device)?, self.ordinal(peer)?);
        can.set(self.machine.peers.contains(&pair).into())
    }
}
