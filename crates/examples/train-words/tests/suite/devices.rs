//! The path with a second stream and graphs, on the simulator and on a GPU.

use anyhow::Result;
use rstest::rstest;
use scull_phi::DeviceContext;
use scull_sim::{Call, Sim};
use train_words::{Alone, Progress, train};

use super::folder::{Folder, SMALL, bytes_on, cpu_bytes, gpu};

#[rstest]
fn a_device_carries_on_with_the_bytes_of_the_cpu(
    #[values(0, 1, 2)] seed: u64,
    #[values(true, false)] has_graphs: bool,
) -> Result<()> {
    let sim = Sim::builder().seed(seed).graphs(has_graphs).build();
    let (context, folder) = (DeviceContext::new(sim.device(0))?, Folder::new()?);
    folder.train_on(&context, &[SMALL, "--steps=13", "--save-every=0"])?;
    folder.train_on(&context, &[SMALL, "--steps=150"])?;
    sim.check()?;
    assert!(folder.bytes()? == cpu_bytes(&[SMALL, "--steps=150"])?);
    Ok(())
}

#[test]
fn sixteen_steps_are_one_graph_and_their_batches_another() -> Result<()> {
    let (sim, folder) = (Sim::new(0), Folder::new()?);
    let options = folder.options(&[SMALL, "--steps=208", "--save-every=1000"])?;
    let mut counts = Vec::new();
    train(&options, &DeviceContext::new(sim.device(0))?, &Alone, |progress| {
        if matches!(progress, Progress::Stepped(128 | 208)) {
            let calls = [Call::Copy, Call::LaunchGraph, Call::LaunchHost, Call::SynchronizeStream];
            counts.push(calls.map(|call| sim.stats().calls(call)));
        }
    })?;
    assert_eq!([0, 1, 2, 3].map(|call| counts[1][call] - counts[0][call]), [0, 10, 0, 0]);
    Ok(())
}

#[rstest]
#[case(&["--steps=300"])]
#[case(&["--steps=40", "--batch=1"])]
#[case(&["--steps=40", "--batch=3001", "--save-every=0"])]
#[case(&["--steps=16500", "--batch=8"])]
#[ignore = "needs a GPU"]
fn a_gpu_gives_the_bytes_of_the_cpu(#[case] arguments: &[&str]) -> Result<()> {
    assert!(bytes_on(&gpu()?, arguments)? == cpu_bytes(arguments)?);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_run_moves_between_cpu_and_gpu() -> Result<()> {
    let folder = Folder::new()?;
    folder.train(&["--steps=25"])?;
    folder.train_on(&gpu()?, &["--steps=75"])?;
    folder.train(&["--steps=100"])?;
    assert!(folder.bytes()? == cpu_bytes(&["--steps=100"])?);
    Ok(())
}
