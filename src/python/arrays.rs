//! NumPy arrays as the crate's borrowed data.

use numpy::{PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArrayDyn};
use pyo3::prelude::*;

use crate::{Data, Observations};

#[derive(FromPyObject)]
pub enum Floats<'py> {
    F64(PyReadonlyArrayDyn<'py, f64>),
    F32(PyReadonlyArrayDyn<'py, f32>),
}

impl Floats<'_> {
    pub fn view(&self) -> Observations<'_> {
        match self {
            Self::F64(x) => x.as_array().into(),
            Self::F32(x) => x.as_array().into(),
        }
    }
}

/// `X`, `y`, the weights and the covariates.
#[derive(FromPyObject)]
pub struct Arrays<'py>(
    Floats<'py>,
    PyReadonlyArray1<'py, f64>,
    Option<PyReadonlyArray1<'py, f64>>,
    Option<PyReadonlyArray2<'py, f64>>,
);

impl Arrays<'_> {
    pub fn data(&self) -> crate::Result<Data<'_>> {
        let Self(x, y, weights, covariates) = self;
        Data::new(
            x.view(),
            y.as_array(),
            weights.as_ref().map(|w| w.as_array()),
            covariates.as_ref().map(|z| z.as_array()),
        )
    }
}
