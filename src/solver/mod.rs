//! Chooses among the methods and chains them. None of them knows another.

mod cost;
mod incremental;
mod interior;
mod pooling;
mod simplex;
mod splitting;

pub use incremental::Incremental;
use ndarray::{Array1, Array2, s};

use self::cost::Costs;
use self::splitting::Splitting;
use crate::design::Design;
use crate::error::{Result, reserve};
use crate::knob;
use crate::loss::Loss;
use crate::linalg::vector::max_abs;
use crate::penalty::{Penalty, Sharp};
use crate::problem::{Problem, Solution, Stop};

/// Solves problems that share a design, a basis and a response, and keeps what they have in common.
#[derive(Default)]
pub struct Solver {
    splitting: Option<Splitting>,
    /// The weighted length of the design's longest column.
    longest_column: Option<f64>,
}

impl Solver {
    /// Solves to a relative gap of `stop.tol`, or exactly if the problem is a linear programme.
    /// `warm` is the solution for another penalty or another quantile level.
    pub fn solve(&mut self, problem: Problem, warm: Option<&Solution>, stop: Stop) -> Result<Solution> {
        let free = problem.penalty.free_coordinates();
        if free.len() < problem.design.dim().1 && self.is_barely_penalised(&problem) {
            let solution = solve_without_penalty(problem, stop)?;
            if problem.is_solved(&solution, stop.tol) {
                return Ok(solution);
            }
        }
        if !free.is_empty() {
            return solve_with_free_coordinates(problem, &free, warm, stop);
        }
        let mut start = problem.origin();
        if let Some(warm) = warm {
            let multipliers = start.dual.multipliers;
            start = Solution { iterations: 0, ..warm.clone() };
            start.primal.penalty = problem.penalty.value(&warm.primal.coef)?;
            // The old dual point is a guide, and no bound.
            start.dual.conjugate = f64::INFINITY;
            if multipliers.len() != warm.dual.multipliers.len() {
                start.dual.multipliers = multipliers;
            }
        }
        match problem.loss {
            Loss::Check(level) if problem.penalty.is_polyhedral() && (stop.proven || problem.design.dim().1 <= 50) => self.solve_exactly(problem, level, start, warm.is_some(), stop),
            Loss::Squared if problem.design.dim().1 == 0 => least_squares(problem),
            _ => self.solve_to_gap(problem, start, stop),
        }
    }

    /// Whether the penalty is so slight that rounding in `Xᵀu` could hide it from the certificate.
    fn is_barely_penalised(&mut self, problem: &Problem) -> bool {
        let Problem { design, response, penalty, .. } = problem;
        let length = *self.longest_column.get_or_insert_with(|| max_abs(&design.column_squares(&response.weights)).sqrt());
        let slope = penalty.norms.iter().map(|norm| norm.alpha).sum::<f64>()
            + max_abs(&penalty.entrywise.l1)
            + penalty.entrywise.ridge * response.spread / length;
        let loss_slope = if problem.loss == Loss::Squared { response.spread } else { 1.0 };
        slope < 1e-8 * length * loss_slope && problem.dim().1 <= problem.dim().0.max(1000)
    }

    fn split(&mut self, problem: Problem, start: &Solution, stop: Stop) -> Result<Solution> {
        let splitting = match &mut self.splitting {
            Some(splitting) => splitting,
            empty => empty.insert(Splitting::new(&problem)?),
        };
        splitting.solve(problem, start, stop)
    }

    /// A rough fit, good enough to tell which rows lie far from the final one.
    fn pilot(&mut self, problem: Problem, start: &Solution, stop: Stop) -> Result<Solution> {
        self.split(problem, start, Stop { max_iter: stop.max_iter.min(knob("PILOT", 30.0) as usize), ..stop })
    }

    fn solve_exactly(&mut self, problem: Problem, level: f64, start: Solution, warm: bool, stop: Stop) -> Result<Solution> {
        let simplex = |problem: Problem, start: &Solution, stop: Stop| simplex::solve(problem, level, start, stop);
        if !Costs::new(&problem).pooled {
            if knob("LPPILOT", 100.0) > 0.0 && !warm {
                let pilot = self.split(problem, &start, Stop { max_iter: knob("LPPILOT", 100.0) as usize, ..stop })?;
                return simplex(problem, &pilot, stop);
            }
            return simplex(problem, &start, stop);
        }
        let pilot = self.pilot(problem, &start, stop)?;
        then(pilot, stop, |pilot, stop| pooling::solve(problem, pilot, Stop { tol: simplex::EXACT, ..stop }, simplex))
    }

    /// Splitting gets about as much time as the interior-point method would take, and so the two
    /// together take at most a small multiple of the faster one's.
    fn solve_to_gap(&mut self, problem: Problem, start: Solution, stop: Stop) -> Result<Solution> {
        let costs = Costs::new(&problem);
        let Some(patience) = costs.patience() else { return self.split(problem, &start, stop) };
        let hopeful = patience as f64 >= knob("HOPE", 50.0) * -stop.tol.ln() || (!stop.proven && patience as f64 >= knob("RHOPE", 60.0));
        let patience = stop.max_iter.min(patience);
        let first = match (hopeful, costs.pooled) {
            (true, _) => self.split(problem, &start, Stop { max_iter: patience, ..stop })?,
            (false, true) => self.pilot(problem, &start, stop)?,
            (false, false) => start,
        };
        if problem.is_solved(&first, stop.tol) || (hopeful && first.iterations < patience) {
            return Ok(first);
        }
        then(first, stop, |first, stop| match costs.pooled {
            true => pooling::solve(problem, first, stop, interior::solve),
            false => interior::solve(problem, first, stop),
        })
    }
}

/// Goes on from `first` with another method, if any iterations are left.
fn then(first: Solution, stop: Stop, method: impl FnOnce(&Solution, Stop) -> Result<Solution>) -> Result<Solution> {
    if first.iterations >= stop.max_iter {
        return Ok(first);
    }
    let second = method(&first, stop.after(first.iterations))?;
    Ok(Solution { iterations: first.iterations + second.iterations, ..second })
}

/// With only unpenalised columns, the squared loss is minimised by a projection.
fn least_squares(problem: Problem) -> Result<Solution> {
    let Problem { basis, response, .. } = problem;
    let mut unpenalised = basis.coordinates(&response.y, &response.weights);
    unpenalised += &basis.coordinates(&(&response.y - basis.combine(&unpenalised)), &response.weights);
    let primal = problem.primal(Sharp { coef: Array1::zeros(0), rank: None }, unpenalised)?;
    Ok(Solution { dual: problem.dual(primal.residuals.clone(), Vec::new(), &primal)?, primal, iterations: 1 })
}

/// The unpenalised optimum bounds the penalised one, so the gap of this fit is its penalty.
fn solve_without_penalty(problem: Problem, stop: Stop) -> Result<Solution> {
    let nothing = Penalty::lasso(Array1::zeros(problem.design.dim().1));
    let mut solution = Solver::default().solve(Problem { penalty: &nothing, ..problem }, None, stop)?;
    solution.primal.penalty = problem.penalty.value(&solution.primal.coef)?;
    solution.dual.multipliers = problem.origin().dual.multipliers;
    Ok(solution)
}

/// Moves the coordinates that no penalty touches into the basis. That settles collinearity among
/// them, and makes the dual point orthogonal to them as the certificate requires.
fn solve_with_free_coordinates(problem: Problem, free: &[usize], warm: Option<&Solution>, stop: Stop) -> Result<Solution> {
    let (observations, coordinates) = problem.design.dim();
    reserve(3.0 * observations as f64 * free.len() as f64, "an unpenalised fit", "add a penalty")?;
    let weights = &problem.response.weights;
    let basis = problem.basis.extended(problem.design.columns(free), weights)?;
    // The free coordinates now add nothing, so any positive weight keeps them at zero.
    let (nothing, whole) = (Design::Dense(Array2::zeros((observations, 0))), free.len() == coordinates);
    let l1 = &problem.penalty.entrywise.l1;
    let filler = problem.design.column_squares(weights).sqrt() + max_abs(l1);
    let l1 = l1.iter().zip(filler).map(|(&weight, filler)| if weight > 0.0 { weight } else { filler });
    let penalty = Penalty::lasso(l1.filter(|_| !whole).collect());
    let reduced = Problem { design: if whole { &nothing } else { problem.design }, basis: &basis, penalty: &penalty, ..problem };

    let warm = warm.map(|warm| {
        let mut start = reduced.origin();
        let fitted = problem.fitted(&warm.primal.coef, &warm.primal.unpenalised);
        start.primal.unpenalised = basis.coordinates(&fitted, weights);
        start.primal.residuals -= &basis.combine(&start.primal.unpenalised);
        start
    });
    let mut solution = Solver::default().solve(reduced, warm.as_ref(), stop)?;

    let (old, coefficients) = (problem.basis.len(), basis.coefficients(&solution.primal.unpenalised));
    if whole {
        (solution.primal.coef, solution.dual.gradient) = (Array1::zeros(coordinates), Array1::zeros(coordinates));
    }
    for (&j, coefficient) in free.iter().zip(coefficients.slice(s![old..])) {
        solution.primal.coef[j] += coefficient;
        solution.dual.gradient[j] = 0.0;
    }
    solution.primal.unpenalised = coefficients.slice(s![..old]).to_owned();
    Ok(solution)
}
