//! Bands, forced by a small cache and held to the CPU's bytes and errors.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use scull_phi::{DenseTensor, DeviceContext, Result};
use scull_test_rig::Rig;

use super::{bands, kernel_with};
use crate::index::{Rule, Selection};
use crate::take::{TakeArgs, cpu};

const SKIPPED: i64 = 1 << 40;

/// The error and the output of the call that this seed draws.
fn take(
    context: &DeviceContext,
    seed: u64,
    kernel: impl FnOnce(TakeArgs<'_>) -> Result<()>,
) -> Result<(Option<String>, Vec<u8>)> {
    let random = &mut StdRng::seed_from_u64(seed);
    let row_bytes = *[256, 288, 512, 1568, 16 << 10].choose(random).unwrap();
    let rows = random.random_range(2..(1 << 20) / row_bytes);
    let count = 4 * rows + random.random_range(0..300);
    let mut index: Vec<i64> =
        (0..count).map(|_| random.random_range(-(rows as i64)..rows as i64)).collect();
    let sorted = *[0, count / 2, count].choose(random).unwrap();
    index[..sorted].sort_by_key(|value| value.rem_euclid(rows as i64));
    for (value, most) in [(SKIPPED, count / 2), (rows as i64, 3), (i64::MIN, 1)] {
        for _ in 0..if random.random_bool(0.25) { most } else { 0 } {
            index[random.random_range(0..count)] = value;
        }
    }
    let mut bytes = vec![0_u8; rows * row_bytes];
    random.fill(&mut bytes[..]);

    let table = DenseTensor::from_slice(context, &[rows, row_bytes], &bytes)?;
    let index = DenseTensor::from_slice(context, &[count], &index)?;
    let rule = Rule { skip: Some(SKIPPED), ..Rule::over(&[rows])? };
    let (selection, picked) =
        Selection::new("test", (&index).into(), rule, (table.shape(), 0), &[count])?;
    assert!(bands::choose(&selection, row_bytes, table.byte_len())?.is_some());
    let mut out = DenseTensor::full(context, &picked, 7_u8)?;
    let outcome = kernel(TakeArgs { selection, table: table.view(), out: out.view_mut() });
    let error = outcome.and(context.synchronize()).err().map(|error| error.to_string());
    Ok((error, out.to_vec()?))
}

#[test]
#[ignore = "needs a GPU"]
fn bands_on_a_gpu_give_the_bytes_and_errors_of_the_cpu() -> Result<()> {
    let (gpu, cpu) = (Rig::gpu(), DeviceContext::cpu());
    for seed in 0..60 {
        let expected = take(&cpu, seed, |args| cpu::kernel(&cpu, args))?;
        let got = take(&gpu, seed, |args| {
            let cache_bytes = args.table.byte_len();
            if seed % 4 > 0 {
                return kernel_with(&gpu, args, cache_bytes);
            }
            let (graph, ()) = gpu.capture(|capturing| kernel_with(capturing, args, cache_bytes))?;
            gpu.replay(&graph).and(gpu.synchronize())
        })?;
        assert_eq!(got.0, expected.0, "seed {seed}");
        assert!(got.1 == expected.1, "the bytes differ for seed {seed}");
    }
    Ok(())
}
