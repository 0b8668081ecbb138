//! The convex models' parameters and attributes.

use ndarray::{Array1, ArrayD};
use serde::{Deserialize, Serialize};

use super::parameters::Parameters;
use super::value::{Record, Value};
use super::{Fitted, Routine};
use crate::convex::{
    Fit, Incremental, Member, Method, Recipe, Refinement, Search, Selection, Settings, Sparsity,
    Strengths, Structure, unidentified,
};
use crate::data::Data;
use crate::model::Model;
use crate::runtime::error::{Error, Result};

fn settings(structure: Structure, parameters: &mut Parameters) -> Result<Settings> {
    let defaults = Settings::new(structure);
    Ok(Settings {
        structure,
        sparsity: Sparsity {
            weights: parameters.array("l1_weights")?,
            hierarchical: parameters.flag("hierarchical", defaults.sparsity.hierarchical)?,
        },
        fit_intercept: parameters.flag("fit_intercept", defaults.fit_intercept)?,
        standardize: parameters.flag("standardize", defaults.standardize)?,
        tol: parameters.number("tol", &[])?.unwrap_or(defaults.tol),
        max_iter: parameters.count("max_iter", &[])?.unwrap_or(defaults.max_iter),
    })
}

pub fn single(structure: Structure, parameters: &mut Parameters) -> Result<Routine> {
    // A vector has no penalty unless it is asked for.
    let unset = (structure == Structure::Linear).then_some(0.0);
    let mut alpha =
        |name| if parameters.has(name) { parameters.number(name, &["auto"]) } else { Ok(unset) };
    let strengths = Strengths {
        alpha_nuclear: alpha("alpha_nuclear")?,
        alpha_l1: alpha("alpha_l1")?,
        alpha_l2: parameters.number("alpha_l2", &[])?.unwrap_or(0.0),
        adaptive: parameters.flag("adaptive", false)?,
    };
    let published = Incremental::default();
    let mut or_published = |name, words, default| {
        if parameters.has(name) { parameters.number(name, words) } else { Ok(default) }
    };
    let incremental = Incremental {
        step_size: or_published("step_size", &["adaptive"], published.step_size)?,
        min_decrease: or_published("min_decrease", &[], published.min_decrease)?,
        seed: parameters.count("random_state", &[])?.map_or(published.seed, |seed| seed as u64),
    };
    let is_incremental = parameters.choice("solver", &[("auto", false), ("incremental", true)])?;
    let method = Method {
        start: parameters.array("start")?,
        incremental: is_incremental.then_some(incremental),
    };
    Ok(Routine::Convex(settings(structure, parameters)?, strengths, method))
}

pub fn searched(structure: Structure, parameters: &mut Parameters) -> Result<Routine> {
    let defaults = Search::default();
    let search = Search {
        alpha_nuclear: parameters.numbers("alpha_nuclear", &["auto"])?,
        alpha_l1: parameters.numbers("alpha_l1", &["auto"])?,
        alpha_l2: parameters.number("alpha_l2", &[])?.unwrap_or(defaults.alpha_l2),
        refine: parameters.flag("refine", defaults.refine)?,
    };
    let settings = settings(structure, parameters)?;
    let recipes = parameters.0.remove("recipes").filter(|value| *value != Value::Nothing);
    let Some(recipes) = recipes else { return Ok(Routine::Search(settings, search)) };
    let parsed =
        if let Value::Word(text) = recipes { serde_json::from_str(&text).ok() } else { None };
    let unknown = Error::Invalid("recipes must be the text that a search returned".into());
    Ok(Routine::Repeat(settings, search, parsed.ok_or(unknown)?))
}

/// What a search chose at one level, in a form that other data can follow.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Recipes {
    pub members: Vec<(Recipe, f64)>,
    pub shift: f64,
}

pub fn fitted(fit: Fit) -> Fitted {
    let mut attributes: Record = vec![
        ("alpha_nuclear_", fit.alphas.nuclear.into()),
        ("alpha_l1_", fit.alphas.l1.into()),
        ("alpha_l2_", fit.alphas.l2.into()),
        ("shift_", fit.shift.into()),
        ("objective_", fit.objective.into()),
        ("dual_gap_", fit.dual_gap.into()),
        ("n_iter_", fit.iterations.into()),
        ("rank_", fit.rank.into()),
    ];
    attributes.extend(fit.adaptive_weights.map(|weights| ("l1_weights_", weights.into())));
    attributes.extend(fit.variable_scales.map(|scales| ("scale_", scales.into())));
    Fitted::new(fit.model, fit.warnings, attributes)
}

/// Fits at given or automatic penalties. A linear model also says what its data cannot identify.
pub fn singles(fits: Vec<Fit>, data: &Data, settings: &Settings) -> Result<Vec<Fitted>> {
    if settings.structure != Structure::Linear {
        return Ok(fits.into_iter().map(fitted).collect());
    }
    let unidentified = unidentified(&fits, data, settings)?;
    let single = |(fit, columns): (Fit, Vec<usize>)| {
        let mut fitted = fitted(fit);
        fitted.attributes.push(("unidentified_", Value::Counts(columns)));
        fitted
    };
    Ok(fits.into_iter().zip(unidentified).map(single).collect())
}

fn member(Member { weight, recipe, fit }: &Member) -> Value {
    let stage = match recipe.second {
        None => "first",
        Some((Refinement::Subspace { .. }, _)) => "subspace",
        Some((Refinement::Shrinkage, _)) => "shrinkage",
        Some((Refinement::Reweighted | Refinement::Adaptive, _)) => "reweighted",
        Some((Refinement::MainEffects, _)) => "main effects",
        Some((Refinement::Concave { .. }, _)) => "concave",
    };
    Value::Record(vec![
        ("stage", stage.into()),
        ("weight", (*weight).into()),
        ("alpha_nuclear", fit.alphas.nuclear.into()),
        ("alpha_l1", fit.alphas.l1.into()),
        ("alpha_l2", fit.alphas.l2.into()),
        ("objective", fit.objective.into()),
        ("dual_gap", fit.dual_gap.into()),
        ("quantile", recipe.loss.level().into()),
    ])
}

pub fn selected(
    Selection { fit, members, shift, fold_losses, path, candidates }: Selection,
) -> Fitted {
    let shape = [&path.fold_losses.shape()[..2], fit.model.coef.shape()].concat();
    let coefs = path.models.iter().flat_map(Model::uncentred_coef).collect();
    let recipes = Recipes {
        members: members.iter().map(|member| (member.recipe, member.weight)).collect(),
        shift,
    };
    let mut fitted = fitted(fit);
    fitted.attributes.extend([
        ("alphas_nuclear_", Array1::from(path.alphas_nuclear).into()),
        ("alphas_l1_", Array1::from(path.alphas_l1).into()),
        ("loss_path_", path.fold_losses.into()),
        ("coef_path_", ArrayD::from_shape_vec(shape, coefs).expect("one for each point").into()),
        ("members_", Value::List(members.iter().map(member).collect())),
        ("recipes_", Value::Word(serde_json::to_string(&recipes).expect("plain values"))),
        ("cv_loss_", fold_losses.into()),
        ("n_candidates_", candidates.into()),
    ]);
    fitted
}
