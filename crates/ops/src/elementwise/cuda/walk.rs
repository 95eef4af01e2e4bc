//! How a GPU walks a job: in tiles, in vectors along rows, or by single elements.

use scull_memory::Queue;
use scull_phi::{DType, Result};
use scull_platform::{LaunchConfig, TypedKernel};

use super::kernels::Walks;
use super::{config, grid_for};
use crate::elementwise::Operator;
use crate::elementwise::axes::{Axis, OPERANDS};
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

/// One launch.
pub(super) struct Walk {
    kernel: TypedKernel<MapArgs>,
    config: LaunchConfig,
    job: Job,
    tiles: [usize; 2],
}

/// Gives `add` the launches that do the job.
pub(super) fn choose(op: &'static str, mut job: Job, add: &mut dyn FnMut(Walk)) -> Result<()> {
    let kernels = Walks::of(&job);
    if job.axes.arrange_for_tiles() {
        add(in_tiles(op, job, kernels)?);
        return Ok(());
    }
    let (row, pack) = (job.axes[0], VECTOR_BYTES as usize / job.from.size().max(job.to.size()));
    let is_packed =
        job.tensors().all(|operand| row.strides[operand] == 0 || job.packs(operand, 0, pack));
    let tail = row.len % pack;
    if is_packed && tail > 0 && row.len >= LONG_ROW {
        let (mut body, mut end, skipped) = (job, job, row.advance([0; OPERANDS], row.len - tail));
        (body.axes[0].len, end.axes[0].len) = (row.len - tail, tail);
        for operand in job.tensors() {
            end.addresses[operand] += (skipped[operand] * job.size_of(operand)) as u64;
        }
        return choose(op, body, add).and_then(|()| choose(op, end, add));
    }
    let (mut kernel, mut steps) = (kernels.elements, ELEMENT_STEPS);
    if is_packed && tail == 0 {
        job.axes[0] = Axis { len: row.len / pack, strides: row.advance([0; OPERANDS], pack) };
        (kernel, steps) = (kernels.vectors, VECTOR_STEPS);
    }
    let config = grid_for(op, job.axes.count(), MAP_THREADS, steps)?;
    add(Walk { kernel, config, job, tiles: [1; 2] });
    Ok(())
}

fn in_tiles(op: &'static str, job: Job, kernels: &Walks) -> Result<Walk> {
    let ([x, y], pack) = ([job.axes[0], job.axes[1]], TILE_PACK as usize);
    let is_packed = |operand: usize| {
        // The kernel chooses an input's axis by the same rule.
        let near =
            usize::from(operand > 0 && (1..x.strides[operand]).contains(&y.strides[operand]));
        job.axes[near].strides[operand] == 0 || job.packs(operand, near, pack)
    };
    let is_packed = (x.len | y.len).is_multiple_of(pack) && job.tensors().all(is_packed);
    let side = if job.from.size() == size_of::<u64>() { WIDE_TILE_SIDE } else { TILE_SIDE };
    let tiles = [x, y].map(|axis| axis.len.div_ceil(side as usize));
    let blocks = tiles[0] * tiles[1] * (job.axes.count() / x.len / y.len);
    let kernel = if is_packed { kernels.packed_tiles } else { kernels.tiles };
    Ok(Walk { kernel, config: config(op, blocks, MAP_THREADS)?, job, tiles })
}

impl Walk {
    /// # Safety
    /// The submission may use the job's operands. Unless `zeros` is null, an earlier launch of it
    /// has searched the divisor.
    pub(super) unsafe fn run(&self, queue: &mut Queue<'_>, zeros: ZeroCheck) -> Result<()> {
        let job = &self.job;
        let op = match job.operator {
            None | Some(Operator::Add) => functions::Operator::ADD,
            Some(Operator::Subtract) => functions::Operator::SUBTRACT,
            Some(Operator::Multiply) => functions::Operator::MULTIPLY,
            Some(Operator::Divide) => functions::Operator::DIVIDE,
        };
        let scalar_operand = job.addresses.iter().position(|&address| address == 0).unwrap_or(0);
        let choice = Choice {
            from: encoding(job.from),
            to: encoding(job.to),
            op,
            scalar_operand: scalar_operand as u32,
            scalar: job.scalar,
        };
        let arguments = MapArgs {
            axes: (&job.axes).into(),
            operands: job.addresses,
            choice,
            tiles: self.tiles.map(Divider::new),
            zeros,
        };
        // SAFETY: the caller vouches for the memory, and `choose` for the grid and the alignment.
        unsafe { queue.launch_typed(self.kernel, self.config, arguments) }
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
