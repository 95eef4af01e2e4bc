//! Reading an average on a GPU.

use bytemuck::{Pod, Zeroable};
use scull_memory::Access;
use scull_phi::{DeviceContext, Result};
use scull_platform::DeviceKernel;
use smallvec::SmallVec;

use super::list::{DeviceSegment, grid, tiles};
use crate::average::read::{READ_NAME, ReadAverageArgs};
use crate::average::segments::Segment;
use crate::images::AVERAGE;

const READ: DeviceKernel = DeviceKernel::new(&AVERAGE, "average_read");

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Arguments {
    /// Three sums and two counters, or one sum and the product of the decays.
    inputs: [u64; 5],
    is_decayed: u64,
    segment: DeviceSegment,
    out: u64,
}

pub(in crate::average) fn read_kernel(
    context: &DeviceContext,
    ReadAverageArgs { reading, is_copied, out }: ReadAverageArgs<'_>,
) -> Result<()> {
    let segment = Segment { is_copied, ..Segment::alone(out.view()) };
    let config = grid(tiles(&segment))?;
    let out = Access::update(out.into_bytes());
    let mut accesses: SmallVec<[Access<'_>; 6]> = reading.reads().collect();
    let arguments = Arguments {
        inputs: std::array::from_fn(|input| accesses.get(input).map_or(0, Access::address)),
        is_decayed: reading.is_decayed().into(),
        segment: DeviceSegment::new(&segment, 0),
        out: out.address(),
    };
    accesses.push(out);
    let stream = context.require_stream(READ_NAME)?;
    // SAFETY: validation matched the sums to the output, and the tiles cover exactly that.
    unsafe { stream.submit(READ_NAME, &accesses, |queue| queue.launch(READ, config, arguments)) }
}
