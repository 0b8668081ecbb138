//! Partial quantile tensor regression and tensor envelope partial least squares.

use super::alternating::{Decomposition, Options, Trial, Tuner, Workspace};
use super::block::Baseline;
use super::directions::Variant;
use super::fit::{Fit, MARGIN, Ranks, Task, beats};
use super::levels::calibrated;
use super::outliers::without_outliers;
use super::ranks::choose_ranks;
use super::reduction::{Projection, Reduction};
use crate::objective::loss::Loss;
use crate::runtime::control::Control;
use crate::runtime::error::{Result, ensure};
use crate::selection::candidates::Choice;
use crate::selection::folds::Fold;

/// A refit copies `X` and reads it hundreds of times, so it is not tried on more entries than this.
const MOST_ENTRIES_TO_REFIT: usize = 1 << 25;
/// The tolerance of the final refit. It trades sweeps for digits that held-out loss does not feel.
/// Set on `benches/defaults.py`.
const REFIT_TOL: f64 = 1e-3;
/// Levels whose cores one pass over `X` gives. More save passes, and hold more memory.
const LEVELS_PER_PASS: usize = 16;

/// Reduces `X` to a small core along the directions that vary with the response, and regresses on
/// it.
///
/// With given ranks, or without `refine`, this is the published estimator, and `X` is read in chunks
/// and never copied. With `refine` and cross-validated ranks, wild observations are left out, Tucker
/// fits are tried too, and each level is calibrated.
pub fn partial(
    task: Task,
    variant: Variant,
    ranks: &Ranks,
    refine: bool,
    control: &Control,
) -> Result<Vec<Fit>> {
    task.check()?;
    let fixed = match ranks {
        Ranks::Fixed(ranks) => task.mode_ranks(ranks)?,
        &Ranks::EigenvalueRatio { max_rank } => {
            return at_ranks(task, variant, control, |projection| projection.ratio_ranks(max_rank));
        }
        Ranks::CrossValidated if refine || variant == Variant::Envelope => {
            let data = without_outliers(task.data, control)?;
            let search = if refine { refined } else { published };
            return search(Task { data: &data, ..task }, variant, control);
        }
        Ranks::CrossValidated => return published(task, variant, control),
    };
    at_ranks(task, variant, control, |projection| {
        ensure!(
            projection.reduction.has_rows_for(&fixed),
            "ranks {fixed:?} leave no fewer unknowns than the {} observations",
            task.data.len()
        );
        Ok(fixed.clone())
    })
}

/// Fits each level at the ranks that `choose` gives it.
fn at_ranks(
    task: Task,
    variant: Variant,
    control: &Control,
    choose: impl Fn(&Projection) -> Result<Vec<usize>>,
) -> Result<Vec<Fit>> {
    let reduction = Reduction::new(task, variant, &[], control)?;
    let mut fits = Vec::new();
    for losses in task.losses.chunks(LEVELS_PER_PASS) {
        let mut projections = control.map(losses.to_vec(), |loss| reduction.at(loss))?;
        let ranks = projections.iter().map(&choose).collect::<Result<Vec<_>>>()?;
        reduction.reach(&mut projections, &ranks)?;
        fits.extend(control.map(
            projections.into_iter().zip(ranks).collect(),
            |(projection, ranks)| {
                projection.fit(&ranks)?.finished(task.data, projection.loss, reduction.symmetric)
            },
        )?);
    }
    Ok(fits)
}

/// Each level by itself, with exact fits on the folds.
fn published(task: Task, variant: Variant, control: &Control) -> Result<Vec<Fit>> {
    let folds = Fold::all(task.data, task.splits)?;
    let reduction = Reduction::new(task, variant, &folds, control)?;
    control.map(task.losses.to_vec(), |loss| {
        let mut projection = reduction.at(loss)?;
        let choice = choose_ranks(&mut projection, None, None)?;
        projection.fit(&choice.members[0].0)?.chosen(choice).finished(
            task.data,
            loss,
            reduction.symmetric,
        )
    })
}

/// The best partial fit and the best Tucker fit at one level.
struct Finalists<'a, 'x> {
    projection: Projection<'a, 'x>,
    ranks: Vec<usize>,
    /// `None` if it lost clearly. Other levels then do not try one.
    refit: Option<Trial>,
    refit_wins: bool,
}

fn refined(task: Task, variant: Variant, control: &Control) -> Result<Vec<Fit>> {
    let Task { data, fit_intercept, .. } = task;
    let folds = Fold::all(data, task.splits)?;
    let reduction = Reduction::new(task, variant, &folds, control)?;
    let baseline = Baseline::new(data, fit_intercept)?;
    let refits = data.chunks().is_none() && data.len() * data.entries() <= MOST_ENTRIES_TO_REFIT;
    let workspace = refits.then(|| Workspace::new(data, fit_intercept, control)).transpose()?;
    let options = Options { alpha_l1: Some(0.0), tol: REFIT_TOL, ..Options::default() };
    let form = Decomposition::Tucker;
    let tuner = workspace.as_ref().map(|workspace| Tuner {
        task,
        workspace,
        folds: &folds,
        form,
        options: &options,
    });

    let search = |loss: Loss, guide: Option<&Finalists>| {
        let partial = || {
            let (mut projection, guide) =
                (reduction.at(loss)?, guide.map(|guide| &guide.ranks[..]));
            Ok((choose_ranks(&mut projection, Some(&baseline), guide)?, projection))
        };
        let refit = || match (&tuner, guide.map(|guide| guide.refit.as_ref())) {
            (None, _) | (_, Some(None)) => Ok(None),
            (Some(tuner), guide) => tuner.search(loss, None, guide.flatten()),
        };
        let ((Choice { mut members, predictions, .. }, projection), refit) =
            control.join(partial, refit)?;
        let refit = refit.filter(|refit| {
            !beats(loss, fit_intercept, [&refit.predictions, &predictions], MARGIN, &folds)
        });
        let winner = refit.as_ref().filter(|refit| {
            beats(loss, fit_intercept, [&predictions, &refit.predictions], 0.0, &folds)
        });
        let (refit_wins, ranks) = (winner.is_some(), members.remove(0).0);
        let predictions = winner.map_or(predictions, |winner| winner.predictions.clone());
        Ok((predictions, Finalists { projection, ranks, refit, refit_wins }))
    };
    let fit = |loss: Loss, finalists: &Finalists| match tuner.as_ref().zip(finalists.refit.as_ref())
    {
        Some((tuner, refit)) if finalists.refit_wins => tuner.fit(loss, refit),
        _ => finalists.projection.fit(&finalists.ranks),
    };
    calibrated(task, &folds, reduction.symmetric, control, search, fit)
}
