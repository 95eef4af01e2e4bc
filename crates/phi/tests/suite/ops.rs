//! Ops, defined as a downstream crate would define them.

use scull_memory::{Access, run_host_kernel};
use scull_phi::{
    DType, DenseTensor, DeviceContext, Error, KernelBackend, KernelKey, KernelTable, Layout, Op,
    Result, TensorViewMut,
};

pub const CPU_I32: KernelKey = KernelKey::new(KernelBackend::Cpu, DType::I32);

pub const BAD_INDEX: Error = Error::BadIndex { op: "reject", position: 0, value: 9, bound: 2 };

macro_rules! op_on_one_tensor {
    ($(#[$doc:meta])* $op:ident, $name:literal $(, $builtin:ident)?) => {
        $(#[$doc])*
        pub struct $op;

        impl Op for $op {
            const NAME: &'static str = $name;
            type Args<'a> = TensorViewMut<'a>;

            fn validate(context: &DeviceContext, x: &Self::Args<'_>) -> Result<(DType, Layout)> {
                context.check_place(Self::NAME, "x", x.place())?;
                Ok((x.dtype(), x.layout()))
            }

            $(fn add_builtin_kernels(table: &mut KernelTable<Self>) {
                table.insert(CPU_I32, $builtin);
            })?
        }
    };
}

op_on_one_tensor! {
    /// Comes with no kernel. Tests register [`mark_with`], to see which kernel ran.
    Mark, "mark"
}

op_on_one_tensor! {
    /// Comes with a CPU kernel for `i32`.
    Negate, "negate", negate
}

op_on_one_tensor! {
    /// Comes with a CPU kernel for `i32`, which always finds a bad index.
    Reject, "reject", reject
}

/// A kernel for any backend.
pub fn mark_with<const MARK: i32>(context: &DeviceContext, mut x: TensorViewMut<'_>) -> Result<()> {
    x.fill(context, MARK)
}

fn negate(context: &DeviceContext, x: TensorViewMut<'_>) -> Result<()> {
    run_host_kernel(Negate::NAME, context.stream(), [Access::update(x.into_bytes())], |_, out| {
        bytemuck::cast_slice_mut::<u8, i32>(out[0]).iter_mut().for_each(|x| *x = -*x);
        Ok(())
    })
}

fn reject(context: &DeviceContext, x: TensorViewMut<'_>) -> Result<()> {
    let accesses = [Access::update(x.into_bytes())];
    run_host_kernel(Reject::NAME, context.stream(), accesses, |_, _| Err(BAD_INDEX))
}

/// The key of the context's own `i32` kernels, for any layout.
pub fn own_key(context: &DeviceContext) -> KernelKey {
    KernelKey::new(context.kernel_backend(), DType::I32)
}

/// What the op makes of the scalar 100 with this layout.
pub fn outcome<O>(context: &DeviceContext, layout: Layout) -> Result<i32>
where
    O: for<'a> Op<Args<'a> = TensorViewMut<'a>>,
{
    let mut x = DenseTensor::full(context, &[], 100_i32)?.with_layout(layout);
    context.call::<O>(x.view_mut())?;
    Ok(x.to_vec()?[0])
}
