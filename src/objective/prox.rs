//! Proximal operators: `argmin_x threshold · f(x) + ‖x − a‖² / 2` for each penalty and loss `f`.

use ndarray::{Array, Array2, ArrayView, ArrayView2, Dimension};

use crate::data::observations::{check_finite, checked_map};
use crate::linalg;
use crate::objective::loss::Loss;
use crate::objective::penalty::spectral::Spectrum;
use crate::objective::penalty::{entrywise, matrix};
use crate::runtime::error::{Result, check_strength};

/// The l1 norm: moves each entry towards zero by `threshold`, stopping there.
pub fn soft_threshold<D: Dimension>(a: ArrayView<f64, D>, threshold: f64) -> Result<Array<f64, D>> {
    check_strength("level", threshold)?;
    checked_map("a", a, move |entry| entrywise::soft_threshold(entry, threshold))
}

/// The nuclear norm: does the same to each singular value. A symmetric matrix stays exactly
/// symmetric.
pub fn singular_value_threshold(a: ArrayView2<f64>, threshold: f64) -> Result<Array2<f64>> {
    linalg::ready()?;
    check_strength("level", threshold)?;
    check_finite("a", a)?;
    if a.is_empty() {
        return Ok(a.to_owned());
    }
    if a.nrows() > a.ncols() {
        return Ok(singular_value_threshold(a.t(), threshold)?.reversed_axes());
    }
    Ok(Spectrum::new(a, a == a.t(), threshold)?.thresholded())
}

/// The sum of the rows' Euclidean norms: shortens each row by `threshold`, stopping at zero.
pub fn group_threshold(a: ArrayView2<f64>, threshold: f64) -> Result<Array2<f64>> {
    check_strength("level", threshold)?;
    Ok(matrix::group_threshold(checked_map("a", a, |entry| entry)?, threshold))
}

/// A loss, summed over the entries. For the squared loss this is also the ridge's operator.
pub fn loss<D: Dimension>(
    a: ArrayView<f64, D>,
    threshold: f64,
    loss: Loss,
) -> Result<Array<f64, D>> {
    check_strength("level", threshold)?;
    let loss = loss.checked()?;
    checked_map("a", a, move |entry| loss.prox(entry, threshold))
}
