//! How the levels of a search learn from the median, and how each is calibrated.
//!
//! The median is searched first and in full, whether or not it was asked for, so no level's fit
//! depends on which others are fitted. Every other level goes on from the median's winner. The
//! median's own slopes, with a shifted intercept, are a candidate too: where few rows lie beyond a
//! level, they often predict it better than slopes of its own.

use ndarray::Array1;

use super::fit::{Fit, Task};
use crate::objective::loss::Loss;
use crate::runtime::control::Control;
use crate::runtime::error::Result;
use crate::selection::candidates::{Candidates, Choice};
use crate::selection::folds::Fold;

/// The standard errors by which a level's own slopes must beat the median's. Set on
/// `benches/defaults.py` and the three squares.
const OWN_SLOPES_MARGIN: f64 = 0.5;
/// With fewer rows than this beyond a level, its own slopes are not tried. The winner would be the
/// one that was lucky on those rows, and the shift that they set would be too small.
const FEWEST_BEYOND: f64 = 10.0;

/// `search` takes a loss and the median's winner, and gives its own winner with the held-out
/// predictions. `fit` fits a winner to all the rows.
pub fn calibrated<Winner: Send + Sync>(
    task: Task,
    folds: &[Fold],
    symmetric: bool,
    control: &Control,
    search: impl Fn(Loss, Option<&Winner>) -> Result<(Array1<f64>, Winner)> + Sync,
    fit: impl Fn(Loss, &Winner) -> Result<Fit> + Sync,
) -> Result<Vec<Fit>> {
    let median = task.losses[0].central();
    let (median_predictions, guide) = search(median, None)?;

    let at_level = |loss: Loss| -> Result<(Choice<Loss>, Option<Fit>)> {
        let mut candidates = Candidates::new(loss, task.fit_intercept);
        // Without an intercept to shift, the median's fit is that of no other level.
        let shiftable = loss.quantile().filter(|_| task.fit_intercept);
        let beyond = shiftable.map(|level| level.min(1.0 - level) * task.data.effective_size());
        if loss == median || shiftable.is_some() {
            candidates.enter(median, median_predictions.clone(), 0.0, folds);
        }
        let mut own = None;
        if loss == median {
            own = Some(fit(median, &guide)?);
        } else if beyond.is_none_or(|rows| rows >= FEWEST_BEYOND) {
            let (predictions, winner) = search(loss, Some(&guide))?;
            if candidates.enter(loss, predictions, OWN_SLOPES_MARGIN, folds) {
                own = Some(fit(loss, &winner)?);
            }
        }
        Ok((candidates.choose(candidates.leader().expect("one has entered")), own))
    };
    let outcomes = control.map(task.losses.to_vec(), at_level)?;

    let mut fits = outcomes.iter().filter_map(|(_, fit)| fit.as_ref());
    let mut median_fit = fits.find(|fit| fit.loss == median).cloned();
    let finished = |((choice, own), &loss): ((Choice<Loss>, Option<Fit>), &Loss)| {
        let chosen = match (own, &median_fit) {
            (Some(own), _) => own,
            (None, Some(median_fit)) => median_fit.clone(),
            (None, None) => median_fit.insert(fit(median, &guide)?).clone(),
        };
        chosen.chosen(choice).finished(task.data, loss, symmetric)
    };
    outcomes.into_iter().zip(task.losses).map(finished).collect()
}
