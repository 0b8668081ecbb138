//! The sparse part of a basis: columns such as the dummies of fixed effects. Orthonormal vectors
//! would be dense, so these stay as they are, with a factorisation of their Gram matrix.

use std::sync::Arc;

use ndarray::{Array1, Array2, ArrayRef1, Axis, concatenate, s};

use super::Basis;
use crate::linalg::sparse::{self, Factor, Gram, Sparse};
use crate::linalg::{self, vector::max_abs};
use crate::objective::design::Design;
use crate::runtime::error::{Error, Result, reserve};

/// A squared distance from the other columns, over the squared length, that a Gram matrix cannot
/// tell from zero. A level that is tied to the rest by one row in `n` has about `1 / n`.
const DEPENDENT: f64 = 1e-9;
/// What a projection on sparse columns leaves of a vector in their span, at most.
pub const ROUNDING: f64 = 1e-11;
/// Columns of `X` that are written out together. More save passes over it, and take memory.
const COLUMNS_AT_A_TIME: usize = 64;

/// Linearly independent sparse columns `Z`.
pub struct Effects {
    pub gram: Arc<Gram>,
    /// Of `Zᵀ W Z`.
    pub factor: Factor,
}

impl Effects {
    /// Independent columns of `matrix`, and which they are.
    fn new(matrix: &Sparse, weights: &Array1<f64>) -> Result<(Self, Vec<usize>)> {
        let counts = matrix.column_counts();
        let mut kept: Vec<usize> = (0..counts.len()).filter(|&j| counts[j] > 0).collect();
        loop {
            let gram = Gram::new(matrix.select_columns(&kept))?;
            let (effects, dependent) = Self::factorised(gram.into(), weights)?;
            if dependent.is_empty() {
                return Ok((effects, kept));
            }
            kept = complement(&dependent, kept.len()).into_iter().map(|k| kept[k]).collect();
        }
    }

    /// Also gives the columns that depend on others, and whose coordinates are therefore zero.
    fn factorised(gram: Arc<Gram>, weights: &Array1<f64>) -> Result<(Self, Vec<usize>)> {
        let (factor, dependent) = (gram.factorise_independent(weights, DEPENDENT))
            .ok_or(Error::Numerical("the Gram matrix of the sparse columns overflowed".into()))?;
        Ok((Self { gram, factor }, dependent))
    }

    /// The same columns under other weights, which may be zero.
    pub fn reweighted(&self, weights: &Array1<f64>) -> Result<Self> {
        Ok(Self::factorised(self.gram.clone(), weights)?.0)
    }

    pub fn columns(&self) -> &Sparse {
        &self.gram.matrix
    }

    /// The coefficients of the weighted least-squares fit to `v`.
    pub fn coordinates(&self, v: &ArrayRef1<f64>, weights: &Array1<f64>) -> Array1<f64> {
        self.factor.solve(self.columns().transposed_product(&(&v.view() * weights)))
    }

    /// `Zᵀ W X`.
    pub fn cross(&self, design: &Design, weights: &Array1<f64>) -> Result<Array2<f64>> {
        let (size, coordinates) = (self.columns().ncols(), design.dim().1);
        let what = "the products of X with the covariates";
        reserve(3.0 * (size * coordinates) as f64, what, "use fewer entries or covariates")?;
        let (mut cross, mut row) =
            (Array2::zeros((size, coordinates)), Array2::zeros((1, coordinates)));
        for (i, &weight) in weights.iter().enumerate() {
            design.fill_rows(&[i], &[weight], row.view_mut());
            self.columns().add_cross(&mut cross, &[i], &[1.0], &row);
        }
        Ok(cross)
    }

    /// For each column of `X`, the weighted sum of squares of its least-squares fit.
    pub fn explained_squares(&self, design: &Design, weights: &Array1<f64>) -> Array1<f64> {
        let coordinates = Vec::from_iter(0..design.dim().1);
        let mut squares = Vec::new();
        for chosen in coordinates.chunks(COLUMNS_AT_A_TIME) {
            for column in design.columns(chosen).outer_iter() {
                let products = self.columns().transposed_product(&(&column * weights));
                squares.push(self.factor.solve(products.clone()).dot(&products));
            }
        }
        squares.into()
    }

    /// Whether every column of `others` lies in the span, judged by one irregular combination.
    fn spans(&self, others: &Sparse, weights: &Array1<f64>) -> bool {
        let mut factors = others.column_squares(weights);
        for (j, factor) in factors.iter_mut().enumerate().filter(|(_, square)| **square > 0.0) {
            *factor = (2.0 + (j as f64).sin()) / factor.sqrt();
        }
        let mut v = others.product(&factors);
        let before = max_abs(&v);
        for _ in 0..2 {
            v -= &self.columns().product(&self.coordinates(&v, weights));
        }
        max_abs(&v) <= ROUNDING * before
    }
}

/// The numbers below `length` that are not among the rising `chosen`.
fn complement(chosen: &[usize], length: usize) -> Vec<usize> {
    (0..length).filter(|k| chosen.binary_search(k).is_err()).collect()
}

impl Basis {
    /// As [`Self::extended`], for the columns of a sparse matrix. The sparse ones come first: a
    /// column that they explain gets a coefficient of zero.
    pub fn extended_sparse(&self, added: &Sparse, weights: &Array1<f64>) -> Result<Self> {
        let (observations, old_vectors) = (weights.len(), self.vectors.nrows());
        // Every column but the parent's vectors, in the order of their coefficients.
        let all = self.effects().map_or_else(|| added.clone(), |old| old.columns().beside(added));
        let (candidates, mut dense) = sparse::partition(&all.column_counts(), observations);
        let (effects, kept) = Effects::new(&all.select_columns(&candidates), weights)?;
        let pick = |places: Vec<usize>| Vec::from_iter(places.into_iter().map(|k| candidates[k]));
        let (dependent, kept) = (pick(complement(&kept, candidates.len())), pick(kept));
        // Columns that are only nearly dependent need the dense method's precision.
        if !effects.spans(&all.select_columns(&dependent), weights) {
            dense.extend(dependent);
        }
        reserve(3.0 * (observations * dense.len()) as f64, "an unpenalised fit", "add a penalty")?;

        let (effects, places) = (Arc::new(effects), Vec::from_iter(0..kept.len()));
        let first = Self {
            vectors: Array2::zeros((0, observations)),
            mix: Array2::zeros((0, kept.len())),
            effects: Some((effects.clone(), places)),
        };
        let second = first.extended(self.vectors.clone(), weights)?;
        let third = second.extended(all.dense_columns(&dense), weights)?;

        // The third's vectors are combinations of the kept columns, the parent's vectors and the
        // dense columns, in that order.
        let shifted =
            |columns: Vec<usize>| Vec::from_iter(columns.into_iter().map(|j| old_vectors + j));
        let (kept, dense) = (shifted(kept), shifted(dense));
        let places = [&kept[..], &Vec::from_iter(0..old_vectors), &dense].concat();
        let mut mix = Array2::zeros((third.vectors.nrows(), old_vectors + all.ncols()));
        for (mut row, own) in mix.outer_iter_mut().zip(third.mix.outer_iter()) {
            let earlier = second.coefficients(&own.slice(s![..second.len()]).to_owned());
            let combination = concatenate![Axis(0), earlier, own.slice(s![second.len()..])];
            places.iter().zip(combination).for_each(|(&place, factor)| row[place] = factor);
        }
        Ok(Self { vectors: linalg::row_major(third.vectors), mix, effects: Some((effects, kept)) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::objective::testing::{assert_close, dummies, normal, weights};

    /// Two crossed factors with all their levels, a nested one, an empty column, a dense column,
    /// and one that the first factor explains.
    fn columns() -> Sparse {
        let explained = dummies(360, 20).product(&normal(20, 1));
        let dense = ndarray::stack![Axis(1), Array1::zeros(360), normal(360, 0) + 9.0, explained];
        let factors = dummies(360, 20).beside(&dummies(360, 9)).beside(&dummies(360, 10));
        factors.beside(&Sparse::from_dense(dense.view()))
    }

    #[test]
    fn it_spans_what_its_dense_twin_does() -> Result<()> {
        let (weights, v) = (weights(360), normal(360, 2));
        let parent = Basis::new(360, true).extended(normal((2, 360), 3), &weights)?;
        let twin = parent.extended(columns().transposed().to_dense(), &weights)?;
        let basis = parent.extended_sparse(&columns(), &weights)?;
        assert_eq!((basis.len(), basis.vectors.nrows()), (twin.len(), 3));
        assert_close(&basis.remove(v.clone(), &weights), &twin.remove(v, &weights), 1e-12);
        Ok(())
    }

    #[test]
    fn coefficients_rebuild_the_fit_through_any_chain_of_extensions() -> Result<()> {
        let (weights, v) = (weights(360), normal(360, 2));
        let (more, dense) = (dummies(360, 11), normal((2, 360), 4));
        let first = Basis::new(360, true).extended_sparse(&columns(), &weights)?;
        let second = first.extended_sparse(&more, &weights)?;
        let third = second.extended(dense.clone(), &weights)?;

        let coordinates = third.coordinates(&v, &weights);
        let (mut coefficients, mut fit) = (coordinates.clone(), Array1::zeros(360));
        for (basis, added) in
            [(&third, &Sparse::from_dense(dense.t())), (&second, &more), (&first, &columns())]
        {
            let all = basis.coefficients(&coefficients);
            let (parent, own) = all.view().split_at(Axis(0), all.len() - added.ncols());
            (coefficients, fit) = (parent.to_owned(), fit + added.product(&own));
        }
        assert_close(&(fit + coefficients[0]), &third.combine(&coordinates), 1e-12);
        Ok(())
    }

    #[test]
    fn a_nearly_dependent_column_is_kept() -> Result<()> {
        let (factor, weights) = (dummies(360, 20), weights(360));
        let twin = (factor.to_dense().column(3).to_owned() * (normal(360, 0) * 1e-7 + 1.0))
            .insert_axis(Axis(1));
        let both = factor.beside(&Sparse::from_dense(twin.view()));
        assert_eq!(Basis::new(360, false).extended_sparse(&both, &weights)?.len(), 21);
        Ok(())
    }
}
