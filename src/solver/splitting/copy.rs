//! One term's copy of the unknowns, with its multiplier and its own step size.

use ndarray::{Array, Dimension, Zip};

use crate::linalg::vector::norm;

/// Over-relaxation. Two is the limit of convergence.
pub const RELAXATION: f64 = 1.9;

pub struct Copy<D: Dimension> {
    /// The weight of this copy's disagreement with the consensus; its step is the inverse.
    pub rho: f64,
    /// The multiplier over `rho`.
    pub offset: Array<f64, D>,
    /// The proximal point less the consensus.
    pub error: Array<f64, D>,
    /// The point and the subgradient when `rho` was last reviewed.
    reviewed: Option<[Array<f64, D>; 2]>,
}

impl<D: Dimension> Copy<D> {
    pub fn new(rho: f64, multiplier: Array<f64, D>) -> Self {
        Self {
            rho,
            error: Array::zeros(multiplier.raw_dim()),
            offset: multiplier / rho,
            reviewed: None,
        }
    }

    pub fn multiplier(&self) -> Array<f64, D> {
        &self.offset * self.rho
    }

    /// The term's subgradient at its proximal point.
    pub fn subgradient(&self) -> Array<f64, D> {
        (&self.offset - &self.error) * self.rho
    }

    /// Updates the multiplier, given the `change` that the projection asks of the consensus.
    pub fn follow(&mut self, change: &Array<f64, D>) {
        Zip::from(&mut self.offset).and(change).and(&self.error).for_each(
            |offset, change, error| {
                *offset += RELAXATION * (change - error);
            },
        );
    }

    /// How far the subgradient has moved since the last review, over how far the point has:
    /// the `rho` that would balance them. `metric` scales each entry.
    pub fn balanced_rho(
        &mut self,
        consensus: &Array<f64, D>,
        metric: impl Fn(Array<f64, D>) -> Array<f64, D>,
    ) -> Option<f64> {
        let now = [metric(consensus + &self.error), metric(self.subgradient())];
        let moved = self.reviewed.as_ref().map(|then| [0, 1].map(|k| norm(&(&now[k] - &then[k]))));
        self.reviewed = Some(now);
        moved.map(|[point, subgradient]| subgradient / point).filter(|ratio| !ratio.is_nan())
    }

    pub fn set_rho(&mut self, rho: f64) {
        self.offset *= self.rho / rho;
        self.rho = rho;
    }
}
