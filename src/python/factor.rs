//! The factor models.

use numpy::ToPyArray;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use super::arrays::Arrays;
use super::model::attributes;
use super::parameters::Parameters;
use super::runtime::detached;
use crate::Control;
use crate::factor::{self, Decomposition, Fit, Options, Ranks, Task, Variant};

type Fitted<'py> = PyResult<Vec<Bound<'py, PyDict>>>;

/// Either word asks for cross-validation.
const SEARCH: [&str; 2] = ["cv", "auto"];

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    let functions = [
        wrap_pyfunction!(fit_partial, module)?,
        wrap_pyfunction!(fit_decomposed, module)?,
        wrap_pyfunction!(fit_pca, module)?,
    ];
    functions.into_iter().try_for_each(|function| module.add_function(function))
}

#[derive(FromPyObject)]
enum WholeNumbers {
    One(usize),
    Several(Vec<usize>),
}

fn ranks(parameters: &Parameters, name: &str) -> PyResult<Ranks> {
    Ok(match parameters.unless(name, &["cv", "auto", "er"], "positive whole numbers")? {
        Some(WholeNumbers::One(rank)) => Ranks::Fixed(vec![rank]),
        Some(WholeNumbers::Several(ranks)) => Ranks::Fixed(ranks),
        None if parameters.choice(name, &["cv", "auto", "er"])? < 2 => Ranks::CrossValidated,
        None => Ranks::EigenvalueRatio { max_rank: parameters.count("max_rank")?.unwrap_or(5) },
    })
}

fn describe<'py>(py: Python<'py>, fit: &Fit) -> PyResult<Bound<'py, PyDict>> {
    let fitted = attributes(py, &fit.model, &fit.warnings)?;
    fitted.set_item("ranks_", PyTuple::new(py, fit.core.shape())?)?;
    fitted.set_item(
        "factors_",
        fit.factors.iter().map(|factor| factor.to_pyarray(py)).collect::<Vec<_>>(),
    )?;
    fitted.set_item("core_", fit.core.to_pyarray(py))?;
    fitted.set_item("cv_loss_", fit.fold_losses.as_ref().map(|losses| losses.to_pyarray(py)))?;
    fitted.set_item("n_iter_", fit.sweeps.map_or(0, |sweeps| sweeps.count))?;
    fitted.set_item("alpha_l1_", fit.sweeps.map_or(0.0, |sweeps| sweeps.alpha_l1))?;
    fitted.set_item("alpha_fused_", fit.sweeps.map_or(0.0, |sweeps| sweeps.alpha_fused))?;
    fitted.set_item("objective_", fit.sweeps.map(|sweeps| sweeps.objective))?;
    Ok(fitted)
}

fn run<'py>(
    parameters: &Parameters<'py>,
    arrays: &Arrays<'py>,
    jobs: usize,
    searches: bool,
    fit: impl FnOnce(Task, &Control) -> crate::Result<Vec<Fit>> + Send,
) -> Fitted<'py> {
    let (py, losses, data) = (parameters.py(), parameters.losses()?, arrays.data()?);
    let splits = if searches { parameters.splits()? } else { Vec::new() };
    let task = Task {
        data: &data,
        losses: &losses,
        fit_intercept: parameters.flag("fit_intercept")?.unwrap_or(true),
        splits: &splits,
    };
    detached(py, jobs, |control| fit(task, control))?.iter().map(|fit| describe(py, fit)).collect()
}

#[pyfunction]
fn fit_partial<'py>(parameters: Parameters<'py>, arrays: Arrays<'py>, jobs: usize) -> Fitted<'py> {
    let variant = match parameters.choice("structure", &["tensor", "envelope"])? {
        0 => [Variant::Deflation, Variant::Eigen]
            [parameters.choice("method", &["deflation", "eigen"])?],
        _ => Variant::Envelope,
    };
    let (ranks, refine) =
        (ranks(&parameters, "ranks")?, parameters.flag("refine")?.unwrap_or(false));
    run(&parameters, &arrays, jobs, ranks == Ranks::CrossValidated, |task, control| {
        factor::partial(task, variant, &ranks, refine, control)
    })
}

#[pyfunction]
fn fit_decomposed<'py>(
    parameters: Parameters<'py>,
    arrays: Arrays<'py>,
    jobs: usize,
) -> Fitted<'py> {
    let (form, name) = [(Decomposition::Cp, "rank"), (Decomposition::Tucker, "ranks")]
        [parameters.choice("structure", &["cp", "tucker"])?];
    let (ranks, defaults) = (ranks(&parameters, name)?, Options::default());
    let options = Options {
        alpha_l1: parameters.unless("alpha_l1", &SEARCH, "a number")?,
        alpha_fused: parameters.unless("alpha_fused", &SEARCH, "a number")?,
        tol: parameters.number("tol")?.unwrap_or(defaults.tol),
        max_iter: parameters.count("max_iter")?.unwrap_or(defaults.max_iter),
        starts: parameters.count("n_init")?.unwrap_or(defaults.starts),
        seed: parameters.count("random_state")?.map_or(defaults.seed, |seed| seed as u64),
    };
    let searches =
        ranks == Ranks::CrossValidated || options.alpha_l1.and(options.alpha_fused).is_none();
    run(&parameters, &arrays, jobs, searches, |task, control| {
        factor::decomposed(task, form, &ranks, &options, control)
    })
}

#[pyfunction]
fn fit_pca<'py>(parameters: Parameters<'py>, arrays: Arrays<'py>, jobs: usize) -> Fitted<'py> {
    let count = parameters.unless("n_components", &SEARCH, "a positive whole number")?;
    run(&parameters, &arrays, jobs, count.is_none(), |task, control| {
        factor::pca(task, count, control)
    })
}
