//! The host's side of `kernels/rows.cuh` and `kernels/index.cuh`.

use bytemuck::{Pod, Zeroable};
use scull_phi::{DType, Error, Result, TensorView};
use scull_platform::LaunchConfig;

pub(crate) const THREADS: u32 = 128;
const VECTOR_BYTES: usize = 16;
/// What a thread moves when rows are whole vectors, and when they are narrower.
const TAKE_STEPS: (usize, usize) = (2, 8);
const COPY_STEPS: (usize, usize) = (2, 2);
const LONGEST_PERIOD: u64 = 1 << 14;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(crate) struct Index {
    values: u64,
    count: u64,
    rows: u64,
    is_wide: u64,
}

impl Index {
    pub(crate) fn new(index: TensorView<'_>, rows: usize) -> Self {
        let (count, is_wide) = (index.len() as u64, (index.dtype() == DType::I64).into());
        Self { values: index.into_bytes().address(), count, rows: rows as u64, is_wide }
    }
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(crate) struct RowLength {
    units: u64,
    reciprocal: u64,
    period: u32,
    period_reciprocal: u32,
}

/// The widest word, up to a vector, that rows can be moved in.
#[derive(Clone, Copy)]
pub(crate) struct Unit {
    shift: u32,
}

impl Unit {
    pub(crate) fn widest(row_bytes: usize, addresses: &[u64]) -> Self {
        let all = addresses
            .iter()
            .fold((row_bytes | VECTOR_BYTES) as u64, |bits, address| bits | address);
        Self { shift: all.trailing_zeros() }
    }

    pub(crate) fn bytes(self) -> usize {
        1 << self.shift
    }

    pub(crate) fn count_in(self, bytes: usize) -> u64 {
        (bytes >> self.shift) as u64
    }

    /// The row is not empty.
    pub(crate) fn row_length(self, row_bytes: usize) -> RowLength {
        let units = self.count_in(row_bytes);
        let period = units.min(LONGEST_PERIOD) as u32;
        RowLength {
            units,
            reciprocal: u64::MAX / units,
            period,
            period_reciprocal: (1_u32 << 31).div_ceil(period),
        }
    }

    fn steps(self, (wide, narrow): (usize, usize)) -> usize {
        if self.bytes() == VECTOR_BYTES { wide } else { narrow }
    }

    /// The blocks that take or zero this many bytes of rows.
    pub(crate) fn take_tiles(self, bytes: usize) -> usize {
        (bytes >> self.shift).div_ceil(THREADS as usize * self.steps(TAKE_STEPS))
    }

    /// The blocks that copy a table of this many bytes.
    pub(crate) fn copy_tiles(self, bytes: usize) -> usize {
        bytes.div_ceil(THREADS as usize * self.steps(COPY_STEPS) * VECTOR_BYTES)
    }
}

pub(crate) fn grid(op: &'static str, blocks: usize) -> Result<LaunchConfig> {
    match i32::try_from(blocks) {
        Ok(blocks) => Ok(LaunchConfig::new(blocks.cast_unsigned(), THREADS)),
        Err(_) => Err(Error::invalid(op, "the tensors are too large for one launch")),
    }
}
