//! What each method would cost, as rough running times that follow from a problem's sizes. Their
//! unit is one operation in a large matrix product.
//!
//! These numbers move time and never the optimum. `python -m benches.speed` shows their effect.

use crate::objective::design::Design;
use crate::objective::problem::{Problem, Stop};

/// Above this many unknowns the interior-point method's matrices take more than a gigabyte.
const MOST_INTERIOR_UNKNOWNS: usize = 6000;
/// The interior-point method's usual number of iterations.
const INTERIOR_ITERATIONS: f64 = 12.0;
/// Up to this many coordinates the simplex method's exact fit costs less than a rough one.
const FEW_COORDINATES: usize = 80;
/// From this many rows for each unknown, and this many in all, a fit to a sample is a cheaper start
/// than any pass of splitting.
const SAMPLED_ROWS_PER_UNKNOWN: f64 = 500.0;
const FEWEST_SAMPLED_ROWS: f64 = 5000.0;
/// Pooling repays its set-up if it divides the rows by this much, in a design of this many entries.
const LEAST_POOLING_GAIN: f64 = 3.0;
const FEWEST_POOLED_ENTRIES: f64 = 1e4;
/// Iterations of splitting that show which rows lie near the fit.
const POOLING_PILOT: usize = 50;
/// Iterations of splitting that save the simplex method more steps than they cost, once it has more
/// than `FEW_UNKNOWNS`.
const SIMPLEX_PILOT: usize = 150;
const FEW_UNKNOWNS: usize = 40;
/// Splitting's usual iterations for each digit of a proven gap, and of an estimated one.
const PER_PROVEN_DIGIT: f64 = 100.0;
const PER_ROUGH_DIGIT: f64 = 20.0;
/// With a ridge the bound feels only the square of the dual's error, and closes sooner.
const PER_RIDGE_DIGIT: f64 = 40.0;

/// With more sparse columns than rows, and at most this many rows, the simplex method's dense
/// working set is smaller than a sparse factorisation.
const FEW_ROWS: usize = 1000;

/// The number of rows, and of unknowns without the basis's sparse ones, which cost next to nothing.
fn sizes(problem: &Problem) -> (f64, f64) {
    (problem.dim().0 as f64, problem.dense_unknowns().end.max(1) as f64)
}

/// Whether the problem has sparse columns that must stay so. That rules out the simplex method and
/// pooling, which write columns out.
pub fn stays_sparse(problem: &Problem) -> bool {
    let (observations, coordinates) = problem.design.dim();
    let short = observations <= coordinates.min(FEW_ROWS);
    problem.basis.effects().is_some() || (matches!(problem.design, Design::Sparse(_)) && !short)
}

/// Whether rows can be pooled.
fn is_poolable(problem: &Problem) -> bool {
    problem.loss.quantile().is_some() && !stays_sparse(problem)
}

/// Whether the problem is a linear programme that is to be solved exactly.
pub fn is_exact(problem: &Problem, stop: &Stop) -> bool {
    problem.loss.quantile().is_some()
        && problem.penalty.is_polyhedral()
        && (stop.proven || (problem.design.dim().1 <= FEW_COORDINATES && !stays_sparse(problem)))
}

/// If the data are tall enough, a sample size of order `(n² m)^⅓`. That balances the sample's cost
/// against that of the rows which its error leaves in doubt (Portnoy and Koenker, 1997).
pub fn sample_size(problem: &Problem) -> Option<usize> {
    let (n, m) = sizes(problem);
    let tall = n >= SAMPLED_ROWS_PER_UNKNOWN * m && n >= FEWEST_SAMPLED_ROWS;
    (is_poolable(problem) && tall).then(|| (2.0 * (n * n * m).cbrt()) as usize)
}

/// If pooling pays, the rows to keep. A start that is as good as the estimate itself misjudges the
/// side of about `√(n m)` rows, and the fit interpolates `m`.
pub fn kept_rows(problem: &Problem) -> Option<usize> {
    let (n, m) = sizes(problem);
    let near = 50.0 + 2.0 * m + (n * m).sqrt();
    let pays = n >= LEAST_POOLING_GAIN * near && n * m >= FEWEST_POOLED_ENTRIES;
    (is_poolable(problem) && pays).then_some(near as usize)
}

/// The iterations of splitting that start the simplex or the interior-point method.
pub fn pilot(problem: &Problem, warm: bool, exact: bool, kept_rows: Option<usize>) -> usize {
    match kept_rows {
        Some(_) => POOLING_PILOT,
        None if exact && !warm && problem.dim().1 > FEW_UNKNOWNS => SIMPLEX_PILOT,
        None => 0,
    }
}

/// The iterations of splitting that cost as much as the interior-point method, if splitting is
/// expected to need fewer.
pub fn patience(problem: &Problem, stop: &Stop, kept_rows: Option<usize>) -> Option<usize> {
    let (n, m) = sizes(problem);
    let (interior_rows, slowdown) = if problem.loss.quantile().is_some() {
        // Splitting's bound closes slowly when few of many rows are interpolated.
        (kept_rows.map_or(n, |rows| 1.5 * rows as f64), (n / m).clamp(1.0, 3.0))
    } else if problem.loss.is_quadratic() {
        // Its Hessian is formed once, and not in every iteration.
        (n / INTERIOR_ITERATIONS, 1.0)
    } else {
        // The interior-point method has no barrier for any other loss.
        return Some(usize::MAX);
    };
    if matches!(problem.design, Design::Sparse(_)) && stays_sparse(problem) {
        // Splitting factorises a dense Gram matrix, of the rows if they are fewer. That pays only
        // where no lasso thins out more columns than there are rows.
        return (n <= m && !problem.penalty.is_polyhedral()).then_some(usize::MAX);
    }
    let worth = interior_solve(problem, interior_rows) / splitting_iteration(problem);
    let per_digit = match (stop.proven, problem.penalty.entrywise.ridge > 0.0) {
        (false, _) => PER_ROUGH_DIGIT,
        (true, true) => PER_RIDGE_DIGIT,
        (true, false) => PER_PROVEN_DIGIT * slowdown,
    };
    (worth >= per_digit * -stop.tol.log10()).then_some(worth as usize)
}

/// A fixed overhead, passes over the vectors, two products with the design, two triangular solves,
/// and a thresholding for each matrix norm.
fn splitting_iteration(problem: &Problem) -> f64 {
    let (n, m) = sizes(problem);
    let products = n * m * if matches!(problem.design, Design::Dense(_)) { 6.0 } else { 3.0 };
    let shapes = problem
        .penalty
        .norms
        .iter()
        .map(|norm| (norm.entries.nrows() as f64, norm.entries.len() as f64));
    let shrinking: f64 = shapes.map(|(height, entries)| entries * (10.0 * height + 400.0)).sum();
    1e5 + 400.0 * (n + m) + products + 5.0 * n.min(m).powi(2) + shrinking
}

/// Each iteration forms the Hessian from `rows` rows, factorises it, and for each cone takes a few
/// eigendecompositions and a term for every pair of cells. Infinite if memory would not allow it.
fn interior_solve(problem: &Problem, rows: f64) -> f64 {
    let widest = problem.penalty.norms.iter().map(|norm| norm.entries.ncols()).max().unwrap_or(0);
    let m = sizes(problem).1;
    if (m as usize).max(4 * widest) > MOST_INTERIOR_UNKNOWNS {
        return f64::INFINITY;
    }
    let mut iteration = 1e5 + rows * (1.2 * m * m + 60.0 * m + 2500.0) + m.powi(3) / 2.0;
    for norm in &problem.penalty.norms {
        let width = norm.entries.ncols() as f64;
        for height in norm.bands().into_iter().map(|band| band.len() as f64) {
            let (cells, side) = if norm.is_symmetric() {
                (height * width / 2.0, width)
            } else {
                (height * width, height + width)
            };
            iteration += side * side * (150.0 * side + 3e4) + cells * cells * (3.0 * side + 100.0);
        }
    }
    INTERIOR_ITERATIONS * iteration
}
