//! `check-plugin FILE`: runs the backend suite on a plug-in.

use std::io::{Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use scull_plugin::Plugin;

/// Loads a device plug-in, which runs its code, and checks that it keeps Scull's rules
#[derive(Parser)]
#[command(name = "check-plugin")]
struct Arguments {
    /// The shared library, such as libmine.so
    file: PathBuf,
}

fn run(arguments: &Arguments) -> Result<ExitCode> {
    // SAFETY: the user asked for this library to be run, and this process does nothing else.
    let plugin = unsafe { Plugin::load(&arguments.file) }?;
    let mut out = stdout();
    for device in plugin.platform().devices() {
        writeln!(out, "checking {device}")?;
    }
    let report = scull_backend_suite::run(plugin.platform());
    writeln!(out, "{report}")?;
    Ok(if report.is_success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn main() -> ExitCode {
    run(&Arguments::parse()).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
