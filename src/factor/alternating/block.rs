//! The convex problem in one factor, with the others held: a regression with a lasso and a fused
//! lasso.

use ndarray::{Array1, Array2, Axis, Zip, concatenate, s};

use crate::linalg::vector::{norm, scale_rows, weighted_quantile};
use crate::linalg::{self, Cholesky, product};
use crate::objective::basis::Basis;
use crate::objective::design::Design;
use crate::objective::loss::Loss;
use crate::objective::penalty::{Penalty, Structured};
use crate::objective::problem::{Problem, Response, Stop};
use crate::runtime::control::Control;
use crate::runtime::error::{Error, Result};
use crate::solver::Solver;

/// Each step is damped by this share of the curvature, so that collinear features cannot send it
/// far.
const DAMPING: f64 = 1e-9;

/// What all the blocks of one fit share.
pub struct Regression {
    pub loss: Loss,
    pub basis: Basis,
    pub response: Response,
}

pub struct Block {
    /// One row for each unknown, and one column for each observation.
    pub features: Array2<f64>,
    pub values: Array1<f64>,
    /// The weight of each `|θ_j|`.
    pub lasso: Array1<f64>,
    /// The weight of each `|θ_(j+1) − θ_j|`, with a zero at the end.
    pub fused: Array1<f64>,
}

impl Block {
    pub fn is_penalised(&self) -> bool {
        self.lasso.sum() + self.fused.sum() > 0.0
    }

    /// Takes `steps` of iteratively reweighted least squares, and updates the `unpenalised`
    /// coordinates too. Kinks are rounded off over `softness` times the typical size of their
    /// argument. Rounded, the blocks cannot jam each other at a corner, as exact ones do.
    pub fn descend(
        &mut self,
        regression: &Regression,
        unpenalised: &mut Array1<f64>,
        softness: f64,
        steps: usize,
    ) -> Result<()> {
        let Regression { loss, basis, response } = regression;
        let (size, weights) = (self.values.len(), &response.weights);
        let overlap = linalg::multiply(&self.features, &(&basis.vectors * weights).t());
        let mut columns = linalg::row_major(concatenate![Axis(0), self.features, basis.vectors]);
        linalg::add_product(&mut columns.slice_mut(s![..size, ..]), -1.0, &overlap, &basis.vectors);
        // A feature that the unpenalised columns explain leaves only rounding, which must not be
        // fitted.
        for (mut column, feature) in columns.outer_iter_mut().zip(self.features.outer_iter()) {
            if norm(&column) <= 1e-13 * norm(&feature) {
                column.fill(0.0);
            }
        }
        for _ in 0..steps {
            let residuals = self.residuals(regression, unpenalised);
            // |r| ≤ r² / (2a) + a / 2, with equality at |r| = a.
            let (curvatures, slopes) = match *loss {
                Loss::Squared => (weights.clone(), residuals),
                Loss::Check(level) => {
                    let rounding = softness
                        * weighted_quantile(&residuals.abs(), weights, 0.5)
                            .max(1e-6 * response.spread);
                    let spans = residuals.mapv(|residual| 2.0 * residual.abs().max(rounding));
                    (weights / &spans, residuals / spans + (level - 0.5))
                }
            };
            let (penalty, pull) = self.rounded_penalty(softness, columns.nrows());
            let descent = product(columns.view(), &(slopes * weights)) - pull;
            let change = penalty.solve(&columns * &curvatures.sqrt(), descent)?;
            self.values += &change.slice(s![..size]);
            *unpenalised +=
                &(&change.slice(s![size..]) - product(overlap.t(), &change.slice(s![..size])));
        }
        Ok(())
    }

    pub fn residuals(&self, regression: &Regression, unpenalised: &Array1<f64>) -> Array1<f64> {
        &regression.response.y
            - product(self.features.t(), &self.values)
            - regression.basis.combine(unpenalised)
    }

    fn typical_size(&self) -> f64 {
        (norm(&self.values) / (self.values.len() as f64).sqrt()).max(1e-100)
    }

    /// The curvature and the gradient of the rounded penalties, padded to `length`.
    fn rounded_penalty(&self, softness: f64, length: usize) -> (Tridiagonal, Array1<f64>) {
        let rounding = 0.3 * softness * self.typical_size();
        let [mut diagonal, mut beside, mut gradient] = [(); 3].map(|()| Array1::zeros(length));
        for (j, &value) in self.values.iter().enumerate() {
            let curvature = self.lasso[j] / value.abs().max(rounding);
            diagonal[j] += curvature;
            gradient[j] += curvature * value;
            if self.fused[j] > 0.0 {
                let difference = self.values[j + 1] - value;
                let curvature = self.fused[j] / difference.abs().max(rounding);
                (diagonal[j], diagonal[j + 1], beside[j]) =
                    (diagonal[j] + curvature, curvature, -curvature);
                (gradient[j], gradient[j + 1]) =
                    (gradient[j] - curvature * difference, curvature * difference);
            }
        }
        (Tridiagonal { diagonal, beside }, gradient)
    }

    /// Sets to zero the values that only the rounding of the lasso keeps from it.
    pub fn sharpen(&mut self, softness: f64) {
        let rounding = 0.3 * softness * self.typical_size();
        Zip::from(&mut self.values)
            .and(&self.lasso)
            .for_each(|value, &lasso| *value *= f64::from(lasso == 0.0 || value.abs() > rounding));
    }

    /// The exact optimum under the check loss. Since `|d| = ρ(d) + ρ(−d)`, each fused term is two
    /// more rows.
    pub fn solve_exactly(
        &mut self,
        regression: &Regression,
        unpenalised: &mut Array1<f64>,
        control: &Control,
    ) -> Result<()> {
        let Regression { loss, basis, response } = regression;
        let (observations, size) = (response.y.len(), self.values.len());
        let pairs: Vec<(usize, f64)> = (0..size)
            .filter(|&j| self.fused[j] > 0.0)
            .flat_map(|j| [(j, 1.0), (j, -1.0)])
            .collect();
        // Scaling a row by its weight over a typical one keeps all the weights alike.
        let typical = (observations as f64).recip();
        let mut rows = Array2::zeros((observations + pairs.len(), size));
        rows.slice_mut(s![..observations, ..]).assign(&self.features.t());
        for (row, &(j, sign)) in (observations..).zip(&pairs) {
            (rows[[row, j]], rows[[row, j + 1]]) =
                (-sign * self.fused[j] / typical, sign * self.fused[j] / typical);
        }
        let weights =
            concatenate![Axis(0), response.weights, Array1::from_elem(pairs.len(), typical)];
        let total = weights.sum();
        let padded = Response {
            y: concatenate![Axis(0), response.y, Array1::zeros(pairs.len())],
            weights: weights / total,
            spread: response.spread,
        };
        let columns = linalg::row_major(concatenate![
            Axis(1),
            basis.vectors,
            Array2::zeros((basis.len(), pairs.len()))
        ]);
        let padded_basis = Basis::new(rows.nrows(), false).extended(columns, &padded.weights)?;
        let (design, penalty) = (Design::Dense(rows), Penalty::lasso(&self.lasso / total));
        let problem = Problem {
            design: &design,
            basis: &padded_basis,
            response: &padded,
            loss: *loss,
            penalty: &penalty,
        };

        let mut start = problem.origin();
        let offsets = concatenate![Axis(0), basis.combine(unpenalised), Array1::zeros(pairs.len())];
        start.primal = problem.primal(
            Structured { coef: self.values.clone(), rank: None },
            padded_basis.coordinates(&offsets, &padded.weights),
        )?;
        let found = Solver::default()
            .solve(
                problem,
                Some(&start),
                Stop { tol: 1e-9, proven: true, max_iter: 100_000, control },
            )?
            .primal;
        (self.values, *unpenalised) = (found.coef, padded_basis.coefficients(&found.unpenalised));
        Ok(())
    }
}

struct Tridiagonal {
    diagonal: Array1<f64>,
    /// Entry `j` couples unknowns `j` and `j + 1`.
    beside: Array1<f64>,
}

impl Tridiagonal {
    /// Solves `(self + A Aᵀ) x = b`, through whichever Gram matrix of `A` is smaller.
    fn solve(mut self, mut a: Array2<f64>, mut b: Array1<f64>) -> Result<Array1<f64>> {
        let (size, observations) = a.dim();
        let squares: Array1<f64> = a.outer_iter().map(|row| norm(&row).powi(2)).collect();
        self.diagonal = (&self.diagonal + &squares)
            .mapv(|total| if total > 0.0 { DAMPING * total } else { 1.0 })
            + &self.diagonal;
        let factorise = |gram| {
            Cholesky::new(gram).ok_or(Error::Numerical("a block's curvature overflowed".into()))
        };
        if size <= observations {
            let mut gram = Array2::from_diag(&self.diagonal);
            (1..size).for_each(|j| gram[[j - 1, j]] = self.beside[j - 1]);
            linalg::add_gram(&mut gram, a.view());
            return Ok(factorise(gram)?.solve(b));
        }
        // With self = L D Lᵀ and Ã = D^(−1/2) L⁻¹ A, the inverse of I + Ã Ãᵀ is I − Ã (I + ÃᵀÃ)⁻¹
        // Ãᵀ.
        for j in 1..size {
            let ratio = self.beside[j - 1] / self.diagonal[j - 1];
            (self.diagonal[j], self.beside[j - 1]) =
                (self.diagonal[j] - ratio * self.beside[j - 1], ratio);
            let (earlier, mut row) = a.multi_slice_mut((s![j - 1, ..], s![j, ..]));
            row.scaled_add(-ratio, &earlier);
            b[j] -= ratio * b[j - 1];
        }
        let roots = self.diagonal.powf(-0.5);
        let (a, b) = (scale_rows(&a, &roots), b * &roots);
        let mut gram = Array2::eye(observations);
        linalg::add_gram(&mut gram, a.t());
        let mut x = (&b - a.dot(&factorise(gram)?.solve(a.t().dot(&b)))) * roots;
        (1..size).rev().for_each(|j| x[j - 1] -= self.beside[j - 1] * x[j]);
        Ok(x)
    }
}
