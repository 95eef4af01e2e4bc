//! The host's side of `kernels/copy`, whose tiles and launches are parts of other ops.

use scull_memory::Queue;
use scull_phi::Result;
use scull_platform::LaunchConfig;
use scull_platform::backend::Pattern;

use crate::support::bindings::copy::{COPY_TILE_BYTES, KEEP_TILE_BYTES};
use crate::support::bindings::prefill::{PREFILL, PREFILL_STEPS, PREFILL_THREADS, PrefillArgs};
use crate::support::bindings::tile::VECTOR_BYTES;

/// The blocks that copy a table of this many bytes and zero its marked rows.
pub(crate) fn copy_tiles(bytes: usize) -> usize {
    bytes.div_ceil(COPY_TILE_BYTES as usize)
}

/// The blocks that write the unmarked rows of a table of this many bytes.
pub(crate) fn keep_tiles(bytes: usize) -> usize {
    bytes.div_ceil(KEEP_TILE_BYTES as usize)
}

/// Copies `bytes` from `base` to `out`, or writes zeros if `base` is 0.
///
/// # Safety
/// The submission of `queue` may read the one and write the other, and they do not overlap. A
/// later launch that starts early waits for this one before it uses `out`.
pub(crate) unsafe fn prefill(
    queue: &mut Queue<'_>,
    base: u64,
    out: u64,
    bytes: usize,
) -> Result<()> {
    // Half of a multiprocessor's threads, which leaves room for the next launch.
    const BLOCKS_EACH: usize = 4;
    let most = BLOCKS_EACH * queue.device().info()?.multiprocessors() as usize;
    let tiles = bytes.div_ceil((PREFILL_THREADS * PREFILL_STEPS * VECTOR_BYTES) as usize);
    let config = LaunchConfig::new(tiles.min(most) as u32, PREFILL_THREADS);
    // SAFETY: the caller vouches for the ranges, and the kernel gets only aligned ones.
    unsafe {
        match base {
            _ if (base | out).is_multiple_of(VECTOR_BYTES.into()) => {
                queue.launch_typed(PREFILL, config, PrefillArgs { base, out, bytes: bytes as u64 })
            }
            0 => queue.fill(out, Pattern::U8(0), bytes),
            _ => queue.copy_on_device(out, base, bytes),
        }
    }
}
