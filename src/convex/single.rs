//! One fit for each loss, at given or automatic penalties.

use ndarray::{ArrayD, Axis};
use serde::{Deserialize, Serialize};

use super::calibration::Calibration;
use super::fitter::{Fit, Fitter};
use super::folded::Folded;
use super::prepared::Prepared;
use super::refinement::adaptive_sparsity;
use super::settings::{Method, Settings, Strengths};
use crate::data::Data;
use crate::data::job::{Job, run_all};
use crate::data::layout::Layout;
use crate::objective::loss::{Loss, ascending};
use crate::runtime::control::Control;
use crate::runtime::error::{Result, ensure};
use crate::selection::folds::Fold;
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
    let mut order = ascending(losses)?;
    // A tail is the slowest level to fit from nothing, so each run starts at its central end.
    for run in order.chunks_mut(RUN) {
        if losses[run[0]].level() + losses[run[run.len() - 1]].level() < 1.0 - 1e-9 {
            run.reverse();
        }
    }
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
        RunJob::new(run.iter().map(step).collect(), settings, method, layout.clone())
    };
    let jobs: Vec<RunJob> = order.chunks(RUN).map(job).collect();
    let fits = calibrated(&jobs, data, splits, control, |prepared| match control.remote() {
        Some(_) => run_all(jobs.clone(), data, control),
        None => {
            let fitter = Fitter::new(prepared, settings, control);
            control.map(jobs.iter().collect(), |job| job.fit_steps(fitter.sibling()))
        }
    })?;
    let mut fits: Vec<(usize, Fit)> = order.into_iter().zip(fits).collect();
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
    let jobs = [RunJob::new(steps, settings, method, layout)];
    calibrated(&jobs, data, splits, control, |prepared| {
        Ok(vec![jobs[0].fit_steps(Fitter::new(prepared, settings, control))?])
    })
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

#[derive(Clone, Serialize, Deserialize)]
struct Step {
    loss: Loss,
    strengths: Strengths,
    /// Without one, the step goes on from the last.
    start: Option<ArrayD<f64>>,
}

/// Fits that share their set-up.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct RunJob {
    steps: Vec<Step>,
    settings: Settings,
    incremental: Option<Incremental>,
    layout: Layout,
}

impl RunJob {
    fn new(steps: Vec<Step>, settings: &Settings, method: &Method, layout: Layout) -> Self {
        let (settings, incremental) = (settings.clone(), method.incremental.clone());
        Self { steps, settings, incremental, layout }
    }

    fn prepare<'x>(&self, data: &Data<'x>) -> Result<(Data<'x>, Prepared)> {
        let guarded = self.steps[0].strengths.fixed().is_none() && self.incremental.is_none();
        Prepared::new(data, &self.layout, &self.settings, guarded)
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

    fn fit_steps(&self, mut fitter: Fitter) -> Result<Vec<Fit>> {
        self.steps.iter().map(|step| self.fit_step(step, &mut fitter)).collect()
    }
}

/// The fits that `certify` makes for these jobs, which differ only in their steps. Those at automatic
/// penalties are calibrated, and their folds are fitted meanwhile.
fn calibrated(
    jobs: &[RunJob],
    data: &Data,
    splits: &[Split],
    control: &Control,
    certify: impl FnOnce(&Prepared) -> Result<Vec<Vec<Fit>>> + Send,
) -> Result<Vec<Fit>> {
    let (settings, (data, prepared)) = (&jobs[0].settings, &jobs[0].prepare(data)?);
    let certify = || Ok(certify(prepared)?.into_iter().flatten().collect::<Vec<Fit>>());
    let steps = jobs.iter().flat_map(|job| &job.steps).map(|step| (step.loss, step.strengths));
    let may_shift = prepared.guarded && settings.fit_intercept && data.len() > 1;
    let Some(calibration) = may_shift.then(|| Calibration::new(steps, prepared)).flatten() else {
        return certify();
    };
    let folded = Folded::new(data, prepared, settings, Fold::all(data, splits)?, false);
    let (mut fits, held_out) = control.join(certify, || calibration.hold_out(&folded, control))?;
    calibration.shift(&mut fits, &held_out, &folded)?;
    Ok(fits)
}

impl Job for RunJob {
    const TAG: u8 = 0;
    type Output = Vec<Fit>;

    fn run(self, data: &Data, control: &Control) -> Result<Vec<Fit>> {
        self.fit_steps(Fitter::new(&self.prepare(data)?.1, &self.settings, control))
    }
}
