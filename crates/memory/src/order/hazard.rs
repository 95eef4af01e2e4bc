//! The reasons to wait.

/// Each place that waits names its reason, so that the tests can take out one kind at a time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Hazard {
    ReadAfterWrite,
    WriteAfterWrite,
    WriteAfterRead,
    /// The first write to a cached block follows the work of its last owner.
    Reuse,
    HostReadAfterWrite,
    HostWriteAfterUse,
    /// Memory goes back to the backend only after its work.
    Release,
    /// A replay must not touch what the host has borrowed.
    ReplayUnderBorrow,
}

#[cfg(test)]
thread_local! {
    static IGNORED: std::cell::Cell<Option<Hazard>> = const { std::cell::Cell::new(None) };
}

impl Hazard {
    /// Always true outside this crate's unit tests.
    #[inline(always)]
    pub(crate) fn is_guarded(self) -> bool {
        #[cfg(test)]
        if IGNORED.get() == Some(self) {
            return false;
        }
        true
    }

    /// Takes one kind of wait out, on this thread.
    #[cfg(test)]
    pub(crate) fn ignore(hazard: Option<Self>) {
        IGNORED.set(hazard);
    }
}
