//! The search for the ranks of a partial fit, at one level.

use super::block::Baseline;
use super::fit::MARGIN;
use super::reduced::RoughFit;
use super::reduction::Projection;
use crate::runtime::error::{Error, Result};
use crate::selection::candidates::{Candidates, Choice, Entry, best};

/// The authors' limit on cross-validated ranks.
const MOST_RANK: usize = 11;
/// So many equal ranks in a row may fail to take the lead before the rest are given up.
const PATIENCE: usize = 3;

/// Tries equal ranks until they stop paying, or else those about the `guide`, and then moves one
/// mode at a time.
///
/// With a `baseline` the folds' fits are rough, their levels are calibrated, and a higher rank must
/// win by a margin. Without one this is the published search.
pub fn choose_ranks(
    projection: &mut Projection,
    baseline: Option<&Baseline>,
    guide: Option<&[usize]>,
) -> Result<Choice<Vec<usize>>> {
    let calibrated = baseline.is_some_and(|baseline| baseline.has_intercept);
    let (reduction, candidates) =
        (projection.reduction, Candidates::new(projection.loss, calibrated));
    let mut search = RankSearch { projection, baseline, candidates, rough_fits: Vec::new() };
    let shape = reduction.task.data.shape();
    let changed = |ranks: &[usize], change: &dyn Fn(usize) -> usize| -> Vec<usize> {
        ranks.iter().zip(shape).map(|(&rank, &size)| change(rank).clamp(1, size)).collect()
    };
    if let Some(guide) = guide {
        let changes: [fn(usize) -> usize; 4] = [|r| r / 2, |r| r - 1, |r| r, |r| r + 1];
        search.enter(changes.map(|change| changed(guide, &change)).to_vec())?;
    } else {
        // All that lie within the patience will be tried, so they are fitted together.
        let (mut tried, mut last) = (0, 1 + PATIENCE);
        while tried < last {
            search.enter((tried + 1..=last).map(|rank| changed(shape, &|_| rank)).collect())?;
            let leading = search.leader()?.candidate.iter().copied().max().unwrap_or(1);
            (tried, last) = (last, MOST_RANK.min(leading + PATIENCE));
        }
    }
    // Symmetric matrices keep one rank.
    let mut centre = Vec::new();
    while !reduction.symmetric && centre != search.leader()?.candidate {
        centre.clone_from(&search.leader()?.candidate);
        let moved = |step: isize, mode: usize| {
            let mut ranks = centre.clone();
            ranks[mode] = ranks[mode].saturating_add_signed(step);
            ranks
        };
        let moves = [-1, 1]
            .into_iter()
            .flat_map(|step| (0..shape.len()).map(move |mode| moved(step, mode)));
        search.enter(moves.collect())?;
    }
    Ok(search.candidates.choose(search.leader()?))
}

struct RankSearch<'s, 'a, 'x> {
    projection: &'s mut Projection<'a, 'x>,
    baseline: Option<&'s Baseline>,
    candidates: Candidates<Vec<usize>>,
    /// For each entry, one for each fold or none.
    rough_fits: Vec<Vec<RoughFit>>,
}

impl RankSearch<'_, '_, '_> {
    fn leader(&self) -> Result<&Entry<Vec<usize>>> {
        self.candidates.leader().ok_or(Error::Invalid(
            "the training folds are too small for any ranks; use fewer folds or fixed ranks".into(),
        ))
    }

    /// Fits those that are new and possible, each from the best so far, and enters them in order.
    fn enter(&mut self, mut all: Vec<Vec<usize>>) -> Result<()> {
        let reduction = self.projection.reduction;
        let (data, folds, control) = (reduction.task.data, reduction.folds, reduction.control);
        all.dedup();
        all.retain(|ranks| {
            self.candidates.find(ranks).is_none()
                && ranks.iter().all(|&rank| rank <= MOST_RANK)
                && reduction.has_rows_for(ranks)
        });
        if all.is_empty() {
            return Ok(());
        }
        reduction.reach(std::slice::from_mut(self.projection), &all)?;

        let starts =
            self.rough_fits.get(best(self.candidates.entries().iter().map(|entry| entry.score)));
        let fit = |(ranks, fold): (&Vec<usize>, usize)| {
            let Some(baseline) = self.baseline else {
                return Ok((self.projection.predict_exactly(fold, ranks)?, None));
            };
            let (cores, loss) = (self.projection.cores(fold, ranks), self.projection.loss);
            let start = starts.map(|fits| &fits[fold]);
            RoughFit::on_fold(data, baseline, &folds[fold], loss, cores, start, control)
                .map(|(predictions, fit)| (predictions, Some(fit)))
        };
        let pairs = all.iter().flat_map(|ranks| (0..folds.len()).map(move |fold| (ranks, fold)));
        let mut answers = control.map(pairs.collect(), fit)?.into_iter();
        let margin = if self.baseline.is_some() { MARGIN } else { 0.0 };
        for ranks in all {
            let (predictions, fits): (Vec<_>, Vec<_>) = answers.by_ref().take(folds.len()).unzip();
            self.candidates.enter(
                ranks,
                predictions.into_iter().flatten().collect(),
                margin,
                folds,
            );
            self.rough_fits.push(fits.into_iter().flatten().collect());
        }
        Ok(())
    }
}
