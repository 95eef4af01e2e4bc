//! Scull's failures as Python's exceptions.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use pyo3::create_exception;
use pyo3::exceptions::{PyException, PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use scull_phi::{Error, FileError};

use crate::aten::{self, Refusal, Site};

create_exception!(scull._native, Invalid, PyException, "PyTorch should refuse the call too.");
create_exception!(scull._native, Unsupported, PyException, "Only PyTorch can run the call.");
create_exception!(
    scull._native,
    BadIndex,
    PyException,
    "Has the op, dim, position, value and size."
);

create_exception!(scull._native, BadOffset, PyException, "Has the op, position, value and end.");

create_exception!(
    scull._native,
    BadTableValue,
    PyException,
    "Has the message, whether it is of an offset, the label, position, value and bound."
);

impl From<Refusal> for PyErr {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Invalid => Invalid::new_err(()),
            Refusal::Unsupported(reason) => Unsupported::new_err(reason),
        }
    }
}

/// Whether it is one of a replaced op's, which Python must act on or put in PyTorch's terms.
pub(super) fn is_own(py: Python<'_>, error: &PyErr) -> bool {
    error.is_instance_of::<Invalid>(py)
        || error.is_instance_of::<Unsupported>(py)
        || error.is_instance_of::<BadIndex>(py)
        || error.is_instance_of::<BadOffset>(py)
        || error.is_instance_of::<PyMemoryError>(py)
}

pub(super) fn failure(error: Error) -> PyErr {
    match error {
        Error::OutOfMemory { requested, .. } => PyMemoryError::new_err(requested),
        error => PyRuntimeError::new_err(format!("Scull failed: {error}")),
    }
}

/// For an error that came before any tensor changed.
pub(super) fn refusal_or_failure(error: Error) -> PyErr {
    Refusal::of(&error).map_or_else(|| failure(error), PyErr::from)
}

/// For a call that only Scull can run, so that there is no refusal.
pub(super) fn exception(error: Error) -> PyErr {
    let text = error.to_string();
    match error {
        Error::BadIndex { op, position, value, bound } => {
            BadTableValue::new_err((text, false, op, position, value, bound))
        }
        Error::BadOffset { op, position, value, end } => {
            BadTableValue::new_err((text, true, op, position, value, end))
        }
        Error::File { cause: FileError::Io { kind, .. }, .. } => io::Error::new(kind, text).into(),
        Error::File { .. } | Error::InvalidArgument { .. } | Error::Mismatch { .. } => {
            PyValueError::new_err(text)
        }
        Error::InvalidState { .. } | Error::Unsupported { .. } => PyRuntimeError::new_err(text),
        error => failure(error),
    }
}

pub(super) fn at_site(site: Site, error: Error) -> PyErr {
    if site.is_untagged() {
        return exception(error);
    }
    if let Error::BadOffset { position, value, end, .. } = error {
        return BadOffset::new_err((site.op(), position, value, end));
    }
    match site.bad_index(&error) {
        Some(aten::BadIndex { op, dim, position, value, size }) => {
            BadIndex::new_err((op, dim, position, value, size))
        }
        None => refusal_or_failure(error),
    }
}

/// PyO3 would raise a panic as a `BaseException`, which no `except Exception` catches.
#[inline]
pub(super) fn without_panic<T>(body: impl FnOnce() -> PyResult<T>) -> PyResult<T> {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Err(PyRuntimeError::new_err(format!("this is a bug in Scull: {text}")))
    })
}
