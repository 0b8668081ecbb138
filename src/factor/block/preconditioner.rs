//! The curvature of a block, factorised: `P + A Aᵀ`, where `P` is that of the penalties, and `A`
//! holds the features and the unpenalised columns, times the roots of the loss's curvatures.
//!
//! A fresh one makes the first step that of iteratively reweighted least squares. A stale one only
//! costs steps, so it is kept until they have cost as much as a new one would.

use ndarray::{Array1, Array2, ArrayView2, ArrayViewMut2, Axis, aview1, concatenate, s};

use super::features::Features;
use crate::linalg::vector::{flat, flat_mut, max_abs, scale_rows};
use crate::linalg::{self, Cholesky, Real};
use crate::objective::basis::Basis;
use crate::runtime::error::{Error, Result};

/// The least share of its diagonal that is added to the curvature, so that collinear features
/// cannot send a step far.
const DAMPING: f64 = 1e-9;
/// Rounding moves the eigenvalues of a Gram matrix by less than this many `ε √size`.
const GRAM_ROUNDING: f64 = 10.0;
/// A step costs as much time as this many rows add to a Gram matrix, which runs from cache. Set on
/// `benches/defaults.py`.
const ROWS_PER_STEP: usize = 20;

/// More unpenalised columns than this would be most of the cost of the curvature.
const MOST_COUPLED: usize = 64;

/// Whether the unpenalised columns are few and dense, and so are factorised with the features. If
/// not, the curvature along them is taken to be a multiple of their Gram matrix.
pub fn is_coupled(basis: &Basis) -> bool {
    basis.len() <= MOST_COUPLED && basis.effects().is_none()
}

pub struct Tridiagonal {
    pub diagonal: Array1<f64>,
    /// Entry `j` couples unknowns `j` and `j + 1`.
    pub beside: Array1<f64>,
}

pub struct Preconditioner {
    form: Form,
    steps_left: usize,
    /// The number of unknowns that `form` covers, and the curvature along any others.
    size: usize,
    mean_curvature: f64,
}

enum Form {
    /// No more unknowns than observations.
    Tall(Cholesky),
    /// With `P = L D Lᵀ` and `Ã = D^(−1/2) L⁻¹ A`, the inverse of `I + Ã Ãᵀ` is
    /// `I − Ã (I + ÃᵀÃ)⁻¹ Ãᵀ`. `lower` holds `D^(−1/2)` and the band of `L`.
    Wide { lower: Tridiagonal, whitened: Features, inner: Cholesky },
}

impl Preconditioner {
    pub fn new(
        features: &Features,
        basis: &Basis,
        curvatures: &Array1<f64>,
        penalty: Tridiagonal,
    ) -> Result<Self> {
        let coupled =
            basis.vectors.slice(s![..if is_coupled(basis) { basis.len() } else { 0 }, ..]);
        let padded =
            |band: Array1<f64>| concatenate![Axis(0), band, Array1::zeros(coupled.nrows())];
        let penalty =
            Tridiagonal { diagonal: padded(penalty.diagonal), beside: padded(penalty.beside) };
        let (size, rows) =
            (penalty.diagonal.len(), curvatures.iter().filter(|&&c| c > 0.0).count());
        let form = match features {
            Features::Single { rows, unit } => {
                let single = |rows| Features::Single { rows, unit: 1.0 };
                Form::new(rows, *unit, coupled, curvatures, penalty, single)
            }
            Features::Double(rows) => {
                Form::new(rows, 1.0, coupled, curvatures, penalty, Features::Double)
            }
        };
        let form = form.ok_or(Error::Numerical("a block's curvature overflowed".into()))?;
        Ok(Self {
            form,
            steps_left: size.min(rows) / ROWS_PER_STEP,
            size,
            mean_curvature: curvatures.sum(),
        })
    }

    pub fn is_worth_keeping(&self) -> bool {
        self.steps_left > 0
    }

    pub fn solve(&mut self, b: &Array1<f64>) -> Array1<f64> {
        self.steps_left = self.steps_left.saturating_sub(1);
        let (coupled, rest) = b.view().split_at(Axis(0), self.size);
        concatenate![Axis(0), self.form.solve(coupled.to_owned()), &rest / self.mean_curvature]
    }
}

impl Form {
    fn solve(&self, mut b: Array1<f64>) -> Array1<f64> {
        match self {
            Self::Tall(factor) => factor.solve(b),
            Self::Wide { lower, whitened, inner } => {
                (1..b.len()).for_each(|j| b[j] -= lower.beside[j - 1] * b[j - 1]);
                b *= &lower.diagonal;
                b -= &whitened.adjoint(&inner.solve(whitened.forward(&b)));
                b *= &lower.diagonal;
                (1..b.len()).rev().for_each(|j| b[j - 1] -= lower.beside[j - 1] * b[j]);
                b
            }
        }
    }

    fn new<T: Real>(
        features: &Array2<T>,
        unit: f64,
        unpenalised: ArrayView2<f64>,
        curvatures: &Array1<f64>,
        mut penalty: Tridiagonal,
        as_features: fn(Array2<T>) -> Features,
    ) -> Option<Self> {
        let (size, largest) = (penalty.diagonal.len(), max_abs(curvatures));
        let roots = curvatures.iter().map(|curvature| (curvature / largest).sqrt());
        let roots: Vec<(usize, f64)> = roots.enumerate().filter(|&(_, root)| root > 0.0).collect();
        let unit_of = |row: usize| largest.sqrt() * if row < features.nrows() { unit } else { 1.0 };
        let units = Array1::from_shape_fn(size, unit_of);
        let rounding = |size: usize| GRAM_ROUNDING * T::epsilon().into() * (size as f64).sqrt();
        let (damping, mut a) =
            (DAMPING.max(rounding(size)), weighted(features, unpenalised, &roots));
        if size > roots.len() {
            whiten(&mut a, &units, &mut penalty, damping);
            let mut gram = Array2::zeros([roots.len(); 2]);
            linalg::add_gram(&mut gram, a.t());
            let mut gram = gram.mapv(T::into);
            // Rounding beyond the least damping could leave the inverse indefinite, unless the
            // diagonal outweighs it. In double precision there is none.
            let excess = (rounding(roots.len()) - DAMPING).max(0.0);
            gram.diag_mut().mapv_inplace(|square| 1.0 + square * (1.0 + excess));
            return Some(Self::Wide {
                lower: penalty,
                whitened: as_features(a),
                inner: Cholesky::new(gram)?,
            });
        }
        let mut gram = Array2::zeros((size, size));
        linalg::add_gram(&mut gram, a.view());
        let mut total = scale_rows(&gram.mapv(T::into), &units) * &units;
        (1..size).for_each(|j| total[[j - 1, j]] += penalty.beside[j - 1]);
        for (square, &own) in total.diag_mut().iter_mut().zip(&penalty.diagonal) {
            *square += damped(own, *square, damping);
        }
        Cholesky::new(total).map(Self::Tall)
    }
}

/// Turns `A`, whose rows have these `units`, into `Ã`, and `P` into its factors.
fn whiten<T: Real>(a: &mut Array2<T>, units: &Array1<f64>, lower: &mut Tridiagonal, damping: f64) {
    let (width, zeros) = (a.ncols(), vec![T::zero(); a.ncols()]);
    // From the row before: that of `Ã`, and the band of `L D^(1/2)`.
    let (mut previous, mut band) = (&zeros[..], 0.0_f64);
    for (j, row) in flat_mut(a).chunks_mut(width.max(1)).enumerate() {
        let square = units[j].powi(2) * aview1(row).dot(&aview1(row)).into();
        let inverse = (damped(lower.diagonal[j], square, damping) - band * band).sqrt().recip();
        // Only a row of zeros can have a factor beyond single precision.
        let (own, carried) = (T::of((inverse * units[j]).min(1e30)), T::of(inverse * band));
        row.iter_mut()
            .zip(previous)
            .for_each(|(entry, &last)| *entry = own * *entry - carried * last);
        (previous, band) = (row, lower.beside[j] * inverse);
        (lower.diagonal[j], lower.beside[j]) = (inverse, band * inverse);
    }
}

/// An entry on the diagonal of the penalty's curvature, plus the damping. An unknown with no curvature
/// has no gradient either, so any positive value serves it.
fn damped(penalty: f64, square: f64, damping: f64) -> f64 {
    let added = square * damping + penalty * DAMPING;
    penalty + if added > 0.0 { added } else { 1.0 }
}

/// The features above the unpenalised columns, at the observations in `roots` and times their root.
fn weighted<T: Real>(
    features: &Array2<T>,
    unpenalised: ArrayView2<f64>,
    roots: &[(usize, f64)],
) -> Array2<T> {
    fn fill<T: Real, Out: Real>(
        mut target: ArrayViewMut2<Out>,
        source: ArrayView2<T>,
        roots: &[(usize, f64)],
    ) {
        for (mut target, source) in target.outer_iter_mut().zip(source.outer_iter()) {
            let source = flat(&source);
            let pairs = flat_mut(&mut target).iter_mut().zip(roots);
            pairs.for_each(|(entry, &(i, root))| *entry = Out::of(source[i].into() * root));
        }
    }
    let mut stacked = Array2::zeros((features.nrows() + unpenalised.nrows(), roots.len()));
    fill(stacked.slice_mut(s![..features.nrows(), ..]), features.view(), roots);
    fill(stacked.slice_mut(s![features.nrows().., ..]), unpenalised, roots);
    stacked
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::objective::testing::normal;

    #[test]
    fn both_forms_invert_the_dense_curvature() -> Result<()> {
        for size in [4, 30] {
            let rows: Array2<f64> = normal((size, 12), 3);
            let curvatures = Array1::from_shape_fn(12, |i| (i % 4) as f64);
            let stacked = concatenate![Axis(0), rows, Array2::ones((1, 12))];
            let mut dense = (&stacked * &curvatures).dot(&stacked.t());
            for j in 0..size {
                dense[[j, j]] += 3.0;
            }
            for j in 0..size - 1 {
                dense[[j, j + 1]] -= 1.0;
                dense[[j + 1, j]] -= 1.0;
            }
            let [diagonal, mut beside] = [3.0, -1.0].map(|entry| Array1::from_elem(size, entry));
            beside[size - 1] = 0.0;
            let (features, basis) = (Features::Double(rows), Basis::new(12, true));
            let x: Array1<f64> = normal(size + 1, 4);
            let found = Preconditioner::new(
                &features,
                &basis,
                &curvatures,
                Tridiagonal { diagonal, beside },
            )?
            .solve(&dense.dot(&x));
            assert!(max_abs(&(found - x)) < 1e-6);
        }
        Ok(())
    }
}
