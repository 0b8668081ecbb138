//! The settings of a convex model, with their defaults and their rules.

use ndarray::ArrayD;
use serde::{Deserialize, Serialize};

use crate::data::Data;
use crate::data::layout::Layout;
use crate::data::observations::check_finite;
use crate::objective::penalty::{Alphas, Sparsity};
use crate::runtime::control::Control;
use crate::runtime::error::{Result, check_fraction, check_strength, ensure, reserve};
use crate::solver::Incremental;

/// What an observation is.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Structure {
    /// A vector, with one coefficient for each entry and no nuclear norm.
    Linear,
    /// A vector `x` that stands for the matrix `(1, x)(1, x)ᵀ`.
    Quadratic,
    /// A matrix, or a tensor of higher order.
    Tensor,
}

/// Everything about a convex model but its loss and the strengths of its penalties.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// What an observation is.
    pub structure: Structure,
    /// What `alpha_l1` multiplies.
    pub sparsity: Sparsity,
    /// Whether to fit a constant, which is never penalised.
    pub fit_intercept: bool,
    /// Whether the penalties act on a standardised scale.
    pub standardize: bool,
    /// The relative duality gap at which to stop.
    pub tol: f64,
    /// The most iterations, over all the methods that are used.
    pub max_iter: usize,
}

impl Settings {
    /// The defaults.
    pub fn new(structure: Structure) -> Self {
        Self {
            structure,
            sparsity: Sparsity::default(),
            fit_intercept: true,
            standardize: true,
            tol: 1e-4,
            max_iter: 100_000,
        }
    }

    /// Checks these settings against the data, and works out the coefficient's layout.
    pub(crate) fn layout(&self, data: &Data, control: &Control) -> Result<Layout> {
        check_fraction("tol", self.tol)?;
        ensure!(self.max_iter > 0, "max_iter must be at least 1, got 0");
        data.expect_local()?;
        let quadratic = self.structure == Structure::Quadratic;
        ensure!(
            quadratic || !self.sparsity.hierarchical,
            "only the quadratic model can be hierarchical"
        );
        let (shape, axes) = (data.shape(), data.shape().len() + 1);
        match self.structure {
            Structure::Tensor => data.expect_tensors()?,
            _ => {
                ensure!(axes == 2, "X must have shape (n, p), got {axes} axes");
            }
        }
        let layout =
            if quadratic { Layout::Symmetric(shape[0] + 1) } else { Layout::Full(shape.to_vec()) };
        // Before the scan for symmetry, which could halve it.
        reserve_working_copy(data, &layout, 0.5)?;

        let mut mirrored = true;
        if let Some(weights) = &self.sparsity.weights {
            let (expected, given) = (layout.shape(), weights.shape());
            ensure!(
                given == expected,
                "l1_weights must have the coefficient's shape {expected:?}, got {given:?}"
            );
            check_finite("l1_weights", weights.view())?;
            ensure!(weights.iter().all(|&weight| weight >= 0.0), "l1_weights must not be negative");
            mirrored = weights.t() == weights;
        }
        Ok(if !quadratic && mirrored && data.is_symmetric(control)? {
            Layout::Symmetric(shape[0])
        } else {
            layout
        })
    }
}

/// Checks that there is room for a `share` of the copy of `X` that a fit works on.
pub(super) fn reserve_working_copy(data: &Data, layout: &Layout, share: f64) -> Result<()> {
    let stored = data.len() as f64 * data.stored_entries().min(layout.len()) as f64;
    // The quadratic model holds its variables twice, and vectors of each length are held many
    // times.
    let copies = if layout.len() > data.entries() { 3.0 } else { 1.5 };
    let doubles = share * copies * stored + 40.0 * (layout.len() + data.len()) as f64;
    reserve(doubles, "the fit's working copy of X", "use fewer observations or entries")
}

/// The strengths of the penalties in one fit. `None` is chosen from the data, without
/// cross-validation.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize)]
pub struct Strengths {
    /// Multiplies the nuclear norm.
    pub alpha_nuclear: Option<f64>,
    /// Multiplies the sum of absolute entries.
    pub alpha_l1: Option<f64>,
    /// Multiplies half the sum of squared entries.
    pub alpha_l2: f64,
    /// The adaptive lasso: fit once, then again with lasso weights that are inverse to that fit.
    pub adaptive: bool,
}

impl Strengths {
    /// No penalty at all.
    pub const NONE: Self =
        Self { alpha_nuclear: Some(0.0), alpha_l1: Some(0.0), alpha_l2: 0.0, adaptive: false };

    /// The penalties, if none is left open.
    pub(crate) fn fixed(&self) -> Option<Alphas> {
        Some(Alphas { nuclear: self.alpha_nuclear?, l1: self.alpha_l1?, l2: self.alpha_l2 })
    }

    pub(crate) fn check(&self, structure: Structure) -> Result<()> {
        let named = [
            ("alpha_nuclear", self.alpha_nuclear),
            ("alpha_l1", self.alpha_l1),
            ("alpha_l2", Some(self.alpha_l2)),
        ];
        for (name, alpha) in named.map(|(name, alpha)| (name, alpha.unwrap_or(0.0))) {
            check_strength(name, alpha)?;
        }
        let nuclear = self.alpha_nuclear.is_some_and(|alpha| alpha > 0.0);
        ensure!(
            structure != Structure::Linear || !nuclear,
            "a vector has no nuclear norm; alpha_nuclear must be 0"
        );
        Ok(())
    }
}

/// How a fit is computed. By default, from zero with whichever methods close the gap soonest.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Method {
    /// A coefficient to start from, in the user's units.
    pub start: Option<ArrayD<f64>>,
    /// Run the published proximal loop instead.
    pub incremental: Option<Incremental>,
}
