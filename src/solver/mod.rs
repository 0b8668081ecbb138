//! Chooses among the methods and chains them. None of them knows another.

mod cost;
mod free;
mod incremental;
mod interior;
mod pooling;
mod simplex;
mod smoothed;
mod splitting;

pub use incremental::Incremental;

use self::cost::Plan;
use ndarray::Array1;

use self::smoothed::Smoothed;
use self::splitting::Splitting;
use crate::linalg::vector::max_abs;
use crate::objective::loss::Loss;
use crate::objective::problem::{Problem, Solution, Stop};
use crate::runtime::error::Result;

/// Solves problems that share a design, a basis and a response, and keeps what they have in common.
#[derive(Default)]
pub struct Solver {
    splitting: Option<Splitting>,
    smoothed: Option<Smoothed>,
    leverages: Option<Array1<f64>>,
    /// The weighted length of the design's longest column.
    longest_column: Option<f64>,
    /// Set for a problem that has been pooled already, and gains nothing from pooling again.
    pooled: bool,
}

impl Solver {
    /// Solves to a relative gap of `stop.tol`, or exactly if the problem is a linear programme.
    /// `warm` is the solution for another penalty or another quantile level.
    pub fn solve(
        &mut self,
        problem: Problem,
        warm: Option<&Solution>,
        stop: Stop,
    ) -> Result<Solution> {
        let mut start = problem.origin();
        if problem.response.y.iter().all(|&y| y == 0.0) {
            return Ok(start);
        }
        let plan = Plan::new(&problem, &stop, self.pooled);
        let stop = Stop { tol: if plan.exact { simplex::EXACT } else { stop.tol }, ..stop };
        let free = problem.penalty.free_coordinates();
        if let Some(rows) = plan.pooled_rows.filter(|_| free.len() == problem.design.dim().1) {
            start.primal = warm.map_or(start.primal, |warm| warm.primal.clone());
            let smoothed = self.smoothed.take().map_or_else(|| Smoothed::new(&problem), Ok)?;
            let smoothed = self.smoothed.insert(smoothed);
            smoothed.approach(&problem, &mut start.primal, rows, stop.control)?;
            return self.pool(problem, &start, rows, stop, solve_pooled);
        }
        if let Some(size) = plan.sample_size {
            return self.solve_from_sample(problem, size, stop);
        }
        let fresh = || Self { pooled: plan.pooled_rows.is_none(), ..Self::default() };
        if free.len() < problem.design.dim().1 && self.is_barely_penalised(&problem) {
            let solution =
                free::ignoring_penalty(problem, |problem| fresh().solve(problem, None, stop))?;
            if problem.is_solved(&solution, stop.tol) {
                return Ok(solution);
            }
        }
        if !free.is_empty() {
            return free::absorbing(problem, &free, warm, |problem, warm| {
                fresh().solve(problem, warm, stop)
            });
        }
        if problem.loss == Loss::Squared && problem.design.dim().1 == 0 {
            return free::least_squares(problem);
        }

        if let Some(warm) = warm {
            let zeros = std::mem::replace(&mut start.dual, warm.dual.as_guide()).multipliers;
            start.primal = warm.primal.clone();
            if zeros.len() != start.dual.multipliers.len() {
                start.dual.multipliers = zeros;
            }
        }
        let exact_level =
            if let Loss::Check(level) = problem.loss { plan.exact.then_some(level) } else { None };
        let finisher = |problem: Problem, start: &Solution, stop: Stop| match exact_level {
            Some(level) => simplex::solve(problem, level, start, stop),
            None => interior::solve(problem, start, stop),
        };

        // Splitting gets about as much time as the finisher would take, so the two together take
        // at most a small multiple of the faster one's.
        if let Some(patience) = plan.patience {
            let max_iter = patience.min(stop.max_iter);
            start = self.split(problem, &start, Stop { max_iter, ..stop })?;
            if start.iterations < max_iter || problem.is_solved(&start, stop.tol) {
                return Ok(start);
            }
        } else if plan.pilot.min(stop.max_iter / 2) > 0
            && (warm.is_none() || plan.pooled_rows.is_some())
        {
            let pilot = Stop {
                tol: 1e-3,
                proven: false,
                max_iter: plan.pilot.min(stop.max_iter / 2),
                ..stop
            };
            start = self.split(problem, &start, pilot)?;
        }
        then(start, stop, |start, stop| match plan.pooled_rows {
            Some(rows) => self.pool(problem, start, rows, stop, finisher),
            None => finisher(problem, start, stop),
        })
    }

    /// Whether the penalty is so slight that rounding in `Xᵀu` could hide it from the certificate.
    fn is_barely_penalised(&mut self, problem: &Problem) -> bool {
        let Problem { design, response, penalty, .. } = problem;
        let length = *self
            .longest_column
            .get_or_insert_with(|| max_abs(&design.column_squares(&response.weights)).sqrt());
        let slope = penalty.norms.iter().map(|norm| norm.alpha).sum::<f64>()
            + max_abs(&penalty.entrywise.l1)
            + penalty.entrywise.ridge * response.spread / length;
        let loss_slope = if problem.loss == Loss::Squared { response.spread } else { 1.0 };
        slope < 1e-8 * length * loss_slope && problem.dim().1 <= problem.dim().0.max(1000)
    }

    fn split(&mut self, problem: Problem, start: &Solution, stop: Stop) -> Result<Solution> {
        let splitting = self.splitting.take().map_or_else(|| Splitting::new(&problem), Ok)?;
        self.splitting.insert(splitting).solve(problem, start, stop)
    }

    fn pool(
        &mut self,
        problem: Problem,
        start: &Solution,
        rows: usize,
        stop: Stop,
        method: impl pooling::Method,
    ) -> Result<Solution> {
        let leverages = self.leverages.get_or_insert_with(|| pooling::leverages(&problem));
        pooling::solve(problem, leverages, start, rows, stop, method)
    }

    /// For very tall data, even splitting reads too much. A fit to a sample then says which rows to
    /// pool.
    fn solve_from_sample(&mut self, problem: Problem, size: usize, stop: Stop) -> Result<Solution> {
        let half = Stop { max_iter: stop.max_iter.div_ceil(2), ..stop };
        let mut pilot = pooling::fit_sample(
            problem,
            size,
            half,
            |sample: Problem, _: &Solution, stop: Stop| Solver::default().solve(sample, None, stop),
        )?;
        pilot.iterations = pilot.iterations.min(stop.max_iter - 1);
        then(pilot, stop, |pilot, stop| self.pool(problem, pilot, size, stop, solve_pooled))
    }
}

fn solve_pooled(problem: Problem, start: &Solution, stop: Stop) -> Result<Solution> {
    Solver { pooled: true, ..Solver::default() }.solve(problem, Some(start), stop)
}

/// Goes on from `first` with another method, if any iterations are left.
fn then(
    first: Solution,
    stop: Stop,
    method: impl FnOnce(&Solution, Stop) -> Result<Solution>,
) -> Result<Solution> {
    if first.iterations >= stop.max_iter {
        return Ok(first);
    }
    let second = method(&first, stop.after(first.iterations))?;
    Ok(Solution { iterations: first.iterations + second.iterations, ..second })
}
