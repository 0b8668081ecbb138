//! The penalty: an entrywise term plus any number of matrix norms. It knows no solver.

pub mod entrywise;
pub mod matrix;
pub mod spectral;

use ndarray::{Array1, Array2, ArrayD, Axis, Ix2, Zip};
use serde::{Deserialize, Serialize};

use self::entrywise::Entrywise;
use self::matrix::{MatrixNorm, Shrunk};
use crate::data::layout::Layout;
use crate::runtime::error::Result;

/// When the lasso and the matrix norms share an excess, the best split overshoots by about this
/// share of what a split in proportion would.
const SHARED: f64 = 0.6;
/// If the lasso alone would overshoot this many times more than the norms, sharing gains too little
/// to pay for a second eigendecomposition.
const LOPSIDED: f64 = 10.0;

/// The strength of each penalty.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize)]
pub struct Alphas {
    /// Multiplies the nuclear norm; for order three and up, the mean of the unfoldings' norms.
    pub nuclear: f64,
    /// Multiplies the sum of absolute entries.
    pub l1: f64,
    /// Multiplies half the sum of squared entries.
    pub l2: f64,
}

/// What `alpha_l1` multiplies.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Sparsity {
    /// A weight for each entry. `None` is one everywhere.
    pub weights: Option<ArrayD<f64>>,
    /// For the quadratic model: an interaction enters only with both its main effects.
    pub hierarchical: bool,
}

#[derive(Debug, Clone)]
pub struct Penalty {
    pub entrywise: Entrywise,
    pub norms: Vec<MatrixNorm>,
}

/// A coefficient with the structure that proximal steps gave it.
pub struct Structured {
    pub coef: Array1<f64>,
    /// The largest rank among the nuclear terms, if there are any.
    pub rank: Option<usize>,
}

impl Penalty {
    pub fn new(layout: &Layout, alphas: Alphas, sparsity: &Sparsity) -> Result<Self> {
        let mut weights = sparsity.weights.clone().unwrap_or_else(|| ArrayD::ones(layout.shape()));
        let mut norms = Vec::new();
        if alphas.nuclear > 0.0 {
            // A matrix's two unfoldings have the same norm.
            let modes = if weights.ndim() > 2 { weights.ndim() } else { 1 };
            for mode in 0..modes {
                norms.push(MatrixNorm::nuclear(layout, mode, alphas.nuclear / modes as f64)?);
            }
        }
        if sparsity.hierarchical && alphas.l1 > 0.0 {
            norms.push(MatrixNorm::hierarchy(layout, alphas.l1)?);
            // A lasso on the main effects could remove one while its interactions stay.
            let mut matrix =
                weights.view_mut().into_dimensionality::<Ix2>().expect("a quadratic model");
            (0..2).for_each(|axis| matrix.index_axis_mut(Axis(axis), 0).fill(0.0));
        }
        let l1 = layout.pack(weights.view()) * alphas.l1;
        Ok(Self { entrywise: Entrywise { l1, ridge: alphas.l2 }, norms })
    }

    /// A lasso with these weights on the coordinates, and nothing else.
    pub fn lasso(l1: Array1<f64>) -> Self {
        Self { entrywise: Entrywise { l1, ridge: 0.0 }, norms: Vec::new() }
    }

    /// Whether the lasso is all there is.
    pub fn is_polyhedral(&self) -> bool {
        self.norms.is_empty() && self.entrywise.ridge == 0.0
    }

    /// The coordinates that no term touches.
    pub fn free_coordinates(&self) -> Vec<usize> {
        let l1 = &self.entrywise.l1;
        (0..l1.len()).filter(|&j| self.is_polyhedral() && l1[j] == 0.0).collect()
    }

    pub fn value(&self, coef: &Array1<f64>) -> Result<f64> {
        self.norms
            .iter()
            .try_fold(self.entrywise.value(coef), |sum, norm| Ok(sum + norm.value(coef)?))
    }

    /// One coefficient from each term's own copy: exact zeros where there is a lasso, and otherwise
    /// the exact rank.
    pub fn merge(&self, sparse: &Array1<f64>, shrunk: &[Shrunk]) -> Structured {
        let lasso = self.entrywise.l1.iter().any(|&weight| weight > 0.0);
        let mut coef = match (self.norms.as_slice(), shrunk) {
            ([norm, ..], [copy, ..]) if !lasso => norm.lower(&copy.matrix),
            _ => sparse.clone(),
        };
        for (norm, copy) in self.norms.iter().zip(shrunk) {
            norm.drop_empty_groups(&copy.matrix, &mut coef);
        }
        Structured { coef, rank: shrunk.iter().filter_map(|copy| copy.rank).max() }
    }

    /// What is left of `gradient` after each matrix norm has taken its multiplier.
    pub fn remainder(&self, gradient: &Array1<f64>, multipliers: &[Array2<f64>]) -> Array1<f64> {
        self.norms
            .iter()
            .zip(multipliers)
            .fold(gradient.clone(), |rest, (norm, taken)| rest - norm.lower(taken))
    }

    /// An upper bound on the dual norm of `gradient`, the ridge aside: dividing by it gives a
    /// subgradient at zero. `multipliers` guess the matrix norms' shares, and only affect
    /// tightness.
    pub fn dual_norm(&self, gradient: &Array1<f64>, multipliers: &[Array2<f64>]) -> Result<f64> {
        if self.norms.is_empty() {
            return Ok(self.entrywise.dual_norm(gradient));
        }
        let remainder = self.remainder(gradient, multipliers);
        let total: f64 = self.norms.iter().map(|norm| norm.alpha).sum();
        // The lasso takes up to `stretch` times its share, and the matrix norms take the rest.
        let bound = |stretch: f64| -> Result<f64> {
            let excess = self.entrywise.excess(&(&remainder / stretch)) * stretch;
            self.norms.iter().zip(multipliers).try_fold(stretch, |largest, (norm, multiplier)| {
                let share = norm.lift(&excess) * (norm.alpha / total) + multiplier;
                Ok(largest.max(norm.dual_norm(&share)?))
            })
        };
        // Either side alone would overshoot by this much. Sharing the excess does better than both.
        let by_norms = bound(1.0)? - 1.0;
        let ratios = Zip::from(&remainder).and(&self.entrywise.l1);
        let by_lasso = ratios.fold(0.0, |most: f64, g, &l1| {
            most.max(if l1 > 0.0 { g.abs() / l1 - 1.0 } else { 0.0 })
        });
        if by_lasso == 0.0 || by_lasso >= LOPSIDED * by_norms {
            return Ok(1.0 + by_norms);
        }
        Ok(bound(1.0 + SHARED / (by_lasso.recip() + by_norms.recip()))?.min(1.0 + by_norms))
    }

    /// An upper bound on the convex conjugate at `gradient`, which is finite when there is a ridge.
    pub fn conjugate(&self, gradient: &Array1<f64>, multipliers: &[Array2<f64>]) -> Result<f64> {
        let feasible =
            self.norms.iter().zip(multipliers).map(|(norm, m)| Ok(m / norm.dual_norm(m)?.max(1.0)));
        let excess = self
            .entrywise
            .excess(&self.remainder(gradient, &feasible.collect::<Result<Vec<_>>>()?));
        Ok(excess.dot(&excess) / (2.0 * self.entrywise.ridge))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::{self, tensor::unfold};
    use crate::objective::testing::normal;

    fn tensor_penalty(l2: f64) -> Result<(Layout, Penalty)> {
        let (layout, alphas) = (Layout::Full(vec![2, 3, 4]), Alphas { nuclear: 0.6, l1: 0.2, l2 });
        Ok((layout.clone(), Penalty::new(&layout, alphas, &Sparsity::default())?))
    }

    #[test]
    fn a_tensor_pays_for_the_mean_of_its_unfoldings() -> Result<()> {
        let ((layout, penalty), coef) = (tensor_penalty(0.5)?, normal(24, 0));
        let mut expected = 0.2 * coef.abs().sum() + 0.25 * coef.dot(&coef);
        for mode in 0..3 {
            let unfolding = unfold(layout.unpack(&coef).view(), mode)?;
            expected += 0.2 * linalg::singular_values(unfolding.view())?.sum();
        }
        assert!((penalty.value(&coef)? - expected).abs() < 1e-12);
        Ok(())
    }

    #[test]
    fn a_symmetric_coefficient_pays_for_both_triangles() -> Result<()> {
        let (layout, coef) = (Layout::Symmetric(4), normal(10, 0));
        let lasso =
            Penalty::new(&layout, Alphas { l1: 1.0, ..Alphas::default() }, &Sparsity::default())?;
        assert!((lasso.value(&coef)? - layout.unpack(&coef).abs().sum()).abs() < 1e-13);
        Ok(())
    }

    /// Hölder's and Fenchel's inequalities, along the gradient itself, where they are nearly tight.
    #[test]
    fn the_dual_bounds_hold_whatever_the_multipliers() -> Result<()> {
        let (norm, with_ridge) = (tensor_penalty(0.0)?.1, tensor_penalty(0.5)?.1);
        for seed in 0..10 {
            let gradient = normal(24, seed);
            let guess =
                |term: &MatrixNorm| normal(term.entries.dim(), seed + 10) * (seed as f64 / 90.0);
            let guesses: Vec<_> = norm.norms.iter().map(guess).collect();
            let product = gradient.dot(&gradient);
            let bound = norm.dual_norm(&gradient, &guesses)? * norm.value(&gradient)?;
            assert!(product <= bound && bound < 3.0 * product, "{product} against {bound}");
            assert!(
                product
                    <= with_ridge.value(&gradient)? + with_ridge.conjugate(&gradient, &guesses)?
            );
        }
        Ok(())
    }
}
