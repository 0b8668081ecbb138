//! One fit for each loss, at given or automatic penalties.

use serde::{Deserialize, Serialize};

use super::auto::NoiseLevels;
use super::fitter::{Fit, Fitter};
use super::prepared::Prepared;
use super::refinement::adaptive_sparsity;
use super::settings::{Method, Settings, Strengths};
use crate::data::Data;
use crate::data::job::{Job, run_all};
use crate::data::layout::Layout;
use crate::objective::loss::{Loss, ascending};
use crate::runtime::control::Control;
use crate::runtime::error::{Result, ensure};

/// Levels in one run of warm starts. Runs go in parallel, and do not depend on the number of
/// threads.
const RUN: usize = 10;

/// Fits one model for each of `losses`. Neighbouring levels share the set-up and warm starts.
pub fn fit(
    data: &Data,
    losses: &[Loss],
    strengths: Strengths,
    settings: &Settings,
    method: &Method,
    control: &Control,
) -> Result<Vec<Fit>> {
    let order = ascending(losses)?;
    strengths.check(settings.structure)?;
    let layout = settings.layout(data, control)?;
    let job = |run: &[usize]| RunJob {
        steps: run.iter().map(|&index| (losses[index], strengths)).collect(),
        settings: settings.clone(),
        method: method.clone(),
        layout: layout.clone(),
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
    let loss = loss.checked()?;
    ensure!(!strengths.is_empty(), "a path needs at least one penalty");
    strengths.iter().try_for_each(|each| each.check(settings.structure))?;
    let (steps, layout) =
        (strengths.iter().map(|&each| (loss, each)).collect(), settings.layout(data, control)?);
    RunJob { steps, settings: settings.clone(), method: method.clone(), layout }.run(data, control)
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

/// Fits that share their set-up, each started from the last.
#[derive(Serialize, Deserialize)]
pub(crate) struct RunJob {
    steps: Vec<(Loss, Strengths)>,
    settings: Settings,
    method: Method,
    layout: Layout,
}

impl Job for RunJob {
    const TAG: u8 = 0;
    type Output = Vec<Fit>;

    fn run(self, data: &Data, control: &Control) -> Result<Vec<Fit>> {
        let Self { steps, settings, method, layout } = self;
        let prepared = Prepared::new(data, &layout, &settings)?;
        let levels =
            steps.iter().any(|step| step.1.fixed().is_none()).then(|| NoiseLevels::new(&prepared));
        let start = method.start.as_ref().map(|coef| prepared.coordinates(coef)).transpose()?;
        let mut fitter = Fitter::new(&prepared, &settings, control);
        if let Some(start) = &start {
            fitter.start_from(start, steps[0].0)?;
        }
        let fit_step = |(loss, strengths): (Loss, Strengths)| {
            fitter.sparsity = settings.sparsity.clone();
            let alphas = match levels.filter(|_| strengths.fixed().is_none()) {
                Some(levels) => levels.alphas(
                    strengths,
                    fitter.noise(loss, |noise| levels.alphas(strengths, noise))?,
                ),
                None => strengths.fixed().unwrap_or_default(),
            };
            if strengths.adaptive {
                fitter.certified(loss, alphas)?;
                let first = &fitter.last.as_ref().expect("just fitted").primal.coef;
                fitter.sparsity = adaptive_sparsity(&layout.unpack(first), &settings.sparsity);
            }
            match &method.incremental {
                None => fitter.certified(loss, alphas),
                Some(options) => fitter.incremental(loss, alphas, options, start.clone()),
            }
        };
        steps.into_iter().map(fit_step).collect()
    }
}
