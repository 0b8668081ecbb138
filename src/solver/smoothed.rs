//! A start for tall problems with no penalty: Newton's method on the check loss smoothed by a
//! uniform kernel. Only the rows within the bandwidth have curvature, so an iteration costs little
//! more than two products with the design.

use ndarray::{Array1, Array2, Zip, s};

use crate::linalg::vector::{max_abs, size_at, weighted_quantile};
use crate::linalg::{Cholesky, product};
use crate::objective::problem::{Primal, Problem};
use crate::runtime::control::Control;
use crate::runtime::error::{Result, reserve};

/// Only a start is needed, so a slow run is cut short and pooling does the rest.
const MAX_ITERATIONS: usize = 12;
/// The bandwidth holds this many times the rows that pooling will keep.
const WIDTH: usize = 3;
/// Every row lends this share of the average curvature, for directions that the near rows miss.
const BACKGROUND: f64 = 0.02;
/// It stops after a step that is this share of the bandwidth.
const CONVERGED: f64 = 0.5;
/// The quantile of absolute values that stands for their size. It ignores up to 30% of outliers.
const TYPICAL: f64 = 0.7;
/// Rows that suffice to place the intercept.
const QUANTILE_SAMPLE: usize = 2000;

/// What the starts for all levels share.
pub struct Smoothed {
    gram: Array2<f64>,
}

impl Smoothed {
    pub fn new(problem: &Problem) -> Result<Self> {
        reserve(3.0 * (problem.dim().1 as f64).powi(2), "an unpenalised fit", "add a penalty")?;
        let mut gram = Array2::zeros([problem.dim().1; 2]);
        problem.add_column_gram(&mut gram, &problem.response.weights);
        Ok(Self { gram })
    }

    /// Moves `fit` until about `rows` rows lie between it and the optimum.
    pub fn approach(
        &self,
        problem: &Problem,
        fit: &mut Primal,
        rows: usize,
        control: &Control,
    ) -> Result<()> {
        let (level, least) = (problem.loss.level(), 1e-6 * problem.response.spread);
        let size = |fit: &Primal, share: f64| size_at(&fit.residuals, share).max(least);
        if fit.coef.iter().all(|&coef| coef == 0.0) && !self.try_least_squares(problem, fit) {
            // The residuals still hold the signal, so the bandwidth is wide. That would bias any
            // level but the median, which is therefore fitted first.
            for _ in 0..MAX_ITERATIONS {
                control.check()?;
                let moved = self.step(problem, fit, 0.5, size(fit, 0.9), rows);
                if moved < CONVERGED * size(fit, TYPICAL) {
                    break;
                }
            }
        }
        shift_to_quantile(problem, fit);

        let (observations, unknowns) = problem.dim();
        let outside = (level.min(1.0 - level) * observations as f64) as usize;
        let near = (WIDTH * rows).min(outside.max(4 * unknowns));
        let (share, mut moved) = ((near as f64 / observations as f64).min(0.5), 0.0_f64);
        for _ in 0..MAX_ITERATIONS {
            control.check()?;
            let narrowest = size(fit, share);
            let width = moved.clamp(narrowest, 4.0 * narrowest);
            moved = self.step(problem, fit, level, width, WIDTH * rows);
            if moved < CONVERGED * narrowest && width < 2.0 * narrowest {
                break;
            }
        }
        Ok(())
    }

    /// Least squares removes a signal of any size at once. It is kept unless outliers spoil it.
    fn try_least_squares(&self, problem: &Problem, fit: &mut Primal) -> bool {
        let Some(factor) = factorise(self.gram.clone()) else { return false };
        let gradient = problem.adjoint(&(&fit.residuals * &problem.response.weights));
        let (coef, unpenalised) = problem.split(&factor.solve(gradient));
        let residuals = &fit.residuals - problem.fitted(&coef, &unpenalised);
        let better = size_at(&residuals, TYPICAL) <= 1.2 * size_at(&fit.residuals, TYPICAL);
        if better {
            (fit.coef, fit.residuals) = (coef, residuals);
            fit.unpenalised += &unpenalised;
        }
        better
    }

    /// One step with the loss smoothed over `± width`. Returns how far the fit typically moved.
    fn step(
        &self,
        problem: &Problem,
        fit: &mut Primal,
        level: f64,
        width: f64,
        rows: usize,
    ) -> f64 {
        let weights = &problem.response.weights;
        let slope =
            move |residual: f64| (residual * (0.5 / width)).clamp(-0.5, 0.5) + (level - 0.5);
        let duals = Zip::from(&fit.residuals).and(weights).map_collect(|&r, w| w * slope(r));
        let Some(factor) = self.curvature(problem, &fit.residuals, width, rows) else { return 0.0 };
        let (coef, unpenalised) = problem.split(&factor.solve(problem.adjoint(&duals)));
        let change = problem.fitted(&coef, &unpenalised);

        let descent = |length: f64| {
            let rows = Zip::from(&fit.residuals).and(&change).and(weights);
            rows.map_collect(|r, change, w| w * slope(r - length * change)).dot(&change)
        };
        let length = step_length(duals.dot(&change), descent);
        if !(length * max_abs(&change)).is_finite() {
            return 0.0;
        }
        fit.coef.scaled_add(length, &coef);
        fit.unpenalised.scaled_add(length, &unpenalised);
        fit.residuals.scaled_add(-length, &change);
        length * size_at(&change, TYPICAL)
    }

    /// The Hessian, from about `most` of the rows within `width` of the fit.
    fn curvature(
        &self,
        problem: &Problem,
        residuals: &Array1<f64>,
        width: f64,
        most: usize,
    ) -> Option<Cholesky> {
        let weights = &problem.response.weights;
        let (mut near, mut count) = (vec![0; residuals.len()], 0);
        for (i, residual) in residuals.iter().enumerate() {
            near[count] = i;
            count += usize::from(residual.abs() <= width);
        }
        let stride = (count / most).max(1);
        let near: Vec<usize> = near[..count].iter().copied().step_by(stride).collect();
        let curvatures = near.iter().map(|&i| weights[i] * stride as f64 / (2.0 * width));
        let mut hessian = &self.gram * (BACKGROUND * curvatures.clone().sum::<f64>());
        problem.add_gram_of(&mut hessian, &near, curvatures);
        factorise(hessian)
    }
}

fn factorise(mut hessian: Array2<f64>) -> Option<Cholesky> {
    // Collinear and empty columns have no gradient either.
    hessian.diag_mut().mapv_inplace(|entry| if entry > 0.0 { entry * (1.0 + 1e-10) } else { 1.0 });
    Cholesky::new(hessian)
}

/// Adds a quantile of some of the residuals, as nearly as the unpenalised columns can.
fn shift_to_quantile(problem: &Problem, fit: &mut Primal) {
    let Problem { basis, response, loss, .. } = problem;
    let sample = s![..;(fit.residuals.len() / QUANTILE_SAMPLE) | 1];
    let shift = weighted_quantile(
        &fit.residuals.slice(sample),
        &response.weights.slice(sample),
        loss.level(),
    );
    let constant = product(basis.vectors.view(), &response.weights);
    fit.unpenalised.scaled_add(shift, &constant);
    basis.add_combination(&mut fit.residuals, -shift, &constant);
}

/// A length at which most of the `first` rate of `descent` is gone, by secants within a bracket.
fn step_length(first: f64, descent: impl Fn(f64) -> f64) -> f64 {
    let (mut short, mut long, mut length) = ((0.0, first), None, 1.0);
    for _ in 0..12 {
        let rate = descent(length);
        if rate.abs() <= 0.3 * first {
            return length;
        }
        if rate > 0.0 {
            short = (length, rate)
        } else {
            long = Some((length, rate))
        }
        length = match long {
            Some((end, last)) => {
                short.0 + (end - short.0) * (short.1 / (short.1 - last)).clamp(0.1, 0.9)
            }
            None => length * (first / (first - rate)).abs().min(4.0),
        };
    }
    short.0
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::objective::loss::Loss;
    use crate::objective::testing::Example;

    #[test]
    fn it_nears_the_true_quantile_despite_outliers() -> Result<()> {
        let mut example = Example::new(3000, &[3]);
        example.response.y.slice_mut(s![..;500]).fill(1e9);
        let penalty = example.penalty(0.0, 0.0, 0.0);
        let problem = example.problem(Loss::Check(0.8), &penalty);
        let mut fit = problem.origin().primal;
        Smoothed::new(&problem)?.approach(&problem, &mut fit, 160, &Control::default())?;
        let below = fit.residuals.mapv(|r| f64::from(r < 0.0)).dot(&example.response.weights);
        assert!((below - 0.8).abs() < 0.02, "{below} of the weight is below");
        assert!(max_abs(&(fit.coef - ndarray::array![1.0, 1.0, 0.0])) < 0.1);
        Ok(())
    }
}
