//! The search over ranks and penalties at one level, and the final fit.

use rand::SeedableRng;
use rand_pcg::Pcg64;

use super::factors::{Decomposition, Factors, Penalties};
use super::options::Options;
use super::start;
use super::sweeps::{Effort, ROUGH, RefitJob, State, Sweeper};
use crate::data::Data;
use crate::data::job::run_all;
use crate::data::observations::check_start;
use crate::factor::fit::{Fit, MARGIN, Task, room};
use crate::factor::reduction::Reduction;
use crate::runtime::error::{Result, reserve};
use crate::selection::candidates::Candidates;
use crate::selection::candidates::best;
use crate::selection::folds::Fold;

const MOST_RANK: usize = 8;
/// A further rank must lower the held-out loss by this share for the next to be tried.
const WORTH_RAISING: f64 = 5e-3;

/// Ranks, and the run of warm starts whose last penalties are the candidate's. A partial fit has no run.
pub type Candidate = (Vec<usize>, Vec<Penalties>);

pub struct Search<'a> {
    pub level: usize,
    pub form: Decomposition,
    pub options: &'a Options,
}

/// The ranks of the partial fit that starts the sweeps.
fn start_ranks(data: &Data, ranks: &[usize]) -> Vec<usize> {
    ranks.iter().zip(data.shape()).map(|(&rank, &size)| rank.min(size)).collect()
}

/// The number of entries in each factor.
fn factor_sizes(data: &Data, ranks: &[usize]) -> impl Iterator<Item = usize> {
    ranks.iter().zip(data.shape()).map(|(rank, size)| rank * size)
}

impl Search<'_> {
    /// Raises the ranks, unless they are `given`, until they stop paying. `None` if nothing beats
    /// the rival that `candidates` already holds.
    pub fn run(
        &self,
        reduction: &mut Reduction,
        given: Option<Vec<usize>>,
        mut candidates: Candidates<Candidate>,
    ) -> Result<Option<Fit>> {
        let Task { data, losses, .. } = reduction.task;
        let all_runs = self.options.runs(data, losses[self.level], self.form)?;
        let mut lowest = f64::INFINITY;
        for ranks in given.map_or_else(|| self.ladder(reduction), |ranks| vec![ranks]) {
            let mut runs = self.regularising(reduction, &ranks, &all_runs);
            if runs.concat().is_empty() && lowest.is_infinite() {
                runs.clone_from(&all_runs);
            }
            reduction.reach(&start_ranks(data, &ranks))?;
            let answers = run_all(self.jobs(reduction, &ranks, &runs)?, data, reduction.control)?;
            let before = lowest;
            for (run, by_fold) in runs.iter().zip(answers.chunks(reduction.folds.len())) {
                for step in 0..run.len() {
                    let predictions =
                        by_fold.iter().flat_map(|fold| &fold[step]).copied().collect();
                    let margin = if candidates
                        .leader()
                        .is_some_and(|leader| leader.candidate.1.is_empty())
                    {
                        0.0
                    } else {
                        MARGIN
                    };
                    candidates.enter(
                        (ranks.clone(), run[..=step].to_vec()),
                        predictions,
                        margin,
                        &reduction.folds,
                    );
                    lowest =
                        candidates.entries().last().map_or(lowest, |entry| lowest.min(entry.score));
                }
            }
            if lowest >= (1.0 - WORTH_RAISING) * before {
                break;
            }
        }
        let Some(leader) = candidates.leader().filter(|leader| !leader.candidate.1.is_empty())
        else {
            return Ok(None);
        };
        let (ranks, run) = &leader.candidate;
        Ok(Some(
            self.finish(reduction, ranks, std::slice::from_ref(run))?
                .chosen(candidates.choose(leader)),
        ))
    }

    /// Equal ranks from one up, as far as the modes and the folds allow.
    fn ladder(&self, reduction: &Reduction) -> Vec<Vec<usize>> {
        let data = reduction.task.data;
        let limit = |size: usize| match self.form {
            Decomposition::Cp => MOST_RANK,
            Decomposition::Tucker => size.min(data.entries() / size),
        };
        let step = |rank: usize| data.shape().iter().map(|&size| rank.min(limit(size))).collect();
        let mut ladder: Vec<Vec<usize>> = (1..=MOST_RANK).map(step).collect();
        ladder.dedup();
        ladder.retain(|ranks| reduction.allows(&start_ranks(data, ranks)));
        ladder
    }

    /// With nearly as many unknowns as rows, a fit with no penalty on the factors can only
    /// interpolate.
    fn regularising(
        &self,
        reduction: &Reduction,
        ranks: &[usize],
        runs: &[Vec<Penalties>],
    ) -> Vec<Vec<Penalties>> {
        let rows = reduction.folds.iter().map(|fold| room(&fold.train)).min().unwrap_or(0);
        let roomy = 3 * factor_sizes(reduction.task.data, ranks).sum::<usize>() < 2 * rows;
        let holds = |&Penalties { l1, fused }: &Penalties| {
            roomy || fused > 0.0 || (self.form == Decomposition::Cp && l1 > 0.0)
        };
        runs.iter().map(|run| run.iter().copied().filter(holds).collect()).collect()
    }

    /// For each run, one on every fold.
    fn jobs(
        &self,
        reduction: &Reduction,
        ranks: &[usize],
        runs: &[Vec<Penalties>],
    ) -> Result<Vec<RefitJob>> {
        let (loss, fit_intercept) =
            (reduction.task.losses[self.level], reduction.task.fit_intercept);
        let sets = (0..reduction.folds.len()).collect();
        let starts = reduction.control.map(sets, |set| self.start(reduction, set, ranks))?;
        let on_folds = |run: &Vec<Penalties>| {
            let job = |(fold, start): (&Fold, &Factors)| RefitJob {
                split: fold.split.clone(),
                loss,
                fit_intercept,
                start: start.clone(),
                run: run.clone(),
            };
            reduction.folds.iter().zip(&starts).map(job).collect::<Vec<_>>()
        };
        Ok(runs.iter().flat_map(on_folds).collect())
    }

    fn start(&self, reduction: &Reduction, set: usize, ranks: &[usize]) -> Result<Factors> {
        let partial = reduction.fit(set, self.level, &start_ranks(reduction.task.data, ranks))?;
        start::from_partial(&partial, self.form, ranks[0])
    }

    /// Fits all the data along each of `routes`, which end at the same penalties, and keeps the
    /// best.
    pub fn finish(
        &self,
        reduction: &mut Reduction,
        ranks: &[usize],
        routes: &[Vec<Penalties>],
    ) -> Result<Fit> {
        let (Task { data, losses, fit_intercept, .. }, control) =
            (reduction.task, reduction.control);
        let widest = factor_sizes(data, ranks).max().unwrap_or(0);
        reserve(6.0 * data.len() as f64 * widest as f64, "a factor's features", "lower the ranks")?;
        let first = match &self.options.start {
            Some(coef) => {
                check_start(coef.view(), data.shape())?;
                start::from_tensor(coef, self.form, &start_ranks(data, ranks), ranks[0])?
            }
            None => {
                reduction.reach(&start_ranks(data, ranks))?;
                self.start(reduction, reduction.whole(), ranks)?
            }
        };
        let Options { tol, max_iter, starts: count, seed, .. } = *self.options;
        let (mut starts, mut random) = (vec![first], Pcg64::seed_from_u64(seed));
        for _ in 1..count {
            starts.push(start::random(&starts[0], &mut random)?);
        }

        let sweeper = Sweeper::new(data, losses[self.level], fit_intercept, control)?;
        let last = *routes[0].last().expect("a route has penalties");
        let attempts =
            starts.iter().flat_map(|start| routes.iter().map(move |route| (start, route)));
        let mut ends = control.map(attempts.collect(), |(start, route)| {
            let step = |state, &penalties| sweeper.run(state, penalties, ROUGH);
            let warm =
                route[..route.len() - 1].iter().try_fold(State::from(start.clone()), step)?;
            sweeper.run(warm, last, Effort { tol, max_iter, finish: true })
        })?;
        sweeper.report(ends.swap_remove(best(ends.iter().map(|end| end.robust_objective))), last)
    }
}
