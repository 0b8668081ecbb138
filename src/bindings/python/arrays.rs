//! NumPy arrays as the crate's borrowed data.

use numpy::{PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArrayDyn};
use pyo3::prelude::*;

use crate::{Chunks, Data, Error, Observations, RunOnChunks};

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

/// An array that stays with its workers.
#[derive(FromPyObject)]
pub struct Chunked {
    shape: Vec<usize>,
    lengths: Vec<usize>,
    pub run: Py<PyAny>,
}

#[derive(FromPyObject)]
pub enum Source<'py> {
    Local(Floats<'py>),
    Chunked(Chunked),
}

/// `X`, `y`, the weights and the covariates.
#[derive(FromPyObject)]
pub struct Arrays<'py>(
    pub Source<'py>,
    PyReadonlyArray1<'py, f64>,
    Option<PyReadonlyArray1<'py, f64>>,
    Option<PyReadonlyArray2<'py, f64>>,
);

impl Arrays<'_> {
    pub fn data<'a>(&'a self, run: &'a RunOnChunks<'a>) -> crate::Result<Data<'a>> {
        let Self(x, y, weights, covariates) = self;
        let x = match x {
            Source::Local(x) => x.view(),
            Source::Chunked(Chunked { shape, lengths, .. }) => {
                Observations::Elsewhere(Chunks { shape, lengths, run })
            }
        };
        Data::new(
            x,
            y.as_array(),
            weights.as_ref().map(|w| w.as_array()),
            covariates.as_ref().map(|z| z.as_array()),
        )
    }

    pub fn local_data(&self) -> crate::Result<Data<'_>> {
        self.data(&|_| Err(Error::Invalid("X must be in memory here".into())))
    }
}
