//! Finds BLAS and LAPACK in a shared library.

mod single;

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
    let library = names.iter().find_map(|name| open(name).ok()).ok_or_else(|| {
        Error::Numerical(format!("cannot open {names:?}; set {VARIABLE} to a LAPACK library"))
    })?;
    bind_to(vec![library])
}

/// Binds these libraries together, for a program such as R that has its own.
#[cfg(feature = "capi")]
pub fn use_libraries(names: &[OsString]) -> Result<()> {
    bind_to(names.iter().map(open).collect::<Result<_>>()?)
}

fn open(name: &OsString) -> Result<Library> {
    // SAFETY: loading a BLAS runs only its own set-up.
    unsafe { Library::new(name) }.map_err(|error| Error::Numerical(error.to_string()))
}

/// Takes each routine from the first library that has it.
fn bind_to(libraries: Vec<Library>) -> Result<()> {
    let libraries = libraries.leak();
    let address = |symbol: String| {
        // SAFETY: only the symbol's address is taken.
        let in_library =
            |library: &Library| unsafe { library.get(symbol.as_bytes()) }.ok().map(|at| *at);
        libraries.iter().find_map(in_library)
    };
    // The OpenBLAS in SciPy's wheel prefixes its names.
    let lookup = |name: &str| {
        let own = [format!("{name}_"), format!("scipy_{name}_")].into_iter().find_map(address);
        own.or_else(|| single::substitute(name))
    };
    if let Some(potrf) = lookup("dpotrf") {
        // SAFETY: this is LAPACK's `dpotrf`, which takes five addresses.
        check_integers(unsafe { std::mem::transmute::<*const c_void, WidePotrf>(potrf) })?;
    }
    // SAFETY: these are the Fortran names, their integers were just checked, and the library is
    // never closed.
    unsafe { forward::bind(lookup) }
}

/// `dpotrf` with room for 64-bit integers. Our targets are little-endian, so a 32-bit library reads
/// the same values from their first halves.
type WidePotrf = unsafe extern "C" fn(&u8, &i64, &mut f64, &i64, &mut i64);

/// Refuses a library with 64-bit integers, which has the same names and would read past ours. It
/// shows itself by writing all eight bytes of its status.
fn check_integers(potrf: WidePotrf) -> Result<()> {
    let mut status = -1;
    // SAFETY: the matrix is 1 × 1, and every integer has room for either width.
    unsafe { potrf(&b'L', &1, &mut 1.0, &1, &mut status) };
    if status == 0 {
        let advice = format!("set {VARIABLE} to one with 32-bit integers");
        return Err(Error::Numerical(format!("this LAPACK takes 64-bit integers; {advice}")));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_library_with_32_bit_integers_is_accepted() {
        extern "C" fn narrow(_: &u8, _: &i64, _: &mut f64, _: &i64, status: &mut i64) {
            *status &= !i64::from(u32::MAX);
        }
        extern "C" fn wide(_: &u8, _: &i64, _: &mut f64, _: &i64, status: &mut i64) {
            *status = 0;
        }
        assert_eq!(check_integers(narrow), Ok(()));
        assert!(check_integers(wide).unwrap_err().to_string().contains("64-bit integers"));
    }
}
