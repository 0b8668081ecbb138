//! CP and Tucker regression, with ranks and penalties that are given or cross-validated.

mod block;
mod factors;
mod options;
mod search;
mod start;
mod sweeps;

pub use self::factors::Decomposition;
use self::factors::Penalties;
pub use self::options::Options;
pub(super) use self::search::{Candidate, Search};
pub(crate) use self::sweeps::RefitJob;
use super::directions::Variant;
use super::fit::{Fit, Ranks, Task};
use super::reduction::Reduction;
use crate::runtime::control::Control;
use crate::runtime::error::{Error, Result, ensure, reserve};
use crate::selection::candidates::Candidates;

/// Regression with a coefficient in CP or Tucker form. CP takes one rank, the number of its
/// products.
pub fn decomposed(
    task: Task,
    form: Decomposition,
    ranks: &Ranks,
    options: &Options,
    control: &Control,
) -> Result<Vec<Fit>> {
    options.check()?;
    task.data.expect_local()?;
    let fixed = options.fixed_penalties(ranks);
    let mut reduction = Reduction::new(task, Variant::Deflation, fixed.is_none(), control)?;
    let mut fits = Vec::new();
    for (level, &loss) in task.losses.iter().enumerate() {
        let ranks = match (ranks, form) {
            (Ranks::CrossValidated, _) => None,
            (ranks, Decomposition::Cp) => Some(cp_ranks(&task, ranks)?),
            (Ranks::Fixed(ranks), _) => Some(task.mode_ranks(ranks)?),
            (&Ranks::EigenvalueRatio { max_rank }, _) => {
                Some(reduction.ratio_ranks(level, max_rank)?)
            }
        };
        let search = Search { level, form, options };
        let fit = match (ranks, fixed) {
            (Some(ranks), Some((l1, fused))) => {
                let mut routes = vec![vec![Penalties { l1, fused }]];
                // A light fused penalty has many local optima, which a way through heavier ones may
                // avoid.
                if fused > 0.0 && options.start.is_none() {
                    routes.push(
                        [5.0, 2.0, 1.0]
                            .map(|factor| Penalties { l1, fused: factor * fused })
                            .to_vec(),
                    );
                }
                Some(search.finish(&mut reduction, &ranks, &routes)?)
            }
            (ranks, _) => {
                search.run(&mut reduction, ranks, Candidates::new(loss, task.fit_intercept))?
            }
        };
        let too_small = Error::Invalid(
            "the training folds are too small; use fewer, or fix ranks and penalties".into(),
        );
        fits.push(fit.ok_or(too_small)?.finished(task.data, loss, reduction.symmetric)?);
    }
    Ok(fits)
}

/// The one rank of CP, once for each mode.
fn cp_ranks(task: &Task, ranks: &Ranks) -> Result<Vec<usize>> {
    let (order, most) = (task.data.shape().len(), task.data.entries());
    let rank = match ranks {
        Ranks::Fixed(ranks) if ranks.len() == 1 => ranks[0],
        _ => 0,
    };
    ensure!((1..=most).contains(&rank), "rank must be one whole number between 1 and {most}");
    reserve((rank as f64).powi(order as i32), "a CP fit of this rank", "lower the rank")?;
    Ok(vec![rank; order])
}
