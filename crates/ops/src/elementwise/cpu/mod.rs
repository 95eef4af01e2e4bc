//! Element-wise ops on the CPU.
//!
//! A view's gaps may be in use on another thread, so nothing here borrows more than a run of
//! elements that are all its own.

mod arithmetic;
mod blocks;
mod map;
mod patch;
mod search;

use scull_memory::{Access, run_raw_host_kernel};
use scull_phi::{DeviceContext, Error, KernelBackend, Result};
use smallvec::SmallVec;

use super::job::ZeroSearch;
use super::pick::Pick;
use super::{MapArgs, fallback};

/// Evaluates `$body` with `$word` as the unsigned integer of `$size` bytes.
macro_rules! by_word {
    ($size:expr, $word:ident => $body:expr) => {
        by_word!($size, $word => $body; 1 u8, 2 u16, 4 u32, 8 u64)
    };
    ($size:expr, $word:ident => $body:expr; $($bytes:literal $type:ty),*) => {
        match $size {
            $($bytes => {
                type $word = $type;
                $body
            })*
            size => unreachable!("no element type has {size} bytes"),
        }
    };
}
use by_word;

pub(super) fn kernel(context: &DeviceContext, args: MapArgs<'_>) -> Result<()> {
    if context.kernel_backend() != KernelBackend::Cpu {
        return fallback::run_on_copies(context, args);
    }
    let (jobs, pick, search) = (args.jobs()?, Pick::of(&args)?, ZeroSearch::of(&args));
    let (op, keeps_output) = (args.op, args.needs_contents());
    let body = move || {
        // SAFETY: these have the addresses and the axes of the views, which the accesses hold.
        unsafe {
            let zero = search.and_then(|search| search::first_zero(&search));
            if zero.is_none() || !keeps_output {
                jobs.iter().for_each(|job| map::run(job));
            }
            pick.map_or(Ok(()), |pick| search::pick(op, &pick))?;
            zero.map_or(Ok(()), |position| Err(Error::DivisionByZero { op, position }))
        }
    };
    // SAFETY: the body touches only the views' elements, and sets all those of an output whose
    // contents do not matter.
    unsafe {
        let reads = args.source.tensors().map(|tensor| Access::read(tensor.into_span()));
        let out = match keeps_output {
            true => Access::update(args.out.into_span()),
            false => args.out.into_write_access(),
        };
        let accesses: SmallVec<[_; 3]> = reads.chain([out]).collect();
        run_raw_host_kernel(op, context.stream(), &accesses, body)
    }
}
