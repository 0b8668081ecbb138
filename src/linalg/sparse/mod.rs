//! Sparse matrices in compressed rows, and the factorisation of their Gram matrices.

mod bordered;
mod gram;

pub use gram::{Factor, Gram};
use ndarray::{Array1, Array2, ArrayRef1, ArrayRef2, ArrayView2, Axis};

use super::Real;
use super::vector::{add_scaled, flat, flat_mut};
use crate::runtime::error::{Result, ensure};

/// A column is sparse if at most one entry in this many is non-zero. A sparse Gram matrix then
/// takes 1/64 of a dense one's operations, though each is far slower.
const SPARSE_COLUMN: usize = 8;
/// With fewer sparse columns than this, the dense methods are kept. They end at a vertex and give
/// collinear columns equal shares, but their time grows with the square of the columns.
const FEWEST_SPARSE_COLUMNS: usize = 64;

/// A matrix that stores only its non-zero entries, row by row (CSR).
#[derive(Debug, Clone, PartialEq)]
pub struct Sparse<T = f64> {
    shape: [usize; 2],
    /// Row `i` holds the entries from `starts[i]` up to `starts[i + 1]`, by rising column.
    starts: Vec<usize>,
    columns: Vec<u32>,
    values: Vec<T>,
}

impl<T: Real> Sparse<T> {
    /// Each row gives its columns and values, by rising column. Zeros are left out.
    pub(crate) fn from_rows<R: IntoIterator<Item = (usize, T)>>(
        width: usize,
        rows: impl IntoIterator<Item = R>,
    ) -> Self {
        let mut matrix = Self::with_columns(width);
        rows.into_iter().for_each(|row| matrix.push_row(row));
        matrix
    }

    /// A matrix with no rows yet.
    pub(crate) fn with_columns(width: usize) -> Self {
        Self { shape: [0, width], starts: vec![0], columns: Vec::new(), values: Vec::new() }
    }

    fn push_row(&mut self, row: impl IntoIterator<Item = (usize, T)>) {
        for (column, value) in row.into_iter().filter(|entry| entry.1 != T::zero()) {
            self.columns.push(column as u32);
            self.values.push(value);
        }
        self.starts.push(self.values.len());
        self.shape[0] += 1;
    }

    /// The numbers of rows and of columns.
    pub fn shape(&self) -> &[usize; 2] {
        &self.shape
    }

    pub(crate) fn nrows(&self) -> usize {
        self.shape[0]
    }

    pub(crate) fn ncols(&self) -> usize {
        self.shape[1]
    }

    pub(crate) fn non_zeros(&self) -> usize {
        self.values.len()
    }

    /// The columns and values of one row.
    #[inline]
    pub(crate) fn row(&self, i: usize) -> impl ExactSizeIterator<Item = (usize, T)> + Clone {
        let range = self.starts[i]..self.starts[i + 1];
        let columns = self.columns[range.clone()].iter().map(|&column| column as usize);
        columns.zip(self.values[range].iter().copied())
    }

    pub(crate) fn rows(
        &self,
    ) -> impl Iterator<Item = impl ExactSizeIterator<Item = (usize, T)> + Clone> {
        (0..self.nrows()).map(|i| self.row(i))
    }

    /// `A v`.
    pub(crate) fn product(&self, v: &ArrayRef1<T>) -> Array1<T> {
        assert_eq!(v.len(), self.ncols());
        let v = v.as_standard_layout();
        let v = flat(&v);
        self.rows().map(|row| row.fold(T::zero(), |sum, (j, value)| sum + value * v[j])).collect()
    }

    /// `Aᵀ u`.
    pub(crate) fn transposed_product(&self, u: &ArrayRef1<T>) -> Array1<T> {
        assert_eq!(u.len(), self.nrows());
        let (mut sums, u) = (vec![T::zero(); self.ncols()], u.as_standard_layout());
        for (row, &factor) in self.rows().zip(flat(&u)) {
            row.for_each(|(j, value)| sums[j] += factor * value);
        }
        sums.into()
    }

    /// The same pattern, with `map(column, value)` for each value.
    pub(crate) fn map<U>(&self, map: impl Fn(usize, T) -> U) -> Sparse<U> {
        let entries = self.columns.iter().zip(&self.values);
        let values = entries.map(|(&column, &value)| map(column as usize, value)).collect();
        Sparse {
            shape: self.shape,
            starts: self.starts.clone(),
            columns: self.columns.clone(),
            values,
        }
    }
}

impl Sparse {
    /// From the three arrays of the CSR format. Row `i` has the entries from `starts[i]` up to
    /// `starts[i + 1]`, and their `columns` must rise.
    pub fn new(width: usize, starts: &[usize], columns: &[usize], values: &[f64]) -> Result<Self> {
        let fits = |length: usize| i32::try_from(length).is_ok();
        ensure!(
            fits(width) && fits(starts.len()),
            "the limit for a sparse matrix is 2^31 rows or columns"
        );
        ensure!(
            starts.first() == Some(&0)
                && starts.is_sorted()
                && starts.last() == Some(&columns.len())
                && columns.len() == values.len(),
            "a sparse matrix's row starts must rise from 0 to its number of entries"
        );
        let ranges = starts.windows(2).map(|ends| ends[0]..ends[1]);
        for (i, row) in ranges.clone().map(|range| &columns[range]).enumerate() {
            ensure!(
                row.is_sorted_by(|a, b| a < b) && row.last().is_none_or(|&last| last < width),
                "the columns in row {i} of a sparse matrix must rise and stay below {width}"
            );
        }
        Ok(Self::from_rows(width, ranges.map(|range| range.map(|k| (columns[k], values[k])))))
    }

    pub(crate) fn from_dense(rows: ArrayView2<f64>) -> Self {
        let mut matrix = Self::with_columns(rows.ncols());
        matrix.append(rows);
        matrix
    }

    pub(crate) fn append(&mut self, rows: ArrayView2<f64>) {
        rows.outer_iter().for_each(|row| self.push_row(row.iter().copied().enumerate()));
    }

    pub(crate) fn to_dense(&self) -> Array2<f64> {
        let mut dense = Array2::zeros(self.shape);
        self.write_rows(&Vec::from_iter(0..self.nrows()), flat_mut(&mut dense));
        dense
    }

    /// Writes the chosen rows end to end, with their zeros.
    pub(crate) fn write_rows(&self, chosen: &[usize], target: &mut [f64]) {
        target.fill(0.0);
        for (&i, target) in chosen.iter().zip(target.chunks_mut(self.ncols().max(1))) {
            self.row(i).for_each(|(j, value)| target[j] = value);
        }
    }

    pub(crate) fn select_rows(&self, chosen: &[usize]) -> Self {
        Self::from_rows(self.ncols(), chosen.iter().map(|&i| self.row(i)))
    }

    /// The chosen columns, which must rise.
    pub(crate) fn select_columns(&self, chosen: &[usize]) -> Self {
        assert!(chosen.is_sorted());
        let mut places = vec![None; self.ncols()];
        chosen.iter().enumerate().for_each(|(place, &j)| places[j] = Some(place));
        let rows = self.rows().map(|row| row.filter_map(|(j, value)| Some((places[j]?, value))));
        Self::from_rows(chosen.len(), rows)
    }

    /// The chosen columns as the rows of a dense matrix.
    pub(crate) fn dense_columns(&self, chosen: &[usize]) -> Array2<f64> {
        let mut places = vec![None; self.ncols()];
        chosen.iter().enumerate().for_each(|(place, &j)| places[j] = Some(place));
        let mut dense = Array2::zeros((chosen.len(), self.nrows()));
        for (i, row) in self.rows().enumerate() {
            for (place, value) in row.filter_map(|(j, value)| Some((places[j]?, value))) {
                dense[[place, i]] = value;
            }
        }
        dense
    }

    /// The same matrix with the rows of `values` in place of the chosen columns, which must rise.
    pub(crate) fn with_columns_replaced(&self, chosen: &[usize], values: &Array2<f64>) -> Self {
        let rows = self.rows().zip(values.columns()).map(|(row, values)| {
            let mut entries = Vec::from_iter(chosen.iter().copied().zip(values.iter().copied()));
            entries.extend(row.filter(|(j, _)| chosen.binary_search(j).is_err()));
            entries.sort_by_key(|&(j, _)| j);
            entries
        });
        Self::from_rows(self.ncols(), rows)
    }

    /// For each column, whether its non-zeros are all equal, as a dummy's are.
    pub(crate) fn has_equal_non_zeros(&self) -> Vec<bool> {
        let (mut first, mut equal) = (vec![None; self.ncols()], vec![true; self.ncols()]);
        for (j, value) in self.rows().flatten() {
            equal[j] &= *first[j].get_or_insert(value) == value;
        }
        equal
    }

    /// These columns, then those of `other`.
    pub(crate) fn beside(&self, other: &Self) -> Self {
        let width = self.ncols();
        let joined = |i| self.row(i).chain(other.row(i).map(move |(j, value)| (width + j, value)));
        Self::from_rows(width + other.ncols(), (0..self.nrows()).map(joined))
    }

    pub(crate) fn transposed(&self) -> Self {
        let mut starts = vec![0];
        self.column_counts().iter().for_each(|count| starts.push(starts[starts.len() - 1] + count));
        let (mut next, length) = (starts.clone(), self.values.len());
        let (mut columns, mut values) = (vec![0; length], vec![0.0; length]);
        for (i, row) in self.rows().enumerate() {
            for (j, value) in row {
                (columns[next[j]], values[next[j]]) = (i as u32, value);
                next[j] += 1;
            }
        }
        Self { shape: [self.ncols(), self.nrows()], starts, columns, values }
    }

    /// The number of non-zeros in each column.
    pub(crate) fn column_counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.ncols()];
        self.columns.iter().for_each(|&j| counts[j as usize] += 1);
        counts
    }

    /// `Σ w_i A_ij²` for each column.
    pub(crate) fn column_squares(&self, weights: &ArrayRef1<f64>) -> Array1<f64> {
        self.map(|_, value| value * value).transposed_product(weights)
    }

    /// Adds `Bᵀ dense` to the row-major `total`, where `B` holds the chosen rows of this matrix,
    /// each times its factor.
    pub(crate) fn add_cross(
        &self,
        total: &mut ArrayRef2<f64>,
        chosen: &[usize],
        factors: &[f64],
        dense: &ArrayRef2<f64>,
    ) {
        let (width, total) = (dense.ncols(), flat_mut(total));
        for ((&i, factor), entries) in
            chosen.iter().zip(factors).zip(flat(dense).chunks(width.max(1)))
        {
            for (j, value) in self.row(i) {
                add_scaled(&mut total[j * width..][..width], factor * value, entries);
            }
        }
    }

    /// Subtracts `B dense` from the row-major `total`, with `B` as in [`Self::add_cross`].
    pub(crate) fn subtract_product(
        &self,
        total: &mut ArrayRef2<f64>,
        chosen: &[usize],
        factors: &[f64],
        dense: &ArrayRef2<f64>,
    ) {
        let (width, dense) = (dense.ncols(), flat(dense));
        let rows = flat_mut(total).chunks_mut(width.max(1));
        for ((&i, factor), total) in chosen.iter().zip(factors).zip(rows) {
            for (j, value) in self.row(i) {
                add_scaled(total, -factor * value, &dense[j * width..][..width]);
            }
        }
    }
}

/// The sparse and the dense columns of a matrix, given the non-zeros in each.
pub fn partition(counts: &[usize], rows: usize) -> (Vec<usize>, Vec<usize>) {
    (0..counts.len()).partition(|&j| SPARSE_COLUMN * counts[j] <= rows)
}

/// Whether sparse methods pay for a matrix with these non-zeros in each column. The answer rests on
/// the values alone, so a fit does not depend on how they were stored.
pub fn pays(counts: &[usize], rows: usize) -> bool {
    let (sparse, dense) = partition(counts, rows);
    sparse.len() >= FEWEST_SPARSE_COLUMNS.max(dense.len())
}

/// Whether [`pays`] can hold for so many columns, so that they are worth counting.
pub fn may_pay(columns: usize) -> bool {
    columns >= FEWEST_SPARSE_COLUMNS
}

/// The number of non-zeros in each column of a dense matrix.
pub fn column_counts(matrix: ArrayView2<f64>) -> Vec<usize> {
    matrix.fold_axis(Axis(0), 0, |count, &value| count + usize::from(value != 0.0)).to_vec()
}

#[cfg(test)]
mod tests {
    use ndarray::concatenate;

    use super::*;
    use crate::objective::testing::{assert_close, mostly_zero, normal};

    #[test]
    fn rearranging_matches_the_dense_twin() {
        let dense = mostly_zero((20, 9), 0);
        let sparse = Sparse::from_dense(dense.view());
        assert_eq!(sparse.transposed().to_dense(), dense.t());
        assert_eq!(sparse.select_rows(&[7, 2, 7]).to_dense(), dense.select(Axis(0), &[7, 2, 7]));
        assert_eq!(sparse.select_columns(&[1, 8]).to_dense(), dense.select(Axis(1), &[1, 8]));
        assert_eq!(sparse.beside(&sparse).to_dense(), concatenate![Axis(1), dense, dense]);
    }

    #[test]
    fn a_cross_product_matches_the_dense_twin() {
        let (dense, other, mut total) =
            (mostly_zero((20, 9), 0), normal((20, 3), 1), Array2::zeros((9, 3)));
        Sparse::from_dense(dense.view()).add_cross(
            &mut total,
            &Vec::from_iter(0..20),
            &[2.0; 20],
            &other,
        );
        assert_close(&total, &(dense.t().dot(&other) * 2.0), 1e-13);
    }

    #[test]
    fn malformed_arrays_are_refused_and_stored_zeros_dropped() {
        let new =
            |starts: &[usize], columns: &[usize]| Sparse::new(3, starts, columns, &[0.0, 5.0]);
        assert_eq!(new(&[0, 0, 2], &[0, 2]).unwrap().column_counts(), [0, 0, 1]);
        for (starts, columns) in [(&[0, 3][..], [0, 1]), (&[0, 2, 1, 2], [0, 1]), (&[], [0, 1])] {
            assert!(new(starts, &columns).unwrap_err().to_string().contains("row starts"));
        }
        for columns in [[1, 1], [2, 0], [0, 3]] {
            assert!(new(&[0, 2], &columns).unwrap_err().to_string().contains("row 0"));
        }
    }
}
