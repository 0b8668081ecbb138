//! Rough running times of the methods, from the problem's size alone, so that the choice between
//! them is the same on every run. The unit is one operation in a large matrix product.

use super::pooling;
use crate::design::Design;
use crate::loss::Loss;
use crate::problem::Problem;

/// Above this many unknowns the interior-point method's matrices take more than a gigabyte.
const MOST_INTERIOR_UNKNOWNS: usize = 6000;
const INTERIOR_ITERATIONS: f64 = 15.0;

pub struct Costs {
    /// Whether the data are tall enough for pooling to pay.
    pub pooled: bool,
    splitting_iteration: f64,
    interior_solve: Option<f64>,
}

impl Costs {
    pub fn new(problem: &Problem) -> Self {
        let (observations, unknowns) = problem.dim();
        let working = pooling::working_rows(problem);
        let pooled = problem.loss != Loss::Squared && observations as f64 >= crate::knob("TALL", 3.0) * working as f64;
        let (n, m) = (observations as f64, unknowns as f64);

        let products = n * m * if matches!(problem.design, Design::Dense(_)) { 6.0 } else { 3.0 };
        let mut splitting_iteration = 1e5 + 400.0 * (n + m) + products + 5.0 * n.min(m).powi(2);
        let rows = match (problem.loss, pooled) {
            (Loss::Squared, _) => n / INTERIOR_ITERATIONS,
            (_, true) => 1.5 * working as f64,
            (_, false) => n,
        };
        let mut interior_iteration = 1e5 + rows * (1.2 * m * m + 60.0 * m + 2500.0) + m.powi(3) / 2.0;
        for norm in &problem.penalty.norms {
            let (height, width) = (norm.entries.nrows() as f64, norm.entries.ncols() as f64);
            splitting_iteration += height * width * (10.0 * height + 400.0);
            for band in norm.bands() {
                let cells = band.len() as f64 * width / if norm.is_symmetric() { 2.0 } else { 1.0 };
                let side = width + if norm.is_symmetric() { 0.0 } else { band.len() as f64 };
                interior_iteration += side * side * (150.0 * side + 3e4) + cells * cells * (3.0 * side + 100.0);
            }
        }
        let widest = problem.penalty.norms.iter().map(|norm| norm.entries.ncols()).max().unwrap_or(0);
        let affordable = unknowns.max(4 * widest) <= MOST_INTERIOR_UNKNOWNS;
        Self { pooled, splitting_iteration, interior_solve: affordable.then_some(INTERIOR_ITERATIONS * interior_iteration) }
    }

    /// The iterations of splitting that one interior-point solve is worth, if it can be afforded.
    pub fn patience(&self) -> Option<usize> {
        self.interior_solve.map(|solve| (solve / self.splitting_iteration) as usize + 10)
    }
}
