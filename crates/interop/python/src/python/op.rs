//! One of PyTorch's ops, from Python's arguments to its result.

use std::ffi::CString;

use pyo3::exceptions::PyUserWarning;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt, PyList, PyTuple};
use scull_ops::Reduction;
use scull_phi::DeviceContext;

use super::errors::{at_site, without_panic};
use super::exchange::Torch;
use super::launch::in_context;
use super::lending::Object;
use crate::aten::{Call, Number, Refusal, Source, reduction_named};

const ONE: Number = Number::Integer(1);

/// Each method takes the arguments of the aten op of its name, in any of its forms.
#[pyclass(frozen, module = "scull._native")]
pub(super) struct Op {
    number: u8,
    is_in_place: bool,
}

#[pymethods]
impl Op {
    /// `number` stands for the op in a `BadIndex`.
    #[new]
    fn new(py: Python<'_>, number: u8, is_in_place: bool) -> PyResult<Self> {
        Torch::get(py).map(|_| Self { number, is_in_place })
    }

    #[pyo3(signature = (x, dim, index, /, *, out = None))]
    fn index_select<'py>(
        &self,
        x: &Object<'py>,
        dim: i64,
        index: &Object<'py>,
        out: Option<&Object<'py>>,
    ) -> PyResult<Object<'py>> {
        self.run(x, out, |torch| Ok(Call::index_select(torch.read(x)?, dim, torch.read(index)?)?))
    }

    #[pyo3(signature = (x, dim, index, /, *, sparse_grad = false, out = None))]
    fn gather<'py>(
        &self,
        x: &Object<'py>,
        dim: i64,
        index: &Object<'py>,
        sparse_grad: bool,
        out: Option<&Object<'py>>,
    ) -> PyResult<Object<'py>> {
        // Only autograd reads it.
        _ = sparse_grad;
        self.run(x, out, |torch| Ok(Call::gather(torch.read(x)?, dim, torch.read(index)?)?))
    }

    #[pyo3(signature = (x, dim, index, source, /, *, alpha = None, out = None))]
    fn index_add<'py>(
        &self,
        x: &Object<'py>,
        dim: i64,
        index: &Object<'py>,
        source: &Object<'py>,
        alpha: Option<&Object<'py>>,
        out: Option<&Object<'py>>,
    ) -> PyResult<Object<'py>> {
        self.run(x, out, |torch| {
            let (x, index, source) = (torch.read(x)?, torch.read(index)?, torch.read(source)?);
            Ok(Call::index_reduce(
                x,
                dim,
                index,
                source,
                Reduction::SUM,
                alpha.map_or(Ok(ONE), number)?,
            )?)
        })
    }

    #[pyo3(signature = (x, dim, index, source, /, *, out = None))]
    fn index_copy<'py>(
        &self,
        x: &Object<'py>,
        dim: i64,
        index: &Object<'py>,
        source: &Object<'py>,
        out: Option<&Object<'py>>,
    ) -> PyResult<Object<'py>> {
        self.run(x, out, |torch| {
            Ok(Call::index_copy(torch.read(x)?, dim, torch.read(index)?, torch.read(source)?)?)
        })
    }

    #[pyo3(signature = (x, dim, index, source, reduce, /, *, include_self = true, out = None))]
    #[expect(clippy::too_many_arguments, reason = "it is PyTorch's signature")]
    fn index_reduce<'py>(
        &self,
        x: &Object<'py>,
        dim: i64,
        index: &Object<'py>,
        source: &Object<'py>,
        reduce: &str,
        include_self: bool,
        out: Option<&Object<'py>>,
    ) -> PyResult<Object<'py>> {
        self.run(x, out, |torch| {
            let reduction = reduction_named(reduce, &["prod", "mean", "amax", "amin"])?;
            let (x, index, source) = (torch.read(x)?, torch.read(index)?, torch.read(source)?);
            Ok(Call::index_reduce(
                x,
                dim,
                index,
                source,
                reduction.with_x_included(include_self),
                ONE,
            )?)
        })
    }

    #[pyo3(signature = (x, dim, index, source, /, *, reduce = None, out = None))]
    fn scatter<'py>(
        &self,
        x: &Object<'py>,
        dim: i64,
        index: &Object<'py>,
        source: &Object<'py>,
        reduce: Option<&str>,
        out: Option<&Object<'py>>,
    ) -> PyResult<Object<'py>> {
        let reduction = reduce
            .map_or(Ok(Reduction::ASSIGN), |name| reduction_named(name, &["add", "multiply"]))?;
        self.send_elements([x, index, source], dim, reduction, out)
    }

    #[pyo3(signature = (x, dim, index, source, /, *, out = None))]
    fn scatter_add<'py>(
        &self,
        x: &Object<'py>,
        dim: i64,
        index: &Object<'py>,
        source: &Object<'py>,
        out: Option<&Object<'py>>,
    ) -> PyResult<Object<'py>> {
        self.send_elements([x, index, source], dim, Reduction::SUM, out)
    }

    #[pyo3(signature = (x, dim, index, source, reduce, /, *, include_self = true, out = None))]
    #[expect(clippy::too_many_arguments, reason = "it is PyTorch's signature")]
    fn scatter_reduce<'py>(
        &self,
        x: &Object<'py>,
        dim: i64,
        index: &Object<'py>,
        source: &Object<'py>,
        reduce: &str,
        include_self: bool,
        out: Option<&Object<'py>>,
    ) -> PyResult<Object<'py>> {
        let reduction =
            reduction_named(reduce, &["sum", "prod", "mean", "amax", "amin", "max", "min"])?;
        self.send_elements([x, index, source], dim, reduction.with_x_included(include_self), out)
    }

    /// If Scull does not take the arguments as they are, `regular(x, indices, values)` gives others,
    /// and the `repeats` of `Call::index_put`.
    #[pyo3(signature = (regular, x, indices, values, accumulate = false, is_unchecked = false, /))]
    fn index_put<'py>(
        &self,
        regular: &Object<'py>,
        x: &Object<'py>,
        indices: Bound<'py, PyList>,
        values: Object<'py>,
        accumulate: bool,
        is_unchecked: bool,
    ) -> PyResult<Object<'py>> {
        // Scull checks every index.
        _ = is_unchecked;
        without_panic(|| {
            let (torch, mut arguments) = (Torch::get(x.py())?, (indices, values, 1));
            let call = read_put(torch, x, &arguments, accumulate).or_else(|_| {
                arguments = regular.call1((x, &arguments.0, &arguments.1))?.extract()?;
                read_put(torch, x, &arguments, accumulate)
            })?;
            self.launch(torch, &call, x.clone())
        })
    }

    #[pyo3(signature = (grad, index, rows, padding_idx, scale_grad_by_freq, /))]
    fn embedding_dense_backward<'py>(
        &self,
        grad: &Object<'py>,
        index: &Object<'py>,
        rows: i64,
        padding_idx: i64,
        scale_grad_by_freq: bool,
    ) -> PyResult<Object<'py>> {
        self.run(grad, None, |torch| {
            Ok(Call::embedding_grad(
                torch.read(grad)?,
                torch.read(index)?,
                rows,
                padding_idx,
                scale_grad_by_freq,
            )?)
        })
    }
}

impl Op {
    fn send_elements<'py>(
        &self,
        [x, index, source]: [&Object<'py>; 3],
        dim: i64,
        reduction: Reduction,
        out: Option<&Object<'py>>,
    ) -> PyResult<Object<'py>> {
        self.run(x, out, |torch| {
            let (x, index) = (torch.read(x)?, torch.read(index)?);
            let source = match torch.is_tensor(source) {
                true => Source::Tensor(torch.read(source)?),
                false => Source::Number(number(source)?),
            };
            Ok(Call::scatter(x, dim, index, source, reduction)?)
        })
    }

    /// Runs the call that `read` describes: on `x`, into `out`, or into a new tensor like `x`.
    #[inline]
    fn run<'py>(
        &self,
        x: &Object<'py>,
        out: Option<&Object<'py>>,
        read: impl Fn(&Torch) -> PyResult<Call>,
    ) -> PyResult<Object<'py>> {
        without_panic(|| {
            let torch = Torch::get(x.py())?;
            let mut call = read(torch)?;
            let result = match out {
                None if self.is_in_place => x.clone(),
                None => new_empty(x, call.result_shape())?,
                Some(out) => {
                    let given = torch.read(out)?;
                    call.check_output(&given)?;
                    if given.shape() != call.result_shape() {
                        resize(out, given.shape(), call.result_shape())?;
                        // An input moves with the output, if they share their storage.
                        call = read(torch)?;
                    }
                    out.clone()
                }
            };
            self.launch(torch, &call, result)
        })
    }

    fn launch<'py>(
        &self,
        torch: &Torch,
        call: &Call,
        result: Object<'py>,
    ) -> PyResult<Object<'py>> {
        let (py, out) = (result.py(), &torch.read(&result)?);
        call.check_output(out)?;
        if out.shape() != call.result_shape() {
            return Err(Refusal::Invalid.into());
        }
        // SAFETY: the caller's arguments keep the tensors alive, and the context is the one that
        // PyTorch's own kernel would run in.
        let run = |context: &DeviceContext| unsafe { call.run(context, self.number, out) };
        let outcome = in_context(py, out.device(), || call.cost(out), run)?;
        outcome.map(|()| result).map_err(|(site, error)| at_site(site, error))
    }
}

fn read_put(
    torch: &Torch,
    x: &Object<'_>,
    (indices, values, repeats): &(Bound<'_, PyList>, Object<'_>, usize),
    accumulates: bool,
) -> PyResult<Call> {
    let (x, described) = (torch.read(x)?, torch.read(values)?);
    let indices =
        indices.iter().map(|index| (!index.is_none()).then(|| torch.read(&index)).transpose());
    let source = match described.is_number_for(&x) && !accumulates {
        true => Source::Number(number(&values.call_method0(intern!(values.py(), "item"))?)?),
        false => Source::Tensor(described),
    };
    Ok(Call::index_put(x, &indices.collect::<PyResult<Vec<_>>>()?, source, accumulates, *repeats)?)
}

fn new_empty<'py>(like: &Object<'py>, shape: &[usize]) -> PyResult<Object<'py>> {
    let (name, lengths) = (intern!(like.py(), "new_empty"), PyTuple::new(like.py(), shape)?);
    // PyTorch takes half as long again over a tuple of lengths.
    match shape {
        [] => like.call_method1(name, (lengths,)),
        _ => like.call_method1(name, lengths),
    }
}

fn number(object: &Object<'_>) -> PyResult<Number> {
    if let Ok(float) = object.cast::<PyFloat>() {
        return Ok(Number::Float(float.value()));
    }
    let integer = object.cast::<PyInt>().ok().and_then(|integer| integer.extract().ok());
    Ok(integer
        .map(Number::Integer)
        .ok_or(Refusal::because("a scalar that is complex, or beyond 64 bits"))?)
}

/// As PyTorch resizes an `out=` argument.
fn resize(out: &Object<'_>, from: &[usize], to: &[usize]) -> PyResult<()> {
    let py = out.py();
    if !from.contains(&0) {
        let warning = format!(
            "An output with one or more elements was resized from {from:?} to {to:?}. PyTorch has \
             deprecated that: pass one of the right shape, or an empty one."
        );
        PyErr::warn(py, &py.get_type::<PyUserWarning>(), &CString::new(warning)?, 1)?;
    }
    out.call_method1(intern!(py, "resize_"), (PyTuple::new(py, to)?,)).map(drop)
}
