//! Fitting, here and on other machines.

use std::sync::Mutex;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

use super::arrays::{Arrays, Source};
use super::values::{dictionary, parameters};
use crate::api::Estimator;
use crate::{Control, Error, Split, Warning};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(fit, module)?)?;
    module.add_function(wrap_pyfunction!(folds, module)?)?;
    module.add_function(wrap_pyfunction!(answer_job, module)?)
}

/// The first exception that Python raised while Rust was running. It is raised again at the end.
#[derive(Default)]
struct Raised(Mutex<Option<PyErr>>);

impl Raised {
    fn catch<T>(&self, call: impl FnOnce(Python) -> PyResult<T>) -> crate::Result<T> {
        Python::attach(call).map_err(|error| {
            if let Ok(mut slot) = self.0.lock() {
                slot.get_or_insert(error);
            }
            Error::Cancelled
        })
    }

    fn or<T>(&self, outcome: crate::Result<T>) -> PyResult<T> {
        self.0.lock().ok().and_then(|mut slot| slot.take()).map_or_else(|| Ok(outcome?), Err)
    }
}

/// How the call is run.
#[derive(FromPyObject)]
struct Engine {
    jobs: usize,
    /// Takes the number of fits that are done.
    progress: Option<Py<PyAny>>,
    /// Takes encoded jobs, and returns their answers.
    remote: Option<Py<PyAny>>,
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

    let report = |py: Python, done: usize| {
        engine.progress.iter().try_for_each(|progress| progress.call1(py, (done,)).map(drop))
    };
    let interrupted =
        |done| raised.catch(|py| py.check_signals().and_then(|()| report(py, done))).is_err();
    let remote = |jobs| {
        raised.catch(|py| {
            engine.remote.as_ref().expect("only then is it used").call1(py, (jobs,))?.extract(py)
        })
    };
    let mut control = Control::new(engine.jobs).interruptible(&interrupted);
    if engine.remote.is_some() {
        control = control.with_remote(&remote);
    }
    let fits = raised.or(py.detach(|| estimator.fit(&data, &splits, &control)))?;
    report(py, control.done())?;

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
