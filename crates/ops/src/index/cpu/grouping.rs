//! Grouping an index's positions on the CPU, and a plan's verdicts there.

use bytemuck::{cast, cast_slice_mut, pod_read_unaligned};
use scull_memory::{Access, host_threads, run_filling_host_kernel};
use scull_phi::{DeviceContext, Error, Result};

use super::{Entry, Index, IndexFormat, NO_ROW, Sorter, plan_access};
use crate::index::grouping::{GroupArgs, Partners, Use, VERDICT_WORDS};
use crate::support::cpu::{Inputs, Slot, cut, in_tasks};

/// A counting sort on one thread is faster than the radix sort, unless that has more positions and more
/// threads than these.
const MOST_COUNTED: usize = 1 << 21;
const MOST_IDLE_THREADS: usize = 4;
/// The positions whose rows are found at once.
const BLOCK: usize = 512;

/// Fails as the first of a plan's verdicts that is bad says.
pub(crate) fn check_verdicts(
    op: &'static str,
    verdicts: [Slot; 2],
    inputs: &[&[u8]],
) -> Result<()> {
    let mut verdicts = verdicts.into_iter().filter_map(|slot| slot.get(inputs));
    verdicts.try_for_each(|bytes| match pod_read_unaligned::<[u64; 4]>(bytes) {
        [.., 0] => Ok(()),
        [position, value, bound, _] => {
            Err(Error::BadIndex { op, position, value: value.cast_signed(), bound })
        }
    })
}

fn verdict_of(outcome: &Result<()>) -> [i32; VERDICT_WORDS] {
    let Err(Error::BadIndex { position, value, bound, .. }) = *outcome else { return [0; _] };
    cast([position, value.cast_unsigned(), bound, 1])
}

pub(crate) fn group_kernel(context: &DeviceContext, args: GroupArgs<'_>) -> Result<()> {
    let GroupArgs { selection, partners, parts, words, distinct } = args;
    let mut inputs = Inputs::default();
    let (format, index) = (IndexFormat::of(&selection)?, inputs.read(selection.index));
    let plan = inputs.add(plan_access(&selection));
    let (partners, each) = match partners {
        Partners::Index(other) => (Some((IndexFormat::of(&other)?, inputs.read(other.index))), 1),
        Partners::Each(each) => (None, each.max(1)),
    };
    let is_counted = selection.sorted.is_none()
        && distinct.is_none()
        && (selection.count <= MOST_COUNTED || host_threads() <= MOST_IDLE_THREADS);
    let sorter = Sorter::for_selection(&selection, !is_counted)?;

    let body = move |inputs: &[&[u8]], outputs: &mut [&mut [u8]]| {
        let index = format.read(index.of(inputs));
        let partners = partners.as_ref().map(|(format, slot)| format.read(slot.of(inputs)));
        let (words, distinct) = outputs.split_first_mut().expect("there is an output");
        let mut words = cast_slice_mut::<u8, i32>(words);
        let [verdict, offsets, order, others, keys, inverse, schedule] =
            parts.lengths().map(|len| cut(&mut words, len));
        let outcome = if is_counted {
            count_and_place(index, (partners, each), [offsets, order, others])
        } else {
            sorter.with_sorted(index, plan.get(inputs), |entries, _| {
                match distinct {
                    [rows, count] => {
                        let rows = cast_slice_mut(rows);
                        cast_slice_mut(count)[0] =
                            list_distinct(entries, index.rows(), offsets, rows);
                    }
                    _ => list_offsets(entries, offsets),
                }
                let partner = |at: usize| {
                    partners.map_or_else(|| (at / each) as i32, |other| key_at(other, at))
                };
                let position_at =
                    |place: usize| entries.get(place).map(|entry| entry.position as usize);
                fill_with(order, |place| position_at(place).map_or(-1, |position| position as i32));
                fill_with(others, |place| position_at(place).map_or(-1, partner));
            })
        };
        fill_with(keys, |position| key_at(index, position));
        list_inverse(order, inverse);
        list_schedule(offsets, schedule, parts.purpose == Use::FewNamed);
        verdict.copy_from_slice(&verdict_of(&outcome));
        partners.map_or(Ok(()), |partners| partners.check()).and(outcome)
    };
    let outputs = [words].into_iter().chain(distinct.into_iter().flatten());
    let accesses = inputs.and(outputs.map(|output| Access::write(output.into_bytes())));
    // SAFETY: the body writes every part, and does not fail before it has.
    unsafe { run_filling_host_kernel(selection.op, context.stream(), accesses, body) }
}

fn key_at(index: Index<'_>, position: usize) -> i32 {
    index.row(position).map_or(-1, |row| row as i32)
}

fn list_offsets(entries: &[Entry], offsets: &mut [i32]) {
    let mut listed = 0;
    for (place, entry) in entries.iter().enumerate() {
        offsets[listed..entry.row as usize + 1].fill(place as i32);
        listed = entry.row as usize + 1;
    }
    offsets[listed..].fill(entries.len() as i32);
}

/// Returns how many rows there are.
fn list_distinct(entries: &[Entry], no_row: usize, offsets: &mut [i32], rows: &mut [i64]) -> i64 {
    let (mut count, mut place) = (0, 0);
    for group in entries.chunk_by(|first, second| first.row == second.row) {
        (offsets[count], rows[count]) = (place as i32, group[0].row.into());
        (count, place) = (count + 1, place + group.len());
    }
    offsets[count..].fill(place as i32);
    rows[count..].fill(no_row as i64);
    count as i64
}

/// A counting sort. With no index of partners, `each` positions in a row have the same one.
fn count_and_place(
    index: Index<'_>,
    (partners, each): (Option<Index<'_>>, usize),
    [offsets, order, others]: [&mut [i32]; 3],
) -> Result<()> {
    let (mut rows, mut partner_rows, count) = ([0; BLOCK], [0; BLOCK], index.len());
    let blocks = (0..count).step_by(BLOCK).map(|first| (first, BLOCK.min(count - first)));
    offsets.fill(0);
    // Each becomes its group's start, and then its end, which is the next one's start.
    let cursors = &mut offsets[1..];
    for (first, len) in blocks.clone() {
        index.rows_from(first, &mut rows[..len]);
        rows[..len].iter().filter(|&&row| row != NO_ROW).for_each(|&row| cursors[row] += 1);
    }
    let kept = cursors.iter_mut().fold(0, |start, cursor| start + std::mem::replace(cursor, start));
    for (first, len) in blocks {
        index.rows_from(first, &mut rows[..len]);
        match partners {
            Some(partners) => _ = partners.rows_from(first, &mut partner_rows[..len]),
            None => (first..).zip(&mut partner_rows[..len]).for_each(|(at, row)| *row = at / each),
        }
        for (position, (&row, &partner)) in
            (first as i32..).zip(rows[..len].iter().zip(&partner_rows))
        {
            if let Some(cursor) = cursors.get_mut(row) {
                // `NO_ROW` becomes -1.
                (order[*cursor as usize], others[*cursor as usize]) = (position, partner as i32);
                *cursor += 1;
            }
        }
    }
    order[kept as usize..].fill(-1);
    others[kept as usize..].fill(-1);
    if kept as usize == count { Ok(()) } else { index.check() }
}

fn list_inverse(order: &[i32], inverse: &mut [i32]) {
    inverse.fill(-1);
    let used = order[..inverse.len()].iter().map_while(|&position| usize::try_from(position).ok());
    used.zip(0..).for_each(|(position, place)| inverse[position] = place);
}

/// The groups stay in their own order.
fn list_schedule(offsets: &[i32], schedule: &mut [i32], is_of_named: bool) {
    let (groups, spans) = schedule.split_at_mut(schedule.len() / 3);
    let (starts, ends) = spans.split_at_mut(groups.len());
    let all = (0..).zip(offsets.windows(2)).map(|(group, span)| (group, span[0], span[1]));
    let mut listed = all.filter(|&(_, start, end)| !is_of_named || start < end);
    for ((group, start), end) in groups.iter_mut().zip(starts).zip(ends) {
        (*group, *start, *end) = listed.next().unwrap_or((-1, 0, 0));
    }
}

fn fill_with(words: &mut [i32], word_at: impl Fn(usize) -> i32 + Sync) {
    in_tasks(words, 1, 4 * size_of::<i32>(), |first, part| {
        (first..).zip(part).for_each(|(at, word)| *word = word_at(at));
    });
}
