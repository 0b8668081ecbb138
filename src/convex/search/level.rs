//! The search at one quantile level: what to try next, and what has been learnt.

use ndarray::{Array1, Array3};

use super::grid::{Axis, Grid};
use super::stages::{Pilot, sequences};
use super::{Path, Search};
use crate::convex::folded::{Folded, Start, Track, Trial};
use crate::convex::recipe::Recipe;
use crate::convex::refinement::Refinement;
use crate::model::Model;
use crate::objective::loss::Loss;
use crate::objective::penalty::Alphas;
use crate::runtime::control::Control;
use crate::runtime::error::Result;
use crate::selection::candidates::{Candidates, Choice, Entry};

/// The ratio of neighbouring values and their first number, on each kind of axis. Averaging makes up
/// for a coarse grid, and a penalty that is searched alone can afford a fine one. Each point costs a
/// fit to every fold; set on `benches/defaults.py`.
const REFINED_AXIS: (f64, usize) = (3.0, 3);
const PUBLISHED_AXIS: (f64, usize) = (2.0, 4);
const LONE_AXIS: (f64, usize) = (1.5, 9);
const COARSE_LONE_AXIS: (f64, usize) = (2.25, 4);
const FOLLOWING_AXIS: (f64, usize) = (2.5, 3);
const RIDGE_AXIS: (f64, usize) = (4.0, 3);
/// The ridge's axis is centred on this share of the one that suits a dense signal.
const RIDGE_SHARE: f64 = 0.3;
/// Where the median found nothing a tail still may, so its axis is centred no higher than this many
/// times the automatic penalty.
const HEAVIEST_START: f64 = 3.0;

/// The standard errors by which a second stage must win to stand alone. It is slower to certify.
const STAGE_MARGIN: f64 = 1.0;
/// A grid's new points go to two threads from this many on. The second half loses its warm start.
const FEWEST_TO_HALVE: usize = 6;

/// The share by which an edge must beat its neighbour for the grid to grow, with refinement and
/// without. Smaller gains are within the error of the folds' fits.
const WORTH_EXTENDING: (f64, f64) = (5e-3, 1e-3);

/// A candidate at one level. `None` is the final model at the median, with its intercept moved.
pub type Candidate = Option<Recipe>;

/// A grid, with the fits at its best point so far.
struct Line {
    grid: Grid,
    best: Start,
    lowest: f64,
}

pub struct Level<'a, 'x> {
    folded: &'a Folded<'a, 'x>,
    search: &'a Search,
    /// Holds the loss, the noise and the automatic penalties.
    automatic: Recipe,
    main: Line,
    /// The ridge alone, which suits dense coefficients.
    ridge: Option<Line>,
    candidates: Candidates<Candidate>,
    /// The rough fit to all the rows at each point of the main grid.
    models: Vec<(Alphas, Model)>,
}

/// An axis still grows from two values, but only as far as that pays.
fn thrifty((ratio, count): (f64, usize), folded: &Folded) -> (f64, usize) {
    (ratio, if folded.prepared.is_large() { 2 } else { count })
}

impl Line {
    fn new(grid: Grid, best: Start) -> Self {
        Self { grid, best, lowest: f64::INFINITY }
    }
}

impl<'a, 'x> Level<'a, 'x> {
    fn new(folded: &'a Folded<'a, 'x>, search: &'a Search, automatic: Recipe, main: Line) -> Self {
        let calibrated = search.refine && folded.settings.fit_intercept;
        let candidates = Candidates::new(automatic.loss, calibrated);
        Self { folded, search, automatic, main, ridge: None, candidates, models: Vec::new() }
    }

    /// Searches grids around the automatic penalties, and then every second stage.
    pub fn lead(
        folded: &'a Folded<'a, 'x>,
        search: &'a Search,
        automatic: Recipe,
        control: &Control,
    ) -> Result<Self> {
        let Recipe { loss, noise, first: centre, .. } = automatic;
        let spacing = match (search.is_open(), search.refine) {
            (true, true) => thrifty(REFINED_AXIS, folded),
            (true, false) => PUBLISHED_AXIS,
            (false, true) if folded.prepared.is_large() => COARSE_LONE_AXIS,
            (false, _) => LONE_AXIS,
        };
        let axis = |given: &Option<Vec<f64>>, centre| {
            given.as_deref().map_or_else(|| Axis::around(centre, spacing), Axis::given)
        };
        let grid = Grid {
            nuclear: axis(&search.alpha_nuclear, centre.nuclear),
            l1: axis(&search.alpha_l1, centre.l1),
            l2: Axis::given(&[search.alpha_l2]),
        };
        let mut level = Self::new(folded, search, automatic, Line::new(grid, Start::default()));
        if search.refine
            && search.is_open()
            && search.alpha_l2 == 0.0
            && folded.settings.sparsity.weights.is_none()
        {
            let ridge = folded.prepared.noise_levels().ridge(folded.prepared, loss, noise);
            let grid = Grid {
                l2: Axis::around(RIDGE_SHARE * ridge, thrifty(RIDGE_AXIS, folded)),
                ..Grid::at(Alphas::default())
            };
            level.ridge = Some(Line::new(grid, Start::default()));
        }
        level.grow(control)?;
        let Line { best, lowest, .. } = &level.main;
        let coef = best.coefs.last().expect("the grid has grown");
        let pilot =
            Pilot { recipe: level.plain(level.best_alphas()), coef, held_out_loss: *lowest };
        level.try_all(
            sequences(search, folded.prepared, folded.settings.structure, pilot),
            control,
        )?;
        Ok(level)
    }

    /// Searches another level along one penalty, from this one's best point, and tries there what
    /// this one's `choice` holds.
    pub fn follow(
        &self,
        choice: &Choice<Candidate>,
        noise: f64,
        loss: Loss,
        control: &Control,
    ) -> Result<Self> {
        let (search, ratio) = (self.search, noise / self.automatic.noise);
        let (best, centre) = (self.best_alphas(), self.automatic.first);
        // The penalty that is heavier, beside its automatic value, is the one that is searched.
        let along_nuclear = search.alpha_nuclear.is_none()
            && (search.alpha_l1.is_some() || best.nuclear * centre.l1 > best.l1 * centre.nuclear);
        let axis = |given: &Option<Vec<f64>>, best: f64, centre: f64, searched: bool| {
            let value = ratio * best.min(HEAVIEST_START * centre);
            match given {
                Some(values) => Axis::given(values),
                None if searched => Axis::around(value, thrifty(FOLLOWING_AXIS, self.folded)),
                None => Axis::given(&[value]),
            }
        };
        let grid = Grid {
            nuclear: axis(&search.alpha_nuclear, best.nuclear, centre.nuclear, along_nuclear),
            l1: axis(&search.alpha_l1, best.l1, centre.l1, !along_nuclear),
            l2: self.main.grid.l2.clone(),
        };
        let automatic = Recipe { loss, noise, ..self.automatic };
        let mut level =
            Self::new(self.folded, search, automatic, Line::new(grid, self.main.best.clone()));
        level.grow(control)?;

        let plain = level.plain(level.best_alphas());
        let translated = |recipe: Recipe| match recipe.second {
            Some(second) => Some(Recipe { second: Some(second), ..plain }),
            None if self.models.iter().any(|(alphas, _)| *alphas == recipe.first) => None,
            None => Some(level.plain(Alphas { l2: ratio * recipe.first.l2, ..recipe.first })),
        };
        let shortlist = choice.members.iter().filter_map(|&(candidate, _)| translated(candidate?));
        level.try_all(shortlist.map(|recipe| vec![recipe]).collect(), control)?;
        if self.folded.settings.fit_intercept {
            level.candidates.enter(None, choice.predictions.clone(), 0.0, &self.folded.folds);
        }
        Ok(level)
    }

    fn plain(&self, first: Alphas) -> Recipe {
        Recipe { first, ..self.automatic }
    }

    fn entry(&self, alphas: Alphas) -> Option<&Entry<Candidate>> {
        self.candidates.find(&Some(self.plain(alphas)))
    }

    fn score(&self, alphas: Alphas) -> f64 {
        self.entry(alphas).map_or(f64::INFINITY, |entry| entry.score)
    }

    /// The penalties of the best fit on the main grid.
    pub fn best_alphas(&self) -> Alphas {
        self.main.grid.best(|alphas| self.score(alphas))
    }

    /// The coefficient of that fit to all the rows.
    pub fn pilot(&self) -> Option<&Array1<f64>> {
        self.main.best.coefs.last()
    }

    /// Tries the grids' new points until they stop growing.
    fn grow(&mut self, control: &Control) -> Result<()> {
        let gain = if self.search.refine { WORTH_EXTENDING.0 } else { WORTH_EXTENDING.1 };
        loop {
            let tracks = |line: &Line, with_whole| -> Vec<Track> {
                let untried =
                    line.grid.points().into_iter().filter(|&alphas| self.entry(alphas).is_none());
                let recipes: Vec<Recipe> = untried.map(|alphas| self.plain(alphas)).collect();
                let track = |recipes: &[Recipe]| Track {
                    recipes: recipes.to_vec(),
                    start: line.best.clone(),
                    with_whole,
                };
                recipes
                    .chunks(recipes.len().div_ceil(2).max(FEWEST_TO_HALVE - 1))
                    .map(track)
                    .collect()
            };
            let ridge = self.ridge.iter().flat_map(|line| tracks(line, false));
            let tracks: Vec<Track> = tracks(&self.main, true).into_iter().chain(ridge).collect();
            if tracks.is_empty() {
                return Ok(());
            }
            for Trial { recipe, predictions, whole, end } in self.folded.run(tracks, control)? {
                self.candidates.enter(Some(recipe), predictions, 0.0, &self.folded.folds);
                let score = self.score(recipe.first);
                let line =
                    self.ridge.as_mut().filter(|_| whole.is_none()).unwrap_or(&mut self.main);
                if score < line.lowest {
                    (line.best, line.lowest) = (end, score);
                }
                self.models.extend(whole.map(|model| (recipe.first, model)));
            }
            self.main.grid = self.main.grid.extended(gain, |alphas| self.score(alphas));
            let ridge = self
                .ridge
                .as_ref()
                .map(|line| line.grid.extended(gain, |alphas| self.score(alphas)));
            self.ridge.iter_mut().zip(ridge).for_each(|(line, grid)| line.grid = grid);
        }
    }

    /// Follows each sequence of recipes from the main grid's best fits.
    fn try_all(&mut self, sequences: Vec<Vec<Recipe>>, control: &Control) -> Result<()> {
        let track = |recipes| Track { recipes, start: self.main.best.clone(), with_whole: false };
        for trial in self.folded.run(sequences.into_iter().map(track).collect(), control)? {
            self.candidates.enter(
                Some(trial.recipe),
                trial.predictions,
                STAGE_MARGIN,
                &self.folded.folds,
            );
        }
        Ok(())
    }

    /// The best point of the grid, or with refinement an average of at most `most` candidates.
    pub fn choice(&self, most: usize) -> Choice<Candidate> {
        let plain = self.entry(self.best_alphas()).expect("the grid is complete");
        match (self.search.refine, self.folded.prepared.is_large()) {
            (true, false) => self.candidates.blend(self.sparser_than(plain).unwrap_or(plain), most),
            (true, true) => self.candidates.choose(self.candidates.leader().unwrap_or(plain)),
            (false, _) => self.candidates.choose(plain),
        }
    }

    /// The best concave fit, if it predicts as well as `plain`. With many rows the held-out loss
    /// barely feels the lasso's false entries and its bias, but the coefficient does.
    fn sparser_than(&self, plain: &Entry<Candidate>) -> Option<&Entry<Candidate>> {
        let is_concave = |entry: &&Entry<Candidate>| {
            let second = entry.candidate.and_then(|recipe| recipe.second);
            matches!(second, Some((Refinement::Concave { .. }, _)))
        };
        let concave = self.candidates.entries().iter().filter(is_concave);
        concave.min_by(|a, b| a.score.total_cmp(&b.score)).filter(|best| best.score <= plain.score)
    }

    pub fn path(&self) -> Path {
        let Grid { nuclear, l1, l2 } = &self.main.grid;
        let points: Vec<Alphas> = (nuclear.values.iter())
            .flat_map(|&nuclear| {
                l1.values.iter().map(move |&l1| Alphas { nuclear, l1, l2: l2.values[0] })
            })
            .collect();
        let entries = points.iter().filter_map(|&alphas| self.entry(alphas));
        let losses: Vec<f64> =
            entries.flat_map(|entry| self.candidates.choose(entry).fold_losses).collect();
        let shape = (nuclear.values.len(), l1.values.len(), self.folded.folds.len());
        let model = |point: &Alphas| self.models.iter().find(|(alphas, _)| alphas == point);
        Path {
            alphas_nuclear: nuclear.values.clone(),
            alphas_l1: l1.values.clone(),
            fold_losses: Array3::from_shape_vec(shape, losses)
                .expect("one loss for each point and fold"),
            models: points.iter().filter_map(model).map(|(_, model)| model.clone()).collect(),
        }
    }

    /// How many candidates were scored.
    pub fn tried(&self) -> usize {
        self.candidates.entries().len()
    }
}
