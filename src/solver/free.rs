//! Reductions for coordinates that carry no penalty, or too little to matter.

use ndarray::{Array1, s};

use crate::linalg::vector::{max_abs, weighted_quantile};
use crate::objective::design::Design;
use crate::objective::penalty::{Penalty, Structured};
use crate::objective::problem::{Primal, Problem, Solution};
use crate::objective::route::Route;
use crate::runtime::error::Result;

/// With only unpenalised columns, the squared loss is minimised by a projection.
pub fn least_squares(problem: Problem) -> Result<Solution> {
    let Problem { basis, response, .. } = problem;
    let mut unpenalised = basis.coordinates(&response.y, &response.weights);
    // A second projection removes the rounding of the first.
    unpenalised +=
        &basis.coordinates(&(&response.y - basis.combine(&unpenalised)), &response.weights);
    let primal = problem.primal(Structured { coef: Array1::zeros(0), rank: None }, unpenalised)?;
    let dual = problem.dual(primal.residuals.clone(), Vec::new(), &primal)?;
    Ok(Solution::new(primal, dual, 1))
}

/// Moves the unpenalised columns to their least-squares fit, shifted to the level, unless outliers
/// make that worse. As a start among fixed effects it saves a fifth of the factorisations.
pub fn project(problem: &Problem, fit: &mut Primal) {
    let Problem { basis, response, loss, .. } = problem;
    let weights = &response.weights;
    let remainder = basis.remove(fit.residuals.clone(), weights);
    let shift = weighted_quantile(&remainder, weights, loss.level());
    let step = basis.coordinates(&(&fit.residuals + shift), weights);
    let residuals = &fit.residuals - basis.combine(&step);
    if loss.mean(&residuals, weights) < loss.mean(&fit.residuals, weights) {
        fit.unpenalised += &step;
        fit.residuals = residuals;
    }
}

/// The unpenalised optimum bounds the penalised one, so the gap of this fit is its penalty.
pub fn ignoring_penalty(
    problem: Problem,
    solve: impl FnOnce(Problem) -> Result<Solution>,
) -> Result<Solution> {
    let nothing = Penalty::lasso(Array1::zeros(problem.design.dim().1));
    let mut solution = solve(Problem { penalty: &nothing, ..problem })?;
    solution.primal.penalty = problem.penalty.value(&solution.primal.coef)?;
    solution.dual.multipliers = problem.origin().dual.multipliers;
    Ok(solution)
}

/// Moves the free coordinates into the basis. That settles collinearity among them, and makes the
/// dual point orthogonal to them, as the certificate requires.
pub fn absorbing(
    problem: Problem,
    warm: Option<&Solution>,
    solve: impl FnOnce(Problem, Option<&Solution>) -> Result<Solution>,
) -> Result<Solution> {
    let (observations, coordinates) = problem.design.dim();
    let free = &problem.penalty.free_coordinates();
    let (weights, whole) = (&problem.response.weights, free.len() == coordinates);
    let basis = problem.basis.extended_by(problem.design, free, weights)?;
    let nothing = Design::empty(observations);
    let design = if whole { &nothing } else { problem.design };
    // The free coordinates now add nothing, so any positive weight keeps them at zero.
    let l1 = &problem.penalty.entrywise.l1;
    let fillers = design.column_squares(weights).sqrt() + max_abs(l1);
    let penalty = Penalty::lasso(
        l1.iter().zip(fillers).map(|(&l1, filler)| if l1 > 0.0 { l1 } else { filler }).collect(),
    );
    let reduced = Problem { design, basis: &basis, penalty: &penalty, ..problem };

    let warm = warm.map(|warm| {
        let mut start = reduced.origin();
        if !whole {
            (start.primal.coef, start.dual.gradient) =
                (warm.primal.coef.clone(), warm.dual.gradient.clone());
            free.iter().for_each(|&j| start.primal.coef[j] = 0.0);
        }
        let (fitted, penalised) = (
            problem.fitted(&warm.primal.coef, &warm.primal.unpenalised),
            design.forward(&start.primal.coef),
        );
        start.primal.unpenalised = basis.coordinates(&(fitted - &penalised), weights);
        start.primal.residuals -= &(basis.combine(&start.primal.unpenalised) + penalised);
        start.dual.slopes = basis.remove(warm.dual.slopes.clone(), weights);
        start
    });
    let mut solution = solve(reduced, warm.as_ref())?;
    let added = basis.len().saturating_sub(problem.basis.len());
    if added < free.len() {
        let squares = problem.design.column_squares(weights);
        if added < free.iter().filter(|&&j| squares[j] > 0.0).count() {
            solution.routes.insert(0, Route::Collinear);
        }
    }

    let (old, coefficients) =
        (problem.basis.len(), basis.coefficients(&solution.primal.unpenalised));
    if whole {
        (solution.primal.coef, solution.dual.gradient) =
            (Array1::zeros(coordinates), Array1::zeros(coordinates));
    }
    for (&j, coefficient) in free.iter().zip(coefficients.slice(s![old..])) {
        solution.primal.coef[j] += coefficient;
        solution.dual.gradient[j] = 0.0;
    }
    solution.primal.unpenalised = coefficients.slice(s![..old]).to_owned();
    Ok(solution)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::objective::loss::Loss;
    use crate::objective::testing::{Example, assert_close, stop, unknowns};
    use crate::runtime::control::Control;
    use crate::solver::simplex;

    #[test]
    fn absorbing_every_column_gives_least_squares() -> Result<()> {
        let example = Example::new(20, &[4]);
        let penalty = example.penalty(0.0, 0.0, 0.0);
        let problem = example.problem(Loss::Squared, &penalty);
        let solution = absorbing(problem, None, |reduced, _| least_squares(reduced))?;
        assert_close(&unknowns(&solution.primal), &example.ridge(0.0), 1e-13);
        Ok(())
    }

    #[test]
    fn an_absorbed_column_is_the_limit_of_a_vanishing_weight() -> Result<()> {
        let (example, control) = (Example::new(25, &[3]), Control::default());
        let exact =
            |problem: Problem| simplex::solve(problem, &problem.origin(), stop(1e-10, &control));
        let [free, slight] =
            [0.0, 1e-9].map(|weight| Penalty::lasso(ndarray::array![0.1, weight, 0.1]));
        let absorbed =
            absorbing(example.problem(Loss::Check(0.3), &free), None, |reduced, _| exact(reduced))?;
        let limit = exact(example.problem(Loss::Check(0.3), &slight))?;
        assert_close(&unknowns(&absorbed.primal), &unknowns(&limit.primal), 1e-12);
        Ok(())
    }
}
