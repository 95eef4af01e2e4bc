//! `take_along_axis`, `put_along_axis` and their gradients.

use anyhow::{Context, Result, bail};
use scull_ops::{
    PutAlongAxisCall, Reduction, put_along_axis, put_along_axis_grad, put_along_axis_in_place,
    take_along_axis, take_along_axis_grad,
};
use scull_phi::{DenseTensor, DeviceContext};

use super::{Cause, Op, cause};
use crate::case::Case;
use crate::elements::index_values;

/// An op whose `$run` gives each output with its role.
macro_rules! op {
    ($name:literal, $run:ident) => {
        Op {
            name: $name,
            check: |context, case| {
                $run(context, case)?.iter().try_for_each(|(role, got)| case.compare(role, got))
            },
            call: |context, case| $run(context, case).map(drop),
            causes,
        }
    };
}

pub(super) const OPS: [Op; 4] = [
    op!("take_along_axis", take),
    op!("take_along_axis_grad", take_grad),
    op!("put_along_axis", put),
    op!("put_along_axis_grad", put_grad),
];

type Outputs = Vec<(&'static str, DenseTensor)>;

fn take(context: &DeviceContext, case: &Case) -> Result<Outputs> {
    let (x, index) = (case.input(context, "x")?, case.input(context, "index")?);
    Ok(vec![("out", take_along_axis(context, &x, &index, case.attr("axis")?)?)])
}

fn take_grad(context: &DeviceContext, case: &Case) -> Result<Outputs> {
    let (index, out_grad) = (case.input(context, "index")?, case.input(context, "out_grad")?);
    Ok(vec![(
        "x_grad",
        take_along_axis_grad(context, &case.shape("x")?, &index, &out_grad, case.attr("axis")?)?,
    )])
}

fn reduction(case: &Case) -> Result<Reduction> {
    let reduction = match case.attr("reduce")? {
        "assign" => Reduction::ASSIGN,
        "add" => Reduction::SUM,
        "mean" => Reduction::MEAN,
        "amax" => Reduction::MAX,
        "amin" => Reduction::MIN,
        other => bail!("unknown reduction {other:?}"),
    };
    Ok(reduction.with_x_included(case.attr("include_self")?))
}

fn put(context: &DeviceContext, case: &Case) -> Result<Outputs> {
    let [x, index, values] = ["x", "index", "values"].map(|role| case.input(context, role));
    let (mut x, index, values, axis) = (x?, index?, values?, case.attr("axis")?);
    let out = put_along_axis(context, &x, &index, &values, axis, reduction(case)?)?;
    put_along_axis_in_place(context, &mut x, &index, &values, axis, reduction(case)?)
        .context("in place")?;
    Ok(vec![("out", out), ("out", x)])
}

fn put_grad(context: &DeviceContext, case: &Case) -> Result<Outputs> {
    let [x, index, values, out] =
        ["x", "index", "values", "out"].map(|role| case.input(context, role));
    let (x, index, values, out, out_grad) =
        (x?, index?, values?, out?, case.input(context, "out_grad")?);
    let call = PutAlongAxisCall::new(&index, case.attr("axis")?, reduction(case)?)
        .with_tensors(&x, &values, &out);
    let grads = put_along_axis_grad(context, call, &out_grad)?;
    Ok(vec![("x_grad", grads.x_grad), ("values_grad", grads.updates_grad)])
}

fn causes(case: &Case) -> Result<Vec<Cause>> {
    let x = case.shape("x")?;
    let rows = x[x.axis(case.attr("axis")?)?] as i64;
    let values = index_values(case.tensor("index")?)?.unwrap_or_default();
    Ok(values
        .iter()
        .filter(|value| !(-rows..rows).contains(value))
        .map(|value| cause("index", value))
        .collect())
}
