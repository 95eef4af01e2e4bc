//! Sorting an index on a GPU: the launches of `kernels/index/sort.cu`.

use bytemuck::Zeroable;
use scull_memory::{Access, Buffer, Queue, Slice};
use scull_phi::{DeviceContext, Launch, Result};
use scull_platform::{LaunchConfig, TypedKernel};

use super::sorted::Parts;
use super::{Index, Sorted};
use crate::index::Selection;
use crate::support::bindings::radix::MOST_DIGIT_BITS;
use crate::support::bindings::sort::{self, COUNT_TILE, SORT_THREADS, SortArgs};
use crate::support::cuda::{clear, word_at};

/// How one index is sorted, and where the parts of the scratch are.
struct Passes {
    digit_bits: u32,
    count: u32,
    pass_kernel: TypedKernel<SortArgs>,
    segments_kernel: TypedKernel<SortArgs>,
    tiles: usize,
    histograms: u64,
    next_tiles: u64,
    published: u64,
    cleared_words: usize,
    keys: [u64; 2],
    positions: u64,
}

impl Passes {
    /// It is the first to take from `parts`.
    fn new(parts: &mut Parts, index: &Index) -> Self {
        let len = index.count as usize;
        let bits = index.rows.max(2).next_power_of_two().ilog2();
        let count = bits.div_ceil(MOST_DIGIT_BITS);
        let (tile, pass_kernel, segments_kernel) = match len {
            ..=0x2_0000 => (sort::SMALL_TILE, sort::SORT_PASS_SMALL, sort::SORT_SEGMENTS_SMALL),
            0x2_0001..=0x8_0000 => {
                (sort::MEDIUM_TILE, sort::SORT_PASS_MEDIUM, sort::SORT_SEGMENTS_MEDIUM)
            }
            0x8_0001..=0x10_0000 => {
                (sort::LARGE_TILE, sort::SORT_PASS_ROOMY, sort::SORT_SEGMENTS_ROOMY)
            }
            _ => (sort::LARGE_TILE, sort::SORT_PASS_LARGE, sort::SORT_SEGMENTS_LARGE),
        };
        let (digit_bits, tiles) = (bits.div_ceil(count), len.div_ceil(tile as usize));
        let histograms = parts.take::<u32>((count as usize) << MOST_DIGIT_BITS);
        let next_tiles = parts.take::<u32>(count as usize + 1);
        let published = parts.take::<u32>(((count as usize) << digit_bits) * tiles + tiles);
        let cleared_words = parts.words;
        let [first, second, positions] = [len; 3].map(|words| parts.take::<u32>(words));
        Self {
            digit_bits,
            count,
            pass_kernel,
            segments_kernel,
            tiles,
            histograms,
            next_tiles,
            published,
            cleared_words,
            keys: [first, second],
            positions,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    /// The sort itself reports a bad index.
    Plan,
    /// The op does. `carried` is the address of a word for each position, to move in its place.
    Combine { carried: Option<u64> },
}

/// A sort that has its memory and is ready to launch. The index is not empty.
pub(crate) struct Sort {
    index: Index,
    sorted: Sorted,
    passes: Passes,
}

impl Sort {
    /// A sort of `index` into `sorted`. It takes its scratch memory from the launch.
    pub(crate) fn new(launch: &mut Launch<'_>, index: Index, sorted: Sorted) -> Result<Self> {
        let passes = Parts::in_scratch(launch, |parts| Passes::new(parts, &index))?;
        Ok(Self { index, sorted, passes })
    }

    /// Where `index` will be found sorted, and the sort to run first if there is no `plan`.
    pub(crate) fn unless_planned<'a>(
        launch: &mut Launch<'a>,
        index: Index,
        plan: Option<Slice<'a, u32>>,
        needs_marks: bool,
    ) -> Result<(Sorted, Option<Self>)> {
        if let Some(plan) = plan {
            return Ok((Sorted::at(launch.access(Access::read(plan)), &index, true), None));
        }
        let memory = launch.scratch::<u32>(Sorted::words(&index, needs_marks))?;
        let sorted = Sorted::at(memory, &index, needs_marks);
        Ok((sorted, Some(Self::new(launch, index, sorted)?)))
    }

    /// # Safety
    /// `queue` is that of its launch, which may read the index and what is carried, and write what
    /// is sorted into.
    pub(crate) unsafe fn run(&self, queue: &mut Queue<'_>, purpose: Purpose) -> Result<()> {
        let (sorted, passes) = (self.sorted, &self.passes);
        let dependent =
            |blocks: usize| LaunchConfig::new(blocks as u32, SORT_THREADS).with_early_start(true);
        let multiprocessors = queue.device().info()?.multiprocessors() as usize;
        let carried = match purpose {
            Purpose::Plan => 0,
            Purpose::Combine { carried } => carried.unwrap_or(0),
        };
        let mut arguments = SortArgs {
            index: self.index,
            sorted,
            histograms: passes.histograms,
            digit_bits: passes.digit_bits,
            passes: passes.count,
            reports: matches!(purpose, Purpose::Plan).into(),
            carried,
            // Each pass takes the output of the one before as its input.
            positions_out: carried,
            sink: queue.fault_sink()?,
            ..SortArgs::zeroed()
        };
        let header_and_marks = (sorted.positions - sorted.header) as usize / size_of::<u32>();
        let count_blocks = (self.index.count as usize).div_ceil(COUNT_TILE as usize);
        // SAFETY: each part has the size that `Sorted::at` or `Passes::new` gave it, and each
        // dependent launch waits for the one before it.
        unsafe {
            clear(
                queue,
                [(sorted.header, header_and_marks), (passes.histograms, passes.cleared_words)],
            )?;
            let config = dependent(count_blocks.min(6 * multiprocessors));
            queue.launch_typed(sort::SORT_COUNT, config, arguments)?;
            // The round after the last pass finds the segments.
            for pass in 0..=passes.count {
                arguments = SortArgs {
                    pass,
                    next_tile: word_at(passes.next_tiles, pass as usize),
                    published: word_at(
                        passes.published,
                        (pass as usize * passes.tiles) << passes.digit_bits,
                    ),
                    keys_in: arguments.keys_out,
                    positions_in: arguments.positions_out,
                    keys_out: passes.keys[pass as usize % 2],
                    positions_out: if (passes.count - pass) % 2 == 1 {
                        sorted.positions
                    } else {
                        passes.positions
                    },
                    ..arguments
                };
                let kernel =
                    if pass < passes.count { passes.pass_kernel } else { passes.segments_kernel };
                queue.launch_typed(kernel, dependent(passes.tiles), arguments)?;
            }
        }
        Ok(())
    }
}

pub(in crate::index) fn plan_kernel(
    context: &DeviceContext,
    (selection, plan): (Selection<'_>, &mut Buffer<u32>),
) -> Result<()> {
    // An index with no values has nothing to check, and no order to find.
    if selection.index.is_empty() {
        return Ok(());
    }
    let mut launch = context.launch(selection.op)?;
    let index = Index::of(&mut launch, &selection)?;
    let mut result =
        Buffer::empty_for(context.place(), Sorted::words(&index, true), launch.stream())?;
    let sorted = Sorted::at(launch.access(Access::write(result.view_mut())), &index, true);
    let sort = Sort::new(&mut launch, index, sorted)?;
    // SAFETY: the launch has the sort's memory. What it leaves unwritten, no kernel reads.
    unsafe { launch.submit(|queue| sort.run(queue, Purpose::Plan)) }?;
    *plan = result;
    Ok(())
}
