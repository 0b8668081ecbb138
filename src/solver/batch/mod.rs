//! Rough fits of one design to several sets of its rows, side by side and in single precision.
//!
//! This is the splitting of [`super::splitting`] with all that a certificate needs left out. The
//! sets share the design, so each product with it serves them all, and they share its Gram matrix.
//! Cross-validation spends nearly all its time here.

mod iterate;
mod projection;
mod steps;
mod thresholding;

use std::sync::Arc;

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

pub struct Batch {
    projection: Projection,
    /// The response over its spread.
    y: Vec<f32>,
    spread: f64,
}

impl Batch {
    /// Each of `sets` holds a weight for every row: zero outside the set, and summing to one.
    pub fn new(
        design: &Design,
        basis: &Basis,
        response: &Response,
        sets: &[Array1<f64>],
        control: &Control,
    ) -> Result<Self> {
        let penalty = &Penalty::lasso(Array1::zeros(0));
        let problem = &Problem { design, basis, response, loss: Loss::Squared, penalty };
        let spread = problem.response.spread;
        let y = problem.response.y.iter().map(|y| (y / spread).clamp(-1e15, 1e15) as f32).collect();
        Ok(Self { projection: Projection::new(problem, sets, control)?, y, spread })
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
        let projection = &self.projection;
        let terms: Vec<Terms> = (penalties.iter())
            .map(|penalty| Terms::new(loss, penalty, self.spread, projection, tolerance))
            .collect();
        let terms: Vec<&Terms> = terms.iter().cycle().take(iterates.len()).collect();
        iterates.iter_mut().zip(&terms).for_each(|(iterate, terms)| iterate.adapt_to(terms));

        let mut rows = Array2::zeros((iterates.len(), self.y.len()));
        let mut unknowns = Array2::zeros((iterates.len(), projection.unknowns));
        let (mut steps, mut factors) = self.review(terms[0], iterates, control)?;
        let mut next_review = CHECK_INTERVAL;
        for iteration in 1.. {
            control.check()?;
            for (k, iterate) in iterates.iter_mut().enumerate() {
                iterate.shrink(&self.y, terms[k], &steps, rows.row_mut(k), unknowns.row_mut(k))?;
            }
            let is_due = iteration % CHECK_INTERVAL == 0;
            if iteration == MOST_ITERATIONS
                || (is_due && self.disagreement(&terms, iterates) <= tolerance)
            {
                break;
            }
            projection.project(&factors, &mut rows, &mut unknowns);
            for (k, iterate) in iterates.iter_mut().enumerate() {
                iterate.agree(terms[k], rows.row(k), unknowns.row(k));
            }
            if iteration == next_review {
                (steps, factors) = self.review(terms[0], iterates, control)?;
                next_review *= 2;
            }
        }

        for (k, iterate) in iterates.iter().enumerate() {
            iterate.write_estimate(terms[k], unknowns.row_mut(k));
            control.count_fit();
        }
        projection.forward(&unknowns, &mut rows);
        Ok(unknowns
            .outer_iter()
            .zip(rows.outer_iter())
            .map(|(own, fitted)| self.estimate(own, fitted))
            .collect())
    }

    /// Renews the fitted values, which drift and are not kept outside a set, and the step sizes.
    fn review(
        &self,
        terms: &Terms,
        iterates: &mut [Iterate],
        control: &Control,
    ) -> Result<(Steps, Arc<Factors>)> {
        let shape = (iterates.len(), self.projection.unknowns);
        let unknowns = Array2::from_shape_fn(shape, |(k, j)| iterates[k].unknowns[j]);
        let mut fitted = Array2::zeros((iterates.len(), self.y.len()));
        self.projection.forward(&unknowns, &mut fitted);
        iterates
            .iter_mut()
            .zip(fitted.outer_iter())
            .for_each(|(own, row)| own.fitted = row.to_vec());
        let steps = Steps::balanced(&self.y, &self.projection, terms, iterates);
        let factors = self.projection.factors(steps.rung, control)?;
        Ok((steps, factors))
    }

    /// The mean over the sets.
    fn disagreement(&self, terms: &[&Terms], iterates: &[Iterate]) -> f32 {
        let each = iterates.iter().zip(&self.projection.sets).zip(terms);
        let each = each.map(|((own, set), terms)| own.disagreement(&self.y, &set.weights, terms));
        each.sum::<f32>() / iterates.len() as f32
    }

    /// A fit in the problem's own units.
    fn estimate(&self, unknowns: ArrayView1<f32>, fitted: ArrayView1<f32>) -> Estimate {
        let widened = |values: ArrayView1<f32>, unit| values.mapv(|value| f64::from(value) * unit);
        let (coef, unpenalised) = unknowns.split_at(Axis(0), self.projection.coordinates());
        Estimate {
            coef: widened(coef, self.spread / self.projection.scale),
            unpenalised: widened(unpenalised, self.spread)
                * self.projection.units.slice(ndarray::s![coef.len()..]),
            fitted: widened(fitted, self.spread),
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
