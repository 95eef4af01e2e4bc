//! The scatter and gather family, but for `scatter_grad`.

mod bad_index;
mod call;
mod case;
mod check;
mod derivative;
mod examples;
mod graphs;
mod large;
mod op;
mod oracle;
mod plans;
mod reductions;
mod refusals;
mod short_forms;
mod sparse;
mod sweeps;
