//! Which kernels serve a function and the sizes of its types.

use pastey::paste;
use scull_phi::DType;
use scull_platform::TypedKernel;

use crate::elementwise::job::Job;
use crate::support::bindings::arithmetic::{self, FindZeroArgs};
use crate::support::bindings::pick::{self, PickArgs};
use crate::support::bindings::walks::MapArgs;
use crate::support::bindings::{cast, words};

/// A kernel for each walk.
pub(super) struct Walks {
    pub(super) vectors: TypedKernel<MapArgs>,
    pub(super) elements: TypedKernel<MapArgs>,
    pub(super) packed_tiles: TypedKernel<MapArgs>,
    pub(super) tiles: TypedKernel<MapArgs>,
}

/// Those of one function, for elements of 1, 2, 4 and 8 bytes.
macro_rules! walks {
    ($module:ident::$name:ident) => {
        walks!($module::$name: 1 2 4 8)
    };
    ($module:ident::$name:ident: $($size:literal)*) => {
        paste!([$(Walks {
            vectors: $module::[<$name _ $size _VECTORS>],
            elements: $module::[<$name _ $size _ELEMENTS>],
            packed_tiles: $module::[<$name _ $size _PACKED_TILES>],
            tiles: $module::[<$name _ $size _TILES>],
        }),*])
    };
}

static MOVES: [Walks; 4] = walks!(words::WORDS);
static ARITHMETIC: [Walks; 4] = walks!(arithmetic::ARITHMETIC);
static CASTS: [[Walks; 4]; 4] =
    [walks!(cast::CAST_1), walks!(cast::CAST_2), walks!(cast::CAST_4), walks!(cast::CAST_8)];

fn by_size(dtype: DType) -> usize {
    dtype.size().ilog2() as usize
}

impl Walks {
    pub(super) fn of(job: &Job) -> &'static Self {
        let (from, to) = (by_size(job.from), by_size(job.to));
        match job.operator {
            Some(_) => &ARITHMETIC[to],
            None if job.is_copy() => &MOVES[to],
            None => &CASTS[from][to],
        }
    }
}

pub(super) fn find_zero(dtype: DType) -> TypedKernel<FindZeroArgs> {
    use arithmetic::{
        ARITHMETIC_FIND_ZERO_1, ARITHMETIC_FIND_ZERO_2, ARITHMETIC_FIND_ZERO_4,
        ARITHMETIC_FIND_ZERO_8,
    };
    [ARITHMETIC_FIND_ZERO_1, ARITHMETIC_FIND_ZERO_2, ARITHMETIC_FIND_ZERO_4, ARITHMETIC_FIND_ZERO_8]
        [by_size(dtype)]
}

pub(super) fn pick(dtype: DType) -> TypedKernel<PickArgs> {
    [pick::PICK_1, pick::PICK_2, pick::PICK_4, pick::PICK_8][by_size(dtype)]
}
