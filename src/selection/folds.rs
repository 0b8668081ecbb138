//! Splits for cross-validation, and the scores of held-out predictions.

use ndarray::{Array1, Axis, s};
use serde::{Deserialize, Serialize};

use crate::data::Data;
use crate::linalg::product;
use crate::model::Model;
use crate::objective::loss::Loss;
use crate::objective::problem::Response;
use crate::runtime::error::{Result, ensure};

/// The standard errors by which a higher rank or a lighter penalty must win. Held-out loss barely
/// feels the noise that these let into directions of low variance, but the coefficient does.
pub(crate) const MARGIN: f64 = 1.0;

/// The rows to fit on and the rows to score on, as indices into the user's arrays.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Split {
    /// The rows to fit on.
    pub train: Vec<usize>,
    /// The rows to score on.
    pub test: Vec<usize>,
}

impl Split {
    /// `folds` consecutive blocks, each held out in turn, as scikit-learn's `KFold` makes them.
    pub fn k_fold(observations: usize, folds: usize) -> Result<Vec<Self>> {
        ensure!(
            (2..=observations).contains(&folds),
            "cv must lie between 2 and the {observations} observations, got {folds}"
        );
        let edge = |fold: usize| fold * (observations / folds) + fold.min(observations % folds);
        let split = |fold| {
            let (test, train) =
                (0..observations).partition(|row| (edge(fold)..edge(fold + 1)).contains(row));
            Self { train, test }
        };
        Ok((0..folds).map(split).collect())
    }
}

/// Training and held-out data.
pub(crate) struct Fold<'a> {
    pub split: Split,
    pub train: Data<'a>,
    pub test: Data<'a>,
}

impl<'a> Fold<'a> {
    pub fn new(data: &Data<'a>, split: Split) -> Result<Self> {
        Ok(Self { train: data.subset(&split.train)?, test: data.subset(&split.test)?, split })
    }

    /// One for each split that has weight on both sides.
    pub fn all(data: &Data<'a>, splits: &[Split]) -> Result<Vec<Self>> {
        let mut folds = splits
            .iter()
            .map(|split| Self::new(data, split.clone()))
            .collect::<Result<Vec<_>>>()?;
        folds.retain(|fold| fold.train.len() > 0 && fold.test.len() > 0);
        ensure!(
            !folds.is_empty(),
            "cv gave no split with weighted rows both to fit on and to score on"
        );
        Ok(folds)
    }

    /// The predictions for the held-out rows.
    pub fn predict(&self, model: &Model) -> Result<Array1<f64>> {
        let test = &self.test;
        let mut predictions =
            product(test.covariates.view(), &model.covariate_coef) + model.intercept;
        test.for_each_chunk(|start, chunk| {
            predictions
                .slice_mut(s![start..start + chunk.nrows()])
                .scaled_add(1.0, &model.contract(chunk));
            Ok(())
        })?;
        Ok(predictions)
    }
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
        let weights = &weights / weights.sum();
        let spread = Response::about_median(&y, weights.clone()).0.spread;
        let held_out = Response { y, weights, spread };
        let winsorised_y = (&held_out.y - reference)
            .mapv(|residual| held_out.winsorised(loss, residual))
            + reference;
        let effective_size = folds.iter().map(|fold| fold.test.effective_size()).sum();
        Self {
            loss,
            held_out,
            winsorised_y,
            effective_size,
            sizes: folds.iter().map(|fold| fold.test.len()).collect(),
        }
    }

    /// Scorers that each ignore one fold, or a fifth of them if there are many. A single fold stays.
    pub fn leaving_out_folds(&self) -> impl Iterator<Item = Self> {
        let mut end = 0;
        self.sizes.chunks(self.sizes.len().div_ceil(5)).map(move |sizes| {
            let (mut rest, start) = (self.clone(), end);
            end += sizes.iter().sum::<usize>();
            if self.sizes.len() > 1 {
                rest.held_out.weights.slice_mut(s![start..end]).fill(0.0);
                rest.held_out.weights /= rest.held_out.weights.sum();
            }
            rest
        })
    }

    /// The figure by which candidates are ranked; lower is better.
    pub fn score(&self, predictions: &Array1<f64>) -> f64 {
        self.loss.mean(&(&self.winsorised_y - predictions), &self.held_out.weights)
    }

    /// The standard error of the difference between two candidates' scores.
    pub fn standard_error(&self, first: &Array1<f64>, second: &Array1<f64>) -> f64 {
        let losses = |predictions: &Array1<f64>| {
            (&self.winsorised_y - predictions).mapv_into(|r: f64| self.loss.value(r))
        };
        let (differences, weights) = (losses(first) - losses(second), &self.held_out.weights);
        ((&differences - differences.dot(weights)).pow2().dot(weights) / self.effective_size).sqrt()
    }

    /// The constant that is best added to these predictions.
    pub fn shift(&self, predictions: &Array1<f64>) -> f64 {
        self.loss.best_constant(&(&self.winsorised_y - predictions), &self.held_out.weights)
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

/// Keeps the candidate with the lowest held-out loss. Of equals the earlier, and so simpler, one
/// stays.
pub(crate) struct Contest<T> {
    loss: Loss,
    /// The standard errors by which a later candidate must win.
    margin: f64,
    scorer: Option<Scorer>,
    /// Every candidate with its score.
    entries: Vec<(T, f64)>,
    /// The lowest score with its predictions, and its entry unless it came from an earlier contest.
    leader: Option<(f64, Array1<f64>, Option<usize>)>,
}

impl<T: PartialEq> Contest<T> {
    pub fn new(loss: Loss, margin: f64) -> Self {
        Self { loss, margin, scorer: None, entries: Vec::new(), leader: None }
    }

    /// Returns whether the candidate takes the lead.
    pub fn enter(&mut self, predictions: Array1<f64>, candidate: T, folds: &[Fold]) -> bool {
        let scorer = self.scorer.get_or_insert_with(|| Scorer::new(self.loss, folds, &predictions));
        let score = scorer.score(&predictions);
        let leads = self.leader.as_ref().is_none_or(|(lowest, leading, own)| {
            let margin = if own.is_some() {
                self.margin * scorer.standard_error(leading, &predictions)
            } else {
                0.0
            };
            best([*lowest, score + margin]) == 1
        });
        if leads {
            self.leader = Some((score, predictions, Some(self.entries.len())));
        }
        self.entries.push((candidate, score));
        leads
    }

    pub fn has_tried(&self, candidate: &T) -> bool {
        self.entries.iter().any(|(entry, _)| entry == candidate)
    }

    pub fn latest_score(&self) -> f64 {
        self.entries.last().map_or(f64::INFINITY, |&(_, score)| score)
    }

    pub fn winner(&self) -> Option<&T> {
        Some(&self.entries[self.leader.as_ref()?.2?].0)
    }

    pub fn fold_losses(&self) -> Option<Array1<f64>> {
        Some(self.scorer.as_ref()?.fold_losses(&self.leader.as_ref()?.1))
    }

    /// A contest among other candidates, which have this one's winner to beat.
    pub fn into_rival<U>(self) -> Contest<U> {
        let leader = self.leader.map(|(score, predictions, _)| (score, predictions, None));
        Contest {
            loss: self.loss,
            margin: self.margin,
            scorer: self.scorer,
            entries: Vec::new(),
            leader,
        }
    }
}

/// The position of the lowest score. Scores that differ only by rounding go to the earliest.
pub(crate) fn best(scores: impl IntoIterator<Item = f64>) -> usize {
    let lower = |best: (usize, f64), next: (usize, f64)| {
        if next.1 < best.1 * (1.0 - 1e-9) { next } else { best }
    };
    scores.into_iter().enumerate().fold((0, f64::INFINITY), lower).0
}
