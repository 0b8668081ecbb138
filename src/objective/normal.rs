//! The normal matrix `Aᵀ diag(w) A` of a problem's columns `A = [X Qᵀ]`, plus other curvature.
//!
//! Its unknowns are dense or sparse, as their columns are. The sparse ones are eliminated by a
//! sparse factorisation, which leaves a dense Schur complement for the others.

use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array1, Array2, Axis, concatenate, s};

use super::design::Design;
use super::problem::Problem;
use crate::linalg::sparse::{Factor, Gram};
use crate::linalg::{self, Cholesky};
use crate::runtime::error::{Error, Result, reserve};

/// Shares of itself that are added to the diagonal, in turn, until it can be factorised.
const REGULARISATIONS: [f64; 4] = [0.0, 1e-14, 1e-12, 1e-10];

/// A problem's columns, with the sparse ones gathered and their pattern analysed.
pub struct Columns<'a> {
    pub problem: Problem<'a>,
    sparse: Option<Arc<Gram>>,
    /// Stands in for a sparse design among the dense columns.
    empty: Option<Design>,
}

/// A symmetric matrix with a row for each unknown.
#[derive(Clone)]
pub struct Normal {
    /// The upper triangle of the dense unknowns' block.
    pub dense: Array2<f64>,
    dense_range: Range<usize>,
    /// A row for each sparse unknown, and a column for each dense one.
    cross: Array2<f64>,
    /// The sparse block is this Gram matrix under these weights, plus this diagonal.
    sparse: Option<Arc<Gram>>,
    weights: Array1<f64>,
    diagonal: Array1<f64>,
}

pub struct Factorised {
    dense: Cholesky,
    dense_range: Range<usize>,
    /// The sparse block's factor, and its inverse times the cross block.
    sparse: Option<(Factor, Array2<f64>)>,
}

impl<'a> Columns<'a> {
    pub fn new(problem: Problem<'a>) -> Result<Self> {
        let (dense, (observations, unknowns)) = (problem.dense_unknowns(), problem.dim());
        reserve(4.0 * dense.len() as f64 * unknowns as f64, "the Hessian", "raise tol")?;
        let effects = problem.basis.effects();
        let Design::Sparse(x) = problem.design else {
            return Ok(Self { problem, sparse: effects.map(|z| z.gram.clone()), empty: None });
        };
        let gram = Gram::new(effects.map_or_else(|| x.clone(), |z| x.beside(z.columns())))?;
        Ok(Self { problem, sparse: Some(gram.into()), empty: Some(Design::empty(observations)) })
    }

    pub fn zeros(&self) -> Normal {
        let (dense_range, (observations, unknowns)) =
            (self.problem.dense_unknowns(), self.problem.dim());
        let size = dense_range.len();
        Normal {
            dense: Array2::zeros((size, size)),
            dense_range,
            cross: Array2::zeros((unknowns - size, size)),
            sparse: self.sparse.clone(),
            weights: Array1::zeros(self.sparse.as_ref().map_or(0, |_| observations)),
            diagonal: Array1::zeros(unknowns - size),
        }
    }

    /// Adds `Aᵀ diag(weights) A`.
    pub fn add_gram(&self, total: &mut Normal, weights: &Array1<f64>) {
        let Some(gram) = &self.sparse else {
            return self.problem.add_column_gram(&mut total.dense, weights);
        };
        let design = self.empty.as_ref().unwrap_or(self.problem.design);
        let (dense, all) = (Problem { design, ..self.problem }, Vec::from_iter(0..weights.len()));
        dense.for_weighted_rows(&all, weights.iter().copied(), |chosen, roots, rows| {
            linalg::add_gram(&mut total.dense, rows.t());
            gram.matrix.add_cross(&mut total.cross, chosen, roots, rows);
        });
        total.weights += weights;
    }
}

impl Normal {
    pub fn add_to_diagonal(&mut self, unknown: usize, value: f64) {
        let Range { start, end } = self.dense_range;
        if unknown < start {
            self.diagonal[unknown] += value;
        } else if unknown < end {
            self.dense[[unknown - start; 2]] += value;
        } else {
            self.diagonal[unknown - (end - start)] += value;
        }
    }

    /// Factorises the matrix with as little added to its diagonal as rounding allows.
    pub fn factorise(&self) -> Result<Factorised> {
        let factor = REGULARISATIONS.into_iter().find_map(|share| self.regularised(share));
        factor.ok_or(Error::Numerical("the Hessian is singular".into()))
    }

    fn regularised(&self, share: f64) -> Option<Factorised> {
        let (mut dense, mut sparse) = (self.dense.clone(), None);
        dense.diag_mut().mapv_inplace(|entry| entry * (1.0 + share));
        if let Some(gram) = &self.sparse {
            let factor = gram.factorise(&self.weights, &self.diagonal, share)?;
            let response = factor.solve_columns(self.cross.clone());
            linalg::add_product(&mut dense, -1.0, &self.cross.t(), &response);
            sparse = Some((factor, response));
        }
        Some(Factorised {
            dense: Cholesky::new(dense)?,
            dense_range: self.dense_range.clone(),
            sparse,
        })
    }

    /// About how many numbers a factorisation holds.
    pub fn factor_size(&self) -> usize {
        self.dense.len()
            + self.cross.len()
            + self.sparse.as_ref().map_or(0, |gram| gram.factor_size())
    }
}

impl Factorised {
    pub fn solve(&self, b: Array1<f64>) -> Array1<f64> {
        let Some((factor, response)) = &self.sparse else { return self.dense.solve(b) };
        let Range { start, end } = self.dense_range;
        let others = concatenate![Axis(0), b.slice(s![..start]), b.slice(s![end..])];
        let dense =
            self.dense.solve(&b.slice(s![start..end]) - linalg::product(response.t(), &others));
        let others = factor.solve(others) - linalg::product(response.view(), &dense);
        concatenate![Axis(0), others.slice(s![..start]), dense, others.slice(s![start..])]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::objective::loss::Loss;
    use crate::objective::testing::{Example, assert_close, normal};

    #[test]
    fn it_inverts_the_normal_matrix_however_the_columns_are_stored() -> Result<()> {
        for example in Example::stored_in_every_way(120, 6) {
            let penalty = example.penalty(0.0, 0.0, 0.0);
            let problem = example.problem(Loss::Squared, &penalty);
            let (weights, x) = (normal(120, 5).abs(), normal(problem.dim().1, 6));
            let columns = Columns::new(problem)?;
            let mut matrix = columns.zeros();
            columns.add_gram(&mut matrix, &weights);
            (0..x.len()).for_each(|j| matrix.add_to_diagonal(j, j as f64));

            let (coef, unpenalised) = problem.split(&x);
            let diagonal = Array1::range(0.0, x.len() as f64, 1.0);
            let b =
                problem.adjoint(&(problem.fitted(&coef, &unpenalised) * weights)) + diagonal * &x;
            assert_close(&matrix.factorise()?.solve(b), &x, 1e-11);
        }
        Ok(())
    }
}
