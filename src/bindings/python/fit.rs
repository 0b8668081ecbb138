//! Fitting, here and on other machines.

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

use super::arrays::{Arrays, Source};
use super::engine::{Engine, Raised};
use super::values::{dictionary, parameters};
use crate::api::Estimator;
use crate::{Control, Split, Warning};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(fit, module)?)?;
    module.add_function(wrap_pyfunction!(folds, module)?)?;
    module.add_function(wrap_pyfunction!(answer_job, module)?)
}

/// The attributes for each level, and the warnings, each with whether it is about convergence.
type Outcome<'py> = (Vec<Bound<'py, PyDict>>, Vec<(bool, String)>);

/// `given` holds one estimator's parameters, or those of each step of a path.
/// `split` is called only if something is cross-validated, and after the data have been checked.
#[pyfunction]
fn fit<'py>(
    name: &str,
    given: Vec<Bound<'py, PyDict>>,
    arrays: Arrays<'py>,
    split: &Bound<'py, PyAny>,
    engine: Engine,
) -> PyResult<Outcome<'py>> {
    let (py, raised) = (split.py(), Raised::default());
    let steps = given.iter().map(|given| Ok(Estimator::new(name, &mut parameters(given)?)?));
    let estimator = Estimator::path(steps.collect::<PyResult<_>>()?)?;
    let chunk_runner =
        if let Source::Chunked(chunked) = &arrays.0 { Some(&chunked.run) } else { None };
    let run_chunks = |jobs| {
        raised.catch(|py| {
            chunk_runner.expect("only chunked data ask").call1(py, (jobs,))?.extract(py)
        })
    };
    let data = arrays.data(&run_chunks)?;
    let pairs: Vec<(Vec<usize>, Vec<usize>)> =
        if estimator.needs_splits() { split.call0()?.extract()? } else { Vec::new() };
    let splits: Vec<Split> = pairs.into_iter().map(|(train, test)| Split { train, test }).collect();

    let fits =
        engine.run_catching(py, &raised, |control| estimator.fit(&data, &splits, control))?;

    let describe = |warning: &Warning| {
        (
            matches!(warning, Warning::NotConverged { .. } | Warning::StillFalling(_)),
            warning.to_string(),
        )
    };
    let warnings = fits.iter().flat_map(|fit| &fit.warnings).map(describe).collect();
    Ok((
        fits.into_iter().map(|fit| dictionary(py, fit.attributes)).collect::<PyResult<_>>()?,
        warnings,
    ))
}

/// The training and the held-out rows of `count` folds. `groups` holds a code for each row.
#[pyfunction]
fn folds(
    rows: usize,
    count: usize,
    groups: Option<Vec<usize>>,
) -> PyResult<Vec<(Vec<usize>, Vec<usize>)>> {
    let splits = groups
        .map_or_else(|| Split::interleaved(rows, count), |groups| Split::grouped(&groups, count))?;
    Ok(splits.into_iter().map(|split| (split.train, split.test)).collect())
}

#[pyfunction]
fn answer_job<'py>(
    py: Python<'py>,
    message: &[u8],
    arrays: Arrays<'py>,
) -> PyResult<Bound<'py, PyBytes>> {
    let data = arrays.local_data()?;
    Ok(PyBytes::new(py, &py.detach(|| crate::answer_job(message, &data, &Control::default()))?))
}
