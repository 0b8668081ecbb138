//! Calibration of single fits: each intercept is shifted by the residuals of rough fits to the folds.
//!
//! A fit changes smoothly with its level. So among close levels only some, the anchors, are fitted to
//! the folds, and the held-out predictions of the others are interpolated.

use ndarray::Array1;

use super::fitter::Fit;
use super::folded::{Folded, Start, Track};
use super::prepared::Prepared;
use super::recipe::Recipe;
use super::refinement::Refinement;
use super::settings::Strengths;
use crate::model::predict_rows;
use crate::objective::loss::Loss;
use crate::runtime::control::Control;
use crate::runtime::error::Result;
use crate::selection::scoring::{Scorer, may_miss_level};

/// A level may lie between two anchors whose odds, `τ / (1 − τ)`, are within this factor. At 19
/// levels, coverage and loss on the tasks of `benches/defaults.py` are as with every level an anchor.
const WIDEST_ODDS: f64 = 20.0;

/// A fit that may miss its level on new rows.
struct Level {
    /// Its place in the run.
    position: usize,
    recipe: Recipe,
    strengths: Strengths,
    log_odds: f64,
}

/// The calibration of one run of fits.
pub struct Calibration {
    levels: Vec<Level>,
    /// Rising indices into `levels`, with the first and the last.
    anchors: Vec<usize>,
}

impl Calibration {
    /// The levels in the `run` must be in order, rising or falling.
    pub fn new(run: impl Iterator<Item = (Loss, Strengths)>, prepared: &Prepared) -> Self {
        let unknowns = prepared.layout.len() + prepared.basis.len();
        let level = |(position, (loss, strengths)): (usize, (Loss, Strengths))| {
            let (tau, noise) = loss.quantile().zip(loss.slope_deviation())?;
            may_miss_level(loss, unknowns, prepared.effective_size).then(|| {
                let first = prepared.noise_levels().alphas(strengths, noise);
                let recipe = Recipe { loss, noise, first, second: None };
                Level { position, recipe, strengths, log_odds: (tau / (1.0 - tau)).ln() }
            })
        };
        let levels: Vec<Level> = run.enumerate().filter_map(level).collect();
        let mut anchors: Vec<usize> = Vec::new();
        for k in 0..levels.len() {
            let is_between = anchors.last().zip(levels.get(k + 1)).is_some_and(|(&last, next)| {
                let distance = (next.log_odds - levels[last].log_odds).abs();
                distance > 0.0 && distance <= WIDEST_ODDS.ln()
            });
            anchors.extend((!is_between).then_some(k));
        }
        Self { levels, anchors }
    }

    pub fn is_empty(&self) -> bool {
        self.levels.is_empty()
    }

    /// Each anchor's held-out predictions.
    pub fn hold_out(&self, folded: &Folded, control: &Control) -> Result<Vec<Array1<f64>>> {
        let follow = |recipe, start| {
            let track = Track { recipes: vec![recipe], start, with_whole: false };
            folded.follow(track, control).map(|mut trials| trials.remove(0))
        };
        let mut start = Start::default();
        let predict = |&anchor: &usize| {
            let Level { recipe, strengths, .. } = self.levels[anchor];
            let mut trial = follow(recipe, std::mem::take(&mut start))?;
            start = trial.end;
            if strengths.adaptive {
                let second = Some((Refinement::Adaptive, 1.0));
                trial = follow(Recipe { second, ..recipe }, start.clone())?;
            }
            Ok(trial.predictions)
        };
        self.anchors.iter().map(predict).collect()
    }

    /// Shifts the intercepts of the run's `fits`, given what [`Self::hold_out`] found.
    pub fn shift(&self, fits: &mut [Fit], held_out: &[Array1<f64>], folded: &Folded) -> Result<()> {
        let (Self { levels, anchors }, Folded { data, folds, .. }) = (self, folded);
        // The shift makes up for the fit's error, which is larger on a fold's share of the rows. In a
        // search, picking the lowest held-out loss errs about as much the other way.
        let trained: usize = folds.iter().map(|fold| fold.train.len()).sum();
        let seen = trained as f64 / (folds.len() * data.len()) as f64;
        // Between anchors the mean prediction follows the final fits, which need not be straight.
        let mut means = Array1::zeros(levels.len());
        if anchors.len() < levels.len() {
            let models = Vec::from_iter(levels.iter().map(|own| fits[own.position].model.clone()));
            means = data.weights().dot(&predict_rows(&models, data)?);
        }
        let about_mean = |anchor: usize| &held_out[anchor] - means[anchors[anchor]];
        for (k, level) in levels.iter().enumerate() {
            let predictions = match anchors.binary_search(&k) {
                Ok(anchor) => held_out[anchor].clone(),
                Err(next) => {
                    let [low, high] = [next - 1, next].map(|own| levels[anchors[own]].log_odds);
                    let share = (level.log_odds - low) / (high - low);
                    about_mean(next - 1) * (1.0 - share) + about_mean(next) * share + means[k]
                }
            };
            let (scorer, fit) =
                (Scorer::new(level.recipe.loss, folds, &predictions), &mut fits[level.position]);
            fit.shift = scorer.shift(&predictions) * seen.sqrt();
            fit.model.intercept += fit.shift;
        }
        Ok(())
    }
}
