//! The duality gap. Solvers only propose points; every bound is made and measured here.
//!
//! Any `u` that is orthogonal to the unpenalised columns, with `u_i / w_i` a slope of the loss,
//! bounds the optimum by `yᵀu − Σ w_i loss*(u_i / w_i) − penalty*(Xᵀu)`.

use ndarray::{Array1, Array2, Zip};

use crate::objective::penalty::Structured;
use crate::objective::problem::{Dual, Primal, Problem, Solution};
use crate::runtime::error::Result;

/// Residuals below this many spreads are rounding error.
const ROUNDING: f64 = 1e-12;

/// How far a fit can be from the optimum.
#[derive(Debug, Clone, Copy)]
pub struct Gap {
    pub objective: f64,
    /// `objective − absolute` is never above the optimum.
    pub absolute: f64,
    /// The objective with the outliers winsorised.
    pub robust_objective: f64,
    /// The gap with the outliers winsorised.
    pub robust: f64,
    /// The larger of the two gaps, each over its own objective.
    pub relative: f64,
}

impl Problem<'_> {
    /// Evaluates a fit.
    pub fn primal(
        &self,
        Structured { coef, rank }: Structured,
        unpenalised: Array1<f64>,
    ) -> Result<Primal> {
        let residuals = &self.response.y - self.fitted(&coef, &unpenalised);
        Ok(Primal { penalty: self.penalty.value(&coef)?, coef, unpenalised, rank, residuals })
    }

    /// The zero fit and the trivial bound.
    pub fn origin(&self) -> Solution {
        let (observations, coordinates) = self.design.dim();
        let (coef, unpenalised) = (Array1::zeros(coordinates), Array1::zeros(self.basis.len()));
        let multipliers =
            self.penalty.norms.iter().map(|norm| Array2::zeros(norm.entries.dim())).collect();
        let slopes = Array1::zeros(observations);
        let dual = Dual { slopes, gradient: coef.clone(), multipliers, conjugate: 0.0 };
        let residuals = self.response.y.clone();
        Solution::new(Primal { coef, unpenalised, rank: None, residuals, penalty: 0.0 }, dual, 0)
    }

    /// Projects and shrinks a guess at the dual solution until it is feasible.
    pub fn dual(
        &self,
        slopes: Array1<f64>,
        multipliers: Vec<Array2<f64>>,
        primal: &Primal,
    ) -> Result<Dual> {
        let weights = &self.response.weights;
        let slopes = self.basis.remove(slopes, weights);
        let gradient = self.design.adjoint(&(&slopes * weights));
        let excess =
            slopes.fold(1.0, |largest: f64, &slope| largest.max(self.loss.slope_excess(slope)));
        let shrunk = |divisor: f64| Dual {
            slopes: &slopes / divisor,
            gradient: &gradient / divisor,
            multipliers: multipliers.iter().map(|multiplier| multiplier / divisor).collect(),
            conjugate: 0.0,
        };
        let without_ridge =
            || Ok(shrunk(excess.max(self.penalty.dual_norm(&gradient, &multipliers)?)));
        let ridge = self.penalty.entrywise.ridge;
        if ridge == 0.0 {
            return without_ridge();
        }
        let mut dual = shrunk(excess);
        dual.conjugate = self.penalty.conjugate(&dual.gradient, &dual.multipliers)?;
        // The conjugate of a slight ridge is steep, and the bound that ignores it may be better.
        if dual.conjugate > ridge * primal.coef.dot(&primal.coef) {
            let other = without_ridge()?;
            if self.gap(primal, &other).robust < self.gap(primal, &dual).robust {
                return Ok(other);
            }
        }
        Ok(dual)
    }

    /// Sums the gap from non-negative parts, so that no large terms cancel.
    pub fn gap(&self, primal: &Primal, dual: &Dual) -> Gap {
        let (loss, spread) = (self.loss, self.response.spread);
        let penalty_gap = primal.penalty + dual.conjugate - dual.gradient.dot(&primal.coef);
        let [mut objective, mut robust_objective] = [primal.penalty; 2];
        let [mut absolute, mut robust] = [penalty_gap; 2];
        Zip::from(&primal.residuals).and(&dual.slopes).and(&self.response.weights).for_each(
            |&residual, &slope, weight| {
                let winsorised = self.response.winsorised(loss, residual);
                objective += weight * loss.value(residual);
                absolute += weight * loss.fenchel_gap(residual, slope);
                robust_objective += weight * loss.value(winsorised);
                robust += weight * loss.fenchel_gap(winsorised, slope);
            },
        );
        if !(objective + absolute).is_finite() {
            let [absolute, robust, relative] = [f64::INFINITY; 3];
            return Gap { objective, absolute, robust_objective, robust, relative };
        }
        let absolute = (absolute.max(0.0) + 8.0 * f64::EPSILON * objective).min(objective);
        let rounding = loss.value(ROUNDING * spread).max(loss.value(-ROUNDING * spread));
        let ratio = |gap: f64, size: f64| if gap.min(size) <= rounding { 0.0 } else { gap / size };
        let relative = ratio(absolute, objective).max(ratio(robust, robust_objective));
        Gap { objective, absolute, robust_objective, robust, relative }
    }

    /// Keeps the better fit and the better bound of those given, and returns their gap.
    pub fn improve(&self, best: &mut Solution, primal: Primal, dual: Dual) -> Gap {
        let better = |new: Gap, old: Gap| new.robust <= old.robust;
        if better(self.gap(&primal, &dual), self.gap(&best.primal, &dual)) {
            best.primal = primal;
        }
        if better(self.gap(&best.primal, &dual), self.gap(&best.primal, &best.dual)) {
            best.dual = dual;
        }
        self.gap(&best.primal, &best.dual)
    }

    /// Whether the solution's relative gap is within `tol`.
    pub fn is_solved(&self, solution: &Solution, tol: f64) -> bool {
        self.gap(&solution.primal, &solution.dual).relative <= tol
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::objective::loss::Loss;
    use crate::objective::testing::{Example, normal};

    #[test]
    fn no_guess_gives_a_bound_above_the_optimum() -> Result<()> {
        let example = Example::new(10, &[2]);
        let (penalty, optimum) = (example.penalty(0.0, 0.05, 0.0), example.best_vertex(0.3, 0.05));
        let problem = example.problem(Loss::Check(0.3), &penalty);
        let primal = problem.primal(Structured { coef: normal(2, 0), rank: None }, normal(1, 1))?;
        for seed in 0..30 {
            // Unshrunk, these slopes would give a bound far above it.
            let dual = problem.dual(&example.response.y + normal(10, seed), Vec::new(), &primal)?;
            let gap = problem.gap(&primal, &dual);
            let bound = (&dual.slopes * &example.response.weights).dot(&example.response.y);
            assert!(
                bound <= optimum && (gap.objective - gap.absolute - bound.max(0.0)).abs() < 1e-12
            );
        }
        Ok(())
    }

    #[test]
    fn the_gap_closes_at_the_ridge_solution_and_only_there() -> Result<()> {
        let example = Example::new(20, &[4]);
        let penalty = example.penalty(0.0, 0.0, 0.3);
        let problem = example.problem(Loss::Squared, &penalty);
        let gap_at = |l2: f64| -> Result<f64> {
            let (coef, intercept) = problem.split(&example.ridge(l2));
            let primal = problem.primal(Structured { coef, rank: None }, intercept)?;
            Ok(problem
                .gap(&primal, &problem.dual(primal.residuals.clone(), Vec::new(), &primal)?)
                .relative)
        };
        assert!(gap_at(0.3)? < 1e-13 && gap_at(0.35)? > 1e-4);
        Ok(())
    }

    #[test]
    fn a_huge_outlier_does_not_let_a_bad_fit_pass() -> Result<()> {
        let mut example = Example::new(20, &[2]);
        example.response.y[0] = 1e12;
        let penalty = example.penalty(0.0, 10.0, 0.0);
        let problem = example.problem(Loss::Check(0.5), &penalty);
        let primal =
            problem.primal(Structured { coef: Array1::ones(2), rank: None }, Array1::zeros(1))?;
        // Two rows of equal weight, so the slopes are feasible as they are.
        let slopes = Array1::from_shape_fn(20, |i| 0.5 * (f64::from(i == 0) - f64::from(i == 3)));
        let gap = problem.gap(&primal, &problem.dual(slopes, Vec::new(), &primal)?);
        assert!(gap.absolute < 1e-6 * gap.objective && gap.relative > 0.5);
        Ok(())
    }
}
