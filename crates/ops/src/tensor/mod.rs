//! The public copies, casts and arithmetic, which take strided tensors.

pub(crate) mod arithmetic;
pub(crate) mod copy;
mod operand;

pub use operand::Operand;
