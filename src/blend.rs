//! Averages of fitted models, chosen on held-out predictions.

use ndarray::Array1;

use crate::folds::{Scorer, best};
use crate::model::Model;

/// The most members of an average, repeats included.
const MOST_MEMBERS: usize = 4;
/// A further member must lower the held-out loss by this share.
const WORTH_ADDING: f64 = 1e-3;
/// A shift of the intercept must lower it by this share.
const WORTH_SHIFTING: f64 = 3e-3;

/// An average of candidates, plus a constant.
pub struct Blend<T> {
    /// Each member with its weight.
    pub members: Vec<(T, f64)>,
    pub shift: f64,
    /// The held-out loss in each fold.
    pub fold_losses: Array1<f64>,
}

impl Blend<usize> {
    /// Starts from the best candidate, and adds whichever most improves the plain average (Caruana
    /// and others, 2004). A fit that interpolates many rows has lost its quantile level, so if
    /// `may_shift`, held-out residuals set the intercept.
    pub fn choose(candidates: &[&Array1<f64>], scorer: &Scorer, may_shift: bool) -> Self {
        let shift =
            |predictions: &Array1<f64>| if may_shift { scorer.shift(predictions) } else { 0.0 };
        let score = |predictions: Array1<f64>| scorer.score(&(shift(&predictions) + predictions));
        let mut total = Array1::zeros(candidates[0].len());
        let (mut picks, mut kept, mut lowest) = (Vec::new(), 0, f64::INFINITY);
        for count in 1..=MOST_MEMBERS {
            let scores: Vec<f64> =
                candidates.iter().map(|&next| score((&total + next) / count as f64)).collect();
            let next = best(scores.iter().copied());
            total += candidates[next];
            picks.push(next);
            if count == 1 || scores[next] < lowest * (1.0 - WORTH_ADDING) {
                (kept, lowest) = (count, scores[next]);
            }
        }
        picks.truncate(kept);
        picks.sort_unstable();

        let blended =
            picks.iter().fold(total * 0.0, |sum, &pick| sum + candidates[pick]) / kept as f64;
        let shift = if lowest < scorer.score(&blended) * (1.0 - WORTH_SHIFTING) {
            shift(&blended)
        } else {
            0.0
        };
        let members = picks
            .chunk_by(|a, b| a == b)
            .map(|run| (run[0], run.len() as f64 / kept as f64))
            .collect();
        Self { members, shift, fold_losses: scorer.fold_losses(&(blended + shift)) }
    }
}

/// The weighted sum of models that were fitted to the same data.
pub fn average<'a>(mut members: impl Iterator<Item = (f64, &'a Model)>) -> Model {
    let (weight, first) = members.next().expect("at least one member");
    let mut total = Model {
        coef: &first.coef * weight,
        intercept: first.intercept * weight,
        covariate_coef: &first.covariate_coef * weight,
        centre: first.centre.clone(),
    };
    for (weight, model) in members {
        total.coef.scaled_add(weight, &model.coef);
        total.intercept += weight * model.intercept;
        total.covariate_coef.scaled_add(weight, &model.covariate_coef);
    }
    total
}
