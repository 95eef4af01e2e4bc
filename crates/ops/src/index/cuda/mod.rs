//! An index on a GPU: the host's side of `kernels/index`.

mod deal;
mod sort;
mod sorted;
mod winners;

use bytemuck::Zeroable;
use scull_memory::Queue;
use scull_phi::{Launch, Result, Shape, TensorView};

pub(crate) use self::deal::{Deal, Partition};
pub(super) use self::sort::plan_kernel;
pub(crate) use self::sort::{Purpose, Sort};
pub(crate) use self::sorted::{Level, Levels, Sorted, levels};
pub(crate) use self::winners::WinnersArgs;
use super::{Rule, Selection, index_type};
use crate::support::bindings::check_index::{CHECK_INDEX, CheckArgs};
pub(crate) use crate::support::bindings::index::Index;
use crate::support::bindings::index::MAX_RANK;
use crate::support::cuda::{blocks_for, grid};
use crate::support::elements::IndexType;

const _: () = assert!(MAX_RANK as usize == Shape::MAX_RANK);

impl Index {
    /// Gives `index` to the launch, to read.
    #[inline]
    pub(crate) fn new<'a>(
        launch: &mut Launch<'a>,
        op: &'static str,
        index: TensorView<'a>,
        rule: &Rule,
        count: usize,
    ) -> Result<Self> {
        Ok(Self {
            values: launch.read(index),
            count: count as u64,
            rows: rule.rows() as u64,
            skip: rule.skip.unwrap_or(0),
            depth: rule.axes.rank() as u32,
            is_wide: match index_type(op, index)? {
                IndexType::I32 => 0,
                IndexType::I64 => 1,
            },
            wraps: rule.wraps.into(),
            skips: rule.skip.is_some().into(),
            axes: std::array::from_fn(|axis| {
                rule.axes.get(axis).map_or(0, |&length| length as u64)
            }),
            ..Zeroable::zeroed()
        })
    }

    #[inline]
    pub(crate) fn of<'a>(launch: &mut Launch<'a>, selection: &Selection<'a>) -> Result<Self> {
        Self::new(launch, selection.op, selection.index, &selection.rule, selection.count)
    }

    /// Reports a bad value, and does nothing else.
    ///
    /// # Safety
    /// `queue` is that of the launch that the index was given to.
    pub(crate) unsafe fn check(self, op: &'static str, queue: &mut Queue<'_>) -> Result<()> {
        // Tuples of no values cannot be bad, and may be very many.
        let positions = if self.depth == 0 { 0 } else { self.count as usize };
        let arguments = CheckArgs { index: self, sink: queue.fault_sink()? };
        // SAFETY: the kernel reads only the index.
        unsafe { queue.launch_typed(CHECK_INDEX, grid(op, blocks_for(positions))?, arguments) }
    }
}
