//! An index on a GPU: the host's side of `kernels/index`.

mod deal;
mod grouping;
mod ranges;
mod sort;
mod sorted;
mod winners;

use bytemuck::Zeroable;
use scull_memory::Queue;
use scull_phi::{Launch, Result, Shape, TensorView};

pub(crate) use self::deal::{Deal, Partition, take_spill};
pub(crate) use self::grouping::{Bounds, Verdicts};
pub(super) use self::grouping::{group_kernel, owners_kernel};
pub(super) use self::sort::plan_kernel;
pub(crate) use self::sort::{Purpose, Sort};
pub(crate) use self::sorted::{Level, Levels, Parts, Sorted, levels};
pub(crate) use self::winners::WinnersArgs;
use super::{Rule, Selection};
use crate::support::bindings::check_index::{CHECK_INDEX, CHECK_TILE, CheckArgs};
pub(crate) use crate::support::bindings::index::Index;
use crate::support::bindings::index::{Groups, MAX_RANK};
use crate::support::cuda::{Divider, grid};
use crate::support::elements::{IndexType, index_type};

const _: () = assert!(MAX_RANK as usize == Shape::MAX_RANK);

/// Whether a value has 64 bits, and the bits that the sign of a narrower one fills.
#[inline]
fn word_format(index_type: IndexType) -> (u8, u32) {
    match index_type {
        IndexType::I32 => (0, u32::MAX),
        IndexType::U32 => (0, 0),
        IndexType::I64 => (1, 0),
    }
}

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
        Ok(Self::at(launch.read(index), index_type(op, index.dtype())?, rule, count))
    }

    /// For values that a launch has been given already.
    #[inline]
    pub(crate) fn at(values: u64, index_type: IndexType, rule: &Rule, count: usize) -> Self {
        let (is_wide, sign_bits) = word_format(index_type);
        let value_bytes = size_of::<u32>() << is_wide;
        Self {
            values,
            count: count as u64,
            rows: rule.rows() as u64,
            skip: rule.skip.unwrap_or(0),
            depth: rule.axes.rank() as u32,
            sign_bits,
            is_plain: (rule.axes.rank() == 1 && rule.groups.is_none()).into(),
            is_wide,
            wraps: rule.wraps.into(),
            skips: rule.skip.is_some().into(),
            axes: std::array::from_fn(|axis| {
                rule.axes.get(axis).map_or(0, |&length| length as u64)
            }),
            firsts: std::array::from_fn(|axis| values + (axis * value_bytes) as u64),
            step: rule.axes.rank() as u32,
            groups: rule.groups.map_or(Zeroable::zeroed(), |groups| Groups {
                positions: Divider::new(groups.len()),
                columns: Divider::new(groups.columns),
            }),
            repeats: rule.repeats as u64,
            ..Zeroable::zeroed()
        }
    }

    #[inline]
    pub(crate) fn of<'a>(launch: &mut Launch<'a>, selection: &Selection<'a>) -> Result<Self> {
        let Selection { op, index, later_axes, ref rule, count, .. } = *selection;
        let mut own = Self::new(launch, op, index, rule, count)?;
        for (first, &axis) in own.firsts[1..].iter_mut().zip(later_axes) {
            (*first, own.step) = (launch.read(axis), 1);
        }
        Ok(own)
    }

    /// Reports a bad value, and does nothing else.
    ///
    /// # Safety
    /// `queue` is that of the launch that the index was given to.
    pub(crate) unsafe fn check(self, op: &'static str, queue: &mut Queue<'_>) -> Result<()> {
        // SAFETY: the caller vouches for the queue.
        unsafe { self.check_and_flag(op, queue, 0) }
    }

    /// The same, and a bad value sets the word at `is_bad`, unless that is 0.
    ///
    /// # Safety
    /// That of [`check`](Self::check), and the launch may write that word.
    pub(crate) unsafe fn check_and_flag(
        self,
        op: &'static str,
        queue: &mut Queue<'_>,
        is_bad: u64,
    ) -> Result<()> {
        // Tuples of no values cannot be bad, and may be very many.
        let positions = if self.depth == 0 { 0 } else { self.count as usize };
        let arguments = CheckArgs { index: self, sink: queue.fault_sink()?, is_bad };
        let config = grid(op, positions.div_ceil(CHECK_TILE as usize))?;
        // SAFETY: the kernel reads only the index.
        unsafe { queue.launch_typed(CHECK_INDEX, config, arguments) }
    }
}
