//! The incremental proximal loop of Lu, Zhu and Lian, step for step.

use ndarray::{Array1, ArrayD};
use rand::SeedableRng;
use rand_distr::{Distribution, StandardNormal};
use rand_pcg::Pcg64;
use serde::{Deserialize, Serialize};

use crate::data::layout::Layout;
use crate::linalg::vector::norm;
use crate::objective::penalty::Structured;
use crate::objective::problem::{Dual, Problem, Solution, Stop};
use crate::objective::route::Route;
use crate::runtime::error::{Result, ensure};

/// The adaptive step's first guess at the distance to travel, over the coefficient's scale. It grows
/// quickly, so too small a guess costs little and too large a one overshoots.
const FIRST_DISTANCE: f64 = 1e-3;

/// The options of the published loop. The defaults are the paper's.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Incremental {
    /// The length of every step. `None` adapts it: the distance travelled over the root of the
    /// summed squared subgradients (Ivgi, Hinder and Carmon, 2023), which needs no tuning.
    pub step_size: Option<f64>,
    /// The seed of the standard normal entries that it starts from, unless it is given a start.
    pub seed: u64,
    /// Stop once an iteration lowers the objective by less than this. `None` goes on until the gap
    /// closes, and returns the best iterate. An adaptive step always does so.
    pub min_decrease: Option<f64>,
}

impl Default for Incremental {
    fn default() -> Self {
        Self { step_size: Some(0.1), seed: 0, min_decrease: Some(1e-5) }
    }
}

impl Incremental {
    fn check(&self) -> Result<()> {
        let (step, decrease) = (self.step_size.unwrap_or(1.0), self.min_decrease.unwrap_or(0.0));
        ensure!(
            step > 0.0 && step.is_finite(),
            "step_size must be positive and finite, got {step}"
        );
        ensure!(!decrease.is_nan(), "min_decrease must be a number, got NaN");
        Ok(())
    }

    pub(crate) fn random_start(&self, layout: &Layout) -> Array1<f64> {
        let mut random = Pcg64::seed_from_u64(self.seed);
        layout.pack(
            ArrayD::from_shape_simple_fn(layout.shape(), || StandardNormal.sample(&mut random))
                .view(),
        )
    }

    /// The loop has no bound of its own, so its gap is measured against `bound`.
    pub(crate) fn solve(
        &self,
        problem: Problem,
        start: Array1<f64>,
        bound: Dual,
        stop: Stop,
    ) -> Result<Solution> {
        self.check()?;
        let Problem { design, basis, response, loss, penalty } = problem;
        let min_decrease = self.step_size.and(self.min_decrease);
        let mut adaptive = AdaptiveStep::new(&problem, &start);
        let mut current =
            problem.primal(Structured { coef: start, rank: None }, Array1::zeros(basis.len()))?;
        let routes = vec![Route::Incremental];
        let mut best = Solution { primal: current.clone(), dual: bound, iterations: 0, routes };
        let mut objective = problem.gap(&current, &best.dual).objective;
        let mut lowest = objective;
        while best.iterations < stop.max_iter {
            stop.control.check()?;
            best.iterations += 1;
            let step = self.step_size.unwrap_or(adaptive.step);
            let (mut coef, mut unpenalised) = (current.coef, current.unpenalised);
            for term in &penalty.norms {
                coef = term.lower(&term.prox(&term.lift(&coef), step)?.matrix);
            }
            coef = penalty.entrywise.prox(&coef, step);
            let slopes =
                (&response.y - problem.fitted(&coef, &unpenalised)).mapv(|r| loss.subgradient(r));
            let descent = (
                design.adjoint(&(&slopes * &response.weights)),
                basis.coordinates(&slopes, &response.weights),
            );
            coef.scaled_add(step, &descent.0);
            unpenalised.scaled_add(step, &descent.1);
            adaptive.record(&coef, &unpenalised, norm(&descent.0).hypot(norm(&descent.1)));
            ensure!(
                norm(&coef).is_finite(),
                "the incremental loop diverged; lower step_size from {step}"
            );

            current = problem.primal(Structured { coef, rank: None }, unpenalised)?;
            let gap = problem.gap(&current, &best.dual);
            if min_decrease.is_some() || gap.objective < lowest {
                (best.primal, lowest) = (current.clone(), gap.objective);
            }
            if min_decrease
                .map_or(gap.relative <= stop.tol, |least| objective - gap.objective < least)
            {
                break;
            }
            objective = gap.objective;
        }
        Ok(best)
    }
}

/// "Distance over gradients": the step grows while the iterates travel, and decays once they
/// circle.
struct AdaptiveStep {
    step: f64,
    start: Array1<f64>,
    farthest: f64,
    gradient_squares: f64,
}

impl AdaptiveStep {
    fn new(problem: &Problem, start: &Array1<f64>) -> Self {
        let row_size =
            problem.design.row_norms().dot(&problem.response.weights).max(f64::MIN_POSITIVE);
        let farthest = FIRST_DISTANCE * (norm(start) + problem.response.spread / row_size.max(1.0));
        Self { step: 0.0, start: start.clone(), farthest, gradient_squares: 0.0 }
    }

    fn record(&mut self, coef: &Array1<f64>, unpenalised: &Array1<f64>, gradient: f64) {
        self.farthest = self.farthest.max(norm(&(coef - &self.start)).hypot(norm(unpenalised)));
        self.gradient_squares += gradient * gradient;
        if self.gradient_squares > 0.0 {
            self.step = self.farthest / self.gradient_squares.sqrt();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::objective::loss::Loss;
    use crate::objective::testing::{Example, assert_close, normal, objective, stop};
    use crate::runtime::control::Control;

    #[test]
    fn one_iteration_thresholds_and_then_follows_a_subgradient() -> Result<()> {
        let (example, start, control) = (Example::new(10, &[3]), normal(3, 7), Control::default());
        let penalty = example.penalty(0.0, 2.0, 0.0);
        let problem = example.problem(Loss::Check(0.3), &penalty);
        let once = Stop { max_iter: 1, ..stop(1e-4, &control) };
        let found =
            Incremental::default().solve(problem, start.clone(), problem.origin().dual, once)?;

        let shrunk = start.mapv(|coef| coef.signum() * (coef.abs() - 0.2).max(0.0));
        let slopes =
            (&example.response.y - example.x.dot(&shrunk)).mapv(|r| 0.3 - f64::from(r < 0.0));
        let descent = (slopes * &example.response.weights).dot(&example.x);
        assert_close(&found.primal.coef, &(shrunk + descent * 0.1), 1e-14);
        assert_eq!(found.routes, [Route::Incremental]);
        Ok(())
    }

    #[test]
    fn the_adaptive_step_nears_the_best_vertex() -> Result<()> {
        let (example, control) = (Example::new(10, &[2]), Control::default());
        let penalty = example.penalty(0.0, 0.05, 0.0);
        let problem = example.problem(Loss::Check(0.5), &penalty);
        let (adaptive, stop) =
            (Incremental { step_size: None, ..Incremental::default() }, stop(1e-4, &control));
        let stop = Stop { max_iter: 600, ..stop };
        let found = adaptive.solve(problem, normal(2, 7), problem.origin().dual, stop)?;
        assert!(objective(&problem, &found) < 1.02 * example.best_vertex(0.5, 0.05));
        Ok(())
    }
}
