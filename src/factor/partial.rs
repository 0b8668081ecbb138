//! Partial quantile tensor regression and tensor envelope partial least squares.

use super::alternating::{Candidate, Decomposition, Options, Search};
use super::directions::Variant;
use super::fit::{Fit, Ranks, Task};
use super::reduction::Reduction;
use crate::factor::fit::MARGIN;
use crate::runtime::control::Control;
use crate::runtime::error::{Result, ensure};
use crate::selection::candidates::Candidates;

/// The authors' limit on cross-validated ranks.
const MOST_RANK: usize = 11;
/// A refit reads `X` thousands of times, so it is not tried on more entries than this.
const MOST_ENTRIES_TO_REFIT: usize = 1 << 25;

/// Reduces `X` to a small core along the directions that vary with the response, and regresses on
/// it.
///
/// With `refine` and cross-validated ranks it also tries Tucker fits from that start, and keeps one
/// if its held-out loss is lower. `X` is read in chunks and never copied.
pub fn partial(
    task: Task,
    variant: Variant,
    ranks: &Ranks,
    refine: bool,
    control: &Control,
) -> Result<Vec<Fit>> {
    let mut reduction = Reduction::new(task, variant, *ranks == Ranks::CrossValidated, control)?;
    let levels = 0..task.losses.len();
    let fits = match ranks {
        Ranks::CrossValidated => levels
            .map(|level| cross_validate(&mut reduction, level, refine))
            .collect::<Result<_>>()?,
        Ranks::Fixed(ranks) => {
            let ranks = task.mode_ranks(ranks)?;
            ensure!(
                reduction.allows(&ranks),
                "ranks {ranks:?} leave no fewer unknowns than the {} observations",
                task.data.len()
            );
            fit_at(&mut reduction, vec![ranks; levels.len()])?
        }
        &Ranks::EigenvalueRatio { max_rank } => {
            let ranks = levels
                .map(|level| reduction.ratio_ranks(level, max_rank))
                .collect::<Result<_>>()?;
            fit_at(&mut reduction, ranks)?
        }
    };
    fits.into_iter()
        .zip(task.losses)
        .map(|(fit, &loss): (Fit, _)| fit.finished(task.data, loss, reduction.symmetric))
        .collect()
}

/// Fits each level at its own ranks.
fn fit_at(reduction: &mut Reduction, ranks: Vec<Vec<usize>>) -> Result<Vec<Fit>> {
    let largest: Vec<usize> = (0..ranks[0].len())
        .map(|mode| ranks.iter().map(|ranks| ranks[mode]).max().unwrap_or(1))
        .collect();
    reduction.reach(&largest)?;
    reduction.control.map(ranks.iter().enumerate().collect(), |(level, ranks)| {
        reduction.fit(reduction.whole(), level, ranks)
    })
}

/// Tries equal ranks until they stop paying, and then moves one mode at a time.
fn cross_validate(reduction: &mut Reduction, level: usize, refine: bool) -> Result<Fit> {
    let (Task { data, losses, fit_intercept, .. }, symmetric) =
        (reduction.task, reduction.symmetric);
    let mut candidates = Candidates::new(losses[level], refine && fit_intercept);
    let margin = if refine { MARGIN } else { 0.0 };
    let mut enter = |candidates: &mut Candidates<Candidate>, ranks: Vec<usize>| {
        if candidates.find(&(ranks.clone(), Vec::new())).is_some()
            || ranks.iter().any(|&rank| rank > MOST_RANK)
            || !reduction.allows(&ranks)
        {
            return Ok(false);
        }
        reduction.reach(&ranks)?;
        let predictions = reduction.held_out(level, &ranks)?;
        Ok(candidates.enter((ranks, Vec::new()), predictions, margin, &reduction.folds))
    };
    let mut misses = 0;
    for rank in 1..=MOST_RANK {
        misses =
            if enter(&mut candidates, data.shape().iter().map(|&size| size.min(rank)).collect())? {
                0
            } else {
                misses + 1
            };
        if misses == 3 {
            break;
        }
    }
    ensure!(
        candidates.leader().is_some(),
        "the training folds are too small for any ranks; use fewer folds or fixed ranks"
    );
    // Symmetric matrices keep one rank.
    let mut improved = !symmetric;
    while std::mem::take(&mut improved) {
        let centre = candidates.leader().expect("just checked").candidate.0.clone();
        for (step, mode) in
            [-1, 1].into_iter().flat_map(|step| (0..centre.len()).map(move |mode| (step, mode)))
        {
            let mut ranks = centre.clone();
            ranks[mode] = ranks[mode].saturating_add_signed(step);
            improved |= enter(&mut candidates, ranks)?;
        }
    }

    let leader = candidates.leader().expect("just checked");
    let plain = reduction
        .fit(reduction.whole(), level, &leader.candidate.0)?
        .chosen(candidates.choose(leader));
    if !refine || data.chunks().is_some() || data.len() * data.entries() > MOST_ENTRIES_TO_REFIT {
        return Ok(plain);
    }
    let options = Options { alpha_l1: Some(0.0), ..Options::default() };
    let refit = Search { level, form: Decomposition::Tucker, options: &options }
        .run(reduction, None, candidates)?;
    Ok(refit.unwrap_or(plain))
}
