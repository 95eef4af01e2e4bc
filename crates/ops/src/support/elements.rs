//! What the ops do with each element type.
//!
//! This table is the only place in the crate that lists [`DType`]s. A kernel matches on one of its
//! columns, which are closed enums, so a new type does not compile until it has a row here, and a
//! new kind of arithmetic until each kernel has an arm for it.

use scull_phi::{DType, Error, Result};

/// The type whose addition gives the same bits. A wrapping sum is the same with a sign or without.
#[derive(Clone, Copy)]
pub(crate) enum Summed {
    Bool,
    I8,
    I16,
    I32,
    I64,
    F16,
    BF16,
    F32,
    F64,
}

/// A type that has a maximum and a minimum.
#[derive(Clone, Copy)]
pub(crate) enum Ordered {
    I32,
    I64,
    F16,
    BF16,
    F32,
    F64,
}

/// A type that has a mean, and gradients that are divided.
#[derive(Clone, Copy)]
pub(crate) enum Float {
    F16,
    BF16,
    F32,
    F64,
}

/// A type that has all four operations.
#[derive(Clone, Copy)]
pub(crate) enum Numeric {
    U8,
    U16,
    U32,
    U64,
    I8,
    I16,
    I32,
    I64,
    F16,
    BF16,
    F32,
    F64,
}

/// A type that an index can have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IndexType {
    I32,
    U32,
    I64,
}

impl IndexType {
    #[cfg(feature = "cuda")]
    pub(crate) fn size(self) -> usize {
        match self {
            Self::I32 | Self::U32 => size_of::<i32>(),
            Self::I64 => size_of::<i64>(),
        }
    }
}

/// The type of an index, or the error for one that is of no such type.
#[inline]
pub(crate) fn index_type(op: &'static str, dtype: DType) -> Result<IndexType> {
    let refuse = || Error::mismatch(op, "the element type of index", "i32, u32 or i64", dtype);
    ElementType::of(dtype).index.ok_or_else(refuse)
}

/// How a type's bits are read. With the size, that is all that a cast needs to know.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Encoding {
    Truth,
    Unsigned,
    Signed,
    Ieee,
    Brain,
    E4M3,
    E5M2,
}

/// One row of the table. `None` means that the ops refuse the type for that use.
pub(crate) struct ElementType {
    dtype: DType,
    pub(crate) encoding: Encoding,
    pub(crate) numeric: Option<Numeric>,
    pub(crate) summed: Option<Summed>,
    pub(crate) ordered: Option<Ordered>,
    pub(crate) float: Option<Float>,
    pub(crate) averaged: Option<Numeric>,
    pub(crate) index: Option<IndexType>,
    pub(crate) has_scatter_grad: bool,
}

macro_rules! cell {
    ($column:ident, -) => {
        None
    };
    ($column:ident, $variant:ident) => {
        Some($column::$variant)
    };
}

macro_rules! table {
    ($($dtype:ident: $encoding:ident $numeric:tt $summed:tt $ordered:tt $float:tt $averaged:tt $index:tt $grad:literal)*) => {
        const TABLE: [ElementType; DType::ALL.len()] = [$(ElementType {
            dtype: DType::$dtype,
            encoding: Encoding::$encoding,
            numeric: cell!(Numeric, $numeric),
            summed: cell!(Summed, $summed),
            ordered: cell!(Ordered, $ordered),
            float: cell!(Float, $float),
            averaged: cell!(Numeric, $averaged),
            index: cell!(IndexType, $index),
            has_scatter_grad: $grad,
        }),*];
        const _: () = { $(assert!(matches!(TABLE[DType::$dtype as usize].dtype, DType::$dtype));)* };
    };
}

table! {
//           encoding  numeric  summed  ordered  float  averaged  index  scatter_grad
    Bool:    Truth     -        Bool    -        -      -         -      false
    U8:      Unsigned  U8       I8      -        -      U8        -      false
    U16:     Unsigned  U16      I16     -        -      U16       -      false
    U32:     Unsigned  U32      I32     -        -      U32       U32    false
    U64:     Unsigned  U64      I64     -        -      U64       -      false
    I8:      Signed    I8       I8      -        -      I8        -      false
    I16:     Signed    I16      I16     -        -      I16       -      false
    I32:     Signed    I32      I32     I32      -      I32       I32    true
    I64:     Signed    I64      I64     I64      -      I64       I64    true
    F16:     Ieee      F16      F16     F16      F16    F16       -      true
    BF16:    Brain     BF16     BF16    BF16     BF16   BF16      -      true
    F32:     Ieee      F32      F32     F32      F32    F32       -      true
    F64:     Ieee      F64      F64     F64      F64    F64       -      true
    F8E4M3:  E4M3      -        -       -        -      -         -      false
    F8E5M2:  E5M2      -        -       -        -      -         -      false
}

impl ElementType {
    #[inline]
    pub(crate) fn of(dtype: DType) -> &'static Self {
        &TABLE[dtype as usize]
    }

    /// The type that this one is computed in.
    pub(crate) fn wide(&self) -> DType {
        match self.float {
            Some(Float::F16 | Float::BF16) => DType::F32,
            Some(Float::F32 | Float::F64) | None => self.dtype,
        }
    }

    /// The types whose rows pass `test`.
    pub(crate) fn all(test: impl Fn(&Self) -> bool) -> impl Iterator<Item = DType> {
        TABLE.iter().filter(move |row| test(row)).map(|row| row.dtype)
    }
}
