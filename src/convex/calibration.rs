//! Calibration of single fits: each intercept is shifted by the residuals of rough fits to the folds.
//!
//! A fit changes smoothly with its level. So among close levels only some, the anchors, are fitted to
//! the folds, and the held-out predictions of the others are interpolated.

use ndarray::Array1;

use super::fitter::Fit;
use super::folded::{Folded, Start, Track, Trial};
use super::prepared::Prepared;
use super::recipe::Recipe;
use super::refinement::Refinement;
use super::settings::Strengths;
use crate::model::predict_rows;
use crate::objective::loss::Loss;
use crate::runtime::control::Control;
use crate::runtime::error::Result;
use crate::selection::candidates::best;
use crate::selection::scoring::{Scorer, may_miss_level};

/// A level may lie between two anchors whose odds, `τ / (1 − τ)`, are within this factor. At 19
/// levels, coverage and loss on the tasks of `benches/defaults.py` are as with every level an anchor.
const WIDEST_ODDS: f64 = 20.0;

/// A fit that may miss its level on new rows.
struct Level {
    /// Its place among the fits.
    position: usize,
    recipe: Recipe,
    is_adaptive: bool,
    log_odds: f64,
}

pub struct Calibration {
    /// Rising.
    levels: Vec<Level>,
    /// Indices into `levels`, from the first to the last.
    anchors: Vec<usize>,
}

impl Calibration {
    /// `None` if none of these fits needs it.
    pub fn new(fits: impl Iterator<Item = (Loss, Strengths)>, prepared: &Prepared) -> Option<Self> {
        let unknowns = prepared.layout.len() + prepared.basis.len();
        let level = |(position, (loss, strengths)): (usize, (Loss, Strengths))| {
            let (tau, noise) = loss.quantile().zip(loss.slope_deviation())?;
            may_miss_level(loss, unknowns, prepared.effective_size).then(|| {
                let first = prepared.noise_levels().alphas(strengths, noise);
                let recipe = Recipe { loss, noise, first, second: None };
                let log_odds = (tau / (1.0 - tau)).ln();
                Level { position, recipe, is_adaptive: strengths.adaptive, log_odds }
            })
        };
        let mut levels: Vec<Level> = fits.enumerate().filter_map(level).collect();
        levels.sort_by(|a, b| a.log_odds.total_cmp(&b.log_odds));
        let mut anchors: Vec<usize> = Vec::new();
        for k in 0..levels.len() {
            // The fits of a path share one level, and are all anchors.
            let is_between = anchors.last().zip(levels.get(k + 1)).is_some_and(|(&last, next)| {
                let distance = next.log_odds - levels[last].log_odds;
                distance > 0.0 && distance <= WIDEST_ODDS.ln()
            });
            anchors.extend((!is_between).then_some(k));
        }
        (!levels.is_empty()).then_some(Self { levels, anchors })
    }

    /// Each anchor's held-out predictions. The fits go outwards from the most central one.
    pub fn hold_out(&self, folded: &Folded, control: &Control) -> Result<Vec<Array1<f64>>> {
        let anchors = Vec::from_iter(self.anchors.iter().map(|&k| &self.levels[k]));
        let recipes = Vec::from_iter(anchors.iter().map(|level| level.recipe));
        let track = |recipes, start| Track { recipes, start, with_whole: false };
        let centre = best(anchors.iter().map(|level| level.log_odds.abs()));
        let mut trials =
            folded.run(vec![track(vec![recipes[centre]], Start::default())], control)?;
        let sides =
            [recipes[..centre].iter().rev().copied().collect(), recipes[centre + 1..].to_vec()];
        let sides = sides.into_iter().filter(|side: &Vec<Recipe>| !side.is_empty());
        trials.extend(
            folded.run(sides.map(|side| track(side, trials[0].end.clone())).collect(), control)?,
        );
        trials[..=centre].reverse();

        let finish = |(trial, level): (Trial, &Level)| {
            if !level.is_adaptive {
                return Ok(trial.predictions);
            }
            let recipe = Recipe { second: Some((Refinement::Adaptive, 1.0)), ..level.recipe };
            Ok(folded.run(vec![track(vec![recipe], trial.end)], control)?.remove(0).predictions)
        };
        trials.into_iter().zip(anchors).map(finish).collect()
    }

    /// Shifts the intercepts of the `fits`, given what [`Self::hold_out`] found.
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
