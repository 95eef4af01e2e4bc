//! How segments are shared out among teams: the host's side of `kernels/tables/sums.cuh`.

use bytemuck::{Pod, Zeroable};
use scull_memory::Queue;
use scull_phi::{Launch, Result};
use scull_platform::{LaunchConfig, TypedKernel};

use crate::support::bindings::platform::WARP_SIZE;
use crate::support::bindings::quads::QUAD;
use crate::support::bindings::small_batch::{SMALL_BLOCKS, SMALL_THREADS};
use crate::support::bindings::sums::{SUM_THREADS, Sums};
use crate::support::bindings::team::POOL_LOADS;
use crate::support::bindings::tile::VECTOR_BYTES;
use crate::support::cuda::word_at;
use crate::tables::TableSet;

/// A team takes several short segments only if each multiprocessor still gets this many blocks.
const FEWEST_BLOCKS: usize = 16;

/// The kernel for the runs of long segments, and that for the short ones.
pub(super) type Kernels<A> = [TypedKernel<A>; 2];

/// The kernel of a module with this beginning and end of its name, for a float type and an alignment.
macro_rules! kernel_of {
    ($module:ident $name:ident $kind:ident, $float:expr, $is_aligned:expr) => {
        kernel_of!($module $name $kind, $float, $is_aligned; F16 BF16 F32 F64)
    };
    ($module:ident $name:ident $kind:ident, $float:expr, $is_aligned:expr; $($type:ident)*) => {
        pastey::paste!(match ($float, $is_aligned) {$(
            ($crate::support::elements::Float::$type, false) => $module::[<$name _ $type _ $kind>],
            ($crate::support::elements::Float::$type, true) => {
                $module::[<$name _ $type _ALIGNED_ $kind>]
            }
        )*})
    };
}
pub(super) use kernel_of;

/// Whether every row of these tensors starts on a quad, and has whole ones.
pub(super) fn is_aligned(set: &TableSet, addresses: &[u64]) -> bool {
    set.tables.iter().all(|table| table.spec.width.is_multiple_of(QUAD as usize))
        && addresses.iter().all(|address| address.is_multiple_of(VECTOR_BYTES.into()))
}

/// The most that a call can have of each kind of work.
pub(super) struct Work {
    pub(super) segments: usize,
    pub(super) runs: usize,
    pub(super) totals: usize,
    /// A team has lanes for this many columns, up to a warp.
    pub(super) columns: usize,
    /// Of short segments, for a team.
    pub(super) share: usize,
    /// On each multiprocessor, for the runs and for the short segments.
    pub(super) most_blocks: [usize; 2],
}

/// The launches of a call, with their scratch memory.
pub(super) struct Sharing {
    pub(super) sums: Sums,
    run_blocks: u32,
    short_blocks: u32,
}

impl Sharing {
    pub(super) fn new(launch: &mut Launch<'_>, set: &TableSet, work: &Work) -> Result<Self> {
        let quads = |columns: usize| columns.div_ceil(QUAD as usize);
        let team =
            quads(work.columns).next_power_of_two().clamp(POOL_LOADS as usize, WARP_SIZE as usize);
        let (teams, pitch) = (SUM_THREADS as usize / team, quads(set.widest()));
        let multiprocessors = launch.stream().device().info()?.multiprocessors() as usize;
        let share =
            (work.segments / (teams * FEWEST_BLOCKS * multiprocessors)).clamp(1, work.share);
        let share = (1 << share.ilog2()).min(team);
        let words = work.totals * pitch * QUAD as usize * set.wide().size() / size_of::<u32>();
        let totals = launch.scratch::<u32>(words + work.totals)?;
        let sums = Sums {
            totals,
            arrivals: word_at(totals, words),
            pitch: pitch as u32,
            team_bits: team.ilog2(),
            share: share as u32,
            ..Zeroable::zeroed()
        };
        let most = work.most_blocks.map(|each| each.saturating_mul(multiprocessors));
        let run_blocks = work.runs.div_ceil(teams).min(most[0]) as u32;
        let short_blocks = work.segments.div_ceil(teams * share).min(most[1]) as u32;
        Ok(Self { sums, run_blocks, short_blocks })
    }

    /// # Safety
    /// The launch of `queue` was given what `arguments` names, and the arrivals have been cleared.
    pub(super) unsafe fn run<A: Pod + Send + Sync>(
        &self,
        queue: &mut Queue<'_>,
        [runs, short]: Kernels<A>,
        arguments: A,
    ) -> Result<()> {
        let beside =
            LaunchConfig::new(self.short_blocks, SUM_THREADS).with_early_start(self.run_blocks > 0);
        // SAFETY: the caller vouches for the memory. The first launch begins the chain, the two
        // write different rows, and the last block of the second waits.
        unsafe {
            queue.launch_typed(runs, LaunchConfig::new(self.run_blocks, SUM_THREADS), arguments)?;
            queue.launch_typed(short, beside, arguments)
        }
    }

    /// One kernel of `small_batch.cuh` in place of the two.
    ///
    /// # Safety
    /// That of [`run`](Self::run), and no row has more than `WIDEST_SMALL` columns.
    pub(super) unsafe fn run_small<A: Pod + Send + Sync>(
        &self,
        queue: &mut Queue<'_>,
        kernel: TypedKernel<A>,
        arguments: A,
    ) -> Result<()> {
        let most = SMALL_BLOCKS * queue.device().info()?.multiprocessors();
        let config =
            LaunchConfig::new((self.run_blocks + self.short_blocks).min(most), SMALL_THREADS);
        // SAFETY: the caller vouches for the memory, and a thread waits before it reads the
        // step or an arrival.
        unsafe { queue.launch_typed(kernel, config.with_early_start(true), arguments) }
    }
}
