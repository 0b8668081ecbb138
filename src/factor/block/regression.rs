//! What the blocks of one fit share: the response, the rows to fit on, and the smoothed loss.

use ndarray::{Array1, Axis, Zip};

use super::Smoothing;
use crate::data::Data;
use crate::linalg::vector::{dot, flat, weighted_quantile};
use crate::objective::basis::Basis;
use crate::objective::loss::Loss;
use crate::objective::problem::Response;
use crate::objective::unpenalised::{self, Origin};
use crate::runtime::error::Result;

/// A step that gains less than this share of the tolerance ends a block's turn.
const LEAST_GAIN: f64 = 0.1;

/// The response and the unpenalised columns, for all folds and levels.
pub struct Baseline {
    pub response: Response,
    pub basis: Basis,
    pub origin: Origin,
    pub has_intercept: bool,
}

impl Baseline {
    pub fn new(data: &Data, has_intercept: bool) -> Result<Self> {
        let (response, basis, origin) = unpenalised::set_up(data, has_intercept)?;
        Ok(Self { response, basis, origin, has_intercept })
    }

    /// The fitted values at these positions, in the units of `y`.
    pub fn predictions(&self, fitted: &Array1<f64>, positions: &[usize]) -> Array1<f64> {
        let nothing = Array1::zeros(self.basis.len());
        fitted.select(Axis(0), positions) + self.origin.coefficients(&self.basis, &nothing, 0.0).0
    }
}

/// One loss on one set of training rows. The other rows stay in place with no weight, so that all
/// folds share their features, and a fit predicts its held-out rows as it goes.
pub struct Regression<'a> {
    pub baseline: &'a Baseline,
    pub loss: Loss,
    /// They sum to one.
    pub weights: Array1<f64>,
}

impl<'a> Regression<'a> {
    pub fn on_all_rows(baseline: &'a Baseline, loss: Loss) -> Self {
        Self { baseline, loss, weights: baseline.response.weights.clone() }
    }

    fn residuals(&self, fitted: &Array1<f64>) -> Array1<f64> {
        &self.baseline.response.y - fitted
    }

    pub fn winsorised_residuals(&self, fitted: &Array1<f64>) -> Array1<f64> {
        self.residuals(fitted).mapv_into(|r| self.baseline.response.winsorised(self.loss, r))
    }

    pub fn mean_loss(&self, fitted: &Array1<f64>) -> f64 {
        self.loss.mean(&self.residuals(fitted), &self.weights)
    }

    /// The same with the outliers winsorised, so that their size cannot hide a gain.
    pub fn robust_loss(&self, fitted: &Array1<f64>) -> f64 {
        self.loss.mean(&self.winsorised_residuals(fitted), &self.weights)
    }

    /// The coordinates of the least-squares fit to what `explained` leaves.
    pub fn first_coordinates(&self, explained: &Array1<f64>) -> Array1<f64> {
        let Baseline { response, basis, .. } = self.baseline;
        let rest = response.y.mapv(|y| response.winsorised(self.loss, y)) - explained;
        basis.coordinates(&rest, &self.weights)
    }

    /// Smooths the loss over this `share` of the median size of a residual. `tol` is relative to
    /// the loss.
    pub fn smoothing(&self, fitted: &Array1<f64>, share: f64, tol: f64) -> Smoothing {
        let (sizes, spread) = (self.residuals(fitted).abs(), self.baseline.response.spread);
        // Where most of `y` is tied the median can vanish, and the fit would stick at the kink.
        let floor = 0.5 * sizes.mapv(|size| size.min(spread)).dot(&self.weights);
        let typical = weighted_quantile(&sizes, &self.weights, 0.5).max(floor);
        let width = share * typical.max(1e-6 * spread);
        Smoothing { share, width, least_gain: LEAST_GAIN * tol * self.robust_loss(fitted) }
    }

    /// The slope of the smoothed loss at each residual.
    pub fn slopes(&self, fitted: &Array1<f64>, width: f64) -> Array1<f64> {
        smoothed_slopes(self.loss, self.residuals(fitted), width)
    }

    /// How fast the mean loss falls along `change`, after a step of this length.
    pub fn descent_rate(
        &self,
        fitted: &Array1<f64>,
        change: &Array1<f64>,
        length: f64,
        width: f64,
    ) -> f64 {
        let mut residuals = self.residuals(fitted);
        residuals.scaled_add(-length, change);
        dot(flat(&(smoothed_slopes(self.loss, residuals, width) * &self.weights)), flat(change))
    }

    /// The weighted curvatures of the parabolas that touch the smoothed loss from above.
    pub fn curvatures(&self, fitted: &Array1<f64>, width: f64) -> Array1<f64> {
        if self.loss.is_quadratic() {
            return self.weights.clone();
        }
        Zip::from(&self.winsorised_residuals(fitted))
            .and(&self.weights)
            .map_collect(|residual, weight| weight / (2.0 * residual.abs().max(width)))
    }
}

/// The check loss is `|r| / 2 + (τ − 1/2) r`, and only its first term has a kink.
fn smoothed_slopes(loss: Loss, residuals: Array1<f64>, width: f64) -> Array1<f64> {
    let curvature = 0.5 / width;
    match loss.quantile() {
        Some(level) => residuals.mapv_into(|r| (r * curvature).clamp(-0.5, 0.5) + (level - 0.5)),
        None => residuals.mapv_into(|r| loss.subgradient(r)),
    }
}
