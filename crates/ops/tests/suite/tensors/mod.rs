//! Copies, casts and arithmetic on strided tensors.

mod arithmetic;
mod copies;
mod graphs;
mod large;
pub mod refusals;
mod transfers;
