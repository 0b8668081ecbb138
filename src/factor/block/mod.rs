//! A regression on one block of unknowns, with a lasso and a fused lasso: a factor with the others
//! held, or a core.
//!
//! Every kink `|r|` is smoothed to a parabola within a small width (Huber's function), and the
//! result is lowered by preconditioned conjugate gradients. Smoothed blocks cannot jam each other at
//! a corner, as exact ones do.

mod exact;
mod features;
mod preconditioner;
mod regression;

use ndarray::{Array1, Axis, Zip, concatenate, s};

pub use self::features::Features;
use self::preconditioner::Tridiagonal;
pub use self::preconditioner::{Preconditioner, is_coupled};
pub use self::regression::{Baseline, Regression};
use crate::linalg::vector::{flat, flat_mut, norm};
use crate::linalg::{self};
use crate::runtime::error::Result;

/// Steps on one block before the next has its turn. More converge in fewer sweeps, and waste work
/// on a block whose features are about to change. Set on `benches/defaults.py`.
const STEPS: usize = 4;
/// A penalty's kink is smoothed over this share of what the loss's is, relative to its argument.
const PENALTY_SMOOTHING: f64 = 0.3;
/// A column's stiffness, in multiples of its penalty. At 1, rounding could still grow into another
/// local optimum in one small search of twelve; at 10, the three squares take twice the sweeps.
const STIFFNESS: f64 = 3.0;
/// A line search ends once the rate of descent has fallen to this share of the first.
const FLAT_ENOUGH: f64 = 0.1;

pub struct Block {
    pub features: Features,
    pub values: Array1<f64>,
    /// The weight of each `|θ_j|`.
    pub lasso: Array1<f64>,
    /// The weight of each `|θ_(j+1) − θ_j|`, with a zero at the end.
    pub fused: Array1<f64>,
    /// If the values are orthonormal columns, and will be made so again, the length of each.
    pub orthonormal: Option<usize>,
}

/// The terms `tilt · θ + Σ stiffness_j (θ_j − start_j)² / 2`, added for one descent.
///
/// Shrinking a Tucker factor lowers its penalty only until it is made orthonormal again. The tilt
/// is that constraint's Lagrange term, which cancels the false gain to first order. The stiffness
/// keeps a column that the loss barely feels within the reach of that order.
struct Constraint {
    start: Array1<f64>,
    tilt: Array1<f64>,
    stiffness: Array1<f64>,
}

/// How the kinks are smoothed, and when a descent may end early.
#[derive(Clone, Copy)]
pub struct Smoothing {
    /// Relative to the typical size of a kink's argument.
    pub share: f64,
    /// The loss's kink, in the units of `y`.
    pub width: f64,
    /// A step that gains less than this is the last.
    pub least_gain: f64,
}

impl Block {
    pub fn unpenalised(features: Features, values: Array1<f64>) -> Self {
        let zeros = Array1::zeros(values.len());
        Self { features, values, lasso: zeros.clone(), fused: zeros, orthonormal: None }
    }

    /// `coordinates` are those of the intercept and the covariates, in the baseline's basis.
    pub fn fitted(&self, regression: &Regression, coordinates: &Array1<f64>) -> Array1<f64> {
        self.features.forward(&self.values) + regression.baseline.basis.combine(coordinates)
    }

    /// Takes a few steps in the values and the `coordinates` together, and returns the fitted
    /// values. `kept` is this block's preconditioner from earlier calls.
    pub fn descend(
        &mut self,
        regression: &Regression,
        coordinates: &mut Array1<f64>,
        smoothing: Smoothing,
        kept: &mut Option<Preconditioner>,
    ) -> Result<Array1<f64>> {
        let (size, basis) = (self.values.len(), &regression.baseline.basis);
        let (width, penalty_width) = (smoothing.width, self.penalty_width(smoothing.share));
        let mut fitted = self.fitted(regression, coordinates);
        let Constraint { start, tilt, stiffness } = self.constraint(penalty_width);
        let gradient = |block: &Self, values: &Array1<f64>| {
            block.penalty_gradient(values, penalty_width) + &tilt + (values - &start) * &stiffness
        };
        let preconditioner = match kept.take().filter(Preconditioner::is_worth_keeping) {
            Some(earlier) => earlier,
            None => Preconditioner::new(
                &self.features,
                basis,
                &regression.curvatures(&fitted, width),
                self.penalty_curvature(penalty_width, &stiffness),
            )?,
        };
        let preconditioner = kept.insert(preconditioner);

        let mut direction = Array1::zeros(size + basis.len());
        let (mut last_descent, mut last_product) = (direction.clone(), f64::INFINITY);
        for _ in 0..STEPS {
            let weighted = regression.slopes(&fitted, width) * &regression.weights;
            let descent = concatenate![
                Axis(0),
                self.features.adjoint(&weighted) - gradient(self, &self.values),
                basis.adjoint(&weighted)
            ];
            let mut scaled = preconditioner.solve(&descent);
            basis.solve_gram(scaled.slice_mut(s![size..]));
            // Polak and Ribière's rule, which restarts by itself where the curvature changes.
            let product = scaled.dot(&descent);
            direction *= ((product - scaled.dot(&last_descent)) / last_product).max(0.0);
            direction += &scaled;
            let first_rate = direction.dot(&descent);
            if !(first_rate > 0.0 && first_rate.is_finite()) {
                break;
            }
            let (of_values, of_coordinates) =
                (direction.slice(s![..size]).to_owned(), direction.slice(s![size..]).to_owned());
            let change = self.features.forward(&of_values) + basis.combine(&of_coordinates);
            let length = step_length(first_rate, |length| {
                let values = &self.values + length * &of_values;
                regression.descent_rate(&fitted, &change, length, width)
                    - gradient(self, &values).dot(&of_values)
            });
            self.values.scaled_add(length, &of_values);
            coordinates.scaled_add(length, &of_coordinates);
            fitted.scaled_add(length, &change);
            if length * first_rate / 2.0 <= smoothing.least_gain {
                break;
            }
            (last_descent, last_product) = (descent, product);
        }
        Ok(fitted)
    }

    fn constraint(&self, width: f64) -> Constraint {
        let (start, zeros) = (self.values.clone(), Array1::zeros(self.values.len()));
        let Some(length) = self.orthonormal else {
            return Constraint { start, tilt: zeros.clone(), stiffness: zeros };
        };
        let as_rows = |flat: Array1<f64>| {
            flat.into_shape_with_order((start.len() / length, length)).expect("whole columns")
        };
        let (columns, gradient) =
            (as_rows(start.clone()), as_rows(self.penalty_gradient(&start, width)));
        // Gram and Schmidt's method changes each column only along itself and the earlier ones.
        let mut multipliers = linalg::multiply(&columns, &gradient.t());
        linalg::mirror(&mut multipliers);
        let tilt = -linalg::multiply(&multipliers, &columns).into_flat();
        let stiffness = Array1::from_shape_fn(start.len(), |j| {
            STIFFNESS * (multipliers[[j / length; 2]] + self.fused[0])
        });
        Constraint { start, tilt, stiffness }
    }

    fn penalty_width(&self, share: f64) -> f64 {
        let typical = norm(&self.values) / (self.values.len().max(1) as f64).sqrt();
        PENALTY_SMOOTHING * share * typical.max(1e-100)
    }

    fn penalty_gradient(&self, values: &Array1<f64>, width: f64) -> Array1<f64> {
        let sign = |value: f64| (value * width.recip()).clamp(-1.0, 1.0);
        let mut gradient = Zip::from(values).and(&self.lasso).map_collect(|&v, l| l * sign(v));
        let mut before = 0.0;
        let pairs = flat(values).windows(2).zip(flat(&self.fused));
        let slopes = pairs.map(|(pair, fused)| fused * sign(pair[1] - pair[0])).chain([0.0]);
        for (entry, slope) in flat_mut(&mut gradient).iter_mut().zip(slopes) {
            *entry += std::mem::replace(&mut before, slope) - slope;
        }
        gradient
    }

    /// The curvature of the parabolas that touch the penalties from above, and the `stiffness`:
    /// `|v| ≤ v² / (2a) + a / 2`, with equality at `|v| = a`.
    fn penalty_curvature(&self, width: f64, stiffness: &Array1<f64>) -> Tridiagonal {
        let (mut diagonal, mut beside) = (stiffness.clone(), Array1::zeros(stiffness.len()));
        for (j, &value) in self.values.iter().enumerate() {
            diagonal[j] += self.lasso[j] / value.abs().max(width);
            if self.fused[j] > 0.0 {
                let curvature = self.fused[j] / (self.values[j + 1] - value).abs().max(width);
                (diagonal[j], diagonal[j + 1], beside[j]) =
                    (diagonal[j] + curvature, diagonal[j + 1] + curvature, -curvature);
            }
        }
        Tridiagonal { diagonal, beside }
    }

    /// Sets to zero the values that only the smoothing of the lasso keeps from it.
    pub fn snap_to_zero(&mut self, share: f64) {
        let width = self.penalty_width(share);
        Zip::from(&mut self.values)
            .and(&self.lasso)
            .for_each(|value, &lasso| *value *= f64::from(lasso == 0.0 || value.abs() > width));
    }
}

/// The length at which the `rate` of descent, `first` at the start, has all but vanished. Lengths
/// grow until they bracket it, and secants then close in.
fn step_length(first: f64, rate: impl Fn(f64) -> f64) -> f64 {
    const MOST_TRIALS: usize = 16;
    let (mut low, mut high) = ((0.0, first), (f64::INFINITY, 0.0));
    let mut length = 1.0;
    for _ in 0..MOST_TRIALS {
        let found = rate(length);
        if found.abs() <= FLAT_ENOUGH * first {
            return length;
        }
        *(if found > 0.0 { &mut low } else { &mut high }) = (length, found);
        length = match high.0.is_finite() {
            true => low.0 + (high.0 - low.0) * (low.1 / (low.1 - high.1)).clamp(0.05, 0.95),
            false => length * (first / (first - found)).abs().clamp(1.1, 8.0),
        };
    }
    low.0
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;

    use super::*;
    use crate::data::Data;
    use crate::objective::loss::Loss;
    use crate::objective::testing::normal;
    use crate::runtime::control::Control;

    #[test]
    fn a_line_search_finds_the_bottom_at_any_scale() {
        for bottom in [1e-4, 0.3, 1.0, 5e3] {
            let length = step_length(bottom, |length| bottom - length);
            assert!((length / bottom - 1.0).abs() <= FLAT_ENOUGH, "{length} for {bottom}");
        }
    }

    /// With fewer unknowns than rows and with more, and in either precision.
    #[test]
    fn descent_approaches_the_linear_programme() -> Result<()> {
        for (size, single) in [(6, false), (6, true), (70, false), (70, true)] {
            let (x, noise): (Array2<f64>, Array1<f64>) = (normal((50, size), 1), normal(50, 2));
            let y = x.slice(s![.., ..3]).sum_axis(Axis(1)) + noise;
            let baseline = Baseline::new(&Data::new(x.view(), y.view(), None, None)?, true)?;
            let regression = Regression::on_all_rows(&baseline, Loss::Check(0.3));
            let rows = x.t().as_standard_layout().into_owned();
            let mut fused = Array1::from_elem(size, 0.05);
            fused[size - 1] = 0.0;
            let block = |features| Block {
                features,
                values: Array1::from_elem(size, 0.1),
                lasso: Array1::from_elem(size, 0.02),
                fused: fused.clone(),
                orthonormal: None,
            };
            let objective = |block: &Block, coordinates: &Array1<f64>| {
                let steps = block.values.diff(1, Axis(0)).abs();
                regression.mean_loss(&block.fitted(&regression, coordinates))
                    + 0.02 * block.values.abs().sum()
                    + 0.05 * steps.sum()
            };

            let (mut exact, mut coordinates) =
                (block(Features::Double(rows.clone())), [0.0].to_vec().into());
            exact.solve_exactly(&regression, &mut coordinates, &Control::default())?;
            let optimum = objective(&exact, &coordinates);

            let mut smoothed = block(match single {
                true => Features::Single { rows: rows.mapv(|x| (x / 8.0) as f32), unit: 8.0 },
                false => Features::Double(rows),
            });
            coordinates.fill(0.0);
            for share in [0.2, 0.02, 0.002].into_iter().flat_map(|share| [share; 10]) {
                let smoothing = Smoothing { share, width: share, least_gain: 0.0 };
                smoothed.descend(&regression, &mut coordinates, smoothing, &mut None)?;
            }
            let excess = objective(&smoothed, &coordinates) / optimum - 1.0;
            assert!((-1e-6..3e-3).contains(&excess), "{excess} with {size} unknowns");
        }
        Ok(())
    }
}
