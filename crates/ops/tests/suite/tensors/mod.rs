//! Copies, casts and arithmetic on strided tensors.

mod arithmetic;
mod copies;
mod graphs;
pub mod refusals;
mod transfers;
