//! The losses, as functions of one residual `r = y − fitted`.
//!
//! Only this folder tells the losses apart, and always by a `match` that names each one. A new loss
//! therefore does not compile until it has answered every question that the solvers ask.

#![deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]

use ndarray::Array1;
use serde::{Deserialize, Serialize};

use crate::linalg::vector::weighted_quantile;
use crate::runtime::error::{Result, ensure};
use crate::runtime::warning::Warning;

/// What a residual costs.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Loss {
    /// `ρ(r) = r (τ − 1{r < 0})` at the quantile level `τ`.
    Check(f64),
    /// `r² / 2`.
    Squared,
}

impl Loss {
    pub(crate) fn checked(self) -> Result<Self> {
        match self {
            Self::Check(quantile) => check_quantile(quantile)?,
            Self::Squared => {}
        }
        Ok(self)
    }

    /// The quantile level. Among levels, the mean stands in the middle.
    pub fn level(self) -> f64 {
        match self {
            Self::Check(level) => level,
            Self::Squared => 0.5,
        }
    }

    /// The level, if this loss is minimised by a quantile and is linear on each side of its kink.
    pub(crate) fn quantile(self) -> Option<f64> {
        match self {
            Self::Check(level) => Some(level),
            Self::Squared => None,
        }
    }

    /// Whether the loss is a quadratic, so that one linear solve minimises it.
    pub(crate) fn is_quadratic(self) -> bool {
        match self {
            Self::Check(_) => false,
            Self::Squared => true,
        }
    }

    /// Whether the slopes are bounded, so that an outlier's size does not move the fit.
    pub(crate) fn is_robust(self) -> bool {
        match self {
            Self::Check(_) => true,
            Self::Squared => false,
        }
    }

    /// The standard deviation of the slopes at the true coefficient, if it is the same for all
    /// errors.
    pub(crate) fn slope_deviation(self) -> Option<f64> {
        match self {
            Self::Check(level) => Some((level * (1.0 - level)).sqrt()),
            Self::Squared => None,
        }
    }

    /// The size of a slope where the residuals have this spread.
    pub(crate) fn slope_scale(self, spread: f64) -> f64 {
        match self {
            Self::Check(_) => 1.0,
            Self::Squared => spread,
        }
    }

    /// A warning if less than one of so many observations is expected beyond the quantile.
    pub(crate) fn too_few(self, observations: f64) -> Option<Warning> {
        let quantile = self.quantile()?;
        (observations * quantile.min(1.0 - quantile) < 1.0 - 1e-9)
            .then_some(Warning::TooFewForLevel { observations, quantile })
    }

    /// The loss of the same kind that estimates the centre, where rows are most informative.
    pub(crate) fn central(self) -> Self {
        match self {
            Self::Check(_) => Self::Check(0.5),
            Self::Squared => self,
        }
    }

    /// The second derivative of the expected loss, for normal errors with this mean loss at their
    /// centre.
    pub(crate) fn curvature(self, mean_loss: f64) -> f64 {
        match self {
            // The density there is 1 / (σ √2π), and the mean loss σ / √2π.
            Self::Check(_) => (std::f64::consts::TAU * mean_loss).recip(),
            Self::Squared => 1.0,
        }
    }

    /// The loss of one residual.
    #[inline]
    pub fn value(self, residual: f64) -> f64 {
        match self {
            Self::Check(_) => residual * self.subgradient(residual),
            Self::Squared => residual * residual / 2.0,
        }
    }

    /// A slope of the loss. At the kink of the check loss it is the right-hand one, `τ`.
    #[inline]
    pub fn subgradient(self, residual: f64) -> f64 {
        match self {
            Self::Check(quantile) => quantile - f64::from(residual < 0.0),
            Self::Squared => residual,
        }
    }

    /// `argmin_r step · loss(r) + (r − v)² / 2`.
    #[inline]
    pub fn prox(self, v: f64, step: f64) -> f64 {
        v - self.prox_move(v, step)
    }

    /// `v − prox(v)`, which stays accurate when `v` is an outlier.
    #[inline]
    pub(crate) fn prox_move(self, v: f64, step: f64) -> f64 {
        match self {
            Self::Check(quantile) => v.max(step * (quantile - 1.0)).min(step * quantile),
            Self::Squared => v * (step / (1.0 + step)),
        }
    }

    /// The factor by which `slope` must be divided to be a slope of this loss, if above one.
    #[inline]
    pub(crate) fn slope_excess(self, slope: f64) -> f64 {
        match self {
            Self::Check(quantile) => (slope / quantile).max(slope / (quantile - 1.0)),
            Self::Squared => 0.0,
        }
    }

    /// `loss(r) + loss*(slope) − slope · r`: never negative, and zero only at a subgradient.
    #[inline]
    pub(crate) fn fenchel_gap(self, residual: f64, slope: f64) -> f64 {
        match self {
            Self::Check(_) => residual * (self.subgradient(residual) - slope),
            Self::Squared => self.value(residual - slope),
        }
    }

    /// The constant with the lowest loss, for `weights` that sum to one. Of several, the middle
    /// one.
    pub(crate) fn best_constant(self, y: &Array1<f64>, weights: &Array1<f64>) -> f64 {
        match self {
            Self::Check(level) => weighted_quantile(y, weights, level),
            Self::Squared => y[0] + (y - y[0]).dot(weights),
        }
    }

    /// The weighted mean loss of `residuals`, for `weights` that sum to one.
    pub(crate) fn mean<'a>(
        self,
        residuals: impl IntoIterator<Item = &'a f64>,
        weights: impl IntoIterator<Item = &'a f64>,
    ) -> f64 {
        residuals
            .into_iter()
            .zip(weights)
            .map(|(&residual, weight)| weight * self.value(residual))
            .sum()
    }
}

fn check_quantile(quantile: f64) -> Result<()> {
    let hint = match quantile > 1.0 && quantile < 100.0 {
        true => format!("; for that percentile, use {}", quantile / 100.0),
        false => String::new(),
    };
    ensure!(
        quantile > 0.0 && quantile < 1.0,
        "quantile must lie strictly between 0 and 1, got {quantile}{hint}"
    );
    Ok(())
}

/// Checks the losses, and gives their positions by rising level.
pub(crate) fn ascending(losses: &[Loss]) -> Result<Vec<usize>> {
    ensure!(!losses.is_empty(), "quantile must hold at least one level");
    losses.iter().try_for_each(|loss| loss.checked().map(drop))?;
    let mut order: Vec<usize> = (0..losses.len()).collect();
    order.sort_by(|&a, &b| losses[a].level().total_cmp(&losses[b].level()));
    Ok(order)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::objective::testing::{normal, weights};

    /// Every kind of loss. A new one belongs here, and then has its definitions checked.
    const LOSSES: [Loss; 3] = [Loss::Check(0.2), Loss::Check(0.9), Loss::Squared];

    fn grid() -> impl Iterator<Item = f64> + Clone {
        (-60..=60).map(|k| f64::from(k) / 20.0)
    }

    #[test]
    fn the_proximal_point_minimises_its_objective() {
        for (loss, v) in LOSSES.into_iter().flat_map(|loss| grid().map(move |v| (loss, v))) {
            let objective = |r: f64| 1.3 * loss.value(r) + (r - v).powi(2) / 2.0;
            let best = objective(loss.prox(v, 1.3));
            assert!(grid().all(|r| best <= objective(r) + 1e-14), "{loss:?} at {v}");
        }
    }

    #[test]
    fn the_fenchel_gap_is_the_height_above_the_tangent_of_that_slope() {
        for (loss, at) in LOSSES.into_iter().flat_map(|loss| grid().map(move |at| (loss, at))) {
            let slope = loss.subgradient(at);
            for r in grid() {
                let height = loss.value(r) - loss.value(at) - slope * (r - at);
                assert!(height > -1e-14 && (loss.fenchel_gap(r, slope) - height).abs() < 1e-14);
            }
        }
    }

    #[test]
    fn a_slope_over_its_excess_is_the_steepest_that_the_loss_has() {
        for loss in LOSSES {
            for far in [-1e9, 1e9] {
                let excess = loss.slope_excess(3.0 * loss.subgradient(far));
                assert!((excess - if loss.is_robust() { 3.0 } else { 0.0 }).abs() < 1e-14);
            }
        }
    }

    #[test]
    fn no_constant_beats_the_best() {
        let (y, weights) = (normal(31, 0), weights(31));
        for loss in LOSSES {
            let at = |constant: f64| loss.mean(&(&y - constant), &weights);
            let best = at(loss.best_constant(&y, &weights));
            assert!(grid().chain(y.iter().copied()).all(|constant| best <= at(constant) + 1e-14));
        }
    }

    #[test]
    fn levels_are_checked_and_ordered() {
        assert_eq!(
            ascending(&[Loss::Check(0.9), Loss::Check(0.1), Loss::Squared]),
            Ok(vec![1, 2, 0])
        );
        assert!(Loss::Check(90.0).checked().unwrap_err().to_string().contains("use 0.9"));
        assert!(Loss::Check(f64::NAN).checked().is_err());
    }
}
