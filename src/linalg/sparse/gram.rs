//! `Aᵀ diag(w) A + diag(d)` for a sparse `A`, factorised by faer as `L D Lᵀ`. The pattern and the
//! order of elimination are found once, and serve any `w` and `d`.
//!
//! faer's dense `L Lᵀ` would not do: it leaves a replaced pivot out of the factor's diagonal.

use std::ops::Range;
use std::sync::Arc;

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::ldlt::factor::LdltRegularization;
use faer::sparse::linalg::cholesky::{
    LdltRef, SymbolicCholesky, SymmetricOrdering, factorize_symbolic_cholesky,
};
use faer::sparse::{SparseColMatRef, SymbolicSparseColMat, SymbolicSparseColMatRef};
use faer::{Conj, MatMut, Par, Side};
use ndarray::{Array1, Array2, ArrayRef1, Axis};

use super::Sparse;
use super::bordered::{Bordered, longest_diagonal_block};
use crate::linalg::vector::{flat, flat_mut};
use crate::runtime::error::{Error, Result, reserve};

/// A pivot that is replaced by this leaves its unknown at zero, and the others as if it were absent.
const VAST_PIVOT: f64 = 1e100;
/// A dense Schur complement may hold this many times the numbers of a sparse factor, and still be the
/// faster. Set on `benches/fixed_effects.py`.
const DENSE_ALLOWANCE: usize = 2;
const ADVICE: &str = "use fewer columns, or add a lasso";

pub struct Gram {
    pub matrix: Sparse,
    transposed: Sparse,
    /// The upper triangle, with the diagonal last in each column.
    pattern: SymbolicSparseColMat<usize>,
    elimination: Elimination,
}

enum Elimination {
    /// These uncoupled unknowns first, and then the others as a dense matrix.
    Bordered(Range<usize>),
    /// By approximate minimum degree.
    Sparse(Arc<SymbolicCholesky<usize>>),
}

/// The factor of the matrix after it was scaled to a unit diagonal.
pub struct Factor {
    numeric: Numeric,
    scales: Array1<f64>,
}

enum Numeric {
    Bordered(Box<Bordered>),
    Sparse(Arc<SymbolicCholesky<usize>>, Vec<f64>),
}

fn minimum_degree(upper: SymbolicSparseColMatRef<usize>) -> Result<SymbolicCholesky<usize>> {
    factorize_symbolic_cholesky(upper, Side::Upper, SymmetricOrdering::Amd, Default::default())
        .map_err(|error| Error::Numerical(format!("the sparse ordering failed: {error}")))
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
        let symbolic = minimum_degree(pattern.as_ref())?;
        let block = longest_diagonal_block(pattern.as_ref());
        let elimination = if (size - block.len()).pow(2) <= DENSE_ALLOWANCE * symbolic.len_val() {
            Elimination::Bordered(block)
        } else {
            Elimination::Sparse(symbolic.into())
        };
        let gram = Self { matrix, transposed, pattern, elimination };
        reserve(2.5 * gram.factor_size() as f64, "a sparse factorisation", ADVICE)?;
        Ok(gram)
    }

    /// About how many numbers a factor holds.
    pub fn factor_size(&self) -> usize {
        match &self.elimination {
            Elimination::Bordered(block) => {
                self.pattern.row_idx().len() + (self.matrix.ncols() - block.len()).pow(2)
            }
            Elimination::Sparse(symbolic) => symbolic.len_val(),
        }
    }

    /// Adds `diagonal`, and then `share` of the diagonal itself. `None` if the result is not
    /// positive definite.
    pub fn factorise(
        &self,
        weights: &ArrayRef1<f64>,
        diagonal: &ArrayRef1<f64>,
        share: f64,
    ) -> Option<Factor> {
        // faer stops at an infinite pivot, but would go on past a negative one.
        self.factor(weights, diagonal, share, f64::MIN_POSITIVE, f64::INFINITY)
    }

    /// Leaves out each column whose squared distance from those eliminated before it is below
    /// `dependent` of its squared length. Returns the factor, and those columns.
    pub fn factorise_independent(
        &self,
        weights: &ArrayRef1<f64>,
        dependent: f64,
    ) -> Option<(Factor, Vec<usize>)> {
        let size = self.matrix.ncols();
        let factor = self.factor(weights, &Array1::zeros(size), 0.0, dependent, VAST_PIVOT)?;
        // faer does not say which pivots it replaced. But their unknowns vanish for any right-hand
        // side, and no others do for one that has no pattern.
        let irregular = Array1::from_shape_fn(size, |j| (j as f64 + 1.0).sin());
        let probe = factor.solve(irregular / &factor.scales) / &factor.scales;
        let left_out = (0..size).filter(|&j| probe[j].abs() < VAST_PIVOT.sqrt().recip()).collect();
        Some((factor, left_out))
    }

    /// A pivot that is not above `least_pivot` gets the `replacement`.
    fn factor(
        &self,
        weights: &ArrayRef1<f64>,
        diagonal: &ArrayRef1<f64>,
        share: f64,
        least_pivot: f64,
        replacement: f64,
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

        let upper = SparseColMatRef::new(self.pattern.as_ref(), &entries);
        let regularisation = LdltRegularization {
            dynamic_regularization_signs: Some(&vec![1; size]),
            dynamic_regularization_delta: replacement,
            dynamic_regularization_epsilon: least_pivot,
        };
        let numeric = match &self.elimination {
            Elimination::Bordered(block) => {
                Numeric::Bordered(Bordered::new(upper, block.clone(), regularisation)?.into())
            }
            Elimination::Sparse(symbolic) => {
                let mut values = vec![0.0; symbolic.len_val()];
                let mut work = MemBuffer::new(
                    symbolic.factorize_numeric_ldlt_scratch::<f64>(Par::Seq, Default::default()),
                );
                symbolic
                    .factorize_numeric_ldlt(
                        &mut values,
                        upper,
                        Side::Upper,
                        regularisation,
                        Par::Seq,
                        MemStack::new(&mut work),
                        Default::default(),
                    )
                    .ok()?;
                Numeric::Sparse(symbolic.clone(), values)
            }
        };
        Some(Factor { numeric, scales })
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
        match &self.numeric {
            Numeric::Bordered(factor) => factor.solve(flat_mut(&mut sides)),
            Numeric::Sparse(symbolic, values) => {
                let mut work =
                    MemBuffer::new(symbolic.solve_in_place_scratch::<f64>(count, Par::Seq));
                LdltRef::new(symbolic, values).solve_in_place_with_conj(
                    Conj::No,
                    MatMut::from_column_major_slice_mut(flat_mut(&mut sides), size, count),
                    Par::Seq,
                    MemStack::new(&mut work),
                );
            }
        }
        (sides * &self.scales).reversed_axes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::objective::testing::{assert_close, dummies, mostly_zero, normal, weights};

    /// Two factors of which each level meets only its neighbours, so that little fills in.
    fn chained(levels: usize) -> Sparse {
        let row = |i: usize| [(i / 4, 1.0), (levels + (i + 2) / 4, 1.0)];
        Sparse::from_rows(2 * levels + 1, (0..4 * levels).map(row))
    }

    /// The matrix's Gram under each elimination, whichever it would choose.
    fn either_elimination(matrix: &Sparse) -> Result<[Gram; 2]> {
        let [mut bordered, mut sparse] = [Gram::new(matrix.clone())?, Gram::new(matrix.clone())?];
        let pattern = bordered.pattern.as_ref();
        bordered.elimination = Elimination::Bordered(longest_diagonal_block(pattern));
        sparse.elimination = Elimination::Sparse(minimum_degree(pattern)?.into());
        Ok([bordered, sparse])
    }

    #[test]
    fn either_elimination_inverts_the_dense_gram_matrix() -> Result<()> {
        let random = Sparse::from_dense(mostly_zero((280, 150), 0).view());
        let [small, large, last] = [7, 20, 9].map(|levels| dummies(280, levels));
        let three = small.beside(&large).beside(&last);
        assert_eq!(longest_diagonal_block(Gram::new(three.clone())?.pattern.as_ref()), 7..27);
        for matrix in [three, large, chained(70), chained(70).beside(&random)] {
            let (a, size) = (matrix.to_dense(), matrix.ncols());
            let (weights, diagonal, x) =
                (weights(280), normal(size, 1).abs(), normal((size, 3), 2));
            let dense = (&a.t() * &weights).dot(&a) + Array2::from_diag(&diagonal);
            for gram in either_elimination(&matrix)? {
                let factor = gram.factorise(&weights, &diagonal, 0.0).unwrap();
                assert_close(&factor.solve_columns(dense.dot(&x)), &x, 1e-10);
                assert!(gram.factorise(&-&weights, &-&diagonal, 0.0).is_none());
            }
        }
        Ok(())
    }

    #[test]
    fn factors_that_barely_cross_keep_a_sparse_factor() -> Result<()> {
        let gram = Gram::new(chained(500))?;
        assert!(gram.factor_size() < 5000);
        assert_eq!(gram.factorise_independent(&weights(2000), 1e-10).unwrap().1.len(), 1);
        Ok(())
    }

    #[test]
    fn crossed_and_nested_factors_lose_as_many_columns_as_are_dependent() -> Result<()> {
        // Each level of a nested factor is a union of the first one's. The last case fills in, so
        // that it is factorised in dense blocks.
        for (levels, dependent) in [([20, 7, 1], 2), ([20, 4, 1], 5), ([151, 149, 150], 2)] {
            let [first, second, third] = levels.map(|levels| dummies(23_000, levels));
            let (matrix, weights) = (first.beside(&second).beside(&third), weights(23_000));
            let fitted = matrix.product(&normal(matrix.ncols(), 0));
            for gram in either_elimination(&matrix)? {
                let (factor, left_out) = gram.factorise_independent(&weights, 1e-10).unwrap();
                assert_eq!(left_out.len(), dependent);
                let coef = factor.solve(matrix.transposed_product(&(&fitted * &weights)));
                assert_close(&matrix.product(&coef), &fitted, 1e-9);
            }
        }
        Ok(())
    }
}
