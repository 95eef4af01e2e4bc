//! `cargo xtask build-kernels`.

use std::io::Write;

use anyhow::Result;
use clap::ValueEnum;
use scull_build::{Kernels, Nvcc};
use scull_console::Out;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Only check that the committed images match the sources; needs no nvcc
    #[arg(long)]
    check: bool,
    /// The sets to build [default: all]
    sets: Vec<Set>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Set {
    /// The kernels of scull-ops
    Ops,
    /// The kernels that only tests use
    Testing,
    /// The kernels of the runtime benchmarks
    Bench,
    /// The loss kernel of train-words
    TrainWords,
}

impl Set {
    fn folders(self) -> (&'static str, &'static str) {
        match self {
            Self::Ops => ("kernels", "crates/ops/cubins"),
            Self::Testing => ("crates/memory/tests/kernels", "crates/memory/tests/cubins"),
            Self::Bench => ("crates/tools/bench/kernels", "crates/tools/bench/cubins"),
            Self::TrainWords => {
                ("crates/examples/train-words/kernels", "crates/examples/train-words/cubins")
            }
        }
    }
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let nvcc = if options.check { None } else { Some(Nvcc::find()?) };
    let sets = if options.sets.is_empty() { Set::value_variants() } else { &options.sets };
    for set in sets {
        let (source, output) = set.folders();
        let kernels = Kernels::new(crate::root().join(source), crate::root().join(output))
            .with_subfolders(true)
            .with_bindings(true)
            .with_lzip(matches!(set, Set::Ops));
        if let Some(nvcc) = &nvcc {
            kernels.build(nvcc)?;
            writeln!(Out, "built {output} with nvcc {}", nvcc.version())?;
        } else {
            kernels.check()?;
            writeln!(Out, "{output} is up to date")?;
        }
    }
    Ok(())
}
