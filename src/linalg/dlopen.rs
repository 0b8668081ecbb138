//! Finds BLAS and LAPACK in a shared library.

use std::ffi::{OsString, c_void};

use libloading::Library;

use super::forward;
use crate::runtime::error::{Error, Result};

const VARIABLE: &str = "QUANTENSOR_LAPACK";
const SYSTEM_LIBRARIES: [&str; 3] = ["libopenblas.so.0", "liblapack.so.3", "libopenblas.dylib"];

/// Binds the library that `QUANTENSOR_LAPACK` names, or else the system's.
pub fn bind() -> Result<()> {
    let names = match std::env::var_os(VARIABLE) {
        Some(name) => vec![name],
        None => SYSTEM_LIBRARIES.map(OsString::from).to_vec(),
    };
    // SAFETY: loading a BLAS runs only its own set-up.
    let library =
        names.iter().find_map(|name| unsafe { Library::new(name) }.ok()).ok_or_else(|| {
            Error::Numerical(format!("cannot open {names:?}; set {VARIABLE} to a LAPACK library"))
        })?;
    let library = std::mem::ManuallyDrop::new(library);
    // The OpenBLAS in SciPy's wheel prefixes its names.
    let lookup = |name: &str| {
        [format!("{name}_"), format!("scipy_{name}_")]
            .iter()
            .find_map(|symbol| unsafe { library.get::<*const c_void>(symbol.as_bytes()) }.ok())
            .map(|address| *address)
    };
    // SAFETY: these are the Fortran names of the 32-bit interface, and the library is never closed.
    unsafe { forward::bind(lookup) }
}
