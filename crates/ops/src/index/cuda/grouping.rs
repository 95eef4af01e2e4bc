//! Offsets and groupings on a GPU: the launches of `kernels/index/grouping.cu`.

use bytemuck::Zeroable;
use scull_memory::Queue;
use scull_phi::{DeviceContext, Launch, Result};

use super::ranges::Ranges;
use super::{Index, Purpose, Sort, Sorted, word_format};
use crate::index::grouping::{self, GroupArgs, Part, Partners, Use, VERDICT_WORDS};
use crate::index::{self, OwnersArgs, Rule};
pub(crate) use crate::support::bindings::bounds::{Bounds, Verdicts};
use crate::support::bindings::grouping::{
    self as device, LENGTH_CLASSES, ScheduleArgs, SortedGroupsArgs,
};
use crate::support::cuda::{Divider, blocks_for, grid, word_at};
use crate::support::elements::IndexType;

const _: () = assert!(crate::support::bindings::bounds::VERDICT_WORDS as usize == VERDICT_WORDS);

impl Bounds {
    /// Gives the offsets to the launch, to read.
    #[inline]
    pub(crate) fn of<'a>(launch: &mut Launch<'a>, bounds: &index::Bounds<'a>) -> Self {
        let (offsets, index_type) = bounds.offsets.unzip();
        let (is_wide, sign_bits) = word_format(index_type.unwrap_or(IndexType::I32));
        Self {
            offsets: offsets.map_or(0, |offsets| launch.read(offsets)),
            segments: bounds.segments as u32,
            positions: bounds.positions as u32,
            len: bounds.even_len() as u32,
            stored: bounds.stored() as u32,
            sign_bits,
            is_wide,
            may_leave: bounds.may_leave.into(),
            ..Zeroable::zeroed()
        }
    }
}

impl Verdicts {
    /// Gives them to the launch, to read.
    #[inline]
    pub(crate) fn of<'a>(launch: &mut Launch<'a>, verdicts: grouping::Verdicts<'a>) -> Self {
        Self { words: verdicts.map(|verdict| verdict.map_or(0, |verdict| launch.read(verdict))) }
    }
}

pub(in crate::index) fn owners_kernel(context: &DeviceContext, args: OwnersArgs<'_>) -> Result<()> {
    let mut launch = context.launch(args.op)?;
    let (bounds, owners) = (Bounds::of(&mut launch, &args.bounds), launch.write(args.out));
    let config = grid(args.op, blocks_for(args.bounds.positions.max(args.bounds.segments + 1)))?;
    let work = |queue: &mut Queue<'_>| {
        let arguments = device::OwnersArgs { bounds, owners, sink: queue.fault_sink()? };
        // SAFETY: it reads only offsets that are stored, and has a thread for each position.
        unsafe { queue.launch_typed(device::GROUPING_FIND_OWNERS, config, arguments) }
    };
    // SAFETY: the launch has both tensors.
    unsafe { launch.submit(work) }
}

pub(in crate::index) fn group_kernel(context: &DeviceContext, args: GroupArgs<'_>) -> Result<()> {
    let GroupArgs { selection, partners, parts, words, distinct } = args;
    let (op, mut launch) = (selection.op, context.launch(selection.op)?);
    let index = Index::of(&mut launch, &selection)?;
    let is_short = distinct.is_none() && Ranges::suit(&selection);
    let ranges = is_short.then(|| Ranges::new(&mut launch, &index)).transpose()?;
    let (sorted, sort) = match is_short || selection.count == 0 {
        true => (Zeroable::zeroed(), None),
        false => Sort::unless_planned(&mut launch, index, selection.sorted, false)?,
    };
    let (partners, each) = match partners {
        Partners::Index(other) => (Index::of(&mut launch, &other)?, 1),
        Partners::Each(each) => (Zeroable::zeroed(), each),
    };
    let words = launch.write(words);
    let at = |part| match parts.range(part) {
        range if range.is_empty() => 0,
        range => word_at(words, range.start),
    };
    let [rows, distinct] = distinct.map_or([0; 2], |both| both.map(|part| launch.write(part)));

    let scheduled = if parts.purpose == Use::Edges { parts.groups } else { 0 };
    let (classes, rule) =
        (launch.scratch::<i32>(scheduled)?, Rule::over(&[LENGTH_CLASSES as usize])?);
    let by_class = Index::at(classes, IndexType::I32, &rule, scheduled);
    let by_class = (scheduled > 0)
        .then(|| Sort::unless_planned(&mut launch, by_class, None, false))
        .transpose()?;

    let work = |queue: &mut Queue<'_>| {
        let grouping = device::Grouping {
            index,
            partners,
            per_partner: Divider::new(each),
            groups: parts.groups as u32,
            offsets: at(Part::Offsets),
            order: at(Part::Order),
            others: at(Part::Others),
            verdict: at(Part::Verdict),
            keys: at(Part::Keys),
            inverse: at(Part::Inverse),
            classes,
            named: if parts.purpose == Use::FewNamed { at(Part::Schedule) } else { 0 },
            sink: queue.fault_sink()?,
            ..Zeroable::zeroed()
        };
        // SAFETY: validation gave the parts their sizes, and there is a thread for each of their
        // elements. The one dependent launch starts by waiting for the sort.
        unsafe {
            if let Some(sort) = &sort {
                sort.run(queue, Purpose::Combine { carried: None })?;
            }
            if let Some(ranges) = &ranges {
                ranges.run(queue, grouping)?;
            } else {
                let config = grid(op, blocks_for(parts.positions.max(parts.groups + 1)))?;
                queue.launch_typed(
                    device::GROUPING_FROM_SORT,
                    config.with_early_start(sort.is_some()),
                    SortedGroupsArgs { grouping, sorted, rows, distinct },
                )?;
            }
            let Some((Sorted { positions: by_class, .. }, Some(sort))) = &by_class else {
                return Ok(());
            };
            sort.run(queue, Purpose::Combine { carried: None })?;
            let arguments = ScheduleArgs {
                by_class: *by_class,
                offsets: grouping.offsets,
                schedule: at(Part::Schedule),
                groups: grouping.groups,
                ..Zeroable::zeroed()
            };
            queue.launch_typed(
                device::GROUPING_LIST_SCHEDULE,
                grid(op, blocks_for(scheduled))?,
                arguments,
            )
        }
    };
    // SAFETY: the kernels touch only the launch's memory, and fill every output.
    unsafe { launch.submit(work) }
}
