//! Penalties chosen by cross-validation, and second stages that are kept only if it prefers them.

mod grid;
mod level;
mod recipe;

use ndarray::{Array1, Array3};

use self::level::{Choice, Level, Trial};
pub(crate) use self::recipe::FoldJob;
pub use self::recipe::Recipe;
use self::recipe::follow;
use super::fitter::{Fit, Fitter};
use super::prepared::Prepared;
use super::settings::{Settings, Strengths};
use crate::data::Data;
use crate::data::job::run_all;
use crate::data::layout::Layout;
use crate::model::Model;
use crate::objective::loss::{Loss, ascending};
use crate::objective::penalty::Alphas;
use crate::runtime::control::Control;
use crate::runtime::error::{Result, ensure};
use crate::selection::folds::Fold;
use crate::selection::split::Split;

/// What cross-validation may vary.
#[derive(Debug, Clone, PartialEq)]
pub struct Search {
    /// The values to try. `None` takes a grid from the data, and extends it as needed.
    pub alpha_nuclear: Option<Vec<f64>>,
    /// Likewise.
    pub alpha_l1: Option<Vec<f64>>,
    /// A fixed ridge for the first stage.
    pub alpha_l2: f64,
    /// Whether to try second stages, the ridge alone, and averages of the fits.
    pub refine: bool,
}

impl Default for Search {
    fn default() -> Self {
        Self { alpha_nuclear: None, alpha_l1: None, alpha_l2: 0.0, refine: true }
    }
}

impl Search {
    fn check(&self, settings: &Settings) -> Result<()> {
        let base = Strengths { alpha_l2: self.alpha_l2, ..Strengths::default() };
        ensure!(
            self.alpha_nuclear.as_ref().is_none_or(|grid| !grid.is_empty()),
            "the grid alpha_nuclear is empty"
        );
        ensure!(
            self.alpha_l1.as_ref().is_none_or(|grid| !grid.is_empty()),
            "the grid alpha_l1 is empty"
        );
        let nuclear = self
            .alpha_nuclear
            .iter()
            .flatten()
            .map(|&alpha| Strengths { alpha_nuclear: Some(alpha), ..base });
        let l1 = self
            .alpha_l1
            .iter()
            .flatten()
            .map(|&alpha| Strengths { alpha_l1: Some(alpha), ..base });
        nuclear
            .chain(l1)
            .chain([base])
            .try_for_each(|strengths| strengths.check(settings.structure))
    }
}

/// The first stage's grid, as it stood at the end.
#[derive(Debug, Clone)]
pub struct Path {
    /// Descending.
    pub alphas_nuclear: Vec<f64>,
    /// Descending.
    pub alphas_l1: Vec<f64>,
    /// The mean held-out loss, by nuclear penalty, lasso penalty and fold.
    pub fold_losses: Array3<f64>,
    /// A rough fit to all the data at each point, in row-major order.
    pub models: Vec<Model>,
}

/// One certified fit in the final average.
#[derive(Debug, Clone)]
pub struct Member {
    /// Its share of the average.
    pub weight: f64,
    /// How it was made.
    pub recipe: Recipe,
    /// The fit, to all the data.
    pub fit: Fit,
}

/// What cross-validation chose at one level.
#[derive(Debug, Clone)]
pub struct Selection {
    /// The weighted average of the members' models, objectives and gaps, with the largest of their
    /// ranks and the first stage's best penalties.
    pub fit: Fit,
    /// A single first-stage fit, unless refinement did better.
    pub members: Vec<Member>,
    /// What was then added to the intercept, to put the held-out residuals at the right level.
    pub shift: f64,
    /// The held-out loss of that choice in each fold.
    pub fold_losses: Array1<f64>,
    /// The first stage's grid.
    pub path: Path,
    /// The number of candidates that each fold fitted.
    pub candidates: usize,
}

/// Chooses a model for each of `losses`. Every fold is standardised by its own rows.
///
/// ```
/// use ndarray::{Array1, Array2};
/// use quantensor::convex::{Search, Settings, Structure, cross_validate};
/// use quantensor::{Control, Data, Loss, Split};
///
/// let x = Array2::from_shape_fn((90, 3), |(i, j)| ((i * (2 * j + 1)) as f64).sin());
/// let y = Array1::from_shape_fn(90, |i| x[[i, 0]] * x[[i, 1]] + 0.01 * (i as f64 * 0.3).cos());
/// let data = Data::new(x.view(), y.view(), None, None)?;
///
/// let (settings, splits) = (Settings::new(Structure::Quadratic), Split::k_fold(90, 5)?);
/// let (losses, search) = ([Loss::Check(0.9)], Search::default());
/// let chosen = cross_validate(&data, &losses, &search, &settings, &splits, &Control::default())?;
/// assert!((chosen[0].fit.model.predict(x.view(), None)? - y).abs().sum() < 2.0);
/// # Ok::<(), quantensor::Error>(())
/// ```
pub fn cross_validate(
    data: &Data,
    losses: &[Loss],
    search: &Search,
    settings: &Settings,
    splits: &[Split],
    control: &Control,
) -> Result<Vec<Selection>> {
    let order = ascending(losses)?;
    search.check(settings)?;
    let whole = Prepared::new(data, &settings.layout(data, control)?, settings)?;
    let folds = Fold::all(data, splits)?;
    let mut fitter = Fitter::new(&whole, settings, control);
    let mut levels = order
        .iter()
        .map(|&k| Level::new(losses[k], search, &mut fitter))
        .collect::<Result<Vec<_>>>()?;
    drop(fitter);

    loop {
        let rounds: Vec<Vec<Recipe>> = levels.iter().map(Level::next_recipes).collect();
        if rounds.iter().all(Vec::is_empty) {
            break;
        }
        let mut trials =
            try_recipes(&rounds.concat(), data, &whole.layout, &folds, settings, control)?
                .into_iter();
        levels.iter_mut().zip(&rounds).for_each(|(level, round)| {
            level.record(trials.by_ref().take(round.len()).collect(), &folds)
        });
    }

    let mut selections =
        control.map(order.into_iter().zip(&levels).collect(), |(index, level)| {
            let Choice { members, shift, fold_losses } = level.choice();
            let members = certify(members, &whole, settings, control)?;
            let fit = combined(&members, shift, level.best_alphas());
            Ok((
                index,
                Selection {
                    fit,
                    members,
                    shift,
                    fold_losses,
                    path: level.path(),
                    candidates: level.tried(),
                },
            ))
        })?;
    selections.sort_by_key(|&(index, _)| index);
    Ok(selections.into_iter().map(|(_, selection)| selection).collect())
}

/// Fits the weighted recipes and the shift that a search chose to other data, without searching
/// again.
pub fn repeat(
    data: &Data,
    recipes: Vec<(Recipe, f64)>,
    shift: f64,
    settings: &Settings,
    control: &Control,
) -> Result<Fit> {
    ensure!(!recipes.is_empty(), "there are no recipes to follow");
    let (alphas, prepared) =
        (recipes[0].0.first, Prepared::new(data, &settings.layout(data, control)?, settings)?);
    Ok(combined(&certify(recipes, &prepared, settings, control)?, shift, alphas))
}

fn certify(
    recipes: Vec<(Recipe, f64)>,
    prepared: &Prepared,
    settings: &Settings,
    control: &Control,
) -> Result<Vec<Member>> {
    // Two runs, whatever the number of threads, each of which shares its set-up.
    let runs = control.map(recipes.chunks(recipes.len().div_ceil(2)).collect(), |run| {
        let recipes: Vec<Recipe> = run.iter().map(|&(recipe, _)| recipe).collect();
        follow(&recipes, prepared, settings, control, |fitter, loss, alphas| {
            fitter.certified(loss, alphas)
        })
    })?;
    let members = recipes.into_iter().zip(runs.into_iter().flatten());
    Ok(members.map(|((recipe, weight), fit)| Member { weight, recipe, fit }).collect())
}

/// Follows the recipes on every fold and, for the path, on all the data.
fn try_recipes(
    recipes: &[Recipe],
    data: &Data,
    layout: &Layout,
    folds: &[Fold],
    settings: &Settings,
    control: &Control,
) -> Result<Vec<Trial>> {
    let job = |split| FoldJob {
        split,
        recipes: recipes.to_vec(),
        settings: settings.clone(),
        layout: layout.clone(),
    };
    let splits = std::iter::once(None).chain(folds.iter().map(|fold| Some(fold.split.clone())));
    let mut outcomes = run_all(splits.map(job).collect(), data, control)?;
    let (_, models) = outcomes.remove(0);
    let trial = |(k, (&recipe, model)): (usize, (&Recipe, Model))| {
        let predictions =
            outcomes.iter().flat_map(|(predictions, _)| &predictions[k]).copied().collect();
        Trial { recipe, predictions, model }
    };
    Ok(recipes.iter().zip(models).enumerate().map(trial).collect())
}

/// The members' problems do not interact, so the weighted sum of their gaps bounds that of their
/// objectives.
fn combined(members: &[Member], shift: f64, alphas: Alphas) -> Fit {
    let mut model = Model::average(members.iter().map(|member| (member.weight, &member.fit.model)));
    model.intercept += shift;
    let mean = |part: fn(&Fit) -> f64| {
        members.iter().map(|member| member.weight * part(&member.fit)).sum()
    };
    Fit {
        model,
        alphas,
        adaptive_weights: None,
        variable_scales: members[0].fit.variable_scales.clone(),
        objective: mean(|fit| fit.objective),
        dual_gap: mean(|fit| fit.dual_gap),
        iterations: members.iter().map(|member| member.fit.iterations).sum(),
        routes: members.iter().flat_map(|member| member.fit.routes.clone()).collect(),
        rank: members.iter().map(|member| member.fit.rank).max().unwrap_or(0),
        warnings: members.iter().flat_map(|member| member.fit.warnings.clone()).collect(),
    }
}
