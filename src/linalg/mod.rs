//! Linear algebra. ndarray-linalg, LAPACK, `gemm` and faer are named nowhere else.

mod direct;
#[cfg(feature = "dlopen")]
mod dlopen;
#[cfg(any(feature = "python", feature = "dlopen"))]
pub mod forward;
pub mod ledger;
mod products;
pub mod sparse;
pub mod tensor;
mod triangular;
pub mod vector;

pub use direct::{Cholesky, Real, eigenvalues, eigh, leading_eigenvectors, row_major};
use ndarray::{Array1, Array2, ArrayRef1, ArrayView2};
use ndarray_linalg::{InverseInto, JobSvd, QRInto, SVD, SVDDC};
pub use products::{
    add_gram, add_product, add_upper, gram, mirror, multiply, set_product, set_upper_product,
};
pub use triangular::invert_upper;

use crate::runtime::error::{Error, Result};

/// Makes sure that BLAS and LAPACK can be called. Every public entry point starts here.
pub fn ready() -> Result<()> {
    #[cfg(any(feature = "python", feature = "dlopen"))]
    if !forward::is_bound() {
        #[cfg(feature = "dlopen")]
        return dlopen::bind();
        #[cfg(not(feature = "dlopen"))]
        return Err(Error::Numerical("the extension module has not been imported".into()));
    }
    Ok(())
}

/// `a v`, also when `a` has no rows or no columns, where BLAS would leave the result unset.
pub fn product<T: Real>(a: ArrayView2<T>, v: &ArrayRef1<T>) -> Array1<T> {
    let run = || if a.is_empty() { Array1::zeros(a.nrows()) } else { a.dot(v) };
    ledger::enter::<T, _>("matrix × vector", a.len() * size_of::<T>(), run)
}

fn failed(error: ndarray_linalg::error::LinalgError) -> Error {
    Error::Numerical(error.to_string())
}

/// A thin singular value decomposition `leftᵀ diag(values) right`, with the vectors as rows.
pub struct Svd {
    pub left: Array2<f64>,
    /// Descending.
    pub values: Array1<f64>,
    pub right: Array2<f64>,
}

pub fn svd(a: ArrayView2<f64>) -> Result<Svd> {
    let rank = a.nrows().min(a.ncols());
    // `dgesdd` counts the entries, and its own work space, in 32 bits.
    direct::indexable(a.len().max(4 * rank * rank + 7 * rank), a.dim())?;
    // Divide and conquer is up to three times faster, but on rare inputs does not converge.
    let Ok((Some(left), values, Some(right))) = a.as_standard_layout().svddc(JobSvd::Some) else {
        return direct::svd_by_qr_iteration(a);
    };
    Ok(Svd { left: row_major(left.reversed_axes()), values, right: row_major(right) })
}

/// The singular values, descending.
pub fn singular_values(a: ArrayView2<f64>) -> Result<Array1<f64>> {
    direct::indexable(a.len(), a.dim())?;
    Ok(a.as_standard_layout().svd(false, false).map_err(failed)?.1)
}

/// The thin QR decomposition of a matrix with no more columns than rows.
pub fn qr(a: Array2<f64>) -> Result<(Array2<f64>, Array2<f64>)> {
    direct::indexable(a.len(), a.dim())?;
    // ndarray-linalg wants the strides of a fresh array, even along an axis of length one.
    let fresh = Array2::from_shape_vec(a.dim(), a.iter().copied().collect()).expect("same size");
    let (orthonormal, triangle): (_, Array2<f64>) = fresh.qr_into().map_err(failed)?;
    Ok((orthonormal, row_major(triangle)))
}

/// The inverse of a square matrix, or `None` if it is singular.
pub fn inverse(a: Array2<f64>) -> Option<Array2<f64>> {
    if a.is_empty() { Some(a) } else { a.inv_into().ok().map(row_major) }
}
