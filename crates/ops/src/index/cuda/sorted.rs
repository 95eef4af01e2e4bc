//! The memory of a sorted index: the host's side of `kernels/index/sorted.cuh`.

use scull_phi::{Launch, Result};

use super::Index;
use crate::index::RUN;
pub(crate) use crate::support::bindings::sorted::Sorted;
use crate::support::bindings::sorted::{self, Header, LEVELS, Run, SHORT_SEGMENT, Segment};
use crate::support::cuda::word_at;

const _: () = assert!(sorted::RUN as usize == RUN);

/// Hands out parts of a buffer of 32-bit words, each on a cache line of its own.
pub(crate) struct Parts {
    base: u64,
    pub(super) words: usize,
}

impl Parts {
    /// What `layout` makes of one piece of the launch's scratch. Each piece may cost a call of an
    /// engine's allocator.
    pub(crate) fn in_scratch<T>(
        launch: &mut Launch<'_>,
        layout: impl Fn(&mut Self) -> T,
    ) -> Result<T> {
        let mut counted = Self { base: 0, words: 0 };
        layout(&mut counted);
        Ok(layout(&mut Self { base: launch.scratch::<u32>(counted.words)?, words: 0 }))
    }

    /// The address of `len` of `T`.
    pub(crate) fn take<T>(&mut self, len: usize) -> u64 {
        let address = word_at(self.base, self.words);
        self.words += (len * size_of::<T>().div_ceil(size_of::<u32>())).next_multiple_of(32);
        address
    }
}

/// The most runs that an index of `count` positions can have on a level, and the most of their
/// totals that go up to the next.
#[derive(Clone, Copy, Default)]
pub(crate) struct Level {
    pub(crate) runs: usize,
    pub(crate) totals: usize,
}

pub(crate) type Levels = [Level; LEVELS as usize];

pub(crate) fn levels(count: usize) -> Levels {
    // Only a segment of more than one run leaves totals, so it has fewer than two for each RUN terms.
    let (mut terms, mut longest, short) = (count, count, SHORT_SEGMENT as usize);
    std::array::from_fn(|level| {
        let runs = if level == 0 { terms / (short + 1) + terms / RUN } else { terms / 2 };
        (terms, longest) = (if longest > RUN { 2 * terms / RUN } else { 0 }, longest.div_ceil(RUN));
        Level { runs, totals: terms }
    })
}

impl Sorted {
    /// The parts of a buffer at `base`, and its words in all.
    fn layout(base: u64, count: usize, rows: usize, has_marks: bool) -> (Self, usize) {
        let mut parts = Parts { base, words: 0 };
        let sorted = Self {
            header: parts.take::<Header>(1),
            marks: if has_marks { parts.take::<u32>(rows.div_ceil(32)) } else { 0 },
            positions: parts.take::<u32>(count),
            segments: parts.take::<Segment>(count.min(rows) + 1),
            runs: levels(count).map(|level| parts.take::<Run>(level.runs)),
        };
        (sorted, parts.words)
    }

    /// The 32-bit words that the sorted `index` needs.
    pub(crate) fn words(index: &Index, has_marks: bool) -> usize {
        Self::layout(0, index.count as usize, index.rows as usize, has_marks).1
    }

    /// The parts of a buffer of that size.
    pub(crate) fn at(base: u64, index: &Index, has_marks: bool) -> Self {
        Self::layout(base, index.count as usize, index.rows as usize, has_marks).0
    }
}
