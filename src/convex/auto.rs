//! Penalties from the size of the noise in the score, `S = Σ w_i ψ_i X_i` at the true coefficient.
//!
//! Under the check loss each `ψ_i` has variance `τ(1 − τ)` whatever the errors are (Belloni and
//! Chernozhukov, 2011), so the variance of every entry of `S` follows from the design alone.

use ndarray::{ArrayD, Axis};

use super::prepared::Prepared;
use super::settings::Strengths;
use crate::linalg::vector::weighted_quantile;
use crate::objective::loss::Loss;
use crate::objective::penalty::Alphas;

/// No variance counts for more than `WIDEST` times that which a share `USUAL` of them stay below, so
/// that one wild value, or its square, does not set the penalties.
const WIDEST: f64 = 10.0;
const USUAL: f64 = 0.75;

/// The expected dual norms of the score, for slopes of unit variance.
#[derive(Clone, Copy)]
pub struct NoiseLevels {
    /// Its operator norm, or zero for a vector.
    pub nuclear: f64,
    /// Its largest entry.
    pub l1: f64,
    /// Its squared Frobenius norm.
    energy: f64,
    /// The variance of a typical entry of `X`.
    pub variance: f64,
}

impl NoiseLevels {
    pub fn new(prepared: &Prepared) -> Self {
        let Prepared { design, basis, response, layout, .. } = prepared;
        let squares = design.column_squares(&response.weights);
        let mut variances = squares.clone();
        for vector in basis.vectors.outer_iter() {
            variances -= &design.adjoint(&(&vector * &response.weights)).pow2();
        }
        if let Some(effects) = basis.effects() {
            variances -= &effects.explained_squares(design, &response.weights);
        }
        variances.zip_mut_with(&squares, |variance, square| {
            *variance *= f64::from(*variance > 1e-12 * square)
        });
        let variances = layout.unpack(&variances.abs().sqrt()).pow2() / prepared.effective_size;
        let varies = variances.flatten().mapv(|variance| f64::from(variance > 0.0));
        let most = WIDEST * weighted_quantile(&variances.flatten(), &varies, USUAL);
        let variances = variances.mapv(|variance| variance.min(most));
        let varying = variances.iter().filter(|&&variance| variance > 0.0).count().max(1);
        let typical = (variances.sum() / varying as f64).sqrt();
        if typical == 0.0 {
            // Nothing varies, so any penalty gives the same fit.
            return Self {
                nuclear: f64::from(variances.ndim() > 1),
                l1: 1.0,
                energy: 1.0,
                variance: 1.0,
            };
        }
        let l1 = typical * (2.0 * (2.0 * varying as f64).ln()).sqrt();
        Self {
            nuclear: operator_norm(&variances, typical),
            l1,
            energy: variances.sum(),
            variance: typical.powi(2) * prepared.effective_size,
        }
    }

    /// The ridge that suits a dense coefficient whose signal is about as large as `y` itself.
    pub fn ridge(self, prepared: &Prepared, loss: Loss, noise: f64) -> f64 {
        let spread = prepared.response.spread;
        self.energy
            * if loss.is_quadratic() { (noise / spread).powi(2) } else { 1.5 * noise / spread }
    }

    /// Fills in the strengths that are left open. `noise` is the slopes' standard deviation.
    pub fn alphas(self, strengths: Strengths, noise: f64) -> Alphas {
        // The full noise level removes every false entry, and much of the signal too. These shares
        // of it predict best across simulated and real data. Two penalties share the work of
        // holding the noise down.
        let alone = |other: Option<f64>| other == Some(0.0);
        let nuclear_share = if alone(strengths.alpha_l1) { 0.25 } else { 0.12 };
        let l1_share =
            if alone(strengths.alpha_nuclear) || self.nuclear == 0.0 { 0.2 } else { 0.1 };
        Alphas {
            nuclear: strengths.alpha_nuclear.unwrap_or(nuclear_share * noise * self.nuclear),
            l1: strengths.alpha_l1.unwrap_or(l1_share * noise * self.l1),
            l2: strengths.alpha_l2,
        }
    }
}

/// `σ (√rows + √columns)` for each unfolding of independent entries, averaged as the penalty is.
fn operator_norm(variances: &ArrayD<f64>, typical: f64) -> f64 {
    if variances.ndim() == 1 {
        return 0.0;
    }
    let varying =
        |axis| variances.axis_iter(Axis(axis)).filter(|slice| slice.sum() > 0.0).count() as f64;
    let lengths: Vec<f64> = (0..variances.ndim()).map(varying).collect();
    let entries: f64 = lengths.iter().product();
    typical * lengths.iter().map(|rows| rows.sqrt() + (entries / rows).sqrt()).sum::<f64>()
        / lengths.len() as f64
}
