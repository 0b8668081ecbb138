//! One fit for each loss, at given or automatic penalties.

use ndarray::{ArrayD, Axis};
use serde::{Deserialize, Serialize};

use super::fitter::{Fit, Fitter};
use super::folded::{Folded, Start, Track};
use super::prepared::Prepared;
use super::recipe::Recipe;
use super::refinement::{Refinement, adaptive_sparsity};
use super::settings::{Method, Settings, Strengths};
use crate::data::Data;
use crate::data::job::{Job, run_all};
use crate::data::layout::Layout;
use crate::objective::loss::{Loss, ascending};
use crate::runtime::control::Control;
use crate::runtime::error::{Result, ensure};
use crate::selection::folds::Fold;
use crate::selection::scoring::{Scorer, may_miss_level};
use crate::selection::split::Split;
use crate::solver::Incremental;

/// Levels in one run of warm starts. Runs go in parallel, and do not depend on the number of
/// threads.
const RUN: usize = 10;

/// Fits one model for each of `losses`. Neighbouring levels share the set-up and warm starts.
///
/// If a penalty is left open, each intercept is then calibrated on the default folds.
pub fn fit(
    data: &Data,
    losses: &[Loss],
    strengths: Strengths,
    settings: &Settings,
    method: &Method,
    control: &Control,
) -> Result<Vec<Fit>> {
    fit_with_splits(data, losses, strengths, settings, method, &[], control)
}

/// As [`fit`], with the folds on which to calibrate, such as [`Split::grouped`].
pub fn fit_with_splits(
    data: &Data,
    losses: &[Loss],
    strengths: Strengths,
    settings: &Settings,
    method: &Method,
    splits: &[Split],
    control: &Control,
) -> Result<Vec<Fit>> {
    let order = ascending(losses)?;
    strengths.check(settings.structure)?;
    let layout = settings.layout(data, control)?;
    let start = |position: usize, is_first: bool| match &method.start {
        Some(starts) if starts.shape() == [&[losses.len()], &layout.shape()[..]].concat() => {
            Some(starts.index_axis(Axis(0), position).to_owned())
        }
        start => start.clone().filter(|_| is_first || method.incremental.is_some()),
    };
    let job = |run: &[usize]| {
        let step = |&k: &usize| Step { loss: losses[k], strengths, start: start(k, k == run[0]) };
        RunJob::new(run.iter().map(step).collect(), settings, method, layout.clone(), splits)
    };
    let runs = run_all(order.chunks(RUN).map(job).collect(), data, control)?;
    let mut fits: Vec<(usize, Fit)> = order.into_iter().zip(runs.into_iter().flatten()).collect();
    fits.sort_by_key(|&(index, _)| index);
    Ok(fits.into_iter().map(|(_, fit)| fit).collect())
}

/// Fits one model for each of `strengths` in turn, each from the one before.
pub fn path(
    data: &Data,
    loss: Loss,
    strengths: &[Strengths],
    settings: &Settings,
    method: &Method,
    control: &Control,
) -> Result<Vec<Fit>> {
    path_with_splits(data, loss, strengths, settings, method, &[], control)
}

pub(crate) fn path_with_splits(
    data: &Data,
    loss: Loss,
    strengths: &[Strengths],
    settings: &Settings,
    method: &Method,
    splits: &[Split],
    control: &Control,
) -> Result<Vec<Fit>> {
    let loss = loss.checked()?;
    ensure!(!strengths.is_empty(), "a path needs at least one penalty");
    strengths.iter().try_for_each(|each| each.check(settings.structure))?;
    let step = |(k, &strengths): (usize, &Strengths)| {
        let start = method.start.clone().filter(|_| k == 0 || method.incremental.is_some());
        Step { loss, strengths, start }
    };
    let (steps, layout) =
        (strengths.iter().enumerate().map(step).collect(), settings.layout(data, control)?);
    RunJob::new(steps, settings, method, layout, splits).run(data, control)
}

/// The unpenalised fit, on this machine whatever the control allows: `data` may exist only here.
pub(crate) fn fit_unpenalised(
    data: &Data,
    loss: Loss,
    settings: Settings,
    control: &Control,
) -> Result<Fit> {
    Ok(path(data, loss, &[Strengths::NONE], &settings, &Method::default(), control)?.remove(0))
}

#[derive(Serialize, Deserialize)]
struct Step {
    loss: Loss,
    strengths: Strengths,
    /// Without one, the step goes on from the last.
    start: Option<ArrayD<f64>>,
}

/// Fits that share their set-up.
#[derive(Serialize, Deserialize)]
pub(crate) struct RunJob {
    steps: Vec<Step>,
    settings: Settings,
    incremental: Option<Incremental>,
    layout: Layout,
    splits: Vec<Split>,
}

impl RunJob {
    fn new(
        steps: Vec<Step>,
        settings: &Settings,
        method: &Method,
        layout: Layout,
        splits: &[Split],
    ) -> Self {
        let (settings, incremental) = (settings.clone(), method.incremental.clone());
        Self { steps, settings, incremental, layout, splits: splits.to_vec() }
    }

    fn fit_step(&self, step: &Step, fitter: &mut Fitter) -> Result<Fit> {
        let Step { loss, strengths, .. } = *step;
        let start =
            step.start.as_ref().map(|coef| fitter.prepared.coordinates(coef)).transpose()?;
        start.iter().try_for_each(|start| fitter.start_from(start, loss))?;
        fitter.sparsity = self.settings.sparsity.clone();
        let alphas = match strengths.fixed() {
            Some(alphas) => alphas,
            None => fitter.automatic(loss, strengths)?.1,
        };
        if strengths.adaptive {
            fitter.certified(loss, alphas)?;
            let first = &fitter.last.as_ref().expect("just fitted").primal.coef;
            fitter.sparsity =
                adaptive_sparsity(&self.layout.unpack(first), &self.settings.sparsity);
        }
        match &self.incremental {
            None => fitter.certified(loss, alphas),
            Some(options) => fitter.incremental(loss, alphas, options, start),
        }
    }

    /// Repeats each fit roughly on every fold, and shifts its intercept by the held-out residuals.
    fn calibrate(
        &self,
        fits: &mut [Fit],
        data: &Data,
        prepared: &Prepared,
        control: &Control,
    ) -> Result<()> {
        let unknowns = prepared.layout.len() + prepared.basis.len();
        let needs_it =
            |(step, _): &(&Step, _)| may_miss_level(step.loss, unknowns, prepared.effective_size);
        let mut pending = self.steps.iter().zip(fits).filter(needs_it).peekable();
        if pending.peek().is_none() || data.len() < 2 {
            return Ok(());
        }
        let folded =
            Folded::new(data, prepared, &self.settings, Fold::all(data, &self.splits)?, false);
        let follow = |recipe, start| {
            Ok(folded
                .follow(Track { recipes: vec![recipe], start, with_whole: false }, control)?
                .remove(0))
        };
        // The shift makes up for the fit's error, which is larger on a fold's share of the rows. In a
        // search, picking the lowest held-out loss errs about as much the other way.
        let trained: usize = folded.folds.iter().map(|fold| fold.train.len()).sum();
        let seen = trained as f64 / (folded.folds.len() * data.len()) as f64;
        let mut start = Start::default();
        for (&Step { loss, strengths, .. }, fit) in pending {
            let recipe = Recipe { loss, noise: 0.0, first: fit.alphas, second: None };
            let mut trial = follow(recipe, start)?;
            start = trial.end.clone();
            if strengths.adaptive {
                trial = follow(
                    Recipe { second: Some((Refinement::Adaptive, 1.0)), ..recipe },
                    trial.end,
                )?;
            }
            let scorer = Scorer::new(loss, &folded.folds, &trial.predictions);
            fit.shift = scorer.shift(&trial.predictions) * seen.sqrt();
            fit.model.intercept += fit.shift;
        }
        Ok(())
    }
}

impl Job for RunJob {
    const TAG: u8 = 0;
    type Output = Vec<Fit>;

    fn run(self, data: &Data, control: &Control) -> Result<Vec<Fit>> {
        let guarded = self.steps[0].strengths.fixed().is_none() && self.incremental.is_none();
        let (data, prepared) = Prepared::new(data, &self.layout, &self.settings, guarded)?;
        let mut fitter = Fitter::new(&prepared, &self.settings, control);
        let mut fits = self
            .steps
            .iter()
            .map(|step| self.fit_step(step, &mut fitter))
            .collect::<Result<Vec<_>>>()?;
        drop(fitter);
        if guarded && self.settings.fit_intercept {
            self.calibrate(&mut fits, &data, &prepared, control)?;
        }
        Ok(fits)
    }
}
