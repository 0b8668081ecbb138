//! Rough fits of one design to several sets of its rows, side by side and in single precision.
//!
//! This is the splitting of [`super::splitting`] with all that a certificate needs left out. The
//! sets share the design, so each product with it serves them all, and they share its Gram matrix.
//! Cross-validation spends nearly all its time here.

mod iterate;
mod projection;
mod steps;
mod thresholding;

use ndarray::{Array1, Array2};

pub use self::iterate::Iterate;
use self::iterate::Terms;
use self::projection::Projection;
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
        Iterate::zero(self.y.len(), self.projection.unknowns)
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
            .map(|penalty| Terms::new(loss, penalty, self.spread, projection))
            .collect();
        let terms: Vec<&Terms> = terms.iter().cycle().take(iterates.len()).collect();
        iterates.iter_mut().zip(&terms).for_each(|(iterate, terms)| iterate.adapt_to(terms));

        let mut rows = Array2::zeros((iterates.len(), self.y.len()));
        let mut unknowns = Array2::zeros((iterates.len(), projection.unknowns));
        let mut steps = Steps::balanced(&self.y, projection, terms[0], iterates);
        let mut factors = projection.factors(steps.rung, control)?;
        let mut next_review = CHECK_INTERVAL;
        for iteration in 1..=MOST_ITERATIONS {
            control.check()?;
            for (k, iterate) in iterates.iter_mut().enumerate() {
                iterate.shrink(&self.y, terms[k], &steps, rows.row_mut(k), unknowns.row_mut(k))?;
            }
            if iteration % CHECK_INTERVAL == 0 || iteration == MOST_ITERATIONS {
                let disagreement = |(k, iterate): (usize, &Iterate)| {
                    iterate.disagreement(&self.y, &projection.sets[k].weights, terms[k])
                };
                let total: f32 = iterates.iter().enumerate().map(disagreement).sum();
                if total <= tolerance * iterates.len() as f32 || iteration == MOST_ITERATIONS {
                    break;
                }
            }
            projection.project(&factors, &mut rows, &mut unknowns);
            for (k, iterate) in iterates.iter_mut().enumerate() {
                iterate.agree(terms[k], rows.row(k), unknowns.row(k));
            }
            if iteration == next_review {
                iterates
                    .iter()
                    .zip(unknowns.outer_iter_mut())
                    .for_each(|(own, mut row)| row.assign(&ndarray::aview1(&own.unknowns)));
                projection.forward(&unknowns, &mut rows);
                iterates
                    .iter_mut()
                    .zip(rows.outer_iter())
                    .for_each(|(own, row)| own.fitted = row.to_vec());
                steps = Steps::balanced(&self.y, projection, terms[0], iterates);
                factors = projection.factors(steps.rung, control)?;
                next_review *= 2;
            }
        }
        iterates.iter().for_each(|_| control.count_fit());

        for (k, iterate) in iterates.iter().enumerate() {
            iterate.write_estimate(terms[k], unknowns.row_mut(k));
        }
        projection.forward(&unknowns, &mut rows);
        iterates
            .iter_mut()
            .zip(rows.outer_iter())
            .enumerate()
            .for_each(|(k, (own, row))| own.adopt_held_out(&projection.sets[k].weights, row));
        let estimate = |k: usize| {
            let widened = |values: ndarray::ArrayView1<f32>, unit: f64| {
                values.mapv(|value| f64::from(value) * unit)
            };
            let (coef, unpenalised) =
                unknowns.row(k).split_at(ndarray::Axis(0), projection.coordinates());
            Estimate {
                coef: widened(coef, self.spread / projection.scale),
                unpenalised: widened(unpenalised, self.spread),
                fitted: widened(rows.row(k), self.spread),
            }
        };
        Ok((0..iterates.len()).map(estimate).collect())
    }
}
