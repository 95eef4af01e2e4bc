//! The programs on the sample plug-in, whose streams are real threads.

use std::process::Command;
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use scull_platform::Pinned;
use scull_plugin_samples::Variant;

use super::{Machine, PROGRAMS, Program, run_each, seeds};
use crate::Allocator;

#[test]
fn programs_match_the_model() -> Result<()> {
    // SAFETY: this is the sample, only slower, so that the host gets ahead of its streams.
    let devices = unsafe { Variant::full().late(50).load() }?.platform().devices();
    run_each(seeds(300)?, |_, seed| {
        let program = Program::without_kernels(seed);
        // The sample's first device reaches the second directly, and the third through the host.
        let devices = &devices[..program.devices + usize::from(seed % 4 == 0)];
        for device in devices {
            Allocator::of(device).set_caching(program.is_caching);
            Allocator::of(Pinned::new(device)).set_caching(program.is_caching);
        }
        Machine::run(&program, devices, 48)
    })
}

/// Leaks are not looked for: the programs call `mem::forget`, and a plug-in is never unloaded.
#[test]
#[ignore = "needs valgrind"]
fn programs_match_the_model_under_valgrind() -> Result<()> {
    let this_thread = thread::current();
    let this_test = this_thread.name().expect("the harness names a thread after its test");
    let output = Command::new("valgrind")
        .args(["--error-exitcode=99", "--leak-check=no", "--fair-sched=yes"])
        .arg(env::current_exe()?)
        .args([this_test.trim_end_matches("_under_valgrind"), "--exact"])
        .env(PROGRAMS, seeds(300)?.count().to_string())
        .output()
        .context("this test needs valgrind")?;
    let [out, err] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    let is_clean = out.contains(" 1 passed") && err.contains("ERROR SUMMARY: 0 errors");
    ensure!(output.status.success() && is_clean, "{out}{err}");
    Ok(())
}
