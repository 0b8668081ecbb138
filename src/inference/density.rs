//! The errors' density at the quantile, row by row. It is the curvature of the expected loss.

use ndarray::Array1;
use statrs::distribution::{Continuous, ContinuousCDF, Normal};

use super::bootstrap::interpolated_quantiles;
use super::sample::{Sample, ZERO};
use crate::linalg::vector::weighted_quantile;
use crate::objective::basis::Basis;
use crate::objective::loss::Loss;
use crate::runtime::error::{Result, ensure};

/// Fitted quantiles can cross, so a spacing counts as at least this share of the median one. Lower
/// follows a wider range of spreads, and lets a few crossed rows weigh more.
const LEAST_SPACING: f64 = 0.1;
/// Wild responses can give wild spacings, whose rows would drop out and leave the curvature singular.
const MOST_SPACING: f64 = 1e3;

/// How far to go on each side of `level`, by Hall and Sheather's rule.
fn half_width(level: f64, size: f64) -> f64 {
    let normal = Normal::standard();
    let (z, critical) = (normal.inverse_cdf(level), normal.inverse_cdf(0.975));
    let mut half = (1.5 * (critical * normal.pdf(z)).powi(2) / (2.0 * z * z + 1.0) / size).cbrt();
    while half >= level.min(1.0 - level) {
        half /= 2.0;
    }
    half
}

/// The same for every row. Only a rough size, for uses in which it cancels.
pub fn constant(sample: &Sample, loss: Loss) -> Array1<f64> {
    Array1::from_elem(sample.len(), loss.slope_scale(sample.spread) / sample.spread)
}

/// Powell's estimate with a Gaussian kernel, as in R's `summary.rq(se = "ker")`.
pub fn by_kernel(sample: &Sample, residuals: &Array1<f64>, loss: Loss) -> Result<Array1<f64>> {
    let Some(level) = loss.quantile() else { return Ok(constant(sample, loss)) };
    let Sample { weights, size, .. } = sample;
    let [lower, upper] = interpolated_quantiles(residuals.view(), weights, [0.25, 0.75]);
    let deviation =
        sample.norm((residuals - residuals.dot(weights)).view()) * (size / (size - 1.0)).sqrt();
    let spread = deviation.min((upper - lower) / 1.34);
    ensure!(
        spread > 0.0,
        "most residuals are tied, so the errors have no density; use the rank tests of coefficient_table"
    );
    let (normal, half) = (Normal::standard(), half_width(level, *size));
    let bandwidth = spread * (normal.inverse_cdf(level + half) - normal.inverse_cdf(level - half));
    Ok(residuals.mapv(|residual| normal.pdf(residual / bandwidth) / bandwidth))
}

/// Hendricks and Koenker's estimate, from the distance between the fits at two nearby levels. It
/// is smooth in the columns, and follows a spread that varies severalfold, which a kernel blurs.
pub fn by_spacing(
    sample: &Sample,
    basis: &Basis,
    residuals: &Array1<f64>,
    loss: Loss,
) -> Result<Array1<f64>> {
    let Some(level) = loss.quantile() else { return Ok(constant(sample, loss)) };
    let half = half_width(level, sample.size);
    let fit = |level| sample.fit(basis, residuals.clone(), Loss::Check(level));
    let spacings =
        basis.combine(&(fit(level + half)?.coordinates - fit(level - half)?.coordinates)).abs();
    let typical = weighted_quantile(&spacings, &sample.weights, 0.5);
    if typical <= ZERO * sample.spread {
        return Ok(constant(sample, loss));
    }
    // A spacing's relative error follows from the rows between the two levels. Smaller spacings than
    // that are noise, and would give their rows all the weight.
    let noise = (basis.len() as f64 * (1.0 - 2.0 * half) / (2.0 * half * sample.size)).sqrt();
    let least = noise.clamp(LEAST_SPACING, 1.0) * typical;
    Ok(spacings.mapv(|spacing| 2.0 * half / spacing.clamp(least, MOST_SPACING * typical)))
}
