//! Uncertainty: conformal prediction intervals, and sandwich standard errors.

use ndarray::{Array1, Array2, ArrayView1, ArrayView3, Axis, concatenate};
use statrs::distribution::{Continuous, ContinuousCDF, Normal};

use crate::data::Data;
use crate::data::layout::Layout;
use crate::data::observations::check_finite;
use crate::linalg::vector::{lowest_quantile, weighted_quantile};
use crate::linalg::{self, product};
use crate::model::Model;
use crate::objective::basis::Basis;
use crate::objective::loss::Loss;
use crate::runtime::error::{Error, Result, check_fraction, ensure};

/// How far held-out observations fell outside the bands of the models that did not see them.
#[derive(Debug, Clone, Copy)]
pub struct Calibration<'a> {
    /// `max(lower − y, y − upper)` for each observation.
    pub scores: ArrayView1<'a, f64>,
    /// How many observations each counts for.
    pub counts: ArrayView1<'a, f64>,
    /// The model that held each out.
    pub models: &'a [usize],
    /// The share of new observations to cover.
    pub coverage: f64,
}

impl Calibration<'_> {
    /// Lower and upper bounds from each model's own, which `bands` holds by model, observation and
    /// end.
    ///
    /// This is CV+ (Barber and others, 2021), which for one model is split conformalised quantile
    /// regression (Romano, Patterson and Candès, 2019).
    pub fn bounds(&self, bands: ArrayView3<f64>) -> Result<Array2<f64>> {
        let Self { scores, counts, models, coverage } = *self;
        check_fraction("coverage", coverage)?;
        let known = models.iter().all(|&model| model < bands.dim().0) && bands.dim().2 == 2;
        ensure!(
            known && scores.len() == models.len() && counts.len() == models.len(),
            "the calibration does not match the bands"
        );
        check_finite("y", scores)?;
        // The new observation counts too, and may lie beyond all the others.
        let level = coverage * (counts.sum() + 1.0) / counts.sum();
        let needed = (coverage / (1.0 - coverage) - 1e-9).ceil();
        ensure!(
            level <= 1.0 + 1e-12,
            "coverage {coverage} needs at least {needed} held-out observations, got {}",
            counts.sum()
        );

        let high =
            |values: &Array1<f64>| lowest_quantile(values, &counts, level.min(1.0)).unwrap_or(0.0);
        let margin = high(&scores.to_owned());
        let mut bounds = Array2::zeros((bands.dim().1, 2));
        for (band, mut bound) in bands.axis_iter(Axis(1)).zip(bounds.outer_iter_mut()) {
            let widened = |end: usize, sign: f64| match band.nrows() {
                1 => band[[0, end]] + sign * margin,
                _ => {
                    sign * high(
                        &(models
                            .iter()
                            .map(|&model| sign * band[[model, end]])
                            .collect::<Array1<f64>>()
                            + scores),
                    )
                }
            };
            // A negative margin can turn a narrow band inside out.
            let (lower, upper) = (widened(0, -1.0), widened(1, 1.0));
            let middle = (lower + upper) / 2.0;
            (bound[0], bound[1]) = (lower.min(middle), upper.max(middle));
        }
        Ok(bounds)
    }
}

/// Standard errors of an unpenalised linear fit to `data`: for the intercept if there is one, then
/// the slopes, then the covariates. They allow for errors whose spread depends on `X`.
///
/// Under the check loss they use Powell's kernel estimate of the errors' density, with Hall and
/// Sheather's bandwidth; under the squared loss they are White's.
pub fn sandwich_errors(
    data: &Data,
    model: &Model,
    loss: Loss,
    fit_intercept: bool,
) -> Result<Array1<f64>> {
    let fits =
        data.shape() == model.coef.shape() && data.covariates.ncols() == model.covariate_coef.len();
    ensure!(
        fits && model.coef.ndim() == 1,
        "standard errors need the data that the linear model was fitted to"
    );
    let (weights, size) = (data.weights(), data.effective_size());
    let columns = concatenate![
        Axis(1),
        data.packed_rows(&Layout::Full(data.shape().to_vec()))?,
        data.covariates
    ];
    let slopes = concatenate![Axis(0), model.coef.flatten(), model.covariate_coef];
    let residuals = &data.y - product(columns.view(), &slopes) - model.intercept;
    let basis = Basis::new(data.len(), fit_intercept)
        .extended(columns.t().as_standard_layout().into_owned(), &weights)?;
    let unknowns = slopes.len() + usize::from(fit_intercept);
    ensure!(
        basis.len() == unknowns && size > unknowns as f64,
        "the columns are collinear or the rows too few, so the coefficients have no standard errors"
    );

    let (curvatures, variances) = match loss.checked()? {
        Loss::Squared => {
            (Array1::ones(data.len()), residuals.pow2() * (size / (size - unknowns as f64)))
        }
        Loss::Check(level) => (
            densities(&residuals, &weights, level, size)?,
            Array1::from_elem(data.len(), level * (1.0 - level)),
        ),
    };
    let weighted = |factors: Array1<f64>| &basis.vectors * &(factors * &weights).sqrt();
    let bread = linalg::inverse(linalg::gram(weighted(curvatures).view()));
    let bread = bread.ok_or(Error::Invalid(
        "too few residuals lie near zero to estimate their density".into(),
    ))?;
    let influences = basis.mix.t().dot(&bread).dot(&weighted(variances));
    Ok((influences.pow2().sum_axis(Axis(1)) / size).sqrt())
}

/// Each residual's contribution to the errors' density at the quantile.
fn densities(
    residuals: &Array1<f64>,
    weights: &Array1<f64>,
    level: f64,
    size: f64,
) -> Result<Array1<f64>> {
    let normal = Normal::standard();
    let (z, critical) = (normal.inverse_cdf(level), normal.inverse_cdf(0.975));
    let half_width = (1.5 * (critical * normal.pdf(z)).powi(2) / (2.0 * z * z + 1.0) / size)
        .cbrt()
        .min(0.9 * level.min(1.0 - level));
    let quartile = |level| weighted_quantile(residuals, weights, level);
    let spread = ((quartile(0.75) - quartile(0.25)) / 1.349)
        .min((residuals - residuals.dot(weights)).pow2().dot(weights).sqrt());
    ensure!(
        spread > 0.0,
        "most residuals are tied, so the errors have no density; use the bootstrap"
    );
    // The kernel has the variance of a uniform one over the two neighbouring quantiles' distance.
    let bandwidth = spread
        * (normal.inverse_cdf(level + half_width) - normal.inverse_cdf(level - half_width))
        / 3f64.sqrt();
    Ok(residuals.mapv(|residual| normal.pdf(residual / bandwidth) / bandwidth))
}
