//! The linear map from a coefficient's coordinates to `⟨B, X_i⟩`, dense, sparse or implicit.

mod quadratic;

use ndarray::{Array1, Array2, ArrayViewMut2, Axis};
pub use quadratic::Quadratic;

use crate::data::scaling::mean_squares;
use crate::linalg::sparse::Sparse;
use crate::linalg::vector::{dot, flat, flat_mut, measured_map};
use crate::linalg::{self, Real};

pub enum Design<T = f64> {
    /// One row of coordinates for each observation, in row-major order.
    Dense(Array2<T>),
    Quadratic(Quadratic<T>),
    Sparse(Sparse<T>),
}

impl<T: Real> Design<T> {
    /// The numbers of observations and of coordinates.
    pub fn dim(&self) -> (usize, usize) {
        match self {
            Self::Dense(rows) => rows.dim(),
            Self::Quadratic(x) => (x.observations(), x.size() * (x.size() + 1) / 2),
            Self::Sparse(x) => (x.nrows(), x.ncols()),
        }
    }

    /// `X θ`.
    pub fn forward(&self, coef: &Array1<T>) -> Array1<T> {
        match self {
            Self::Dense(rows) => linalg::product(rows.view(), coef),
            Self::Quadratic(x) => x.forward(coef),
            Self::Sparse(x) => x.product(coef),
        }
    }

    /// `Xᵀ u`.
    pub fn adjoint(&self, u: &Array1<T>) -> Array1<T> {
        match self {
            Self::Dense(rows) => linalg::product(rows.t(), u),
            Self::Quadratic(x) => x.adjoint(u),
            Self::Sparse(x) => x.transposed_product(u),
        }
    }
}

impl Design {
    /// A design with no columns.
    pub fn empty(observations: usize) -> Self {
        Self::Dense(Array2::zeros((observations, 0)))
    }

    /// The design times `factor`, in single precision.
    pub fn single(&self, factor: f64) -> Design<f32> {
        match self {
            Self::Dense(rows) => {
                Design::Dense(measured_map(rows, move |entry| (entry * factor) as f32).0)
            }
            Self::Quadratic(x) => Design::Quadratic(x.single(factor)),
            Self::Sparse(x) => Design::Sparse(x.map(|_, entry| (entry * factor) as f32)),
        }
    }

    /// `X Xᵀ`.
    pub fn row_gram(&self) -> Array2<f64> {
        match self {
            Self::Dense(rows) => linalg::gram(rows.view()),
            Self::Quadratic(x) => x.row_gram(),
            Self::Sparse(x) => {
                let mut gram = Array2::zeros([x.nrows(); 2]);
                for column in x.transposed().rows() {
                    for (i, first) in column.clone() {
                        column.clone().for_each(|(k, second)| gram[[i, k]] += first * second);
                    }
                }
                gram
            }
        }
    }

    /// The Euclidean norm of each row.
    pub fn row_norms(&self) -> Array1<f64> {
        match self {
            Self::Dense(rows) => {
                rows.rows().into_iter().map(|row| dot(flat(&row), flat(&row)).sqrt()).collect()
            }
            Self::Quadratic(x) => x.row_norms(),
            Self::Sparse(x) => x
                .rows()
                .map(|row| row.map(|(_, entry)| entry * entry).sum::<f64>().sqrt())
                .collect(),
        }
    }

    /// `Σ w_i X_ij²` for each coordinate.
    pub fn column_squares(&self, weights: &Array1<f64>) -> Array1<f64> {
        match self {
            Self::Dense(rows) => mean_squares(rows, weights),
            Self::Quadratic(x) => x.column_squares(weights),
            Self::Sparse(x) => x.column_squares(weights),
        }
    }

    /// Writes the chosen rows to `target`, each times its factor.
    pub fn fill_rows(&self, chosen: &[usize], factors: &[f64], mut target: ArrayViewMut2<f64>) {
        match self {
            Self::Dense(rows) => {
                for ((&i, factor), mut copy) in chosen.iter().zip(factors).zip(target.rows_mut()) {
                    flat_mut(&mut copy)
                        .iter_mut()
                        .zip(flat(&rows.row(i)))
                        .for_each(|(to, from)| *to = factor * from);
                }
            }
            Self::Quadratic(x) => x.fill_rows(chosen, factors, target),
            Self::Sparse(x) => {
                for ((&i, factor), mut copy) in chosen.iter().zip(factors).zip(target.rows_mut()) {
                    copy.fill(0.0);
                    x.row(i).for_each(|(j, entry)| copy[j] = factor * entry);
                }
            }
        }
    }

    /// The chosen columns, as rows.
    pub fn columns(&self, chosen: &[usize]) -> Array2<f64> {
        match self {
            Self::Dense(rows) => {
                let mut columns = Array2::zeros((chosen.len(), rows.nrows()));
                // A few rows at a time, so that both sides stay in cache.
                let targets = columns.axis_chunks_iter_mut(Axis(1), 32);
                for (tile, mut target) in rows.axis_chunks_iter(Axis(0), 32).zip(targets) {
                    chosen
                        .iter()
                        .zip(target.rows_mut())
                        .for_each(|(&j, mut to)| to.assign(&tile.column(j)));
                }
                columns
            }
            Self::Quadratic(x) => x.columns(chosen),
            Self::Sparse(x) => x.dense_columns(chosen),
        }
    }

    /// The design of the chosen columns, which must rise.
    pub fn select(&self, chosen: &[usize]) -> Self {
        match self {
            Self::Sparse(x) => Self::Sparse(x.select_columns(chosen)),
            Self::Dense(rows) => {
                let mut entries = Vec::with_capacity(rows.nrows() * chosen.len());
                rows.outer_iter().for_each(|row| entries.extend(chosen.iter().map(|&j| row[j])));
                Self::Dense(
                    Array2::from_shape_vec((rows.nrows(), chosen.len()), entries)
                        .expect("whole rows"),
                )
            }
            Self::Quadratic(x) => Self::Dense(linalg::row_major(x.columns(chosen).reversed_axes())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::layout::Layout;
    use crate::linalg::vector::scale_rows;
    use crate::objective::testing::{assert_close, mostly_zero, normal, weights};

    /// More than one block of the quadratic design.
    const ROWS: usize = 270;

    /// Every kind of design, with its matrix written out.
    fn twins() -> Vec<(Design, Array2<f64>)> {
        let (variables, mut matrix) = (normal((ROWS, 3), 0), Array2::zeros((ROWS, 10)));
        for (x, mut row) in variables.rows().into_iter().zip(matrix.rows_mut()) {
            let x = ndarray::concatenate![Axis(0), [1.0], x];
            let outer = &x * &x.view().insert_axis(Axis(1));
            row.assign(&Layout::Symmetric(4).pack(outer.into_dyn().view()));
        }
        let quadratic = Design::Quadratic(Quadratic::new(variables.view()));
        let holes = mostly_zero((ROWS, 10), 1);
        let sparse = Design::Sparse(Sparse::from_dense(holes.view()));
        vec![(Design::Dense(matrix.clone()), matrix.clone()), (quadratic, matrix), (sparse, holes)]
    }

    #[test]
    fn products_match_the_matrix() {
        for (design, matrix) in twins() {
            let (coef, u) = (normal(matrix.ncols(), 1), normal(ROWS, 2));
            assert_eq!(design.dim(), matrix.dim());
            assert_close(&design.forward(&coef), &matrix.dot(&coef), 1e-12);
            assert_close(&design.adjoint(&u), &u.dot(&matrix), 1e-12);
        }
    }

    #[test]
    fn single_precision_matches_the_scaled_matrix() {
        for (design, matrix) in twins() {
            let coef = normal(matrix.ncols(), 1);
            let fitted = design.single(0.25).forward(&coef.mapv(f32::of)).mapv(f64::from);
            assert_close(&fitted, &(matrix.dot(&coef) / 4.0), 1e-5);
        }
    }

    #[test]
    fn the_row_gram_matches_the_matrix() {
        for (design, matrix) in twins() {
            assert_close(&design.row_gram(), &matrix.dot(&matrix.t()), 1e-11);
        }
    }

    #[test]
    fn lengths_match_the_matrix() {
        for (design, matrix) in twins() {
            assert_close(&design.row_norms(), &matrix.pow2().sum_axis(Axis(1)).sqrt(), 1e-12);
            assert_close(
                &design.column_squares(&weights(ROWS)),
                &weights(ROWS).dot(&matrix.pow2()),
                1e-12,
            );
        }
    }

    #[test]
    fn chosen_rows_and_columns_match_the_matrix() {
        for (design, matrix) in twins() {
            let (mut rows, factors) =
                (Array2::ones((2, matrix.ncols())), ndarray::array![2.0, -1.0]);
            design.fill_rows(&[ROWS - 1, 4], flat(&factors), rows.view_mut());
            assert_close(
                &rows,
                &scale_rows(&matrix.select(Axis(0), &[ROWS - 1, 4]), &factors),
                1e-12,
            );
            assert_close(
                &design.columns(&[7, 0, 4]),
                &matrix.select(Axis(1), &[7, 0, 4]).t(),
                1e-12,
            );
        }
    }
}
