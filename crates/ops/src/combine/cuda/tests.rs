//! Each path that serves a call, forced on the same inputs and held to the CPU's bits and errors.

use std::cell::Cell;

use rstest::rstest;
use scull_phi::{DeviceContext, Result};
use scull_test_rig::{Rig, is_uncached};

use super::call::Call;
use super::kernel_with;
use super::path::Path;
use crate::combine::case::Case;
use crate::combine::{Target, cpu};

const PATHS: [Path; 5] =
    [Path::Scan, Path::Buckets, Path::Partitioned, Path::Winners, Path::Sorted];

fn check(gpu: &DeviceContext, case: &Case, is_captured: bool) -> Result<()> {
    let cpu = DeviceContext::cpu();
    let expected = case.run(&cpu, |args| cpu::kernel(&cpu, args))?;
    for path in PATHS {
        let taken = Cell::new(path);
        let choose = |call: &Call<'_>| {
            taken.set(if path.serves(call) { path } else { super::path::choose(call) });
            taken.get()
        };
        let got = case.run(gpu, |args| {
            if !is_captured {
                return kernel_with(gpu, args, choose);
            }
            let is_repeatable = !matches!(args.target, Target::InPlace(_));
            let (graph, ()) = gpu.capture(|capturing| kernel_with(capturing, args, choose))?;
            let replay = || gpu.replay(&graph).and(gpu.synchronize());
            let first = replay();
            // A second replay finds the scratch memory as the first left it, even after an error.
            if is_repeatable { replay() } else { first }
        })?;
        assert_eq!(got.0, expected.0, "{:?} for {case:?}", taken.get());
        assert!(got.1 == expected.1, "the bits of {:?} differ for {case:?}", taken.get());
    }
    Ok(())
}

/// The sizes are lists of slabs, rows, widths and counts.
#[rstest]
#[case::around_the_ends_of_runs(1500, [&[1, 1, 3][..], &[1, 2, 7, 300], &[1, 2, 3, 8, 31, 72], &[0, 1, 8, 9, 33, 255, 256, 257, 512, 513, 1500]])]
#[case::where_a_bucket_outgrows_shared_memory(300, [&[1, 2][..], &[1, 5, 300, 5000], &[1, 3, 8], &[2032, 2033, 4064, 9000]])]
#[case::around_the_longest_index_that_a_block_scans(150, [&[1][..], &[3, 129, 70_000], &[1, 4], &[16_383, 16_384, 16_385]])]
#[case::on_large_tables(120, [&[1][..], &[65_537, 1 << 20, (1 << 20) + 1, 3_000_001], &[1], &[300, 20_000]])]
#[case::on_wide_rows_and_many_slabs(60, [&[1, 37][..], &[2, 40], &[131, 520], &[100, 700]])]
#[case::on_runs_of_runs(60, [&[1][..], &[1, 3, 1000], &[1, 2], &[65_536, 65_537, 65_793, 140_000]])]
#[case::around_the_longest_partition(12, [&[1][..], &[2, 200_000], &[1], &[1 << 20, (1 << 20) + 1]])]
#[ignore = "needs a GPU"]
fn every_gpu_path_gives_the_bits_and_errors_of_the_cpu(
    #[case] seeds: u64,
    #[case] sizes: [&[usize]; 4],
) -> Result<()> {
    let gpu = Rig::gpu();
    let seeds = if is_uncached() || cfg!(debug_assertions) { seeds / 12 } else { seeds };
    (0..seeds).try_for_each(|seed| check(&gpu, &Case::draw(seed, sizes), seed % 4 == 1))
}
