//! The loader: what a position's term is.

use crate::index::cpu::Entry;

/// Some columns of one slab of the values.
#[derive(Clone, Copy)]
pub(super) struct Terms<'a, T> {
    pub(super) entries: &'a [Entry],
    /// The values from the first column of the slab's first position on.
    pub(super) columns: &'a [T],
    pub(super) inner: usize,
    /// The bits of what a sum multiplies each by.
    pub(super) scale: u64,
}

impl<'a, T> Terms<'a, T> {
    #[inline(always)]
    pub(super) fn of(&self, entry: usize) -> &'a [T] {
        &self.columns[self.entries[entry].position as usize * self.inner..]
    }
}
