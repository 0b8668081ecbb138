//! The linear step of the splitting: a ridge regression whose factorisation is kept.
//!
//! It acts on the iterate's *change*, so single precision is enough: its rounding error shrinks
//! with that change.

use std::sync::Arc;

use ndarray::{Array1, Array2, Axis, s};

use crate::linalg::vector::{in_single, measured_map};
use crate::linalg::{self, Cholesky, Real};
use crate::objective::design::Design;
use crate::objective::problem::Problem;
use crate::runtime::error::{Error, Result, reserve};

/// The smallest shift, over the Gram matrix's trace, that a single-precision factor can hold.
const SMALLEST_SHIFT: f64 = 1e-10;
/// From this shift on, even the factorisation can be in single precision.
const SAFE_SHIFT: f64 = 1e-5;

/// What every ridge shares.
pub struct Gram {
    /// The design over the root of `trace`.
    single: Design<f32>,
    /// The Gram matrix of the weighted design, less the unpenalised columns, over `trace`.
    matrix: Array2<f64>,
    /// Whether that is the Gram matrix of the rows. The smaller of the two is used.
    wide: bool,
    /// The trace before the unpenalised columns were removed.
    trace: f64,
    root_weights: Array1<f64>,
}

pub struct Projection {
    gram: Arc<Gram>,
    shift: f64,
    factor: Cholesky<f32>,
}

impl Gram {
    pub fn new(problem: &Problem) -> Result<Self> {
        let (observations, coordinates) = problem.design.dim();
        let size = observations.min(coordinates) as f64;
        reserve(3.0 * size * size, "the Gram matrix", "use fewer observations or fewer entries")?;
        let (wide, root_weights) = (observations <= coordinates, problem.response.weights.sqrt());
        let (matrix, trace) =
            if wide { row_gram(problem, &root_weights) } else { column_gram(problem)? };
        let trace = if trace > 0.0 { trace } else { 1.0 };
        let single = problem.design.single(trace.sqrt().recip());
        Ok(Self { single, matrix: matrix / trace, wide, trace, root_weights })
    }
}

impl Projection {
    pub fn new(gram: Arc<Gram>) -> Self {
        let factor = Cholesky::new(Array2::zeros((0, 0))).expect("nothing to factorise");
        Self { gram, shift: 0.0, factor }
    }

    /// The mean eigenvalue of the Gram matrix.
    pub fn curvature(&self) -> f64 {
        self.gram.trace * (self.gram.matrix.diag().mean().unwrap_or(1.0)).max(SMALLEST_SHIFT)
    }

    /// The ridge in force, or zero before the first [`Self::factorise`].
    pub fn shift(&self) -> f64 {
        self.shift
    }

    /// Whether the ridge is large enough that single precision loses few digits.
    pub fn is_safe(&self) -> bool {
        self.shift >= SAFE_SHIFT * self.gram.trace
    }

    /// Sets the ridge to `shift`, or to the nearest that is safe.
    pub fn factorise(&mut self, shift: f64) -> Result<()> {
        let relative = (shift / self.gram.trace).clamp(SMALLEST_SHIFT, SMALLEST_SHIFT.recip());
        let factor = match relative >= SAFE_SHIFT {
            true => shifted_factor(&self.gram.matrix, relative),
            false => {
                shifted_factor::<f64>(&self.gram.matrix, relative).map(|factor| factor.single())
            }
        };
        self.factor = factor.ok_or(Error::Numerical("the Gram matrix overflowed".into()))?;
        self.shift = relative * self.gram.trace;
        Ok(())
    }

    /// The fitted values and the `θ` that minimise `‖X θ + Qᵀγ − rows‖²_W + shift ‖θ − coef‖²`.
    pub fn project(
        &self,
        problem: &Problem,
        rows: &Array1<f64>,
        coef: &Array1<f64>,
    ) -> (Array1<f64>, Array1<f64>) {
        let Gram { single, wide, trace, root_weights, .. } = &*self.gram;
        let (weights, root) = (&problem.response.weights, trace.sqrt());
        let forward = |coef: &Array1<f64>| in_single(coef, root, |coef| single.forward(&coef));
        let adjoint = |u: &Array1<f64>| in_single(u, root, |u| single.adjoint(&u));
        let solve = |b: &Array1<f64>| in_single(b, trace.recip(), |b| self.factor.solve(b));
        let misfit = |coef| problem.basis.remove(rows - forward(coef), weights);
        if *wide {
            let kernel_coef = solve(&(misfit(coef) * root_weights)) / root_weights;
            let kernel_coef = problem.basis.remove(kernel_coef, weights);
            (rows - &kernel_coef * self.shift, adjoint(&(kernel_coef * weights)) + coef)
        } else {
            let target = problem.basis.remove(rows.clone(), weights) * weights;
            let coef = solve(&(adjoint(&target) + coef * self.shift));
            (rows - misfit(&coef), coef)
        }
    }
}

fn shifted_factor<T: Real>(gram: &Array2<f64>, shift: f64) -> Option<Cholesky<T>> {
    let mut shifted = measured_map(gram, T::of).0;
    shifted.diag_mut().mapv_inplace(|entry| entry + T::of(shift));
    Cholesky::new(shifted)
}

fn row_gram(problem: &Problem, root_weights: &Array1<f64>) -> (Array2<f64>, f64) {
    let mut gram =
        problem.design.row_gram() * root_weights * root_weights.view().insert_axis(Axis(1));
    let trace = gram.diag().sum();
    // (I − QᵀQ) K (I − QᵀQ) = K − QᵀC − CᵀQ, where C = Q K − (Q K Qᵀ) Q / 2.
    let basis = &problem.basis.vectors * root_weights;
    let mut cross = linalg::multiply(&basis, &gram);
    cross -= &(cross.dot(&basis.t()).dot(&basis) / 2.0);
    linalg::add_product(&mut gram, -1.0, &basis.t(), &cross);
    linalg::add_product(&mut gram, -1.0, &cross.t(), &basis);
    if let Some(effects) = problem.basis.effects() {
        // The sparse columns are projected out of the rows, and then out of the columns.
        for axis in [Axis(0), Axis(1)] {
            for mut lane in gram.axis_iter_mut(axis) {
                let fit = effects.coordinates(&(&lane / root_weights), &problem.response.weights);
                lane -= &(effects.columns().product(&fit) * root_weights);
            }
        }
    }
    (linalg::row_major(gram), trace)
}

fn column_gram(problem: &Problem) -> Result<(Array2<f64>, f64)> {
    let (coordinates, weights) = (problem.design.dim().1, &problem.response.weights);
    if coordinates == 0 {
        return Ok((Array2::zeros((0, 0)), 0.0));
    }
    let mut whole = Array2::zeros([problem.dense_unknowns().end; 2]);
    problem.add_column_gram(&mut whole, weights);
    let mut gram = whole.slice(s![..coordinates, ..coordinates]).to_owned();
    let (trace, cross) = (gram.diag().sum(), whole.slice(s![..coordinates, coordinates..]));
    linalg::add_product(&mut gram, -1.0, &cross, &cross.t());
    if let Some(effects) = problem.basis.effects() {
        let cross = effects.cross(problem.design, weights)?;
        linalg::add_product(
            &mut gram,
            -1.0,
            &cross.t(),
            &effects.factor.solve_columns(cross.clone()),
        );
    }
    Ok((gram, trace))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::objective::loss::Loss;
    use crate::objective::testing::{Example, assert_close, normal};

    #[test]
    fn sparse_columns_project_as_their_dense_twin_does() -> Result<()> {
        for columns in [6, 100] {
            let mut results = Vec::new();
            for example in Example::stored_in_every_way(90, columns) {
                let penalty = example.penalty(0.0, 0.0, 0.0);
                let problem = example.problem(Loss::Squared, &penalty);
                let mut projection = Projection::new(Gram::new(&problem)?.into());
                projection.factorise(0.4)?;
                results.push(projection.project(&problem, &normal(90, 5), &normal(columns, 6)));
            }
            for (fitted, coef) in &results[1..] {
                assert_close(fitted, &results[0].0, 1e-4);
                assert_close(coef, &results[0].1, 1e-4);
            }
        }
        Ok(())
    }

    #[test]
    fn it_meets_the_normal_equations_from_either_gram_matrix() -> Result<()> {
        for columns in [5, 30] {
            let example = Example::new(15, &[columns]);
            let penalty = example.penalty(0.0, 0.0, 0.0);
            let problem = example.problem(Loss::Squared, &penalty);
            let mut projection = Projection::new(Gram::new(&problem)?.into());
            projection.factorise(0.4)?;
            let (rows, centre) = (normal(15, 5), normal(columns, 6));
            let (fitted, coef) = projection.project(&problem, &rows, &centre);

            let misfit = (rows - &fitted) * &example.response.weights;
            assert_close(&misfit.dot(&example.x), &((&coef - centre) * 0.4), 1e-5);
            let intercepts = fitted - example.x.dot(&coef);
            assert!(misfit.sum().abs() < 1e-6 && intercepts.std(0.0) < 1e-5);
        }
        Ok(())
    }
}
