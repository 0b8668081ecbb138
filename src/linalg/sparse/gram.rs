//! `Aᵀ diag(w) A + diag(d)` for a sparse `A`, factorised by faer's sparse Cholesky. The pattern and
//! the ordering are found once, and serve any `w` and `d`.

use std::sync::Arc;

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::LltRegularization;
use faer::sparse::linalg::cholesky::{
    LltRef, SymbolicCholesky, SymmetricOrdering, factorize_symbolic_cholesky,
};
use faer::sparse::{SparseColMatRef, SymbolicSparseColMat};
use faer::{Conj, MatMut, Par, Side};
use ndarray::{Array1, Array2, ArrayRef1, Axis};

use super::Sparse;
use crate::linalg::vector::{flat, flat_mut};
use crate::runtime::error::{Error, Result, reserve};

/// A pivot that is replaced by this leaves its unknown at zero, and the others as if it were absent.
const INFINITE_PIVOT: f64 = 1e100;
const ADVICE: &str = "use fewer columns, or add a lasso";

pub struct Gram {
    pub matrix: Sparse,
    transposed: Sparse,
    /// The upper triangle, with the diagonal last in each column.
    pattern: SymbolicSparseColMat<usize>,
    symbolic: Arc<SymbolicCholesky<usize>>,
}

/// The factor of the matrix after it was scaled to a unit diagonal.
pub struct Factor {
    symbolic: Arc<SymbolicCholesky<usize>>,
    values: Vec<f64>,
    scales: Array1<f64>,
}

impl Gram {
    pub fn new(matrix: Sparse) -> Result<Self> {
        let (size, transposed) = (matrix.ncols(), matrix.transposed());
        let pairs: f64 = matrix.rows().map(|row| (row.len() as f64).powi(2)).sum();
        reserve(3.0 * pairs.min((size as f64).powi(2)), "a sparse Gram matrix", ADVICE)?;
        let (mut starts, mut above, mut last_seen) = (vec![0], Vec::new(), vec![usize::MAX; size]);
        for (j, column) in transposed.rows().enumerate() {
            for (k, _) in column.flat_map(|(i, _)| matrix.row(i).take_while(|entry| entry.0 < j)) {
                if std::mem::replace(&mut last_seen[k], j) != j {
                    above.push(k);
                }
            }
            above[starts[j]..].sort_unstable();
            above.push(j);
            starts.push(above.len());
        }
        let pattern = SymbolicSparseColMat::new_checked(size, size, starts, None, above);
        let ordering = SymmetricOrdering::Amd;
        let symbolic = factorize_symbolic_cholesky(
            pattern.as_ref(),
            Side::Upper,
            ordering,
            Default::default(),
        )
        .map_err(|error| Error::Numerical(format!("the sparse ordering failed: {error}")))?;
        reserve(2.5 * symbolic.len_val() as f64, "a sparse factorisation", ADVICE)?;
        Ok(Self { matrix, transposed, pattern, symbolic: symbolic.into() })
    }

    /// The numbers in a factor.
    pub fn factor_size(&self) -> usize {
        self.symbolic.len_val()
    }

    /// Adds `diagonal`, and then `share` of the diagonal itself. `None` if the result is not
    /// positive definite.
    pub fn factorise(
        &self,
        weights: &ArrayRef1<f64>,
        diagonal: &ArrayRef1<f64>,
        share: f64,
    ) -> Option<Factor> {
        self.factor(weights, diagonal, share, LltRegularization::default())
    }

    /// Leaves out each column whose squared distance from those eliminated before it is below
    /// `dependent` of its squared length. Returns the factor, and those columns.
    pub fn factorise_independent(
        &self,
        weights: &ArrayRef1<f64>,
        dependent: f64,
    ) -> Option<(Factor, Vec<usize>)> {
        let size = self.matrix.ncols();
        let leave_out = LltRegularization {
            dynamic_regularization_delta: INFINITE_PIVOT,
            dynamic_regularization_epsilon: dependent,
        };
        let factor = self.factor(weights, &Array1::zeros(size), 0.0, leave_out)?;
        // faer does not say which pivots it replaced. But their unknowns vanish for any right-hand
        // side, and no others do for one that has no pattern.
        let irregular = Array1::from_shape_fn(size, |j| (j as f64 + 1.0).sin());
        let probe = factor.solve(irregular / &factor.scales) / &factor.scales;
        let left_out =
            (0..size).filter(|&j| probe[j].abs() < INFINITE_PIVOT.sqrt().recip()).collect();
        Some((factor, left_out))
    }

    fn factor(
        &self,
        weights: &ArrayRef1<f64>,
        diagonal: &ArrayRef1<f64>,
        share: f64,
        regularisation: LltRegularization<f64>,
    ) -> Option<Factor> {
        let (size, weights) = (self.matrix.ncols(), flat(weights));
        let (mut sums, mut scales) = (vec![0.0; size], Array1::zeros(size));
        let mut entries = Vec::with_capacity(self.pattern.row_idx().len());
        for (j, column) in self.transposed.rows().enumerate() {
            for (i, value) in column {
                let (factor, upper) =
                    (weights[i] * value, self.matrix.row(i).take_while(|entry| entry.0 <= j));
                upper.for_each(|(k, other)| sums[k] += factor * other);
            }
            let square = sums[j] + diagonal[j];
            sums[j] = square * (1.0 + share);
            scales[j] = if square > 0.0 { square.sqrt().recip() } else { 1.0 };
            let scaled = |k: usize| std::mem::take(&mut sums[k]) * scales[k] * scales[j];
            entries.extend(self.pattern.row_idx_of_col(j).map(scaled));
        }

        let symbolic = self.symbolic.clone();
        let mut values = vec![0.0; symbolic.len_val()];
        let mut work = MemBuffer::new(
            symbolic.factorize_numeric_llt_scratch::<f64>(Par::Seq, Default::default()),
        );
        let (upper, work) =
            (SparseColMatRef::new(self.pattern.as_ref(), &entries), MemStack::new(&mut work));
        symbolic
            .factorize_numeric_llt(
                &mut values,
                upper,
                Side::Upper,
                regularisation,
                Par::Seq,
                work,
                Default::default(),
            )
            .ok()?;
        Some(Factor { symbolic, values, scales })
    }
}

impl Factor {
    pub fn solve(&self, b: Array1<f64>) -> Array1<f64> {
        self.solve_columns(b.insert_axis(Axis(1))).remove_axis(Axis(1))
    }

    /// Solves for each column of `b`.
    pub fn solve_columns(&self, b: Array2<f64>) -> Array2<f64> {
        let (size, count) = b.dim();
        // faer wants each right-hand side to be contiguous.
        let mut sides = crate::linalg::row_major(b.reversed_axes()) * &self.scales;
        let mut work = MemBuffer::new(self.symbolic.solve_in_place_scratch::<f64>(count, Par::Seq));
        let columns = MatMut::from_column_major_slice_mut(flat_mut(&mut sides), size, count);
        let factor = LltRef::new(&self.symbolic, &self.values);
        factor.solve_in_place_with_conj(Conj::No, columns, Par::Seq, MemStack::new(&mut work));
        (sides * &self.scales).reversed_axes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::objective::testing::{assert_close, dummies, mostly_zero, normal, weights};

    #[test]
    fn it_inverts_the_dense_gram_matrix() -> Result<()> {
        // The wider one fills in, and is factorised in supernodes.
        for columns in [12, 150] {
            let (a, weights, diagonal) =
                (mostly_zero((60, columns), 0), weights(60), normal(columns, 1).abs());
            let (dense, x) = (
                (&a.t() * &weights).dot(&a) + Array2::from_diag(&diagonal),
                normal((columns, 3), 2),
            );
            let factor =
                Gram::new(Sparse::from_dense(a.view()))?.factorise(&weights, &diagonal, 0.0);
            assert_close(&factor.unwrap().solve_columns(dense.dot(&x)), &x, 1e-10);
        }
        Ok(())
    }

    #[test]
    fn crossed_and_nested_factors_lose_as_many_columns_as_are_dependent() -> Result<()> {
        let [rows, crossed, nested] = [20, 7, 4].map(|levels| dummies(280, levels));
        // Each of the last factor's four levels is a union of the first one's.
        for (second, dependent) in [(crossed, 1), (nested, 4)] {
            let gram = Gram::new(rows.beside(&second))?;
            assert_eq!(
                gram.factorise_independent(&weights(280), 1e-10).unwrap().1.len(),
                dependent
            );
        }
        Ok(())
    }
}
