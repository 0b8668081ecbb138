//! The columns that carry no penalty, stored densely or sparsely.

use std::borrow::Cow;

use ndarray::{Array1, Array2, ArrayView2, ArrayViewMut1, Axis, CowArray, Ix2};

use super::observations::{check_finite, check_sparse};
use crate::linalg::sparse::{self, Sparse};
use crate::linalg::{self, multiply};
use crate::runtime::error::{Result, ensure, reserve};

/// Columns that carry no penalty, with one row for each observation. Wherever they are asked for,
/// give `None`, `Some` view of a matrix, or a reference to a [`Sparse`] one.
#[derive(Clone)]
pub struct Covariates<'a>(Stored<'a>);

#[derive(Clone)]
enum Stored<'a> {
    Absent,
    Dense(CowArray<'a, f64, Ix2>),
    Sparse(Cow<'a, Sparse>),
}

impl<'a> From<Option<ArrayView2<'a, f64>>> for Covariates<'a> {
    fn from(matrix: Option<ArrayView2<'a, f64>>) -> Self {
        Self(matrix.map_or(Stored::Absent, |matrix| Stored::Dense(matrix.into())))
    }
}

impl<'a> From<&'a Sparse> for Covariates<'a> {
    fn from(matrix: &'a Sparse) -> Self {
        Self(Stored::Sparse(Cow::Borrowed(matrix)))
    }
}

impl Covariates<'_> {
    pub(crate) fn ncols(&self) -> usize {
        match &self.0 {
            Stored::Absent => 0,
            Stored::Dense(matrix) => matrix.ncols(),
            Stored::Sparse(matrix) => matrix.ncols(),
        }
    }

    /// Checks the values, and that there are as many rows as the array called `other` has.
    pub(crate) fn check(&self, other: &str, rows: usize) -> Result<()> {
        let own = match &self.0 {
            Stored::Absent => rows,
            Stored::Dense(matrix) => matrix.nrows(),
            Stored::Sparse(matrix) => matrix.nrows(),
        };
        ensure!(own == rows, "covariates has {own} rows but {other} has {rows}");
        match &self.0 {
            Stored::Absent => Ok(()),
            Stored::Dense(matrix) => check_finite("covariates", matrix.view()),
            Stored::Sparse(matrix) => check_sparse("covariates", matrix, 0..rows),
        }
    }

    /// A copy of all the `rows`, which is sparse exactly if that pays.
    pub(crate) fn to_working_copy(&self, rows: usize) -> Covariates<'static> {
        let pays = |counts: Vec<usize>| sparse::pays(&counts, rows);
        Covariates(match &self.0 {
            Stored::Absent => Stored::Dense(Array2::zeros((rows, 0)).into()),
            Stored::Dense(matrix) if pays(sparse::column_counts(matrix.view())) => {
                Stored::Sparse(Cow::Owned(Sparse::from_dense(matrix.view())))
            }
            Stored::Dense(matrix) => Stored::Dense(matrix.to_owned().into()),
            Stored::Sparse(matrix) if pays(matrix.column_counts()) => {
                Stored::Sparse(Cow::Owned(Sparse::clone(matrix)))
            }
            Stored::Sparse(matrix) => Stored::Dense(matrix.to_dense().into()),
        })
    }

    pub(crate) fn select(&self, rows: &[usize]) -> Covariates<'static> {
        Covariates(match &self.0 {
            Stored::Absent => Stored::Absent,
            Stored::Dense(matrix) => Stored::Dense(matrix.select(Axis(0), rows).into()),
            Stored::Sparse(matrix) => Stored::Sparse(Cow::Owned(matrix.select_rows(rows))),
        })
    }

    pub(crate) fn sparse(&self) -> Option<&Sparse> {
        if let Stored::Sparse(matrix) = &self.0 { Some(matrix) } else { None }
    }

    /// A sparse copy of all the `rows`, whether or not that pays.
    pub(crate) fn to_sparse(&self, rows: usize) -> Sparse {
        match &self.0 {
            Stored::Absent => Sparse::from_dense(Array2::zeros((rows, 0)).view()),
            Stored::Dense(matrix) => Sparse::from_dense(matrix.view()),
            Stored::Sparse(matrix) => Sparse::clone(matrix),
        }
    }

    /// The columns as the rows of a dense matrix, for the methods that have no sparse form.
    pub(crate) fn dense_columns(&self) -> Result<Array2<f64>> {
        Ok(match &self.0 {
            Stored::Absent => Array2::zeros((0, 0)),
            Stored::Dense(matrix) => linalg::row_major(matrix.t().to_owned()),
            Stored::Sparse(matrix) => {
                let entries = 3.0 * (matrix.nrows() * matrix.ncols()) as f64;
                reserve(entries, "this method's dense copy of the covariates", "use fewer levels")?;
                matrix.transposed().to_dense()
            }
        })
    }

    /// Adds the covariates times `coef` to `totals`. This needs no BLAS.
    pub(crate) fn add_product(&self, mut totals: ArrayViewMut1<f64>, coef: &Array1<f64>) {
        match &self.0 {
            Stored::Dense(matrix) if !matrix.is_empty() => {
                totals += &multiply(matrix, &coef.view().insert_axis(Axis(1))).column(0);
            }
            Stored::Sparse(matrix) => totals += &matrix.product(coef),
            Stored::Dense(_) | Stored::Absent => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::objective::testing::dummies;

    #[test]
    fn the_working_copy_depends_on_the_values_and_not_on_their_storage() -> Result<()> {
        for (levels, stays_sparse) in [(20, false), (80, true)] {
            let (sparse, dense) = (dummies(400, levels), dummies(400, levels).to_dense());
            for given in [Covariates::from(&sparse), Some(dense.view()).into()] {
                let copy = given.to_working_copy(400);
                assert_eq!(copy.sparse().is_some(), stays_sparse);
                assert_eq!(copy.dense_columns()?, dense.t());
            }
        }
        Ok(())
    }
}
