//! The `average/*` workloads.

use anyhow::{Result, ensure};
use scull_ops::{AverageState, AverageWindow, average_accumulates_list};
use scull_phi::{DType, DenseTensor, DeviceContext};

use crate::data;
use crate::timing::{Timing, Workload, wall_us};

const D: usize = 768;
const GPT2_BLOCK: [usize; 12] =
    [D, D, 3 * D * D, 3 * D, D * D, D, D, D, 4 * D * D, 4 * D, 4 * D * D, D];

pub(crate) fn workloads() -> impl Iterator<Item = Workload> {
    let gpt2 = [vec![50257 * D, 1024 * D], GPT2_BLOCK.repeat(12), vec![D, D]].concat();
    let models = [("gpt2", gpt2), ("many", vec![4096; 2000])];
    models.into_iter().map(|(name, sizes)| {
        Workload::new(format!("average/{name}"), move |context| measure(context, &sizes))
    })
}

pub(crate) fn measure(context: &DeviceContext, sizes: &[usize]) -> Result<Timing> {
    let random = &mut data::generator();
    let params = sizes.iter().map(|&size| data::floats(context, DType::F32, &[size], random));
    let params: Vec<DenseTensor> = params.collect::<Result<_>>()?;
    let mut state = AverageState::new(context, &params)?;
    // Paddle's default bounds.
    let window = AverageWindow::new(0.15, 10_000, 10_000)?;

    for _ in 0..2 {
        average_accumulates_list(context, &params, &mut state, window)?;
    }
    for (position, param) in params.iter().enumerate() {
        let doubled = param.to_vec::<f32>()?.into_iter().map(|value| value + value);
        ensure!(doubled.eq(state.get(position)?.sum_1.to_vec::<f32>()?), "sum {position} is wrong");
    }

    let us =
        wall_us(context, 10, || average_accumulates_list(context, &params, &mut state, window))?;
    Ok(Timing { us, fewest_bytes: 3 * size_of::<f32>() * sizes.iter().sum::<usize>() })
}
