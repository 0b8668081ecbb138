//! What is computed from a fitted model's arrays: predictions and scores.

use ndarray::{Array1, Axis};
use numpy::{IntoPyArray, PyArray2, PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArrayDyn};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::arrays::{Floats, Table};
use super::values::parameters;
use crate::Model;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    let functions = [wrap_pyfunction!(predict, module)?, wrap_pyfunction!(score, module)?];
    functions.into_iter().try_for_each(|function| module.add_function(function))
}

/// The coefficients, intercepts, covariates' coefficients and centres, each with a leading axis of
/// levels.
#[derive(FromPyObject)]
pub struct Stacked<'py>(
    PyReadonlyArrayDyn<'py, f64>,
    PyReadonlyArray1<'py, f64>,
    PyReadonlyArray2<'py, f64>,
    Option<PyReadonlyArray2<'py, f64>>,
);

impl Stacked<'_> {
    pub fn models(&self) -> Vec<Model> {
        let (coefs, covariate_coefs) = (self.0.as_array(), self.2.as_array());
        let mut centres = self.3.iter().flat_map(|centres| centres.as_array().into_outer_iter());
        (coefs.axis_iter(Axis(0)).zip(self.1.as_array()).zip(covariate_coefs.outer_iter()))
            .map(|((coef, &intercept), covariate_coef)| Model {
                coef: coef.to_owned(),
                intercept,
                covariate_coef: covariate_coef.to_owned(),
                centre: centres.next().map(|centre| centre.to_owned()),
            })
            .collect()
    }
}

#[pyfunction]
fn predict<'py>(
    py: Python<'py>,
    models: Stacked<'py>,
    levels: Vec<f64>,
    x: Floats<'py>,
    covariates: Table<'py>,
    symmetric: bool,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let (models, x, covariates) = (models.models(), x.view(), covariates.view());
    let predict = || match symmetric {
        true => crate::model::predict_symmetric(&models, &levels, x, covariates),
        false => crate::predict_levels(&models, &levels, x, covariates),
    };
    Ok(py.detach(predict)?.into_pyarray(py))
}

/// The mean over levels of the share of the loss that the predictions remove.
#[pyfunction]
fn score(
    objective: &Bound<PyDict>,
    predictions: PyReadonlyArray2<f64>,
    y: PyReadonlyArray1<f64>,
    sample_weight: Option<PyReadonlyArray1<f64>>,
) -> PyResult<f64> {
    let (predictions, weights) =
        (predictions.as_array(), sample_weight.as_ref().map(|w| w.as_array()));
    let losses = parameters(objective)?.losses()?;
    let scores = losses
        .into_iter()
        .zip(predictions.columns())
        .map(|(loss, column)| crate::d2_score(loss, y.as_array(), column, weights));
    Ok(scores.collect::<crate::Result<Array1<f64>>>()?.mean().unwrap_or(0.0))
}
