//! Splits for cross-validation, and the scores of held-out predictions.

use ndarray::{Array1, Array2, Axis};

use crate::data::Data;
use crate::error::{Result, ensure};
use crate::linalg::vector::{flat_mut, weighted_quantile};
use crate::loss::Loss;
use crate::model::Model;
use crate::problem::Response;

/// The rows to fit on and the rows to score on, as indices into the user's arrays.
#[derive(Debug, Clone, PartialEq)]
pub struct Split {
    /// The rows to fit on.
    pub train: Vec<usize>,
    /// The rows to score on.
    pub test: Vec<usize>,
}

impl Split {
    /// `folds` consecutive blocks, each held out in turn, as scikit-learn's `KFold` makes them.
    pub fn k_fold(observations: usize, folds: usize) -> Vec<Self> {
        let edge = |fold: usize| fold * (observations / folds) + fold.min(observations % folds);
        let split = |fold| {
            let (test, train) =
                (0..observations).partition(|row| (edge(fold)..edge(fold + 1)).contains(row));
            Self { train, test }
        };
        (0..folds).map(split).collect()
    }
}

/// Training and held-out data.
pub(crate) struct Fold<'a> {
    pub train: Data<'a>,
    pub test: Data<'a>,
}

impl<'a> Fold<'a> {
    /// One for each split that has weight on both sides.
    pub fn all(data: &Data<'a>, splits: &[Split]) -> Result<Vec<Self>> {
        let mut folds = Vec::new();
        for split in splits {
            let (train, test) = (data.subset(&split.train)?, data.subset(&split.test)?);
            if train.len() > 0 && test.len() > 0 {
                folds.push(Self { train, test });
            }
        }
        ensure!(
            !folds.is_empty(),
            "cv gave no split with weighted rows both to fit on and to score on"
        );
        Ok(folds)
    }

    /// Reads the held-out rows once, and gives a function that predicts them.
    pub fn predictor(&self) -> Result<impl Fn(&Model) -> Array1<f64>> {
        let mut rows = Array2::zeros((self.test.len(), self.test.entries()));
        flat_mut(&mut rows)
            .chunks_mut(self.test.entries())
            .enumerate()
            .try_for_each(|(i, row)| self.test.read(i, row))?;
        let covariates = self.test.covariates.view();
        Ok(move |model: &Model| {
            model.contract(rows.view())
                + crate::linalg::product(covariates, &model.covariate_coef)
                + model.intercept
        })
    }
}

/// Scores predictions for the held-out rows of all folds, laid end to end.
pub(crate) struct Scorer {
    loss: Loss,
    held_out: Response,
    /// `y` with its outliers pulled in. That changes every candidate's check loss by the same amount,
    /// and keeps the differences between them from drowning.
    tamed_y: Array1<f64>,
    sizes: Vec<usize>,
}

impl Scorer {
    /// `reference` holds any reasonable predictions. Outliers are measured from them.
    pub fn new(loss: Loss, folds: &[Fold], reference: &Array1<f64>) -> Self {
        let y: Array1<f64> = folds.iter().flat_map(|fold| fold.test.y.iter().copied()).collect();
        let weights: Array1<f64> =
            folds.iter().flat_map(|fold| fold.test.sample_weight.iter().copied()).collect();
        let weights = &weights / weights.sum();
        let spread =
            Response::new(&y - weighted_quantile(&y, &weights, 0.5), weights.clone()).spread;
        let held_out = Response { y, weights, spread };
        let tamed_y = (&held_out.y - reference).mapv(|residual| held_out.pulled_in(loss, residual))
            + reference;
        Self { loss, held_out, tamed_y, sizes: folds.iter().map(|fold| fold.test.len()).collect() }
    }

    /// The figure by which candidates are ranked; lower is better.
    pub fn score(&self, predictions: &Array1<f64>) -> f64 {
        self.loss.mean(&(&self.tamed_y - predictions), &self.held_out.weights)
    }

    /// The constant that is best added to these predictions.
    pub fn shift(&self, predictions: &Array1<f64>) -> f64 {
        self.loss.best_constant(&(&self.tamed_y - predictions), &self.held_out.weights)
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

/// The position of the lowest score. Scores that differ only by rounding go to the earliest.
pub(crate) fn best(scores: impl IntoIterator<Item = f64>) -> usize {
    let lower = |best: (usize, f64), next: (usize, f64)| {
        if next.1 < best.1 * (1.0 - 1e-9) { next } else { best }
    };
    scores.into_iter().enumerate().fold((0, f64::INFINITY), lower).0
}
