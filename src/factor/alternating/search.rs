//! The search over ranks and penalties at one level.
//!
//! Every penalty is tried at the first ranks. Each further step grows the best fit so far by one
//! rank, and moves from its penalty to those beside it while that pays.

use ndarray::Array1;
use serde::{Deserialize, Serialize};

use super::factors::{Decomposition, Penalties};
use super::finish::{Start, finish};
use super::options::Options;
use super::start::attainable;
use super::sweeps::{ROUGH, State, Sweeper};
use super::workspace::Workspace;
use crate::data::Data;
use crate::data::job::{Job, run_all};
use crate::factor::block::Regression;
use crate::factor::fit::{Fit, MARGIN, Task, beats, max_slopes, weights_within};
use crate::objective::loss::Loss;
use crate::runtime::control::Control;
use crate::runtime::error::Result;
use crate::selection::candidates::{Candidates, best};
use crate::selection::folds::Fold;
use crate::selection::split::Split;

/// The highest rank that is tried.
const MOST_RANK: usize = 8;
/// A further rank or penalty must lower the held-out loss by this share for the next to be tried. Set on
/// `benches/defaults.py`.
const WORTH_GOING_ON: f64 = 5e-3;

/// On one fold, goes through a run of penalties from one start, and gives the state at each.
#[derive(Serialize, Deserialize)]
pub struct RefitJob {
    /// All the rows in use, as indices into the user's arrays.
    rows: Vec<usize>,
    split: Split,
    loss: Loss,
    fit_intercept: bool,
    form: Decomposition,
    ranks: Vec<usize>,
    start: Option<State>,
    run: Vec<Penalties>,
}

impl RefitJob {
    fn run_in(self, workspace: &Workspace) -> Result<Vec<State>> {
        let weights = weights_within(workspace.data, &workspace.data.subset(&self.split.train)?);
        let regression = Regression { baseline: &workspace.baseline, loss: self.loss, weights };
        let sweeper = Sweeper { workspace, regression };
        let mut state = sweeper.at_ranks(self.start, self.form, &self.ranks)?;
        let step = |penalties| {
            state = sweeper.rough(state.clone(), penalties)?;
            Ok(state.clone())
        };
        self.run.into_iter().map(step).collect()
    }
}

impl Job for RefitJob {
    const TAG: u8 = 2;
    type Output = Vec<State>;

    fn run(self, data: &Data, control: &Control) -> Result<Vec<State>> {
        let (data, fit_intercept) = (data.subset(&self.rows)?, self.fit_intercept);
        self.run_in(&Workspace::new(&data, fit_intercept, control)?)
    }
}

/// A penalty's place among [`Options::runs`].
#[derive(Clone, Copy, PartialEq)]
struct Place {
    run: usize,
    step: usize,
}

/// Ranks and penalties, fitted on every fold.
#[derive(Clone)]
pub struct Trial {
    ranks: Vec<usize>,
    place: Place,
    states: Vec<State>,
    /// For the held-out rows of all folds, end to end.
    pub predictions: Array1<f64>,
}

pub struct Tuner<'a, 'x> {
    pub task: Task<'a, 'x>,
    pub workspace: &'a Workspace<'a, 'x>,
    pub folds: &'a [Fold<'x>],
    pub form: Decomposition,
    pub options: &'a Options,
}

impl Tuner<'_, '_> {
    /// Raises the ranks, unless they are `given`, until they stop paying. With a `guide`, the winner
    /// at another level, it goes on from there. `None` if the folds are too small for any ranks.
    pub fn search(
        &self,
        loss: Loss,
        given: Option<Vec<usize>>,
        guide: Option<&Trial>,
    ) -> Result<Option<Trial>> {
        let runs = self.options.runs(self.workspace, loss, self.form);
        let guide = guide.filter(|guide| given.as_ref().is_none_or(|ranks| *ranks == guide.ranks));
        let ladder = given.map_or_else(|| self.ladder(), |ranks| vec![ranks]);
        let first = ladder.iter().position(|ranks| guide.is_none_or(|guide| *ranks == guide.ranks));
        let ladder = &ladder[first.unwrap_or(0)..];

        let mut candidates = Candidates::new(loss, self.task.fit_intercept);
        let (mut trials, mut base) = (Vec::<Trial>::new(), guide.cloned());
        let mut lowest = f64::INFINITY;
        for ranks in ladder {
            let before = lowest;
            loop {
                let mut places = self.places(&runs, ranks, base.as_ref().map(|base| base.place));
                if places.is_empty() && trials.is_empty() {
                    places = every_place(&runs).collect();
                }
                places.retain(|&place| {
                    !trials.iter().any(|old| (&old.ranks, old.place) == (ranks, place))
                });
                let known = trials.len();
                for trial in self.trials(loss, ranks, &runs, &places, base.as_ref())? {
                    candidates.enter(trials.len(), trial.predictions.clone(), MARGIN, self.folds);
                    trials.push(trial);
                }
                let new = &candidates.entries()[known..];
                match new.get(best(new.iter().map(|entry| entry.score))) {
                    Some(entry) if entry.score < (1.0 - WORTH_GOING_ON) * lowest => {
                        (base, lowest) = (Some(trials[entry.candidate].clone()), entry.score);
                    }
                    _ => break,
                }
            }
            if lowest == before {
                break;
            }
        }
        let leader = candidates.leader().map(|leader| trials.swap_remove(leader.candidate));
        leader.map(|leader| self.pruned(loss, &runs, ladder, leader)).transpose()
    }

    /// A higher rank may have won only by leading to a better local optimum. So the `leader` is cut
    /// down the `ladder`, for as long as it fails to beat what is left by the margin.
    fn pruned(
        &self,
        loss: Loss,
        runs: &[Vec<Penalties>],
        ladder: &[Vec<usize>],
        leader: Trial,
    ) -> Result<Trial> {
        let mut kept = leader.clone();
        for ranks in ladder.iter().rev().filter(|&ranks| *ranks < leader.ranks) {
            let lower = self.trials(loss, ranks, runs, &[leader.place], Some(&kept))?.remove(0);
            let predictions = [&lower.predictions, &leader.predictions];
            if beats(loss, self.task.fit_intercept, predictions, MARGIN, self.folds) {
                break;
            }
            kept = lower;
        }
        Ok(kept)
    }

    /// The options for the final fit. With nearly as many unknowns as rows, the sweeps that finish a
    /// fit may fit noise, which the rough fits of the `trial` never showed. So its folds are finished
    /// too, and if that predicts worse, the final fit stops as early as they had.
    pub fn final_options(&self, loss: Loss, trial: &Trial) -> Result<Options> {
        let &Self { workspace, options, .. } = self;
        let Workspace { data, baseline, control, .. } = workspace;
        if self.has_few_unknowns(&trial.ranks) {
            return Ok(options.clone());
        }
        let penalties = self.penalties(loss, trial.place);
        let finished =
            control.map(trial.states.iter().zip(self.folds).collect(), |(state, fold)| {
                let regression =
                    Regression { baseline, loss, weights: weights_within(data, &fold.train) };
                let sweeper = Sweeper { workspace, regression };
                Ok(sweeper.finish(state.clone(), penalties, options.effort())?.state)
            })?;
        let predictions = [&self.held_out(&finished), &trial.predictions];
        let overfits = beats(loss, self.task.fit_intercept, predictions, 0.0, self.folds);
        Ok(Options {
            tol: if overfits { ROUGH.tol.max(options.tol) } else { options.tol },
            ..options.clone()
        })
    }

    fn penalties(&self, loss: Loss, Place { run, step }: Place) -> Penalties {
        self.options.runs(self.workspace, loss, self.form)[run][step]
    }

    /// The predictions of one state for each fold.
    fn held_out(&self, states: &[State]) -> Array1<f64> {
        let Workspace { data, baseline, .. } = self.workspace;
        let predict = |(state, fold): (&State, &Fold)| {
            baseline.predictions(&state.fitted, &data.positions_of(&fold.test))
        };
        states.iter().zip(self.folds).flat_map(predict).collect()
    }

    fn has_few_unknowns(&self, ranks: &[usize]) -> bool {
        let unknowns = ranks.iter().zip(self.task.data.shape()).map(|(rank, size)| rank * size);
        3 * unknowns.sum::<usize>() < 2 * self.max_slopes()
    }

    /// Fits all the rows with the ranks and penalties of `trial`, from its most promising fold.
    pub fn fit(&self, loss: Loss, trial: &Trial) -> Result<Fit> {
        let penalties = self.penalties(loss, trial.place);
        let whole = Regression::on_all_rows(&self.workspace.baseline, loss);
        let fold = best(trial.states.iter().map(|state| whole.robust_loss(&state.fitted)));
        let start = match self.options.start_for(&self.task, loss)? {
            Some(coef) => Start::given(coef, self.form, &trial.ranks)?,
            None => Start::Warm(trial.states[fold].clone()),
        };
        finish(self.workspace, loss, start, penalties, self.options)
    }

    fn max_slopes(&self) -> usize {
        self.folds.iter().map(|fold| max_slopes(&fold.train)).min().unwrap_or(0)
    }

    /// Equal ranks from one up, as far as the modes and the folds allow.
    fn ladder(&self) -> Vec<Vec<usize>> {
        let data = self.task.data;
        let limit = |size: usize| match self.form {
            Decomposition::Cp => MOST_RANK,
            Decomposition::Tucker => size.min(data.entries() / size),
        };
        let step = |rank: usize| data.shape().iter().map(|&size| rank.min(limit(size))).collect();
        let mut ladder: Vec<Vec<usize>> = (1..=MOST_RANK).map(step).collect();
        ladder.dedup();
        ladder.retain(|ranks| {
            attainable(data.shape(), ranks).iter().product::<usize>() <= self.max_slopes()
        });
        ladder
    }

    /// The penalties to try at these ranks: all, or those beside `centre`. With nearly as many
    /// unknowns as rows, those that leave the factors free could only interpolate.
    fn places(
        &self,
        runs: &[Vec<Penalties>],
        ranks: &[usize],
        centre: Option<Place>,
    ) -> Vec<Place> {
        let few_unknowns = self.has_few_unknowns(ranks);
        let regularises = |&Place { run, step }: &Place| {
            let Penalties { l1, fused } = runs[run][step];
            few_unknowns || fused > 0.0 || (self.form == Decomposition::Cp && l1 > 0.0)
        };
        let is_near = |place: &Place| {
            centre.is_none_or(|centre| {
                place.run == centre.run && place.step.abs_diff(centre.step) <= 1
            })
        };
        every_place(runs).filter(regularises).filter(is_near).collect()
    }

    /// One for each of `places`, all started from `base`.
    fn trials(
        &self,
        loss: Loss,
        ranks: &[usize],
        runs: &[Vec<Penalties>],
        places: &[Place],
        base: Option<&Trial>,
    ) -> Result<Vec<Trial>> {
        let (Workspace { data, control, .. }, folds) = (self.workspace, self.folds);
        let by_run = || places.chunk_by(|a, b| a.run == b.run);
        let job = |places: &[Place], fold: usize| RefitJob {
            rows: data.rows().to_vec(),
            split: folds[fold].split.clone(),
            loss,
            fit_intercept: self.task.fit_intercept,
            form: self.form,
            ranks: ranks.to_vec(),
            start: base.map(|base| base.states[fold].clone()),
            run: places.iter().map(|place| runs[place.run][place.step]).collect(),
        };
        let jobs = by_run()
            .flat_map(|places| (0..folds.len()).map(move |fold| job(places, fold)))
            .collect();
        let answers = match control.remote() {
            // Other machines make their own workspace.
            Some(_) => run_all(jobs, data, control)?,
            None => control.map(jobs, |job: RefitJob| job.run_in(self.workspace))?,
        };
        let mut trials = Vec::new();
        for (places, by_fold) in by_run().zip(answers.chunks(folds.len())) {
            for (step, &place) in places.iter().enumerate() {
                let states: Vec<State> =
                    by_fold.iter().map(|states| states[step].clone()).collect();
                let predictions = self.held_out(&states);
                trials.push(Trial { ranks: ranks.to_vec(), place, states, predictions });
            }
        }
        Ok(trials)
    }
}

fn every_place(runs: &[Vec<Penalties>]) -> impl Iterator<Item = Place> {
    runs.iter()
        .enumerate()
        .flat_map(|(run, steps)| (0..steps.len()).map(move |step| Place { run, step }))
}
