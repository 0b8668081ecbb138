//! What is computed from a fitted smooth model's tables.

use ndarray::Array2;
use numpy::{IntoPyArray, PyArray1, PyArray2, PyArray3, PyReadonlyArray2};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::arrays::{Arrays, Floats, Table};
use super::engine::Engine;
use super::inference::term_rows;
use super::values::parameters;
use crate::smooth::{self, Effect, SmoothModel, Variable};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    let functions = [
        wrap_pyfunction!(predict_smooth, module)?,
        wrap_pyfunction!(split_smooth, module)?,
        wrap_pyfunction!(align_smooth, module)?,
        wrap_pyfunction!(test_smooth, module)?,
    ];
    functions.into_iter().try_for_each(|function| module.add_function(function))
}

/// One level: the number of columns, each variable's columns and knots, each effect's variables and
/// table, the intercept, and the covariates' coefficients.
#[derive(FromPyObject)]
pub struct Tables<'py>(
    usize,
    Vec<(Vec<usize>, Option<Vec<f64>>)>,
    Vec<(Vec<usize>, PyReadonlyArray2<'py, f64>)>,
    f64,
    Vec<f64>,
);

impl Tables<'_> {
    pub fn model(self) -> crate::Result<SmoothModel> {
        let Self(columns, variables, effects, intercept, covariate_coef) = self;
        // A missing index becomes one that `check` refuses.
        let first = |indices: &[usize]| indices.first().copied().unwrap_or(usize::MAX);
        let variable = |(columns, knots): (Vec<usize>, _)| match knots {
            Some(knots) => Variable::Numeric { column: first(&columns), knots },
            None => Variable::Factor { columns },
        };
        let effect = |(pair, values): (Vec<usize>, PyReadonlyArray2<f64>)| Effect {
            pair: (first(&pair), pair.get(1).copied()),
            values: values.as_array().to_owned(),
        };
        let (variables, effects) = (
            variables.into_iter().map(variable).collect(),
            effects.into_iter().map(effect).collect(),
        );
        let model = SmoothModel {
            columns,
            variables,
            effects,
            intercept,
            covariate_coef: covariate_coef.into(),
        };
        model.check().map(|()| model)
    }
}

fn models(levels: Vec<Tables>) -> crate::Result<Vec<SmoothModel>> {
    levels.into_iter().map(Tables::model).collect()
}

#[pyfunction]
fn predict_smooth<'py>(
    py: Python<'py>,
    tables: Vec<Tables>,
    levels: Vec<f64>,
    x: Floats,
    covariates: Table,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let (models, x, z) = (models(tables)?, x.view(), covariates.view());
    Ok(py.detach(|| smooth::predict_levels(&models, &levels, x, z))?.into_pyarray(py))
}

#[pyfunction]
fn split_smooth<'py>(
    py: Python<'py>,
    tables: Vec<Tables>,
    levels: Vec<f64>,
    x: Floats,
    covariates: Table,
) -> PyResult<Bound<'py, PyArray3<f64>>> {
    let (models, x, z) = (models(tables)?, x.view(), covariates.view());
    Ok(py.detach(|| smooth::split_predictions(&models, &levels, x, z))?.into_pyarray(py))
}

/// A refit's effects at the knots of `first`, end to end, and their `sizes` in the order of `first`.
#[pyfunction]
fn align_smooth<'py>(
    py: Python<'py>,
    first: Tables,
    refit: Tables,
    sizes: Vec<f64>,
) -> PyResult<[Bound<'py, PyArray1<f64>>; 2]> {
    let (first, refit) = (first.model()?, refit.model()?);
    let values = refit.at_knots_of(&first).into_iter().flat_map(Array2::into_iter);
    let size = |effect: &Effect| {
        refit.matching(&first, effect.pair).and_then(|term| sizes.get(term).copied()).unwrap_or(0.0)
    };
    Ok([PyArray1::from_iter(py, values), PyArray1::from_iter(py, first.effects.iter().map(size))])
}

/// For each term the first columns of its variables, and for each level the [`term_rows`].
type Tests = (Vec<Vec<usize>>, Vec<Vec<[f64; 5]>>);

#[pyfunction]
fn test_smooth(
    given: &Bound<PyDict>,
    arrays: Arrays,
    groups: Option<Vec<usize>>,
    engine: Engine,
) -> PyResult<Tests> {
    let (mut parameters, data) = (parameters(given)?, arrays.local_data()?);
    let (losses, settings) = (parameters.losses()?, crate::api::smooth::settings(&mut parameters)?);
    engine.run(given.py(), |control| {
        let (terms, columns) = smooth::tested_terms(&data, &settings, control)?;
        let tests =
            crate::inference::term_tests(&data, &terms, &losses, true, groups.as_deref(), control)?;
        Ok((columns, term_rows(tests)))
    })
}
