//! What an op's index selects from a table.

use scull_memory::Slice;
use scull_phi::{DeviceContext, Error, Result, Shape, TensorView};

use super::indices::Origin;
use super::{Indices, Rule};
use crate::support::check::Argument;
use crate::support::elements::index_type;

/// `count` positions that each pick a row of a table `[outer, rows, inner]`. What they pick, or
/// what is sent there, is `[outer, count, inner]`.
#[derive(Clone, Copy)]
pub(crate) struct Selection<'a> {
    /// The public op, for errors.
    pub(crate) op: &'static str,
    pub(crate) index: TensorView<'a>,
    /// If there are any, `index` has only the values of the first axis.
    pub(crate) later_axes: &'a [TensorView<'a>],
    pub(crate) rule: Rule,
    pub(crate) count: usize,
    pub(crate) outer: usize,
    pub(crate) inner: usize,
    /// What a plan has prepared, in the format of the context's backend.
    pub(crate) sorted: Option<Slice<'a, u32>>,
    /// The index is that of a `SparseRows`: i64 values, none bad and no row twice.
    #[cfg_attr(not(feature = "cuda"), expect(dead_code))]
    pub(crate) is_distinct: bool,
}

impl<'a> Selection<'a> {
    /// The rule's axes are those of `table` from `axis` on. `batch` is the shape of the positions.
    /// Returns the shape of what is picked too.
    #[inline]
    pub(crate) fn new(
        op: &'static str,
        index: Indices<'a>,
        mut rule: Rule,
        (table, axis): (&[usize], usize),
        batch: &[usize],
    ) -> Result<(Self, Shape)> {
        let (mut sorted, mut later_axes) = (None, &[][..]);
        if let Origin::Plan(plan) = index.origin
            && let Some(sentinel) = plan.sentinel()
        {
            rule = rule.with_sentinel(op, sentinel)?;
        }
        match index.origin {
            Origin::Tensor => {}
            Origin::NonNegative => rule.wraps = false,
            Origin::Plan(plan) if plan.rule().serves(&rule) => {
                (rule, sorted) = (plan.rule(), plan.sorted())
            }
            Origin::Plan(plan) => {
                return Err(Error::mismatch(
                    op,
                    "the plan",
                    format_args!("for {rule}"),
                    format_args!("one for {}", plan.rule()),
                ));
            }
            // Its rows have passed any padding already.
            Origin::Padded(rows) if rule.axes == [rows] && rule.skip.is_none() => {
                rule.skip = Some(rows as i64)
            }
            Origin::Padded(rows) => {
                return Err(Error::mismatch(op, "the table", format_args!("of {rows} rows"), rule));
            }
            Origin::Sentinel(sentinel) => rule = rule.with_sentinel(op, sentinel)?,
            Origin::PerAxis(later) if 1 + later.len() == rule.axes.rank() => later_axes = later,
            Origin::PerAxis(later) => {
                let (expected, got) = (rule.axes.rank(), 1 + later.len());
                return Err(Error::mismatch(op, "the number of index tensors", expected, got));
            }
        }
        let (before, after) = (&table[..axis], &table[axis + rule.axes.rank()..]);
        let picked = Shape::concat(&[before, batch, after])?;
        let [outer, count, inner] = [before, batch, after].map(|lengths| lengths.iter().product());
        let (is_distinct, index) = (matches!(index.origin, Origin::Padded(_)), index.values);
        Ok((Self { op, index, later_axes, rule, count, outer, inner, sorted, is_distinct }, picked))
    }

    /// For a plain tensor whose values are all positions.
    pub(crate) fn of_each(
        op: &'static str,
        index: TensorView<'a>,
        rule: Rule,
        [outer, inner]: [usize; 2],
    ) -> Self {
        let (later_axes, count) = (&[], index.len());
        Self { op, index, later_axes, rule, count, outer, inner, sorted: None, is_distinct: false }
    }

    /// The elements of the table.
    #[inline]
    pub(crate) fn table_len(&self) -> usize {
        self.outer * self.rule.rows() * self.inner
    }

    /// The elements that are picked.
    #[inline]
    pub(crate) fn picked_len(&self) -> usize {
        self.outer * self.count * self.inner
    }

    #[inline]
    pub(crate) fn check_index(&self, context: &DeviceContext) -> Result<()> {
        let index = Argument::on(context, self.op, "index", &self.index)?;
        index_type(self.op, self.index.dtype())?;
        for axis in self.later_axes {
            context.check_place(self.op, "index", axis.place())?;
        }
        index.has_len(self.count * (self.rule.axes.rank() - self.later_axes.len())).map(drop)
    }

    /// Sorted positions and their rows are kept in 32 bits, on every device alike.
    #[inline]
    pub(crate) fn check_sortable(&self) -> Result<()> {
        if i32::try_from(self.count).is_err() || u32::try_from(self.rule.rows() + 1).is_err() {
            let (count, rows) = (self.count, self.rule.rows());
            let reason = format_args!(
                "it takes under 2^31 indices and under 2^32 - 1 rows, not {count} and {rows}"
            );
            return Err(Error::invalid_argument(self.op, reason));
        }
        Ok(())
    }
}
