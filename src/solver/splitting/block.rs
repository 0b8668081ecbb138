//! One block of the ADMM: a term's own copy of the unknowns, its multiplier and its step size.

use ndarray::{Array, Dimension, Zip};

use crate::linalg::row_major;
use crate::linalg::vector::norm;

/// Over-relaxation. Two is the limit of convergence.
pub const RELAXATION: f64 = 1.9;

pub struct Block<D: Dimension> {
    /// The weight of this block's disagreement with the consensus; its step is the inverse.
    pub rho: f64,
    /// The multiplier over `rho`.
    pub scaled_dual: Array<f64, D>,
    /// The primal residual: the proximal point less the consensus.
    pub residual: Array<f64, D>,
    /// The point and the subgradient when `rho` was last reviewed.
    reviewed: Option<[Array<f64, D>; 2]>,
}

impl<D: Dimension> Block<D> {
    pub fn new(rho: f64, multiplier: Array<f64, D>) -> Self {
        Self {
            rho,
            residual: Array::zeros(multiplier.raw_dim()),
            scaled_dual: row_major(multiplier) / rho,
            reviewed: None,
        }
    }

    pub fn multiplier(&self) -> Array<f64, D> {
        &self.scaled_dual * self.rho
    }

    /// The term's subgradient at its proximal point.
    pub fn subgradient(&self) -> Array<f64, D> {
        (&self.scaled_dual - &self.residual) * self.rho
    }

    /// Updates the multiplier, given the `change` that the projection asks of the consensus.
    pub fn update_dual(&mut self, change: &Array<f64, D>) {
        Zip::from(&mut self.scaled_dual).and(change).and(&self.residual).for_each(
            |scaled_dual, change, residual| {
                *scaled_dual += RELAXATION * (change - residual);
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
        let now = [metric(consensus + &self.residual), metric(self.subgradient())];
        let moved = self.reviewed.as_ref().map(|then| [0, 1].map(|k| norm(&(&now[k] - &then[k]))));
        self.reviewed = Some(now);
        moved.map(|[point, subgradient]| subgradient / point).filter(|ratio| !ratio.is_nan())
    }

    pub fn set_rho(&mut self, rho: f64) {
        self.scaled_dual *= self.rho / rho;
        self.rho = rho;
    }
}
