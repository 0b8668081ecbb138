//! The factor models' parameters and attributes.

use super::parameters::Parameters;
use super::value::Value;
use super::{Fitted, Routine};
use crate::factor::{Decomposition, Fit, Options, Ranks, Variant};
use crate::runtime::error::Result;

/// Either word asks for cross-validation.
const SEARCH: [&str; 2] = ["cv", "auto"];

#[derive(Debug, Clone)]
pub enum Family {
    Partial { variant: Variant, ranks: Ranks, refine: bool },
    Decomposed(Decomposition, Ranks, Options),
    Pca(Option<usize>),
}

impl Family {
    pub fn needs_splits(&self) -> bool {
        match self {
            Self::Partial { ranks, .. } => *ranks == Ranks::CrossValidated,
            Self::Decomposed(_, ranks, options) => options.fixed_penalties(ranks).is_none(),
            Self::Pca(count) => count.is_none(),
        }
    }

    fn routine(self, parameters: &mut Parameters) -> Result<Routine> {
        Ok(Routine::Factor { family: self, fit_intercept: parameters.flag("fit_intercept", true)? })
    }
}

fn ranks(parameters: &mut Parameters, name: &str) -> Result<Ranks> {
    let (by_ratio, max_rank) =
        (parameters.is(name, "er"), parameters.count("max_rank", &[])?.unwrap_or(5));
    let chosen = if by_ratio { Ranks::EigenvalueRatio { max_rank } } else { Ranks::CrossValidated };
    Ok(parameters.counts(name, &["cv", "auto", "er"])?.map_or(chosen, Ranks::Fixed))
}

pub fn partial(parameters: &mut Parameters) -> Result<Routine> {
    let variant = parameters
        .choice("method", &[("deflation", Variant::Deflation), ("eigen", Variant::Eigen)])?;
    Family::Partial {
        variant,
        ranks: ranks(parameters, "ranks")?,
        refine: parameters.flag("refine", true)?,
    }
    .routine(parameters)
}

pub fn envelope(parameters: &mut Parameters) -> Result<Routine> {
    Family::Partial {
        variant: Variant::Envelope,
        ranks: ranks(parameters, "ranks")?,
        refine: false,
    }
    .routine(parameters)
}

pub fn decomposed(form: Decomposition, parameters: &mut Parameters) -> Result<Routine> {
    let defaults = Options::default();
    let options = Options {
        alpha_l1: parameters.number("alpha_l1", &SEARCH)?,
        alpha_fused: parameters.number("alpha_fused", &SEARCH)?,
        tol: parameters.number("tol", &[])?.unwrap_or(defaults.tol),
        max_iter: parameters.count("max_iter", &[])?.unwrap_or(defaults.max_iter),
        starts: parameters.count("n_init", &[])?.unwrap_or(defaults.starts),
        seed: parameters.count("random_state", &[])?.map_or(defaults.seed, |seed| seed as u64),
        start: parameters.array("start")?,
    };
    let ranks = ranks(parameters, if form == Decomposition::Cp { "rank" } else { "ranks" })?;
    Family::Decomposed(form, ranks, options).routine(parameters)
}

pub fn pca(parameters: &mut Parameters) -> Result<Routine> {
    Family::Pca(parameters.count("n_components", &SEARCH)?).routine(parameters)
}

pub fn fitted(
    Fit { model, loss, factors, core, sweeps, fold_losses, shift, warnings }: Fit,
) -> Fitted {
    let attributes = vec![
        ("ranks_", Value::Counts(core.shape().to_vec())),
        ("factors_", Value::List(factors.into_iter().map(Value::from).collect())),
        ("core_", core.into()),
        ("cv_loss_", fold_losses.into()),
        ("shift_", shift.into()),
        ("slope_quantile_", loss.quantile().into()),
        ("n_iter_", sweeps.map_or(0, |sweeps| sweeps.count).into()),
        ("alpha_l1_", sweeps.map_or(0.0, |sweeps| sweeps.alpha_l1).into()),
        ("alpha_fused_", sweeps.map_or(0.0, |sweeps| sweeps.alpha_fused).into()),
        ("objective_", sweeps.map(|sweeps| sweeps.objective).into()),
    ];
    Fitted::new(model, warnings, attributes)
}
