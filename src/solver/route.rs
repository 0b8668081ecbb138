//! Which route a problem takes. The choice follows from its sizes, loss and penalty alone, so it is
//! the same on every run.

use super::{Solver, cost};
use crate::linalg::vector::max_abs;
use crate::objective::problem::{Problem, Stop};
use crate::objective::route::{Route, Start};

/// A penalty whose slope is below this share of the loss's is lost in the rounding of `Xᵀu`.
const NEGLIGIBLE_PENALTY: f64 = 1e-8;
/// With more unknowns than rows, dropping the penalty needs an SVD. Up to this many it is cheap.
const MOST_DROPPED_UNKNOWNS: usize = 1000;

impl Solver {
    /// The first route that suits the problem.
    pub(super) fn route(
        &mut self,
        problem: &Problem,
        warm: bool,
        stop: &Stop,
        may_drop_penalty: bool,
    ) -> Route {
        let (coordinates, free) =
            (problem.design.dim().1, problem.penalty.free_coordinates().len());
        let (kept_rows, exact) = (self.kept_rows(problem), cost::is_exact(problem, stop));
        if problem.response.y.iter().all(|&y| y == 0.0) {
            Route::Zero
        } else if let Some(kept_rows) = kept_rows.filter(|_| free == coordinates) {
            Route::Smoothed { kept_rows }
        } else if let Some(kept_rows) = cost::sample_size(problem).filter(|_| !self.pooled) {
            Route::Sampled { kept_rows }
        } else if may_drop_penalty && free < coordinates && self.is_barely_penalised(problem) {
            Route::PenaltyDropped
        } else if free > 0 {
            Route::Absorbed
        } else if coordinates == 0 && problem.loss.is_quadratic() {
            Route::LeastSquares
        } else if let Some(patience) = cost::patience(problem, stop, kept_rows).filter(|_| !exact) {
            Route::Splitting { patience }
        } else if cost::stays_sparse(problem) {
            let lasso = coordinates > 0 && problem.penalty.is_polyhedral();
            if lasso { Route::Screened } else { Route::Interior(Start { pilot: 0, kept_rows }) }
        } else {
            let pilot = cost::pilot(problem, warm, exact, kept_rows).min(stop.max_iter / 2);
            let start = Start { pilot, kept_rows };
            if exact { Route::Simplex(start) } else { Route::Interior(start) }
        }
    }

    /// If pooling pays, about how many rows it keeps.
    pub(super) fn kept_rows(&self, problem: &Problem) -> Option<usize> {
        cost::kept_rows(problem).filter(|_| !self.pooled)
    }

    /// Whether the penalty is so slight that the certificate could not see it.
    fn is_barely_penalised(&mut self, problem: &Problem) -> bool {
        let Problem { design, response, penalty, loss, .. } = problem;
        let length = *self
            .longest_column
            .get_or_insert_with(|| max_abs(&design.column_squares(&response.weights)).sqrt());
        let slope = penalty.norms.iter().map(|norm| norm.alpha).sum::<f64>()
            + max_abs(&penalty.entrywise.l1)
            + penalty.entrywise.ridge * response.spread / length;
        let (observations, unknowns) = problem.dim();
        slope < NEGLIGIBLE_PENALTY * length * loss.slope_scale(response.spread)
            && unknowns <= observations.max(MOST_DROPPED_UNKNOWNS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::objective::loss::Loss;
    use crate::objective::testing::{Example, assert_optimal, objective, stop};
    use crate::runtime::control::Control;

    /// Solves, checks the optimum, and returns the routes that were reported.
    #[track_caller]
    fn routes(example: &Example, loss: Loss, [nuclear, l1, l2]: [f64; 3], tol: f64) -> Vec<Route> {
        let (penalty, control) = (example.penalty(nuclear, l1, l2), Control::default());
        let problem = example.problem(loss, &penalty);
        let solution = Solver::default().solve(problem, None, stop(tol, &control)).unwrap();
        // A fresh bound would count rounding in `Xᵀu` against a penalty of zero.
        if penalty.free_coordinates().is_empty() && solution.routes[0] != Route::PenaltyDropped {
            assert_optimal(&problem, &solution, 1.01 * tol);
        }
        assert!(problem.is_solved(&solution, tol));
        solution.routes
    }

    const MEDIAN: Loss = Loss::Check(0.5);
    const COLD: Start = Start { pilot: 0, kept_rows: None };

    #[test]
    fn a_zero_response_needs_no_method() {
        let mut example = Example::new(10, &[2]);
        example.response.y.fill(0.0);
        assert_eq!(routes(&example, MEDIAN, [0.0, 0.1, 0.0], 1e-10), [Route::Zero]);
    }

    #[test]
    fn unpenalised_columns_are_absorbed() {
        let routes = |loss| routes(&Example::new(30, &[3]), loss, [0.0; 3], 1e-10);
        assert_eq!(routes(Loss::Squared), [Route::Absorbed, Route::LeastSquares]);
        assert_eq!(routes(MEDIAN), [Route::Absorbed, Route::Simplex(COLD)]);
    }

    #[test]
    fn a_negligible_penalty_is_dropped() {
        let found = routes(&Example::new(30, &[2, 2]), MEDIAN, [1e-13, 0.0, 0.0], 1e-6);
        assert_eq!(found, [Route::PenaltyDropped, Route::Absorbed, Route::Simplex(COLD)]);
    }

    #[test]
    fn a_lasso_takes_the_simplex_method_and_a_wide_one_a_pilot() {
        let routes =
            |columns| routes(&Example::new(30, &[columns]), MEDIAN, [0.0, 0.05, 0.0], 1e-10);
        assert_eq!(routes(5), [Route::Simplex(COLD)]);
        assert!(matches!(routes(60)[..], [Route::Simplex(Start { pilot: 1.., kept_rows: None })]));
    }

    #[test]
    fn few_unknowns_take_the_interior_point_method_and_many_splitting() {
        let routes = |shape| routes(&Example::new(20, shape), MEDIAN, [0.1, 0.01, 0.0], 1e-4);
        assert_eq!(routes(&[2, 2]), [Route::Interior(COLD)]);
        assert!(matches!(routes(&[14, 14])[..], [Route::Splitting { .. }]));
    }

    #[test]
    fn splitting_hands_over_when_its_patience_ends() {
        let (example, control) = (Example::new(20, &[2, 3]), Control::default());
        let (penalty, route) = (example.penalty(0.1, 0.01, 0.0), Route::Splitting { patience: 5 });
        let problem = example.problem(MEDIAN, &penalty);
        let solution =
            Solver::default().follow(route, problem, None, stop(1e-7, &control)).unwrap();
        assert_optimal(&problem, &solution, 1.01e-7);
        assert_eq!(solution.routes, [route, Route::Interior(COLD)]);
    }

    #[test]
    fn sparse_columns_reach_the_optimum_of_their_dense_twin() {
        let cases = [
            (MEDIAN, 0.0, 0.0),
            (Loss::Check(0.8), 0.01, 0.0),
            (MEDIAN, 0.01, 0.1),
            (Loss::Squared, 0.0, 0.0),
            (Loss::Squared, 0.02, 0.0),
        ];
        for (loss, l1, l2) in cases {
            let optima = Example::stored_in_every_way(120, 6).map(|example| {
                let (penalty, control) = (example.penalty(0.0, l1, l2), Control::default());
                let problem = example.problem(loss, &penalty);
                let solution =
                    Solver::default().solve(problem, None, stop(1e-9, &control)).unwrap();
                assert!(problem.is_solved(&solution, 1e-9), "{:?}", solution.routes);
                let screened = cost::stays_sparse(&problem) && l1 > 0.0 && l2 == 0.0;
                assert_eq!(solution.routes == [Route::Screened], screened);
                objective(&problem, &solution)
            });
            assert!(optima.iter().all(|optimum| (optimum / optima[0] - 1.0).abs() < 2e-9));
        }
    }

    #[test]
    fn tall_data_are_pooled() {
        let routes = |rows, l1| routes(&Example::new(rows, &[7]), MEDIAN, [0.0, l1, 0.0], 1e-10);
        assert!(matches!(routes(1500, 0.0)[..], [Route::Smoothed { .. }, .., Route::Simplex(_)]));
        assert!(matches!(
            routes(1500, 0.01)[..],
            [Route::Simplex(Start { kept_rows: Some(_), .. })]
        ));
        assert!(matches!(routes(5000, 0.01)[..], [Route::Sampled { .. }, Route::Simplex(_)]));
    }
}
