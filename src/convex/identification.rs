//! The coefficients of a linear model that its data leave open.

use ndarray::{Array1, s};

use super::fitter::Fit;
use super::prepared::Prepared;
use super::settings::Settings;
use crate::data::Data;
use crate::data::layout::Layout;
use crate::objective::route::Route;
use crate::runtime::error::Result;

/// A coefficient that is recovered to this share of its size is identified. Rounding stays below it
/// unless the columns are collinear to ten digits.
const RECOVERED: f64 = 1e-6;

/// For each fit, the columns whose coefficients could be changed without changing its objective.
/// Under a penalty there are none, since it decides among the fits of equal loss.
pub fn unidentified(fits: &[Fit], data: &Data, settings: &Settings) -> Result<Vec<Vec<usize>>> {
    let is_free = |fit: &Fit| fit.alphas.l1 == 0.0 && fit.alphas.l2 == 0.0;
    // Most data have none, which the solver has already found out.
    let suspect = fits.iter().any(|fit| is_free(fit) && fit.routes.contains(&Route::Collinear));
    let columns = if suspect { collinear_columns(data, settings)? } else { Vec::new() };
    Ok(fits.iter().map(|fit| if is_free(fit) { columns.clone() } else { Vec::new() }).collect())
}

/// The columns of `X` that are combinations of its others, the intercept and the covariates. A
/// constant column is not listed, since it gets no effect.
fn collinear_columns(data: &Data, settings: &Settings) -> Result<Vec<usize>> {
    let layout = Layout::Full(data.shape().to_vec());
    let (_, Prepared { design, basis, response, .. }) =
        Prepared::new(data, &layout, settings, false)?;
    let (weights, columns) = (&response.weights, Vec::from_iter(0..layout.len()));
    let (span, lengths) =
        (basis.extended_by(&design, &columns, weights)?, design.column_squares(weights).sqrt());

    // A fit to an irregular combination of the columns recovers exactly the identified coefficients.
    let irregular = |j: usize| 2.0 + (j as f64).powi(2).sin();
    let given = Array1::from_shape_fn(columns.len(), |j| irregular(j) / lengths[j])
        .mapv_into(|coef| if coef.is_finite() { coef } else { 0.0 });
    // The intercept and the covariates take part too, with about one unit in each direction.
    let noise = Array1::from_shape_fn(data.len(), irregular) * (data.len() as f64).sqrt();
    let response = design.forward(&given) + basis.combine(&basis.coordinates(&noise, weights));
    let found = span.coefficients(&span.coordinates(&response, weights));
    let errors = (&found.slice(s![basis.len()..]) - given).abs() * lengths;
    Ok(columns.into_iter().filter(|&j| errors[j] > RECOVERED).collect())
}
