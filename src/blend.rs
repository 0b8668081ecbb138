//! Averages of fitted models, chosen on held-out predictions.

use ndarray::Array1;

use crate::folds::best;
use crate::model::Model;

/// The most members of an average, repeats included.
const MOST_MEMBERS: usize = 4;
/// A further member must lower the held-out loss by this share.
const WORTH_ADDING: f64 = 1e-3;

/// Starts from the best candidate, and adds whichever most improves the plain average (Caruana and
/// others, 2004). Returns each member's position with its weight.
pub fn choose(candidates: &[&Array1<f64>], score: impl Fn(&Array1<f64>) -> f64) -> Vec<(usize, f64)> {
    let mut total = Array1::zeros(candidates[0].len());
    let (mut members, mut kept, mut lowest) = (Vec::new(), 0, f64::INFINITY);
    for count in 1..=crate::knob("MEMBERS", MOST_MEMBERS as f64) as usize {
        let scores: Vec<f64> = candidates.iter().map(|&next| score(&((&total + next) / count as f64))).collect();
        let next = best(scores.iter().copied());
        total += candidates[next];
        members.push(next);
        if count == 1 || scores[next] < lowest * (1.0 - WORTH_ADDING) {
            (kept, lowest) = (count, scores[next]);
        }
    }
    members[..kept].sort_unstable();
    members[..kept].chunk_by(|a, b| a == b).map(|run| (run[0], run.len() as f64 / kept as f64)).collect()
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
