//! The four operations on slices.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::compiler_fence;

use bytemuck::{cast_slice, cast_slice_mut};
use half::{bf16, f16};
use multiversion::multiversion;
use scull_phi::{Bool, DType};

use crate::elementwise::Operator;
use crate::support::cpu::{Number, Writer, cut};
use crate::support::elements::{ElementType, Numeric};

const STRIP: usize = 32;

/// The slices of one block.
pub(super) struct Call<'a, 'o> {
    /// One with no bytes is the scalar.
    pub(super) inputs: [&'a [u8]; 2],
    /// Unless this says that the first is what `out` holds.
    pub(super) updates_out: bool,
    /// The bits of the type that is computed in.
    pub(super) scalar: u64,
    pub(super) out: &'o mut [u8],
    pub(super) writer: &'a mut Writer<'o>,
}

pub(super) fn apply(operator: Operator, dtype: DType, call: Call<'_, '_>) {
    macro_rules! operations {
        ($type:ty, $subtract:expr, $divide:expr) => {
            match operator {
                Operator::Add => each::<$type, _>(call, <$type as Number>::add),
                Operator::Subtract => each::<$type, _>(call, $subtract),
                Operator::Multiply => each::<$type, _>(call, <$type>::multiply),
                Operator::Divide => each::<$type, _>(call, $divide),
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
        None if operator == Operator::Add => each::<Bool, _>(call, Bool::add),
        None => each::<Bool, _>(call, Bool::multiply),
    }
}

#[multiversion(targets("x86_64+avx512f+avx512bw+avx512vl", "x86_64+avx2+f16c"))]
fn each<T: Number, F: Fn(T::Wide, T::Wide) -> T::Wide>(call: Call<'_, '_>, function: F) {
    let inputs =
        call.inputs.map(|bytes| if bytes.is_empty() { &[] } else { cast_slice::<u8, T>(bytes) });
    let (scalar, mut rest) = (T::wide_of_bits(call.scalar), cast_slice_mut::<u8, T>(call.out));
    let mut done = 0;
    // Memory is quickest if each strip is stored as soon as it is made.
    while rest.len() >= STRIP {
        let first =
            if call.updates_out { &*rest } else { inputs[0].get(done..).unwrap_or_default() };
        let second = inputs[1].get(done..).unwrap_or_default();
        let results = results::<T, STRIP>([first, second], scalar, &function);
        call.writer.copy(cut(&mut rest, STRIP), &results);
        done += STRIP;
        // Or the compiler vectorises across strips, with gathers.
        compiler_fence(SeqCst);
    }
    for (at, out) in (done..).zip(rest) {
        let ([first, second], own) =
            (inputs.map(|input| input.get(at..).unwrap_or_default()), [*out]);
        [*out] = results::<T, 1>(
            [if call.updates_out { &own } else { first }, second],
            scalar,
            &function,
        );
    }
}

/// Of the first `N` elements of each input.
#[inline(always)]
fn results<T: Number, const N: usize>(
    inputs: [&[T]; 2],
    scalar: T::Wide,
    function: &impl Fn(T::Wide, T::Wide) -> T::Wide,
) -> [T; N] {
    let (mut first, second) = (strip::<T, N>(inputs[0], scalar), strip::<T, N>(inputs[1], scalar));
    for lane in 0..N {
        first[lane] = function(first[lane], second[lane]);
    }
    T::narrow_strip(&first)
}

#[inline(always)]
fn strip<T: Number, const N: usize>(input: &[T], scalar: T::Wide) -> [T::Wide; N] {
    match input.first_chunk() {
        Some(elements) => T::widen_strip(elements),
        None => [scalar; N],
    }
}
