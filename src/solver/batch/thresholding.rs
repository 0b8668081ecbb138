//! Singular value thresholding in single precision, with few decompositions.
//!
//! The thresholded `V` is `f(V Vᵀ) V`, where `f(c) = max(0, 1 − t / √c)`. In the eigenvectors of an
//! earlier iterate `V Vᵀ` is nearly diagonal, and `f` of it is known to first order in the rest
//! (Daleckii and Krein's formula). That costs four products, and a decomposition about thirty.

use ndarray::{Array2, Axis, Zip};
use serde::{Deserialize, Serialize};

use crate::linalg::{self, Real, multiply};
use crate::runtime::error::Result;

/// The eigenvectors are renewed once a row's squared correlations with the others sum, on average,
/// to this many times the fit's tolerance. From 100 on, the error slows the splitting by more than
/// the decompositions would.
const CORRELATION_PER_TOLERANCE: f32 = 40.0;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Thresholding {
    /// The last eigenvectors, as rows.
    vectors: Array2<f32>,
}

impl Thresholding {
    /// Moves the singular values of `v`, which has no more rows than columns, towards zero by `t`.
    pub fn apply(&mut self, v: &Array2<f32>, t: f32, tolerance: f32) -> Result<Array2<f32>> {
        let (size, floor) = (v.nrows(), (t * t).max(f32::MIN_POSITIVE));
        if self.vectors.nrows() != size {
            self.vectors = Array2::eye(size);
        }
        let mut rotated = multiply(&self.vectors, v);
        let gram = multiply(&rotated, &rotated.t());
        let inverses = gram.diag().mapv(|square| square.max(floor).recip());
        let correlations: f32 = (gram.outer_iter().enumerate())
            .map(|(i, row)| {
                let sum = Zip::from(&row)
                    .and(&inverses)
                    .fold(0.0, |sum, c, inverse| sum + c * inverse * c);
                (sum - row[i] * inverses[i] * row[i]) * inverses[i]
            })
            .sum();
        let varying = gram.diag().iter().filter(|&&square| square > 0.0).count();
        if correlations > CORRELATION_PER_TOLERANCE * tolerance * varying as f32 {
            let (squares, turn) = linalg::eigh(gram.mapv(f64::from))?;
            let turn = turn.mapv(f32::of);
            (self.vectors, rotated) = (multiply(&turn, &self.vectors), multiply(&turn, &rotated));
            let kept = squares.mapv(|square| 1.0 - t / (square as f32).max(floor).sqrt());
            rotated *= &kept.insert_axis(Axis(1));
            return Ok(multiply(&self.vectors.t(), &rotated));
        }
        Ok(multiply(&multiply(&self.vectors.t(), &first_order(gram, t, floor)), &rotated))
    }
}

/// `f(gram)`: `f` of its diagonal, and its other entries times the divided differences of `f`.
#[multiversion::multiversion(targets("x86_64+avx512f", "x86_64+avx2+fma"))]
fn first_order(mut gram: Array2<f32>, t: f32, floor: f32) -> Array2<f32> {
    let squares = gram.diag().to_vec();
    let kept: Vec<f32> = squares.iter().map(|square| 1.0 - t / square.max(floor).sqrt()).collect();
    for (i, row) in linalg::vector::flat_mut(&mut gram).chunks_mut(squares.len()).enumerate() {
        let (own, own_kept) = (squares[i], kept[i]);
        let slope = if own > floor { (1.0 - own_kept) / (2.0 * own) } else { 0.0 };
        for ((entry, square), kept) in row.iter_mut().zip(&squares).zip(&kept) {
            let run = square - own;
            *entry *= if run.abs() > 1e-3 * own { (kept - own_kept) / run } else { slope };
        }
        row[i] = own_kept;
    }
    gram
}
