//! Second stages. A convex fit is biased by its own penalties; each of these fits again with a
//! penalty that is light where a first fit found signal, and heavy elsewhere.

use ndarray::{Array1, Array2, ArrayD, Axis, IxDyn};
use serde::{Deserialize, Serialize};

use crate::linalg::tensor::unfold;
use crate::linalg::vector::{max_abs, norm, scale_rows};
use crate::linalg::{self};
use crate::objective::penalty::Sparsity;
use crate::runtime::error::Result;

/// An entry that the first fit left at zero costs this many times a typical one.
const HEAVIEST_WEIGHT: f64 = 100.0;

/// What a main effect costs beside an interaction, where it is favoured.
const MAIN_EFFECT_WEIGHT: f64 = 0.2;

/// The shares of its strength at which a concave penalty is fitted in turn. The light rounds free
/// true entries that the first fit had shrunk, and the heavy ones then drop the false ones.
const CONCAVE_ROUNDS: [f64; 4] = [0.5, 0.7, 1.0, 1.0];

/// What a second stage takes from the first.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Refinement {
    /// Keeps the slices whose norm is above `cutoff` times the largest, and fits a nuclear norm
    /// that is light along the first fit's singular vectors.
    Subspace {
        /// Between zero and one.
        cutoff: f64,
    },
    /// A ridge that is light along the first fit's singular vectors and large slices.
    Shrinkage,
    /// The adaptive lasso at the first stage's penalties.
    Adaptive,
    /// The adaptive lasso at a strength of its own.
    Reweighted,
    /// For the quadratic model, a lasso that is light on the main effects.
    MainEffects,
    /// The minimax concave penalty (Zhang, 2010), as a lasso that is reweighted a few times.
    Concave {
        /// The size from which an entry goes unpenalised, at unit strength.
        knee: f64,
    },
}

impl Refinement {
    /// Whether the stage fits other coordinates, and not just other weights.
    pub(super) fn reframes(self) -> bool {
        matches!(self, Self::Subspace { .. } | Self::Shrinkage)
    }

    /// The shares of its strength at which the stage is fitted, each with the last as its pilot.
    pub(super) fn rounds(self) -> &'static [f64] {
        if let Self::Concave { .. } = self { &CONCAVE_ROUNDS } else { &[1.0] }
    }
}

/// The slopes of the minimax concave penalty at a first fit, over its slope at zero (Zou and Li,
/// 2008). None is quite zero, so that the fit stays a lasso.
pub fn concave_sparsity(first: &ArrayD<f64>, knee: f64, sparsity: &Sparsity) -> Sparsity {
    reweighted(
        first.mapv(|entry| (1.0 - entry.abs() / knee).max(HEAVIEST_WEIGHT.recip())),
        sparsity,
    )
}

/// Lasso weights inversely proportional to a first fit's entries (Zou, 2006), and one for an entry
/// of typical size, so that they do not depend on the units of `y`.
pub fn adaptive_sparsity(first: &ArrayD<f64>, sparsity: &Sparsity) -> Sparsity {
    let sizes = first.abs();
    let typical = sizes.pow2().sum() / sizes.sum();
    reweighted(sizes.mapv(|size| (typical / size).min(HEAVIEST_WEIGHT)), sparsity)
}

/// Lasso weights that favour the first row and column of a matrix of this shape.
pub fn main_effect_sparsity(shape: &[usize], sparsity: &Sparsity) -> Sparsity {
    let weight = |index: IxDyn| if index[0].min(index[1]) == 0 { MAIN_EFFECT_WEIGHT } else { 1.0 };
    reweighted(ArrayD::from_shape_fn(shape, weight), sparsity)
}

fn reweighted(weights: ArrayD<f64>, sparsity: &Sparsity) -> Sparsity {
    Sparsity {
        weights: Some(sparsity.weights.iter().fold(weights, |weights, given| weights * given)),
        ..*sparsity
    }
}

/// For each mode a matrix `L`, so that the second stage fits `B = C ×₁ L₁ … ×ₘ Lₘ` with an ordinary
/// penalty on `C`. `None` if the first fit is zero. Slice 0 is always kept if `keep_constant`.
pub fn factors(
    first: &ArrayD<f64>,
    refinement: Refinement,
    keep_constant: bool,
) -> Result<Option<Vec<Array2<f64>>>> {
    let largest = max_abs(first);
    if largest == 0.0 {
        return Ok(None);
    }
    let first = first / largest;
    let factor = |mode| {
        let unfolded = unfold(first.view(), mode)?;
        let norms = unfolded.pow2().sum_axis(Axis(1)).sqrt();
        let cutoff = if let Refinement::Subspace { cutoff } = refinement { cutoff } else { 1e-3 }
            * max_abs(&norms);
        let kept: Vec<usize> =
            (0..norms.len()).filter(|&i| norms[i] > cutoff || (i == 0 && keep_constant)).collect();

        // The modes' profiles multiply, so each takes an equal root of the singular values.
        let svd = linalg::svd(unfolded.select(Axis(0), &kept).view())?;
        let sizes = (&svd.values / svd.values[0]).powf(1.0 / first.ndim() as f64);
        let mut profile = linalg::gram(scale_rows(&svd.left, &sizes).t());
        match refinement {
            Refinement::Subspace { .. } => profile.diag_mut().mapv_inplace(|entry| entry + 0.01),
            _ => profile.diag_mut().mapv_inplace(|entry| 1.3 * entry + 1e-4),
        }
        let (squares, vectors) = linalg::eigh(profile)?;
        Ok(spread_rows(scale_rows(&vectors, &squares.sqrt()).reversed_axes(), &kept, &norms))
    };
    (0..first.ndim()).map(factor).collect::<Result<_>>().map(Some)
}

/// The shape of `first` without its slices below `cutoff` times the largest.
pub fn kept_shape(first: &ArrayD<f64>, cutoff: f64) -> Vec<usize> {
    let kept = |mode| {
        let norms: Array1<f64> = first.axis_iter(Axis(mode)).map(|slice| norm(&slice)).collect();
        norms.iter().filter(|&&norm| norm > cutoff * max_abs(&norms)).count()
    };
    (0..first.ndim()).map(kept).collect()
}

/// Puts `rows` at the `kept` positions among zeros, one for each of `all`.
fn spread_rows(rows: Array2<f64>, kept: &[usize], all: &Array1<f64>) -> Array2<f64> {
    let mut spread = Array2::zeros((all.len(), rows.ncols()));
    kept.iter().zip(rows.rows()).for_each(|(&i, row)| spread.row_mut(i).assign(&row));
    spread
}
