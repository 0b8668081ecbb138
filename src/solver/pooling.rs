//! For tall data: solve on the rows near a first fit, and pool those that lie well above or below it.
//!
//! The check loss of a pool's mean row is at most the sum of its rows' losses, and equal when
//! their residuals share a sign. So the pooled problem's bound holds for the whole problem, and
//! its optimum is the whole problem's once no pooled row has crossed (Portnoy and Koenker, 1997).

use ndarray::{Array1, Axis, Zip, concatenate, s};

use crate::basis::Basis;
use crate::design::Design;
use crate::error::Result;
use crate::knob;
use crate::linalg::{self, product};
use crate::penalty::Sharp;
use crate::problem::{Primal, Problem, Response, Solution, Stop};

/// How many rows to start with.
pub fn working_rows(problem: &Problem) -> usize {
    let (observations, unknowns) = problem.dim();
    50 + (knob("PM", 2.0) * unknowns as f64 + knob("PN", 1.0) * ((observations * unknowns) as f64).sqrt()) as usize
}

/// Solves with `inner` on more and more rows, until the whole problem's gap is within `stop.tol`.
pub fn solve(
    problem: Problem,
    start: &Solution,
    stop: Stop,
    inner: impl Fn(Problem, &Solution, Stop) -> Result<Solution>,
) -> Result<Solution> {
    let leverages = leverages(&problem);
    let (mut current, mut wanted) = (Solution { iterations: 0, ..start.clone() }, working_rows(&problem));
    let mut kept = vec![false; leverages.len()];
    let mut anchor = current.clone();
    while 2 * wanted < kept.len() {
        let mut distances: Vec<(f64, usize)> = (anchor.primal.residuals.abs() / &leverages).into_iter().zip(0..).collect();
        distances.select_nth_unstable_by(wanted, |a, b| a.0.total_cmp(&b.0));
        distances[..wanted].iter().for_each(|&(_, i)| kept[i] = true);

        let pooled = Pooled::new(&problem, &kept, &anchor.primal)?;
        let found = pooled.solve(&problem, &anchor, stop.after(current.iterations), &inner)?;
        current = Solution { iterations: current.iterations + found.iterations, ..found };
        let crossed: Vec<usize> =
            (0..kept.len()).filter(|&i| !kept[i] && (current.primal.residuals[i] < 0.0) != (anchor.primal.residuals[i] < 0.0)).collect();
        if knob("V", 0.0) > 0.0 { eprintln!("pool {} crossed {} gap {:.1e}", pooled.rows.len(), crossed.len(), problem.gap(&current.primal, &current.dual).relative); }
        if crossed.is_empty() || problem.is_solved(&current, stop.tol) || current.iterations >= stop.max_iter {
            return Ok(current);
        }
        // A few crossings mean that this fit is close; many, that too few rows held it in place.
        if 4 * crossed.len() <= wanted {
            crossed.into_iter().for_each(|i| kept[i] = true);
            anchor = current.clone();
            wanted += wanted / 8;
        } else {
            wanted *= 2;
        }
    }
    let found = inner(problem, &anchor, stop.after(current.iterations))?;
    Ok(Solution { iterations: current.iterations + found.iterations, ..found })
}

/// Roughly how far each fitted value moves when the unknowns do.
fn leverages(problem: &Problem) -> Array1<f64> {
    let mut squares = problem.design.row_norms().pow2();
    squares *= problem.design.dim().1 as f64 / squares.dot(&problem.response.weights).max(f64::MIN_POSITIVE);
    problem.basis.vectors.outer_iter().for_each(|vector| squares.zip_mut_with(&vector, |sum, entry| *sum += entry * entry));
    squares.mapv(|square| square.sqrt().max(1e-9))
}

/// The kept rows, then one mean row for each pool that has members.
struct Pooled {
    rows: Vec<usize>,
    /// For each pool, its members' shares of its weight.
    pools: Vec<Array1<f64>>,
    design: Design,
    basis: Basis,
    response: Response,
}

impl Pooled {
    fn new(problem: &Problem, kept: &[bool], anchor: &Primal) -> Result<Self> {
        // One outlier would otherwise make an outlier of its whole pool.
        let residuals = &anchor.residuals;
        let tamed_y = problem.fitted(&anchor.coef, &anchor.unpenalised) + residuals.mapv(|r| problem.response.pulled_in(problem.loss, r));
        let Response { y, weights, spread } = problem.response;
        let rows: Vec<usize> = (0..kept.len()).filter(|&i| kept[i]).collect();
        let mut matrix = problem.rows(&rows, &vec![1.0; rows.len()]);
        let (mut pooled_y, mut pooled_weights) = (y.select(Axis(0), &rows).to_vec(), weights.select(Axis(0), &rows).to_vec());
        let mut pools = Vec::new();
        for below in [false, true] {
            let members = Zip::from(kept).and(residuals).and(weights).map_collect(|&kept, &residual, &weight| {
                if !kept && (residual < 0.0) == below { weight } else { 0.0 }
            });
            let weight = members.sum();
            if weight > 0.0 {
                let shares = members / weight;
                let mean = concatenate![Axis(0), problem.design.adjoint(&shares), product(problem.basis.vectors.view(), &shares)];
                matrix.push_row(mean.view()).expect("one entry for each unknown");
                pooled_y.push(tamed_y.dot(&shares));
                pooled_weights.push(weight);
                pools.push(shares);
            }
        }
        let coordinates = problem.design.dim().1;
        let response = Response { y: pooled_y.into(), weights: pooled_weights.into(), spread: *spread };
        let columns = matrix.slice(s![.., coordinates..]).t().as_standard_layout().into_owned();
        let basis = Basis::new(matrix.nrows(), false).extended(columns, &response.weights)?;
        let design = Design::Dense(linalg::row_major(matrix.slice_move(s![.., ..coordinates])));
        Ok(Self { rows, pools, design, basis, response })
    }

    /// A vector over all rows, as this problem sees it.
    fn restrict(&self, v: &Array1<f64>) -> Array1<f64> {
        self.rows.iter().map(|&i| v[i]).chain(self.pools.iter().map(|shares| shares.dot(v))).collect()
    }

    /// Solves from `start`, and returns the result as a solution of the `whole` problem.
    fn solve(
        &self,
        whole: &Problem,
        start: &Solution,
        stop: Stop,
        inner: impl Fn(Problem, &Solution, Stop) -> Result<Solution>,
    ) -> Result<Solution> {
        let problem = Problem { design: &self.design, basis: &self.basis, response: &self.response, ..*whole };
        let mut warm = start.clone();
        let unpenalised_fit = self.restrict(&whole.basis.combine(&start.primal.unpenalised));
        warm.primal.unpenalised = self.basis.coordinates(&unpenalised_fit, &self.response.weights);
        warm.primal.residuals = &self.response.y - problem.fitted(&warm.primal.coef, &warm.primal.unpenalised);
        // The gradient still guides the choice of columns, but the bound does not carry over.
        warm.dual.slopes = Array1::zeros(self.response.y.len());
        warm.dual.conjugate = f64::INFINITY;
        let Solution { primal, dual, iterations } = inner(problem, &warm, stop)?;

        let mut slopes = Array1::zeros(whole.response.y.len());
        self.rows.iter().zip(&dual.slopes).for_each(|(&i, &slope)| slopes[i] = slope);
        for (shares, &slope) in self.pools.iter().zip(dual.slopes.slice(s![self.rows.len()..])) {
            slopes.zip_mut_with(shares, |entry, &share| *entry += f64::from(share > 0.0) * slope);
        }
        let primal = whole.primal(Sharp { coef: primal.coef, rank: primal.rank }, self.basis.coefficients(&primal.unpenalised))?;
        Ok(Solution { dual: whole.dual(slopes, dual.multipliers, &primal)?, primal, iterations })
    }
}
