//! What the factor models take and return.

use ndarray::{Array1, Array2, ArrayD};

use crate::data::Data;
use crate::model::Model;
use crate::objective::loss::Loss;
use crate::runtime::error::{Result, ensure};
use crate::runtime::warning::Warning;
use crate::selection::candidates::{Candidates, Choice};
use crate::selection::folds::Fold;
use crate::selection::split::Split;

/// The standard errors by which a higher rank or a lighter penalty must win. Held-out loss barely
/// feels the noise that these let into directions of low variance, but the coefficient does. Set on
/// the three squares of `benches/tensor_paper.py`.
pub(super) const MARGIN: f64 = 1.0;

/// How the rank of each mode is set.
#[derive(Debug, Clone, PartialEq)]
pub enum Ranks {
    /// One for each mode, or one for them all.
    Fixed(Vec<usize>),
    /// Where the signal's eigenvalues fall most steeply, up to `max_rank`.
    EigenvalueRatio {
        /// A larger one lets a ratio of two noise eigenvalues win.
        max_rank: usize,
    },
    /// By the held-out loss.
    CrossValidated,
}

/// What every factor model is given.
#[derive(Clone, Copy)]
pub struct Task<'a, 'x> {
    /// `X` has two or more modes.
    pub data: &'a Data<'x>,
    /// One model is fitted for each.
    pub losses: &'a [Loss],
    /// Whether to fit a constant.
    pub fit_intercept: bool,
    /// Used only if something is cross-validated.
    pub splits: &'a [Split],
}

impl Task<'_, '_> {
    pub(super) fn check(&self) -> Result<()> {
        crate::objective::loss::ascending(self.losses)?;
        self.data.expect_tensors()?;
        let (observations, unknowns) = (self.data.len(), 2 + self.data.covariates.ncols());
        ensure!(
            observations > unknowns,
            "a factor model needs more than {unknowns} observations, got n_samples = {observations}"
        );
        Ok(())
    }

    /// Checks fixed ranks, and gives one for each mode.
    pub(super) fn mode_ranks(&self, ranks: &[usize]) -> Result<Vec<usize>> {
        let shape = self.data.shape();
        ensure!(
            ranks.len() == 1 || ranks.len() == shape.len(),
            "ranks must hold one number for each mode of {shape:?}, got {ranks:?}"
        );
        let all: Vec<usize> = ranks.iter().copied().cycle().take(shape.len()).collect();
        ensure!(
            all.iter().zip(shape).all(|(rank, size)| (1..=*size).contains(rank)),
            "ranks must lie between 1 and {shape:?}, got {ranks:?}"
        );
        Ok(all)
    }
}

/// Whether the second of two held-out `predictions` wins by `margin` standard errors.
pub(super) fn beats(
    loss: Loss,
    calibrated: bool,
    predictions: [&Array1<f64>; 2],
    margin: f64,
    folds: &[Fold],
) -> bool {
    let mut candidates = Candidates::new(loss, calibrated);
    predictions.map(|own| candidates.enter((), own.clone(), margin, folds))[1]
}

/// The most slopes that, with the intercept and the covariates, are fewer than the rows.
pub(super) fn max_slopes(data: &Data) -> usize {
    data.len().saturating_sub(2 + data.covariates.ncols())
}

/// `values`, one for each row of `subset`, as a vector over all of `data` with zeros elsewhere.
pub(super) fn spread_over(data: &Data, subset: &Data, values: &Array1<f64>) -> Array1<f64> {
    let mut all = Array1::zeros(data.len());
    data.positions_of(subset)
        .into_iter()
        .zip(values)
        .for_each(|(position, value)| all[position] += value);
    all
}

/// The weights of `subset`, which sum to one, over all of `data`.
pub(super) fn weights_within(data: &Data, subset: &Data) -> Array1<f64> {
    spread_over(data, subset, &subset.weights())
}

/// A model whose coefficient is built from one factor for each mode.
#[derive(Debug, Clone)]
pub struct Fit {
    /// For symmetric matrices, its coefficient is the symmetric part of what the factors give.
    pub model: Model,
    /// What the slopes were fitted under. A search may give another level the median's.
    pub loss: Loss,
    /// Each has a row for every index of its mode.
    pub factors: Vec<Array2<f64>>,
    /// The coefficient is `core ×₁ W₁ … ×ₘ Wₘ`.
    pub core: ArrayD<f64>,
    /// Set if the factors were fitted in turn.
    pub sweeps: Option<Sweeps>,
    /// The held-out loss in each fold, if anything was cross-validated.
    pub fold_losses: Option<Array1<f64>>,
    /// What calibration added to the intercept.
    pub shift: f64,
    /// Empty if all is well.
    pub warnings: Vec<Warning>,
}

/// The outcome of fitting the factors in turn.
#[derive(Debug, Clone, Copy)]
pub struct Sweeps {
    /// The strength of the lasso.
    pub alpha_l1: f64,
    /// The strength of the fused penalty.
    pub alpha_fused: f64,
    /// The weighted mean of [`Fit::loss`] plus the penalties, before any shift. The problem is not convex, so there is no bound.
    pub objective: f64,
    /// How many sweeps over the factors were made.
    pub count: usize,
}

impl Fit {
    pub(super) fn new(
        model: Model,
        loss: Loss,
        factors: Vec<Array2<f64>>,
        core: ArrayD<f64>,
    ) -> Self {
        Self {
            model,
            loss,
            factors,
            core,
            sweeps: None,
            fold_losses: None,
            shift: 0.0,
            warnings: Vec::new(),
        }
    }

    /// The fit as the outcome of a search.
    pub(super) fn chosen<T>(mut self, Choice { shift, fold_losses, .. }: Choice<T>) -> Self {
        self.model.intercept += shift;
        Self { shift, fold_losses: Some(fold_losses), ..self }
    }

    /// The last step before a fit goes to the user.
    pub(super) fn finished(mut self, data: &Data, loss: Loss, symmetric: bool) -> Result<Self> {
        self.model.check_finite()?;
        if symmetric {
            self.model.coef = (&self.model.coef + &self.model.coef.t()) / 2.0;
        }
        self.warnings.extend(loss.too_few(data.effective_size()));
        Ok(self)
    }
}
