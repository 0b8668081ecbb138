//! One fit for each loss, at given or automatic penalties.

use super::auto::NoiseLevels;
use super::fitter::{Fit, Fitter};
use super::prepared::Prepared;
use super::refinement::adaptive_sparsity;
use super::settings::{Method, Settings, Strengths};
use crate::control::Control;
use crate::data::Data;
use crate::error::Result;
use crate::loss::{Loss, ascending};

/// Fits one model for each of `losses`. They share the set-up, and each starts from its neighbour.
pub fn fit(
    data: &Data,
    losses: &[Loss],
    strengths: Strengths,
    settings: &Settings,
    method: &Method,
    control: &Control,
) -> Result<Vec<Fit>> {
    /// Levels in one run of warm starts. Runs go in parallel, and do not depend on the thread count.
    const RUN: usize = 10;
    let order = ascending(losses)?;
    strengths.check(settings.structure)?;
    let prepared = Prepared::new(data, &settings.layout(data, control)?, settings)?;
    let levels = strengths.fixed().is_none().then(|| NoiseLevels::new(&prepared));

    let fit_level = |fitter: &mut Fitter, loss: Loss| {
        fitter.sparsity = settings.sparsity.clone();
        let alphas = match levels {
            Some(levels) => levels
                .alphas(strengths, fitter.noise(loss, |noise| levels.alphas(strengths, noise))?),
            None => strengths.fixed().unwrap_or_default(),
        };
        if strengths.adaptive {
            fitter.certified(loss, alphas)?;
            let first = &fitter.last.as_ref().expect("just fitted").primal.coef;
            fitter.sparsity = adaptive_sparsity(&prepared.layout.unpack(first), &settings.sparsity);
        }
        match method {
            Method::Auto => fitter.certified(loss, alphas),
            Method::Incremental(options) => fitter.incremental(loss, alphas, options),
        }
    };
    let runs = control.map(order.chunks(RUN).collect(), |run| {
        let mut fitter = Fitter::new(&prepared, settings, control);
        run.iter()
            .map(|&index| Ok((index, fit_level(&mut fitter, losses[index])?)))
            .collect::<Result<Vec<_>>>()
    })?;
    let mut fits: Vec<(usize, Fit)> = runs.into_iter().flatten().collect();
    fits.sort_by_key(|&(index, _)| index);
    Ok(fits.into_iter().map(|(_, fit)| fit).collect())
}
