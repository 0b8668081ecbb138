//! Over-relaxed ADMM, in consensus form: one block for the loss and one for each penalty term.
//!
//! An iteration costs two products with the design, so this is the method for many unknowns. Its
//! pace depends on the step sizes, which are reviewed at growing intervals. The constants here move
//! that pace, and `python -m benches.speed` shows their effect.

mod anderson;
mod block;
mod iterate;
mod projection;
mod schedule;
mod shrinker;

use std::sync::Arc;

use self::anderson::Anderson;
use self::iterate::{Iterate, Rhos};
pub use self::projection::Gram;
use self::projection::Projection;
use self::schedule::{Schedule, review_after};
use crate::objective::problem::{Problem, Solution, Stop};
use crate::runtime::error::Result;

/// A fit lies roughly this many times its relative residual above the optimum. A larger value makes
/// rough fits closer and slower.
const EXCESS_PER_RESIDUAL: f64 = 40.0;
/// The exact zeros of a rough fit may add this many tolerances to its loss.
const THRESHOLDING_LOSS: f64 = 3.0;
/// No penalty's `rho` is below this share of the largest, or its block would lag far behind.
const SMALLEST_RHO: f64 = 0.01;
/// The iteration at which a rough fit first reviews its step sizes.
const FIRST_REVIEW: usize = 3;
/// The fit's share of the gap, where it is not measured.
const USUAL_PRIMAL_SHARE: f64 = 0.1;
/// The factorisation is renewed once the step sizes ask for a ridge this many times larger or
/// smaller.
const SHIFT_SLACK: f64 = 2.0;
/// A penalty's first `rho`, over the loss's curvature along a typical coordinate.
const FIRST_RHO: f64 = 0.3;
/// One review aims at most this factor away from the present `rho`. More would oscillate.
const LARGEST_CHANGE: f64 = 8.0;
/// A review that would move no `rho` by this factor moves none, which keeps Anderson's memory.
const LEAST_CHANGE: f64 = 1.3;
/// Anderson's acceleration starts at this iteration, and takes so many as one step. Shorter runs
/// gain nothing from it.
const ACCELERATION: (usize, usize) = (20, 4);
/// A rough fit measures its residual once in this many iterations.
const ROUGH_INTERVAL: usize = 3;

/// What fits to one design share: the Gram matrix, its factor, and the step sizes that worked.
pub struct Splitting {
    projection: Projection,
    rhos: Rhos,
    /// The iterations that the last proof took.
    last_proof: usize,
}

impl Splitting {
    pub fn new(gram: Arc<Gram>) -> Self {
        Self { projection: Projection::new(gram), rhos: Vec::new(), last_proof: 0 }
    }

    pub fn solve(&mut self, problem: Problem, start: &Solution, stop: Stop) -> Result<Solution> {
        if self.rhos.len() != 2 + problem.penalty.norms.len() {
            self.rhos = self.first_rhos(&problem);
        }
        self.adopt(&problem, self.rhos.clone())?;
        let iterate = Iterate::new(problem, start, &self.rhos);
        if stop.proven {
            self.close_gap(problem, iterate, stop)
        } else {
            self.solve_roughly(problem, iterate, stop)
        }
    }

    fn close_gap(
        &mut self,
        problem: Problem,
        mut iterate: Iterate,
        stop: Stop,
    ) -> Result<Solution> {
        let (mut best, mut schedule) = (problem.origin(), Schedule::new(stop, self.last_proof));
        let mut anderson: Option<Anderson> = None;
        for iteration in 1..=stop.max_iter {
            stop.control.check()?;
            let due = schedule.is_check_due(iteration);
            iterate.proximal_step(due)?;
            let mut review = None;
            if due {
                let (primal, guess) = (iterate.primal(true)?, iterate.subgradients());
                let primal_part = problem.gap(&primal, &guess).robust;
                let dual = problem.dual(guess.slopes, guess.multipliers, &primal)?;
                let primal_share = primal_part / problem.gap(&primal, &dual).robust;
                let gap = problem.improve(&mut best, primal, dual).relative;
                best.iterations = iteration;
                if gap <= stop.tol {
                    break;
                }
                review = schedule.record(iteration, gap).then_some(primal_share);
            }
            if self.advance(&problem, &mut iterate, review)? {
                anderson = None;
            }
            if review.is_some() {
                iterate.resynchronise();
            }
            if iteration >= ACCELERATION.0 && iteration % ACCELERATION.1 == 0 {
                let state = iterate.state();
                match &mut anderson {
                    Some(anderson) => iterate.set_state(anderson.next(state)),
                    None => anderson = Some(Anderson::new(state, iterate.metric())),
                }
            }
        }
        self.last_proof = best.iterations;
        Ok(best)
    }

    /// Iterates until the blocks nearly agree, without the cost of measuring the gap.
    fn solve_roughly(
        &mut self,
        problem: Problem,
        mut iterate: Iterate,
        stop: Stop,
    ) -> Result<Solution> {
        let (mut iterations, mut next_review) = (0, FIRST_REVIEW);
        loop {
            stop.control.check()?;
            iterate.proximal_step(false)?;
            iterations += 1;
            let last = iterations >= stop.max_iter;
            if last
                || (iterations % ROUGH_INTERVAL == 0
                    && EXCESS_PER_RESIDUAL * iterate.relative_residual() <= stop.tol)
            {
                // A block with a small `rho` can be far from the consensus and add little to the
                // residual, so the thresholded fit's own loss is checked too.
                let primal = iterate.primal(false)?;
                if last || iterate.added_loss(&primal) <= THRESHOLDING_LOSS * stop.tol {
                    return Ok(Solution::new(
                        primal,
                        iterate.subgradients().as_guide(),
                        iterations,
                    ));
                }
            }
            let review = (iterations == next_review).then_some(USUAL_PRIMAL_SHARE);
            self.advance(&problem, &mut iterate, review)?;
            // A warm start's multipliers may not balance, so they are restored once. After that a
            // rough fit tolerates single precision's drift, unless the ridge is very small.
            if review.is_some() && (iterations == FIRST_REVIEW || !self.projection.is_safe()) {
                iterate.resynchronise();
            }
            next_review = review.map_or(next_review, |_| review_after(iterations));
        }
    }

    /// Ends an iteration. Given the fit's share of the gap, it also reviews the step sizes, and
    /// returns whether they have changed.
    fn advance(
        &mut self,
        problem: &Problem,
        iterate: &mut Iterate,
        primal_share: Option<f64>,
    ) -> Result<bool> {
        let review = primal_share
            .map(|share| reviewed(problem, self.rhos.clone(), &iterate.balanced_rhos(), share));
        iterate.update_consensus(&self.projection);
        let Some(rhos) = review else { return Ok(false) };
        let before = self.rhos.clone();
        self.adopt(problem, rhos)?;
        let is_close = |(old, new): (&f64, &f64)| (new / old).ln().abs() < LEAST_CHANGE.ln();
        // A new factorisation always moves some `rho` further than that.
        let changed = !before.iter().zip(&self.rhos).all(is_close);
        if changed {
            iterate.set_rhos(&self.rhos);
        } else {
            self.rhos = before;
        }
        Ok(changed)
    }

    fn first_rhos(&self, problem: &Problem) -> Rhos {
        // The loss's curvature: the size of a slope over the size of a residual.
        let rows = problem.loss.slope_scale(problem.response.spread) / problem.response.spread;
        let mut rhos =
            vec![FIRST_RHO * rows * self.projection.curvature(); 2 + problem.penalty.norms.len()];
        rhos[0] = rows;
        rhos
    }

    /// Takes on `rhos` as nearly as the factorisation allows, and renews it only when far off.
    fn adopt(&mut self, problem: &Problem, mut rhos: Rhos) -> Result<()> {
        let least = SMALLEST_RHO * rhos[1..].iter().copied().fold(0.0, f64::max);
        rhos[1..].iter_mut().for_each(|rho| *rho = rho.max(least));
        if problem.penalty.entrywise.is_zero() && rhos.len() > 2 {
            // That block has nothing to do, and would only hold the others back.
            rhos[1] = 1e-9 * rhos[2];
        }
        let wanted = rhos[1..].iter().sum::<f64>() / rhos[0];
        if (wanted / self.projection.shift()).ln().abs() > SHIFT_SLACK.ln() {
            self.projection.factorise(wanted)?;
        }
        let correction = (self.projection.shift() / wanted).sqrt();
        rhos[0] /= correction;
        rhos[1..].iter_mut().for_each(|rho| *rho *= correction);
        self.rhos = rhos;
        Ok(())
    }
}

/// Moves each `rho` halfway, on a log scale, to its balanced value. Balancing alone lets the
/// penalties' weights climb until the bound lags far behind the fit, so they are held down as the
/// fit's share of the gap falls.
fn reviewed(
    problem: &Problem,
    mut rhos: Rhos,
    balanced: &[Option<f64>],
    primal_share: f64,
) -> Rhos {
    let share =
        if primal_share.is_finite() { primal_share.clamp(0.02, 0.4) } else { USUAL_PRIMAL_SHARE };
    // One when the fit's share is a sixth, and a mild power of its odds either side of that.
    let damping = (5.0 * share / (1.0 - share)).powf(0.35);
    for (index, (rho, balanced)) in rhos.iter_mut().zip(balanced).enumerate() {
        let wanted = match (index, balanced) {
            (0, _) if problem.loss.is_quadratic() => 1.0,
            (0, Some(balanced)) => *balanced,
            (_, Some(balanced)) => balanced * damping,
            (_, None) => *rho,
        };
        *rho *= (wanted / *rho).clamp(LARGEST_CHANGE.recip(), LARGEST_CHANGE).sqrt();
    }
    rhos
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::objective::loss::Loss;
    use crate::objective::testing::{
        Example, assert_close, assert_optimal, objective, stop, unknowns,
    };
    use crate::runtime::control::Control;

    fn solved(problem: Problem, tol: f64, proven: bool) -> Solution {
        let control = Control::default();
        let stop = Stop { proven, ..stop(tol, &control) };
        let mut splitting = Splitting::new(Gram::new(&problem).unwrap().into());
        splitting.solve(problem, &problem.origin(), stop).unwrap()
    }

    #[test]
    fn it_reaches_the_ridge_solution_from_either_gram_matrix() {
        for columns in [5, 30] {
            let example = Example::new(15, &[columns]);
            let penalty = example.penalty(0.0, 0.0, 0.3);
            let solution = solved(example.problem(Loss::Squared, &penalty), 1e-11, true);
            assert_close(&unknowns(&solution.primal), &example.ridge(0.3), 1e-5);
        }
    }

    #[test]
    fn it_nears_the_best_vertex() {
        let example = Example::new(10, &[3]);
        let penalty = example.penalty(0.0, 0.05, 0.0);
        let problem = example.problem(Loss::Check(0.3), &penalty);
        let found = objective(&problem, &solved(problem, 1e-5, true));
        assert!((found / example.best_vertex(0.3, 0.05) - 1.0).abs() < 1e-5);
    }

    #[test]
    fn a_rough_fit_is_near_the_proven_one_and_sooner() {
        let example = Example::new(30, &[4, 5]);
        let penalty = example.penalty(0.1, 0.02, 0.0);
        let problem = example.problem(Loss::Check(0.7), &penalty);
        let (proven, rough) = (solved(problem, 1e-4, true), solved(problem, 3e-3, false));
        assert_optimal(&problem, &proven, 1.01e-4);
        assert!(objective(&problem, &rough) < 1.01 * objective(&problem, &proven));
        assert!(rough.iterations < proven.iterations);
    }
}
