//! The losses, as functions of one residual `r = y − fitted`.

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
        if let Self::Check(quantile) = self {
            let hint = match quantile > 1.0 && quantile < 100.0 {
                true => format!("; for that percentile, use {}", quantile / 100.0),
                false => String::new(),
            };
            ensure!(
                quantile > 0.0 && quantile < 1.0,
                "quantile must lie strictly between 0 and 1, got {quantile}{hint}"
            );
        }
        Ok(self)
    }

    /// The quantile level. Among levels, the mean stands in the middle.
    pub fn level(self) -> f64 {
        if let Self::Check(level) = self { level } else { 0.5 }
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

/// Checks the losses, and gives their positions by rising level.
pub(crate) fn ascending(losses: &[Loss]) -> Result<Vec<usize>> {
    ensure!(!losses.is_empty(), "quantile must hold at least one level");
    losses.iter().try_for_each(|loss| loss.checked().map(drop))?;
    let mut order: Vec<usize> = (0..losses.len()).collect();
    order.sort_by(|&a, &b| losses[a].level().total_cmp(&losses[b].level()));
    Ok(order)
}
