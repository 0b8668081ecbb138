//! Over-relaxed ADMM, with one copy of the unknowns for the loss and one for each penalty term.
//!
//! An iteration costs two products with the design, so this is the method for many unknowns. Its
//! pace depends on the step sizes, which are reviewed at growing intervals.

mod copy;
mod iterate;
mod projection;
mod shrinker;

use self::iterate::{Iterate, Rhos};
use self::projection::Projection;
use crate::error::Result;
use crate::knob;
use crate::loss::Loss;
use crate::problem::{Problem, Solution, Stop};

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
        let mut iterate = Iterate::new(problem, start, &self.rhos);
        let mut best = problem.origin();
        let mut schedule = Schedule::new(stop);
        for iteration in 1..=stop.max_iter {
            stop.control.check()?;
            let due = iteration == schedule.next_check;
            iterate.shrink(due)?;
            if !due {
                iterate.agree(&self.projection);
                continue;
            }

            let (primal, guess) = (iterate.primal()?, iterate.subgradients());
            let primal_share = problem.gap(&primal, &guess).robust;
            let dual = problem.dual(guess.slopes, guess.multipliers, &primal)?;
            let whole = problem.gap(&primal, &dual).robust;
            let measured = problem.improve(&mut best, primal, dual);
            // The bound's own error enters the fit's only to second order.
            let estimate = primal_share / measured.robust_objective + (whole / measured.robust_objective).powi(2);
            let gap = if stop.proven { measured.relative } else { measured.relative.min(estimate) };
            best.iterations = iteration;
            if knob("V", 0.0) > 0.0 { eprintln!("{iteration} {gap:.1e} share {:.2} {:.3?} {:.3e}", primal_share / whole, self.rhos, self.projection.shift()); }
            if gap <= stop.tol {
                break;
            }

            let balanced = schedule.record(iteration, gap).then(|| iterate.balanced_rhos());
            iterate.agree(&self.projection);
            if let Some(balanced) = balanced {
                self.adopt(&problem, reviewed(&problem, iterate.rhos(), &balanced, primal_share / whole))?;
                iterate.set_rhos(&self.rhos);
                if gap < knob("SYNC", 3e-5) { iterate.resynchronise(); }
            }
        }
        Ok(best)
    }

    fn first_rhos(&self, problem: &Problem) -> Rhos {
        let rows = if problem.loss == Loss::Squared { 1.0 } else { knob("K0", 1.0) / problem.response.spread };
        let mut rhos = vec![rows * self.projection.curvature() * knob("KB", 0.15); 2 + problem.penalty.norms.len()];
        rhos[0] = rows;
        rhos
    }

    /// Takes on `rhos` as nearly as the factorisation allows, and renews it only when far off.
    fn adopt(&mut self, problem: &Problem, mut rhos: Rhos) -> Result<()> {
        if problem.penalty.entrywise.is_zero() && rhos.len() > 2 {
            rhos[1] = 1e-9 * rhos[2];
        }
        let wanted = rhos[1..].iter().sum::<f64>() / rhos[0];
        if (wanted / self.projection.shift()).ln().abs() > knob("HYST", 2.0).ln() {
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
fn reviewed(problem: &Problem, mut rhos: Rhos, balanced: &[Option<f64>], primal_share: f64) -> Rhos {
    let share = if primal_share.is_finite() { primal_share.clamp(knob("LO", 0.02), 0.9) } else { 0.25 };
    let damping = (knob("TGT", 3.0) * share / (1.0 - share)).min(2.0).powf(knob("DAMP", 0.35));
    for (index, (rho, balanced)) in rhos.iter_mut().zip(balanced).enumerate() {
        let wanted = match (index, balanced) {
            (0, _) if problem.loss == Loss::Squared => 1.0,
            (0, Some(balanced)) => *balanced,
            (_, Some(balanced)) => balanced * damping,
            (_, None) => *rho,
        };
        *rho *= (wanted / *rho).clamp(1.0 / 8.0, 8.0).powf(knob("POW", 0.5));
    }
    rhos
}

/// When to measure the gap, which costs several iterations, and when to review the step sizes.
struct Schedule<'a> {
    stop: Stop<'a>,
    next_check: usize,
    next_review: usize,
    /// The iteration and the gap at the last review.
    reviewed: (usize, f64),
}

impl<'a> Schedule<'a> {
    fn new(stop: Stop<'a>) -> Self {
        let first = knob("FIRST", 10.0) as usize;
        Self { stop, next_check: first.min(stop.max_iter), next_review: first, reviewed: (0, 1.0) }
    }

    /// Plans the next check for when the gap should close at its present pace, or for the next
    /// review if that is sooner. Returns whether a review is due now.
    fn record(&mut self, iteration: usize, gap: f64) -> bool {
        let pace = (self.reviewed.1 / gap).ln() / (iteration - self.reviewed.0) as f64;
        let review = iteration >= self.next_review;
        if review {
            self.next_review = iteration + ((iteration as f64 * knob("GROW", 0.3)) as usize).max(knob("EVERY", 10.0) as usize);
            self.reviewed = (iteration, gap);
        }
        let remaining = 1.1 * (gap / self.stop.tol).ln() / pace.max(1e-9);
        let expected = iteration.saturating_add((remaining as usize).max(5));
        // The gap does not fall evenly, and once it is near, any check may be the last.
        let soon = if gap < knob("NEAR", 3.0) * self.stop.tol { iteration + (iteration / 15).max(8) } else { usize::MAX };
        self.next_check = expected.min(soon).min(self.next_review).min(self.stop.max_iter);
        review
    }
}
