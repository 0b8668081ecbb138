//! Prediction intervals, from how far held-out observations fell outside their bands.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, ArrayView3, Axis, Zip};

use crate::data::Data;
use crate::data::observations::check_finite;
use crate::linalg::vector::lowest_quantile;
use crate::runtime::control::Control;
use crate::runtime::error::{Result, check_fraction, ensure};

/// A sum of counts may fall short of its target by this share, through rounding alone.
const ROUNDING: f64 = 1e-12;
/// New observations in one piece of work, between two looks at the control.
const BATCH: usize = 4096;

/// The two quantile levels that enclose `coverage`.
pub fn enclosing_levels(coverage: f64) -> Result<[f64; 2]> {
    check_fraction("coverage", coverage)?;
    // Rounded, so that 0.9 gives the 0.05 that a user would write.
    Ok([-1.0, 1.0].map(|sign| ((1.0 + sign * coverage) / 2.0 * 1e15).round() / 1e15))
}

/// `max(lower − y, y − upper)`, for `bands` with a lower and an upper end in each row.
pub fn conformity_scores(bands: ArrayView2<f64>, y: ArrayView1<f64>) -> Result<Array1<f64>> {
    ensure!(
        bands.dim() == (y.len(), 2),
        "the estimator gave bands of shape {:?} for {} observations",
        bands.shape(),
        y.len()
    );
    check_finite("y", y)?;
    check_finite("the estimator's prediction", bands)?;
    Ok(Zip::from(bands.rows()).and(y).map_collect(|band, y| (band[0] - y).max(y - band[1])))
}

/// How many observations each of the `held_out` rows counts for, given every row's weight.
///
/// Together they count for their effective number. A row that is held out several times shares its
/// count among them.
pub fn held_out_counts(held_out: &[usize], sample_weight: ArrayView1<f64>) -> Result<Array1<f64>> {
    let rows = sample_weight.len();
    ensure!(held_out.iter().all(|&row| row < rows), "a split names a row beyond the {rows}");
    let mut repeats = Array1::<f64>::zeros(rows);
    held_out.iter().for_each(|&row| repeats[row] += 1.0);
    let weights = &sample_weight * &repeats.clamp(0.0, 1.0);
    if weights.iter().all(|&weight| weight == 0.0) {
        return Ok(Array1::zeros(held_out.len()));
    }
    let x = repeats.view().insert_axis(Axis(1));
    let size = Data::new(x, repeats.view(), Some(weights.view()), None)?.effective_size();
    let total = weights.sum();
    Ok(held_out.iter().map(|&row| weights[row] / total * size / repeats[row]).collect())
}

/// How far held-out observations fell outside the bands of the models that did not see them.
#[derive(Debug, Clone, Copy)]
pub struct Calibration<'a> {
    /// The [`conformity_scores`] of the held-out observations.
    pub scores: ArrayView1<'a, f64>,
    /// Their [`held_out_counts`].
    pub counts: ArrayView1<'a, f64>,
    /// The model that held each out.
    pub models: &'a [usize],
    /// The share of new observations to cover.
    pub coverage: f64,
}

impl Calibration<'_> {
    /// Lower and upper bounds from each model's own, which `bands` holds by model, observation and
    /// end.
    ///
    /// This is CV+ (Barber and others, 2021), which for one model is split conformalised quantile
    /// regression (Romano, Patterson and Candès, 2019).
    pub fn bounds(&self, bands: ArrayView3<f64>) -> Result<Array2<f64>> {
        self.bounds_under(bands, &Control::default())
    }

    /// [`Self::bounds`], which `control` can cancel.
    pub fn bounds_under(&self, bands: ArrayView3<f64>, control: &Control) -> Result<Array2<f64>> {
        let Self { scores, counts, models, .. } = *self;
        let known = models.iter().all(|&model| model < bands.dim().0) && bands.dim().2 == 2;
        ensure!(
            known && scores.len() == models.len() && counts.len() == models.len(),
            "the calibration does not match the bands"
        );
        check_finite("scores", scores)?;
        check_finite("counts", counts)?;
        check_finite("the estimator's prediction", bands)?;
        let mut ranking = Ranking::new(self, bands.dim().0)?;

        let mut bounds = Array2::zeros((bands.dim().1, 2));
        let pairs = bands.axis_iter(Axis(1)).zip(bounds.outer_iter_mut());
        for (index, (band, mut bound)) in pairs.enumerate() {
            if index % BATCH.div_ceil(band.nrows()) == 0 {
                control.check()?;
            }
            let lower = -ranking.quantile(|model| -band[[model, 0]]);
            let upper = ranking.quantile(|model| band[[model, 1]]);
            // A negative margin can turn a narrow band inside out.
            let middle = lower.midpoint(upper);
            (bound[0], bound[1]) = (lower.min(middle), upper.max(middle));
        }
        Ok(bounds)
    }

    /// The level of the scores' quantile. The new observation counts too, and may lie beyond all
    /// the others.
    fn level(&self) -> Result<f64> {
        let (coverage, total) = (self.coverage, self.counts.sum());
        check_fraction("coverage", coverage)?;
        let level = coverage * (total + 1.0) / total;
        let needed = (coverage / (1.0 - coverage) - 1e-9).ceil();
        ensure!(
            total > 0.0 && level <= 1.0 + ROUNDING,
            "coverage {coverage} needs at least {needed} held-out observations, got {}",
            (total * 10.0).round() / 10.0
        );
        Ok(level.min(1.0))
    }
}

/// One model's held-out scores, ascending.
struct Fold {
    model: usize,
    scores: Vec<f64>,
    /// The total count of the scores before each position, and of all.
    counts_before: Vec<f64>,
    /// In a search: what is added to the scores, the positions that may still hold the answer, and
    /// where the latest pivot cuts them.
    offset: f64,
    window: Range<usize>,
    cut: usize,
}

impl Fold {
    /// The first position in the window whose shifted score is not `below`.
    fn first_not(&self, below: impl Fn(f64) -> bool) -> usize {
        let scores = &self.scores[self.window.clone()];
        self.window.start + scores.partition_point(|score| below(score + self.offset))
    }
}

/// Finds a quantile of the scores after each model's have been shifted by their own amount. Shifts
/// keep each fold sorted, so bisection does it in a time that is logarithmic in the scores.
struct Ranking {
    folds: Vec<Fold>,
    /// The count that must lie at or below the quantile.
    wanted: f64,
    /// The quantile without shifts.
    margin: f64,
}

impl Ranking {
    fn new(calibration: &Calibration, models: usize) -> Result<Self> {
        let Calibration { scores, counts, .. } = *calibration;
        let level = calibration.level()?;
        let margin = lowest_quantile(&scores, &counts, level).unwrap_or(0.0);
        let mut order =
            Vec::from_iter((0..scores.len()).filter(|&i| models > 1 && counts[i] > 0.0));
        let model = |i: usize| calibration.models[i];
        order.sort_unstable_by(|&a, &b| {
            model(a).cmp(&model(b)).then(scores[a].total_cmp(&scores[b]))
        });
        let fold = |members: &[usize]| {
            let mut counts_before = vec![0.0];
            members
                .iter()
                .enumerate()
                .for_each(|(k, &i)| counts_before.push(counts_before[k] + counts[i]));
            let scores = members.iter().map(|&i| scores[i]).collect();
            Fold {
                model: model(members[0]),
                scores,
                counts_before,
                offset: 0.0,
                window: 0..0,
                cut: 0,
            }
        };
        let folds: Vec<Fold> = order.chunk_by(|&a, &b| model(a) == model(b)).map(fold).collect();
        let total: f64 = folds.iter().map(|fold| fold.counts_before[fold.scores.len()]).sum();
        Ok(Self { folds, wanted: level * total * (1.0 - ROUNDING), margin })
    }

    fn quantile(&mut self, offset: impl Fn(usize) -> f64) -> f64 {
        if self.folds.is_empty() {
            return offset(0) + self.margin;
        }
        // The answer lies between the margin plus the least offset, and plus the greatest.
        let (mut least, mut answer) = (f64::INFINITY, f64::NEG_INFINITY);
        for fold in &mut self.folds {
            (fold.offset, fold.window) = (offset(fold.model), 0..fold.scores.len());
            least = least.min(self.margin + fold.offset);
            answer = answer.max(self.margin + fold.offset);
        }
        for fold in &mut self.folds {
            fold.window =
                fold.first_not(|value| value < least)..fold.first_not(|value| value < answer);
        }
        while let Some(pivot) = self.pivot() {
            let mut count = 0.0;
            for fold in &mut self.folds {
                fold.cut = fold.first_not(|value| value <= pivot);
                count += fold.counts_before[fold.cut];
            }
            let enough = count >= self.wanted;
            for fold in &mut self.folds {
                if enough {
                    fold.window.end = fold.first_not(|value| value < pivot);
                } else {
                    fold.window.start = fold.cut;
                }
            }
            answer = if enough { pivot } else { answer };
        }
        answer
    }

    /// The middle of the widest window, until all are empty.
    fn pivot(&self) -> Option<f64> {
        let widest = self.folds.iter().max_by_key(|fold| fold.window.len())?;
        let window = &widest.scores[widest.window.clone()];
        Some(window.get(window.len() / 2)? + widest.offset)
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array3, array};
    use rand::{RngExt, SeedableRng};
    use rand_pcg::Pcg64;

    use super::*;

    #[test]
    fn bisection_finds_the_quantile_of_all_the_shifted_scores() -> Result<()> {
        let mut random = Pcg64::seed_from_u64(0);
        for (rows, folds, grid) in [(200, 5, 1e9), (200, 5, 3.0), (60, 60, 1e9), (90, 1, 10.0)] {
            let mut draw = || (random.random_range(0.0..1.0_f64) * grid).round() / grid;
            let scores = Array1::from_shape_simple_fn(rows, &mut draw);
            let counts = Array1::from_shape_simple_fn(rows, &mut draw);
            let bands = Array3::from_shape_fn((folds, 50, 2), |(.., end)| draw() + end as f64);
            let models = Vec::from_iter((0..rows).map(|row| row % folds));
            let calibration = Calibration {
                scores: scores.view(),
                counts: counts.view(),
                models: &models,
                coverage: 0.8,
            };
            let level = 0.8 * (1.0 + counts.sum().recip());
            for (new, bound) in calibration.bounds(bands.view())?.outer_iter().enumerate() {
                let shifted =
                    Array1::from_shape_fn(rows, |i| bands[[models[i], new, 1]] + scores[i]);
                assert_eq!(Some(bound[1]), lowest_quantile(&shifted, &counts, level));
            }
        }
        Ok(())
    }

    #[test]
    fn counts_ignore_the_scale_of_the_weights_and_share_a_repeated_row() -> Result<()> {
        let counts = held_out_counts(&[0, 2, 2], array![3000.0, 7.0, 3000.0].view())?;
        assert_eq!(counts, array![1.0, 0.5, 0.5]);
        Ok(())
    }
}
