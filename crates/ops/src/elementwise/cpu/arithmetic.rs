//! The four operations on slices.

use bytemuck::{cast_slice, cast_slice_mut};
use half::{bf16, f16};
use multiversion::multiversion;
use scull_phi::{Bool, DType};

use crate::elementwise::Operator;
use crate::support::cpu::Number;
use crate::support::elements::{ElementType, Numeric};

/// An input with no bytes is `scalar`, which is of the type that `dtype` is computed in.
pub(super) fn apply(
    operator: Operator,
    dtype: DType,
    inputs: [&[u8]; 2],
    scalar: u64,
    out: &mut [u8],
) {
    macro_rules! operations {
        ($type:ty, $subtract:expr, $divide:expr) => {
            match operator {
                Operator::Add => each::<$type, _>(inputs, scalar, out, <$type as Number>::add),
                Operator::Subtract => each::<$type, _>(inputs, scalar, out, $subtract),
                Operator::Multiply => each::<$type, _>(inputs, scalar, out, <$type>::multiply),
                Operator::Divide => each::<$type, _>(inputs, scalar, out, $divide),
            }
        };
    }
    // Only a division tells an unsigned type from the signed one of its size.
    macro_rules! integers {
        ($signed:ty, $divided:ty) => {
            operations!($signed, <$signed>::wrapping_sub, |first, second| match second {
                0 => 0,
                _ => (first as $divided).wrapping_div(second as $divided) as $signed,
            })
        };
    }
    macro_rules! floats {
        ($type:ty) => {
            operations!($type, std::ops::Sub::sub, std::ops::Div::div)
        };
    }
    match ElementType::of(dtype).numeric {
        Some(Numeric::U8) => integers!(i8, u8),
        Some(Numeric::U16) => integers!(i16, u16),
        Some(Numeric::U32) => integers!(i32, u32),
        Some(Numeric::U64) => integers!(i64, u64),
        Some(Numeric::I8) => integers!(i8, i8),
        Some(Numeric::I16) => integers!(i16, i16),
        Some(Numeric::I32) => integers!(i32, i32),
        Some(Numeric::I64) => integers!(i64, i64),
        Some(Numeric::F16) => floats!(f16),
        Some(Numeric::BF16) => floats!(bf16),
        Some(Numeric::F32) => floats!(f32),
        Some(Numeric::F64) => floats!(f64),
        // Validation lets only these two through.
        None if operator == Operator::Add => each::<Bool, _>(inputs, scalar, out, Bool::add),
        None => each::<Bool, _>(inputs, scalar, out, Bool::multiply),
    }
}

#[multiversion(targets("x86_64+avx512f+avx512bw+avx512vl", "x86_64+avx2+f16c"))]
fn each<T: Number, F: Fn(T::Wide, T::Wide) -> T::Wide>(
    inputs: [&[u8]; 2],
    scalar: u64,
    out: &mut [u8],
    function: F,
) {
    let inputs =
        inputs.map(|bytes| if bytes.is_empty() { &[] } else { cast_slice::<u8, T>(bytes) });
    let (scalar, out) = (T::wide_of_bits(scalar), cast_slice_mut(out));
    let done = in_strips::<T, 32>(inputs, scalar, out, 0, &function);
    in_strips::<T, 1>(inputs, scalar, out, done, &function);
}

/// Does as many strips of `N` as there are from `start` on, and returns where they end.
#[inline(always)]
fn in_strips<T: Number, const N: usize>(
    inputs: [&[T]; 2],
    scalar: T::Wide,
    out: &mut [T],
    mut start: usize,
    function: &impl Fn(T::Wide, T::Wide) -> T::Wide,
) -> usize {
    while let Some(out) = out[start..].first_chunk_mut::<N>() {
        let (mut first, second) =
            (strip::<T, N>(inputs[0], start, scalar), strip::<T, N>(inputs[1], start, scalar));
        for lane in 0..N {
            first[lane] = function(first[lane], second[lane]);
        }
        *out = T::narrow_strip(&first);
        start += N;
        // Or the compiler vectorises across strips, with gathers.
        std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::SeqCst);
    }
    start
}

#[inline(always)]
fn strip<T: Number, const N: usize>(input: &[T], start: usize, scalar: T::Wide) -> [T::Wide; N] {
    match input.get(start..).and_then(<[T]>::first_chunk) {
        Some(elements) => T::widen_strip(elements),
        None => [scalar; N],
    }
}
