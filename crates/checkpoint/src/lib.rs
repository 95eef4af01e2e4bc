//! Reads safetensors files and compares tensors, for the quickstart and the conformance runner.

mod compare;
mod foreign;
mod read;

pub use compare::ensure_same;
pub use read::Checkpoint;
