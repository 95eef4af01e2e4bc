//! The table of the ops that Scull has. Cases of any other op are skipped.

mod along;
mod average;
mod family;
mod model_average;
mod scatter;

use anyhow::Result;
use scull_phi::DeviceContext;

use crate::case::Case;

const OPS: &[Op] =
    &[average::AVERAGE_ACCUMULATES, model_average::MODEL_AVERAGE, scatter::SCATTER_GRAD];

pub(crate) struct Op {
    /// As in the reference files.
    name: &'static str,
    /// Runs a recorded case in every form of the op, and compares the outputs.
    pub(crate) check: fn(&DeviceContext, &Case) -> Result<()>,
    /// Makes a call that should be refused.
    pub(crate) call: fn(&DeviceContext, &Case) -> Result<()>,
    /// What is wrong with such a call, judged from its inputs and not from its label.
    pub(crate) causes: fn(&Case) -> Result<Vec<Cause>>,
}

/// The words that an error must hold to name one fault of a call.
pub(crate) type Cause = [String; 2];

fn cause(argument: &str, fault: impl ToString) -> Cause {
    [argument.to_owned(), fault.to_string()]
}

pub(crate) fn find(name: &str) -> Option<&'static Op> {
    OPS.iter().chain(&family::OPS).chain(&along::OPS).find(|op| op.name == name)
}
