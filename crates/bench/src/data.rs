//! Seeded inputs.

use anyhow::{Result, bail};
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_distr::{StandardNormal, Zipf};
use scull_phi::{DType, DenseTensor, DeviceContext, Element, bf16, f16};

pub(crate) fn generator() -> SmallRng {
    SmallRng::seed_from_u64(0)
}

#[derive(Clone, Copy)]
pub(crate) enum Draw {
    Uniform,
    /// Exponent 1, with the ranks shuffled over the rows.
    Zipf,
}

pub(crate) fn index(
    draw: Draw,
    rows: usize,
    count: usize,
    random: &mut SmallRng,
) -> Result<Vec<i64>> {
    let rows = i64::try_from(rows)?;
    Ok(match draw {
        Draw::Uniform => (0..count).map(|_| random.random_range(0..rows)).collect(),
        Draw::Zipf => {
            let mut by_rank: Vec<i64> = (0..rows).collect();
            by_rank.shuffle(random);
            let ranks = random.sample_iter(Zipf::new(rows as f64, 1.0)?);
            ranks.take(count).map(|rank| by_rank[rank as usize - 1]).collect()
        }
    })
}

/// Normally distributed values.
pub(crate) fn floats(
    context: &DeviceContext,
    dtype: DType,
    shape: &[usize],
    random: &mut SmallRng,
) -> Result<DenseTensor> {
    fn tensor<T: Element>(
        context: &DeviceContext,
        shape: &[usize],
        values: impl Iterator<Item = T>,
    ) -> Result<DenseTensor> {
        let values: Vec<T> = values.take(shape.iter().product()).collect();
        Ok(DenseTensor::from_slice(context, shape, &values)?)
    }
    let values = random.sample_iter::<f32, _>(StandardNormal);
    match dtype {
        DType::F32 => tensor(context, shape, values),
        DType::F16 => tensor(context, shape, values.map(f16::from_f32)),
        DType::BF16 => tensor(context, shape, values.map(bf16::from_f32)),
        other => bail!("no workload uses {other}"),
    }
}

pub(crate) fn bytes_of(tensor: &DenseTensor) -> Result<Vec<u8>> {
    Ok(tensor.view().into_bytes().to_vec()?)
}
