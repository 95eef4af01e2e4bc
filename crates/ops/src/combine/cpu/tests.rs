//! Each path, forced on the same inputs. The tests of the public ops hold the chosen one to an
//! oracle.

use scull_phi::{DeviceContext, Result};

use super::path::Path;
use super::{Job, kernel_with};
use crate::combine::Fold;
use crate::combine::case::Case;

fn check(case: &Case) -> Result<()> {
    let cpu = DeviceContext::cpu();
    let run = |path: Path| {
        let is_served = |job: &Job| path != Path::Winners || job.fold == Fold::Last;
        let choose = |job: &Job| if is_served(job) { path } else { Path::Sorted };
        case.run(&cpu, |args| kernel_with(&cpu, args, choose))
    };
    let sorted = run(Path::Sorted)?;
    for path in [Path::Unsorted, Path::Winners] {
        let other = run(path)?;
        assert_eq!(sorted.0, other.0, "{path:?} for {case:?}");
        assert!(sorted.1 == other.1, "the bits of {path:?} differ for {case:?}");
    }
    Ok(())
}

/// Fewer in a debug build.
fn seeds(count: u64) -> std::ops::Range<u64> {
    0..if cfg!(debug_assertions) { count / 60 } else { count }
}

#[test]
fn all_paths_give_the_same_bits_and_errors_around_the_ends_of_runs() -> Result<()> {
    let counts = &[0, 1, 5, 255, 256, 257, 511, 512, 513, 1500];
    let sizes: [&[usize]; 4] = [&[1, 1, 3], &[1, 2, 7, 300], &[1, 1, 2, 3, 9, 31, 70], counts];
    seeds(6000).try_for_each(|seed| check(&Case::draw(seed, sizes)))
}

#[test]
fn all_paths_agree_where_few_rows_of_a_large_table_are_named() -> Result<()> {
    let sizes: [&[usize]; 4] = [&[1], &[40_000], &[1, 2], &[256, 257, 600]];
    seeds(400).try_for_each(|seed| check(&Case::draw(seed, sizes)))
}

#[test]
fn all_paths_agree_on_runs_of_runs() -> Result<()> {
    let sizes: [&[usize]; 4] = [&[1], &[1, 3], &[1, 2], &[65_536, 65_537, 65_793, 140_000]];
    seeds(200).try_for_each(|seed| check(&Case::draw(seed, sizes)))
}

#[test]
fn all_paths_agree_when_threads_share_rows_and_slabs() -> Result<()> {
    let sizes: [&[usize]; 4] = [&[1, 2, 3], &[1, 5, 3000], &[131, 259], &[7000]];
    let pool = rayon::ThreadPoolBuilder::new().num_threads(5).build().expect("threads start");
    pool.install(|| seeds(60).try_for_each(|seed| check(&Case::draw(seed, sizes))))
}

#[test]
fn all_paths_agree_when_threads_share_a_long_index_of_narrow_rows() -> Result<()> {
    let sizes: [&[usize]; 4] = [&[1, 2], &[7, 9000, 300_000], &[1, 3], &[100_003]];
    let pool = rayon::ThreadPoolBuilder::new().num_threads(5).build().expect("threads start");
    pool.install(|| seeds(120).try_for_each(|seed| check(&Case::draw(seed, sizes))))
}
