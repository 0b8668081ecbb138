//! The parts of the engine against dense linear algebra.

use ndarray::{Array1, Array2, Axis, s};

use super::evidence::Normal;
use super::expansion::{Expansion, Term};
use super::grid::Grid;
use super::prior::{Estimate, Prior};
use super::pruning::{Price, Prices};
use super::smoother::{Context, Menu, Positions, Smoother, Working};
use crate::data::Data;
use crate::linalg::{self, Cholesky, vector::max_abs};
use crate::objective::basis::Basis;
use crate::objective::testing::{assert_close, dummies, weights};
use crate::runtime::control::Control;
use crate::runtime::error::Result;
use crate::selection::folds::Fold;

const ROWS: usize = 300;

fn scatter(k: usize) -> f64 {
    (k as f64 * k as f64 * 0.618).fract()
}

/// A skewed variable, a tied one, and the two dummies of a factor.
fn grid() -> Grid {
    let entry = |(i, j): (usize, usize)| match j {
        0 => (4.0 * scatter(i)).exp(),
        1 => (i % 7) as f64,
        _ => f64::from(i % 3 == j - 1),
    };
    let (x, y) = (Array2::from_shape_fn((ROWS, 4), entry), Array1::zeros(ROWS));
    let data = Data::new(x.view(), y.view(), None, None).unwrap();
    Grid::new(&data, &[vec![2, 3]], &Control::default()).unwrap()
}

fn expansion<'a>(grid: &'a Grid, basis: &'a Basis) -> Expansion<'a> {
    let mut expansion = Expansion::new(grid, basis, [].into_iter());
    let pairs = [(0, None), (2, None), (0, Some(1)), (1, Some(2))];
    expansion.terms.extend(pairs.map(|pair| Term::new(pair, Prior::usual(1.0))));
    expansion.resolve(0.02, 100);
    expansion
}

/// The design, with a row for each coefficient.
fn design(expansion: &Expansion) -> Array2<f64> {
    let mut design = Array2::zeros((0, ROWS));
    for unit in Array2::eye(expansion.coef().len()).rows() {
        design.push_row(expansion.forward(&unit.to_owned(), &expansion.grid.all()).view()).unwrap();
    }
    design
}

#[test]
fn spline_functions_are_centred_and_orthonormal_and_ever_rougher() {
    for axis in &grid().axes[..2] {
        let functions = &axis.basis.functions;
        let weighted = functions * &axis.mass;
        assert!(max_abs(&weighted.sum_axis(Axis(1))) < 1e-10);
        let products = linalg::multiply(&weighted, &functions.t());
        assert!(max_abs(&(products - Array2::<f64>::eye(functions.nrows()))) < 1e-5);
        for (k, function) in functions.outer_iter().enumerate().take(5) {
            let crossings =
                function.windows(2).into_iter().filter(|pair| (pair[0] > 0.0) != (pair[1] > 0.0));
            assert_eq!(crossings.count(), k + 1);
        }
    }
}

/// The intercept and a factor of 20 levels, written out and kept sparse.
fn twin_bases() -> Result<[Basis; 2]> {
    let factor = dummies(ROWS, 20).select_columns(&Vec::from_iter(1..20));
    let constant = Basis::new(ROWS, true);
    let dense = constant.extended(factor.transposed().to_dense(), &weights(ROWS))?;
    Ok([dense, constant.extended_sparse(&factor, &weights(ROWS))?])
}

#[test]
fn the_adjoint_and_the_gram_matrix_are_those_of_the_design() -> Result<()> {
    let (grid, values) = (grid(), Array1::from_shape_fn(ROWS, |i| scatter(i + 999)));
    for basis in &twin_bases()? {
        let mut expansion = expansion(&grid, basis);
        expansion.absorb(&values)?;
        let (design, mut masked) = (design(&expansion), values.clone());
        masked.slice_mut(s![40..100]).fill(0.0);
        let adjoint = expansion.adjoint(&values, &[0..40, 100..ROWS]);
        assert!(max_abs(&(adjoint - linalg::product(design.view(), &masked))) < 1e-10);

        let rows = Vec::from_iter(values.iter().copied().enumerate());
        let gram = expansion.gram(&rows, &Control::default())?;
        assert!(max_abs(&(gram - linalg::multiply(&(&design * &values), &design.t()))) < 1e-10);
    }
    Ok(())
}

#[test]
fn absorbed_covariates_give_the_fit_and_the_held_out_values_of_their_dense_twin() -> Result<()> {
    let (grid, control, x) = (&grid(), &Control::default(), Array2::<f64>::zeros((ROWS, 1)));
    let y = Array1::from_shape_fn(ROWS, |i| (i % 20 + i % 7) as f64 / 5.0 + scatter(i + 999));
    let data = Data::new(x.view(), y.view(), None, None)?;
    let folds = Fold::all(&data, &[])?;
    let folds = &Vec::from_iter(folds.iter().map(|fold| Positions::new(&data, fold)));
    let prices = Prices([Price { each: 0.5, first: 0.0, screened: 3 }; 2]);
    let fit = |basis: &Basis| -> Result<[Array1<f64>; 3]> {
        let weights = &(weights(ROWS) * ROWS as f64);
        let mut smoother = Smoother::new(Context { grid, weights, basis, folds, control }, &[]);
        for round in 0..2 {
            let precisions = Array1::from_shape_fn(ROWS, |i| 0.5 + scatter(i + round));
            let working = Working { residuals: &y - &smoother.fitted, precisions };
            smoother.grow(working, Menu { surfaces: &[(0, Some(1))], prices, budget: 100 })?;
        }
        assert!(!smoother.expansion.terms.is_empty());
        let part = smoother.part()?;
        Ok([basis.coefficients(&part.sum.unpenalised), part.held_out, smoother.fitted])
    };
    let [dense, sparse] = twin_bases()?;
    fit(&dense)?.iter().zip(&fit(&sparse)?).for_each(|(a, b)| assert_close(a, b, 1e-7));
    Ok(())
}

#[test]
fn the_evidence_is_the_density_of_the_response() {
    let (grid, nothing) = (grid(), Basis::new(ROWS, false));
    let response = Array1::from_shape_fn(ROWS, |i| scatter(i) + scatter(i + 999));
    let both_ways = |amplitude: f64| {
        let mut expansion = expansion(&grid, &nothing);
        expansion.terms[0].prior.amplitude = amplitude;
        let design = design(&expansion);
        let (gram, moments) =
            (linalg::gram(design.view()), linalg::product(design.view(), &response));
        let (squares, rows) = (response.dot(&response), ROWS as f64);
        let normal = Normal { gram, moments, squares, rows, noise: 1.0, freedom: 0.0 };

        let covariance = linalg::multiply(&(&design.t() * &expansion.variances()), &design)
            + Array2::<f64>::eye(ROWS);
        let factor = Cholesky::new(covariance).unwrap();
        let distance = factor.solve(response.clone()).dot(&response);
        let direct = -rows * distance.ln() / 2.0 - factor.into_upper().diag().ln().sum();
        (normal.log_evidence(&expansion).unwrap(), direct)
    };
    let (loose, tight) = (both_ways(1.0), both_ways(1e-4));
    assert!((loose.1 - tight.1).abs() > 0.5);
    assert!(((loose.0 - tight.0) - (loose.1 - tight.1)).abs() < 1e-5);
}

#[test]
fn a_prior_learns_the_decay_of_well_known_coefficients() {
    let estimate = |k: usize| {
        let frequency = (k % 20 + 1) as f64;
        Estimate { roughness: [frequency.ln(), 0.0], mean: 3.0 * frequency.powi(-2), freedom: 1.0 }
    };
    let (estimates, mut prior) = (Vec::from_iter((0..2000).map(estimate)), Prior::usual(1.0));
    (0..20).for_each(|_| prior.update(&estimates));
    assert!((prior.decay[0] - 4.0).abs() < 0.01 && (prior.amplitude - 9.0).abs() < 0.1);
}
