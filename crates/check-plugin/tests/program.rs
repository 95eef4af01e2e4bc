//! The program, as a vendor runs it.
#![cfg(unix)]

use std::path::Path;
use std::process::{Command, Output};

use anyhow::{Context, Result};
use rstest::rstest;
use scull_plugin_samples::{Library, Variant};

/// Names the file without its folder, which the system's loader would not find by itself.
fn check(file: &Path) -> Result<Output> {
    let (folder, name) = file.parent().zip(file.file_name()).context("not a file's path")?;
    Ok(Command::new(env!("CARGO_BIN_EXE_check-plugin")).current_dir(folder).arg(name).output()?)
}

#[rstest]
#[case("full", "checking sample:2")]
#[case("minimal", "checking minimal:0")]
fn the_samples_pass(#[case] sample: &str, #[case] device: &str) -> Result<()> {
    let output = check(&Library::sample(sample)?.path())?;
    let text = String::from_utf8(output.stdout)?;
    assert!(output.status.success(), "{text}");
    assert!(text.contains(device) && text.contains(" passed, 0 failed"), "{text}");
    Ok(())
}

#[test]
fn the_broken_sample_fails_on_its_events() -> Result<()> {
    let output = check(&Library::sample("broken")?.path())?;
    let text = String::from_utf8(output.stdout)?;
    assert_eq!(output.status.code(), Some(1), "{text}");
    assert!(text.contains("FAILED   events::wait"), "{text}");
    Ok(())
}

#[test]
fn a_plug_in_with_no_devices_fails() -> Result<()> {
    let variant = Variant::minimal()
        .with("static ScullStatus none(uint32_t* n, ScullError* e) { (void)e; return *n = 0; }")
        .edit("table.device_count = none;");
    let output = check(&variant.build()?.path())?;
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8(output.stdout)?.contains("sees none"));
    Ok(())
}

#[test]
fn a_load_error_is_printed() -> Result<()> {
    let output = check(&Variant::minimal().without("copy").build()?.path())?;
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8(output.stderr)?.contains("lacks the required function copy"));
    Ok(())
}
