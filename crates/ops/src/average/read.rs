//! The op that turns one tensor's state into its average.

use scull_memory::Access;
use scull_phi::{
    DType, DeviceContext, KernelBackend, KernelKey, KernelTable, Layout, Op, Result, TensorView,
    TensorViewMut,
};

use super::segments::state_type;
use crate::check::Argument;

pub(super) const READ_NAME: &str = "read_average";

/// One tensor's state. While its weight is not above zero, it has no average.
#[derive(Clone, Copy)]
#[expect(clippy::large_enum_variant, reason = "one lives on the stack for one call")]
pub(crate) enum Reading<'a> {
    /// The weight is the total of the counters.
    Window { sums: [TensorView<'a>; 3], counters: [TensorView<'a>; 2] },
    /// The weight is one minus the product.
    Decayed { sum: TensorView<'a>, decay_product: TensorView<'a> },
}

impl<'a> Reading<'a> {
    /// The sums, and then what gives the weight.
    fn tensors(&self) -> (&[TensorView<'a>], &[TensorView<'a>]) {
        match self {
            Self::Window { sums, counters } => (sums, counters),
            Self::Decayed { sum, decay_product } => {
                (std::slice::from_ref(sum), std::slice::from_ref(decay_product))
            }
        }
    }

    pub(super) fn is_decayed(&self) -> bool {
        matches!(self, Self::Decayed { .. })
    }

    pub(super) fn reads(&self) -> impl Iterator<Item = Access<'a>> {
        let (sums, weights) = self.tensors();
        sums.iter().chain(weights).map(|tensor| Access::read(tensor.into_bytes()))
    }
}

pub(super) struct ReadAverage;

pub(super) struct ReadAverageArgs<'a> {
    pub(super) reading: Reading<'a>,
    /// The first sum is the answer itself.
    pub(super) is_copied: bool,
    pub(super) out: TensorViewMut<'a>,
}

impl Op for ReadAverage {
    const NAME: &'static str = READ_NAME;
    type Args<'a> = ReadAverageArgs<'a>;

    /// The sums may be in pinned memory, which `submit` checks.
    fn validate(context: &DeviceContext, args: &Self::Args<'_>) -> Result<(DType, Layout)> {
        let ((sums, weights), out) = (args.reading.tensors(), args.out.view());
        let weight_type = if args.reading.is_decayed() { DType::F64 } else { DType::I64 };
        for weight in weights {
            Argument::on(context, READ_NAME, "the state", weight)?
                .has_dtype(weight_type)?
                .has_len(1)?;
        }
        let argument = Argument::on(context, READ_NAME, "the output", &out)?;
        let sum_type = if args.is_copied { out.dtype() } else { state_type(out.dtype()) };
        for sum in sums {
            argument.has_shape(sum.shape())?;
            if sum.dtype() != sum_type {
                return Err(argument.wrong_dtype(sum.dtype()));
            }
        }
        // One kernel takes every type.
        Ok((DType::F32, Layout::default()))
    }

    fn add_builtin_kernels(table: &mut KernelTable<Self>) {
        table.insert(KernelKey::new(KernelBackend::Cpu, DType::F32), super::cpu::read_kernel);
        #[cfg(feature = "cuda")]
        table.insert(KernelKey::new(KernelBackend::Cuda, DType::F32), super::cuda::read_kernel);
    }
}
