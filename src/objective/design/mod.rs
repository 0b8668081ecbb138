//! The linear map from a coefficient's coordinates to `⟨B, X_i⟩`, stored or implicit.

mod quadratic;

use ndarray::{Array1, Array2, ArrayViewMut2, Axis};
pub use quadratic::Quadratic;

use crate::data::scaling::mean_squares;
use crate::linalg::vector::{dot, flat, flat_mut, measured_map};
use crate::linalg::{self, Real};

pub enum Design<T = f64> {
    /// One row of coordinates for each observation, in row-major order.
    Dense(Array2<T>),
    Quadratic(Quadratic<T>),
}

impl<T: Real> Design<T> {
    /// The numbers of observations and of coordinates.
    pub fn dim(&self) -> (usize, usize) {
        match self {
            Self::Dense(rows) => rows.dim(),
            Self::Quadratic(x) => (x.observations(), x.size() * (x.size() + 1) / 2),
        }
    }

    /// `X θ`.
    pub fn forward(&self, coef: &Array1<T>) -> Array1<T> {
        match self {
            Self::Dense(rows) => linalg::product(rows.view(), coef),
            Self::Quadratic(x) => x.forward(coef),
        }
    }

    /// `Xᵀ u`.
    pub fn adjoint(&self, u: &Array1<T>) -> Array1<T> {
        match self {
            Self::Dense(rows) => linalg::product(rows.t(), u),
            Self::Quadratic(x) => x.adjoint(u),
        }
    }
}

impl Design {
    /// The design times `factor`, in single precision.
    pub fn single(&self, factor: f64) -> Design<f32> {
        match self {
            Self::Dense(rows) => {
                Design::Dense(measured_map(rows, move |entry| (entry * factor) as f32).0)
            }
            Self::Quadratic(x) => Design::Quadratic(x.single(factor)),
        }
    }

    /// `X Xᵀ`.
    pub fn row_gram(&self) -> Array2<f64> {
        match self {
            Self::Dense(rows) => linalg::gram(rows.view()),
            Self::Quadratic(x) => x.row_gram(),
        }
    }

    /// The Euclidean norm of each row.
    pub fn row_norms(&self) -> Array1<f64> {
        match self {
            Self::Dense(rows) => {
                rows.rows().into_iter().map(|row| dot(flat(&row), flat(&row)).sqrt()).collect()
            }
            Self::Quadratic(x) => x.row_norms(),
        }
    }

    /// `Σ w_i X_ij²` for each coordinate.
    pub fn column_squares(&self, weights: &Array1<f64>) -> Array1<f64> {
        match self {
            Self::Dense(rows) => mean_squares(rows, weights),
            Self::Quadratic(x) => x.column_squares(weights),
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
        }
    }
}
