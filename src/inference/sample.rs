//! The observations as every test sees them, and exact unpenalised fits to them.

use ndarray::{Array1, Array2, ArrayView1, Axis, concatenate, s};

use super::groups::Groups;
use super::tails::whitener;
use crate::data::Data;
use crate::linalg::vector::{max_abs, weighted_quantile};
use crate::linalg::{multiply, product, row_major};
use crate::objective::basis::Basis;
use crate::objective::design::Design;
use crate::objective::loss::Loss;
use crate::objective::penalty::Penalty;
use crate::objective::problem::{Problem, Response, Stop};
use crate::runtime::control::Control;
use crate::runtime::error::{Result, reserve};
use crate::solver::Solver;

/// A residual this small, in spreads of the values that were fitted, is zero but for rounding.
pub const ZERO: f64 = 1e-10;
/// Scores are orthogonal to a basis if they miss by less than this share of one row's score.
const IMBALANCE: f64 = 1e-7;
const MOST_ITERATIONS: usize = 1_000_000;

#[derive(Clone)]
pub struct Sample<'a> {
    /// They sum to one.
    pub weights: Array1<f64>,
    /// The effective number of observations.
    pub size: f64,
    pub groups: Option<Groups>,
    /// The size of a typical deviation of the response, which tolerances are relative to.
    pub spread: f64,
    pub control: &'a Control<'a>,
}

/// The optimum of the loss over a basis.
#[derive(Clone)]
pub struct Fit {
    pub coordinates: Array1<f64>,
    /// Exactly zero at the rows that the fit interpolates.
    pub residuals: Array1<f64>,
    /// The loss's slope at each residual, orthogonal to the basis. For a quantile these are the
    /// regression rank scores: `τ` above the fit, `τ − 1` below, and in between on it.
    pub scores: Array1<f64>,
}

impl<'a> Sample<'a> {
    pub fn new(data: &Data, groups: Option<&[usize]>, control: &'a Control<'a>) -> Result<Self> {
        data.expect_local()?;
        let Response { weights, spread, .. } = Response::about_median(&data.y, data.weights()).0;
        let groups = Groups::of(data, groups)?;
        Ok(Self { weights, size: data.effective_size(), groups, spread, control })
    }

    /// The same, with every row as a group of its own if there are no others.
    pub fn in_groups(&self) -> Self {
        let groups = self.groups.clone().unwrap_or_else(|| Groups::single(self.len()));
        Self { groups: Some(groups), ..self.clone() }
    }

    pub fn len(&self) -> usize {
        self.weights.len()
    }

    /// The root of the weighted mean square.
    pub fn norm(&self, column: ArrayView1<f64>) -> f64 {
        (&column * &self.weights).dot(&column).sqrt()
    }

    /// A basis for the constant, if it is wanted, and for `columns` (given as rows).
    pub fn basis(&self, constant: bool, columns: Array2<f64>) -> Result<Basis> {
        Basis::new(self.len(), constant).extended(columns, &self.weights)
    }

    /// `y` less its median if a constant will be fitted, so that an offset costs no digits.
    pub fn centred(&self, y: &Array1<f64>, constant: bool) -> Array1<f64> {
        y - if constant { weighted_quantile(y, &self.weights, 0.5) } else { 0.0 }
    }

    /// The search starts at zero, so it is quickest if `y` holds the residuals of a nearby fit.
    pub fn fit(&self, basis: &Basis, y: Array1<f64>, loss: Loss) -> Result<Fit> {
        self.control.check()?;
        if basis.len() == 0 {
            let scores = y.mapv(|residual| loss.subgradient(residual));
            return Ok(Fit { coordinates: Array1::zeros(0), residuals: y, scores });
        }
        let response = Response::new(y, self.weights.clone());
        let problem = Problem {
            design: &Design::Dense(Array2::zeros((self.len(), 0))),
            basis,
            response: &response,
            loss,
            penalty: &Penalty::lasso(Array1::zeros(0)),
        };
        let stop =
            Stop { tol: ZERO, proven: true, max_iter: MOST_ITERATIONS, control: self.control };
        let solution = Solver::default().solve(problem, None, stop)?;
        let mut fit = Fit {
            coordinates: solution.primal.unpenalised,
            residuals: zeroed(solution.primal.residuals, ZERO * response.spread),
            scores: solution.dual.slopes,
        };
        // With ties the solver's scores are one arbitrary choice among many.
        if fit.interpolated().len() > basis.len()
            && let Some(scores) = self.optimal_scores(basis, &fit.residuals, loss)?
        {
            fit.scores = scores;
        }
        Ok(fit)
    }

    /// Scores that prove that a quantile's `residuals` are optimal, if the smallest that are
    /// orthogonal to the basis do. Tied rows share theirs evenly, like mid-ranks.
    pub fn optimal_scores(
        &self,
        basis: &Basis,
        residuals: &Array1<f64>,
        loss: Loss,
    ) -> Result<Option<Array1<f64>>> {
        let tied = Vec::from_iter((0..self.len()).filter(|&row| residuals[row] == 0.0));
        let Some(level) = loss.quantile().filter(|_| !tied.is_empty()) else { return Ok(None) };
        let mut scores = residuals
            .mapv(|residual| if residual == 0.0 { 0.0 } else { loss.subgradient(residual) });
        let rows = basis.vectors.select(Axis(1), &tied);
        let white = whitener(multiply(&(&rows * &self.weights.select(Axis(0), &tied)), &rows.t()))?;
        let steps =
            product(white.t(), &product(white.view(), &basis.coordinates(&scores, &self.weights)));
        for (row, shared) in tied.into_iter().zip(product(rows.t(), &steps)) {
            scores[row] = (-shared).clamp(level - 1.0, level);
        }
        let imbalance = max_abs(&basis.coordinates(&scores, &self.weights));
        Ok((imbalance * self.size <= IMBALANCE).then_some(scores))
    }
}

impl Fit {
    /// The rows that lie on the fit.
    pub fn interpolated(&self) -> Vec<usize> {
        (0..self.residuals.len()).filter(|&row| self.residuals[row] == 0.0).collect()
    }
}

/// `values` with zeros for those within `tolerance` of it.
pub fn zeroed(values: Array1<f64>, tolerance: f64) -> Array1<f64> {
    values.mapv_into(|value| if value.abs() > tolerance { value } else { 0.0 })
}

/// The covariates, as rows.
pub fn covariate_columns(data: &Data) -> Result<Array2<f64>> {
    let columns = data.covariates.dense_columns()?;
    Ok(if columns.is_empty() { Array2::zeros((0, data.len())) } else { columns })
}

/// The entries of `X`, as rows.
pub fn entry_columns(data: &Data) -> Result<Array2<f64>> {
    reserve(
        5.0 * data.entries() as f64 * data.len() as f64,
        "a test of these columns",
        "use fewer",
    )?;
    let mut columns = Array2::zeros((data.entries(), data.len()));
    data.for_each_chunk(|start, chunk| {
        columns.slice_mut(s![.., start..start + chunk.nrows()]).assign(&chunk.t());
        Ok(())
    })?;
    Ok(columns)
}

/// One set of columns below another.
pub fn stacked(top: &Array2<f64>, bottom: &Array2<f64>) -> Array2<f64> {
    row_major(concatenate![Axis(0), *top, *bottom])
}
