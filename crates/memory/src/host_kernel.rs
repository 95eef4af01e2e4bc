//! Running a Rust function over buffers, wherever they are.

use scull_platform::backend::{AccessMode, Footprint, HostKernel, KernelBackend};
use scull_platform::{Cpu, Error, Result};
use smallvec::SmallVec;

use crate::copy::staging;
use crate::host::HostGuard;
use crate::{Access, Buffer, CopyFrom, Slice, SliceMut, Stream, StreamCopyFrom, host};

type List<T> = SmallVec<[T; 8]>;

/// Runs `body` over the memory in `accesses`. It gets the bytes of the reads as its first
/// argument and those of the writes and updates as its second, each in the order given.
///
/// - With no stream the memory must be the host's, and `body` runs at once.
/// - On a device that runs CPU kernels, such as the simulator's, it runs later, in stream order.
///   The stream then keeps its error, as it does for a GPU kernel.
/// - On any other device the buffers are copied to the host and back, which blocks.
///
/// An [`Access::write`] starts with what it held, or with zeros if nothing has written it. If
/// `body` runs at once and fails with anything but [`Error::BadIndex`], such an output stays
/// unwritten unless `body` has changed it.
///
/// A `body` that runs later does so inside some other call to the device. It must not use or own
/// a [`Stream`] or a device's [`Buffer`], or that call may deadlock.
pub fn run_host_kernel<'a>(
    op: &'static str,
    stream: Option<&Stream>,
    accesses: impl IntoIterator<Item = Access<'a>>,
    body: impl Fn(&[&[u8]], &mut [&mut [u8]]) -> Result<()> + Send + Sync + 'static,
) -> Result<()> {
    run(op, stream, accesses, Writes::MayLeaveBytes, body)
}

/// [`run_host_kernel`] for a `body` that fills its outputs, which saves a pass over each.
///
/// Take any scratch memory before this call, so that `body` cannot fail for lack of it.
///
/// # Safety
/// An [`Access::write`] may start with the bytes of a buffer that was dropped. `body` reads none of
/// them, and sets every one, whatever it returns.
pub unsafe fn run_filling_host_kernel<'a>(
    op: &'static str,
    stream: Option<&Stream>,
    accesses: impl IntoIterator<Item = Access<'a>>,
    body: impl Fn(&[&[u8]], &mut [&mut [u8]]) -> Result<()> + Send + Sync + 'static,
) -> Result<()> {
    run(op, stream, accesses, Writes::Fill, body)
}

/// [`run_filling_host_kernel`] for a `body` that uses only some bytes of its accesses, such as those
/// of a strided tensor. It reaches them by their [addresses](Access::address).
///
/// # Errors
/// [`Error::Unsupported`] on a device that does not run CPU kernels, since to copy the ranges back
/// would touch the other bytes.
///
/// # Safety
/// `body` touches only bytes that the accesses may use, each in its mode. It sets every byte of an
/// [`Access::write`], whatever it returns, and reads none before it has.
pub unsafe fn run_raw_host_kernel(
    op: &'static str,
    stream: Option<&Stream>,
    accesses: &[Access<'_>],
    body: impl Fn() -> Result<()> + Send + Sync + 'static,
) -> Result<()> {
    let Some(stream) = stream else {
        let _guards = acquire_all(op, accesses)?;
        let outcome = body();
        let filled = accesses.iter().filter(|access| access.fills_allocation());
        filled.filter_map(Access::allocation).for_each(|allocation| allocation.set_written());
        return outcome;
    };
    if stream.device().backend().kernel_backend() != KernelBackend::Cpu {
        return Err(Error::unsupported(
            op,
            format_args!("{} runs no CPU kernels", stream.device()),
        ));
    }
    // SAFETY: the caller vouches for the body.
    unsafe { submit(op, stream, accesses, body) }
}

/// What a body does with each [`Access::write`].
#[derive(Clone, Copy, PartialEq, Eq)]
enum Writes {
    Fill,
    MayLeaveBytes,
}

fn run<'a>(
    op: &'static str,
    stream: Option<&Stream>,
    accesses: impl IntoIterator<Item = Access<'a>>,
    writes: Writes,
    body: impl Fn(&[&[u8]], &mut [&mut [u8]]) -> Result<()> + Send + Sync + 'static,
) -> Result<()> {
    let accesses: List<Access<'a>> = accesses.into_iter().collect();
    match stream {
        None => run_now(op, &accesses, writes, &body)?,
        Some(stream) if stream.device().backend().kernel_backend() == KernelBackend::Cpu => {
            run_later(op, stream, &accesses, writes, body)
        }
        Some(stream) => run_on_copies(op, stream, &accesses, writes, &body),
    }
}

type Body<'f> = &'f dyn Fn(&[&[u8]], &mut [&mut [u8]]) -> Result<()>;

/// A range as the host addresses it.
#[derive(Clone, Copy)]
struct Operand {
    address: u64,
    bytes: usize,
    is_output: bool,
    /// It holds the bytes of the memory's last owner, which the body must not see.
    is_cleared: bool,
}

fn operands(accesses: &[Access<'_>], writes: Writes) -> List<Operand> {
    let operand = |access: &Access<'_>| Operand {
        address: access.address(),
        bytes: access.region.bytes,
        is_output: access.writes(),
        is_cleared: writes == Writes::MayLeaveBytes
            && access.mode == AccessMode::Write
            && !access.region.is_written(),
    };
    accesses.iter().map(operand).collect()
}

/// # Safety
/// The operands are live host memory. Nothing else writes them, or reads an output, meanwhile.
unsafe fn call(operands: &[Operand], body: Body<'_>) -> Result<()> {
    let (mut inputs, mut outputs) = (List::new(), List::new());
    for &Operand { address, bytes, is_output, is_cleared } in operands {
        // SAFETY: the caller vouches for the memory. Each output came from an exclusive borrow.
        unsafe {
            if is_cleared {
                (address as *mut u8).write_bytes(0, bytes);
            }
            if is_output {
                outputs.push(std::slice::from_raw_parts_mut(address as *mut u8, bytes));
            } else {
                inputs.push(std::slice::from_raw_parts(address as *const u8, bytes));
            }
        }
    }
    body(&inputs, &mut outputs)
}

fn acquire_all<'a>(op: &'static str, accesses: &[Access<'a>]) -> Result<List<HostGuard<'a>>> {
    let acquire = |access: &Access<'a>| {
        let guard = host::acquire(op, access.region, access.mode)?;
        if access.mode != AccessMode::Write {
            guard.report()?;
        }
        Ok(guard)
    };
    accesses.iter().map(acquire).collect()
}

/// The outer error means that `body` did not run.
fn run_now(
    op: &'static str,
    accesses: &[Access<'_>],
    writes: Writes,
    body: Body<'_>,
) -> Result<Result<()>> {
    let _guards = acquire_all(op, accesses)?;
    let operands = operands(accesses, writes);
    // SAFETY: the accesses hold the borrows, and the guards keep devices away.
    let outcome = unsafe { call(&operands, body) };
    let gave_up = !matches!(outcome, Ok(()) | Err(Error::BadIndex { .. }));
    let is_untouched = |&Operand { address, bytes, is_cleared, .. }: &Operand| {
        // SAFETY: as for the call.
        let bytes = unsafe { std::slice::from_raw_parts(address as *const u8, bytes) };
        is_cleared && bytes.iter().all(|&byte| byte == 0)
    };
    for (access, operand) in accesses.iter().zip(&operands) {
        if access.fills_allocation() && !(gave_up && is_untouched(operand)) {
            access.allocation().inspect(|allocation| allocation.set_written());
        }
    }
    Ok(outcome)
}

fn run_later(
    op: &'static str,
    stream: &Stream,
    accesses: &[Access<'_>],
    writes: Writes,
    body: impl Fn(&[&[u8]], &mut [&mut [u8]]) -> Result<()> + Send + Sync + 'static,
) -> Result<()> {
    let operands = operands(accesses, writes);
    // SAFETY: the body can reach only the accesses, each in its mode, and runs in stream order.
    unsafe { submit(op, stream, accesses, move || call(&operands, &body)) }
}

/// # Safety
/// The device runs CPU kernels, and `body` keeps to the accesses as [`Stream::submit`] asks.
unsafe fn submit(
    op: &'static str,
    stream: &Stream,
    accesses: &[Access<'_>],
    body: impl Fn() -> Result<()> + Send + Sync + 'static,
) -> Result<()> {
    let footprint = accesses.iter().filter(|access| access.region.bytes > 0).filter_map(|access| {
        Some(Footprint::new(access.region.pointer()?, access.region.bytes, access.mode))
    });
    // SAFETY: the caller vouches for the body, and the backend runs it in stream order on
    // memory that the host can address.
    unsafe {
        stream.submit(op, accesses, |queue| {
            let sink = queue.fault_sink()?;
            queue.launch_host(HostKernel::new(op, footprint, move || {
                if let Err(error) = body() {
                    sink.report(error);
                }
            }))
        })
    }
}

fn run_on_copies(
    op: &'static str,
    stream: &Stream,
    accesses: &[Access<'_>],
    writes: Writes,
    body: Body<'_>,
) -> Result<()> {
    stream.live(op)?;
    let mut copies = Vec::with_capacity(accesses.len());
    for access in accesses {
        access.check_reachable(op, stream.device())?;
        access.region.check_written(op, access.mode)?;
        let mut copy = Buffer::<u8, Cpu>::empty(&Cpu, access.region.bytes)?;
        let is_kept = writes == Writes::MayLeaveBytes && access.region.is_written();
        if access.mode != AccessMode::Write || is_kept {
            transfer(copy.view_mut().into_bytes(), Slice::new(access.region), stream)?;
        }
        copies.push(copy);
    }
    // Once one output has changed, the others must not fail for lack of memory.
    let is_uploaded = |access: &Access<'_>| {
        access.writes()
            && access.region.bytes > 0
            && access.region.place().device() == Some(stream.device())
    };
    let uploads = accesses.iter().filter(|access| is_uploaded(access));
    let largest = uploads.map(|access| access.region.bytes).max();
    let mut slots = staging::slots_for(stream, largest.unwrap_or(0))?;

    let on_host = copies
        .iter_mut()
        .zip(accesses)
        .map(|(copy, access)| Access::new(copy.view_mut().region, access.mode));
    let outcome = run_now(op, &on_host.collect::<List<_>>(), writes, body)?;
    for (copy, access) in copies.iter().zip(accesses) {
        if !access.writes() || !copy.view().is_written() {
            continue;
        }
        if is_uploaded(access) {
            staging::upload_through(access.region, &copy.read()?, stream, &mut slots)?;
        } else {
            transfer(SliceMut::new(access.region), copy.view().into_bytes(), stream)?;
        }
    }
    outcome
}

/// Pinned memory and a peer's have no copy to the host on this stream, so theirs blocks.
fn transfer(mut to: SliceMut<'_, u8>, from: Slice<'_, u8>, stream: &Stream) -> Result<()> {
    if to.place().device().or(from.place().device()) == Some(stream.device()) {
        to.copy_from_on(&from, stream)
    } else {
        to.copy_from(&from)
    }
}
