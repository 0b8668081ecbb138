//! A block as a linear programme.

use ndarray::{Array1, Array2, Axis, concatenate, s};

use super::{Baseline, Block, Regression};
use crate::linalg;
use crate::objective::basis::Basis;
use crate::objective::design::Design;
use crate::objective::penalty::{Penalty, Structured};
use crate::objective::problem::{Problem, Response, Stop};
use crate::runtime::control::Control;
use crate::runtime::error::Result;
use crate::solver::Solver;

impl Block {
    /// The exact optimum on all the rows, under the check loss and with dense covariates. Since
    /// `|d| = ρ(d) + ρ(−d)`, each fused term is two more rows.
    pub fn solve_exactly(
        &mut self,
        regression: &Regression,
        coordinates: &mut Array1<f64>,
        control: &Control,
    ) -> Result<()> {
        let Baseline { basis, response, .. } = regression.baseline;
        let (observations, size) = (response.y.len(), self.values.len());
        let pairs: Vec<(usize, f64)> = (0..size)
            .filter(|&j| self.fused[j] > 0.0)
            .flat_map(|j| [(j, 1.0), (j, -1.0)])
            .collect();
        // Scaling a row by its weight over a typical one keeps all the weights alike.
        let typical = (observations as f64).recip();
        let mut rows = Array2::zeros((observations + pairs.len(), size));
        rows.slice_mut(s![..observations, ..]).assign(&self.features.by_observation());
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
            loss: regression.loss,
            penalty: &penalty,
        };

        let mut start = problem.origin();
        let offsets = concatenate![Axis(0), basis.combine(coordinates), Array1::zeros(pairs.len())];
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
        (self.values, *coordinates) = (found.coef, padded_basis.coefficients(&found.unpenalised));
        Ok(())
    }
}
