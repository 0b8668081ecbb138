//! Many rows: a sample of them for the Gram matrix, and the steps that undo its error.

use ndarray::Array1;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::expansion::Expansion;
use crate::linalg::{Cholesky, vector::flat};
use crate::runtime::control::Control;
use crate::runtime::error::Result;

/// About the most rows that a Gram matrix is made from. Gradients use every row, so a smaller
/// sample costs steps and not accuracy.
const SKETCH: f64 = 20_000.0;
/// The most steps of conjugate gradients. Each is two passes over the rows.
const STEPS: usize = 12;
/// They stop once the error left is this share of the coefficients' own variance.
const TOLERANCE: f64 = 0.05;

/// Rows with weights whose Gram matrix estimates that of all the rows. Half are drawn by their
/// weight, and half by how few rows share their cells, so that no corner or category is missed.
pub fn sketch(expansion: &Expansion, weights: &Array1<f64>) -> Vec<(usize, f64)> {
    if weights.len() as f64 <= SKETCH {
        return weights.iter().copied().enumerate().collect();
    }
    let (grid, mut rarity) = (expansion.grid, vec![f64::MIN_POSITIVE; weights.len()]);
    for term in expansion.terms.iter().filter(|term| !term.pooled) {
        let mut masses = vec![0.0; grid.shape(term.pair).iter().product()];
        grid.for_each_cell(term.pair, flat(weights), |cell, weight| masses[cell] += weight);
        let per_cell =
            term.products.len() as f64 / masses.iter().filter(|&&mass| mass > 0.0).count() as f64;
        masses.iter_mut().for_each(|mass| *mass = per_cell / mass.max(1e-200));
        grid.for_each_cell(term.pair, &mut rarity, |cell, rarity| *rarity += masses[cell]);
    }
    let (total, total_rarity) = (weights.sum(), weights.dot(&ndarray::aview1(&rarity)));
    let mut random = Pcg64::seed_from_u64(0);
    let draw = |(row, (weight, rarity)): (usize, (&f64, f64))| {
        let chance = (SKETCH * weight * total.recip().midpoint(rarity / total_rarity)).min(1.0);
        (random.random::<f64>() < chance).then(|| (row, weight / chance))
    };
    weights.iter().zip(rarity).enumerate().filter_map(draw).collect()
}

/// A penalised least-squares problem over all the rows.
pub struct Exact<'a> {
    pub response: &'a Array1<f64>,
    pub weights: &'a Array1<f64>,
    pub penalties: Array1<f64>,
    pub noise: f64,
}

impl Exact<'_> {
    /// Solves it from the coefficients in `expansion`, whose values are `fitted`, by conjugate
    /// gradients. `sketched` is the preconditioner.
    pub fn solve(
        &self,
        expansion: &mut Expansion,
        fitted: &mut Array1<f64>,
        sketched: &Cholesky,
        control: &Control,
    ) -> Result<()> {
        let (mut coef, all) = (expansion.coef(), expansion.grid.all());
        let (mut direction, mut previous) = (Array1::zeros(coef.len()), f64::INFINITY);
        for _ in 0..STEPS {
            control.check()?;
            let slopes = (self.response - &*fitted) * self.weights;
            let gradient = expansion.adjoint(&slopes, &all) - &self.penalties * &coef;
            let newton = sketched.solve(gradient.clone());
            let decrement = gradient.dot(&newton);
            if decrement <= TOLERANCE * self.noise * coef.len() as f64 {
                break;
            }
            (direction, previous) = (direction * (decrement / previous) + newton, decrement);
            let change = expansion.forward(&direction, &all);
            let length = decrement
                / (change.pow2().dot(self.weights) + direction.pow2().dot(&self.penalties));
            coef.scaled_add(length, &direction);
            fitted.scaled_add(length, &change);
        }
        expansion.set_coef(&coef);
        Ok(())
    }
}
