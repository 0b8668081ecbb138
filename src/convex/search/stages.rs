//! The candidates that a search tries after its grid.
//!
//! The strengths and the limits on size were set on `benches/defaults.py` and `benches/matrix_paper.py`.

use ndarray::Array1;

use super::Search;
use crate::convex::prepared::Prepared;
use crate::convex::recipe::Recipe;
use crate::convex::refinement::{Refinement, kept_shape};
use crate::convex::settings::Structure;
use crate::data::layout::Layout;
use crate::objective::penalty::Alphas;

const REWEIGHTED: [f64; 3] = [0.2, 0.05, 0.012];
const CONCAVE: [f64; 3] = [1.35, 1.05, 0.8];
const MAIN_EFFECTS: [f64; 2] = [2.5, 1.0];
const SHRINKAGE: [f64; 3] = [2.0, 0.5, 0.12];
const SUBSPACE: [f64; 3] = [0.5, 0.2, 0.07];
/// The shares of the largest slice below which a subspace drops slices.
const CUTOFFS: [f64; 3] = [0.04, 0.08, 0.16];
/// An entry goes unpenalised from this many times the lasso's own threshold on.
const KNEE: f64 = 1.25;
/// A stage that reframes the design needs a Gram matrix for each fold, so it is tried only up to
/// this many coordinates. Shrinkage keeps them all, and gains about 1%.
const MOST_IN_SUBSPACE: usize = 500;
const MOST_SHRUNK: usize = 300;
/// A subspace must drop the rest of the coordinates, or it is little more than shrinkage.
const MOST_KEPT_SHARE: f64 = 0.6;
/// No penalty at all is tried up to this many coordinates, given so many rows for each. Beyond
/// them an exact fit is slow, and a light ridge does as well.
const MOST_UNPENALISED: usize = 50;
const ROWS_PER_UNPENALISED: usize = 4;

/// The grid's best point.
pub struct Pilot<'a> {
    pub recipe: Recipe,
    /// Fitted to all the rows.
    pub coef: &'a Array1<f64>,
    pub held_out_loss: f64,
}

/// Sequences of recipes, from heavy to light. A second stage is tried only if the penalty that it
/// builds on is switched on.
pub fn sequences(
    search: &Search,
    prepared: &Prepared,
    structure: Structure,
    pilot: Pilot,
) -> Vec<Vec<Recipe>> {
    let (plain, coordinates) = (pilot.recipe, prepared.varying());
    let stage = |refinement, strengths: &[f64]| -> Vec<Recipe> {
        let recipe = |&strength| Recipe { second: Some((refinement, strength)), ..plain };
        strengths.iter().map(recipe).collect()
    };
    let mut sequences = Vec::new();
    if search.may_reweight() {
        sequences.push(stage(Refinement::Reweighted, &REWEIGHTED));
        if structure == Structure::Quadratic {
            sequences.push(stage(Refinement::MainEffects, &MAIN_EFFECTS));
        }
        // A lasso moves a coefficient by its strength over the curvature of the loss along it.
        let levels = prepared.noise_levels();
        let curvature = levels.variance * plain.loss.curvature(pilot.held_out_loss);
        let knee = (KNEE * plain.noise * levels.l1 / curvature).max(f64::MIN_POSITIVE);
        if structure == Structure::Linear {
            sequences.push(stage(Refinement::Concave { knee }, &CONCAVE));
        } else if prepared.response.y.len() < coordinates && !prepared.is_large() {
            sequences.push(stage(Refinement::Concave { knee }, &CONCAVE[1..2]));
        }
    }
    // A reframed design mixes the terms, and could not leave any out.
    if search.may_reframe() && !prepared.leaves_out_terms() {
        if coordinates <= MOST_SHRUNK {
            sequences.push(stage(Refinement::Shrinkage, &SHRINKAGE));
        }
        let coef = prepared.layout.unpack(pilot.coef);
        let mut most = MOST_IN_SUBSPACE.min((MOST_KEPT_SHARE * coordinates as f64) as usize);
        for cutoff in CUTOFFS {
            let kept = match (&prepared.layout, kept_shape(&coef, cutoff)) {
                (Layout::Symmetric(_), shape) => Layout::Symmetric(shape[0]).len(),
                (Layout::Full(_), shape) => shape.iter().product(),
            };
            if (1..=most).contains(&kept) {
                sequences.push(stage(Refinement::Subspace { cutoff }, &SUBSPACE));
                most = kept - 1;
            }
        }
    }
    let most = MOST_UNPENALISED.min(prepared.response.y.len() / ROWS_PER_UNPENALISED);
    if search.may_drop_penalties() && coordinates <= most {
        sequences.push(vec![Recipe { first: Alphas::default(), ..plain }]);
    }
    sequences
}
