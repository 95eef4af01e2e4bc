//! What PyTorch's dispatcher calls.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use super::errors::is_own;
use super::lending::Object;
use super::streams::has_fault;

/// Calls `run`, and counts the calls that succeed.
///
/// Between a model's other ops the caches are cold, and a frame of Python would cost a third as much
/// as the op. So Python runs only when something is amiss: `check()` if an earlier kernel has met a bad
/// index, and `recover(error, args, kwargs)` for the result of a call that Scull has failed.
#[pyclass(frozen, module = "scull._native")]
pub(super) struct Kernel {
    run: Py<PyAny>,
    check: Py<PyAny>,
    recover: Py<PyAny>,
    count: AtomicU64,
}

#[pymethods]
impl Kernel {
    #[new]
    fn new(run: Py<PyAny>, check: Py<PyAny>, recover: Py<PyAny>) -> Self {
        Self { run, check, recover, count: AtomicU64::new(0) }
    }

    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        let py = args.py();
        if has_fault() {
            self.check.call0(py)?;
        }
        match self.run.bind(py).call(args, kwargs) {
            Ok(result) => {
                self.count.fetch_add(1, Relaxed);
                Ok(result)
            }
            Err(error) if is_own(py, &error) => {
                let kwargs = kwargs.cloned().unwrap_or_else(|| PyDict::new(py));
                self.recover.bind(py).call1((error.into_value(py), args, kwargs))
            }
            Err(error) => Err(error),
        }
    }

    /// The calls that have succeeded since this was last called.
    fn take_count(&self) -> u64 {
        self.count.swap(0, Relaxed)
    }
}
