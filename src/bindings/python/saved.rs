//! Model files. A document crosses as nested dictionaries, lists and arrays.

use std::io::{self, ErrorKind};
use std::path::PathBuf;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};

use super::values::{dictionary, numbers};
use crate::api::{SavedModel, Value};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(save, module)?)?;
    module.add_function(wrap_pyfunction!(load, module)?)
}

/// Unlike a parameter, a part of a document keeps its type, so that it comes back as it went.
fn value(object: &Bound<PyAny>) -> PyResult<Value> {
    if object.is_instance(&object.py().import("numpy")?.getattr("generic")?)? {
        return value(&object.call_method0("item")?);
    }
    Ok(if object.is_none() {
        Value::Nothing
    } else if object.is_instance_of::<PyBool>() {
        Value::Flag(object.extract()?)
    } else if object.is_instance_of::<PyInt>() {
        object.extract().map(Value::Count).or_else(|_| object.extract().map(Value::Number))?
    } else if object.is_instance_of::<PyFloat>() {
        Value::Number(object.extract()?)
    } else if object.is_instance_of::<PyString>() {
        Value::Word(object.extract()?)
    } else if let Ok(fields) = object.cast::<PyDict>() {
        let field = |(name, item): (Bound<PyAny>, _)| Ok((name.extract()?, value(&item)?));
        Value::Object(fields.iter().map(field).collect::<PyResult<_>>()?)
    } else if object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() {
        Value::sequence(object.try_iter()?.map(|item| value(&item?)).collect::<PyResult<_>>()?)
    } else {
        let refusal = || PyTypeError::new_err(format!("a model file cannot hold {object:?}"));
        numbers(object).ok_or_else(refusal)?.into()
    })
}

/// A file that is there but is no model is a `ValueError`, and any other failure an `OSError`.
fn raised(error: io::Error) -> PyErr {
    match error.kind() {
        ErrorKind::InvalidData => PyValueError::new_err(error.to_string()),
        _ => error.into(),
    }
}

#[pyfunction]
fn save(document: &Bound<PyAny>, path: PathBuf) -> PyResult<()> {
    let model = SavedModel::from_document(value(document)?)?;
    document.py().detach(|| model.save(path)).map_err(raised)
}

#[pyfunction]
fn load(py: Python<'_>, path: PathBuf) -> PyResult<Bound<'_, PyDict>> {
    let model = py.detach(|| SavedModel::load(path)).map_err(raised)?;
    dictionary(py, model.into_document().into_fields())
}
