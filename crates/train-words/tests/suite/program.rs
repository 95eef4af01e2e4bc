//! The program, as a user runs it.

use std::process::{Command, Stdio};

use anyhow::Result;

use super::folder::{Folder, PROGRAM, SMALL, cpu_bytes, stdout};

fn program(folder: &Folder, arguments: &[&str]) -> Command {
    let mut command = folder.command(PROGRAM);
    command.args(arguments);
    command
}

#[test]
fn it_learns_which_words_go_together() -> Result<()> {
    let arguments = ["--batch=16", "--steps=600", "--near=Monday,goat,zebra"];
    let report = Folder::new()?.train(&arguments)?;
    assert!(report.live_loss.max(report.averaged_loss) < report.frequency_loss - 1.5, "{report}");
    let [(_, Some(days)), (_, Some(animals)), (_, None)] = &report.neighbours[..] else {
        panic!("{report}");
    };
    assert!(days.iter().all(|day| day.ends_with("day")), "{report}");
    assert!(animals.contains(&"horse".to_owned()), "{report}");
    Ok(())
}

#[test]
fn before_it_learns_it_guesses_by_frequency() -> Result<()> {
    let report = Folder::new()?.train(&[SMALL, "--steps=1", "--learning-rate=1e-20"])?;
    assert!((report.live_loss - report.frequency_loss).abs() < 1e-6, "{report}");
    Ok(())
}

#[test]
fn off_a_terminal_it_prints_the_report_and_no_bar() -> Result<()> {
    let output = program(&Folder::new()?, &[SMALL, "--steps=5"]).output()?;
    let report = String::from_utf8(output.stdout)?;
    for part in ["steps a second", "word frequency", "live weights", "averaged weights", "Nearest"]
    {
        assert!(report.contains(part), "{report}");
    }
    assert!(output.status.success() && output.stderr.is_empty());
    Ok(())
}

#[test]
fn a_missing_folder_fails_before_any_step() -> Result<()> {
    let output = program(&Folder::new()?, &["--out=absent/words.safetensors"]).output()?;
    assert!(String::from_utf8(output.stderr)?.contains("absent/words.safetensors"));
    assert!(output.status.code() == Some(1) && output.stdout.is_empty());
    Ok(())
}

#[test]
fn the_number_of_threads_changes_no_byte() -> Result<()> {
    let arguments = ["--cpu", "--batch=700", "--steps=3"];
    let expected = cpu_bytes(&arguments)?;
    for threads in ["1", "3", "8"] {
        let folder = Folder::new()?;
        stdout(program(&folder, &arguments).env("RAYON_NUM_THREADS", threads))?;
        assert!(folder.bytes()? == expected, "{threads} threads");
    }
    Ok(())
}

#[test]
fn a_killed_run_carries_on_to_the_bytes_of_an_unbroken_one() -> Result<()> {
    let (folder, mut saved) = (Folder::new()?, 0);
    for _ in 0..4 {
        // It is nearly always saving, so that is where the kills land.
        let mut endless = program(&folder, &[SMALL, "--steps=1000000", "--save-every=0"]);
        let mut run = endless.stdout(Stdio::null()).spawn()?;
        folder.wait_until_saved(saved + 5, &mut run)?;
        run.kill()?;
        run.wait()?;
        saved = folder.saved_steps()?;
    }
    let arguments = [SMALL, &format!("--steps={}", saved + 10)];
    let report = stdout(&mut program(&folder, &arguments))?;
    assert!(report.contains(&format!("carrying on from step {saved}")), "{report}");
    assert!(folder.bytes()? == cpu_bytes(&arguments)?);
    Ok(())
}
