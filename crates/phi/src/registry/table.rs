//! The kernels of one op.

use std::fmt;

use scull_platform::{Error, Result};

use super::{Kernel, KernelFn, KernelKey, Op};

/// One op's kernels, as [`Op::add_builtin_kernels`] fills them in.
///
/// It never gives a function back, which would be a way around validation.
pub struct KernelTable<O: Op>(Vec<(KernelKey, KernelFn<O>)>);

impl<O: Op> KernelTable<O> {
    pub(super) fn with_builtins() -> Self {
        let mut table = Self(Vec::new());
        O::add_builtin_kernels(&mut table);
        table
    }

    /// Adds a kernel, in place of any under the same key.
    pub fn insert(&mut self, key: KernelKey, kernel: KernelFn<O>) {
        self.0.retain(|(known, _)| *known != key);
        self.0.push((key, kernel));
    }

    pub(super) fn keys(&self) -> Vec<KernelKey> {
        let mut keys: Vec<KernelKey> = self.0.iter().map(|(key, _)| *key).collect();
        keys.sort();
        keys
    }

    #[inline]
    pub(super) fn find(&self, asked_for: KernelKey, may_fall_back: bool) -> Result<Kernel<O>> {
        let exactly = |key: KernelKey| self.0.iter().find(|(known, _)| *known == key);
        let nearest = |key: KernelKey| exactly(key).or_else(|| exactly(key.for_any_layout()));
        let found =
            nearest(asked_for).or_else(|| nearest(asked_for.on_cpu()).filter(|_| may_fall_back));
        let &(found_under, function) = found.ok_or_else(|| self.not_found(asked_for))?;
        Ok(Kernel { asked_for, found_under, function })
    }

    #[cold]
    fn not_found(&self, key: KernelKey) -> Error {
        let keys: Vec<String> = self.keys().iter().map(KernelKey::to_string).collect();
        let available = if keys.is_empty() { "no kernel".to_owned() } else { keys.join(", ") };
        Error::not_found(O::NAME, key, available)
    }
}

impl<O: Op> fmt::Debug for KernelTable<O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("KernelTable").field(&O::NAME).field(&self.keys()).finish()
    }
}
