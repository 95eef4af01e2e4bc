//! Combining rows on the CPU. Its segments come from a sort, or are never listed.

mod epilogue;
mod fold;
mod instance;
mod last;
mod loader;
mod passes;
mod path;
mod run;
mod segments;
#[cfg(test)]
mod tests;
mod unsorted;
mod winners;

use bytemuck::cast_slice_mut;
use scull_memory::{Access, run_filling_host_kernel};
use scull_phi::{DType, DeviceContext, Result, TensorView, TensorViewMut};

pub(crate) use self::fold::{Max, Min, Rule, Sum, TOTALS_TILE, fold_totals};
use self::instance::Instance;
use self::passes::totals_words;
use self::path::Path;
use self::segments::rank_rows;
use self::unsorted::Unsorted;
use self::winners::Winners;
use super::{CombineArgs, Fold, Target, Values};
use crate::elementwise::{Input, dense_copy, in_tuples};
use crate::index::cpu::{Entry, IndexFormat, Reader, Sorter, Untouched, Walk, plan_access};
use crate::support::cpu::Scratch;

/// What to do with the values `[outer, count, inner]`, and a table `[outer, rows, inner]`.
#[derive(Clone, Copy)]
struct Job {
    dtype: DType,
    instance: Instance,
    fold: Fold,
    /// The bits of what a sum multiplies each value by.
    scale: u64,
    /// Whether each position can name only the rows of its own group.
    has_groups: bool,
    includes_table: bool,
    is_in_place: bool,
    outer: usize,
    rows: usize,
    count: usize,
    inner: usize,
}

impl Job {
    fn row_bytes(&self) -> usize {
        self.inner * self.dtype.size()
    }

    /// What the total of a segment of this length is divided by, if anything.
    #[inline(always)]
    fn divisor(&self, len: usize) -> Option<usize> {
        (self.fold == Fold::Mean).then_some(len + usize::from(self.includes_table))
    }

    /// The size of the type that it adds in.
    fn total_bytes(&self) -> usize {
        self.instance.total_bytes
    }

    /// Whether that is another type than the elements'.
    fn is_widened(&self) -> bool {
        self.instance.is_widened
    }
}

pub(crate) fn kernel(context: &DeviceContext, args: CombineArgs<'_>) -> Result<()> {
    kernel_with(context, args, path::choose)
}

fn kernel_with(
    context: &DeviceContext,
    args: CombineArgs<'_>,
    choose: impl Fn(&Job) -> Path,
) -> Result<()> {
    let (dtype, arithmetic, scale) = (args.dtype(), args.arithmetic()?, args.scale_bits()?);
    let CombineArgs { selection, values, fold, includes_table, target, .. } = args;
    let (op, mut tuples) = (selection.op, None);
    let spread;
    let selection = in_tuples(context, selection, &mut tuples)?;
    let values = match values {
        Values::Rows(rows) => rows,
        Values::Constant(scalar) => {
            let constant = Input::Scalar(scalar.bits_as(op, dtype)?);
            spread = dense_copy(context, op, constant, dtype, &[selection.picked_len()])?;
            spread.view()
        }
    };
    let (outer, count, inner) = (selection.outer, selection.count, selection.inner);
    let (format, rows) = (IndexFormat::of(&selection)?, selection.rule.rows());
    let is_in_place = matches!(target, Target::InPlace(_));
    let instance = Instance::of(arithmetic, dtype, selection.op)?;
    let has_groups = selection.rule.groups.is_some();
    let job = Job {
        dtype,
        instance,
        fold,
        scale,
        has_groups,
        includes_table,
        is_in_place,
        outer,
        rows,
        count,
        inner,
    };

    let plan = plan_access(&selection);
    let (has_plan, has_table) = (plan.is_some(), selection.table_len() > 0);
    let is_sparse = matches!(target, Target::Sparse { .. });
    let path = if has_plan || is_sparse || !has_table { Path::Sorted } else { choose(&job) };
    let is_sorted = path == Path::Sorted;
    let unsorted = (path == Path::Unsorted).then(|| Unsorted::new(&job)).transpose()?;
    let winners = (path == Path::Winners).then(|| Winners::new(&job)).transpose()?;
    let sorter = Sorter::for_selection(&selection, is_sorted && (has_table || is_sparse))?;
    let ranked = Scratch::new(if is_sparse { count } else { 0 })?;
    let totals = Scratch::new(if is_sorted && has_table { totals_words(&job) } else { 0 })?;

    let read = |tensor| Some(Access::read(TensorView::into_bytes(tensor)));
    let write = |tensor| Some(Access::write(TensorViewMut::into_bytes(tensor)));
    let of_target = match target {
        Target::Fresh { base, out } => [base.and_then(read), write(out), None],
        Target::InPlace(table) => [Some(Access::update(table.into_bytes())), None, None],
        Target::Sparse { rows, count, out } => [rows, count, out].map(write),
    };
    let accesses = [read(selection.index), read(values), plan].into_iter().chain(of_target);

    let body = move |inputs: &[&[u8]], outputs: &mut [&mut [u8]]| {
        let (index, values) = (format.read(inputs[0]), inputs[1]);
        let (plan, base) = (has_plan.then(|| inputs[2]), inputs.get(2 + usize::from(has_plan)));
        let untouched = match base {
            _ if is_in_place => Untouched::Kept,
            Some(base) => Untouched::CopiedFrom(base),
            None => Untouched::Zeroed,
        };
        if matches!(outputs, [table] if table.is_empty()) {
            return index.check();
        }
        if let Some(winners) = &winners {
            return winners.overwrite(&job, index, values, untouched, outputs[0]);
        }
        if let Some(memory) = &unsorted {
            if is_in_place {
                index.check()?;
            }
            let reader = Reader::new(index);
            (instance.unsorted)(memory, job, &reader, values, untouched, outputs[0]);
            return if is_in_place { Ok(()) } else { reader.check_after_reading() };
        }
        sorter.with_sorted(index, plan, |entries, is_good| match outputs {
            [_] if is_in_place && !is_good => {}
            [table] => job.run_sorted(entries, values, untouched, table, &totals),
            [numbers, used, out] => ranked.with(|ranked| {
                let (numbers, ranked) = (cast_slice_mut(numbers), &mut ranked[..entries.len()]);
                let distinct = rank_rows(entries, ranked, numbers);
                numbers[distinct..].fill(rows as i64);
                cast_slice_mut(used)[0] = distinct as i64;
                Job { rows: numbers.len(), ..job }
                    .run_sorted(ranked, values, untouched, out, &totals);
            }),
            _ => unreachable!("a target has one output or three"),
        })
    };
    // SAFETY: each path writes every row of a fresh table, even after a bad index, and the two
    // lists of a sparse result are written above.
    unsafe { run_filling_host_kernel(selection.op, context.stream(), accesses.flatten(), body) }
}

impl Job {
    fn run_sorted(
        self,
        entries: &[Entry],
        values: &[u8],
        untouched: Untouched<'_>,
        table: &mut [u8],
        totals: &Scratch<u64>,
    ) {
        let Self { outer, rows, inner, .. } = self;
        let walk =
            Walk { entries, untouched, outer, rows, inner, element_bytes: self.dtype.size() };
        if !table.is_empty() {
            (self.instance.sorted)(self, walk, values, table, totals);
        }
    }
}
