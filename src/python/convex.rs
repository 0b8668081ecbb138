//! The convex models.

use ndarray::ArrayD;
use numpy::{IntoPyArray, ToPyArray};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};

use super::arrays::Arrays;
use super::model::attributes;
use super::parameters::Parameters;
use super::runtime::detached;
use crate::Model;
use crate::convex::{
    self, Alphas, Fit, Incremental, Member, Method, Refinement, Search, Selection, Settings,
    Sparsity, Strengths, Structure,
};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(fit_convex, module)?)?;
    module.add_function(wrap_pyfunction!(cross_validate_convex, module)?)
}

fn settings(parameters: &Parameters) -> PyResult<Settings> {
    let structures = [Structure::Linear, Structure::Quadratic, Structure::Tensor];
    let defaults = Settings::new(
        structures[parameters.choice("structure", &["linear", "quadratic", "tensor"])?],
    );
    Ok(Settings {
        sparsity: Sparsity {
            weights: parameters.array("l1_weights", &[])?,
            hierarchical: parameters
                .flag("hierarchical")?
                .unwrap_or(defaults.sparsity.hierarchical),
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
    if let Some(weights) = &fit.adaptive_weights {
        fitted.set_item("l1_weights_", weights.to_pyarray(py))?;
    }
    Ok(fitted)
}

fn describe_member<'py>(
    py: Python<'py>,
    Member { weight, refinement, fit }: &Member,
) -> PyResult<Bound<'py, PyDict>> {
    let stage = match refinement {
        None => "first",
        Some(Refinement::Subspace { .. }) => "subspace",
        Some(Refinement::Shrinkage) => "shrinkage",
        Some(Refinement::Reweighted) => "reweighted",
    };
    let Alphas { nuclear, l1, l2 } = fit.alphas;
    let numbers = [
        ("weight", *weight),
        ("alpha_nuclear", nuclear),
        ("alpha_l1", l1),
        ("alpha_l2", l2),
        ("objective", fit.objective),
        ("dual_gap", fit.dual_gap),
    ];
    let member = numbers.into_py_dict(py)?;
    member.set_item("stage", stage)?;
    Ok(member)
}

fn describe_selection<'py>(py: Python<'py>, selection: Selection) -> PyResult<Bound<'py, PyDict>> {
    let Selection { fit, members, shift, fold_losses, path, candidates } = selection;
    let fitted = describe(py, &fit)?;
    let shape = [&path.fold_losses.shape()[..2], fit.model.coef.shape()].concat();
    let coefs = path.models.iter().flat_map(Model::uncentred_coef).collect();
    fitted.set_item(
        "coef_path_",
        ArrayD::from_shape_vec(shape, coefs).expect("one for each point").into_pyarray(py),
    )?;
    fitted.set_item("alphas_nuclear_", path.alphas_nuclear.into_pyarray(py))?;
    fitted.set_item("alphas_l1_", path.alphas_l1.into_pyarray(py))?;
    fitted.set_item("loss_path_", path.fold_losses.into_pyarray(py))?;
    fitted.set_item("cv_loss_", fold_losses.into_pyarray(py))?;
    fitted.set_item("shift_", shift)?;
    fitted.set_item("n_candidates_", candidates)?;
    fitted.set_item(
        "members_",
        members.iter().map(|member| describe_member(py, member)).collect::<PyResult<Vec<_>>>()?,
    )?;
    Ok(fitted)
}

/// The fitted attributes for each level.
#[pyfunction]
fn cross_validate_convex<'py>(
    py: Python<'py>,
    parameters: Parameters<'py>,
    arrays: Arrays<'py>,
    jobs: usize,
) -> PyResult<Vec<Bound<'py, PyDict>>> {
    let defaults = Search::default();
    let search = Search {
        alpha_nuclear: parameters.numbers("alpha_nuclear", &["auto"])?,
        alpha_l1: parameters.numbers("alpha_l1", &["auto"])?,
        alpha_l2: parameters.number("alpha_l2")?.unwrap_or(defaults.alpha_l2),
        refine: parameters.flag("refine")?.unwrap_or(defaults.refine),
    };
    let (losses, settings, data) = (parameters.losses()?, settings(&parameters)?, arrays.data()?);
    let splits = parameters.splits()?;
    let selections = detached(py, jobs, |control| {
        convex::cross_validate(&data, &losses, &search, &settings, &splits, control)
    })?;
    selections.into_iter().map(|selection| describe_selection(py, selection)).collect()
}

/// The fitted attributes for each level.
#[pyfunction]
fn fit_convex<'py>(
    py: Python<'py>,
    parameters: Parameters<'py>,
    arrays: Arrays<'py>,
    jobs: usize,
) -> PyResult<Vec<Bound<'py, PyDict>>> {
    let strengths = Strengths {
        alpha_nuclear: parameters.unless("alpha_nuclear", &["auto"], "a number")?,
        alpha_l1: parameters.unless("alpha_l1", &["auto"], "a number")?,
        alpha_l2: parameters.number("alpha_l2")?.unwrap_or(0.0),
        adaptive: parameters.flag("adaptive")?.unwrap_or(false),
    };
    let (losses, settings, method, data) =
        (parameters.losses()?, settings(&parameters)?, method(&parameters)?, arrays.data()?);
    let fits = detached(py, jobs, |control| {
        convex::fit(&data, &losses, strengths, &settings, &method, control)
    })?;
    fits.iter().map(|fit| describe(py, fit)).collect()
}
