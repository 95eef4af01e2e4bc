//! How a GPU walks a job: in tiles, in vectors along rows, or by single elements.

use bytemuck::Zeroable;
use scull_memory::Queue;
use scull_phi::{DType, Result};
use scull_platform::{LaunchConfig, TypedKernel};

use super::kernels::Walks;
use super::{MOST_PLACES, after, device, grid_for};
use crate::elementwise::Operator;
use crate::elementwise::axes::{Axes, Axis, OPERANDS, Offsets};
use crate::elementwise::job::Job;
use crate::support::bindings::convert;
use crate::support::bindings::functions::{self, Choice};
use crate::support::bindings::tile::VECTOR_BYTES;
use crate::support::bindings::walks::{
    ELEMENT_STEPS, MAP_THREADS, MapArgs, TILE_PACK, TILE_SIDE, VECTOR_STEPS, WIDE_TILE_SIDE,
    ZeroCheck,
};
use crate::support::cuda::Divider;
use crate::support::elements::{ElementType, Encoding};

/// A row of this many elements is worth a second launch for those after its last vector.
const LONG_ROW: usize = 1 << 20;

/// # Safety
/// The submission may use the job's operands. Unless `zeros` is null, an earlier launch of it has
/// searched the divisor.
pub(super) unsafe fn run(queue: &mut Queue<'_>, job: &Job, zeros: ZeroCheck) -> Result<()> {
    let mut launch = |job: Job| {
        let Walk { kernel, config, arguments } = Walk::of(job);
        // SAFETY: the caller vouches for the memory, and `Walk::of` for the grid and the alignment.
        unsafe { queue.launch_typed(kernel, config, MapArgs { zeros, ..arguments }) }
    };
    job.axes.for_each_piece([0; OPERANDS], MOST_PLACES, &mut |origin, axes| {
        let (piece, row) = (part(job, origin, *axes), axes[0]);
        let tail = row.len % vector_pack(job);
        if tail == 0 || row.len < LONG_ROW || !has_vectors(&piece) {
            return launch(piece);
        }
        [(0, row.len - tail), (row.len - tail, tail)].into_iter().try_for_each(|(start, len)| {
            let mut axes = *axes;
            axes[0].len = len;
            launch(part(job, row.advance(origin, start), axes))
        })
    })
}

fn part(job: &Job, origin: Offsets, axes: Axes) -> Job {
    let mut part = Job { axes, ..*job };
    for operand in job.tensors() {
        part.addresses[operand] =
            after(job.addresses[operand], origin[operand], job.size_of(operand));
    }
    part
}

/// The elements that make a vector of the wider type.
fn vector_pack(job: &Job) -> usize {
    VECTOR_BYTES as usize / job.from.size().max(job.to.size())
}

/// Whether an operand comes in whole packs along axis `near`, or is the same all along it.
fn has_packs(job: &Job, operand: usize, near: usize, pack: usize) -> bool {
    job.axes[near].strides[operand] == 0 || job.packs(operand, near, pack)
}

fn has_vectors(job: &Job) -> bool {
    job.tensors().all(|operand| has_packs(job, operand, 0, vector_pack(job)))
}

/// One launch.
struct Walk {
    kernel: TypedKernel<MapArgs>,
    config: LaunchConfig,
    arguments: MapArgs,
}

impl Walk {
    fn of(mut job: Job) -> Self {
        if job.axes.arrange_for_tiles() {
            return Self::in_tiles(&job);
        }
        let (kernels, row, pack) = (Walks::of(&job), job.axes[0], vector_pack(&job));
        let (mut kernel, mut steps) = (kernels.elements, ELEMENT_STEPS);
        if row.len.is_multiple_of(pack) && has_vectors(&job) {
            job.axes[0] = Axis { len: row.len / pack, strides: row.advance([0; OPERANDS], pack) };
            (kernel, steps) = (kernels.vectors, VECTOR_STEPS);
        }
        Self {
            kernel,
            config: grid_for(&job.axes, MAP_THREADS, steps),
            arguments: arguments(&job, 1),
        }
    }

    fn in_tiles(job: &Job) -> Self {
        let (kernels, [x, y], pack) =
            (Walks::of(job), [job.axes[0], job.axes[1]], TILE_PACK as usize);
        let is_turned: [u8; OPERANDS] = std::array::from_fn(|operand| {
            (1..x.strides[operand]).contains(&y.strides[operand]).into()
        });
        let is_packed = (x.len | y.len).is_multiple_of(pack)
            && job
                .tensors()
                .all(|operand| has_packs(job, operand, is_turned[operand].into(), pack));
        let side = if job.from.size() == size_of::<u64>() { WIDE_TILE_SIDE } else { TILE_SIDE };
        let tiles = [x, y].map(|axis| axis.len.div_ceil(side as usize));
        let blocks = tiles[0] * tiles[1] * (job.axes.count() / x.len / y.len);
        Self {
            kernel: if is_packed { kernels.packed_tiles } else { kernels.tiles },
            config: LaunchConfig::new(blocks as u32, MAP_THREADS),
            arguments: MapArgs { tiles: tiles.map(Divider::new), is_turned, ..arguments(job, 2) },
        }
    }
}

/// The kernel needs the lengths of the first `whole_axes`.
fn arguments(job: &Job, whole_axes: usize) -> MapArgs {
    let op = match job.operator {
        None | Some(Operator::Add) => functions::Operator::ADD,
        Some(Operator::Subtract) => functions::Operator::SUBTRACT,
        Some(Operator::Multiply) => functions::Operator::MULTIPLY,
        Some(Operator::Divide) => functions::Operator::DIVIDE,
    };
    let scalar_operand = job.addresses.iter().position(|&address| address == 0).unwrap_or(0) as u32;
    let (from, to) = (encoding(job.from), encoding(job.to));
    MapArgs {
        axes: device::Axes::new(&job.axes, whole_axes),
        operands: job.addresses,
        choice: Choice { from, to, op, scalar_operand, scalar: job.scalar },
        ..Zeroable::zeroed()
    }
}

fn encoding(dtype: DType) -> convert::Encoding {
    match ElementType::of(dtype).encoding {
        Encoding::Truth => convert::Encoding::TRUTH,
        Encoding::Unsigned => convert::Encoding::UNSIGNED,
        Encoding::Signed => convert::Encoding::SIGNED,
        Encoding::Ieee => convert::Encoding::IEEE,
        Encoding::Brain => convert::Encoding::BRAIN,
        Encoding::E4M3 => convert::Encoding::E4M3,
        Encoding::E5M2 => convert::Encoding::E5M2,
    }
}
