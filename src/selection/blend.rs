//! Averages of fitted models, chosen on held-out predictions.

use ndarray::Array1;

use crate::model::Model;
use crate::selection::folds::{Scorer, best};

/// A partner, or the whole average, must lower the held-out loss by this share.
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
    /// Picks the best candidate and its best partner once without each fold, and averages the picks,
    /// which steadies the choice (Caruana and others, 2004). The first candidate stands alone unless
    /// that beats it. A fit that interpolates many rows has lost its quantile level, so if
    /// `may_shift`, held-out residuals set the intercept.
    pub fn choose(candidates: &[&Array1<f64>], scorer: &Scorer, may_shift: bool) -> Self {
        let score = |scorer: &Scorer, predictions: &Array1<f64>| match may_shift {
            true => scorer.score(&(predictions + scorer.shift(predictions))),
            false => scorer.score(predictions),
        };
        let pair = |scorer: Scorer| {
            let first = best(candidates.iter().map(|&own| score(&scorer, own)));
            let with = |&other: &&Array1<f64>| score(&scorer, &((candidates[first] + other) / 2.0));
            let scores: Vec<f64> = candidates.iter().map(with).collect();
            let partner = best(scores.iter().copied());
            [
                first,
                if scores[partner] < scores[first] * (1.0 - WORTH_ADDING) {
                    partner
                } else {
                    first
                },
            ]
        };
        let mut picks: Vec<usize> = scorer.leaving_out_folds().flat_map(pair).collect();
        picks.sort_unstable();
        let total = picks.iter().fold(candidates[0] * 0.0, |sum, &pick| sum + candidates[pick]);
        let mut blended = total / picks.len() as f64;
        if score(scorer, &blended) >= score(scorer, candidates[0]) * (1.0 - WORTH_ADDING) {
            (picks, blended) = (vec![0], candidates[0].clone());
        }

        let pays = score(scorer, &blended) < scorer.score(&blended) * (1.0 - WORTH_SHIFTING);
        let shift = if pays { scorer.shift(&blended) } else { 0.0 };
        let members = picks
            .chunk_by(|a, b| a == b)
            .map(|run| (run[0], run.len() as f64 / picks.len() as f64))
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
