//! Fitted models as dictionaries of arrays, and their predictions and scores.

use ndarray::{Array1, Axis};
use numpy::{
    IntoPyArray, PyArray2, PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArrayDyn, ToPyArray,
};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::arrays::Floats;
use super::parameters::Parameters;
use crate::{Model, Warning};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(predict, module)?)?;
    module.add_function(wrap_pyfunction!(score, module)?)
}

/// The attributes that every estimator has, and its warnings as (about convergence, message).
pub fn attributes<'py>(
    py: Python<'py>,
    model: &Model,
    warnings: &[Warning],
) -> PyResult<Bound<'py, PyDict>> {
    let fitted = PyDict::new(py);
    fitted.set_item("coef_", model.uncentred_coef().into_pyarray(py))?;
    fitted.set_item("intercept_", model.intercept)?;
    fitted.set_item("covariate_coef_", model.covariate_coef.to_pyarray(py))?;
    if let Some(centre) = &model.centre {
        fitted.set_item("centre_", centre.to_pyarray(py))?;
        fitted.set_item("centred_coef_", model.coef.to_pyarray(py))?;
    }
    let describe = |warning: &Warning| {
        (
            matches!(warning, Warning::NotConverged { .. } | Warning::StillFalling(_)),
            warning.to_string(),
        )
    };
    fitted.set_item("warnings", warnings.iter().map(describe).collect::<Vec<_>>())?;
    Ok(fitted)
}

/// A model's arrays, each with a leading axis of levels.
#[derive(FromPyObject)]
struct Stacked<'py>(
    PyReadonlyArrayDyn<'py, f64>,
    Vec<f64>,
    PyReadonlyArray2<'py, f64>,
    Option<PyReadonlyArray2<'py, f64>>,
);

#[pyfunction]
fn predict<'py>(
    py: Python<'py>,
    models: Stacked<'py>,
    levels: Vec<f64>,
    x: Floats<'py>,
    covariates: Option<PyReadonlyArray2<'py, f64>>,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let Stacked(coefs, intercepts, covariate_coefs, centres) = models;
    let (coefs, covariate_coefs) = (coefs.as_array(), covariate_coefs.as_array());
    let mut centres = centres.iter().flat_map(|centres| centres.as_array().into_outer_iter());
    let models: Vec<Model> =
        (coefs.axis_iter(Axis(0)).zip(intercepts).zip(covariate_coefs.outer_iter()))
            .map(|((coef, intercept), covariate_coef)| Model {
                coef: coef.to_owned(),
                intercept,
                covariate_coef: covariate_coef.to_owned(),
                centre: centres.next().map(|centre| centre.to_owned()),
            })
            .collect();
    let (x, covariates) = (x.view(), covariates.as_ref().map(|z| z.as_array()));
    Ok(py.detach(|| crate::predict_levels(&models, &levels, x, covariates))?.into_pyarray(py))
}

/// The mean over levels of the share of the loss that the predictions remove.
#[pyfunction]
fn score(
    parameters: Parameters,
    predictions: PyReadonlyArray2<f64>,
    y: PyReadonlyArray1<f64>,
    sample_weight: Option<PyReadonlyArray1<f64>>,
) -> PyResult<f64> {
    let (predictions, weights) =
        (predictions.as_array(), sample_weight.as_ref().map(|w| w.as_array()));
    let scores = parameters
        .losses()?
        .into_iter()
        .zip(predictions.columns())
        .map(|(loss, column)| crate::d2_score(loss, y.as_array(), column, weights));
    Ok(scores.collect::<crate::Result<Array1<f64>>>()?.mean().unwrap_or(0.0))
}
