//! The workloads of strided copies, casts, arithmetic and element-wise indices.

use anyhow::{Result, ensure};
use scull_ops::{
    Reduction, add, cast, multiply, put_along_axis, take_along_axis, take_along_axis_grad, to_dense,
};
use scull_phi::{DType, DenseTensor, DeviceContext};

use crate::data::{self, Draw};
use crate::timing::{Timing, Workload, wall_us};

const SQUARE: Input = Input::Floats(DType::F32, &[1 << 13, 1 << 13]);
const IMAGES: Input = Input::Floats(DType::BF16, &[256, 64, 56, 56]);
const LINES: Input = Input::Floats(DType::F32, &[1 << 13, 1 << 12]);
const LINE_INDEX: Input = Input::Index(1 << 12, &[1 << 13, 1 << 12]);
const MESSAGES: Input = Input::Floats(DType::F32, &[1 << 20, 128]);
const NODES: usize = 1 << 17;

#[derive(Clone, Copy)]
enum Input {
    Floats(DType, &'static [usize]),
    /// Uniform values below this bound.
    Index(usize, &'static [usize]),
}

type Job = fn(&DeviceContext, &[DenseTensor]) -> scull_phi::Result<DenseTensor>;

/// A name, the inputs, the share of them that is read, and the job.
type Case = (&'static str, &'static [Input], f64, Job);

const STRIDES: [Case; 7] = [
    ("transpose", &[SQUARE], 1.0, |on, x| to_dense(on, x[0].strided().transpose(0, 1)?)),
    ("cast", &[SQUARE], 1.0, |on, x| cast(on, &x[0], DType::BF16)),
    ("add", &[SQUARE, SQUARE], 1.0, |on, x| add(on, &x[0], &x[1])),
    ("channels", &[IMAGES], 1.0, |on, x| to_dense(on, x[0].strided().permute(&[0, 2, 3, 1])?)),
    ("columns", &[SQUARE], 0.5, |on, x| to_dense(on, x[0].strided().slice(1, 1024..5120, 1)?)),
    ("add_transposed", &[SQUARE, SQUARE], 1.0, |on, x| {
        add(on, &x[0], x[1].strided().transpose(0, 1)?)
    }),
    ("scale_channels", &[IMAGES, Input::Floats(DType::BF16, &[64, 1, 1])], 1.0, |on, x| {
        multiply(on, &x[0], &x[1])
    }),
];
/// The first of those, which are timed on the CPU too.
const ON_CPU: usize = 3;

const ALONG: [Case; 3] = [
    ("take", &[LINES, LINE_INDEX], 1.0, |on, x| take_along_axis(on, &x[0], &x[1], 1)),
    ("add", &[LINES, LINE_INDEX], 1.0, |on, x| {
        let zero = DenseTensor::zeros(on, DType::F32, &[])?;
        put_along_axis(on, zero.strided().broadcast(x[0].shape())?, &x[1], &x[0], 1, Reduction::SUM)
    }),
    ("rows", &[MESSAGES, Input::Index(NODES, &[1 << 20, 1])], 1.0, |on, x| {
        take_along_axis_grad(on, &[NODES, 128], x[1].strided().broadcast(x[0].shape())?, &x[0], 0)
    }),
];

pub(crate) fn workloads() -> impl Iterator<Item = Workload> {
    let groups = [("strides", &STRIDES[..]), ("along", &ALONG), ("cpu", &STRIDES[..ON_CPU])];
    groups.into_iter().flat_map(|(group, cases)| {
        cases.iter().map(move |&case| {
            Workload::new(format!("{group}/{}", case.0), move |on| measure(on, case))
        })
    })
}

fn measure(context: &DeviceContext, (_, inputs, share_read, job): Case) -> Result<Timing> {
    let (cpu, random) = (DeviceContext::cpu(), &mut data::generator());
    let make = |input: &Input| match *input {
        Input::Floats(dtype, shape) => data::tiled_floats(&cpu, dtype, shape, random),
        Input::Index(bound, shape) => {
            let values = data::index(Draw::Uniform, bound, shape.iter().product(), random)?;
            Ok(DenseTensor::from_slice(&cpu, shape, &values)?)
        }
    };
    let on_cpu = inputs.iter().map(make).collect::<Result<Vec<_>>>()?;
    let inputs =
        on_cpu.iter().map(|input| input.copy_to(context)).collect::<Result<Vec<_>, _>>()?;

    let one_thread = rayon::ThreadPoolBuilder::new().num_threads(1).build()?;
    let expected = one_thread.install(|| job(&cpu, &on_cpu))?;
    ensure!(
        data::have_same_bits(&job(context, &inputs)?, &expected)?,
        "the result is not that of one thread"
    );

    let read: usize = inputs.iter().map(DenseTensor::byte_len).sum();
    let fewest_bytes = (read as f64 * share_read) as usize + expected.byte_len();
    Ok(Timing { us: wall_us(context, 10, || job(context, &inputs))?, fewest_bytes })
}
