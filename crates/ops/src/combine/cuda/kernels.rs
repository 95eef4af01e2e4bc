//! Which kernels of `kernels/combine/combine.cu` serve an element type.

use pastey::paste;
use scull_platform::TypedKernel;

use crate::combine::Arithmetic;
use crate::support::bindings::buckets::Buckets;
use crate::support::bindings::combine::{self as named, Combine};
use crate::support::bindings::epilogue::{Sparse, Table};
use crate::support::bindings::groups::OwnGroups;
use crate::support::bindings::loader::{Carried, Rows, Totals};
use crate::support::bindings::segments::{Distinct, Runs, Scan, ShortSegments, Winners};
use crate::support::cuda::Unit;
use crate::support::elements::{Ordered, Summed};

pub(super) type Kernel<Segments, Loader, Epilogue> =
    TypedKernel<Combine<Segments, Loader, Epilogue>>;

/// The kernels that read the values of a sorted index.
#[derive(Clone, Copy)]
pub(super) struct FirstLevel<Loader, Epilogue> {
    pub(super) short: Kernel<ShortSegments, Loader, Epilogue>,
    /// An overwrite needs only each segment's last position, and so has none.
    pub(super) runs: Option<Kernel<Runs, Loader, Epilogue>>,
}

/// The kernels for a sorted index and one epilogue.
pub(super) struct SortedKernels<Epilogue> {
    pub(super) elements: FirstLevel<Rows, Epilogue>,
    pub(super) vectors: Option<FirstLevel<Rows, Epilogue>>,
    pub(super) carried: Option<FirstLevel<Carried, Epilogue>>,
    pub(super) totals: Option<Kernel<Runs, Totals, Epilogue>>,
}

/// The kernels that need no sorted index.
pub(super) struct UnsortedKernels {
    pub(super) buckets: Kernel<Buckets, Rows, Table>,
    pub(super) distinct: Kernel<Distinct, Rows, Table>,
    pub(super) winners: Option<Kernel<Winners, Rows, Table>>,
}

/// The kernels for one fold and one type. A thread takes one element, or else one vector.
pub(super) struct Kernels {
    /// The size of the element that they see.
    pub(super) element_bytes: usize,
    /// The size of the type that they add in.
    pub(super) total_bytes: usize,
    pub(super) scan: Kernel<Scan, Rows, Table>,
    pub(super) groups: Kernel<OwnGroups, Rows, Table>,
    pub(super) elements: UnsortedKernels,
    pub(super) vectors: Option<UnsortedKernels>,
    pub(super) table: SortedKernels<Table>,
    pub(super) sparse: Option<SortedKernels<Sparse>>,
}

/// `Some` of the value if the kernels of this fold and type include that kind.
macro_rules! if_built {
    (runs of LAST, $value:expr) => {
        None
    };
    (winners of SUM, $value:expr) => {
        None
    };
    (winners of EXTREME, $value:expr) => {
        None
    };
    (sparse of EXTREME, $value:expr) => {
        None
    };
    (sparse of LAST, $value:expr) => {
        None
    };
    (vectors of elements, $value:expr) => {
        None
    };
    (carried of elements, $value:expr) => {
        None
    };
    (carried of vectors, $value:expr) => {
        None
    };
    ($kind:ident of $any:ident, $value:expr) => {
        Some($value)
    };
}

macro_rules! first_level {
    ($fold:ident $type:ident $loader:ident $epilogue:ident) => {
        paste!(FirstLevel {
            short: named::[<COMBINE_ $fold _ $type _ $loader _SHORT_ $epilogue>],
            runs: if_built!(runs of $fold, named::[<COMBINE_ $fold _ $type _ $loader _RUNS_ $epilogue>]),
        })
    };
}

macro_rules! sorted {
    ($fold:ident $type:ident $set:ident $epilogue:ident) => {
        paste!(SortedKernels {
            elements: first_level!($fold $type ROWS $epilogue),
            vectors: if_built!(vectors of $set, first_level!($fold $type VECTORS $epilogue)),
            carried: if_built!(carried of $set, first_level!($fold $type CARRIED $epilogue)),
            totals: if_built!(runs of $fold, named::[<COMBINE_ $fold _ $type _TOTALS_RUNS_ $epilogue>]),
        })
    };
}

macro_rules! unsorted {
    ($fold:ident $type:ident $loader:ident) => {
        paste!(UnsortedKernels {
            buckets: named::[<COMBINE_ $fold _ $type _ $loader _BUCKETS_TABLE>],
            distinct: named::[<COMBINE_ $fold _ $type _ $loader _DISTINCT_TABLE>],
            winners: if_built!(winners of $fold, named::[<COMBINE_ $fold _ $type _ $loader _WINNERS_TABLE>]),
        })
    };
}

/// `$set` is `elements`, `vectors` or `words`, as in the `.cu` file.
macro_rules! kernels {
    ($fold:ident $type:ident $set:ident) => {{
        static KERNELS: Kernels = paste!(Kernels {
            element_bytes: named::[<COMBINE_ $fold _ $type _ELEMENT_BYTES>] as usize,
            total_bytes: named::[<COMBINE_ $fold _ $type _TOTAL_BYTES>] as usize,
            scan: named::[<COMBINE_ $fold _ $type _ROWS_SCAN_TABLE>],
            groups: named::[<COMBINE_ $fold _ $type _ROWS_GROUPS_TABLE>],
            elements: unsorted!($fold $type ROWS),
            vectors: if_built!(vectors of $set, unsorted!($fold $type VECTORS)),
            table: sorted!($fold $type $set TABLE),
            sparse: if_built!(sparse of $fold, sorted!($fold $type $set SPARSE)),
        });
        &KERNELS
    }};
}

impl Kernels {
    pub(super) fn of(arithmetic: Arithmetic, unit: Unit) -> &'static Self {
        match arithmetic {
            Arithmetic::Sum(summed) => match summed {
                Summed::Bool => kernels!(SUM BOOL elements),
                Summed::I8 => kernels!(SUM U8 elements),
                Summed::I16 => kernels!(SUM U16 elements),
                Summed::I32 => kernels!(SUM I32 words),
                Summed::I64 => kernels!(SUM I64 elements),
                Summed::F16 => kernels!(SUM F16 vectors),
                Summed::BF16 => kernels!(SUM BF16 vectors),
                Summed::F32 => kernels!(SUM F32 words),
                Summed::F64 => kernels!(SUM F64 vectors),
            },
            Arithmetic::Max(ordered) | Arithmetic::Min(ordered) => match ordered {
                Ordered::I32 => kernels!(EXTREME I32 words),
                Ordered::I64 => kernels!(EXTREME I64 elements),
                Ordered::F16 => kernels!(EXTREME F16 vectors),
                Ordered::BF16 => kernels!(EXTREME BF16 vectors),
                Ordered::F32 => kernels!(EXTREME F32 words),
                Ordered::F64 => kernels!(EXTREME F64 elements),
            },
            // An overwrite only moves bits, so it sees rows as the widest integers that fit.
            Arithmetic::Last => match unit {
                Unit::U8 => kernels!(LAST U8 elements),
                Unit::U16 => kernels!(LAST U16 elements),
                Unit::U32 | Unit::Vector => kernels!(LAST I32 words),
                Unit::U64 => kernels!(LAST I64 elements),
            },
        }
    }
}
