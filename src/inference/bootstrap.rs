//! The bootstrap: the weights of each resample, and summaries of the fits to them.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, Zip};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::conformal::enclosing_levels;
use super::groups::Groups;
use crate::data::observations::check_finite;
use crate::objective::problem::Response;
use crate::runtime::error::{Result, ensure};

/// An effect this small beside the response's spread, or a standard error this small beside its
/// estimate, is rounding error.
const ROUNDING: f64 = 1e-11;

/// A generator for the `index`-th resample, so that none depends on who drew the others.
pub(super) fn generator(seed: u64, index: usize) -> Pcg64 {
    let offset: u64 = Pcg64::seed_from_u64(seed).random();
    Pcg64::seed_from_u64(offset.wrapping_add(index as u64))
}

/// The sample weights of the `index`-th resample: each row's own, times how often it was drawn.
///
/// Rows of positive weight, or their `groups`, are drawn with replacement and with equal chances.
/// Fitting with these weights is fitting to the resample, and `X` is never copied.
pub fn resampled_weights(
    sample_weight: ArrayView1<f64>,
    groups: Option<&[usize]>,
    seed: u64,
    index: usize,
) -> Result<Array1<f64>> {
    check_finite("sample_weight", sample_weight)?;
    let observations = sample_weight.len();
    let rows = Vec::from_iter((0..observations).filter(|&row| sample_weight[row] > 0.0));
    let Groups { codes, count } = match groups {
        Some(labels) => Groups::new(labels, observations, &rows)?,
        None => Groups::single(rows.len()),
    };
    let (mut draws, mut random) = (vec![0.0; count], generator(seed, index));
    (0..count).for_each(|_| draws[random.random_range(0..count)] += 1.0);
    let mut weights = Array1::zeros(observations);
    rows.into_iter()
        .zip(codes)
        .for_each(|(row, code)| weights[row] = sample_weight[row] * draws[code]);
    Ok(weights)
}

/// `coefficients` with zeros where only rounding kept them from it, as happens with ties in `y`.
///
/// Each row is one fit. `scales` holds the size of the variable that each column multiplies.
pub fn without_rounding(
    coefficients: ArrayView2<f64>,
    scales: ArrayView1<f64>,
    y: ArrayView1<f64>,
) -> Result<Array2<f64>> {
    ensure!(scales.len() == coefficients.ncols(), "there must be a scale for each coefficient");
    let spread = Response::about_median(&y.to_owned(), Array1::ones(y.len())).0.spread;
    let cleaned = |&coefficient: &f64, &scale: &f64| {
        let is_rounding = scale > 0.0 && (coefficient * scale).abs() < ROUNDING * spread;
        if is_rounding { 0.0 } else { coefficient }
    };
    Ok(Zip::from(coefficients).and_broadcast(scales).map_collect(cleaned))
}

/// How much each of some estimates varies over the resamples.
#[derive(Debug, Clone, PartialEq)]
pub struct Spread {
    /// The replicates' standard deviation.
    pub standard_error: Array1<f64>,
    /// The lower percentile bounds in one row, and the upper in another.
    pub interval: Array2<f64>,
    /// The share of the replicates that are not zero.
    pub selection_frequency: Array1<f64>,
    /// The estimate over its standard error, and zero where it never varies.
    pub standardized: Array1<f64>,
}

impl Spread {
    /// Refuses a bootstrap that could not be summarised, before any fit is spent on it.
    pub fn check(resamples: usize, coverage: f64) -> Result<()> {
        ensure!(resamples >= 2, "n_resamples must be at least 2, got {resamples}");
        enclosing_levels(coverage).map(drop)
    }

    /// `replicates` has a row for each resample, and a column for each of `estimate`.
    pub fn new(
        estimate: ArrayView1<f64>,
        replicates: ArrayView2<f64>,
        coverage: f64,
    ) -> Result<Self> {
        let resamples = replicates.nrows();
        Self::check(resamples, coverage)?;
        ensure!(replicates.ncols() == estimate.len(), "the replicates do not match the estimate");
        let standard_error = replicates.map_axis(Axis(0), |values| {
            let error = values.std(1.0);
            if error > ROUNDING * values[0].abs() { error } else { 0.0 }
        });
        let (levels, equal) = (enclosing_levels(coverage)?, Array1::ones(resamples));
        let mut interval = Array2::zeros((2, estimate.len()));
        for (values, mut bounds) in replicates.columns().into_iter().zip(interval.columns_mut()) {
            [bounds[0], bounds[1]] = interpolated_quantiles(values, &equal, levels);
        }
        let selection_frequency = replicates.map_axis(Axis(0), |values| {
            values.iter().filter(|&&value| value != 0.0).count() as f64 / resamples as f64
        });
        let standardized = Zip::from(estimate)
            .and(&standard_error)
            .map_collect(|estimate, &error| if error > 0.0 { estimate / error } else { 0.0 });
        Ok(Self { standard_error, interval, selection_frequency, standardized })
    }
}

/// Quantiles of two or more values, linear between them. A value stands at the share of the others'
/// weight that lies below it, which for equal weights is the default of NumPy and R.
pub(super) fn interpolated_quantiles(
    values: ArrayView1<f64>,
    weights: &Array1<f64>,
    levels: [f64; 2],
) -> [f64; 2] {
    let mut points = Vec::from_iter(values.iter().copied().zip(weights.iter().copied()));
    points.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
    let (total, mut below) = (weights.sum(), 0.0);
    for (_, weight) in &mut points {
        (*weight, below) = (below / (total - *weight), below + *weight);
    }
    levels.map(|level| {
        let next = points.partition_point(|&(_, share)| share < level).clamp(1, points.len() - 1);
        let ((low, from), (high, to)) = (points[next - 1], points[next]);
        low + (high - low) * (level - from) / (to - from)
    })
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;

    #[test]
    fn groups_are_drawn_whole_and_weights_stay_relative() -> Result<()> {
        let (weights, groups) = (array![2.0, 4.0, 0.0, 1.0, 1.0, 8.0], [7, 7, 3, 5, 5, 9]);
        for index in 0..20 {
            let drawn = resampled_weights(weights.view(), Some(&groups), 1, index)?;
            assert_eq!([drawn[1], drawn[2], drawn[4]], [2.0 * drawn[0], 0.0, drawn[3]]);
            assert_eq!(drawn[0] / 2.0 + drawn[3] + drawn[5] / 8.0, 3.0);
        }
        Ok(())
    }

    #[test]
    fn a_value_that_moves_by_rounding_alone_has_no_error() -> Result<()> {
        let replicates = array![[1.0, 0.0], [1.0 + 2e-16, 2.0], [1.0, 4.0]];
        let spread = Spread::new(array![1.0, 3.0].view(), replicates.view(), 0.5)?;
        assert_eq!(spread.standardized, array![0.0, 1.5]);
        assert_eq!(spread.interval.column(1), array![1.0, 3.0]);
        Ok(())
    }
}
