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
    pub(crate) check: fn(&Rig) -> Result<()>,
}

macro_rules! rules {
    ($($module:ident::$check:ident: $text:literal,)*) => {
        &[$(Rule {
            name: concat!(stringify!($module), "::", stringify!($check)),
            text: $text,
            check: $module::$check,
        }),*]
    };
}

/// Checks through the raw trait. Freeing memory relies on the first, so that must stay first.
pub(crate) const RAW: &[Rule] = rules! {
    streams::synchronize: "when a stream's synchronize returns, its work is done and visible",
    streams::query: "a stream's query is true once its work is done and visible, and not before",
    streams::order: "a stream runs its work in order",
    streams::non_blocking: "a new stream is idle, and has no implicit order with any other",
    streams::destroy: "destroying a stream does not disturb its work",
    streams::threads: "any thread may call any method",
    devices::info: "a backend describes each of its devices",
    devices::current: "a call leaves the thread's current device as it found it",
    memory::alignment: "an allocation is aligned, and of the device and kind asked for",
    memory::no_overlap: "an allocation overlaps no other",
    memory::pinned: "the host and every device can read and write pinned memory",
    memory::device_exhausted: "too large an allocation gives `None`, and does no harm",
    memory::pinned_exhausted: "too large a pinned allocation gives `None`, and does no harm",
    copies::directions: "a copy moves its bytes to, within and from a device",
    copies::ranges: "a copy touches only the range that it names",
    copies::peers: "a copy between two devices works on a stream of either",
    copies::peer_order: "a copy between two devices keeps its place in the stream",
    copies::fills: "a fill repeats its pattern over only the range that it names",
    events::never_recorded: "an event never recorded is complete",
    events::synchronize: "when an event's synchronize returns, its work is done and visible",
    events::query: "an event's query is true once its work is done and visible, and not before",
    events::wait: "work after a wait for an event runs after the event's work",
    events::wait_across_devices: "a stream can wait for an event of another device",
    events::chain: "an event stands for the waits before its record too",
    events::recorded_again: "an event stands for the work before its latest record",
    events::wait_keeps_record: "a wait refers to the record that is latest when it is called",
    events::destroy: "destroying an event does not disturb a wait for it",
    host::addressing: "with CPU kernels, the host can address device memory",
    host::kernel_order: "a host kernel runs in stream order",
    graphs::capture: "a capture runs nothing, affects no other stream, and ends",
    graphs::replay: "each launch of a graph runs its work, in stream order",
    graphs::destroy: "destroying a graph does not disturb its launches",
};

/// Checks through Scull's safe layers, which take the rules above on trust.
pub(crate) const SAFE: &[Rule] = rules! {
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

fn poll(mut query: impl FnMut() -> Result<bool>) -> Result<()> {
    const PATIENCE: Duration = Duration::from_secs(60);
    let start = Instant::now();
    while !query()? {
        ensure!(start.elapsed() < PATIENCE, "the query was still false after {PATIENCE:?}");
        thread::yield_now();
    }
    Ok(())
}
