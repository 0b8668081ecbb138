//! Small random problems for the unit tests, and answers to them that use no solver.

use ndarray::{Array, Array1, Array2, ArrayRef, Axis, Dimension, ShapeBuilder, concatenate};
use rand::SeedableRng;
use rand_distr::{Distribution, StandardNormal};
use rand_pcg::Pcg64;

use super::basis::Basis;
use super::design::Design;
use super::loss::Loss;
use super::penalty::{Alphas, Penalty, Sparsity};
use super::problem::{Primal, Problem, Response, Solution, Stop};
use crate::data::layout::Layout;
use crate::linalg::{self, sparse::Sparse, vector::max_abs};
use crate::runtime::control::Control;

/// Standard normal entries. It also binds LAPACK, which every test that draws them goes on to use.
pub fn normal<D: Dimension>(shape: impl ShapeBuilder<Dim = D>, seed: u64) -> Array<f64, D> {
    linalg::ready().unwrap();
    let mut random = Pcg64::seed_from_u64(seed);
    Array::from_shape_simple_fn(shape, || StandardNormal.sample(&mut random))
}

/// Standard normal entries, of which about five in six are set to zero.
pub fn mostly_zero(shape: (usize, usize), seed: u64) -> Array2<f64> {
    normal(shape, seed) * normal(shape, seed + 100).mapv(|draw| f64::from(draw > 1.0))
}

/// A factor whose levels take turns, with a column for each.
pub fn dummies(rows: usize, levels: usize) -> Sparse {
    Sparse::from_rows(levels, (0..rows).map(|i| [(i % levels, 1.0)]))
}

/// Unequal weights that sum to one.
pub fn weights(rows: usize) -> Array1<f64> {
    let weights = Array1::from_shape_fn(rows, |i| (1 + i % 3) as f64);
    &weights / weights.sum()
}

#[track_caller]
pub fn assert_close<D: Dimension>(found: &ArrayRef<f64, D>, expected: &ArrayRef<f64, D>, tol: f64) {
    assert_eq!(found.shape(), expected.shape());
    let error = max_abs(&(found - expected));
    assert!(error <= tol, "off by {error:e}:\n{found}\n{expected}");
}

pub fn stop<'a>(tol: f64, control: &'a Control<'a>) -> Stop<'a> {
    Stop { tol, proven: true, max_iter: 100_000, control }
}

/// A regression with an intercept and unequal weights, whose first two entries matter.
pub struct Example {
    pub layout: Layout,
    pub x: Array2<f64>,
    pub design: Design,
    pub basis: Basis,
    pub response: Response,
}

impl Example {
    pub fn new(rows: usize, shape: &[usize]) -> Self {
        let layout = Layout::Full(shape.to_vec());
        let x = normal((rows, layout.len()), 1);
        let signal = Array1::from_shape_fn(layout.len(), |j| f64::from(j < 2));
        let response = Response::new(x.dot(&signal) + normal(rows, 2) + 0.5, weights(rows));
        Self {
            layout,
            design: Design::Dense(x.clone()),
            x,
            basis: Basis::new(rows, true),
            response,
        }
    }

    /// One regression on a mostly zero `X` and two factors, with each stored densely or sparsely.
    /// The first is all dense.
    pub fn stored_in_every_way(rows: usize, columns: usize) -> [Self; 4] {
        let (x, factors) =
            (mostly_zero((rows, columns), 1), dummies(rows, 10).beside(&dummies(rows, 9)));
        let y = x.column(0).to_owned() * 3.0 + factors.product(&normal(19, 2)) + normal(rows, 3);
        let response = Response::new(y, weights(rows));
        let parent =
            Basis::new(rows, true).extended(normal((1, rows), 4), &response.weights).unwrap();
        [(false, false), (true, false), (false, true), (true, true)].map(|(sparse_x, sparse_z)| {
            let design = match sparse_x {
                true => Design::Sparse(Sparse::from_dense(x.view())),
                false => Design::Dense(x.clone()),
            };
            let basis = match sparse_z {
                true => parent.extended_sparse(&factors, &response.weights),
                false => parent.extended(factors.transposed().to_dense(), &response.weights),
            };
            let (layout, response) = (Layout::Full(vec![columns]), response.clone());
            Self { layout, x: x.clone(), design, basis: basis.unwrap(), response }
        })
    }

    pub fn penalty(&self, nuclear: f64, l1: f64, l2: f64) -> Penalty {
        Penalty::new(&self.layout, Alphas { nuclear, l1, l2 }, &Sparsity::default()).unwrap()
    }

    pub fn problem<'a>(&'a self, loss: Loss, penalty: &'a Penalty) -> Problem<'a> {
        let Self { design, basis, response, .. } = self;
        Problem { design, basis, response, loss, penalty }
    }

    /// `[X 1]`.
    fn columns(&self) -> Array2<f64> {
        concatenate![Axis(1), self.x, Array2::ones((self.x.nrows(), 1))]
    }

    /// The optimum of the check loss with a lasso. It lies at a vertex, where as many rows are
    /// interpolated or coefficients zero as there are unknowns, so every such choice is tried.
    pub fn best_vertex(&self, level: f64, l1: f64) -> f64 {
        let (Response { y, weights, .. }, coordinates) = (&self.response, self.x.ncols());
        let zeros = Array2::eye(coordinates + 1).slice_move(ndarray::s![..coordinates, ..]);
        let normals = concatenate![Axis(0), self.columns(), zeros];
        let targets = concatenate![Axis(0), *y, Array1::zeros(coordinates)];
        let objective = |chosen: Vec<usize>| {
            let inverse = linalg::inverse(linalg::row_major(normals.select(Axis(0), &chosen)))?;
            let misfits = &targets - normals.dot(&inverse.dot(&targets.select(Axis(0), &chosen)));
            let (residuals, coef) = misfits.view().split_at(Axis(0), y.len());
            let loss = residuals.mapv(|r| (level * r).max((level - 1.0) * r)).dot(weights);
            Some(loss + l1 * coef.abs().sum())
        };
        let subsets =
            (0..1_u32 << targets.len()).filter(|set| set.count_ones() as usize == coordinates + 1);
        let members = |set: u32| (0..targets.len()).filter(|i| set >> i & 1 == 1).collect();
        subsets.map(members).filter_map(objective).fold(f64::INFINITY, f64::min)
    }

    /// The coefficients of the squared loss with a ridge, and then the intercept.
    pub fn ridge(&self, l2: f64) -> Array1<f64> {
        let weighted = &self.columns().t() * &self.response.weights;
        let mut gram = weighted.dot(&self.columns());
        (0..self.x.ncols()).for_each(|j| gram[[j, j]] += l2);
        linalg::inverse(linalg::row_major(gram)).unwrap().dot(&weighted.dot(&self.response.y))
    }
}

/// `θ`, then `γ`.
pub fn unknowns(primal: &Primal) -> Array1<f64> {
    concatenate![Axis(0), primal.coef, primal.unpenalised]
}

/// The objective at a solution's coefficients, whatever residuals and penalty it reports.
pub fn objective(problem: &Problem, Solution { primal, .. }: &Solution) -> f64 {
    let residuals = &problem.response.y - problem.fitted(&primal.coef, &primal.unpenalised);
    problem.loss.mean(&residuals, &problem.response.weights)
        + problem.penalty.value(&primal.coef).unwrap()
}

/// Asserts that the solution is within `tol` of the optimum, by a bound that is made afresh from
/// its slopes.
#[track_caller]
pub fn assert_optimal(problem: &Problem, solution: &Solution, tol: f64) {
    let Solution { primal, dual, .. } = solution;
    let dual = problem.dual(dual.slopes.clone(), dual.multipliers.clone(), primal).unwrap();
    let gap = problem.gap(primal, &dual);
    assert!((gap.objective - objective(problem, solution)).abs() < 1e-12);
    assert!(gap.relative <= tol, "the gap is {:e}", gap.relative);
}
