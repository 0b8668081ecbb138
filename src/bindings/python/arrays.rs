//! NumPy and SciPy arrays as the crate's borrowed data.

use numpy::{PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArrayDyn};
use pyo3::prelude::*;

use crate::{Chunks, Covariates, Data, Error, Observations, RunOnChunks, Sparse};

#[derive(FromPyObject)]
pub enum Floats<'py> {
    F64(PyReadonlyArrayDyn<'py, f64>),
    F32(PyReadonlyArrayDyn<'py, f32>),
    Sparse(#[pyo3(from_py_with = csr)] Sparse),
}

impl Floats<'_> {
    pub fn view(&self) -> Observations<'_> {
        match self {
            Self::F64(x) => x.as_array().into(),
            Self::F32(x) => x.as_array().into(),
            Self::Sparse(x) => x.into(),
        }
    }
}

/// The covariates, if there are any.
#[derive(FromPyObject)]
pub enum Table<'py> {
    Dense(Option<PyReadonlyArray2<'py, f64>>),
    Sparse(#[pyo3(from_py_with = csr)] Sparse),
}

impl Table<'_> {
    pub fn view(&self) -> Covariates<'_> {
        match self {
            Self::Dense(z) => z.as_ref().map(|z| z.as_array()).into(),
            Self::Sparse(z) => z.into(),
        }
    }
}

/// A copy of a SciPy CSR array of doubles in canonical form.
fn csr(matrix: &Bound<PyAny>) -> PyResult<Sparse> {
    let indices = |name: &str| -> PyResult<PyReadonlyArray1<usize>> {
        Ok(matrix.getattr(name)?.call_method1("astype", ("uintp",))?.extract()?)
    };
    let (starts, columns) = (indices("indptr")?, indices("indices")?);
    let values = matrix.getattr("data")?.extract::<PyReadonlyArray1<f64>>()?.as_array().to_vec();
    let (_, width): (usize, usize) = matrix.getattr("shape")?.extract()?;
    Ok(Sparse::new(width, starts.as_slice()?, columns.as_slice()?, &values)?)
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
    Table<'py>,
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
        Data::new(x, y.as_array(), weights.as_ref().map(|w| w.as_array()), covariates.view())
    }

    pub fn local_data(&self) -> crate::Result<Data<'_>> {
        self.data(&|_| Err(Error::Invalid("X must be in memory here".into())))
    }
}
