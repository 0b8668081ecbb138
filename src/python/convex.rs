//! The convex models.

use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::arrays::Arrays;
use super::model::attributes;
use super::parameters::Parameters;
use super::runtime::detached;
use crate::convex::{self, Fit, Incremental, Method, Settings, Sparsity, Strengths, Structure};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(fit_convex, module)?)
}

fn settings(parameters: &Parameters) -> PyResult<Settings> {
    let structures = [Structure::Linear, Structure::Quadratic, Structure::Tensor];
    let defaults = Settings::new(structures[parameters.choice("structure", &["linear", "quadratic", "tensor"])?]);
    Ok(Settings {
        sparsity: Sparsity {
            weights: parameters.array("l1_weights", &[])?,
            hierarchical: parameters.flag("hierarchical")?.unwrap_or(defaults.sparsity.hierarchical),
        },
        fit_intercept: parameters.flag("fit_intercept")?.unwrap_or(defaults.fit_intercept),
        standardize: parameters.flag("standardize")?.unwrap_or(defaults.standardize),
        tol: parameters.number("tol")?.unwrap_or(defaults.tol),
        max_iter: parameters.count("max_iter")?.unwrap_or(defaults.max_iter),
        ..defaults
    })
}

fn method(parameters: &Parameters) -> PyResult<Method> {
    if parameters.choice("solver", &["auto", "incremental"])? == 0 {
        return Ok(Method::Auto);
    }
    Ok(Method::Incremental(Incremental {
        step_size: parameters.unless("step_size", &["adaptive"], "a number")?,
        start: parameters.array("start", &[])?,
        seed: parameters.count("random_state")?.unwrap_or(0) as u64,
        min_decrease: parameters.number("min_decrease")?,
    }))
}

fn describe<'py>(py: Python<'py>, fit: &Fit) -> PyResult<Bound<'py, PyDict>> {
    let fitted = attributes(py, &fit.model, &fit.warnings)?;
    fitted.set_item("alpha_nuclear_", fit.alphas.nuclear)?;
    fitted.set_item("alpha_l1_", fit.alphas.l1)?;
    fitted.set_item("alpha_l2_", fit.alphas.l2)?;
    fitted.set_item("objective_", fit.objective)?;
    fitted.set_item("dual_gap_", fit.dual_gap)?;
    fitted.set_item("n_iter_", fit.iterations)?;
    fitted.set_item("rank_", fit.rank)?;
    Ok(fitted)
}

/// The fitted attributes for each level.
#[pyfunction]
fn fit_convex<'py>(py: Python<'py>, parameters: Parameters<'py>, arrays: Arrays<'py>, jobs: usize) -> PyResult<Vec<Bound<'py, PyDict>>> {
    let strengths = Strengths {
        alpha_nuclear: parameters.unless("alpha_nuclear", &["auto"], "a number")?,
        alpha_l1: parameters.unless("alpha_l1", &["auto"], "a number")?,
        alpha_l2: parameters.number("alpha_l2")?.unwrap_or(0.0),
    };
    let (losses, settings, method, data) = (parameters.losses()?, settings(&parameters)?, method(&parameters)?, arrays.data()?);
    let fits = detached(py, jobs, |control| convex::fit(&data, &losses, strengths, &settings, &method, control))?;
    fits.iter().map(|fit| describe(py, fit)).collect()
}
