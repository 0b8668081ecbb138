//! The exact regressions on few columns that come before and after a reduction.

use ndarray::{Array1, Array2, ArrayViewD, Zip};

use crate::convex::{Settings, Structure, fit_unpenalised};
use crate::data::Data;
use crate::linalg::{product, vector::weighted_quantile};
use crate::model::Model;
use crate::objective::loss::Loss;
use crate::objective::problem::Response;
use crate::runtime::control::Control;
use crate::runtime::error::Result;

/// The unpenalised fit to `features`, which has a vector or a tensor for each row of `data`.
pub fn regress(
    data: &Data,
    features: ArrayViewD<f64>,
    loss: Loss,
    fit_intercept: bool,
    control: &Control,
) -> Result<Model> {
    let structure = if features.ndim() > 2 { Structure::Tensor } else { Structure::Linear };
    let settings = Settings { fit_intercept, standardize: false, ..Settings::new(structure) };
    Ok(fit_unpenalised(&data.with_x(features), loss, settings, control)?.model)
}

/// The loss's slopes at the fit to the covariates alone, centred and weighted.
pub fn scores(data: &Data, loss: Loss, control: &Control) -> Result<Array1<f64>> {
    let Response { y, weights, spread } = Response::about_median(&data.y, data.weights()).0;
    let residuals = match (loss, data.covariates.ncols()) {
        // Of several quantiles the authors take the highest.
        (Loss::Check(level), 0) => &y - weighted_quantile(&y, &weights, level + 1e-10),
        _ => {
            let (nothing, mut centred) = (Array2::zeros((data.len(), 1)), data.clone());
            centred.y = y.clone();
            let model = regress(&centred, nothing.view().into_dyn(), loss, true, control)?;
            &y - product(data.covariates.view(), &model.covariate_coef) - model.intercept
        }
    };
    let slopes = match loss {
        Loss::Squared => residuals,
        Loss::Check(level) => {
            let rounding = 1e-10 * spread;
            check_slopes(
                &residuals.mapv(|r| if r.abs() > rounding { r } else { 0.0 }),
                &weights,
                level,
                data.covariates.ncols(),
            )
        }
    };
    Ok((&slopes - slopes.dot(&weights)) * weights)
}

/// Interpolated rows score `τ`. Where ties leave far too few rows below the fit, that would make
/// the scores nearly constant, and the tied rows take the slope that balances the others.
fn check_slopes(
    residuals: &Array1<f64>,
    weights: &Array1<f64>,
    level: f64,
    covariates: usize,
) -> Array1<f64> {
    let share = |of: fn(f64) -> bool| {
        Zip::from(residuals).and(weights).fold(0.0, |sum, &r, w| sum + w * f64::from(of(r)))
    };
    let (below, tied) = (share(|r| r < 0.0), share(|r| r == 0.0));
    let many_ties =
        below < level / 2.0 && residuals.iter().filter(|&&r| r == 0.0).count() > covariates + 1;
    let tied_slope = if many_ties { level - (level - below) / tied } else { level };
    residuals.mapv(|r| if r == 0.0 { tied_slope } else { Loss::Check(level).subgradient(r) })
}
