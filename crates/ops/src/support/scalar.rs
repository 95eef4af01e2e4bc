//! Numbers that ops take beside tensors.

use scull_phi::{Bool, DType, Error, F8E4M3, F8E5M2, Result, bf16, f16};

/// A number of any element type. It holds the value exactly.
///
/// An op rounds it to a float type that it computes in. For any other type it must fit exactly, so
/// to multiply integers by 0.5 is an error.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Scalar(Value);

#[derive(Debug, Clone, Copy, PartialEq)]
enum Value {
    Integer(i128),
    Float(f64),
}

/// Calls a macro with every type that a [`Scalar`] can be made of.
macro_rules! with_scalar_types {
    ($apply:ident) => {
        $apply!(bool, u8, u16, u32, u64, usize, i8, i16, i32, i64, isize, f32, f64);
        $apply!(
            scull_phi::Bool,
            scull_phi::f16,
            scull_phi::bf16,
            scull_phi::F8E4M3,
            scull_phi::F8E5M2
        );
    };
}
pub(crate) use with_scalar_types;

macro_rules! scalars {
    ($($($type:ty),* => $make:expr;)*) => {$($(
        impl From<$type> for Scalar {
            #[inline]
            fn from(value: $type) -> Self {
                Self($make(value))
            }
        }
    )*)*};
}

scalars! {
    bool, u8, u16, u32, u64, i8, i16, i32, i64 => |value| Value::Integer(i128::from(value));
    usize, isize => |value| Value::Integer(value as i128);
    Bool => |value| Value::Integer(bool::from(value).into());
    f16, bf16, f32 => |value| Value::Float(f64::from(value));
    f64 => Value::Float;
    F8E4M3, F8E5M2 => |value| Value::Float(f32::from(value).into());
}

impl Scalar {
    /// Its bits as an element of `dtype`, in the low bytes.
    pub(crate) fn bits_as(self, op: &'static str, dtype: DType) -> Result<u64> {
        let (own, bytes) = match self.0 {
            Value::Float(value) => (DType::F64, value.to_le_bytes()),
            Value::Integer(value @ ..0) => (DType::I64, (value as i64).to_le_bytes()),
            Value::Integer(value) => (DType::U64, (value as u64).to_le_bytes()),
        };
        let mut bits = [0; size_of::<u64>()];
        own.cast_bytes(&bytes, dtype, &mut bits[..dtype.size()])?;
        if !dtype.is_float() && !self.equals(dtype, &bits[..dtype.size()])? {
            let reason = format_args!("{dtype} cannot hold the scalar {}", self.0);
            return Err(Error::invalid_argument(op, reason));
        }
        Ok(u64::from_le_bytes(bits))
    }

    /// Whether an element of an integer type, or a truth value, is this number.
    fn equals(self, dtype: DType, element: &[u8]) -> Result<bool> {
        let mut wide = [0; size_of::<i64>()];
        dtype.cast_bytes(element, DType::I64, &mut wide)?;
        let element = match dtype == DType::U64 {
            true => i128::from(u64::from_le_bytes(wide)),
            false => i128::from(i64::from_le_bytes(wide)),
        };
        Ok(match self.0 {
            Value::Integer(value) => value == element,
            Value::Float(value) => value.fract() == 0.0 && value as i128 == element,
        })
    }
}

impl std::fmt::Display for Value {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Integer(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{value:?}"),
        }
    }
}
