//! Every rule, and the check that tries it.

mod copies;
mod devices;
mod events;
mod graphs;
mod host;
mod layers;
mod memory;
mod streams;

use std::time::{Duration, Instant};
use std::{fmt, thread};

use anyhow::{Result, ensure};

use crate::rig::Rig;

pub(crate) struct Rule {
    pub(crate) name: &'static str,
    pub(crate) text: &'static str,
    /// The earlier checks of its stage that it rests on.
    pub(crate) needs: &'static [&'static str],
    pub(crate) check: fn(&Rig) -> Result<()>,
}

macro_rules! rules {
    ($($module:ident::$check:ident $(after $($group:ident::$need:ident),+)?: $text:literal,)*) => {
        &[$(Rule {
            name: concat!(stringify!($module), "::", stringify!($check)),
            text: $text,
            needs: &[$($(concat!(stringify!($group), "::", stringify!($need))),+)?],
            check: $module::$check,
        }),*]
    };
}

/// Each stage rests on all of those before it.
pub(crate) const STAGES: [&[Rule]; 3] = [BASIC, RAW, SAFE];

/// What every other check uses, to put data on a device and read it back.
const BASIC: &[Rule] = rules! {
    devices::info: "device_info and memory_info describe each device",
    memory::alignment: "an allocation is aligned, and of the device and kind asked for",
    memory::no_overlap after memory::alignment: "an allocation overlaps no other",
    streams::idle: "query_stream says that a new stream is done",
    copies::directions after memory::no_overlap, streams::idle:
        "a copy moves its bytes to, within and from a device",
    streams::synchronize after copies::directions:
        "when synchronize_stream returns, the stream's work is done and visible",
};

/// The other checks through the raw trait.
const RAW: &[Rule] = rules! {
    memory::available: "memory_info counts the memory that can still be allocated",
    memory::isolation: "a write to one allocation changes no other",
    memory::pinned: "the host and every device can read and write pinned memory",
    memory::device_exhausted: "too large an allocation is out of memory, and does no harm",
    memory::pinned_exhausted: "too large a pinned allocation is out of memory, and does no harm",
    copies::ranges: "a copy touches only the range that it names",
    copies::rows after copies::ranges: "a 2D copy touches only the rows that it names",
    copies::fills after copies::ranges:
        "a fill repeats its pattern over only the range that it names",
    streams::query: "query_stream says done once the work is done and visible, and not before",
    streams::order after copies::fills: "a stream runs its work in order",
    streams::non_blocking: "a new stream has no implicit order with any other",
    copies::peers after copies::ranges: "a copy between two devices works on a stream of either",
    copies::peer_order after copies::peers, streams::order:
        "a copy between two devices keeps its place in the stream",
    events::never_recorded: "an event never recorded is complete",
    events::synchronize after events::never_recorded:
        "when synchronize_event returns, the event's work is done and visible",
    events::query after events::synchronize:
        "query_event says done once the work is done and visible, and not before",
    events::wait after events::synchronize: "work after wait_event runs after the event's work",
    events::wait_across_devices after events::wait:
        "a stream can wait for an event of another device",
    events::chain after events::wait: "an event stands for the waits before its record too",
    events::recorded_again after events::wait:
        "an event stands for the work before its latest record",
    events::wait_keeps_record after events::recorded_again:
        "wait_event refers to the record that is latest when it is called",
    events::destroy after events::wait: "destroy_event does not disturb a wait for the event",
    streams::destroy after events::recorded_again:
        "destroy_stream does not disturb the stream's work",
    streams::threads after events::wait: "any thread may call any function",
    devices::current after copies::fills, events::wait:
        "a call leaves the thread's current device as it found it",
    host::addressing: "with CPU kernels, the host can address device memory",
    host::kernel_order after host::addressing: "a host kernel runs in stream order",
    graphs::capture after copies::fills:
        "a capture runs nothing, affects no other stream, and ends",
    graphs::replay: "each launch of a graph runs its work, in stream order",
    graphs::destroy after graphs::replay: "destroying a graph does not disturb its launches",
    streams::wait_for_device: "work after wait_for_device runs after that of every stream",
    // Last, since it fills a device that fails it.
    memory::deallocate after memory::available: "memory that was freed can be allocated again",
};

/// Checks through Scull's safe layers, which take the rules above on trust.
const SAFE: &[Rule] = rules! {
    layers::pools: "pools lend working streams and events, and reuse them",
    layers::allocator: "the allocator reuses memory, and gives it back",
    layers::copies: "typed copies work between all of a platform's places",
    layers::fills: "a typed fill works for elements of any width",
    layers::ordering: "streams that share a buffer take turns",
    layers::graphs: "captured work can be replayed",
};

/// Ends a check that does not apply to the backend.
#[derive(Debug)]
pub(crate) struct Skip(pub(crate) &'static str);

impl fmt::Display for Skip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

fn needs_two_devices(rig: &Rig) -> Result<()> {
    ensure!(rig.devices().len() > 1, Skip("one device only"));
    Ok(())
}

/// For a query with next to no work before it.
const SOON: Duration = Duration::from_secs(5);
/// For a query behind a relay's delay.
const EVENTUALLY: Duration = Duration::from_secs(60);

fn poll(function: &str, patience: Duration, mut query: impl FnMut() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !query()? {
        ensure!(start.elapsed() < patience, "{function} still said not done after {patience:?}");
        thread::yield_now();
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::STAGES;

    #[test]
    fn a_check_needs_only_earlier_checks_of_its_stage() {
        for stage in STAGES {
            for (position, rule) in stage.iter().enumerate() {
                let is_earlier = |need| stage[..position].iter().any(|rule| rule.name == need);
                assert!(rule.needs.iter().copied().all(is_earlier), "{}", rule.name);
            }
        }
    }
}
