//! Covariances and signal matrices. Along a long mode they have few terms, and are never formed.

use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use crate::linalg::vector::{max_abs, norm, scale_rows};
use crate::linalg::{self, Cholesky, multiply};
use crate::runtime::error::Result;

/// Relative to the largest, an eigenvalue below this is zero.
pub const NEGLIGIBLE: f64 = 1e-10;

/// A matrix `A Aᵀ`, up to a positive multiple.
#[derive(Clone)]
pub enum Gram {
    Full(Array2<f64>),
    /// `A` itself, which has fewer columns than rows.
    Root(Array2<f64>),
}

/// Scaled to a largest entry of one, so that no product of such matrices overflows.
pub fn normalised(matrix: Array2<f64>) -> Array2<f64> {
    let largest = max_abs(&matrix).max(f64::MIN_POSITIVE);
    matrix * largest.recip()
}

impl Gram {
    pub fn of(root: Array2<f64>) -> Self {
        let root = normalised(root);
        if root.ncols() < root.nrows() {
            Self::Root(root)
        } else {
            Self::Full(linalg::gram(root.view()))
        }
    }

    /// `rows · A Aᵀ`.
    pub fn after(&self, rows: &Array2<f64>) -> Array2<f64> {
        match self {
            Self::Full(matrix) => multiply(rows, matrix),
            Self::Root(root) => multiply(&multiply(rows, root), &root.t()),
        }
    }

    /// `Q A Aᵀ Qᵀ`, with `Q = I − removedᵀ · dual`.
    pub fn deflated(&self, removed: &Array2<f64>, dual: &Array2<f64>) -> Self {
        let deflate = |matrix: ArrayView2<f64>| {
            let mut result = matrix.to_owned();
            linalg::add_product(&mut result, -1.0, &removed.t(), &multiply(dual, &matrix));
            result
        };
        match self {
            Self::Full(matrix) => Self::Full(deflate(deflate(matrix.view()).t()).reversed_axes()),
            Self::Root(root) => Self::Root(deflate(root.view())),
        }
    }

    /// Descending. Those of a root that must be zero are left out.
    pub fn eigenvalues(&self) -> Result<Array1<f64>> {
        let matrix = match self {
            Self::Full(matrix) => matrix.clone(),
            Self::Root(root) => linalg::gram(root.t()),
        };
        Ok(linalg::eigenvalues(matrix)?.slice_move(s![..;-1]))
    }

    /// As rows. Those beyond a root's rank are arbitrary, and may be zero.
    pub fn leading_eigenvectors(&self, count: usize) -> Result<Array2<f64>> {
        let root = match self {
            Self::Full(matrix) => return linalg::leading_eigenvectors(matrix.clone(), count),
            Self::Root(root) => root,
        };
        let right = linalg::leading_eigenvectors(linalg::gram(root.t()), count.min(root.ncols()))?;
        let mut left = Array2::zeros((count, root.nrows()));
        linalg::set_product(&mut left.slice_mut(s![..right.nrows(), ..]), &right, &root.t());
        let lengths = left.map_axis(Axis(1), |row| norm(&row).max(1e-150));
        Ok(scale_rows(&left, &lengths.recip()))
    }
}

/// An upper triangular `R` for which `RᵀR` is the pseudo-inverse of `covariance`.
pub fn whitener(covariance: &Array2<f64>) -> Result<Array2<f64>> {
    // With the indices reversed, the transposed inverse of a Cholesky factor is upper triangular.
    let reversed = covariance.slice(s![..;-1, ..;-1]).as_standard_layout().into_owned();
    if let Some(factor) = Cholesky::new(reversed) {
        let mut inverse = factor.into_upper();
        linalg::invert_upper(inverse.view_mut());
        // The product of the two traces bounds the condition number.
        if norm(&inverse).powi(2) * covariance.diag().sum() < NEGLIGIBLE.recip() {
            return Ok(inverse.slice(s![..;-1, ..;-1]).t().as_standard_layout().into_owned());
        }
    }
    let (values, vectors) = linalg::eigh(covariance.clone())?;
    let cutoff = NEGLIGIBLE * max_abs(&values);
    let roots = values.mapv(|value| if value > cutoff { value.powf(-0.5) } else { 0.0 });
    Ok(linalg::qr(scale_rows(&vectors, &roots))?.1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::objective::testing::normal;

    #[test]
    fn a_root_acts_as_the_matrix_that_it_stands_for() -> Result<()> {
        linalg::ready()?;
        let (root, removed, dual) = (normal((9, 3), 0), normal((2, 9), 1), normal((2, 9), 2));
        let [full, thin] = [Gram::Full(root.dot(&root.t())), Gram::Root(root)]
            .map(|gram| gram.deflated(&removed, &dual));
        assert!(max_abs(&(full.after(&dual) - thin.after(&dual))) < 1e-9);
        assert!(max_abs(&(&full.eigenvalues()?.slice(s![..3]) - thin.eigenvalues()?)) < 1e-9);
        let overlap = full.leading_eigenvectors(2)?.dot(&thin.leading_eigenvectors(2)?.t());
        assert!(max_abs(&(overlap.abs() - Array2::<f64>::eye(2))) < 1e-9);
        Ok(())
    }

    #[test]
    fn a_whitener_gives_the_pseudo_inverse_at_any_rank() -> Result<()> {
        linalg::ready()?;
        for rank in [4, 30] {
            let covariance = linalg::gram(normal((11, rank), 3).view());
            let upper = whitener(&covariance)?;
            assert!(upper.indexed_iter().all(|((i, j), &entry)| i <= j || entry == 0.0));
            let inverse = upper.t().dot(&upper);
            assert!(max_abs(&(covariance.dot(&inverse).dot(&covariance) - &covariance)) < 1e-9);
            assert!(max_abs(&(inverse.dot(&covariance).dot(&inverse) - &inverse)) < 1e-9);
        }
        Ok(())
    }
}
