//! Runs a test again in a process of its own, which can be killed, limited or measured.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

const VARIABLE: &str = "SCULL_TEST_CHILD_PATH";

/// In the child, the path that its parent gave it.
pub fn given_path() -> Option<PathBuf> {
    env::var_os(VARIABLE).map(PathBuf::from)
}

/// `test` is a path below `files`. Any `setup` is shell code that runs first.
pub fn command(test: &str, path: &Path, setup: Option<&str>) -> Command {
    let program = env::current_exe().unwrap();
    let mut command = Command::new(setup.map_or(program.as_path(), |_| Path::new("sh")));
    if let Some(setup) = setup {
        command.args(["-ec", &format!("{setup}; exec \"$@\""), "sh"]).arg(program);
    }
    command.args(["--exact", "--include-ignored", &format!("suite::files::{test}")]);
    command.env(VARIABLE, path);
    command
}

#[track_caller]
pub fn assert_passes(mut command: Command) {
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && text.contains(" 1 passed"), "{}: {text}", output.status);
}
