//! Element types.

use std::fmt;

use bytemuck::{Pod, Zeroable};

/// A truth value in one byte. Any byte but 0 is true, so unlike `bool` it can hold whatever a
/// device wrote.
#[repr(transparent)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct Bool(u8);

impl From<bool> for Bool {
    fn from(value: bool) -> Self {
        Self(value.into())
    }
}

impl From<Bool> for bool {
    fn from(value: Bool) -> Self {
        value.0 != 0
    }
}

impl PartialEq for Bool {
    fn eq(&self, other: &Self) -> bool {
        bool::from(*self) == bool::from(*other)
    }
}

impl Eq for Bool {}

impl fmt::Debug for Bool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        bool::from(*self).fmt(f)
    }
}

mod sealed {
    pub trait Sealed {}
}

/// A Rust type that a tensor can hold.
pub trait Element: sealed::Sealed + Pod + fmt::Debug + PartialEq + Send + Sync {
    /// Its run-time name.
    const DTYPE: DType;
}

macro_rules! element_types {
    ($($variant:ident, $type:ty, $name:literal;)*) => {
        /// The type of a tensor's elements.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("[`", stringify!($type), "`](type@", stringify!($type), ").")] $variant,)*
        }

        impl DType {
            /// Every element type.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The size of one element in bytes, which is also its alignment.
            #[inline]
            pub const fn size(self) -> usize {
                match self {
                    $(Self::$variant => size_of::<$type>(),)*
                }
            }

            /// Its name in Rust's spelling, such as `f32`.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// Prints the one element in `bytes`.
            pub(crate) fn debug_element(self, bytes: &[u8], f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self {
                    $(Self::$variant => fmt::Debug::fmt(&bytemuck::pod_read_unaligned::<$type>(bytes), f),)*
                }
            }
        }

        $(
            impl sealed::Sealed for $type {}
            impl Element for $type {
                const DTYPE: DType = DType::$variant;
            }
        )*
    };
}

element_types! {
    Bool, crate::Bool, "bool";
    U8, u8, "u8";
    U16, u16, "u16";
    U32, u32, "u32";
    U64, u64, "u64";
    I8, i8, "i8";
    I16, i16, "i16";
    I32, i32, "i32";
    I64, i64, "i64";
    F16, half::f16, "f16";
    BF16, half::bf16, "bf16";
    F32, f32, "f32";
    F64, f64, "f64";
}

impl DType {
    /// Whether it is one of the four floating-point types.
    #[inline]
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
