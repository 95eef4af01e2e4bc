//! Device work that names each buffer once.

use bytemuck::Pod;
use scull_memory::{Access, Buffer, Queue, Stream};
use scull_platform::{LaunchConfig, Place, Result, TypedKernel};

use crate::{DeviceContext, StridedView, StridedViewMut, TensorView, TensorViewMut};

const USUAL_ACCESSES: usize = 8;

/// Gathers the memory of one submission. [`DeviceContext::launch`] starts one.
///
/// Each method that takes a tensor records the access and returns the device address, to put in a
/// kernel's arguments. So the addresses and the accesses cannot drift apart.
///
/// ```no_run
/// # use scull_phi::*;
/// # use scull_platform::{LaunchConfig, TypedKernel};
/// # #[repr(C)]
/// # #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
/// # struct Args { x: u64, out: u64 }
/// # fn f(context: &DeviceContext, kernel: TypedKernel<Args>, x: TensorView, out: TensorViewMut) -> Result<()> {
/// let mut launch = context.launch("negate")?;
/// let args = Args { x: launch.read(x), out: launch.write(out) };
/// // SAFETY: the kernel reads `x` and fills `out`, which have 32 elements each.
/// unsafe { launch.run(kernel, LaunchConfig::new(1, 32), args) }
/// # }
/// ```
#[derive(Debug)]
#[must_use = "nothing runs until it is submitted"]
pub struct Launch<'a> {
    op: &'static str,
    place: &'a Place,
    stream: &'a Stream,
    accesses: Vec<Access<'a>>,
    scratch: Vec<Buffer<u8>>,
}

impl DeviceContext {
    /// Starts to gather device work for this context's stream. `op` names it in errors.
    ///
    /// # Errors
    /// [`Error::Unsupported`](crate::Error::Unsupported) on the CPU, which has no stream.
    #[inline]
    pub fn launch(&self, op: &'static str) -> Result<Launch<'_>> {
        let (place, stream) = (self.place(), self.require_stream(op)?);
        let accesses = Vec::with_capacity(USUAL_ACCESSES);
        Ok(Launch { op, place, stream, accesses, scratch: Vec::new() })
    }
}

impl<'a> Launch<'a> {
    /// The work reads the tensor. Returns its address.
    #[inline]
    pub fn read(&mut self, tensor: impl Into<TensorView<'a>>) -> u64 {
        self.access(Access::read(tensor.into().into_bytes()))
    }

    /// The work writes every byte of the tensor, and does not depend on what it held. Returns its
    /// address.
    #[inline]
    pub fn write(&mut self, tensor: impl Into<TensorViewMut<'a>>) -> u64 {
        self.access(Access::write(tensor.into().into_bytes()))
    }

    /// The work reads the tensor, and may change any part of it. Returns its address.
    #[inline]
    pub fn update(&mut self, tensor: impl Into<TensorViewMut<'a>>) -> u64 {
        self.access(Access::update(tensor.into().into_bytes()))
    }

    /// The work reads the view's elements. Returns the address of the first.
    #[inline]
    pub fn read_strided(&mut self, view: StridedView<'a>) -> u64 {
        // SAFETY: only the work gets the span, and whoever submits that vouches for it.
        self.access(Access::read(unsafe { view.into_span() }))
    }

    /// The work sets every element of the view, and nothing between them. Returns the address of
    /// the first.
    #[inline]
    pub fn write_strided(&mut self, view: StridedViewMut<'a>) -> u64 {
        // SAFETY: as for `read_strided`.
        self.access(unsafe { view.into_write_access() })
    }

    /// The work reads the view's elements and may change any, but nothing between them. Returns the
    /// address of the first.
    #[inline]
    pub fn update_strided(&mut self, view: StridedViewMut<'a>) -> u64 {
        // SAFETY: as for `read_strided`.
        self.access(Access::update(unsafe { view.into_span() }))
    }

    /// The same for a buffer or a part of one. Returns its address.
    #[inline]
    pub fn access(&mut self, access: Access<'a>) -> u64 {
        let address = access.address();
        self.accesses.push(access);
        address
    }

    /// The work reads every tensor of a list. Returns their addresses.
    #[inline]
    pub fn read_each(
        &mut self,
        tensors: &[TensorView<'a>],
    ) -> impl ExactSizeIterator<Item = u64> + Clone {
        let first = self.accesses.len();
        // With room for what follows, so that a long list is never moved.
        self.accesses.reserve(tensors.len() + 2 * USUAL_ACCESSES);
        self.accesses.extend(tensors.iter().map(|tensor| Access::read(tensor.into_bytes())));
        self.accesses[first..].iter().map(Access::address)
    }

    /// The address of device memory for `len` elements that only this work uses, or 0 for none.
    /// It starts with any contents, and goes back to the cache when the work is done.
    #[inline]
    pub fn scratch<T: Pod>(&mut self, len: usize) -> Result<u64> {
        if len == 0 {
            return Ok(0);
        }
        let buffer = Buffer::<T>::empty_for(self.place, len, self.stream)?.into_bytes();
        let address = buffer.view().address();
        self.scratch.push(buffer);
        Ok(address)
    }

    /// The stream that the work will go on.
    #[inline]
    pub fn stream(&self) -> &'a Stream {
        self.stream
    }

    /// Submits work that may be several kernels, or needs a [fault sink](Queue::fault_sink).
    ///
    /// # Safety
    /// That of [`Stream::submit`], with the accesses and the scratch memory of this launch.
    #[inline]
    pub unsafe fn submit<R>(self, work: impl FnOnce(&mut Queue<'_>) -> Result<R>) -> Result<R> {
        let Self { op, stream, mut scratch, accesses, .. } = self;
        let mut accesses: Vec<Access<'_>> = accesses;
        accesses.extend(scratch.iter_mut().map(|buffer| Access::write(buffer.view_mut())));
        // SAFETY: the caller vouches for the work, and nothing reads the scratch after it.
        unsafe { stream.submit(op, &accesses, work) }
    }

    /// Submits one kernel.
    ///
    /// # Safety
    /// That of [`submit`](Self::submit) and of [`Queue::launch`].
    #[inline]
    pub unsafe fn run<A: Pod + Send + Sync>(
        self,
        kernel: TypedKernel<A>,
        config: LaunchConfig,
        arguments: A,
    ) -> Result<()> {
        // SAFETY: the caller vouches for both.
        unsafe { self.submit(|queue| queue.launch_typed(kernel, config, arguments)) }
    }
}
