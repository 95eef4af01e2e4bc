//! Working memory for CPU kernels.

use bytemuck::Pod;
use scull_memory::Buffer;
use scull_phi::Result;
use scull_platform::Cpu;

/// Lends `len` zeros. They come from the cache, since fresh pages cost more than most kernels.
pub(crate) fn with_scratch<T: Pod, R>(
    len: usize,
    work: impl FnOnce(&mut [T]) -> Result<R>,
) -> Result<R> {
    if len == 0 {
        return work(&mut []);
    }
    work(&mut Buffer::<T, Cpu>::empty(&Cpu, len)?.write()?)
}
