//! Which methods a problem gets. The choice rests on rough running times that follow from its size
//! alone, so it is the same on every run. Their unit is one operation in a large matrix product.

use crate::objective::design::Design;
use crate::objective::loss::Loss;
use crate::objective::problem::{Problem, Stop};

/// Above this many unknowns the interior-point method's matrices take more than a gigabyte.
const MOST_INTERIOR_UNKNOWNS: usize = 6000;
const INTERIOR_ITERATIONS: f64 = 12.0;

pub struct Plan {
    /// Finish with the simplex method, and otherwise with the interior-point method.
    pub exact: bool,
    /// Start from a fit to this many rows, and pool all but as many.
    pub sample_size: Option<usize>,
    /// Otherwise, let splitting try for this many iterations before the finisher is called.
    pub patience: Option<usize>,
    /// Otherwise, give the finisher a start of up to this many iterations of splitting.
    pub pilot: usize,
    /// The finisher pools all but about this many rows.
    pub pooled_rows: Option<usize>,
}

impl Plan {
    pub fn new(problem: &Problem, stop: &Stop, already_pooled: bool) -> Self {
        let (observations, unknowns) = problem.dim();
        let (n, m) = (observations as f64, unknowns.max(1) as f64);
        let check = problem.loss != Loss::Squared;
        let small = problem.design.dim().1 <= 80;
        let exact = check && problem.penalty.is_polyhedral() && (stop.proven || small);

        let poolable = check && !already_pooled;
        let sample_size = (poolable && n >= 500.0 * m && n >= 5000.0)
            .then(|| (2.0 * (n * n * m).cbrt()) as usize);
        let near_rows = 50.0 + 2.0 * m + (n * m).sqrt();
        let pooled_rows =
            (poolable && n >= 3.0 * near_rows && n * m >= 1e4).then_some(near_rows as usize);
        let pilot = match (pooled_rows, exact && m > 40.0) {
            (Some(_), _) => 50,
            (None, true) => 150,
            (None, false) => 0,
        };

        let interior_rows = if check {
            pooled_rows.map_or(n, |rows| 1.5 * rows as f64)
        } else {
            n / INTERIOR_ITERATIONS
        };
        let worth = interior_solve(problem, interior_rows) / splitting_iteration(problem);
        // Splitting's bound closes slowly when few of many rows are interpolated.
        let per_digit = if check { 100.0 * (n / m).clamp(1.0, 3.0) } else { 100.0 };
        let expected =
            if stop.proven { per_digit * -stop.tol.log10() } else { 20.0 * -stop.tol.log10() };
        let patience = (!exact && worth >= expected).then_some(worth as usize);
        Self { exact, sample_size, patience, pilot, pooled_rows }
    }
}

fn splitting_iteration(problem: &Problem) -> f64 {
    let (n, m) = (problem.dim().0 as f64, problem.dim().1 as f64);
    let products = n * m * if matches!(problem.design, Design::Dense(_)) { 6.0 } else { 3.0 };
    let shapes = problem
        .penalty
        .norms
        .iter()
        .map(|norm| (norm.entries.nrows() as f64, norm.entries.len() as f64));
    let shrinking: f64 = shapes.map(|(height, entries)| entries * (10.0 * height + 400.0)).sum();
    1e5 + 400.0 * (n + m) + products + 5.0 * n.min(m).powi(2) + shrinking
}

/// Infinite if the method cannot be afforded.
fn interior_solve(problem: &Problem, rows: f64) -> f64 {
    let widest = problem.penalty.norms.iter().map(|norm| norm.entries.ncols()).max().unwrap_or(0);
    if problem.dim().1.max(4 * widest) > MOST_INTERIOR_UNKNOWNS {
        return f64::INFINITY;
    }
    let m = problem.dim().1 as f64;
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
