//! An index's positions, grouped by the row that they name and laid out as offsets.
//!
//! A *place* is a number in that order. A position that is skipped or bad has none, and leaves one
//! of the last places unused.

use std::ops::Range;

use scull_phi::{
    DType, DenseTensor, DeviceContext, KernelTable, Layout, Op, Result, TensorView, TensorViewMut,
};

use super::{Bounds, Rule, Selection};
use crate::support::add_kernels;
use crate::support::check::Argument;
use crate::support::elements::IndexType;

/// A bad value's position, the value and its bound, and whether there is one: each in 64 bits.
pub(crate) const VERDICT_WORDS: usize = 8;

/// Those of a plan's two ends. An op that uses the plan reports the first that is bad.
pub(crate) type Verdicts<'a> = [Option<TensorView<'a>>; 2];

/// What a grouping is for, which decides what it holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Use {
    OneCall,
    /// With a schedule of only the groups that have a position.
    FewNamed,
    /// With keys.
    Softmax,
    /// With keys and a schedule.
    Edges,
    /// With the inverse.
    Routing,
}

/// The parts of a grouping, in the order that they lie in. -1 stands for none.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Part {
    /// The first bad value.
    Verdict,
    /// The first place of each group, and the number in use.
    Offsets,
    /// The position at each place.
    Order,
    /// That position's [partner](Partners).
    Others,
    /// The group of each position.
    Keys,
    /// The place of each position.
    Inverse,
    /// The groups in the order that a device is quickest in, then their starts, and then their ends.
    /// For [`Use::FewNamed`] there is an entry for each position, and those left over have no group.
    Schedule,
}

/// Where those parts are, in one tensor of i32.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Parts {
    pub(crate) groups: usize,
    pub(crate) positions: usize,
    pub(crate) purpose: Use,
}

impl Parts {
    pub(crate) fn lengths(&self) -> [usize; 7] {
        let Self { groups, positions, purpose } = *self;
        let (keys, inverse, schedule) = match purpose {
            Use::OneCall => (0, 0, 0),
            Use::FewNamed => (0, 0, 3 * positions),
            Use::Softmax => (positions, 0, 0),
            Use::Edges => (positions, 0, 3 * groups),
            Use::Routing => (0, positions, 0),
        };
        [VERDICT_WORDS, groups + 1, positions, positions, keys, inverse, schedule]
    }

    pub(crate) fn range(&self, part: Part) -> Range<usize> {
        let lengths = self.lengths();
        let start = lengths[..part as usize].iter().sum();
        start..start + lengths[part as usize]
    }

    pub(crate) fn words(&self) -> usize {
        self.lengths().iter().sum()
    }
}

/// The row that each position has at its other end.
#[derive(Clone, Copy)]
#[expect(clippy::large_enum_variant, reason = "it lives on the stack of one call")]
pub(crate) enum Partners<'a> {
    /// It is checked first.
    Index(Selection<'a>),
    /// This many positions in a row have the same one.
    Each(usize),
}

pub(crate) struct Grouping {
    pub(crate) words: DenseTensor,
    pub(crate) parts: Parts,
}

impl Grouping {
    /// It is still to be [filled](Self::fill).
    pub(crate) fn empty(context: &DeviceContext, parts: Parts) -> Result<Self> {
        Ok(Self { words: DenseTensor::empty(context, DType::I32, &[parts.words()])?, parts })
    }

    /// After a bad index it is filled too. With `distinct`, the groups are the rows that are named,
    /// and not all rows. Those two tensors get the rows and their count, as in a `SparseRows`.
    pub(crate) fn fill<'a>(
        &'a mut self,
        context: &DeviceContext,
        selection: Selection<'a>,
        partners: Partners<'a>,
        distinct: Option<[TensorViewMut<'a>; 2]>,
    ) -> Result<()> {
        let (parts, words) = (self.parts, self.words.view_mut());
        context.call::<Group>(GroupArgs { selection, partners, parts, words, distinct })
    }

    pub(crate) fn part(&self, part: Part) -> TensorView<'_> {
        self.words.view().rows(self.parts.range(part)).expect("the tensor has every part")
    }

    pub(crate) fn bounds(&self) -> Bounds<'_> {
        let Parts { groups: segments, positions, .. } = self.parts;
        let offsets = Some((self.part(Part::Offsets), IndexType::I32));
        Bounds { offsets, segments, positions, may_leave: true }
    }
}

/// An index of i32 that Scull has written, in which -1 names no row.
pub(crate) fn keys<'a>(
    op: &'static str,
    keys: TensorView<'a>,
    rows: usize,
) -> Result<Selection<'a>> {
    let rule = Rule::over(&[rows])?.with_sentinel(op, -1)?;
    Ok(Selection::of_each(op, keys, rule, [1, 1]))
}

struct Group;

pub(crate) struct GroupArgs<'a> {
    pub(super) selection: Selection<'a>,
    pub(super) partners: Partners<'a>,
    pub(super) parts: Parts,
    pub(super) words: TensorViewMut<'a>,
    pub(super) distinct: Option<[TensorViewMut<'a>; 2]>,
}

impl Op for Group {
    const NAME: &'static str = "group_positions";
    type Args<'a> = GroupArgs<'a>;

    fn validate(context: &DeviceContext, args: &GroupArgs<'_>) -> Result<(DType, Layout)> {
        let GroupArgs { selection, partners, parts, distinct, .. } = args;
        let (op, count, rows) = (selection.op, selection.count, selection.rule.rows());
        selection.check_index(context)?;
        selection.check_sortable()?;
        if let Partners::Index(partners) = partners {
            partners.check_index(context)?;
            Argument::anywhere(op, "the other index", &partners.index).has_len(count)?;
        }
        let groups = if distinct.is_some() { count.min(rows) } else { rows };
        assert_eq!((parts.groups, parts.positions), (groups, count));
        for (tensor, len) in distinct.iter().flatten().zip([groups, 1]) {
            Argument::on(context, op, "the rows", &tensor.view())?
                .has_dtype(DType::I64)?
                .has_len(len)?;
        }
        Ok((DType::I32, Layout::default()))
    }

    fn add_builtin_kernels(table: &mut KernelTable<Self>) {
        add_kernels!(table, [DType::I32], super::cpu::group_kernel, super::cuda::group_kernel);
    }
}
