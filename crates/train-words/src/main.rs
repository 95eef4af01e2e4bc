//! The `train-words` program.

use std::env;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use train_words::{Alone, Options, Progress, Ranks, choose_context, train};

/// What Open MPI's and MPICH's launchers set to the number of ranks.
const RANK_COUNTS: [&str; 2] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE"];

fn main() -> ExitCode {
    let options = Options::parse();
    let is_launched = RANK_COUNTS.iter().filter_map(env::var_os).any(|count| count != "1");
    match if is_launched { run_with_mpi(&options) } else { run(&options, &Alone) } {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

#[cfg(feature = "mpi")]
fn run_with_mpi(options: &Options) -> Result<()> {
    train_words::Mpi::run(|ranks| run(options, ranks))
}

#[cfg(not(feature = "mpi"))]
fn run_with_mpi(_: &Options) -> Result<()> {
    anyhow::bail!("to run on several ranks, build train-words with `--features mpi`")
}

fn run(options: &Options, ranks: &dyn Ranks) -> Result<()> {
    let context = choose_context(options, ranks)?;
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} steps, {eta} left{msg}")?;
    let bar = ProgressBar::hidden().with_style(style);
    let report = train(options, &context, ranks, |progress| match progress {
        _ if ranks.rank() > 0 => {}
        Progress::Started { words, vocabulary, step, last_step } => {
            let place = context.place();
            let mut line = format!("Learning {vocabulary} vectors from {words} words on {place}");
            if ranks.count() > 1 {
                line += &format!(", with {} ranks", ranks.count());
            }
            if step > 0 {
                line += &format!(", carrying on from step {step}");
            }
            // A closed pipe is no reason to stop training.
            let _ = writeln!(io::stdout(), "{line}");
            bar.set_length(last_step);
            bar.set_position(step);
            bar.reset_eta();
            // It draws only on a terminal.
            bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        Progress::Stepped(step) => bar.set_position(step),
        Progress::Saved { loss } => bar.set_message(format!(", batch loss {loss:.3}")),
    });
    bar.finish_and_clear();
    match report?.map(|report| write!(io::stdout(), "{report}")) {
        Some(Err(error)) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
