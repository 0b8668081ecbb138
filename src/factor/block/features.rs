//! A block's design matrix, in either precision.

use ndarray::{Array1, Array2, ArrayView2, Axis};

use super::regression::Baseline;
use crate::linalg::vector::in_single;
use crate::linalg::{self, product};

/// One row for each unknown, and one column for each observation.
pub enum Features {
    /// `unit` times the `rows`, which keeps those within the range of single precision.
    Single {
        rows: Array2<f32>,
        unit: f64,
    },
    Double(Array2<f64>),
}

impl Features {
    /// From one row for each observation. With an intercept they are centred, as if `X` had been.
    pub fn centred(by_observation: ArrayView2<f64>, baseline: &Baseline) -> Self {
        let mut rows = linalg::row_major(by_observation.t().to_owned());
        if baseline.has_intercept {
            // Starting from one observation leaves a constant feature exactly zero.
            rows -= &by_observation.row(0).insert_axis(Axis(1));
            rows -= &product(rows.view(), &baseline.response.weights).insert_axis(Axis(1));
        }
        Self::Double(rows)
    }

    /// Each observation's features times `values`.
    pub fn forward(&self, values: &Array1<f64>) -> Array1<f64> {
        match self {
            Self::Single { rows, unit } => in_single(values, *unit, |v| product(rows.t(), &v)),
            Self::Double(rows) => product(rows.t(), values),
        }
    }

    /// The sum of the observations' features, each times its entry of `factors`.
    pub fn adjoint(&self, factors: &Array1<f64>) -> Array1<f64> {
        match self {
            Self::Single { rows, unit } => in_single(factors, *unit, |v| product(rows.view(), &v)),
            Self::Double(rows) => product(rows.view(), factors),
        }
    }

    /// The same in double precision, with one row for each observation.
    pub fn by_observation(&self) -> Array2<f64> {
        match self {
            Self::Single { rows, unit } => rows.t().mapv(|entry| unit * f64::from(entry)),
            Self::Double(rows) => rows.t().to_owned(),
        }
    }
}
