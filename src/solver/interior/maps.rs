//! The residuals and the lasso's coordinates, as linear maps of the unknowns `(θ, γ)`.

use ndarray::Array1;

use super::interval::LinearMap;
use crate::objective::normal::{Columns, Normal};

/// The residuals less `y`.
pub struct Residuals<'a>(pub &'a Columns<'a>);

impl LinearMap for Residuals<'_> {
    fn forward(&self, unknowns: &Array1<f64>) -> Array1<f64> {
        let (coef, unpenalised) = self.0.problem.split(unknowns);
        -self.0.problem.fitted(&coef, &unpenalised)
    }

    fn adjoint(&self, values: &Array1<f64>) -> Array1<f64> {
        -self.0.problem.adjoint(values)
    }

    fn add_gram(&self, total: &mut Normal, weights: &Array1<f64>) {
        self.0.add_gram(total, weights);
    }
}

/// Some of the unknowns themselves.
pub struct Selection {
    pub chosen: Vec<usize>,
    pub unknowns: usize,
}

impl LinearMap for Selection {
    fn forward(&self, unknowns: &Array1<f64>) -> Array1<f64> {
        self.chosen.iter().map(|&j| unknowns[j]).collect()
    }

    fn adjoint(&self, values: &Array1<f64>) -> Array1<f64> {
        let mut unknowns = Array1::zeros(self.unknowns);
        self.chosen.iter().zip(values).for_each(|(&j, &value)| unknowns[j] = value);
        unknowns
    }

    fn add_gram(&self, total: &mut Normal, weights: &Array1<f64>) {
        self.chosen.iter().zip(weights).for_each(|(&j, &weight)| total.add_to_diagonal(j, weight));
    }
}
