//! Sparse covariates, such as fixed effects. They get no columns in the Gram matrix: the response
//! and every other column are projected off them instead (Frisch, Waugh and Lovell).

use ndarray::{Array1, ArrayRef1, s};

use super::grid::Runs;
use crate::objective::basis::Effects;
use crate::runtime::error::Result;

/// The covariates `Z` under the weights `W` of one least-squares problem.
pub struct Absorbed {
    pub effects: Effects,
    pub weights: Array1<f64>,
}

impl Absorbed {
    pub fn new(effects: &Effects, weights: &Array1<f64>) -> Result<Self> {
        Ok(Self { effects: effects.reweighted(weights)?, weights: weights.clone() })
    }

    /// The coefficients of the weighted least-squares fit to `v`.
    pub fn coordinates(&self, v: &ArrayRef1<f64>) -> Array1<f64> {
        self.effects.coordinates(v, &self.weights)
    }

    /// That fit's values.
    pub fn explained(&self, v: &ArrayRef1<f64>) -> Array1<f64> {
        self.effects.columns().product(&self.coordinates(v))
    }

    /// `Z (ZᵀWZ)⁻¹ Zᵀ slopes`, with the slopes of only these rows: the move of a Newton step in
    /// the covariates alone.
    pub fn step(&self, slopes: &ArrayRef1<f64>, runs: &Runs) -> Array1<f64> {
        let Effects { gram, factor } = &self.effects;
        gram.matrix.product(&factor.solve(gram.matrix.transposed_product(&only(slopes, runs))))
    }

    /// The adjoint of `v − explained(v)`, over these rows.
    pub fn adjoint(&self, slopes: &ArrayRef1<f64>, runs: &Runs) -> Array1<f64> {
        only(slopes, runs) - self.step(slopes, runs) * &self.weights
    }
}

fn only(values: &ArrayRef1<f64>, runs: &Runs) -> Array1<f64> {
    let mut kept = Array1::zeros(values.len());
    for run in runs.iter().map(|run| s![run.clone()]) {
        kept.slice_mut(run).assign(&values.slice(run));
    }
    kept
}
