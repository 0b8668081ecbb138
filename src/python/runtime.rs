//! SciPy's LAPACK, exceptions, the GIL and Ctrl-C.

use std::ffi::c_void;
use std::sync::Mutex;

use pyo3::exceptions::{
    PyImportError, PyKeyboardInterrupt, PyMemoryError, PyRuntimeError, PyValueError,
};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::linalg::forward;
use crate::{Control, Error};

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

/// Points the forwarders at the routines that SciPy exports for Cython.
pub fn bind_scipy(py: Python) -> PyResult<()> {
    let table = |module: &str| py.import(module)?.getattr("__pyx_capi__");
    let tables = [table("scipy.linalg.cython_blas")?, table("scipy.linalg.cython_lapack")?];
    // A capsule's name is its routine's C signature.
    let open = |routine: &str| {
        let capsule = tables
            .iter()
            .find_map(|table| table.get_item(routine).ok())?
            .cast_into::<PyCapsule>()
            .ok()?;
        // SAFETY: the name lives as long as SciPy's module, which is never unloaded.
        let signature = unsafe { capsule.name().ok()??.as_cstr() };
        Some((capsule.pointer_checked(Some(signature)).ok()?.as_ptr() as *const c_void, signature))
    };
    if !open("dpotrf")
        .is_some_and(|(_, signature)| signature.to_bytes().starts_with(b"void (char *, int *"))
    {
        return Err(PyImportError::new_err(
            "quantensor needs a SciPy whose LAPACK takes 32-bit integers",
        ));
    }
    // SAFETY: these are the routines named, and their integers were just checked.
    unsafe { forward::bind(|routine| Some(open(routine)?.0)) }
        .map_err(|error| PyImportError::new_err(error.to_string()))
}

/// Runs `work` without the GIL, and stops it with whatever exception a signal handler raises.
pub fn detached<T: Send>(
    py: Python,
    jobs: usize,
    work: impl FnOnce(&Control) -> crate::Result<T> + Send,
) -> PyResult<T> {
    let raised = Mutex::new(None);
    let interrupted = || {
        let error = Python::attach(|py| py.check_signals().err());
        error.is_some_and(|error| raised.lock().map(|mut slot| *slot = Some(error)).is_ok())
    };
    let outcome = py.detach(|| work(&Control::new(jobs).interruptible(&interrupted)));
    raised.into_inner().ok().flatten().map_or_else(|| Ok(outcome?), Err)
}
