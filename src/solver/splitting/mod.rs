//! Over-relaxed ADMM, with one copy of the unknowns for the loss and one for each penalty term.
//!
//! An iteration costs two products with the design, so this is the method for many unknowns. Its
//! pace depends on the step sizes, which are reviewed at growing intervals.

mod copy;
mod iterate;
mod projection;
mod schedule;
mod shrinker;

use self::iterate::{Iterate, Rhos};
use self::projection::Projection;
use self::schedule::{Schedule, review_after};
use crate::objective::loss::Loss;
use crate::objective::problem::{Problem, Solution, Stop};
use crate::runtime::error::Result;

/// A fit lies roughly this many times its copies' disagreement above the optimum.
const EXCESS_PER_UNREST: f64 = 40.0;
/// The exact zeros of a rough fit may add this many tolerances to its loss.
const SHARPENING: f64 = 3.0;
/// No penalty's copy weighs less than this share of the heaviest.
const LIGHTEST: f64 = 0.01;
/// The iteration at which a rough fit first reviews its step sizes.
const FIRST_REVIEW: usize = 3;
/// The fit's share of the gap, where it is not measured.
const USUAL_PRIMAL_SHARE: f64 = 0.1;
/// The factorisation is renewed once the step sizes ask for a ridge this many times larger or
/// smaller.
const SHIFT_SLACK: f64 = 2.0;

/// What fits to one design share: the Gram matrix, its factor, and the step sizes that worked.
pub struct Splitting {
    projection: Projection,
    rhos: Rhos,
}

impl Splitting {
    pub fn new(problem: &Problem) -> Result<Self> {
        Ok(Self { projection: Projection::new(problem)?, rhos: Vec::new() })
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
            self.settle(problem, iterate, stop)
        }
    }

    fn close_gap(
        &mut self,
        problem: Problem,
        mut iterate: Iterate,
        stop: Stop,
    ) -> Result<Solution> {
        let (mut best, mut schedule) = (problem.origin(), Schedule::new(stop));
        for iteration in 1..=stop.max_iter {
            stop.control.check()?;
            let due = schedule.is_check_due(iteration);
            iterate.shrink(due)?;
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
            self.advance(&problem, &mut iterate, review)?;
            if review.is_some() {
                iterate.resynchronise();
            }
        }
        Ok(best)
    }

    /// Iterates until the copies nearly agree, without the cost of measuring the gap.
    fn settle(&mut self, problem: Problem, mut iterate: Iterate, stop: Stop) -> Result<Solution> {
        let (mut iterations, mut next_review) = (0, FIRST_REVIEW);
        loop {
            stop.control.check()?;
            iterate.shrink(false)?;
            iterations += 1;
            let last = iterations >= stop.max_iter;
            if last || (iterations % 3 == 0 && EXCESS_PER_UNREST * iterate.unrest() <= stop.tol) {
                // A copy of slight weight can be far from the consensus without causing unrest.
                let primal = iterate.primal(false)?;
                if last || iterate.added_loss(&primal) <= SHARPENING * stop.tol {
                    return Ok(Solution {
                        primal,
                        dual: iterate.subgradients().as_guide(),
                        iterations,
                    });
                }
            }
            let review = (iterations == next_review).then_some(USUAL_PRIMAL_SHARE);
            self.advance(&problem, &mut iterate, review)?;
            // A warm start may be out of balance. After that, a rough fit can bear the usual drift.
            if review.is_some() && (iterations == FIRST_REVIEW || !self.projection.is_safe()) {
                iterate.resynchronise();
            }
            next_review = review.map_or(next_review, |_| review_after(iterations));
        }
    }

    /// Ends an iteration. Given the fit's share of the gap, it also reviews the step sizes.
    fn advance(
        &mut self,
        problem: &Problem,
        iterate: &mut Iterate,
        primal_share: Option<f64>,
    ) -> Result<()> {
        let review = primal_share
            .map(|share| reviewed(problem, self.rhos.clone(), &iterate.balanced_rhos(), share));
        iterate.agree(&self.projection);
        if let Some(rhos) = review {
            self.adopt(problem, rhos)?;
            iterate.set_rhos(&self.rhos);
        }
        Ok(())
    }

    fn first_rhos(&self, problem: &Problem) -> Rhos {
        let rows =
            if problem.loss == Loss::Squared { 1.0 } else { problem.response.spread.recip() };
        let mut rhos =
            vec![0.3 * rows * self.projection.curvature(); 2 + problem.penalty.norms.len()];
        rhos[0] = rows;
        rhos
    }

    /// Takes on `rhos` as nearly as the factorisation allows, and renews it only when far off.
    fn adopt(&mut self, problem: &Problem, mut rhos: Rhos) -> Result<()> {
        let least = LIGHTEST * rhos[1..].iter().copied().fold(0.0, f64::max);
        rhos[1..].iter_mut().for_each(|rho| *rho = rho.max(least));
        if problem.penalty.entrywise.is_zero() && rhos.len() > 2 {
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
    let damping = (5.0 * share / (1.0 - share)).powf(0.35);
    for (index, (rho, balanced)) in rhos.iter_mut().zip(balanced).enumerate() {
        let wanted = match (index, balanced) {
            (0, _) if problem.loss == Loss::Squared => 1.0,
            (0, Some(balanced)) => *balanced,
            (_, Some(balanced)) => balanced * damping,
            (_, None) => *rho,
        };
        *rho *= (wanted / *rho).clamp(1.0 / 8.0, 8.0).sqrt();
    }
    rhos
}
