//! Rough fits of one design to several sets of its rows, side by side and in single precision.
//!
//! This is the splitting of [`super::splitting`] with all that a certificate needs left out. The
//! sets share the design, so each product with it serves them all, and they share its Gram matrix.
//! Cross-validation spends nearly all its time here.

mod iterate;
mod projection;
mod steps;
mod thresholding;
mod working_set;

use ndarray::{Array1, Array2, ArrayView1, Axis};

pub use self::iterate::Iterate;
use self::iterate::Terms;
use self::projection::{Factors, Projection};
use self::steps::Steps;
use crate::objective::basis::Basis;
use crate::objective::design::Design;
use crate::objective::loss::Loss;
use crate::objective::penalty::Penalty;
use crate::objective::problem::{Problem, Response};
use crate::runtime::control::Control;
use crate::runtime::error::Result;

/// A fit ends after this many iterations, however far its copies disagree.
const MOST_ITERATIONS: usize = 200;
/// The iterations between two looks at the copies' disagreement.
const CHECK_INTERVAL: usize = 3;

/// The coefficient and the unpenalised coordinates of one set's fit.
pub struct Estimate {
    pub coef: Array1<f64>,
    pub unpenalised: Array1<f64>,
    /// For every row, in the set or not.
    pub fitted: Array1<f64>,
}

pub struct Batch<'a> {
    design: &'a Design,
    basis: &'a Basis,
    response: &'a Response,
    sets: Vec<Array1<f64>>,
    projection: Projection,
    /// The response over its spread.
    y: Vec<f32>,
}

impl<'a> Batch<'a> {
    /// Each of `sets` holds a weight for every row: zero outside the set, and summing to one.
    pub fn new(
        design: &'a Design,
        basis: &'a Basis,
        response: &'a Response,
        sets: &[Array1<f64>],
        control: &Control,
    ) -> Result<Self> {
        let penalty = &Penalty::lasso(Array1::zeros(0));
        let problem = &Problem { design, basis, response, loss: Loss::Squared, penalty };
        let y = response.y.iter().map(|y| (y / response.spread).clamp(-1e15, 1e15) as f32);
        let projection = Projection::new(problem, sets, control)?;
        Ok(Self { design, basis, response, sets: sets.to_vec(), projection, y: y.collect() })
    }

    /// The zero fit.
    pub fn origin(&self) -> Iterate {
        Iterate::zero(self.y.len(), self.projection.coordinates(), self.projection.unknowns)
    }

    /// Moves each set's iterate near the optimum under its own penalty, or under the one that
    /// they share. The penalties must have the same matrix norms. The last sets may be left out.
    /// It stops once the copies' disagreement is within `tolerance` of the objective.
    pub fn solve(
        &self,
        loss: Loss,
        penalties: &[Penalty],
        iterates: &mut [Iterate],
        tolerance: f32,
        control: &Control,
    ) -> Result<Vec<Estimate>> {
        let estimates = control.in_pool(|| match working_set::pays(self, penalties) {
            true => working_set::solve(self, loss, penalties, iterates, tolerance, control),
            false => self.run(loss, penalties, iterates, tolerance, control),
        })?;
        estimates.iter().for_each(|_| control.count_fit());
        Ok(estimates)
    }

    /// The same on all the columns.
    fn run(
        &self,
        loss: Loss,
        penalties: &[Penalty],
        iterates: &mut [Iterate],
        tolerance: f32,
        control: &Control,
    ) -> Result<Vec<Estimate>> {
        let projection = &self.projection;
        let terms = self.terms(loss, penalties, iterates, tolerance);
        let terms: Vec<&Terms> = terms.iter().cycle().take(iterates.len()).collect();

        let mut rows = Array2::zeros((iterates.len(), self.y.len()));
        let mut unknowns = Array2::zeros((iterates.len(), projection.unknowns));
        let (mut steps, mut factors) = self.review(terms[0], iterates, control)?;
        let mut next_review = CHECK_INTERVAL;
        for iteration in 1.. {
            control.check()?;
            let is_due = iteration % CHECK_INTERVAL == 0;
            let targets = rows.outer_iter_mut().zip(unknowns.outer_iter_mut());
            let each = iterates.iter_mut().enumerate().zip(targets);
            let disagreements =
                projection.each(control, each, |((k, iterate), (rows, unknowns))| {
                    iterate.shrink(&self.y, terms[k], &steps, rows, unknowns)?;
                    let weights = &projection.sets[k].weights;
                    Ok(if is_due { iterate.disagreement(&self.y, weights, terms[k]) } else { 0.0 })
                })?;
            let mean = disagreements.into_iter().sum::<Result<f32>>()? / iterates.len() as f32;
            if iteration == MOST_ITERATIONS || (is_due && mean <= tolerance) {
                break;
            }
            projection.project(&factors, &mut rows, &mut unknowns, control)?;
            projection.each(control, iterates.iter_mut().enumerate(), |(k, iterate)| {
                iterate.agree(terms[k], rows.row(k), unknowns.row(k))
            })?;
            if iteration == next_review {
                (steps, factors) = self.review(terms[0], iterates, control)?;
                next_review *= 2;
            }
        }

        for (k, iterate) in iterates.iter().enumerate() {
            iterate.write_estimate(terms[k], unknowns.row_mut(k));
        }
        projection.forward(&unknowns, &mut rows, control)?;
        Ok(unknowns
            .outer_iter()
            .zip(rows.outer_iter())
            .map(|(own, fitted)| self.estimate(own, fitted))
            .collect())
    }

    /// The objective under each penalty, in this batch's units. The iterates get the copies that
    /// its matrix norms need.
    fn terms<'p>(
        &self,
        loss: Loss,
        penalties: &'p [Penalty],
        iterates: &mut [Iterate],
        tolerance: f32,
    ) -> Vec<Terms<'p>> {
        let spread = self.response.spread;
        let of = |penalty| Terms::new(loss, penalty, spread, &self.projection, tolerance);
        let terms: Vec<Terms> = penalties.iter().map(of).collect();
        iterates.iter_mut().for_each(|iterate| iterate.adapt_to(&terms[0]));
        terms
    }

    /// Renews the fitted values, which drift and are not kept outside a set, and the step sizes.
    fn review(
        &self,
        terms: &Terms,
        iterates: &mut [Iterate],
        control: &Control,
    ) -> Result<(Steps, Factors)> {
        let shape = (iterates.len(), self.projection.unknowns);
        let unknowns = Array2::from_shape_fn(shape, |(k, j)| iterates[k].unknowns[j]);
        let mut fitted = Array2::zeros((iterates.len(), self.y.len()));
        self.projection.forward(&unknowns, &mut fitted, control)?;
        iterates
            .iter_mut()
            .zip(fitted.outer_iter())
            .for_each(|(own, row)| own.fitted = row.to_vec());
        let steps = Steps::balanced(&self.y, &self.projection, terms, iterates);
        let factors = self.projection.factors(steps.rung, control)?;
        Ok((steps, factors))
    }

    /// A fit in the problem's own units.
    fn estimate(&self, unknowns: ArrayView1<f32>, fitted: ArrayView1<f32>) -> Estimate {
        let spread = self.response.spread;
        let widened = |values: ArrayView1<f32>, unit| values.mapv(|value| f64::from(value) * unit);
        let (coef, unpenalised) = unknowns.split_at(Axis(0), self.projection.coordinates());
        Estimate {
            coef: widened(coef, spread / self.projection.scale),
            unpenalised: widened(unpenalised, spread)
                * self.projection.units.slice(ndarray::s![coef.len()..]),
            fitted: widened(fitted, spread),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::objective::penalty::Structured;
    use crate::objective::testing::{Example, stop};
    use crate::solver::Solver;

    /// The objective of a rough fit to all the rows, over the certified optimum.
    fn excess(example: &Example, loss: Loss, [nuclear, l1, l2]: [f64; 3]) -> Result<f64> {
        let (penalty, control) = (example.penalty(nuclear, l1, l2), Control::default());
        let problem = example.problem(loss, &penalty);
        let Problem { design, basis, response, .. } = problem;
        let batch =
            Batch::new(design, basis, response, std::slice::from_ref(&response.weights), &control)?;
        let penalties = std::slice::from_ref(&penalty);
        let Estimate { coef, unpenalised, .. } =
            batch.solve(loss, penalties, &mut [batch.origin()], 1e-6, &control)?.remove(0);
        let optimum = Solver::default().solve(problem, None, stop(1e-7, &control))?;
        let rough = problem.primal(Structured { coef, rank: None }, unpenalised)?;
        let objective = |primal| problem.gap(primal, &optimum.dual).objective;
        Ok(objective(&rough) / objective(&optimum.primal) - 1.0)
    }

    #[test]
    fn tall_and_wide_fits_end_near_the_optimum() -> Result<()> {
        for example in [Example::new(40, &[2, 3]), Example::new(12, &[4, 5])] {
            for loss in [Loss::Check(0.2), Loss::Squared] {
                for alphas in [[0.05, 0.02, 0.0], [0.0, 0.0, 0.1], [0.1, 0.0, 0.0]] {
                    assert!(excess(&example, loss, alphas)? < 5e-3, "{loss:?} at {alphas:?}");
                }
            }
        }
        Ok(())
    }

    #[test]
    fn fits_to_sparse_columns_end_near_the_optimum() -> Result<()> {
        for columns in [6, 80] {
            for example in &Example::stored_in_every_way(90, columns)[1..] {
                assert!(excess(example, Loss::Check(0.3), [0.0, 0.02, 0.0])? < 5e-3);
            }
        }
        Ok(())
    }

    #[test]
    fn a_set_learns_nothing_from_the_responses_outside_it() -> Result<()> {
        let (mut example, control) = (Example::new(12, &[4, 5]), Control::default());
        let set = Array1::from_shape_fn(12, |i| if i < 10 { 0.1 } else { 0.0 });
        let mut held_out = |y: f64| -> Result<f64> {
            example.response.y[11] = y;
            let penalty = example.penalty(0.0, 0.0, 0.1);
            let Problem { design, basis, response, .. } = example.problem(Loss::Squared, &penalty);
            let batch = Batch::new(design, basis, response, std::slice::from_ref(&set), &control)?;
            let penalties = std::slice::from_ref(&penalty);
            Ok(batch.solve(Loss::Squared, penalties, &mut [batch.origin()], 1e-3, &control)?[0]
                .fitted[11])
        };
        assert_eq!(held_out(0.0)?, held_out(100.0)?);
        Ok(())
    }
}
