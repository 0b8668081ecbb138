//! CP and Tucker regression, with ranks and penalties that are given or cross-validated.

mod factors;
mod finish;
mod options;
mod search;
mod shared;
mod start;
mod sweeps;
mod tiles;
mod workspace;

pub use self::factors::Decomposition;
use self::factors::Penalties;
use self::finish::{Start, finish};
pub use self::options::Options;
pub(crate) use self::search::RefitJob;
pub(super) use self::search::{Trial, Tuner};
pub(super) use self::workspace::Workspace;
use super::directions::Variant;
use super::fit::{Fit, Ranks, Task};
use super::levels::calibrated;
use super::outliers::without_outliers;
use super::reduction::Reduction;
use crate::objective::loss::Loss;
use crate::runtime::control::Control;
use crate::runtime::error::{Error, Result, ensure, reserve};
use crate::selection::folds::Fold;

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
    task.check()?;
    task.data.expect_local()?;
    match options.fixed_penalties(ranks) {
        Some((l1, fused)) => {
            at_penalties(task, form, ranks, Penalties { l1, fused }, options, control)
        }
        None => {
            let data = without_outliers(task.data, control)?;
            searched(Task { data: &data, ..task }, form, ranks, options, control)
        }
    }
}

/// Each level starts from its own partial fit.
fn at_penalties(
    task: Task,
    form: Decomposition,
    ranks: &Ranks,
    penalties: Penalties,
    options: &Options,
    control: &Control,
) -> Result<Vec<Fit>> {
    let reduction = Reduction::new(task, Variant::Deflation, &[], control)?;
    let workspace = Workspace::new(task.data, task.fit_intercept, control)?;
    control.map(task.losses.to_vec(), |loss| {
        let mut projection = [reduction.at(loss)?];
        let ranks =
            given_ranks(&task, form, ranks, |max_rank| projection[0].ratio_ranks(max_rank))?
                .expect("the ranks are not cross-validated");
        let start = match options.start_for(&task, loss)? {
            Some(coef) => Start::given(coef, form, &ranks)?,
            None => {
                let attainable = [start::attainable(task.data.shape(), &ranks)];
                reduction.reach(&mut projection, &attainable)?;
                Start::Cold(start::from_partial(
                    &projection[0].fit(&attainable[0])?,
                    form,
                    ranks[0],
                )?)
            }
        };
        finish(&workspace, loss, start, penalties, options)?.finished(
            task.data,
            loss,
            reduction.symmetric,
        )
    })
}

fn searched(
    task: Task,
    form: Decomposition,
    ranks: &Ranks,
    options: &Options,
    control: &Control,
) -> Result<Vec<Fit>> {
    let folds = Fold::all(task.data, task.splits)?;
    let workspace = Workspace::new(task.data, task.fit_intercept, control)?;
    let tuner = Tuner { task, workspace: &workspace, folds: &folds, form, options };
    let search = |loss: Loss, guide: Option<&(Trial, Options)>| {
        let by_ratio = |max_rank| {
            Reduction::new(Task { losses: &[loss], ..task }, Variant::Deflation, &[], control)?
                .at(loss)?
                .ratio_ranks(max_rank)
        };
        let given = given_ranks(&task, form, ranks, by_ratio)?;
        let trial = tuner.search(loss, given, guide.map(|(trial, _)| trial))?;
        let trial = trial.ok_or(Error::Invalid(
            "the training folds are too small; use fewer, or fix ranks and penalties".into(),
        ))?;
        let options = match guide {
            Some((_, options)) => options.clone(),
            None => tuner.final_options(loss, &trial)?,
        };
        Ok((trial.predictions.clone(), (trial, options)))
    };
    let fit =
        |loss, (trial, options): &(Trial, Options)| Tuner { options, ..tuner }.fit(loss, trial);
    let symmetric = task.data.is_symmetric(control)?;
    calibrated(task, &folds, symmetric, control, search, fit)
}

/// One rank for each mode, unless they are cross-validated.
fn given_ranks(
    task: &Task,
    form: Decomposition,
    ranks: &Ranks,
    by_ratio: impl FnOnce(usize) -> Result<Vec<usize>>,
) -> Result<Option<Vec<usize>>> {
    let ranks = match (ranks, form) {
        (Ranks::CrossValidated, _) => return Ok(None),
        (ranks, Decomposition::Cp) => cp_ranks(task, ranks)?,
        (Ranks::Fixed(ranks), _) => task.mode_ranks(ranks)?,
        (&Ranks::EigenvalueRatio { max_rank }, _) => by_ratio(max_rank)?,
    };
    let widest = ranks.iter().zip(task.data.shape()).map(|(rank, size)| rank * size).max();
    let features = task.data.len() as f64 * widest.unwrap_or(0) as f64;
    reserve(6.0 * features, "a factor's features", "lower the ranks")?;
    Ok(Some(ranks))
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
