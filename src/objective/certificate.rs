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
        Solution {
            dual: Dual {
                slopes: Array1::zeros(observations),
                gradient: coef.clone(),
                multipliers,
                conjugate: 0.0,
            },
            primal: Primal {
                coef,
                unpenalised,
                rank: None,
                residuals: self.response.y.clone(),
                penalty: 0.0,
            },
            iterations: 0,
        }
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
