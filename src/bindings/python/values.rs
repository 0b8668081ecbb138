//! Python objects as the crate's named values, and back.

use ndarray::ArrayD;
use numpy::{IntoPyArray, PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyInt, PyString, PyTuple};

use crate::api::{Parameters, Value};

/// The most axes that the `numpy` crate converts, in either direction, without a panic.
pub const MOST_AXES: usize = 32;

/// A copy of anything that NumPy reads as real numbers. Its own copy comes first, because a view of
/// an unaligned array, such as a record's field, would read garbage.
pub fn numbers(object: &Bound<PyAny>) -> Option<ArrayD<f64>> {
    let numpy = object.py().import("numpy").ok()?;
    let holds = |module: &Bound<PyAny>, test| module.call_method1(test, (object,))?.is_truthy();
    if holds(&numpy, "iscomplexobj").ok()? || holds(&numpy.getattr("ma").ok()?, "is_masked").ok()? {
        return None;
    }
    let copy = numpy.call_method1("array", (object, "float64")).ok()?;
    let array: PyReadonlyArrayDyn<f64> = copy.extract().ok()?;
    (array.ndim() <= MOST_AXES).then(|| array.as_array().to_owned())
}

pub fn parameters(given: &Bound<PyDict>) -> PyResult<Parameters> {
    let read = |object: Bound<PyAny>| {
        if object.is_none() {
            Ok(Value::Nothing)
        } else if object.is_instance_of::<PyFloat>() || object.is_instance_of::<PyInt>() {
            object.extract().map(Value::Number)
        } else if object.is_instance_of::<PyString>() {
            object.extract().map(Value::Word)
        } else if let Some(array) = numbers(&object) {
            Ok(array.into())
        } else {
            // No parameter takes it, and the message will show it.
            Ok(Value::Word(object.repr()?.to_string()))
        }
    };
    given
        .iter()
        .map(|(name, object)| Ok((name.extract()?, read(object)?)))
        .collect::<PyResult<_>>()
        .map(Parameters)
}

pub fn dictionary<N: AsRef<str>>(
    py: Python<'_>,
    fields: Vec<(N, Value)>,
) -> PyResult<Bound<'_, PyDict>> {
    let dictionary = PyDict::new(py);
    fields
        .into_iter()
        .try_for_each(|(name, value)| dictionary.set_item(name.as_ref(), object(py, value)?))?;
    Ok(dictionary)
}

fn object(py: Python<'_>, value: Value) -> PyResult<Bound<'_, PyAny>> {
    match value {
        Value::Nothing => py.None().into_bound_py_any(py),
        Value::Number(number) => number.into_bound_py_any(py),
        Value::Flag(flag) => flag.into_bound_py_any(py),
        Value::Count(count) => count.into_bound_py_any(py),
        Value::Word(word) => word.into_bound_py_any(py),
        Value::Array(array) => array.into_pyarray(py).into_bound_py_any(py),
        Value::Counts(counts) => PyTuple::new(py, counts)?.into_bound_py_any(py),
        Value::List(values) => values
            .into_iter()
            .map(|value| object(py, value))
            .collect::<PyResult<Vec<_>>>()?
            .into_bound_py_any(py),
        Value::Object(fields) => dictionary(py, fields)?.into_bound_py_any(py),
        Value::Record(record) => dictionary(py, record)?.into_bound_py_any(py),
    }
}
