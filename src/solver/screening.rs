//! A lasso on a working set of columns, which grows until no other column is worth its penalty.
//!
//! The interior-point method factorises a matrix with a row for every column that it is given. With
//! thousands of sparse columns that matrix fills in, though a lasso will use few of them.

use ndarray::{Array1, Axis};

use super::pooling::Method;
use crate::objective::design::Design;
use crate::objective::penalty::Penalty;
use crate::objective::problem::{Primal, Problem, Solution, Stop};
use crate::runtime::error::Result;

/// Room for new columns in each round, if they are sparse and if they are dense. More make an
/// iteration dearer, and save rounds.
const NEW_SPARSE_COLUMNS: usize = 1000;
const NEW_DENSE_COLUMNS: usize = 150;

/// Every coordinate must have a positive lasso weight, and no other penalty.
pub fn solve(
    problem: Problem,
    start: &Solution,
    stop: Stop,
    method: impl Method,
) -> Result<Solution> {
    let Problem { design, basis, response, loss, penalty } = problem;
    let (l1, weights) = (&penalty.entrywise.l1, &response.weights);
    let room =
        if matches!(design, Design::Sparse(_)) { NEW_SPARSE_COLUMNS } else { NEW_DENSE_COLUMNS };
    let mut used: Vec<bool> = start.primal.coef.iter().map(|&coef| coef != 0.0).collect();
    let slopes = basis.remove(start.primal.residuals.mapv(|r| loss.subgradient(r)), weights);
    let mut gradient = design.adjoint(&(slopes * weights));
    let (mut primal, mut spent) = (start.primal.clone(), 0);
    loop {
        let (mut working, mut others): (Vec<usize>, Vec<usize>) =
            (0..used.len()).partition(|&j| used[j]);
        let worth = |j: usize| gradient[j].abs() / l1[j];
        others.sort_unstable_by(|&a, &b| worth(b).total_cmp(&worth(a)).then(a.cmp(&b)));
        others.truncate(room.max(working.len() / 2));
        working.extend(others);
        working.sort_unstable();
        working.iter().for_each(|&j| used[j] = true);

        let (design, penalty) =
            (&design.select(&working), &Penalty::lasso(l1.select(Axis(0), &working)));
        let restricted = Problem { design, penalty, ..problem };
        let first = Primal { coef: primal.coef.select(Axis(0), &working), ..primal };
        let found = method(
            restricted,
            &Solution::new(first, restricted.origin().dual, 0),
            stop.after(spent),
        )?;
        spent += found.iterations;

        let mut coef = Array1::zeros(used.len());
        working.iter().zip(&found.primal.coef).for_each(|(&j, &value)| coef[j] = value);
        primal = Primal { coef, ..found.primal };
        gradient = problem.design.adjoint(&(&found.dual.slopes * weights));
        let dual = problem.dual(found.dual.slopes, Vec::new(), &primal)?;
        let complete = (0..used.len()).all(|j| used[j] || gradient[j].abs() <= l1[j]);
        if complete || spent >= stop.max_iter || problem.gap(&primal, &dual).relative <= stop.tol {
            return Ok(Solution::new(primal, dual, spent));
        }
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
    fn the_working_set_grows_to_the_whole_problems_optimum() -> Result<()> {
        let (example, control) = (Example::new(40, &[900]), Control::default());
        let penalty = example.penalty(0.0, 0.05, 0.0);
        let (problem, widths) =
            (example.problem(Loss::Check(0.4), &penalty), std::cell::RefCell::new(vec![]));
        let method = |problem: Problem, start: &Solution, stop: Stop| {
            widths.borrow_mut().push(problem.design.dim().1);
            simplex::solve(problem, start, stop)
        };
        assert_optimal(
            &problem,
            &solve(problem, &problem.origin(), stop(1e-10, &control), method)?,
            1e-10,
        );
        assert!(matches!(widths.borrow()[..], [_, .., last] if last < 900), "{widths:?}");
        Ok(())
    }
}
