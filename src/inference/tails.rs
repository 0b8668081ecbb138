//! Tail probabilities of the statistics that are built from scores.

use ndarray::{Array1, Array2, ArrayView1, Axis};
use statrs::distribution::{ChiSquared, ContinuousCDF, FisherSnedecor, Normal, StudentsT};

use crate::linalg::{self, product, vector::scale_rows};
use crate::runtime::error::Result;

/// A direction whose variance is below this share of the largest has none.
const SINGULAR: f64 = 1e-12;

/// The normal deviate that has this two-sided p-value.
pub fn normal_deviate(p: f64) -> f64 {
    Normal::standard().inverse_cdf((p / 2.0).clamp(f64::MIN_POSITIVE, 0.5)).abs()
}

/// The two-sided p-value of Student's `t`.
pub fn student(t: f64, freedom: f64) -> f64 {
    StudentsT::new(0.0, 1.0, freedom).map_or(1.0, |law| 2.0 * law.sf(t.abs()))
}

/// The upper tail of Fisher's `F`.
pub fn fisher(f: f64, numerator: f64, denominator: f64) -> f64 {
    FisherSnedecor::new(numerator, denominator).map_or(1.0, |law| law.sf(f))
}

/// The upper tail of a multiple of a χ² that has this mean and variance (Satterthwaite).
pub fn chi_squared(value: f64, mean: f64, variance: f64) -> f64 {
    let scale = variance / (2.0 * mean);
    ChiSquared::new(mean / scale).map_or(1.0, |law| law.sf(value / scale))
}

/// `P(Σ a_i (τ − B_i) ≥ value)` for independent `B_i` that are one with probability `τ`, the
/// `level`. The sum must have unit variance, and `value` be well above zero.
///
/// Far from the median, a sum that rests on few rows is much too skewed for the normal law. This is
/// the saddlepoint approximation, in Barndorff-Nielsen's form.
pub fn bernoulli_sum(factors: ArrayView1<f64>, level: f64, value: f64) -> f64 {
    const STEPS: usize = 60;
    let odds = (1.0 - level) / level;
    // The first two derivatives of the cumulant generating function.
    let moments = |tilt: f64| {
        factors.fold((0.0, 0.0), |(mean, variance), &a| {
            let chance = (1.0 + odds * (tilt * a).exp()).recip();
            (mean + a * (level - chance), variance + a * a * chance * (1.0 - chance))
        })
    };
    let (mut low, mut high, mut tilt, mut variance) = (0.0, f64::INFINITY, value, 0.0);
    for _ in 0..STEPS {
        let mean;
        (mean, variance) = moments(tilt);
        if (mean - value).abs() < 1e-4 * variance.sqrt() {
            break;
        }
        *(if mean < value { &mut low } else { &mut high }) = tilt;
        let newton = tilt + (value - mean) / variance;
        let ceiling = high.min(2.0 * tilt);
        tilt = if low < newton && newton < ceiling { newton } else { low.midpoint(ceiling) };
    }
    let cumulant = factors.fold(0.0, |sum, &a| {
        let (above, below) = (tilt * a * level, tilt * a * (level - 1.0));
        let larger = above.max(below);
        sum + larger
            + ((1.0 - level) * (above - larger).exp() + level * (below - larger).exp()).ln()
    });
    let root = (2.0 * (tilt * value - cumulant)).max(0.0).sqrt();
    let deviate = root + (tilt * variance.sqrt() / root).ln() / root;
    // The formula fails at the end of the sum's range, where Chernoff's bound still holds.
    let bound = (-root * root / 2.0).exp();
    if deviate.is_finite() { Normal::standard().sf(deviate).min(bound) } else { bound }
}

/// Rows `R` with `R C Rᵀ = I` for the covariance `C`: one for each direction that has variance.
pub fn whitener(covariance: Array2<f64>) -> Result<Array2<f64>> {
    let scales = covariance
        .diag()
        .mapv(|variance| if variance > 0.0 { variance.sqrt().recip() } else { 0.0 });
    let (variances, directions) = linalg::eigh(scale_rows(&covariance, &scales) * &scales)?;
    let least = SINGULAR * variances.last().unwrap_or(&0.0);
    let kept = Vec::from_iter((0..variances.len()).filter(|&k| variances[k] > least));
    let sizes = variances.select(Axis(0), &kept).sqrt();
    Ok(scale_rows(&directions.select(Axis(0), &kept), &sizes.recip()) * scales)
}

/// `vᵀ C⁻¹ v`, and its degrees of freedom.
pub fn quadratic_form(vector: &Array1<f64>, covariance: Array2<f64>) -> Result<(f64, f64)> {
    let white = product(whitener(covariance)?.view(), vector);
    Ok((white.dot(&white), white.len() as f64))
}

/// Benjamini and Hochberg's adjustment: the least false discovery rate at which each is found.
pub fn q_values(p_values: &[f64]) -> Vec<f64> {
    let mut order = Vec::from_iter(0..p_values.len());
    order.sort_unstable_by(|&a, &b| p_values[a].total_cmp(&p_values[b]));
    let (mut q, mut least) = (vec![1.0; order.len()], 1.0_f64);
    for (rank, &index) in order.iter().enumerate().rev() {
        least = least.min(p_values[index] * order.len() as f64 / (rank + 1) as f64);
        q[index] = least;
    }
    q
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_saddlepoint_follows_a_skewed_sum_where_the_normal_law_fails() {
        let (level, rows) = (0.9_f64, 16);
        let raw = Array1::from_shape_fn(rows, |i| 1.0 + (i as f64).sin());
        let factors = &raw / (raw.dot(&raw) * level * (1.0 - level)).sqrt();
        for value in [2.5, 3.5, 4.5] {
            let chance = |pattern: u32| {
                let below = |i: usize| f64::from(pattern >> i & 1);
                let sum: f64 = (0..rows).map(|i| factors[i] * (level - below(i))).sum();
                let count = pattern.count_ones() as i32;
                f64::from(sum >= value)
                    * level.powi(count)
                    * (1.0 - level).powi(rows as i32 - count)
            };
            let exact: f64 = (0..1 << rows).map(chance).sum();
            assert!((bernoulli_sum(factors.view(), level, value) / exact - 1.0).abs() < 0.15);
            assert!(Normal::standard().sf(value) < exact / 2.0);
        }
    }

    #[test]
    fn a_sum_beyond_its_range_is_improbable() {
        let factors = Array1::from_elem(100, 0.2);
        assert!(bernoulli_sum(factors.view(), 0.5, 10.0 + 1e-9) < 1e-20);
    }

    #[test]
    fn q_values_step_up() {
        assert_eq!(q_values(&[0.5, 0.0625, 0.25, 0.1875]), [0.5, 0.25, 1.0 / 3.0, 1.0 / 3.0]);
    }
}
