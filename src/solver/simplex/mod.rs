//! The exact solver for the check loss with a lasso or no penalty, which is a linear programme.
//!
//! Only a working set of columns is stored. One product with the whole design then shows which
//! others should join it.

mod edges;
mod vertex;

use ndarray::{Array1, Axis, concatenate, s};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use self::vertex::{Programme, Vertex};
use crate::linalg::{self, vector::scale_rows};
use crate::objective::penalty::Structured;
use crate::objective::problem::{Problem, Solution, Stop};
use crate::runtime::error::{Result, reserve};

/// Ties would make the method cycle, so `y` is jittered by this many spreads while the vertex is
/// sought. The answer is that vertex for the true `y`; if it is not optimal, the next size is
/// tried.
const JITTERS: [f64; 3] = [1e-8, 1e-11, 1e-14];
/// A relative gap that only rounding explains.
pub const EXACT: f64 = 1e-10;
/// A residual below this many spreads is interpolated.
const INTERPOLATED: f64 = 1e-11;
/// A coefficient that moves the fit by less than this many spreads is zero.
const ZERO: f64 = 1e-13;
/// A column joins once its gradient exceeds its penalty by this share of its length.
const DUAL_TOL: f64 = 1e-12;
/// Room for new columns in each round. More make a step dearer, and save products with the design.
const FEWEST_NEW_COLUMNS: usize = 50;
/// Steps before the basis is inverted afresh. More save inversions, and gather rounding.
const FEWEST_STEPS: usize = 200;

/// Every coordinate must have a positive lasso weight; the free ones belong in the basis.
pub fn solve(problem: Problem, start: &Solution, stop: Stop) -> Result<Solution> {
    let level = problem.loss.quantile().expect("only a linear programme takes this route");
    let response = problem.response;
    let mut generation = ColumnGeneration::new(problem, level, start);
    let mut random = Pcg64::seed_from_u64(0);
    let noise = Array1::from_shape_simple_fn(response.y.len(), || random.random_range(-1.0..1.0));
    let mut best = problem.origin();
    for jitter in JITTERS {
        let y = &noise * (jitter * response.spread) + &response.y;
        let (coef, unpenalised, slopes) = generation.run(&y, stop)?;
        let primal = problem.primal(Structured { coef, rank: None }, unpenalised)?;
        let dual = problem.dual(slopes, Vec::new(), &primal)?;
        let found = Solution::new(primal, dual, generation.steps);
        let gap = |solution: &Solution| problem.gap(&solution.primal, &solution.dual).robust;
        if jitter == JITTERS[0] || gap(&found) < gap(&best) {
            best = found;
        }
        if problem.is_solved(&best, EXACT) {
            break;
        }
    }
    Ok(best)
}

/// The current point, in terms of all the columns: the unpenalised ones, then the coordinates.
struct ColumnGeneration<'a> {
    problem: Problem<'a>,
    level: f64,
    /// The weighted length of each column.
    lengths: Array1<f64>,
    coef: Array1<f64>,
    basic: Vec<usize>,
    rows: Vec<usize>,
    /// `Xᵀu` at the latest dual point.
    gradient: Array1<f64>,
    steps: usize,
}

impl<'a> ColumnGeneration<'a> {
    fn new(problem: Problem<'a>, level: f64, start: &Solution) -> Self {
        let (free, primal) = (problem.basis.len(), &start.primal);
        let lengths = problem.design.column_squares(&problem.response.weights).sqrt();
        let coef = concatenate![Axis(0), primal.unpenalised, primal.coef];

        // A start that is itself a vertex keeps its constraints.
        let mut basic: Vec<usize> =
            (0..coef.len()).filter(|&j| j < free || coef[j] != 0.0).collect();
        let interpolated =
            |&i: &usize| primal.residuals[i].abs() <= INTERPOLATED * problem.response.spread;
        let mut rows: Vec<usize> = (0..primal.residuals.len()).filter(interpolated).collect();
        if rows.len() != basic.len() {
            (basic, rows) = (Vec::new(), Vec::new());
        }
        let lengths = concatenate![Axis(0), Array1::ones(free), lengths];
        Self {
            problem,
            level,
            lengths,
            coef,
            basic,
            rows,
            gradient: start.dual.gradient.clone(),
            steps: 0,
        }
    }

    /// The columns in use, and the others that come nearest to being worth their penalty.
    fn working_set(&self) -> Vec<usize> {
        let (free, l1) = (self.problem.basis.len(), &self.problem.penalty.entrywise.l1);
        let mut used: Vec<bool> =
            self.coef.indexed_iter().map(|(j, &coef)| j < free || coef != 0.0).collect();
        self.basic.iter().for_each(|&j| used[j] = true);
        let (mut working, mut others): (Vec<usize>, Vec<usize>) =
            (0..used.len()).partition(|&j| used[j]);
        let worth = |j: usize| self.gradient[j - free].abs() / l1[j - free];
        others.retain(|&j| worth(j) > 0.0 && self.lengths[j] > 0.0);
        let room = FEWEST_NEW_COLUMNS + working.len() / 2;
        if others.len() > room {
            others.select_nth_unstable_by(room, |&a, &b| worth(b).total_cmp(&worth(a)));
            others.truncate(room);
        }
        working.extend(others);
        working.sort_unstable();
        working
    }

    /// Finds the optimal vertex for the jittered `y`. Returns its `θ` and `γ` for the true one, and
    /// the slopes.
    fn run(
        &mut self,
        y: &Array1<f64>,
        stop: Stop,
    ) -> Result<(Array1<f64>, Array1<f64>, Array1<f64>)> {
        let Problem { design, basis, response, penalty, .. } = self.problem;
        let (free, weights, l1) = (basis.len(), &response.weights, &penalty.entrywise.l1);
        let all_l1 = concatenate![Axis(0), Array1::zeros(free), *l1];
        let mut idle_rounds = 0;
        loop {
            let working = self.working_set();
            reserve(
                5.0 * working.len() as f64 * y.len() as f64,
                "the exact solver",
                "raise alpha_l1",
            )?;
            let lengths = self.lengths.select(Axis(0), &working);
            let coordinates: Vec<usize> = working[free..].iter().map(|j| j - free).collect();
            let penalised =
                scale_rows(&design.columns(&coordinates), &lengths.slice(s![free..]).recip());
            let columns = linalg::row_major(concatenate![Axis(0), basis.vectors, penalised]);
            let programme = Programme {
                columns,
                l1: all_l1.select(Axis(0), &working) / &lengths,
                y,
                weights,
                level: self.level,
            };

            let basic = self.basic.iter().filter_map(|j| working.binary_search(j).ok()).collect();
            let mut vertex = Vertex::new(
                &programme,
                self.coef.select(Axis(0), &working) * &lengths,
                basic,
                &self.rows,
            );
            // Starting afresh now and then sheds the rounding that exchanges gather.
            let budget = stop.after(self.steps).max_iter.min(FEWEST_STEPS + 2 * working.len());
            let steps = vertex.descend(Stop { max_iter: budget, ..stop })?;
            self.steps += steps;
            self.basic = vertex.edges.basic.iter().map(|&k| working[k]).collect();
            self.rows = vertex.edges.rows();
            let scatter = |coef: Array1<f64>| {
                let mut all = Array1::zeros(self.lengths.len());
                working.iter().zip(coef / &lengths).for_each(|(&j, value)| all[j] = value);
                all
            };
            self.coef = scatter(vertex.coef.clone());

            let duals = vertex.duals();
            self.gradient = design.adjoint(&duals);
            let wanted =
                |j: usize| self.gradient[j].abs() > l1[j] + DUAL_TOL * self.lengths[free + j];
            let complete =
                (0..l1.len()).all(|j| !wanted(j) || working.binary_search(&(free + j)).is_ok());
            idle_rounds = if steps == 0 { idle_rounds + 1 } else { 0 };
            if (complete && steps < budget) || idle_rounds > 2 || self.steps >= stop.max_iter {
                // With ties a basic coefficient can be zero but for rounding.
                let noise = ZERO * response.spread;
                let exact = scatter(
                    vertex
                        .interpolating(&response.y)
                        .mapv(|coef| if coef.abs() > noise { coef } else { 0.0 }),
                );
                return Ok((
                    exact.slice(s![free..]).to_owned(),
                    exact.slice(s![..free]).to_owned(),
                    duals / weights,
                ));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::objective::loss::Loss;
    use crate::objective::problem::Response;
    use crate::objective::testing::{Example, assert_optimal, objective, stop};
    use crate::runtime::control::Control;

    fn solved(problem: Problem, start: &Solution) -> Solution {
        solve(problem, start, stop(EXACT, &Control::default())).unwrap()
    }

    #[test]
    fn it_finds_the_best_vertex() {
        let example = Example::new(10, &[3]);
        for (level, l1) in [(0.5, 1e-3), (0.2, 0.05), (0.9, 0.02), (0.5, 5.0)] {
            let penalty = example.penalty(0.0, l1, 0.0);
            let problem = example.problem(Loss::Check(level), &penalty);
            let found = objective(&problem, &solved(problem, &problem.origin()));
            assert!((found - example.best_vertex(level, l1)).abs() < 1e-13);
        }
    }

    #[test]
    fn ties_do_not_stop_it() {
        let mut example = Example::new(12, &[2]);
        example.x.mapv_inplace(f64::round);
        example.design = crate::objective::design::Design::Dense(example.x.clone());
        example.response = Response::new(example.response.y.round(), example.response.weights);
        let penalty = example.penalty(0.0, 0.01, 0.0);
        let problem = example.problem(Loss::Check(0.5), &penalty);
        let found = objective(&problem, &solved(problem, &problem.origin()));
        assert!((found - example.best_vertex(0.5, 0.01)).abs() < 1e-13);
    }

    #[test]
    fn columns_join_the_working_set_and_the_optimum_needs_no_more_steps() {
        let example = Example::new(30, &[300]);
        let penalty = example.penalty(0.0, 0.05, 0.0);
        let problem = example.problem(Loss::Check(0.4), &penalty);
        let first = solved(problem, &problem.origin());
        assert_optimal(&problem, &first, EXACT);
        assert!(first.iterations > 10 && solved(problem, &first).iterations == 0);
    }
}
