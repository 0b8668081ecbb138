//! The scores of held-out predictions, and the calibration of a level.

use ndarray::{Array1, Axis, s};

use super::folds::Fold;
use crate::linalg::vector::weighted_quantile;
use crate::objective::loss::Loss;
use crate::objective::problem::Response;

/// The most scorers that [`Scorer::leaving_out_folds`] gives.
const MOST_RESAMPLES: usize = 5;

/// An error in the level that is below this share of the rarer side is not worth any refits.
const HARMLESS_ERROR: f64 = 0.1;

/// Whether a fit with so many unknowns can miss its level on new rows by enough to need calibrating.
///
/// It interpolates at most as many rows, and new rows like those fall on either side of it. That
/// moves the level towards a half by their share of `|τ − ½|`; skewed errors move the median a little.
pub(crate) fn may_miss_level(loss: Loss, unknowns: usize, observations: f64) -> bool {
    loss.quantile().is_some_and(|level| {
        let error = (level - 0.5).abs().max(0.1) * unknowns as f64 / observations;
        error > HARMLESS_ERROR * level.min(1.0 - level)
    })
}

/// Scores predictions for the held-out rows of all folds, laid end to end.
#[derive(Clone)]
pub(crate) struct Scorer {
    loss: Loss,
    held_out: Response,
    /// `y` with its outliers winsorised. That changes every candidate's check loss by the same
    /// amount, and keeps the differences between them from drowning.
    winsorised_y: Array1<f64>,
    sizes: Vec<usize>,
    effective_size: f64,
}

impl Scorer {
    /// `reference` holds any reasonable predictions. Outliers are measured from them.
    pub fn new(loss: Loss, folds: &[Fold], reference: &Array1<f64>) -> Self {
        let y: Array1<f64> = folds.iter().flat_map(|fold| fold.test.y.iter().copied()).collect();
        let weights: Array1<f64> =
            folds.iter().flat_map(|fold| fold.test.sample_weight.iter().copied()).collect();
        let (centred, median) = Response::about_median(&y, &weights / weights.sum());
        // A wild value in X gives a wild prediction, from which no outlier can be measured.
        let reference = reference.mapv(|value| median + centred.winsorised(loss, value - median));
        let winsorised_y = (&y - &reference).mapv(|r| centred.winsorised(loss, r)) + reference;
        Self {
            loss,
            effective_size: centred.weights.pow2().sum().recip(),
            held_out: Response { y, ..centred },
            winsorised_y,
            sizes: folds.iter().map(|fold| fold.test.len()).collect(),
        }
    }

    /// Scorers that each ignore one fold, or a fifth of them if there are many. A single fold stays.
    pub fn leaving_out_folds(&self) -> impl Iterator<Item = Self> {
        let mut end = 0;
        self.sizes.chunks(self.sizes.len().div_ceil(MOST_RESAMPLES)).map(move |sizes| {
            let (mut rest, start) = (self.clone(), end);
            end += sizes.iter().sum::<usize>();
            if self.sizes.len() > 1 {
                rest.held_out.weights.slice_mut(s![start..end]).fill(0.0);
                rest.held_out.weights /= rest.held_out.weights.sum();
            }
            rest
        })
    }

    /// No one row may cost a candidate more than an outlier in `y` could, or a wild value in `X`
    /// would decide the choice alone.
    fn losses(&self, predictions: &Array1<f64>) -> Array1<f64> {
        let capped = |residual: f64| 2.0 * self.held_out.winsorised(self.loss, residual / 2.0);
        (&self.winsorised_y - predictions).mapv_into(|residual| self.loss.value(capped(residual)))
    }

    /// The figure by which candidates are ranked; lower is better.
    pub fn score(&self, predictions: &Array1<f64>) -> f64 {
        self.losses(predictions).dot(&self.held_out.weights)
    }

    /// The standard error of the difference between two candidates' scores.
    pub fn standard_error(&self, first: &Array1<f64>, second: &Array1<f64>) -> f64 {
        let (differences, weights) =
            (self.losses(first) - self.losses(second), &self.held_out.weights);
        ((&differences - differences.dot(weights)).pow2().dot(weights) / self.effective_size).sqrt()
    }

    /// Calibration: what to add to the intercept so that the level holds on new rows.
    ///
    /// A fit is drawn towards its own rows, so their residuals sit at the right level and those of
    /// new rows do not. The shift is the level's quantile of the held-out residuals. The `k`-th of
    /// `n` of them has a share `k / (n + 1)` of new ones below it, which sets `k`. A mean needs none.
    pub fn shift(&self, predictions: &Array1<f64>) -> f64 {
        let y = &self.held_out.y;
        // Every fit to a constant response is exact, however rough the folds' were.
        let varies = y.iter().any(|&value| value != y[0]);
        let Some(level) = self.loss.quantile().filter(|_| varies) else { return 0.0 };
        let level = (level + (level - 0.5) / self.effective_size).clamp(0.0, 1.0);
        weighted_quantile(&(&self.winsorised_y - predictions), &self.held_out.weights, level)
    }

    /// The mean held-out loss in each fold.
    pub fn fold_losses(&self, predictions: &Array1<f64>) -> Array1<f64> {
        let residuals = &self.held_out.y - predictions;
        let mut rest = (residuals.view(), self.held_out.weights.view());
        let fold_loss = |&size: &usize| {
            let ((residuals, later_residuals), (weights, later_weights)) =
                (rest.0.split_at(Axis(0), size), rest.1.split_at(Axis(0), size));
            rest = (later_residuals, later_weights);
            self.loss.mean(residuals, weights) / weights.sum()
        };
        self.sizes.iter().map(fold_loss).collect()
    }
}
