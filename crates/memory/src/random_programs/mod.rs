//! Random programs against a sequential model.
//!
//! They use only the public API. They are unit tests so that they can take out a [`Hazard`].
//! `SCULL_FIRST_SEED` and `SCULL_PROGRAMS` choose which programs run.

#[path = "../../tests/suite/kernels.rs"]
mod kernels;
mod machine;
mod model;
mod op;
#[cfg(unix)]
mod plugin;
mod program;

use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::process::Command;
use std::{env, thread};

use anyhow::{Context, Result, anyhow, ensure};
use rstest::rstest;
use scull_platform::{Pinned, Platform};
use scull_sim::Sim;

use self::machine::Machine;
use self::program::Program;
use crate::Allocator;
use crate::order::Hazard;

const FIRST_SEED: &str = "SCULL_FIRST_SEED";
const PROGRAMS: &str = "SCULL_PROGRAMS";

fn seeds(default_count: u64) -> Result<Range<u64>> {
    let number = |name, default| env::var(name).map_or(Ok(default), |text| text.parse());
    let first = number(FIRST_SEED, 0).context(FIRST_SEED)?;
    Ok(first..first + number(PROGRAMS, default_count).context(PROGRAMS)?)
}

fn run_each(mut seeds: Range<u64>, run: impl Fn(&Program, u64) -> Result<()>) -> Result<()> {
    seeds.try_for_each(|seed| {
        let program = Program::new(seed);
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| run(&program, seed)));
        let outcome = outcome.unwrap_or_else(|_| Err(anyhow!("it panicked")));
        outcome
            .with_context(|| format!("{program:?}\nfailed with {FIRST_SEED}={seed} {PROGRAMS}=1"))
    })
}

fn simulate(program: &Program, seed: u64) -> Result<()> {
    let sim = Sim::builder().seed(seed).devices(program.devices);
    let sim = sim.graphs(program.has_native_graphs).build();
    for device in sim.platform().devices() {
        Allocator::of(device).set_caching(program.is_caching);
        Allocator::of(Pinned::new(device)).set_caching(program.is_caching);
    }
    let (monitor, outcome) = (sim.monitor(), Machine::run(program, sim.platform().devices(), 48));
    drop(sim);
    monitor.check()?;
    outcome?;
    let left = monitor.stats().live_objects();
    ensure!(program.may_leak || left == 0, "{left} objects were left behind");
    Ok(())
}

#[test]
fn programs_match_the_model() -> Result<()> {
    run_each(seeds(500)?, simulate)
}

/// What a program forgets stays until its process ends, so each batch gets a process.
#[test]
#[ignore = "slow"]
fn a_million_programs_match_the_model() -> Result<()> {
    const BATCH: u64 = 2000;
    let (seeds, this_thread) = (seeds(1_000_000)?, thread::current());
    if seeds.end - seeds.start <= BATCH {
        return run_each(seeds, simulate);
    }
    let test = this_thread.name().expect("the harness names a thread after its test");
    for first in seeds.clone().step_by(BATCH as usize) {
        let output = Command::new(env::current_exe()?)
            .args([test, "--exact", "--ignored"])
            .env(FIRST_SEED, first.to_string())
            .env(PROGRAMS, BATCH.min(seeds.end - first).to_string())
            .output()?;
        let [out, err] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
        ensure!(output.status.success() && out.contains(" 1 passed"), "from {first}: {out}{err}");
    }
    println!("the programs of seeds {seeds:?} match the model");
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn programs_match_the_model_on_a_gpu() -> Result<()> {
    let platform = Platform::gpu();
    platform.first_device().context("this test needs a GPU")?;
    run_each(seeds(2000)?, |program, _| {
        let devices = program.devices.min(platform.device_count());
        Machine::run(program, &platform.devices()[..devices], 1000)
    })
}

/// A missing wait cannot corrupt this process. With one thread, simulated work runs only inside a
/// wait or a query. With no kernels there is no fault record, whose pointers a stray copy could
/// overwrite. And the simulator keeps freed memory for as long as work names it.
#[rstest]
fn programs_fail_without_each_kind_of_wait(
    #[values(
        Hazard::ReadAfterWrite,
        Hazard::WriteAfterWrite,
        Hazard::WriteAfterRead,
        Hazard::Reuse,
        Hazard::HostReadAfterWrite,
        Hazard::HostWriteAfterUse,
        Hazard::Release,
        Hazard::ReplayUnderBorrow
    )]
    hazard: Hazard,
) -> Result<()> {
    let run = |seed| simulate(&Program::without_threads_or_kernels(seed), seed);
    Hazard::ignore(Some(hazard));
    let failure = (0..200).find_map(|seed| Some((seed, run(seed).err()?)));
    Hazard::ignore(None);
    let (seed, error) = failure.with_context(|| format!("no program notices a {hazard:?}"))?;
    println!("{hazard:?}, seed {seed}: {error:#}");
    run(seed).context("the program fails with every wait in place too")
}
