//! A primal-dual interior-point method with Mehrotra's predictor and corrector.
//!
//! It takes 10 to 30 iterations however the data are conditioned, and each factorises a matrix
//! with a row for every unknown. So this is the method for few unknowns or sparse ones, and the
//! last resort.

mod barrier;
mod cone;
mod interval;
mod maps;

use ndarray::{Array1, Array2, Axis, Zip, concatenate, s};

use self::barrier::{Barrier, Lengths, Target};
use self::cone::Cone;
use self::interval::{Intervals, LinearMap};
use self::maps::{Residuals, Selection};
use crate::objective::normal::{Columns, Factorised, Normal};
use crate::objective::penalty::Structured;
use crate::objective::penalty::entrywise::soft_threshold;
use crate::objective::problem::{Dual, Primal, Problem, Solution, Stop};
use crate::runtime::error::{Error, Result};

/// Several times the usual number. A run this long has stalled.
const MAX_ITERATIONS: usize = 100;
/// Once the complementarity is this far below the gap, only rounding is left to fight.
const EXHAUSTED: f64 = 1e-7;
/// A step goes this share of the way to the boundary, and up to 0.99 after a long predictor step.
/// Longer steps save iterations, but risk leaving the central path.
const STEP_FRACTION: f64 = 0.9;
/// A factor with this many numbers for each observation costs far more than a solve with it, so
/// Gondzio's centrality correctors pay. Both are set on `benches/fixed_effects.py`.
const COSTLY_FACTOR: usize = 40;
const CORRECTORS: usize = 2;
/// Each of them aims at a step that is this much longer.
const EXTENSION: f64 = 0.25;
const NO_STEP: Lengths = Lengths { primal: 0.0, dual: 0.0 };

/// Returns the better of `start` and what the method reaches from it.
pub fn solve(problem: Problem, start: &Solution, stop: Stop) -> Result<Solution> {
    let columns = Columns::new(problem)?;
    let mut best = Solution::new(start.primal.clone(), start.dual.clone(), 0);
    best.primal.penalty = problem.penalty.value(&start.primal.coef)?;
    let mut gap = problem.gap(&best.primal, &best.dual);
    let mut objective = gap.robust_objective.max(problem.smallest_objective());
    let mut iterate = Iterate::new(&columns, &start.primal, objective)?;
    let last = stop.max_iter.min(MAX_ITERATIONS);
    for iteration in 1..=last {
        stop.control.check()?;
        // A failed step has run out of digits; the point before it still stands.
        let failed = iterate.step().is_err();
        let complementarity = iterate.complementarity(NO_STEP);
        best.iterations = iteration;
        if failed || iteration == last || complementarity <= 2.0 * stop.tol * objective {
            let (primal, dual) = iterate.candidate(true)?;
            gap = problem.improve(&mut best, primal, dual);
            objective = gap.robust_objective;
            if failed || gap.relative <= stop.tol || complementarity <= EXHAUSTED * gap.robust {
                break;
            }
        }
    }
    if gap.relative > stop.tol {
        let (primal, dual) = iterate.candidate(false)?;
        problem.improve(&mut best, primal, dual);
    }
    Ok(best)
}

struct Iterate<'a> {
    columns: &'a Columns<'a>,
    problem: Problem<'a>,
    unknowns: Array1<f64>,
    /// The check loss. The squared loss is smooth and needs no barrier.
    rows: Option<Intervals<Residuals<'a>>>,
    lasso: Intervals<Selection>,
    /// The cones of each matrix norm.
    cones: Vec<Vec<Cone>>,
    /// The Hessian of the smooth terms.
    smooth: Normal,
    /// The loss's curvature along each coordinate, roughly.
    curvatures: Array1<f64>,
}

impl<'a> Iterate<'a> {
    fn new(columns: &'a Columns<'a>, start: &Primal, objective: f64) -> Result<Self> {
        let problem = columns.problem;
        let Problem { penalty, response, .. } = problem;
        let unknowns = concatenate![Axis(0), start.coef, start.unpenalised];
        let (observations, size) = problem.dim();
        let level = problem.loss.quantile();
        assert!(level.is_some() || problem.loss.is_quadratic(), "this loss has no barrier");
        let mu = objective / (size + level.map_or(0, |_| observations)) as f64;

        let mut smooth = columns.zeros();
        (0..start.coef.len()).for_each(|j| smooth.add_to_diagonal(j, penalty.entrywise.ridge));
        let mut curvatures = problem.design.column_squares(&response.weights);
        // A matrix norm ties a faint column's coefficient to the others, and so to their scale.
        let floor = if penalty.norms.is_empty() { 0.0 } else { curvatures.mean().unwrap_or(0.0) };
        curvatures.mapv_inplace(|square| square.max(floor).max(f64::MIN_POSITIVE.sqrt()));
        let rows = match level {
            Some(level) => {
                curvatures /= objective;
                let terms = start
                    .residuals
                    .iter()
                    .zip(&response.weights)
                    .map(|(&r, w)| (r, w * (level - 1.0), w * level));
                Some(Intervals::new(Residuals(columns), terms, mu))
            }
            None => {
                columns.add_gram(&mut smooth, &response.weights);
                None
            }
        };

        let l1 = &penalty.entrywise.l1;
        let chosen: Vec<usize> = (0..l1.len()).filter(|&j| l1[j] > 0.0).collect();
        let terms = chosen.clone().into_iter().map(|j| (unknowns[j], -l1[j], l1[j]));
        let lasso = Intervals::new(Selection { chosen, unknowns: size }, terms, mu);
        let cones = penalty.norms.iter().map(|term| {
            term.bands().into_iter().map(|band| Cone::new(term, band, &unknowns, mu)).collect()
        });
        Ok(Self {
            columns,
            problem,
            cones: cones.collect::<Result<_>>()?,
            unknowns,
            rows,
            lasso,
            smooth,
            curvatures,
        })
    }

    fn barriers(&mut self) -> impl Iterator<Item = &mut (dyn Barrier + 'a)> {
        let rows = self.rows.iter_mut().map(|rows| rows as &mut dyn Barrier);
        let cones = self.cones.iter_mut().flatten().map(|cone| cone as &mut dyn Barrier);
        rows.chain([&mut self.lasso as &mut dyn Barrier]).chain(cones)
    }

    fn complementarity(&mut self, lengths: Lengths) -> f64 {
        self.barriers().map(|barrier| barrier.complementarity(lengths)).sum()
    }

    /// The dual variable `u` of the loss.
    fn row_duals(&self) -> Array1<f64> {
        let response = self.problem.response;
        let smooth =
            || (Residuals(self.columns).forward(&self.unknowns) + &response.y) * &response.weights;
        self.rows.as_ref().map_or_else(smooth, Intervals::duals)
    }

    fn step(&mut self) -> Result<()> {
        let mut hessian = self.smooth.clone();
        self.barriers().try_for_each(|barrier| barrier.add_hessian(&mut hessian))?;
        let factor = hessian.factorise()?;

        // The predictor aims for the optimum. How far it gets sets the corrector's target.
        let now = self.complementarity(NO_STEP);
        let gradient = self.gradient(Target { mu: 0.0, correction: 0.0 });
        let (_, longest) = self.direction(&factor, gradient, 1.0)?;
        let centring = (self.complementarity(longest) / now).clamp(0.0, 1.0).powi(3);
        let degree: usize = self.barriers().map(|barrier| barrier.degree()).sum();
        // After a short predictor step, its full second-order term would overcorrect.
        let correction = (4.0 * longest.primal.min(longest.dual)).min(1.0);
        let target = Target { mu: centring * now / degree as f64, correction };
        let step_fraction = STEP_FRACTION + 0.09 * longest.primal.min(longest.dual);
        let gradient = self.gradient(target);
        let (mut change, mut lengths) = self.direction(&factor, gradient, step_fraction)?;

        let is_costly = hessian.factor_size() > COSTLY_FACTOR * self.problem.dim().0;
        for _ in 0..CORRECTORS {
            let is_short = lengths.primal.min(lengths.dual) < STEP_FRACTION;
            let pays = is_costly && is_short && self.cones.is_empty();
            let Some(rows) = self.rows.as_mut().filter(|_| pays) else { break };
            let longer = |length: f64| (length / step_fraction + EXTENSION).min(1.0);
            let trial = Lengths { primal: longer(lengths.primal), dual: longer(lengths.dual) };
            let gradient = rows.recentre(trial, target.mu) + self.lasso.recentre(trial, target.mu);
            (change, lengths) = self.direction(&factor, gradient, step_fraction)?;
        }

        self.unknowns.scaled_add(lengths.primal, &change);
        self.barriers().for_each(|barrier| barrier.advance(lengths));
        Ok(())
    }

    /// Aims the barriers at `target`, and gives the sum of their gradients.
    fn gradient(&mut self, target: Target) -> Array1<f64> {
        let zeros = Array1::zeros(self.unknowns.len());
        self.barriers().fold(zeros, |sum, barrier| sum + barrier.gradient(target))
    }

    /// The Newton direction for the barriers' `gradient`, and the lengths that go `step_fraction` of
    /// the way to the boundary.
    fn direction(
        &mut self,
        factor: &Factorised,
        mut gradient: Array1<f64>,
        step_fraction: f64,
    ) -> Result<(Array1<f64>, Lengths)> {
        let (ridge, coef) =
            (self.problem.penalty.entrywise.ridge, s![..self.problem.design.dim().1]);
        gradient.slice_mut(coef).scaled_add(ridge, &self.unknowns.slice(coef));
        if self.rows.is_none() {
            gradient += &Residuals(self.columns).adjoint(&self.row_duals());
        }
        let change = factor.solve(-gradient);
        if !change.sum().is_finite() {
            return Err(Error::Numerical("the Newton direction is not finite".into()));
        }
        let whole = Lengths { primal: step_fraction.recip(), dual: step_fraction.recip() };
        let longest = self
            .barriers()
            .try_fold(whole, |longest, barrier| Ok(longest.min(barrier.respond(&change)?)))?;
        let (primal, dual) = (step_fraction * longest.primal, step_fraction * longest.dual);
        // Smooth terms tie the dual variables to the unknowns, so both must move together.
        let tied = self.rows.is_none() || ridge > 0.0;
        Ok((
            change,
            if tied {
                Lengths { primal: primal.min(dual), dual: primal.min(dual) }
            } else {
                Lengths { primal, dual }
            },
        ))
    }

    /// An interior point has no exact zeros. With `threshold`, one short proximal step gives them,
    /// and the rank.
    fn candidate(&self, threshold: bool) -> Result<(Primal, Dual)> {
        let Problem { penalty, response, .. } = self.problem;
        let (coef, unpenalised) = self.problem.split(&self.unknowns);
        let lasso_duals = self.problem.split(&self.lasso.map.adjoint(&self.lasso.duals())).0;
        let sparse = Zip::from(&coef)
            .and(&lasso_duals)
            .and(&penalty.entrywise.l1)
            .and(&self.curvatures)
            .map_collect(
                |&c, dual, &l1, curvature| {
                    if soft_threshold(c * curvature + dual, l1) == 0.0 { 0.0 } else { c }
                },
            );
        let multipliers: Vec<Array2<f64>> = (self.cones.iter())
            .map(|cones| {
                let bands: Vec<_> = cones.iter().map(Cone::multiplier).collect();
                let views: Vec<_> = bands.iter().map(|band| band.view()).collect();
                crate::linalg::row_major(concatenate(Axis(0), &views).expect("bands of one width"))
            })
            .collect();
        let step = self.curvatures.mean().unwrap_or(1.0).recip();
        let shrunk = penalty
            .norms
            .iter()
            .zip(&multipliers)
            .map(|(term, m)| term.prox(&(m * step + term.lift(&coef)), step));
        let thresholded = penalty.merge(&sparse, &shrunk.collect::<Result<Vec<_>>>()?);
        let primal = self.problem.primal(
            if threshold { thresholded } else { Structured { coef, rank: None } },
            unpenalised,
        )?;
        let dual = self.problem.dual(self.row_duals() / &response.weights, multipliers, &primal)?;
        Ok((primal, dual))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::objective::loss::Loss;
    use crate::objective::testing::{
        Example, assert_close, assert_optimal, objective, stop, unknowns,
    };
    use crate::runtime::control::Control;

    fn solved(problem: Problem) -> Solution {
        solve(problem, &problem.origin(), stop(1e-8, &Control::default())).unwrap()
    }

    #[test]
    fn it_reaches_the_best_vertex_with_exact_zeros() {
        let example = Example::new(10, &[3]);
        let penalty = example.penalty(0.0, 0.15, 0.0);
        let problem = example.problem(Loss::Check(0.3), &penalty);
        let solution = solved(problem);
        assert!((objective(&problem, &solution) - example.best_vertex(0.3, 0.15)).abs() < 1e-8);
        assert!(solution.primal.coef.iter().any(|&coef| coef == 0.0));
    }

    #[test]
    fn it_reaches_the_ridge_solution() {
        let example = Example::new(20, &[4]);
        let penalty = example.penalty(0.0, 0.0, 0.3);
        let solution = solved(example.problem(Loss::Squared, &penalty));
        assert_close(&unknowns(&solution.primal), &example.ridge(0.3), 1e-12);
    }

    #[test]
    fn its_cones_close_the_gap_of_a_nuclear_norm() {
        for shape in [&[2, 3][..], &[2, 2, 2]] {
            let example = Example::new(25, shape);
            let penalty = example.penalty(0.15, 0.02, 0.0);
            let problem = example.problem(Loss::Check(0.6), &penalty);
            let solution = solved(problem);
            assert_optimal(&problem, &solution, 1e-7);
            assert!(solution.iterations < 30);
        }
    }
}
