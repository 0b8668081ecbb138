//! The convex problem that every solver takes, and what they return.
//!
//! `minimise Σ w_i loss(y_i − (X θ)_i − (Qᵀ γ)_i) + penalty(θ)` over `θ` and `γ`.

use std::ops::Range;

use ndarray::{Array1, Array2, Axis, concatenate, s};

use crate::linalg::{self, vector::weighted_quantile};
use crate::objective::basis::Basis;
use crate::objective::design::Design;
use crate::objective::loss::Loss;
use crate::objective::penalty::Penalty;
use crate::objective::route::Route;
use crate::runtime::control::Control;

/// Beyond this many spreads a residual is an outlier, whose size must not loosen any tolerance.
const OUTLIER: f64 = 20.0;
/// Rows that are written out at a time: enough for a fast product, and few enough to stay in cache.
const CHUNK: usize = 256;

/// The values to fit, with positive weights that sum to one.
#[derive(Clone)]
pub struct Response {
    pub y: Array1<f64>,
    pub weights: Array1<f64>,
    /// The median size of the non-zero values: a scale that outliers and ties do not upset.
    pub spread: f64,
}

impl Response {
    pub fn new(y: Array1<f64>, weights: Array1<f64>) -> Self {
        let non_zero = y.mapv(|y| f64::from(y != 0.0)) * &weights;
        let spread = weighted_quantile(&y.abs(), &non_zero, 0.5);
        Self { spread: if spread > 0.0 { spread } else { 1.0 }, y, weights }
    }

    /// `y` less its median, so that a large offset costs no digits, and that median.
    pub fn about_median(y: &Array1<f64>, weights: Array1<f64>) -> (Self, f64) {
        let median = weighted_quantile(y, &weights, 0.5);
        (Self::new(y - median, weights), median)
    }

    /// The residual, or the size at which it becomes an outlier. Only a robust loss has outliers.
    pub fn winsorised(&self, loss: Loss, residual: f64) -> f64 {
        let limit = OUTLIER * self.spread;
        if loss.is_robust() { residual.max(-limit).min(limit) } else { residual }
    }
}

#[derive(Clone, Copy)]
pub struct Problem<'a> {
    pub design: &'a Design,
    pub basis: &'a Basis,
    pub response: &'a Response,
    pub loss: Loss,
    pub penalty: &'a Penalty,
}

/// When a solver stops.
#[derive(Clone, Copy)]
pub struct Stop<'a> {
    /// The relative duality gap to reach.
    pub tol: f64,
    /// Whether the gap must be proven. If not, a method may stop once it estimates that the fit is
    /// within `tol` of the optimum.
    pub proven: bool,
    pub max_iter: usize,
    pub control: &'a Control<'a>,
}

impl Stop<'_> {
    /// What is left after `spent` iterations.
    pub fn after(self, spent: usize) -> Self {
        Self { max_iter: self.max_iter.saturating_sub(spent), ..self }
    }
}

/// A fit, and what it costs.
#[derive(Clone)]
pub struct Primal {
    pub coef: Array1<f64>,
    /// Coordinates in the basis of unpenalised columns.
    pub unpenalised: Array1<f64>,
    /// Known when a nuclear norm has set it.
    pub rank: Option<usize>,
    pub residuals: Array1<f64>,
    pub penalty: f64,
}

/// A feasible point of the dual problem, which bounds the optimum from below.
#[derive(Clone)]
pub struct Dual {
    /// One slope of the loss for each observation. The dual variable is `u = w ∘ slopes`.
    pub slopes: Array1<f64>,
    /// `Xᵀ u`.
    pub gradient: Array1<f64>,
    /// Each matrix norm's share of the gradient.
    pub multipliers: Vec<Array2<f64>>,
    /// The penalty's convex conjugate at the gradient.
    pub conjugate: f64,
}

impl Dual {
    /// This point for a problem in which it may not be feasible. It still guides a solver, but its
    /// infinite conjugate makes it bound nothing.
    pub fn as_guide(&self) -> Self {
        self.guide_with(self.slopes.clone())
    }

    /// The same guide for a problem with other rows, which have these `slopes`.
    pub fn guide_with(&self, slopes: Array1<f64>) -> Self {
        let (gradient, multipliers) = (self.gradient.clone(), self.multipliers.clone());
        Self { slopes, gradient, multipliers, conjugate: f64::INFINITY }
    }
}

/// A fit with its certificate. It is also the warm start for a neighbouring problem.
#[derive(Clone)]
pub struct Solution {
    pub primal: Primal,
    pub dual: Dual,
    pub iterations: usize,
    /// The route that was taken, then any that it led to.
    pub routes: Vec<Route>,
}

impl Solution {
    /// What one method returns. [`Solver`](crate::solver::Solver) adds the route.
    pub fn new(primal: Primal, dual: Dual, iterations: usize) -> Self {
        Self { primal, dual, iterations, routes: Vec::new() }
    }
}

impl Problem<'_> {
    /// The numbers of observations, and of unknowns with the unpenalised ones.
    pub fn dim(&self) -> (usize, usize) {
        let (observations, coordinates) = self.design.dim();
        (observations, coordinates + self.basis.len())
    }

    /// The unknowns whose columns are stored in full. They are consecutive, since `γ` starts with
    /// the basis's dense vectors.
    pub fn dense_unknowns(&self) -> Range<usize> {
        let coordinates = self.design.dim().1;
        let first = if matches!(self.design, Design::Sparse(_)) { coordinates } else { 0 };
        first..coordinates + self.basis.vectors.nrows()
    }

    /// A floor for an objective that serves as a scale, since a perfect fit's is zero.
    pub fn smallest_objective(&self) -> f64 {
        self.loss.value(1e-9 * self.response.spread)
    }

    pub fn fitted(&self, coef: &Array1<f64>, unpenalised: &Array1<f64>) -> Array1<f64> {
        let mut fitted = self.design.forward(coef);
        self.basis.add_combination(&mut fitted, 1.0, unpenalised);
        fitted
    }

    /// `[X Qᵀ]ᵀ u`.
    pub fn adjoint(&self, u: &Array1<f64>) -> Array1<f64> {
        concatenate![Axis(0), self.design.adjoint(u), self.basis.adjoint(u)]
    }

    /// Splits all the unknowns into `θ` and `γ`.
    pub fn split(&self, unknowns: &Array1<f64>) -> (Array1<f64>, Array1<f64>) {
        let (coef, unpenalised) = unknowns.view().split_at(Axis(0), self.design.dim().1);
        (coef.to_owned(), unpenalised.to_owned())
    }

    /// Rows of `[X Qᵀ]`, each times its factor. The basis's sparse part is left out.
    pub fn rows(&self, chosen: &[usize], factors: &[f64]) -> Array2<f64> {
        let coordinates = self.design.dim().1;
        let mut rows = Array2::zeros((chosen.len(), self.dense_unknowns().end));
        self.design.fill_rows(chosen, factors, rows.slice_mut(s![.., ..coordinates]));
        for (vector, mut column) in
            self.basis.vectors.outer_iter().zip(rows.slice_mut(s![.., coordinates..]).columns_mut())
        {
            column
                .iter_mut()
                .zip(chosen)
                .zip(factors)
                .for_each(|((entry, &i), factor)| *entry = factor * vector[i]);
        }
        rows
    }

    /// Adds `[X Qᵀ]ᵀ diag(weights) [X Qᵀ]` to the upper triangle of `total`.
    pub fn add_column_gram(&self, total: &mut Array2<f64>, weights: &Array1<f64>) {
        self.add_gram_of(total, &Vec::from_iter(0..weights.len()), weights.iter().copied());
    }

    /// The same over the `chosen` rows.
    pub fn add_gram_of(
        &self,
        total: &mut Array2<f64>,
        chosen: &[usize],
        weights: impl Iterator<Item = f64>,
    ) {
        self.for_weighted_rows(chosen, weights, |_, _, rows| linalg::add_gram(total, rows.t()));
    }

    /// Gives `work` a few of the `chosen` rows at a time: their indices, the roots of their
    /// weights, and the [`Self::rows`] times those roots.
    pub fn for_weighted_rows(
        &self,
        chosen: &[usize],
        weights: impl Iterator<Item = f64>,
        mut work: impl FnMut(&[usize], &[f64], &Array2<f64>),
    ) {
        let roots: Vec<f64> = weights.map(f64::sqrt).collect();
        for (chosen, factors) in chosen.chunks(CHUNK).zip(roots.chunks(CHUNK)) {
            work(chosen, factors, &self.rows(chosen, factors));
        }
    }
}
