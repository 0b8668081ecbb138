//! Penalties chosen by cross-validation, and second stages that are kept only if it prefers them.

mod grid;
mod level;
mod stages;

use ndarray::{Array1, Array3};

use self::level::{Candidate, Level};
use super::fitter::{Fit, Fitter};
use super::folded::Folded;
use super::prepared::Prepared;
use super::recipe::Recipe;
use super::settings::{Settings, Strengths, Structure};
use crate::data::Data;
use crate::model::Model;
use crate::objective::loss::{Loss, ascending};
use crate::objective::penalty::Alphas;
use crate::runtime::control::Control;
use crate::runtime::error::{Result, ensure};
use crate::selection::candidates::Choice;
use crate::selection::folds::Fold;
use crate::selection::split::Split;

/// The most certified fits that the median's model averages, and that another level's does with the
/// median's as one. More steady the choice, and take most of a search's time.
const MOST_MEMBERS: (usize, usize) = (3, 2);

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

fn is_off(grid: &Option<Vec<f64>>) -> bool {
    grid.as_ref().is_some_and(|values| values.iter().all(|&value| value == 0.0))
}

impl Search {
    /// Whether both grids are taken from the data.
    fn is_open(&self) -> bool {
        self.alpha_nuclear.is_none() && self.alpha_l1.is_none()
    }

    /// Only if the user asks for no particular penalty above zero.
    fn may_drop_penalties(&self) -> bool {
        let grids = [&self.alpha_nuclear, &self.alpha_l1];
        self.refine
            && self.alpha_l2 == 0.0
            && grids.into_iter().all(|grid| grid.is_none() || is_off(grid))
    }

    fn may_reframe(&self) -> bool {
        self.refine && !is_off(&self.alpha_nuclear)
    }

    fn may_reweight(&self) -> bool {
        self.refine && !is_off(&self.alpha_l1)
    }

    /// Whether the final fits get a slight ridge, which no one who names a penalty expects.
    fn steadies(&self) -> bool {
        self.refine && self.is_open()
    }

    /// As [`repeat`], for the choice of this search.
    pub(crate) fn repeat(
        &self,
        data: &Data,
        recipes: Vec<(Recipe, f64)>,
        shift: f64,
        settings: &Settings,
        control: &Control,
    ) -> Result<Fit> {
        ensure!(!recipes.is_empty(), "there are no recipes to follow");
        let (alphas, layout) = (recipes[0].0.first, settings.layout(data, control)?);
        let (_, prepared) = Prepared::new(data, &layout, settings, self.refine)?;
        let steadied = self.for_structure(settings).steadies();
        let members =
            certify(&recipes, None, steadied, &Fitter::new(&prepared, settings, control))?;
        Ok(combined(&members, shift, alphas))
    }

    /// A vector has no nuclear norm to search.
    fn for_structure(&self, settings: &Settings) -> Self {
        let off = (settings.structure == Structure::Linear).then(|| vec![0.0]);
        Self { alpha_nuclear: off.or(self.alpha_nuclear.clone()), ..self.clone() }
    }

    /// The recipe at the automatic penalties, on which the grids are centred.
    fn automatic(&self, loss: Loss, fitter: &mut Fitter) -> Result<Recipe> {
        let strengths = Strengths {
            alpha_nuclear: is_off(&self.alpha_nuclear).then_some(0.0),
            alpha_l1: is_off(&self.alpha_l1).then_some(0.0),
            ..Strengths::default()
        };
        let (noise, first) = fitter.automatic(loss, strengths)?;
        Ok(Recipe { loss, noise, first, second: None })
    }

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

/// Chooses a model for each of `losses`. With no `splits`, the folds are the default ones.
///
/// The median is searched first. Other levels start from what it found, and may share its slopes.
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
    ascending(losses)?;
    search.check(settings)?;
    let search = search.for_structure(settings);
    let layout = settings.layout(data, control)?;
    let (data, prepared) = Prepared::new(data, &layout, settings, search.refine)?;
    let data = &data;
    let folded = Folded::new(data, &prepared, settings, Fold::all(data, splits)?, true);
    let fitter = Fitter::new(&prepared, settings, control);
    let automatic = |loss| search.automatic(loss, &mut fitter.sibling());
    let select = |level: &Level, choice: &Choice<Candidate>| {
        let own = choice.members.iter().filter_map(|&(recipe, weight)| Some((recipe?, weight)));
        let members = certify(&Vec::from_iter(own), level.pilot(), search.steadies(), &fitter)?;
        Ok(Outcome {
            borrowed: 1.0 - members.iter().map(|member| member.weight).sum::<f64>(),
            members,
            alphas: level.best_alphas(),
            shift: choice.shift,
            fold_losses: choice.fold_losses.clone(),
            path: level.path(),
            candidates: level.tried(),
        })
    };
    control.in_pool(|| {
        if !search.refine {
            return control.map(losses.to_vec(), |loss| {
                let level = Level::lead(&folded, &search, automatic(loss)?, control)?;
                Ok(select(&level, &level.choice(1))?.with_median(&[]))
            });
        }

        let central = losses[0].central();
        let median = Level::lead(&folded, &search, automatic(central)?, control)?;
        let chosen = median.choice(MOST_MEMBERS.0);
        let mut distinct = vec![central];
        distinct.extend(losses.iter().filter(|&&loss| loss != central));
        let outcomes: Vec<Outcome> = control.map(distinct.clone(), |loss| {
            if loss == central {
                return select(&median, &chosen);
            }
            let level = median.follow(&chosen, automatic(loss)?.noise, loss, control)?;
            select(&level, &level.choice(MOST_MEMBERS.1))
        })?;
        let selection = |loss: &Loss| {
            let position = distinct.iter().position(|other| other == loss).unwrap_or(0);
            let mut selection = outcomes[position].clone().with_median(&outcomes[0].members);
            selection.fit.warnings.extend(loss.too_few(prepared.effective_size));
            selection
        };
        Ok(losses.iter().map(selection).collect())
    })
}

/// A level's result, short of what it takes from the median's.
#[derive(Clone)]
struct Outcome {
    members: Vec<Member>,
    /// The weight of the median's model.
    borrowed: f64,
    alphas: Alphas,
    shift: f64,
    fold_losses: Array1<f64>,
    path: Path,
    candidates: usize,
}

impl Outcome {
    fn with_median(self, median: &[Member]) -> Selection {
        let Self { mut members, borrowed, alphas, shift, fold_losses, path, candidates } = self;
        let scaled =
            |member: &Member| Member { weight: borrowed * member.weight, ..member.clone() };
        members.extend(median.iter().filter(|_| borrowed > 1e-9).map(scaled));
        Selection {
            fit: combined(&members, shift, alphas),
            members,
            shift,
            fold_losses,
            path,
            candidates,
        }
    }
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
    Search::default().repeat(data, recipes, shift, settings, control)
}

/// `pilot` is the first stage's fit, if it is known. Each member then starts from it, side by side,
/// and otherwise from the member before.
fn certify(
    recipes: &[(Recipe, f64)],
    pilot: Option<&Array1<f64>>,
    steadied: bool,
    fitter: &Fitter,
) -> Result<Vec<Member>> {
    let in_turn = |recipes: &[(Recipe, f64)]| -> Result<Vec<Member>> {
        let mut fitter = fitter.sibling();
        pilot.iter().try_for_each(|pilot| fitter.start_from(pilot, recipes[0].0.loss))?;
        let member = |&(recipe, weight): &(Recipe, f64)| {
            Ok(Member { weight, recipe, fit: recipe.certified(&mut fitter, pilot, steadied)? })
        };
        recipes.iter().map(member).collect()
    };
    let runs = recipes.chunks(if pilot.is_some() { 1 } else { usize::MAX });
    Ok(fitter.control.map(runs.collect(), in_turn)?.into_iter().flatten().collect())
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
        shift,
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
