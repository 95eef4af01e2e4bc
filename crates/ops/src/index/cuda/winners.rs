//! The last position of each row: the launches of `kernels/index/winners.cu`.

use scull_memory::Queue;
use scull_phi::{Launch, Result};
use scull_platform::LaunchConfig;

use super::Index;
pub(crate) use crate::support::bindings::winners::WinnersArgs;
use crate::support::bindings::winners::{WINNERS, WINNERS_THREADS, WINNERS_TILE};
use crate::support::cuda::{clear, word_at};

impl WinnersArgs {
    /// Takes the memory from the launch.
    pub(crate) fn new(launch: &mut Launch<'_>, index: Index) -> Result<Self> {
        let winners = launch.scratch::<u32>(index.rows as usize + 1)?;
        Ok(Self { index, winners, lowest_bad: word_at(winners, index.rows as usize) })
    }

    /// # Safety
    /// `queue` is that of the launch that has its memory and the index.
    pub(crate) unsafe fn run(self, queue: &mut Queue<'_>) -> Result<()> {
        let tiles = (self.index.count as u32).div_ceil(WINNERS_TILE);
        let config = LaunchConfig::new(tiles, WINNERS_THREADS).with_early_start(true);
        // SAFETY: there is a word for each row and one more, and the kernel waits for the zeros.
        unsafe {
            clear(queue, [(self.winners, self.index.rows as usize + 1), (0, 0)])?;
            queue.launch_typed(WINNERS, config, self)
        }
    }
}
