//! Symmetric matrices as they are stored, and as they are meant.
//!
//! Connectomes often come as one triangle with zeros in the other, or with whatever Fisher's
//! transform left on the diagonal. A [`Reading`] is the linear map that mends each matrix as it is
//! read. Its adjoint turns the coefficient of the mended matrices into that of the stored ones.

use ndarray::{ArrayView2, ArrayViewMut2};
use serde::{Deserialize, Serialize};

/// The side of the diagonal that holds a matrix's values.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Triangle {
    Upper,
    Lower,
}

impl Triangle {
    /// The only side of a square matrix that is not all zeros, if there is just one.
    pub fn filled_in(matrix: ArrayView2<f64>) -> Option<Self> {
        let filled = |side: Self| side.pairs(matrix.nrows()).any(|(own, _)| matrix[own] != 0.0);
        match (filled(Self::Upper), filled(Self::Lower)) {
            (true, false) => Some(Self::Upper),
            (false, true) => Some(Self::Lower),
            _ => None,
        }
    }

    /// Each index on this side, with its mirror image.
    pub fn pairs(self, size: usize) -> impl Iterator<Item = ([usize; 2], [usize; 2])> {
        let upper = (0..size).flat_map(move |i| (i + 1..size).map(move |j| ([i, j], [j, i])));
        upper.map(move |(a, b)| if self == Self::Upper { (a, b) } else { (b, a) })
    }
}

/// What is done to each square matrix as it is read.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    /// The side that is copied onto the other.
    pub triangle: Option<Triangle>,
    /// What the diagonal is multiplied by. Zero leaves it out, even where it is not finite.
    pub diagonal: f64,
}

impl Reading {
    /// Leaves observations of any shape as they are.
    pub const AS_STORED: Self = Self { triangle: None, diagonal: 1.0 };
    pub const WITHOUT_DIAGONAL: Self = Self { triangle: None, diagonal: 0.0 };

    /// Mends one matrix.
    pub fn apply(self, mut matrix: ArrayViewMut2<f64>) {
        if let Some(side) = self.triangle {
            side.pairs(matrix.nrows()).for_each(|(own, mirror)| matrix[mirror] = matrix[own]);
        }
        self.scale_diagonal(matrix);
    }

    /// Changes `coef` so that it predicts from stored matrices what it did from mended ones.
    pub fn apply_adjoint(self, mut coef: ArrayViewMut2<f64>) {
        if let Some(side) = self.triangle {
            side.pairs(coef.nrows())
                .for_each(|(own, mirror)| coef[own] += std::mem::take(&mut coef[mirror]));
        }
        self.scale_diagonal(coef);
    }

    fn scale_diagonal(self, mut matrix: ArrayViewMut2<f64>) {
        let factor = self.diagonal;
        matrix.diag_mut().mapv_inplace(|entry| if factor == 0.0 { 0.0 } else { factor * entry });
    }
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;

    #[test]
    fn the_adjoint_keeps_every_inner_product() {
        let coef = array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0], [7.0, 8.0, 9.0]];
        let upper = array![[8.0, 1.0, -2.0], [0.0, 4.0, 3.0], [0.0, 0.0, 16.0]];
        for stored in [upper.clone(), upper.reversed_axes()] {
            let reading = Reading { triangle: Triangle::filled_in(stored.view()), diagonal: 0.25 };
            let (mut mended, mut folded) = (stored.clone(), coef.clone());
            reading.apply(mended.view_mut());
            reading.apply_adjoint(folded.view_mut());
            assert_eq!(mended, array![[2.0, 1.0, -2.0], [1.0, 1.0, 3.0], [-2.0, 3.0, 4.0]]);
            assert_eq!((&mended * &coef).sum(), (&stored * &folded).sum());
        }
    }
}
