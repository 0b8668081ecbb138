//! The search at one quantile level: what to try next, and what has been learnt.

use ndarray::{Array1, Array3};

use super::grid::{Axis, Grid};
use super::recipe::Recipe;
use super::{Path, Search};
use crate::convex::auto::NoiseLevels;
use crate::convex::fitter::Fitter;
use crate::convex::refinement::Refinement;
use crate::convex::settings::{Strengths, Structure};
use crate::model::Model;
use crate::objective::loss::Loss;
use crate::objective::penalty::Alphas;
use crate::runtime::error::Result;
use crate::selection::candidates::{self, Candidates};
use crate::selection::folds::Fold;

/// A recipe that every fold has followed.
pub struct Trial {
    pub recipe: Recipe,
    /// For the held-out rows of all folds, end to end.
    pub predictions: Array1<f64>,
    /// The rough fit to all the data.
    pub model: Model,
}

/// The final model.
pub type Choice = candidates::Choice<Recipe>;

pub struct Level {
    /// Holds the loss and the noise; its penalties are set for each trial.
    template: Recipe,
    main: Grid,
    /// The ridge alone, which suits dense coefficients.
    ridge: Option<Grid>,
    /// A second stage is tried only if the penalty that it builds on is switched on.
    may_reframe: bool,
    may_reweight: bool,
    quadratic: bool,
    candidates: Candidates<Recipe>,
    models: Vec<Model>,
}

impl Level {
    /// Centres the grids on the automatic penalties.
    pub fn new(loss: Loss, search: &Search, fitter: &mut Fitter) -> Result<Self> {
        let levels = NoiseLevels::new(fitter.prepared);
        let vector = fitter.prepared.layout.shape().len() == 1;
        let nuclear = if vector { Some(&[0.0][..]) } else { search.alpha_nuclear.as_deref() };
        let l1 = search.alpha_l1.as_deref();
        let is_off = |values: Option<&[f64]>| {
            values.is_some_and(|values| values.iter().all(|&value| value == 0.0))
        };
        let strengths = Strengths {
            alpha_nuclear: is_off(nuclear).then_some(0.0),
            alpha_l1: is_off(l1).then_some(0.0),
            ..Strengths::default()
        };
        let noise = fitter.noise(loss, |noise| levels.alphas(strengths, noise))?;
        let centre = levels.alphas(strengths, noise);

        // A penalty that is searched alone can afford a finer axis.
        let (ratio, count) = if nuclear.is_none() && l1.is_none() { (2.0, 4) } else { (1.5, 9) };
        let axis = |given: Option<&[f64]>, centre| {
            given.map_or_else(|| Axis::around(centre, ratio, count), Axis::given)
        };
        let main = Grid {
            nuclear: axis(nuclear, centre.nuclear),
            l1: axis(l1, centre.l1),
            l2: Axis::given(&[search.alpha_l2]),
        };
        let all_open = search.refine && nuclear.is_none() && l1.is_none() && search.alpha_l2 == 0.0;
        let ridge = (all_open && fitter.sparsity.weights.is_none()).then(|| Grid {
            nuclear: Axis::given(&[0.0]),
            l1: Axis::given(&[0.0]),
            l2: Axis::around(0.3 * levels.ridge(fitter.prepared, loss, noise), 3.0, 4),
        });
        Ok(Self {
            template: Recipe { loss, noise, first: centre, second: None },
            main,
            ridge,
            may_reframe: search.refine && !is_off(nuclear),
            may_reweight: search.refine && !is_off(l1),
            quadratic: fitter.settings.structure == Structure::Quadratic,
            candidates: Candidates::new(loss, search.refine && fitter.settings.fit_intercept),
            models: Vec::new(),
        })
    }

    fn plain(&self, first: Alphas) -> Recipe {
        Recipe { first, ..self.template }
    }

    fn score(&self, alphas: Alphas) -> f64 {
        self.candidates.find(&self.plain(alphas)).map_or(f64::INFINITY, |entry| entry.score)
    }

    /// The penalties of the best fit on the main grid.
    pub fn best_alphas(&self) -> Alphas {
        self.main.best(|alphas| self.score(alphas))
    }

    /// The recipes to try now: the grids' new points until they stop growing, then the second
    /// stages.
    pub fn next_recipes(&self) -> Vec<Recipe> {
        let untried = |mut recipes: Vec<Recipe>| {
            recipes.retain(|recipe| self.candidates.find(recipe).is_none());
            recipes
        };
        let grids = std::iter::once(&self.main).chain(&self.ridge);
        let points =
            untried(grids.flat_map(Grid::points).map(|alphas| self.plain(alphas)).collect());
        if points.is_empty() { untried(self.second_stages()) } else { points }
    }

    fn second_stages(&self) -> Vec<Recipe> {
        let mut sweeps: Vec<(Refinement, &[f64])> = Vec::new();
        if self.may_reweight {
            sweeps.push((Refinement::Reweighted, &[0.3, 0.1, 0.03, 0.01]));
        }
        if self.may_reweight && self.quadratic {
            sweeps.push((Refinement::MainEffects, &[4.0, 2.0, 1.0, 0.5]));
        }
        if self.may_reframe {
            sweeps.push((Refinement::Shrinkage, &[3.0, 1.0, 0.3, 0.1]));
            sweeps.extend(
                [0.04, 0.08, 0.16]
                    .map(|cutoff| (Refinement::Subspace { cutoff }, &[0.5, 0.2, 0.07][..])),
            );
        }
        let plain = self.plain(self.best_alphas());
        let seconds = sweeps.into_iter().flat_map(|(refinement, strengths)| {
            strengths.iter().map(move |&strength| (refinement, strength))
        });
        seconds.map(|second| Recipe { second: Some(second), ..plain }).collect()
    }

    pub fn record(&mut self, trials: Vec<Trial>, folds: &[Fold]) {
        for trial in trials {
            self.candidates.enter(trial.recipe, trial.predictions, 0.0, folds);
            self.models.push(trial.model);
        }
        let (mut main, mut ridge) = (self.main.clone(), self.ridge.clone());
        ridge
            .iter_mut()
            .chain([&mut main])
            .for_each(|grid| grid.extend(|alphas| self.score(alphas)));
        (self.main, self.ridge) = (main, ridge);
    }

    pub fn choice(&self) -> Choice {
        let plain =
            self.candidates.find(&self.plain(self.best_alphas())).expect("the grid is complete");
        if self.may_reframe || self.may_reweight {
            self.candidates.blend(plain)
        } else {
            self.candidates.choose(plain)
        }
    }

    pub fn path(&self) -> Path {
        let Grid { nuclear, l1, l2 } = &self.main;
        let points = nuclear.values.iter().flat_map(|&nuclear| {
            l1.values.iter().map(move |&l1| Alphas { nuclear, l1, l2: l2.values[0] })
        });
        let entries = self.candidates.entries();
        let trials: Vec<usize> = points
            .filter_map(|alphas| {
                entries.iter().position(|entry| entry.candidate == self.plain(alphas))
            })
            .collect();
        let losses: Vec<f64> =
            trials.iter().flat_map(|&k| self.candidates.choose(&entries[k]).fold_losses).collect();
        let shape = (nuclear.values.len(), l1.values.len(), losses.len() / trials.len());
        Path {
            alphas_nuclear: nuclear.values.clone(),
            alphas_l1: l1.values.clone(),
            fold_losses: Array3::from_shape_vec(shape, losses)
                .expect("one loss for each point and fold"),
            models: trials.iter().map(|&k| self.models[k].clone()).collect(),
        }
    }

    /// How many recipes were tried.
    pub fn tried(&self) -> usize {
        self.models.len()
    }
}
