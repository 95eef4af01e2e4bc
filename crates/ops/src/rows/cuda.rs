//! The host's side of `kernels/rows.cuh` and `kernels/index.cuh`.

use bytemuck::{Pod, Zeroable};
use scull_phi::{DType, Error, Result, TensorView};
use scull_platform::LaunchConfig;

pub(crate) const THREADS: u32 = 256;
const VECTOR_BYTES: usize = 16;
const VECTORS_PER_THREAD: usize = 4;
const NARROW_UNITS_PER_THREAD: usize = 8;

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
        RowLength { units, reciprocal: u64::MAX / units }
    }

    /// The blocks that take or zero this many bytes of rows.
    pub(crate) fn tiles(self, bytes: usize) -> usize {
        let per_thread =
            if self.bytes() == VECTOR_BYTES { VECTORS_PER_THREAD } else { NARROW_UNITS_PER_THREAD };
        (bytes >> self.shift).div_ceil(THREADS as usize * per_thread)
    }
}

/// The blocks that copy a table to `address`. They work in aligned vectors.
pub(crate) fn copy_tiles(address: u64, bytes: usize) -> usize {
    let lead = (address % VECTOR_BYTES as u64) as usize;
    (lead + bytes).div_ceil(THREADS as usize * VECTORS_PER_THREAD * VECTOR_BYTES)
}

pub(crate) fn grid(op: &'static str, blocks: usize) -> Result<LaunchConfig> {
    match i32::try_from(blocks) {
        Ok(blocks) => Ok(LaunchConfig::new(blocks.cast_unsigned(), THREADS)),
        Err(_) => Err(Error::invalid(op, "the tensors are too large for one launch")),
    }
}
