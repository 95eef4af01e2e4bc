//! Filling and sorting a plan: the launches of `kernels/tables/lookup_plan.cu`.

use std::mem::offset_of;

use bytemuck::Zeroable;
use scull_memory::Queue;
use scull_phi::{DeviceContext, Launch, Result};
use scull_platform::LaunchConfig;

use crate::index::cuda::{Index, Purpose, Sort, Sorted};
use crate::support::bindings::directory::{Bag, Directory, Plan, PlanHeader};
use crate::support::bindings::lookup_plan::{
    self as device, IdSource, MOST_SOURCES, PlanArgs, WeightType,
};
use crate::support::bindings::sorted::Run;
use crate::support::bindings::team::NO_ROW;
use crate::support::cuda::{blocks_for, clear, grid, word_at};
use crate::support::elements::{Float, IndexType};
use crate::tables::LookupPlan;
use crate::tables::ids::Source;
use crate::tables::op::{ListIdsArgs, SortKeysArgs};
use crate::tables::plan::{HEADER_WORDS, NO_KEY, Part, Parts, RECORD_WORDS};

const _: () =
    assert!(size_of::<PlanHeader>() <= size_of::<[u32; HEADER_WORDS]>() && NO_KEY == NO_ROW);
const _: () = assert!(size_of::<Bag>() == size_of::<[u32; RECORD_WORDS]>());
const _: () = assert!(offset_of!(PlanHeader, lowest_bad) == 4 * LookupPlan::VERDICT_WORD);
const _: () = assert!(size_of::<Run>() == size_of::<Bag>());

impl Plan {
    /// For words that a launch has been given.
    fn at(words: u64, parts: Parts) -> Self {
        let at = |part| match parts.range(part) {
            range if range.is_empty() => 0,
            range => word_at(words, range.start),
        };
        Self {
            header: at(Part::Header),
            padded: at(Part::Padded),
            bags: at(Part::Bags),
            keys: at(Part::Keys),
            owners: at(Part::Owners),
            weights: at(Part::Weights),
            runs: at(Part::Runs),
        }
    }

    /// Gives the plan to the launch, to read.
    pub(super) fn of<'a>(launch: &mut Launch<'a>, plan: &'a LookupPlan) -> Self {
        Self::at(launch.read(&plan.words), plan.parts())
    }
}

/// Gives the source's tensors to the launch, to read.
fn describe<'a>(launch: &mut Launch<'a>, source: &Source<'a>, first_position: usize) -> IdSource {
    let (offsets, offset_type) = source.bounds.offsets.unzip();
    let types = [source.id_type, offset_type.unwrap_or(IndexType::I32)];
    IdSource {
        ids: launch.read(source.ids),
        offsets: offsets.map_or(0, |offsets| launch.read(offsets)),
        weights: source.weights.map_or(0, |weights| launch.read(weights)),
        first_position: first_position as u32,
        is_wide: types.map(|own| (own == IndexType::I64).into()),
        is_signed: types.map(|own| (own != IndexType::U32).into()),
    }
}

pub(in crate::tables) fn list_ids(context: &DeviceContext, args: ListIdsArgs<'_>) -> Result<()> {
    let ListIdsArgs { set, directory, sources, size, words } = args;
    let (parts, mut launch, mut end) = (Parts::new(set, size), context.launch(set.op)?, 0);
    let described = Vec::from_iter(sources.iter().map(|source| {
        end += source.ids.len();
        describe(&mut launch, source, end - source.ids.len())
    }));
    let each = set.features.len() / sources.len();
    let mut arguments = PlanArgs {
        directory: Directory::of(&mut launch, set, directory),
        plan: Plan::at(launch.write(words), parts),
        batch: size.batch as u32,
        total_width: set.total_width as u32,
        most_runs: (parts.range(Part::Runs).len() / RECORD_WORDS) as u32,
        features_of_source: each as u32,
        weight_type: match set.float() {
            Float::F16 => WeightType::F16,
            Float::BF16 => WeightType::BF16,
            Float::F32 => WeightType::F32,
            Float::F64 => WeightType::F64,
        },
        ..Zeroable::zeroed()
    };
    let work = |queue: &mut Queue<'_>| {
        arguments.sink = queue.fault_sink()?;
        // Most runs stay unused, but a copy of the plan reads them too.
        let header_and_runs = (arguments.plan.header, parts.range(Part::Runs).end);
        let padded = (arguments.plan.padded, parts.range(Part::Padded).len());
        // SAFETY: those are the plan's first two parts, and its last.
        unsafe { clear(queue, [header_and_runs, padded]) }?;
        for (first, some) in
            (0..).step_by(MOST_SOURCES as usize).zip(described.chunks(MOST_SOURCES as usize))
        {
            let next = described.get(first + some.len());
            arguments.sources[..some.len()].copy_from_slice(some);
            arguments.source_count = some.len() as u32;
            arguments.first_feature = first as u32;
            arguments.end_position = next.map_or(size.positions as u32, |next| next.first_position);
            arguments.is_last = next.is_none().into();
            let positions = (arguments.end_position - some[0].first_position) as usize;
            let config =
                grid(set.op, blocks_for(positions.max(some.len() * each * (size.batch + 1))))?;
            // SAFETY: there is a thread for each position and each offset. The kernels check every
            // value before they use it, and start by waiting.
            unsafe {
                queue.launch_typed(
                    device::LOOKUP_PLAN_LIST,
                    config.with_early_start(true),
                    arguments,
                )?;
                let config = LaunchConfig::new(1, 1).with_early_start(true);
                queue.launch_typed(device::LOOKUP_PLAN_DESCRIBE, config, arguments)?;
            }
        }
        Ok(())
    };
    // SAFETY: the launch has every tensor, and the kernels write every part of the plan.
    unsafe { launch.submit(work) }
}

/// The keys, as the sort takes them.
fn index_of(plan: &LookupPlan, keys: u64) -> Index {
    Index::at(keys, IndexType::U32, &plan.key_rule(), plan.size.positions)
}

pub(in crate::tables) fn sorted_words(plan: &LookupPlan) -> usize {
    if plan.size.positions == 0 { 0 } else { Sorted::words(&index_of(plan, 0), false) }
}

/// The parts of the plan's sorted keys, which lie at `words`.
pub(super) fn sorted_at(words: u64, plan: &LookupPlan) -> Sorted {
    Sorted::at(words, &index_of(plan, 0), false)
}

pub(in crate::tables) fn sort_keys(context: &DeviceContext, args: SortKeysArgs<'_>) -> Result<()> {
    let SortKeysArgs { plan, sorted } = args;
    if plan.size.positions == 0 {
        return Ok(());
    }
    let mut launch = context.launch(plan.set.op)?;
    let Plan { keys, owners, weights, .. } = Plan::of(&mut launch, plan);
    let sorted = sorted_at(launch.write(sorted), plan);
    let sort = Sort::new(&mut launch, index_of(plan, keys), sorted)?;
    let carried = (weights == 0).then_some(owners);
    // SAFETY: the launch has the sort's memory. What it leaves unwritten, no kernel reads.
    unsafe { launch.submit(|queue| sort.run(queue, Purpose::Combine { carried })) }
}
