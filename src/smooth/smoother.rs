//! Rounds of weighted least squares that add, tune and drop terms, and their held-out predictions.

use std::ops::Range;

use ndarray::{Array1, s};

use super::evidence::{Normal, factorise, penalties};
use super::expansion::{Expansion, Term};
use super::grid::Grid;
use super::prior::Prior;
use super::pruning::Prices;
use super::screening::screen;
use super::sketch::{Exact, sketch};
use super::sum::{Part, Sum};
use crate::data::Data;
use crate::linalg::{self, Cholesky};
use crate::model::smooth::Pair;
use crate::objective::basis::Basis;
use crate::runtime::control::Control;
use crate::runtime::error::Result;
use crate::selection::folds::Fold;

/// Keeps an exact fit from dividing by zero. Responses have about unit size.
const LEAST_NOISE: f64 = 1e-14;
/// The most curves, and the most surfaces, that a round tries. More cost time.
const TRIALS: [usize; 2] = [100, 30];
/// A coefficient whose prior ratio of signal to noise is below this is left out, to save time.
const LEAST_SIGNAL: f64 = 0.1;
/// Any fit may have this many coefficients, and one more for each row.
const FEW_COEFFICIENTS: usize = 20;

/// One fold, as positions among the rows in use.
pub struct Positions {
    /// Whether each row is fitted on.
    trained: Vec<bool>,
    /// The others, as runs.
    left_out: Vec<Range<usize>>,
    pub test: Vec<Range<usize>>,
}

impl Positions {
    pub fn new(data: &Data, fold: &Fold) -> Self {
        let mut trained = vec![false; data.len()];
        data.positions_of(&fold.train).into_iter().for_each(|row| trained[row] = true);
        let runs = |rows: Vec<usize>| {
            rows.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..run[0] + run.len()).collect()
        };
        let left_out = runs((0..data.len()).filter(|&row| !trained[row]).collect());
        Self { trained, left_out, test: runs(data.positions_of(&fold.test)) }
    }
}

/// What all the fits to one set of rows share.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub grid: &'a Grid,
    /// They sum to the effective number of rows.
    pub weights: &'a Array1<f64>,
    /// Of the intercept and the covariates.
    pub basis: &'a Basis,
    pub folds: &'a [Positions],
    pub control: &'a Control<'a>,
}

/// One step of iteratively reweighted least squares.
pub struct Working {
    /// The working response less the fitted values.
    pub residuals: Array1<f64>,
    /// The inverse of each row's variance, up to a common factor.
    pub precisions: Array1<f64>,
}

/// The terms that a fit may have, beside a curve for each variable.
#[derive(Clone, Copy)]
pub struct Menu<'a> {
    pub surfaces: &'a [Pair],
    pub prices: Prices,
    /// The most coefficients. Time grows with their square.
    pub budget: usize,
}

pub struct Smoother<'a> {
    context: Context<'a>,
    /// Earlier fits that are unpenalised columns of this one.
    inputs: Vec<&'a Sum>,
    pub expansion: Expansion<'a>,
    pub fitted: Array1<f64>,
    latest: Option<Round>,
}

/// What the latest round fitted.
struct Round {
    normal: Normal,
    response: Array1<f64>,
    weights: Array1<f64>,
    sketch: Vec<(usize, f64)>,
}

impl<'a> Smoother<'a> {
    /// The function zero. It may take any multiple of each of `inputs`, whose held-out values it
    /// sees, since their fitted ones have followed the noise.
    pub fn new(context: Context<'a>, inputs: &[&'a Part]) -> Self {
        let columns = inputs.iter().map(|input| &input.held_out);
        Self {
            context,
            inputs: inputs.iter().map(|input| &input.sum).collect(),
            expansion: Expansion::new(context.grid, context.basis, columns),
            fitted: Array1::zeros(context.grid.rows),
            latest: None,
        }
    }

    pub fn part(&self) -> Result<Part> {
        let sum = Sum::new(&self.expansion, &self.expansion.coef(), &self.inputs, &self.fitted);
        Ok(Part { sum, held_out: self.held_out()? })
    }

    pub fn surfaces(&self) -> Vec<Pair> {
        self.expansion.terms.iter().map(|term| term.pair).filter(|pair| pair.1.is_some()).collect()
    }

    /// Adds a straight line for each of `curves`, with one prior for them all.
    pub fn with_lines(mut self, curves: &[Pair]) -> Self {
        let prior = Prior::usual((curves.len() as f64).recip());
        self.expansion
            .terms
            .extend(curves.iter().map(|&pair| Term { pooled: true, ..Term::new(pair, prior) }));
        self
    }

    /// The degrees of freedom that the errors keep.
    pub fn residual_freedom(&self) -> f64 {
        self.latest
            .as_ref()
            .map_or_else(|| self.context.weights.sum(), |round| round.normal.residual_freedom())
    }

    /// Up to a constant that depends on the working response and its weights.
    pub fn log_evidence(&self) -> Result<f64> {
        self.latest
            .as_ref()
            .map_or(Ok(f64::NEG_INFINITY), |round| round.normal.log_evidence(&self.expansion))
    }

    /// Tries the most promising of the absent terms, and refits.
    pub fn grow(&mut self, working: Working, menu: Menu) -> Result<()> {
        let Context { grid, control, weights, .. } = self.context;
        let slopes = &working.precisions * weights * &working.residuals / self.noise(&working);
        for (mut absent, count) in [grid.curves(), menu.surfaces.to_vec()].into_iter().zip(TRIALS) {
            absent.retain(|&pair| {
                self.expansion.terms.iter().all(|term| term.pair != pair || term.pooled)
            });
            self.expansion.terms.extend(screen(grid, absent, &slopes, count, control)?);
        }
        self.round(working, menu, false)
    }

    /// Refits, and keeps only the terms that pay their price.
    pub fn settle(&mut self, working: Working, menu: Menu) -> Result<()> {
        self.round(working, menu, true)
    }

    fn noise(&self, working: &Working) -> f64 {
        let squares = (working.residuals.pow2() * &working.precisions).dot(self.context.weights);
        (squares / self.residual_freedom()).max(LEAST_NOISE)
    }

    fn round(&mut self, working: Working, menu: Menu, settle: bool) -> Result<()> {
        let (Context { grid, control, .. }, noise) = (self.context, self.noise(&working));
        let (weights, rows) =
            (working.precisions * self.context.weights, self.context.weights.sum());
        let budget = menu.budget.min(rows.round() as usize + FEW_COEFFICIENTS);
        self.expansion.resolve(LEAST_SIGNAL * noise / weights.sum(), budget);
        self.expansion.absorb(&weights)?;

        let (expansion, mut response) = (&mut self.expansion, working.residuals + &self.fitted);
        let explained = expansion.absorbed.as_ref().map(|absorbed| absorbed.explained(&response));
        explained.iter().for_each(|explained| response -= explained);
        let (start, sketch) = (expansion.coef(), sketch(expansion, &weights));
        let residuals = &response - expansion.forward(&start, &grid.all());
        let slopes = &weights * &residuals;
        let (gram, gradient) =
            (expansion.gram(&sketch, control)?, expansion.adjoint(&slopes, &grid.all()));
        // Expanded about the current fit, so that the sketch's error shrinks with the step.
        let moments = linalg::product(gram.view(), &start) + &gradient;
        let squares = slopes.dot(&residuals) + start.dot(&(&moments + gradient));
        let mut normal = Normal { gram, moments, squares, rows, noise, freedom: 0.0 };
        normal.maximise(expansion, menu.prices, settle, control)?;
        self.fitted = expansion.forward(&expansion.coef(), &grid.all());
        if sketch.len() < grid.rows {
            let penalties = penalties(expansion, &normal.gram, normal.noise);
            let exact =
                Exact { response: &response, weights: &weights, penalties, noise: normal.noise };
            let sketched = normal.factorise(expansion)?;
            exact.solve(expansion, &mut self.fitted, &sketched, control)?;
        }
        if let Some(explained) = &explained {
            response += explained;
            self.fitted += explained;
        }
        control.count_fit();
        self.latest = Some(Round { normal, response, weights, sketch });
        Ok(())
    }

    /// Factorises the latest round's penalised Gram matrix for `other` terms.
    pub fn curvature(&self, other: &Expansion) -> Result<Cholesky> {
        let Round { normal, sketch, .. } = self.latest.as_ref().expect("a round has been fitted");
        let gram = other.gram(sketch, self.context.control)?;
        factorise(gram.clone(), &penalties(other, &gram, normal.noise))
    }

    /// Each row's prediction when the latest round is solved without its fold, under the same
    /// priors. A row that no fold holds out keeps its fitted value.
    fn held_out(&self) -> Result<Array1<f64>> {
        let (Context { folds, control, .. }, mut predictions) = (self.context, self.fitted.clone());
        let Some(Round { normal, response, weights, sketch }) = &self.latest else {
            return Ok(predictions);
        };
        let slopes = (response - &self.fitted) * weights;
        let penalties = penalties(&self.expansion, &normal.gram, normal.noise);
        let changes = |Positions { trained, left_out, test }: &Positions| {
            let sketched =
                |kept| Vec::from_iter(sketch.iter().copied().filter(|row| trained[row.0] == kept));
            let change = |expansion: &Expansion, gram| {
                let step = factorise(gram, &penalties)?.solve(expansion.adjoint(&slopes, left_out));
                Ok(expansion.forward(&step, test))
            };
            if self.expansion.absorbed.is_none() {
                let lost = self.expansion.gram(&sketched(false), control)?;
                return change(&self.expansion, &normal.gram - lost);
            }
            // The projection changes with the rows, so their Gram matrix is made anew.
            let mut expansion = self.expansion.clone();
            expansion.absorb(
                &(weights * Array1::from_iter(trained.iter().map(|&own| f64::from(own)))),
            )?;
            let others = change(&expansion, expansion.gram(&sketched(true), control)?)?;
            Ok(expansion.absorbed.iter().fold(others, |sum, own| sum + own.step(&slopes, left_out)))
        };
        for (fold, changes) in folds.iter().zip(control.map(folds.iter().collect(), changes)?) {
            for run in fold.test.iter().map(|run| s![run.clone()]) {
                predictions.slice_mut(run).assign(&(&self.fitted.slice(run) - &changes.slice(run)));
            }
        }
        Ok(predictions)
    }
}
