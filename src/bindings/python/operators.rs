//! Losses, proximal operators and tensor algebra.

use ndarray::{ArrayD, ArrayView2, ArrayViewD};
use numpy::{IntoPyArray, PyArrayDyn, PyReadonlyArrayDyn};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::values::MOST_AXES;
use crate::data::observations::checked_map;
use crate::{Loss, prox, tensor};

type In<'py> = PyReadonlyArrayDyn<'py, f64>;
type Out<'py> = PyResult<Bound<'py, PyArrayDyn<f64>>>;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    let functions = [
        wrap_pyfunction!(loss_value, module)?,
        wrap_pyfunction!(loss_subgradient, module)?,
        wrap_pyfunction!(loss_prox, module)?,
        wrap_pyfunction!(soft_threshold, module)?,
        wrap_pyfunction!(singular_value_threshold, module)?,
        wrap_pyfunction!(group_threshold, module)?,
        wrap_pyfunction!(unfold, module)?,
        wrap_pyfunction!(fold, module)?,
        wrap_pyfunction!(mode_product, module)?,
        wrap_pyfunction!(tucker, module)?,
    ];
    functions.into_iter().try_for_each(|function| module.add_function(function))
}

fn matrix<'a>(name: &str, array: &'a In) -> PyResult<ArrayView2<'a, f64>> {
    array.as_array().into_dimensionality().map_err(|_| {
        PyValueError::new_err(format!(
            "{name} must be a matrix, got shape {:?}",
            array.as_array().shape()
        ))
    })
}

fn mode(mode: isize) -> PyResult<usize> {
    usize::try_from(mode)
        .map_err(|_| PyValueError::new_err(format!("mode counts from 0, got {mode}")))
}

fn run<'py>(py: Python<'py>, work: impl FnOnce() -> crate::Result<ArrayD<f64>> + Send) -> Out<'py> {
    Ok(py.detach(work)?.into_pyarray(py))
}

/// The check loss at a level, or else the squared loss.
fn loss(quantile: Option<f64>) -> crate::Result<Loss> {
    quantile.map_or(Loss::Squared, Loss::Check).checked()
}

fn map_residuals(
    residuals: ArrayViewD<f64>,
    quantile: Option<f64>,
    map: impl Fn(Loss, f64) -> f64,
) -> crate::Result<ArrayD<f64>> {
    let loss = loss(quantile)?;
    checked_map("residuals", residuals, move |residual| map(loss, residual))
}

#[pyfunction]
fn loss_value<'py>(py: Python<'py>, residuals: In<'py>, quantile: Option<f64>) -> Out<'py> {
    Ok(map_residuals(residuals.as_array(), quantile, Loss::value)?.into_pyarray(py))
}

#[pyfunction]
fn loss_subgradient<'py>(py: Python<'py>, residuals: In<'py>, quantile: Option<f64>) -> Out<'py> {
    Ok(map_residuals(residuals.as_array(), quantile, Loss::subgradient)?.into_pyarray(py))
}

#[pyfunction]
fn loss_prox<'py>(py: Python<'py>, a: In<'py>, level: f64, quantile: Option<f64>) -> Out<'py> {
    Ok(prox::loss(a.as_array(), level, loss(quantile)?)?.into_pyarray(py))
}

#[pyfunction]
fn soft_threshold<'py>(py: Python<'py>, a: In<'py>, level: f64) -> Out<'py> {
    Ok(prox::soft_threshold(a.as_array(), level)?.into_pyarray(py))
}

#[pyfunction]
fn singular_value_threshold<'py>(py: Python<'py>, a: In<'py>, level: f64) -> Out<'py> {
    let a = matrix("a", &a)?;
    run(py, || Ok(prox::singular_value_threshold(a, level)?.into_dyn()))
}

#[pyfunction]
fn group_threshold<'py>(py: Python<'py>, a: In<'py>, level: f64) -> Out<'py> {
    Ok(prox::group_threshold(matrix("a", &a)?, level)?.into_dyn().into_pyarray(py))
}

#[pyfunction]
fn unfold<'py>(py: Python<'py>, a: In<'py>, axis: isize) -> Out<'py> {
    Ok(tensor::unfold(a.as_array(), mode(axis)?)?.into_dyn().into_pyarray(py))
}

#[pyfunction]
fn fold<'py>(py: Python<'py>, a: In<'py>, axis: isize, shape: Vec<usize>) -> Out<'py> {
    if shape.len() > MOST_AXES {
        return Err(PyValueError::new_err(format!("shape may have at most {MOST_AXES} axes")));
    }
    Ok(tensor::fold(matrix("matrix", &a)?, mode(axis)?, &shape)?.into_pyarray(py))
}

#[pyfunction]
fn mode_product<'py>(py: Python<'py>, a: In<'py>, factor: In<'py>, axis: isize) -> Out<'py> {
    let (a, factor, mode) = (a.as_array(), matrix("matrix", &factor)?, mode(axis)?);
    run(py, || tensor::mode_product(a, factor, mode))
}

#[pyfunction]
fn tucker<'py>(py: Python<'py>, a: In<'py>, factors: Vec<In<'py>>, project: bool) -> Out<'py> {
    let (a, factors) = (
        a.as_array(),
        factors.iter().map(|factor| matrix("each factor", factor)).collect::<PyResult<Vec<_>>>()?,
    );
    run(py, || {
        if project {
            tensor::tucker_project(a, &factors)
        } else {
            tensor::tucker_expand(a, &factors)
        }
    })
}
