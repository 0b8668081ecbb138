//! SciPy's BLAS and LAPACK.

use std::ffi::c_void;

use pyo3::exceptions::PyImportError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::linalg::forward;

/// Points the forwarders at the routines that SciPy exports for Cython.
pub fn bind(py: Python) -> PyResult<()> {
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
