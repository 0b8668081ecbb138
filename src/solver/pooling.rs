//! For tall data: solve on the rows near a first fit, and pool those that lie well above or below
//! it.
//!
//! The check loss of a pool's mean row is at most the sum of its rows' losses, and equal when
//! their residuals share a sign. So the pooled problem's bound holds for the whole problem, and
//! its optimum is the whole problem's once no pooled row has crossed (Portnoy and Koenker, 1997).

use std::borrow::Cow;

use ndarray::{Array1, Axis, Zip, s};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::linalg::{
    self,
    vector::{max_abs, size_at},
};
use crate::objective::basis::Basis;
use crate::objective::design::Design;
use crate::objective::problem::{Dual, Primal, Problem, Response, Solution, Stop};
use crate::runtime::error::{Result, reserve};

/// A method for the smaller problems, given a start.
pub trait Method: Fn(Problem, &Solution, Stop) -> Result<Solution> {}
impl<F: Fn(Problem, &Solution, Stop) -> Result<Solution>> Method for F {}

/// Solves on about `wanted` rows, then on more and more, until the whole gap is within `stop.tol`.
pub fn solve(
    problem: Problem,
    leverages: &Array1<f64>,
    start: &Solution,
    mut wanted: usize,
    stop: Stop,
    method: impl Method,
) -> Result<Solution> {
    // The anchor is the fit by which rows are judged to be near, above or below.
    let (mut anchor, mut spent) = (Cow::Borrowed(start), 0);
    let mut kept = vec![false; leverages.len()];
    while 2 * wanted < kept.len() {
        let distances = anchor.primal.residuals.abs() / leverages;
        let radius = size_at(&distances, wanted as f64 / kept.len() as f64);
        kept.iter_mut().zip(&distances).for_each(|(kept, &distance)| *kept |= distance <= radius);

        let mut found = Reduced::pooled(&problem, &kept, &anchor.primal)?.solve(
            &problem,
            &anchor,
            stop.after(spent),
            &method,
        )?;
        spent += found.iterations;
        found.iterations = spent;
        // An outlier was pooled as if winsorised, so it has crossed once the fit has moved that far.
        let has_crossed = |&i: &usize| {
            let (before, after) = (anchor.primal.residuals[i], found.primal.residuals[i]);
            let winsorised = problem.response.winsorised(problem.loss, before);
            !kept[i] && (after - (before - winsorised) < 0.0) != (before < 0.0)
        };
        let crossed: Vec<usize> = (0..kept.len()).filter(has_crossed).collect();
        if crossed.is_empty() || problem.is_solved(&found, stop.tol) || spent >= stop.max_iter {
            return Ok(found);
        }
        // A few crossings mean that this fit is close; many, that too few rows held it in place.
        if 4 * crossed.len() <= wanted {
            crossed.into_iter().for_each(|i| kept[i] = true);
            (anchor, wanted) = (Cow::Owned(found), wanted + wanted / 8);
        } else {
            wanted *= 2;
        }
    }
    let found = method(problem, &anchor, stop.after(spent))?;
    Ok(Solution { iterations: spent + found.iterations, ..found })
}

/// The fit to about `size` rows drawn at random, as a start for the whole problem.
pub fn fit_sample(
    problem: Problem,
    size: usize,
    stop: Stop,
    method: impl Method,
) -> Result<Solution> {
    let (mut random, observations) = (Pcg64::seed_from_u64(0), problem.dim().0);
    let rows = (0..observations).filter(|_| random.random_range(0..observations) < size).collect();
    let found = Reduced::new(&problem, rows, Vec::new(), &problem.response.y)?.solve(
        &problem,
        &problem.origin(),
        stop,
        &method,
    )?;
    Ok(Solution { dual: found.dual.as_guide(), ..found })
}

/// Roughly how far each fitted value moves when the unknowns do: the length of its row, with the
/// design scaled so that a typical column has unit size, as the basis's vectors have.
pub fn leverages(problem: &Problem) -> Array1<f64> {
    let mut squares = problem.design.row_norms().pow2();
    squares *= problem.design.dim().1 as f64
        / squares.dot(&problem.response.weights).max(f64::MIN_POSITIVE);
    problem
        .basis
        .vectors
        .outer_iter()
        .for_each(|vector| squares.zip_mut_with(&vector, |sum, entry| *sum += entry * entry));
    squares.mapv_into(|square| square.sqrt().max(1e-9))
}

/// Some rows of a problem, then one mean row for each pool.
struct Reduced {
    rows: Vec<usize>,
    /// For each pool, every row's share of its weight.
    pools: Vec<Array1<f64>>,
    design: Design,
    basis: Basis,
    response: Response,
}

impl Reduced {
    /// Pools the rows that are not `kept` by the sign of their residuals at `anchor`.
    fn pooled(problem: &Problem, kept: &[bool], anchor: &Primal) -> Result<Self> {
        let Problem { response, loss, .. } = *problem;
        let pool = |below: bool| {
            Zip::from(kept).and(&anchor.residuals).and(&response.weights).map_collect(
                |&kept, &residual, &weight| {
                    if !kept && (residual < 0.0) == below { weight } else { 0.0 }
                },
            )
        };
        let pools =
            [false, true].map(pool).into_iter().filter(|members| members.sum() > 0.0).collect();
        // One outlier would otherwise make an outlier of its whole pool.
        let mut winsorised_y = response.y.clone();
        if max_abs(&anchor.residuals) > response.winsorised(loss, f64::INFINITY) {
            winsorised_y = problem.fitted(&anchor.coef, &anchor.unpenalised);
            winsorised_y
                .zip_mut_with(&anchor.residuals, |y, &r| *y += response.winsorised(loss, r));
        }
        Self::new(problem, (0..kept.len()).filter(|&i| kept[i]).collect(), pools, &winsorised_y)
    }

    /// `pools` holds the weights of each pool's members, and `pooled_y` their responses.
    fn new(
        problem: &Problem,
        rows: Vec<usize>,
        mut pools: Vec<Array1<f64>>,
        pooled_y: &Array1<f64>,
    ) -> Result<Self> {
        let Problem { design, response, .. } = *problem;
        reserve(
            4.0 * rows.len() as f64 * problem.dim().1 as f64,
            "the rows near the fit",
            "use fewer entries",
        )?;
        let mut matrix = problem.rows(&rows, &vec![1.0; rows.len()]);
        let [mut y, mut weights] =
            [&response.y, &response.weights].map(|v| v.select(Axis(0), &rows).to_vec());
        for shares in &mut pools {
            weights.push(shares.sum());
            *shares *= weights[weights.len() - 1].recip();
            y.push(pooled_y.dot(shares));
            matrix.push_row(problem.adjoint(shares).view()).expect("one entry for each unknown");
        }
        let weights = Array1::from(weights);
        let response =
            Response { y: y.into(), weights: &weights / weights.sum(), spread: response.spread };
        let coordinates = design.dim().1;
        let columns = matrix.slice(s![.., coordinates..]).t().as_standard_layout().into_owned();
        let basis = Basis::new(matrix.nrows(), false).extended(columns, &response.weights)?;
        let design = Design::Dense(linalg::row_major(matrix.slice_move(s![.., ..coordinates])));
        Ok(Self { rows, pools, design, basis, response })
    }

    /// A vector over all rows, as this problem sees it.
    fn restrict(&self, v: &Array1<f64>) -> Array1<f64> {
        self.rows
            .iter()
            .map(|&i| v[i])
            .chain(self.pools.iter().map(|shares| shares.dot(v)))
            .collect()
    }

    /// Solves from `start`, and returns the result in terms of the `whole` problem.
    fn solve(
        &self,
        whole: &Problem,
        start: &Solution,
        stop: Stop,
        method: &impl Method,
    ) -> Result<Solution> {
        let problem = Problem {
            design: &self.design,
            basis: &self.basis,
            response: &self.response,
            ..*whole
        };
        let unpenalised_fit = self.restrict(&whole.basis.combine(&start.primal.unpenalised));
        let (coef, unpenalised) = (
            start.primal.coef.clone(),
            self.basis.coordinates(&unpenalised_fit, &self.response.weights),
        );
        let residuals = &self.response.y - problem.fitted(&coef, &unpenalised);
        let primal = Primal { coef, unpenalised, residuals, ..start.primal };
        let dual = start.dual.guide_with(self.restrict(&start.dual.slopes));
        let found = method(problem, &Solution::new(primal, dual, 0), stop)?;
        let Solution { primal, dual, .. } = found;

        // Giving each row its pool's slope leaves `Xᵀu` as it is, and so the dual point feasible.
        let mut slopes = Array1::zeros(whole.response.y.len());
        self.rows.iter().zip(&dual.slopes).for_each(|(&i, &slope)| slopes[i] = slope);
        for (shares, &slope) in self.pools.iter().zip(dual.slopes.slice(s![self.rows.len()..])) {
            slopes.zip_mut_with(shares, |entry, &share| *entry += f64::from(share > 0.0) * slope);
        }
        let unpenalised = self.basis.coefficients(&primal.unpenalised);
        let residuals = &whole.response.y - whole.fitted(&primal.coef, &unpenalised);
        Ok(Solution {
            primal: Primal { unpenalised, residuals, ..primal },
            dual: Dual { slopes, ..dual },
            ..found
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::objective::loss::Loss;
    use crate::objective::testing::{Example, assert_optimal, stop};
    use crate::runtime::control::Control;
    use crate::solver::simplex;

    #[test]
    fn the_pooled_optimum_is_the_whole_problems_from_any_start() -> Result<()> {
        let (mut example, control) = (Example::new(800, &[2]), Control::default());
        example.response.y[5] = 1e3;
        let penalty = example.penalty(0.0, 0.01, 0.0);
        let (problem, stop) = (example.problem(Loss::Check(0.8), &penalty), stop(1e-10, &control));
        let largest = std::cell::Cell::new(0);
        let method = |problem: Problem, start: &Solution, stop: Stop| {
            largest.set(largest.get().max(problem.dim().0));
            simplex::solve(problem, start, stop)
        };
        let sampled = fit_sample(problem, 250, stop, method)?;
        assert_optimal(
            &problem,
            &solve(problem, &leverages(&problem), &sampled, 150, stop, method)?,
            1e-10,
        );
        assert!(largest.get() < 400, "a good start spares most rows");
        let cold = solve(problem, &leverages(&problem), &problem.origin(), 20, stop, method)?;
        assert_optimal(&problem, &cold, 1e-10);
        Ok(())
    }
}
