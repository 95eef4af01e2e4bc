//! The element types as CPU kernels compute with them.
//!
//! The conversions of f16 and bf16 have no branches or calls, so that they vectorise inside a loop.

use std::convert::identity;
use std::ops::{Add, BitOr, Div};

use bytemuck::Pod;
use half::{bf16, f16};
use scull_phi::Bool;

/// An element type, and the type that it is added and compared in.
pub(crate) trait Number: Pod + Send + Sync {
    type Wide: Pod + PartialOrd + Send + Sync;

    fn widen(self) -> Self::Wide;

    /// Rounds to the nearest, and ties to even.
    fn narrow(wide: Self::Wide) -> Self;

    fn add(first: Self::Wide, second: Self::Wide) -> Self::Wide;

    /// Only floats are divided.
    fn divide(sum: Self::Wide, _terms: usize) -> Self::Wide {
        sum
    }

    #[inline(always)]
    fn is_nan(wide: Self::Wide) -> bool {
        wide.partial_cmp(&wide).is_none()
    }
}

macro_rules! numbers {
    ($($type:ty as $wide:ty: $widen:expr, $narrow:expr, $add:expr $(, $divide:expr)?;)*) => {$(
        impl Number for $type {
            type Wide = $wide;

            #[inline(always)]
            fn widen(self) -> $wide {
                $widen(self)
            }

            #[inline(always)]
            fn narrow(wide: $wide) -> Self {
                $narrow(wide)
            }

            #[inline(always)]
            fn add(first: $wide, second: $wide) -> $wide {
                $add(first, second)
            }

            $(#[inline(always)]
            fn divide(sum: $wide, terms: usize) -> $wide {
                $divide(sum, terms as $wide)
            })?
        }
    )*};
}

numbers! {
    Bool as u8: truth, bytemuck::cast, u8::bitor;
    i8 as i8: identity, identity, i8::wrapping_add;
    i16 as i16: identity, identity, i16::wrapping_add;
    i32 as i32: identity, identity, i32::wrapping_add;
    i64 as i64: identity, identity, i64::wrapping_add;
    f16 as f32: widen_f16, narrow_f16, Add::add, f32::div;
    bf16 as f32: widen_bf16, narrow_bf16, Add::add, f32::div;
    f32 as f32: identity, identity, Add::add, f32::div;
    f64 as f64: identity, identity, Add::add, f64::div;
}

#[inline(always)]
fn truth(value: Bool) -> u8 {
    u8::from(bytemuck::cast::<Bool, u8>(value) != 0)
}

#[inline(always)]
fn widen_bf16(value: bf16) -> f32 {
    f32::from_bits(u32::from(value.to_bits()) << 16)
}

#[inline(always)]
fn narrow_bf16(value: f32) -> bf16 {
    const QUIET: u32 = 0x40;
    let (bits, top) = (value.to_bits(), value.to_bits() >> 16);
    let rounded = bits.wrapping_add(0x7fff + (top & 1)) >> 16;
    bf16::from_bits(if value.is_nan() { top | QUIET } else { rounded } as u16)
}

/// The bits of significand that f32 has beyond f16's.
const EXTRA_BITS: u32 = 13;
/// The difference of the two types' exponent biases, in the place of f32's exponent.
const REBIAS: u32 = (127 - 15) << 23;
const F16_INFINITY: u32 = 0x7c00;
const F16_NAN: u32 = 0x7e00;
const F16_LEAST_NORMAL: u32 = 0x0400;
/// The floats just above this are as far apart as f16's subnormals.
const SUBNORMAL_BASE: f32 = 0.5;

#[inline(always)]
fn widen_f16(value: f16) -> f32 {
    let (sign, size) = (u32::from(value.to_bits() & 0x8000), u32::from(value.to_bits() & 0x7fff));
    let subnormal = f32::from_bits(SUBNORMAL_BASE.to_bits() + size) - SUBNORMAL_BASE;
    let normal = (size << EXTRA_BITS) + if size >= F16_INFINITY { 2 * REBIAS } else { REBIAS };
    f32::from_bits(sign << 16 | if size < F16_LEAST_NORMAL { subnormal.to_bits() } else { normal })
}

#[inline(always)]
fn narrow_f16(value: f32) -> f16 {
    let (sign, size) = (value.to_bits() >> 16 & 0x8000, value.abs().to_bits());
    let subnormal = (value.abs() + SUBNORMAL_BASE).to_bits().wrapping_sub(SUBNORMAL_BASE.to_bits());
    let rounded = size + (1 << (EXTRA_BITS - 1)) - 1 + (size >> EXTRA_BITS & 1);
    let normal = (rounded.wrapping_sub(REBIAS) >> EXTRA_BITS).min(F16_INFINITY);
    let is_subnormal = size < (F16_LEAST_NORMAL << EXTRA_BITS) + REBIAS;
    let number = if is_subnormal { subnormal } else { normal };
    f16::from_bits((sign | if value.is_nan() { F16_NAN } else { number }) as u16)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_same(first: f32, second: f32) -> bool {
        first.to_bits() == second.to_bits() || first.is_nan() && second.is_nan()
    }

    #[test]
    fn every_half_widens_exactly() {
        for bits in 0..=u16::MAX {
            assert!(is_same(f16::from_bits(bits).widen(), f16::from_bits(bits).to_f32()));
            assert!(is_same(bf16::from_bits(bits).widen(), bf16::from_bits(bits).to_f32()));
        }
    }

    #[test]
    fn halves_round_to_even_at_and_beside_every_tie() {
        let ties = (0..=u32::MAX).step_by(1 << (EXTRA_BITS - 1));
        for bits in ties.flat_map(|tie| [tie.wrapping_sub(1), tie, tie + 1]) {
            let value = f32::from_bits(bits);
            assert!(is_same(f16::narrow(value).to_f32(), f16::from_f32(value).to_f32()));
            assert!(is_same(bf16::narrow(value).to_f32(), bf16::from_f32(value).to_f32()));
        }
    }
}
