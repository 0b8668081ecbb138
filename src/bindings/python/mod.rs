//! The extension module `quantensor._core`: conversions only, and no numerics.

#[cfg(target_os = "linux")]
mod allocator;
mod arrays;
mod engine;
mod fit;
mod inference;
mod model;
mod operators;
mod saved;
mod scipy;
mod smooth;
mod values;

use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use crate::Error;

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        match error {
            Error::Invalid(_) => PyValueError::new_err(message),
            Error::Memory { .. } => PyMemoryError::new_err(message),
            Error::Numerical(_) => PyRuntimeError::new_err(message),
            Error::Cancelled => PyKeyboardInterrupt::new_err(message),
        }
    }
}

#[pymodule]
fn _core(module: &Bound<PyModule>) -> PyResult<()> {
    scipy::bind(module.py())?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    fit::register(module)?;
    inference::register(module)?;
    model::register(module)?;
    saved::register(module)?;
    smooth::register(module)?;
    operators::register(module)
}
