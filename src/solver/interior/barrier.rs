//! What the interior-point method asks of each non-smooth term.

use ndarray::Array1;

use crate::objective::normal::Normal;
use crate::runtime::error::Result;

/// Lengths of a step, for the primal and for the dual variables.
#[derive(Debug, Clone, Copy)]
pub struct Lengths {
    pub primal: f64,
    pub dual: f64,
}

impl Lengths {
    pub fn min(self, other: Self) -> Self {
        Self { primal: self.primal.min(other.primal), dual: self.dual.min(other.dual) }
    }
}

/// The point on the central path that a Newton step aims for.
#[derive(Clone, Copy)]
pub struct Target {
    pub mu: f64,
    /// The share of the previous direction's curvature to allow for (Mehrotra's corrector).
    pub correction: f64,
}

/// A term `max ⟨g, v⟩` over `g` in a box or a spectral ball, where `v` is linear in the unknowns.
/// It splits `v` into two positive parts, each complementary to one slack of `g`.
pub trait Barrier {
    /// The number of complementary pairs.
    fn degree(&self) -> usize;
    /// Linearises the term, and adds its curvature to `hessian`.
    fn add_hessian(&mut self, hessian: &mut Normal) -> Result<()>;
    /// Its gradient in the unknowns after a Newton step to `target` that left them unchanged.
    fn gradient(&mut self, target: Target) -> Array1<f64>;
    /// Completes that step for a `change` in the unknowns, and says how far it can go.
    fn respond(&mut self, change: &Array1<f64>) -> Result<Lengths>;
    /// The sum of the complementary products after a step of these lengths.
    fn complementarity(&self, lengths: Lengths) -> f64;
    fn advance(&mut self, lengths: Lengths);
}

/// The slacks `(high − g, g − low)` on the central path, for a value `v` and an interval this wide.
/// They satisfy `mu / (high − g) − mu / (g − low) = v`.
pub fn centred_slacks(v: f64, width: f64, mu: f64) -> (f64, f64) {
    let ratio = v.abs() * width / (2.0 * mu);
    let near = width / (1.0 + ratio + ratio.hypot(1.0));
    if v >= 0.0 { (near, width - near) } else { (width - near, near) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn centred_slacks_lie_on_the_central_path() {
        for v in [-1e9, -2.0, 0.0, 1e-3, 40.0] {
            let (upper, lower) = centred_slacks(v, 3.0, 0.1);
            assert!((upper + lower - 3.0).abs() < 1e-15);
            assert!((0.1 / upper - 0.1 / lower - v).abs() <= 1e-12 * v.abs());
        }
    }
}
