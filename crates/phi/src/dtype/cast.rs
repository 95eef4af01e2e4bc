//! Converting elements from any type to any other, on the host.

use bytemuck::{Pod, bytes_of, pod_read_unaligned};
use half::{bf16, f16};
use multiversion::multiversion;
use scull_platform::{Error, Result};

use super::format::{BF16, E4M3, E5M2, F16};
use super::{Bool, DType, F8E4M3, F8E5M2};

impl DType {
    /// Converts the elements in `source`, which are of this type, into those of `out`. Neither needs
    /// to be aligned.
    ///
    /// | To | Rule |
    /// | --- | --- |
    /// | A float | It rounds once, to the nearest, with ties to even. Too large a value becomes an infinity, except in [`F8E4M3`]. A NaN stays one. |
    /// | An integer, from a float | It rounds toward zero and saturates. A NaN gives 0. |
    /// | An integer, from an integer | It wraps. |
    /// | [`Bool`] | All but zero is true. |
    ///
    /// ```
    /// use scull_phi::DType;
    ///
    /// let mut out = [0_u8; 3];
    /// DType::F32.cast_bytes(bytemuck::cast_slice(&[-1_f32, 2.9, 1e9]), DType::U8, &mut out)?;
    /// assert_eq!(out, [0, 2, 255]);
    /// # Ok::<(), scull_phi::Error>(())
    /// ```
    ///
    /// # Errors
    /// Unless both hold the same whole number of elements.
    pub fn cast_bytes(self, source: &[u8], to: Self, out: &mut [u8]) -> Result<()> {
        const OP: &str = "cast";
        if !source.len().is_multiple_of(self.size()) {
            let reason = format_args!("{} bytes are no whole number of {self}", source.len());
            return Err(Error::invalid_argument(OP, reason));
        }
        let needed = (source.len() / self.size()).saturating_mul(to.size());
        if out.len() != needed {
            return Err(Error::mismatch(OP, "the bytes of the output", needed, out.len()));
        }
        if self == to {
            out.copy_from_slice(source);
        } else {
            self.cast_loop(to)(source, out);
        }
        Ok(())
    }
}

#[multiversion(targets("x86_64+avx512f+avx512bw+avx512vl", "x86_64+avx2"))]
pub(super) fn cast_all<A: Cast, B: Cast>(source: &[u8], out: &mut [u8]) {
    let pairs = source.chunks_exact(size_of::<A>()).zip(out.chunks_exact_mut(size_of::<B>()));
    for (source, out) in pairs {
        out.copy_from_slice(bytes_of(&pod_read_unaligned::<A>(source).cast::<B>()));
    }
}

/// Every type fits exactly in one of four, so a cast is a widening and one conversion from there.
pub(super) trait Cast: Pod {
    fn cast<B: Cast>(self) -> B;
    fn of_u64(value: u64) -> Self;
    fn of_i64(value: i64) -> Self;
    fn of_f32(value: f32) -> Self;
    fn of_f64(value: f64) -> Self;
}

macro_rules! casts {
    ($type:ty, $of:ident($widen:expr), $u64:expr, $i64:expr, $f32:expr, $f64:expr) => {
        impl Cast for $type {
            #[inline(always)]
            fn cast<B: Cast>(self) -> B {
                B::$of($widen(self))
            }

            #[inline(always)]
            fn of_u64(value: u64) -> Self {
                $u64(value)
            }

            #[inline(always)]
            fn of_i64(value: i64) -> Self {
                $i64(value)
            }

            #[inline(always)]
            fn of_f32(value: f32) -> Self {
                $f32(value)
            }

            #[inline(always)]
            fn of_f64(value: f64) -> Self {
                $f64(value)
            }
        }
    };
}

/// Rust's own casts follow the rules.
macro_rules! primitives {
    ($($of:ident: $($type:ty),*;)*) => {$($(
        casts!($type, $of(Into::into), |x| x as Self, |x| x as Self, |x| x as Self, |x| x as Self);
    )*)*};
}
primitives! {
    of_u64: u8, u16, u32, u64;
    of_i64: i8, i16, i32, i64;
    of_f32: f32;
    of_f64: f64;
}

macro_rules! narrow_floats {
    ($($type:ty: $format:ident),*) => {$(
        casts!(
            $type,
            of_f32(|x: Self| $format.widen(x.to_bits().into())),
            |x| Self::of_f64(u64_to_odd(x)),
            |x: i64| Self::of_f64(u64_to_odd(x.unsigned_abs()).copysign(x as f64)),
            |x| Self::from_bits($format.narrow(x) as _),
            |x| Self::of_f32(f64_to_odd(x))
        );
    )*};
}
narrow_floats!(f16: F16, bf16: BF16, F8E4M3: E4M3, F8E5M2: E5M2);

casts!(
    Bool,
    of_u64(|x| bool::from(x).into()),
    |x| Self::from(x != 0),
    |x| Self::from(x != 0),
    |x| Self::from(x != 0.0),
    |x| Self::from(x != 0.0)
);

/// Rounds to odd: toward zero, with the last bit set if anything was lost. To round that again, to
/// a much narrower type, gives what one rounding would.
#[inline(always)]
fn f64_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    let (kept, whole) = (f64::from(nearest).abs(), value.abs());
    f32::from_bits((nearest.to_bits() - u32::from(kept > whole)) | u32::from(kept != whole))
}

#[inline(always)]
fn u64_to_odd(value: u64) -> f64 {
    const SPARE: u64 = u64::MAX >> f64::MANTISSA_DIGITS;
    let lost = if value >> f64::MANTISSA_DIGITS == 0 { 0 } else { value & SPARE };
    ((value - lost) | if lost == 0 { 0 } else { SPARE + 1 }) as f64
}
