//! The methods for a convex problem. None of them knows another: `route` chooses among them, and
//! this file chains them.

pub mod batch;
mod cost;
mod free;
mod incremental;
mod interior;
mod pooling;
mod route;
mod screening;
mod simplex;
mod smoothed;
mod splitting;

pub use incremental::Incremental;

use std::sync::{Arc, OnceLock};

use ndarray::Array1;

use self::smoothed::Smoothed;
use self::splitting::{Gram, Splitting};
use crate::objective::problem::{Problem, Solution, Stop};
use crate::objective::route::{Route, Start};
use crate::runtime::error::Result;

/// A pilot only has to show which rows and columns matter. More digits would save the exact method
/// less time than they cost.
const PILOT_TOL: f64 = 1e-3;

/// Solves problems that share a design, a basis and a response, and keeps what they have in common.
#[derive(Default)]
pub struct Solver {
    /// Made once, by whichever sibling needs it first.
    gram: Arc<OnceLock<Result<Arc<Gram>>>>,
    splitting: Option<Splitting>,
    smoothed: Option<Smoothed>,
    leverages: Option<Array1<f64>>,
    /// The weighted length of the design's longest column.
    longest_column: Option<f64>,
    /// Set for a problem that has been pooled already, and gains nothing from pooling again.
    pooled: bool,
}

impl Solver {
    /// A solver for the same problems that may run on another thread. It shares the set-up, and
    /// nothing that would make its results depend on this one's.
    pub fn sibling(&self) -> Self {
        Self { gram: self.gram.clone(), pooled: self.pooled, ..Self::default() }
    }

    /// Solves to a relative gap of `stop.tol`, or exactly if the problem is a linear programme.
    /// `warm` is the solution for another penalty or another quantile level.
    pub fn solve(
        &mut self,
        problem: Problem,
        warm: Option<&Solution>,
        stop: Stop,
    ) -> Result<Solution> {
        let tol = if cost::is_exact(&problem, &stop) { simplex::EXACT } else { stop.tol };
        let stop = Stop { tol, ..stop };
        let route = self.route(&problem, warm.is_some(), &stop, true);
        let solution = self.follow(route, problem, warm, stop)?;
        if route != Route::PenaltyDropped || problem.is_solved(&solution, tol) {
            return Ok(solution);
        }
        // The certificate shows that the penalty matters after all.
        let route = self.route(&problem, warm.is_some(), &stop, false);
        self.follow(route, problem, warm, stop)
    }

    /// Solves by this route, and records it on the solution.
    fn follow(
        &mut self,
        route: Route,
        problem: Problem,
        warm: Option<&Solution>,
        stop: Stop,
    ) -> Result<Solution> {
        let mut solution = match route {
            Route::Zero => Ok(problem.origin()),
            Route::LeastSquares => free::least_squares(problem),
            Route::Smoothed { kept_rows } => self.smooth_then_pool(problem, warm, kept_rows, stop),
            Route::Sampled { kept_rows } => self.sample_then_pool(problem, kept_rows, stop),
            Route::PenaltyDropped => free::ignoring_penalty(problem, |unpenalised| {
                self.for_reduction(&problem).solve(unpenalised, None, stop)
            }),
            Route::Absorbed => free::absorbing(problem, warm, |reduced, warm| {
                self.for_reduction(&problem).solve(reduced, warm, stop)
            }),
            Route::Splitting { patience } => self.split_then_finish(problem, warm, patience, stop),
            Route::Simplex(start) => self.finish(problem, warm, start, stop, simplex::solve),
            Route::Interior(start) => self.finish(problem, warm, start, stop, interior::solve),
            Route::Screened => {
                screening::solve(problem, &warm_start(&problem, warm), stop, interior::solve)
            }
            Route::Collinear | Route::Incremental => unreachable!("it is reported, never chosen"),
        }?;
        solution.routes.insert(0, route);
        Ok(solution)
    }

    /// A solver for a problem with the same rows and other columns, which shares nothing cached.
    fn for_reduction(&self, problem: &Problem) -> Self {
        Self { pooled: self.kept_rows(problem).is_none(), ..Self::default() }
    }

    /// Splitting gets about as much time as the interior-point method would take, so the two
    /// together take at most a small multiple of the faster one's.
    fn split_then_finish(
        &mut self,
        problem: Problem,
        warm: Option<&Solution>,
        patience: usize,
        stop: Stop,
    ) -> Result<Solution> {
        let max_iter = patience.min(stop.max_iter);
        let first = self.split(problem, &warm_start(&problem, warm), Stop { max_iter, ..stop })?;
        if first.iterations < max_iter || problem.is_solved(&first, stop.tol) {
            return Ok(first);
        }
        let start = Start { pilot: 0, kept_rows: self.kept_rows(&problem) };
        then(first, stop, |first, stop| {
            let second = self.pool(problem, first, start.kept_rows, stop, interior::solve)?;
            Ok(Solution { routes: vec![Route::Interior(start)], ..second })
        })
    }

    /// Runs the simplex or the interior-point `method`.
    fn finish(
        &mut self,
        problem: Problem,
        warm: Option<&Solution>,
        Start { pilot, kept_rows }: Start,
        stop: Stop,
        method: impl pooling::Method,
    ) -> Result<Solution> {
        let mut start = warm_start(&problem, warm);
        if warm.is_none() && problem.basis.effects().is_some() {
            free::project(&problem, &mut start.primal);
        }
        if pilot > 0 {
            let rough = Stop { tol: PILOT_TOL, proven: false, max_iter: pilot, ..stop };
            start = self.split(problem, &start, rough)?;
        }
        then(start, stop, |start, stop| self.pool(problem, start, kept_rows, stop, method))
    }

    fn smooth_then_pool(
        &mut self,
        problem: Problem,
        warm: Option<&Solution>,
        rows: usize,
        stop: Stop,
    ) -> Result<Solution> {
        let mut start = problem.origin();
        start.primal = warm.map_or(start.primal, |warm| warm.primal.clone());
        let smoothed = self.smoothed.take().map_or_else(|| Smoothed::new(&problem), Ok)?;
        self.smoothed.insert(smoothed).approach(&problem, &mut start.primal, rows, stop.control)?;
        self.pool(problem, &start, Some(rows), stop, solve_pooled)
    }

    fn split(&mut self, problem: Problem, start: &Solution, stop: Stop) -> Result<Solution> {
        let gram = self.gram.get_or_init(|| Gram::new(&problem).map(Arc::new)).clone()?;
        self.splitting.get_or_insert_with(|| Splitting::new(gram)).solve(problem, start, stop)
    }

    /// Runs `method`, with all but about `kept_rows` rows pooled if that is given.
    fn pool(
        &mut self,
        problem: Problem,
        start: &Solution,
        kept_rows: Option<usize>,
        stop: Stop,
        method: impl pooling::Method,
    ) -> Result<Solution> {
        let Some(rows) = kept_rows else { return method(problem, start, stop) };
        let leverages = self.leverages.get_or_insert_with(|| pooling::leverages(&problem));
        pooling::solve(problem, leverages, start, rows, stop, method)
    }

    /// For very tall data, even splitting reads too much. A fit to a sample then says which rows to
    /// pool.
    fn sample_then_pool(&mut self, problem: Problem, size: usize, stop: Stop) -> Result<Solution> {
        let half = Stop { max_iter: stop.max_iter.div_ceil(2), ..stop };
        let mut pilot = pooling::fit_sample(
            problem,
            size,
            half,
            |sample: Problem, _: &Solution, stop: Stop| Solver::default().solve(sample, None, stop),
        )?;
        pilot.iterations = pilot.iterations.min(stop.max_iter - 1);
        then(pilot, stop, |pilot, stop| self.pool(problem, pilot, Some(size), stop, solve_pooled))
    }
}

/// The origin, or `warm` made fit to start from. Its dual point belongs to another problem, so it
/// bounds nothing here.
fn warm_start(problem: &Problem, warm: Option<&Solution>) -> Solution {
    let origin = problem.origin();
    let Some(warm) = warm else { return origin };
    let mut dual = warm.dual.as_guide();
    if dual.multipliers.len() != origin.dual.multipliers.len() {
        dual.multipliers = origin.dual.multipliers;
    }
    Solution::new(warm.primal.clone(), dual, 0)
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
