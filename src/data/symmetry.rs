//! Recognises observations that are all symmetric matrices, up to rounding.
//!
//! A random combination of them is symmetric only if each one is, and costs one product.

use ndarray::{Array1, ArrayView1, ArrayView2, Zip};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::linalg::vector::{max_abs, norm};

/// Mirror entries may differ by this share of their variation, which single precision stays within.
const TOLERANCE: f64 = 1e-6;

pub struct Probe<'a> {
    first: ArrayView2<'a, f64>,
    /// One for each observation. They sum to zero and have unit length, so each entry of the
    /// combination is about as large as that entry's standard deviation.
    pub factors: Array1<f64>,
}

impl<'a> Probe<'a> {
    /// `None` if the first of the observations already rules symmetry out.
    pub fn new(shape: &[usize], first: &'a [f64], observations: usize) -> Option<Self> {
        let &[size, width] = shape else { return None };
        let first = ArrayView2::from_shape((size, width), first).ok().filter(|_| size == width)?;
        (max_abs(&(&first - &first.t())) <= 1e-3 * max_abs(&first)).then(|| {
            let mut random = Pcg64::seed_from_u64(0);
            let mut factors = Array1::from_shape_fn(observations, |i| {
                (i % 2) as f64 + random.random_range(0.0..0.5)
            });
            factors -= factors.mean().unwrap_or(0.0);
            Self { first, factors: &factors / norm(&factors).max(f64::MIN_POSITIVE) }
        })
    }

    /// Whether the observations are symmetric, given their flat combination.
    pub fn confirms(&self, combination: ArrayView1<f64>) -> bool {
        let combination = combination.into_shape_with_order(self.first.dim()).expect("one matrix");
        let rounding = 4.0 * f64::EPSILON * self.factors.abs().sum().max(1.0);
        (0..self.first.nrows()).all(|i| {
            let allowed = TOLERANCE * combination.row(i).abs() + rounding * self.first.row(i).abs();
            // One entry of the combination may be small by chance, so a row is judged as a whole.
            let allowed: f64 =
                allowed.indexed_iter().filter(|&(j, _)| j != i).map(|(_, a)| a).sum();
            [combination, self.first.view()].iter().all(|matrix| {
                Zip::from(matrix.row(i))
                    .and(matrix.column(i))
                    .fold(0.0, |sum, a, b| sum + (a - b).abs())
                    <= allowed
            })
        })
    }
}
