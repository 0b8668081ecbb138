//! Conformal intervals, the bootstrap and the tests. Tables cross as lists of rows.

use ndarray::Array1;
use numpy::{
    IntoPyArray, PyArray1, PyArray2, PyArrayDyn, PyReadonlyArray1, PyReadonlyArray2,
    PyReadonlyArray3, PyReadonlyArrayDyn,
};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::arrays::Arrays;
use super::engine::Engine;
use super::model::Stacked;
use super::values::{dictionary, parameters};
use crate::inference::{
    self, AssociationOptions, Calibration, Comparison, Effect, Linear, NetworkTest, Spread,
    TermTest, Terms,
};
use crate::{Loss, Model};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    let functions = [
        wrap_pyfunction!(enclosing_levels, module)?,
        wrap_pyfunction!(conformity_scores, module)?,
        wrap_pyfunction!(held_out_counts, module)?,
        wrap_pyfunction!(conformal_bounds, module)?,
        wrap_pyfunction!(check_bootstrap, module)?,
        wrap_pyfunction!(resampled_weights, module)?,
        wrap_pyfunction!(recentred, module)?,
        wrap_pyfunction!(without_rounding, module)?,
        wrap_pyfunction!(spread, module)?,
        wrap_pyfunction!(covariances, module)?,
        wrap_pyfunction!(coefficients, module)?,
        wrap_pyfunction!(compare_levels, module)?,
        wrap_pyfunction!(term_tests, module)?,
        wrap_pyfunction!(association_test, module)?,
    ];
    functions.into_iter().try_for_each(|function| module.add_function(function))
}

type Vector<'py> = Bound<'py, PyArray1<f64>>;
type Matrix<'py> = Bound<'py, PyArray2<f64>>;

#[pyfunction]
fn enclosing_levels(coverage: f64) -> PyResult<[f64; 2]> {
    Ok(inference::enclosing_levels(coverage)?)
}

#[pyfunction]
fn conformity_scores<'py>(
    bands: PyReadonlyArray2<'py, f64>,
    y: PyReadonlyArray1<f64>,
) -> PyResult<Vector<'py>> {
    Ok(inference::conformity_scores(bands.as_array(), y.as_array())?.into_pyarray(bands.py()))
}

#[pyfunction]
fn held_out_counts<'py>(
    held_out: PyReadonlyArray1<usize>,
    weights: PyReadonlyArray1<'py, f64>,
) -> PyResult<Vector<'py>> {
    Ok(inference::held_out_counts(held_out.as_slice()?, weights.as_array())?
        .into_pyarray(weights.py()))
}

#[pyfunction]
fn conformal_bounds<'py>(
    bands: PyReadonlyArray3<'py, f64>,
    scores: PyReadonlyArray1<f64>,
    counts: PyReadonlyArray1<f64>,
    models: PyReadonlyArray1<usize>,
    coverage: f64,
    engine: Engine,
) -> PyResult<Matrix<'py>> {
    let (py, bands, models) = (bands.py(), bands.as_array(), models.as_slice()?);
    let calibration =
        Calibration { scores: scores.as_array(), counts: counts.as_array(), models, coverage };
    Ok(engine.run(py, |control| calibration.bounds_under(bands, control))?.into_pyarray(py))
}

#[pyfunction]
fn check_bootstrap(resamples: isize, coverage: f64) -> PyResult<()> {
    Ok(Spread::check(resamples.max(0) as usize, coverage)?)
}

#[pyfunction]
fn resampled_weights<'py>(
    weights: PyReadonlyArray1<'py, f64>,
    groups: Option<Vec<usize>>,
    seed: u64,
    index: usize,
) -> PyResult<Vector<'py>> {
    Ok(inference::resampled_weights(weights.as_array(), groups.as_deref(), seed, index)?
        .into_pyarray(weights.py()))
}

/// A quadratic model's coefficient in `x − own`, written in `x − centre`.
#[pyfunction]
fn recentred<'py>(
    coef: PyReadonlyArrayDyn<'py, f64>,
    own: PyReadonlyArray1<f64>,
    centre: PyReadonlyArray1<f64>,
) -> Bound<'py, PyArrayDyn<f64>> {
    let centre = Some(&own.as_array() - &centre.as_array());
    let model = Model {
        coef: coef.as_array().to_owned(),
        intercept: 0.0,
        covariate_coef: Array1::zeros(0),
        centre,
    };
    model.uncentred_coef().into_pyarray(coef.py())
}

#[pyfunction]
fn without_rounding<'py>(
    coefficients: PyReadonlyArray2<'py, f64>,
    scales: PyReadonlyArray1<f64>,
    y: PyReadonlyArray1<f64>,
) -> PyResult<Matrix<'py>> {
    let cleaned =
        inference::without_rounding(coefficients.as_array(), scales.as_array(), y.as_array())?;
    Ok(cleaned.into_pyarray(coefficients.py()))
}

#[pyfunction]
fn spread<'py>(
    estimate: PyReadonlyArray1<'py, f64>,
    replicates: PyReadonlyArray2<f64>,
    coverage: f64,
) -> PyResult<Bound<'py, PyDict>> {
    let spread = Spread::new(estimate.as_array(), replicates.as_array(), coverage)?;
    let record = vec![
        ("standard_error", spread.standard_error.into()),
        ("interval", spread.interval.into()),
        ("selection_frequency", spread.selection_frequency.into()),
        ("standardized", spread.standardized.into()),
    ];
    dictionary(estimate.py(), record)
}

/// A linear model with its data: the objective, the models, the arrays, the groups, whether there is
/// an intercept, and the coefficients' names.
#[derive(FromPyObject)]
struct Fitted<'py>(
    Bound<'py, PyDict>,
    Stacked<'py>,
    Arrays<'py>,
    Option<Vec<usize>>,
    bool,
    Vec<String>,
);

impl Fitted<'_> {
    fn run<T: Send>(
        &self,
        engine: &Engine,
        work: impl FnOnce(&Linear, &[Model], &[Loss]) -> crate::Result<T> + Send,
    ) -> PyResult<(Vec<usize>, T)> {
        let Self(objective, models, arrays, groups, fit_intercept, names) = self;
        let (losses, models, data) =
            (parameters(objective)?.losses()?, models.models(), arrays.local_data()?);
        engine.run(objective.py(), |control| {
            let linear = Linear::new(&data, *fit_intercept, groups.as_deref(), names, control)?;
            Ok((linear.reported().to_vec(), work(&linear, &models, &losses)?))
        })
    }
}

/// One for each level.
#[pyfunction]
fn covariances<'py>(fitted: Fitted<'py>, engine: Engine) -> PyResult<Vec<Matrix<'py>>> {
    let (_, all): (_, Vec<_>) = fitted.run(&engine, |linear, models, losses| {
        models.iter().zip(losses).map(|(model, &loss)| linear.covariance(model, loss)).collect()
    })?;
    Ok(all.into_iter().map(|covariance| covariance.into_pyarray(fitted.0.py())).collect())
}

/// For each level, five numbers for each term.
type Rows = Vec<Vec<[f64; 5]>>;

/// The coefficients that are reported, and each one's estimate, error, interval and p-value.
#[pyfunction]
fn coefficients(fitted: Fitted, iid: bool, engine: Engine) -> PyResult<(Vec<usize>, Rows)> {
    let row =
        |(Effect { estimate, interval: [low, high], p }, error)| [estimate, error, low, high, p];
    fitted.run(&engine, |linear, models, losses| {
        let rows = |(model, &loss)| {
            Ok(linear.coefficients(model, loss, iid)?.into_iter().map(row).collect())
        };
        models.iter().zip(losses).map(rows).collect()
    })
}

/// The coefficients that are reported, and the p-values of the slopes and then of all together.
#[pyfunction]
fn compare_levels(
    fitted: Fitted,
    method: &str,
    engine: Engine,
) -> PyResult<(Vec<usize>, Vec<f64>)> {
    let method: Comparison = method.parse()?;
    fitted.run(&engine, |linear, models, losses| {
        let tests = linear.compare_levels(models, losses, method)?;
        Ok(tests.each.into_iter().chain([tests.joint]).collect())
    })
}

/// The estimate, interval, p-value and q-value of each term at each level.
pub fn term_rows(tests: Vec<Vec<TermTest>>) -> Rows {
    let row = |TermTest { effect: Effect { estimate, interval: [low, high], p }, q }| {
        [estimate, low, high, p, q]
    };
    tests.into_iter().map(|level| level.into_iter().map(row).collect()).collect()
}

/// The variables' centres and scales, and the pairs of them to multiply.
#[derive(FromPyObject)]
struct Products<'py>(PyReadonlyArray1<'py, f64>, PyReadonlyArray1<'py, f64>, Vec<[usize; 2]>);

/// The positions of the products that are terms, and their [`term_rows`].
#[pyfunction]
fn term_tests(
    objective: &Bound<PyDict>,
    arrays: Arrays,
    products: Products,
    groups: Option<Vec<usize>>,
    fit_intercept: bool,
    engine: Engine,
) -> PyResult<(Vec<usize>, Rows)> {
    let (losses, data) = (parameters(objective)?.losses()?, arrays.local_data()?);
    let (centres, scales, pairs) = (products.0.as_array(), products.1.as_array(), &products.2);
    engine.run(objective.py(), |control| {
        let (terms, kept) = Terms::products(&data, centres, scales, pairs, control)?;
        let tests = inference::term_tests(
            &data,
            &terms,
            &losses,
            fit_intercept,
            groups.as_deref(),
            control,
        )?;
        Ok((kept, term_rows(tests)))
    })
}

/// The level, the two networks, the entries, their mean z, and the three p-values.
type NetworkRow = (f64, usize, usize, usize, f64, f64, f64, f64);

/// The maps and the overall p-value, the tested positions, and the rows of the networks' table.
#[pyfunction]
fn association_test<'py>(
    given: &Bound<'py, PyDict>,
    arrays: Arrays,
    groups: Option<Vec<usize>>,
    networks: Option<Vec<usize>>,
    engine: Engine,
) -> PyResult<(Bound<'py, PyDict>, Vec<usize>, Vec<NetworkRow>)> {
    let (py, data, mut given) = (given.py(), arrays.local_data()?, parameters(given)?);
    let defaults = AssociationOptions::default();
    let options = AssociationOptions {
        groups: groups.as_deref(),
        networks: networks.as_deref(),
        resamples: given.count("n_resamples", &[])?.unwrap_or(defaults.resamples),
        seed: given.count("random_state", &[])?.map_or(defaults.seed, |seed| seed as u64),
    };
    let levels = Vec::from_iter(given.losses()?.into_iter().map(Loss::level));
    let found =
        engine.run(py, |control| inference::association_test(&data, &levels, options, control))?;
    let record = vec![
        ("p_value", found.p_value.into()),
        ("z", found.z.into()),
        ("p_values", found.p_values.into()),
        ("q_values", found.q_values.into()),
        ("familywise_p_values", found.familywise_p_values.into()),
    ];
    let row = |NetworkTest { level, networks: [a, b], entries, mean_z, p, q, familywise_p }| {
        (level, a, b, entries, mean_z, p, q, familywise_p)
    };
    Ok((dictionary(py, record)?, found.tested, found.networks.into_iter().map(row).collect()))
}
