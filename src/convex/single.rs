//! One fit for each loss, at given or automatic penalties.

use serde::{Deserialize, Serialize};

use super::auto::NoiseLevels;
use super::fitter::{Fit, Fitter};
use super::prepared::Prepared;
use super::refinement::adaptive_sparsity;
use super::settings::{Method, Settings, Strengths};
use crate::control::Control;
use crate::data::Data;
use crate::error::Result;
use crate::job::{Job, run_all};
use crate::layout::Layout;
use crate::loss::{Loss, ascending};

/// Levels in one run of warm starts. Runs go in parallel, and do not depend on the number of threads.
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
    let job = |run: &[usize]| LevelsJob {
        losses: run.iter().map(|&index| losses[index]).collect(),
        strengths,
        settings: settings.clone(),
        method: method.clone(),
        layout: layout.clone(),
    };
    let runs = run_all(order.chunks(RUN).map(job).collect(), data, control)?;
    let mut fits: Vec<(usize, Fit)> = order.into_iter().zip(runs.into_iter().flatten()).collect();
    fits.sort_by_key(|&(index, _)| index);
    Ok(fits.into_iter().map(|(_, fit)| fit).collect())
}

/// The unpenalised fit, on this machine whatever the control allows: `data` may exist only here.
pub(crate) fn fit_unpenalised(
    data: &Data,
    loss: Loss,
    settings: Settings,
    control: &Control,
) -> Result<Fit> {
    let layout = settings.layout(data, control)?;
    let job = LevelsJob {
        losses: vec![loss],
        strengths: Strengths::NONE,
        settings,
        method: Method::default(),
        layout,
    };
    Ok(job.run(data, control)?.remove(0))
}

#[derive(Serialize, Deserialize)]
pub(crate) struct LevelsJob {
    losses: Vec<Loss>,
    strengths: Strengths,
    settings: Settings,
    method: Method,
    layout: Layout,
}

impl Job for LevelsJob {
    const TAG: u8 = 0;
    type Output = Vec<Fit>;

    fn run(self, data: &Data, control: &Control) -> Result<Vec<Fit>> {
        let Self { losses, strengths, settings, method, layout } = self;
        let prepared = Prepared::new(data, &layout, &settings)?;
        let levels = strengths.fixed().is_none().then(|| NoiseLevels::new(&prepared));
        let start = method.start.as_ref().map(|coef| prepared.coordinates(coef)).transpose()?;
        let mut fitter = Fitter::new(&prepared, &settings, control);
        if let Some(start) = &start {
            fitter.start_from(start, losses[0])?;
        }
        let fit_level = |loss: Loss| {
            fitter.sparsity = settings.sparsity.clone();
            let alphas = match levels {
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
        losses.into_iter().map(fit_level).collect()
    }
}
