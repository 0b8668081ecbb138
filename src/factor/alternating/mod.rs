//! CP and Tucker regression, with ranks and penalties that are given or cross-validated.

mod block;
mod factors;
mod start;
mod sweeps;

pub use factors::Decomposition;
use ndarray::Array1;
use rand::SeedableRng;
use rand_pcg::Pcg64;

use self::factors::Penalties;
use self::sweeps::{Effort, State, Sweeper};
use super::directions::Variant;
use super::fit::{Fit, Ranks, Task, room};
use super::partial::ratio_ranks;
use super::reduction::Reduction;
use crate::control::Control;
use crate::error::{Result, ensure, reserve};
use crate::folds::{Contest, MARGIN};
use crate::linalg::vector::{flat_mut, weighted_quantile};
use crate::loss::Loss;
use crate::problem::Response;

const MOST_RANK: usize = 8;
/// Enough for fits that are only compared.
const ROUGH: Effort = Effort { tol: 3e-3, max_iter: 30, finish: false };

/// The penalties of CP and Tucker regression, and when their sweeps stop.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Options {
    /// The lasso. `None` is cross-validated.
    pub alpha_l1: Option<f64>,
    /// The penalty on differences between neighbours along each mode. `None` is cross-validated.
    pub alpha_fused: Option<f64>,
    /// The share of the objective below which a sweep's gain does not count.
    pub tol: f64,
    /// The most sweeps at each of up to three stages.
    pub max_iter: usize,
    /// The first start is the partial fit, and any others are random. The lowest objective is kept.
    pub starts: usize,
    /// The seed of the random starts.
    pub seed: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self { alpha_l1: None, alpha_fused: None, tol: 1e-4, max_iter: 200, starts: 1, seed: 0 }
    }
}

impl Options {
    fn check(&self) -> Result<()> {
        for (name, alpha) in [
            ("alpha_l1", self.alpha_l1.unwrap_or(0.0)),
            ("alpha_fused", self.alpha_fused.unwrap_or(0.0)),
        ] {
            ensure!(
                alpha >= 0.0 && alpha.is_finite(),
                "{name} must be finite and at least 0, got {alpha}"
            );
        }
        ensure!(
            self.tol > 0.0 && self.tol < 1.0,
            "tol must lie strictly between 0 and 1, got {}",
            self.tol
        );
        ensure!(self.max_iter > 0 && self.starts > 0, "max_iter and n_init must be at least 1");
        Ok(())
    }
}

/// Regression with a coefficient in CP or Tucker form. CP takes one rank, the number of its products.
pub fn decomposed(
    task: Task,
    form: Decomposition,
    ranks: &Ranks,
    options: &Options,
    control: &Control,
) -> Result<Vec<Fit>> {
    options.check()?;
    let fixed =
        options.alpha_l1.zip(options.alpha_fused).filter(|_| *ranks != Ranks::CrossValidated);
    let mut reduction = Reduction::new(task, Variant::Deflation, fixed.is_none(), control)?;
    let order = task.data.shape().len();
    let mut fit_level = |level: usize| {
        let ranks = match (ranks, form) {
            (Ranks::CrossValidated, _) => None,
            (Ranks::Fixed(ranks), Decomposition::Tucker) => Some(task.mode_ranks(ranks)?),
            (&Ranks::EigenvalueRatio { max_rank }, Decomposition::Tucker) => {
                Some(ratio_ranks(&reduction, level, max_rank)?)
            }
            (ranks, Decomposition::Cp) => {
                let rank = if let Ranks::Fixed(ranks) = ranks
                    && let &[rank] = ranks.as_slice()
                {
                    rank
                } else {
                    0
                };
                ensure!(
                    (1..=task.data.entries()).contains(&rank),
                    "rank must be one whole number between 1 and {}",
                    task.data.entries()
                );
                reserve(
                    (rank as f64).powi(order as i32),
                    "a CP fit of this rank",
                    "lower the rank",
                )?;
                Some(vec![rank; order])
            }
        };
        let fit = match (ranks, fixed) {
            (Some(ranks), Some((l1, fused))) => {
                // A light fused penalty is reached by way of heavier ones, which have fewer local optima.
                let factors: &[f64] = if fused > 0.0 { &[5.0, 2.0, 1.0] } else { &[1.0] };
                let run: Vec<_> =
                    factors.iter().map(|factor| Penalties { l1, fused: factor * fused }).collect();
                Some(finish(&mut reduction, level, form, &ranks, &run, options)?)
            }
            (ranks, _) => search(
                &mut reduction,
                level,
                form,
                ranks,
                options,
                Contest::new(task.losses[level], MARGIN),
            )?,
        };
        ensure!(
            fit.is_some(),
            "the training folds are too small for any ranks; use fewer folds, or fix the ranks and the penalties"
        );
        fit.expect("checked").finished(task.data, task.losses[level], reduction.symmetric)
    };
    (0..task.losses.len()).map(&mut fit_level).collect()
}

/// Ranks, and the run of warm starts whose last penalties are the candidate's.
type Candidate = (Vec<usize>, Vec<Penalties>);

/// Raises the ranks, unless they are `given`, until they stop paying. `None` if nothing beats the
/// rival that `contest` already holds.
pub(super) fn search(
    reduction: &mut Reduction,
    level: usize,
    form: Decomposition,
    given: Option<Vec<usize>>,
    options: &Options,
    mut contest: Contest<Candidate>,
) -> Result<Option<Fit>> {
    let Task { data, losses, fit_intercept, .. } = reduction.task;
    let capped = |rank: usize| {
        data.shape()
            .iter()
            .map(|&size| {
                if form == Decomposition::Cp {
                    rank
                } else {
                    rank.min(size).min(data.entries() / size)
                }
            })
            .collect()
    };
    let mut ladder: Vec<Vec<usize>> =
        given.clone().map_or_else(|| (1..=MOST_RANK).map(capped).collect(), |ranks| vec![ranks]);
    ladder.dedup();
    let runs = penalty_runs(reduction, losses[level], form, options)?;
    let smallest = reduction.folds.iter().map(|fold| room(&fold.train)).min().unwrap_or(0);
    let mut lowest = f64::INFINITY;
    for ranks in ladder {
        if given.is_none() && !reduction.allows(&start_ranks(reduction, &ranks)) {
            break;
        }
        let start = start_ranks(reduction, &ranks);
        reduction.reach(&start)?;
        let unknowns: usize = ranks.iter().zip(data.shape()).map(|(rank, size)| rank * size).sum();
        // With no penalty on the factors, nearly as many unknowns as rows can only interpolate.
        let holds = |penalties: &Penalties| {
            penalties.fused > 0.0
                || (form == Decomposition::Cp && penalties.l1 > 0.0)
                || 3 * unknowns < 2 * smallest
        };
        let mut usable: Vec<Vec<Penalties>> =
            runs.iter().map(|run| run.iter().copied().filter(holds).collect()).collect();
        if usable.concat().is_empty() && lowest.is_infinite() {
            usable.clone_from(&runs);
        }
        let reduction = &*reduction;
        let by_fold = reduction.control.map(
            reduction.folds.iter().enumerate().collect(),
            |(set, fold)| {
                let (sweeper, start) = (
                    Sweeper::new(&fold.train, losses[level], fit_intercept, reduction.control)?,
                    first_state(reduction, set, level, form, &ranks)?,
                );
                let mut predictions = Vec::new();
                for run in &usable {
                    let mut state = start.clone();
                    for &penalties in run {
                        state = sweeper.run(state, penalties, ROUGH)?;
                        predictions.push(fold.predict(&sweeper.model(&state)?)?);
                    }
                }
                Ok(predictions)
            },
        )?;
        let before = lowest;
        for (index, run) in
            usable.iter().flat_map(|run| (1..=run.len()).map(|end| run[..end].to_vec())).enumerate()
        {
            contest.enter(
                by_fold.iter().flat_map(|predictions| &predictions[index]).copied().collect(),
                (ranks.clone(), run),
                &reduction.folds,
            );
            lowest = lowest.min(contest.latest_score());
        }
        if lowest >= 0.995 * before {
            break;
        }
    }
    let Some((ranks, run)) = contest.winner() else { return Ok(None) };
    Ok(Some(Fit {
        fold_losses: contest.fold_losses(),
        ..finish(reduction, level, form, ranks, run, options)?
    }))
}

/// Runs of penalties from heavy to light, in units of the noise in a block's gradient.
fn penalty_runs(
    reduction: &Reduction,
    loss: Loss,
    form: Decomposition,
    options: &Options,
) -> Result<Vec<Vec<Penalties>>> {
    let (data, weights) = (reduction.task.data, reduction.task.data.weights());
    let spread =
        Response::new(&data.y - weighted_quantile(&data.y, &weights, 0.5), weights.clone()).spread;
    let slope =
        if let Loss::Check(level) = loss { (level * (1.0 - level)).sqrt() } else { spread / 2.0 };
    let noise = slope / data.effective_size().sqrt();
    let (mut mean, mut squares, [mut first, mut entries]) =
        (Array1::zeros(data.entries()), 0.0, [(); 2].map(|()| Array1::zeros(data.entries())));
    data.read(0, flat_mut(&mut first))?;
    for (position, &weight) in weights.iter().enumerate() {
        data.read(position, flat_mut(&mut entries))?;
        entries -= &first;
        mean.scaled_add(weight, &entries);
        squares += weight * entries.dot(&entries);
    }
    let per_entry = noise * ((squares - mean.dot(&mean)).max(0.0) / data.entries() as f64).sqrt();
    // A Tucker factor has unit length, so its features have about the size of the signal.
    let (l1_unit, fused_unit) = if form == Decomposition::Cp {
        (0.3 * per_entry, 0.1 * per_entry)
    } else {
        (per_entry, 0.4 * noise * spread)
    };

    let base = Penalties {
        l1: options.alpha_l1.unwrap_or(0.0),
        fused: options.alpha_fused.unwrap_or(0.0),
    };
    let fused =
        [3.0, 1.0, 0.3, 0.1, 0.0].map(|share| Penalties { fused: share * fused_unit, ..base });
    let l1 = [1.0, 0.3, 0.0].map(|share| Penalties { l1: share * l1_unit, ..base });
    Ok(match (options.alpha_l1, options.alpha_fused) {
        (None, None) => vec![fused.to_vec(), l1[..2].to_vec()],
        (Some(_), None) => vec![fused.to_vec()],
        (None, Some(_)) => vec![l1.to_vec()],
        (Some(_), Some(_)) => vec![vec![base]],
    })
}

/// The ranks of the partial fit that starts the sweeps.
fn start_ranks(reduction: &Reduction, ranks: &[usize]) -> Vec<usize> {
    ranks.iter().zip(reduction.task.data.shape()).map(|(&rank, &size)| rank.min(size)).collect()
}

fn first_state(
    reduction: &Reduction,
    set: usize,
    level: usize,
    form: Decomposition,
    ranks: &[usize],
) -> Result<State> {
    Ok(start::from_partial(
        &reduction.fit(set, level, &start_ranks(reduction, ranks))?,
        form,
        ranks[0],
    )?
    .into())
}

/// Fits all the data at the last penalties of `run`, by way of the others.
fn finish(
    reduction: &mut Reduction,
    level: usize,
    form: Decomposition,
    ranks: &[usize],
    run: &[Penalties],
    options: &Options,
) -> Result<Fit> {
    let start = start_ranks(reduction, ranks);
    reduction.reach(&start)?;
    let (Task { data, losses, fit_intercept, .. }, control) = (reduction.task, reduction.control);
    let widest = ranks.iter().zip(data.shape()).map(|(rank, size)| rank * size).max().unwrap_or(0);
    reserve(6.0 * data.len() as f64 * widest as f64, "a factor's features", "lower the ranks")?;
    let sweeper = Sweeper::new(data, losses[level], fit_intercept, control)?;
    let mut starts = vec![first_state(reduction, reduction.whole(), level, form, ranks)?];
    let mut random = Pcg64::seed_from_u64(options.seed);
    for _ in 1..options.starts {
        starts.push(start::random(&starts[0].factors, &mut random)?.into());
    }
    let (&last, earlier) = run.split_last().expect("a run has penalties");
    let mut ends = control.map(starts, |start| {
        let warm = earlier
            .iter()
            .try_fold(start, |state, &penalties| sweeper.run(state, penalties, ROUGH))?;
        sweeper.run(
            warm,
            last,
            Effort { tol: options.tol, max_iter: options.max_iter, finish: true },
        )
    })?;
    sweeper.report(
        ends.swap_remove(crate::folds::best(ends.iter().map(|end| end.robust_objective))),
        last,
    )
}
