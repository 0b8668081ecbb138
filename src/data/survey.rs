//! Facts about `X` that every estimator acts on: how it is stored, and how each entry varies.

use ndarray::{Array1, Array2, ArrayD, ArrayViewMutD, Ix2};

use super::Data;
use super::observations::LARGEST;
use super::reading::{Reading, Triangle};
use super::symmetry::Probe;
use super::tally::{Scope, Summary, tally};
use crate::linalg::vector::{flat, flat_mut};
use crate::runtime::control::Control;
use crate::runtime::error::Result;

/// A diagonal that spreads this many times as widely as the other entries would set the scale of
/// its rows and columns, and is shrunk to their spread. Shrinking loses no information, so a false
/// alarm only changes what the penalty favours. `tests/test_storage.py` has both sides.
const WILD_DIAGONAL: f64 = 10.0;
/// The same for a diagonal that is always positive. Variances do spread more than covariances: by
/// about the square root of the length of the series behind them.
const WILD_VARIANCES: f64 = 100.0;
/// A value is wild beyond this many standard deviations, which normal data do not reach.
const WILD_SCORE: f64 = 5.0;
/// In a large sample it must also make up the first share of the variance on its own, which spares
/// long tails. In a small one, where no score can be high, the second share is enough.
const WILD_SHARES: (f64, f64) = (0.25, 0.9);

/// What one pass over `X` finds.
pub struct Survey {
    /// Whether the observations are symmetric matrices, stored whole or as one triangle.
    pub symmetric: bool,
    /// Each entry's standard deviation without its wild values. It is zero where the entry never
    /// varies or is left out, and the same on both sides of symmetric matrices.
    pub scales: ArrayD<f64>,
    pub reading: Reading,
    /// The flat index and the value of each entry that never varies.
    constants: Vec<(usize, f64)>,
}

impl Survey {
    /// Bad values are passed over: the fit refuses them, as it reads them.
    pub fn new(data: &Data, control: &Control) -> Result<Self> {
        let first = first_mended(data, control)?;
        let probe =
            first.as_ref().and_then(|first| Probe::new(data.shape(), flat(first), data.len()));
        let factors = probe.as_ref().map(|probe| &probe.factors);
        let all = tally(data, Scope::Everything, factors, control)?;
        let deviations = robust_deviations(data, &all.summaries, control)?;
        let is_constant =
            |(_, summary): &(usize, &Summary)| is_usable(summary) && !summary.varies();
        let constants = all.summaries.iter().enumerate().filter(is_constant);
        let mut survey = Self {
            symmetric: false,
            scales: ArrayD::from_shape_vec(data.shape(), deviations).expect("one for each entry"),
            reading: Reading::AS_STORED,
            constants: constants.map(|(entry, summary)| (entry, summary.mean)).collect(),
        };
        let Some(square) = first.as_ref().map(Array2::dim) else { return Ok(survey) };
        let summaries = Array2::from_shape_vec(square, all.summaries).expect("square");
        if summaries.indexed_iter().any(|((i, j), summary)| i != j && !is_usable(summary)) {
            // The fit will refuse this value, and should not blame the diagonal in its place.
            return Ok(Self { reading: Reading::WITHOUT_DIAGONAL, ..survey });
        }
        let Some(probe) = probe else { return Ok(survey) };
        let sizes = summaries.mapv(|summary| summary.highest - summary.lowest + summary.mean.abs());
        let triangle = Triangle::filled_in(sizes.view());
        let mut combination = Array2::from_shape_vec(square, all.combination).expect("square");
        combination.diag_mut().fill(0.0);
        survey.symmetric = triangle.is_some() || probe.confirms(flat(&combination).into());
        if survey.symmetric {
            let mut scales = survey.scales.view_mut().into_dimensionality().expect("square");
            Reading { triangle, diagonal: 1.0 }.apply(scales.view_mut());
            let diagonal = diagonal_factor(&summaries, &scales);
            Reading { triangle: None, diagonal: f64::from(diagonal > 0.0) }.apply(scales);
            survey.reading = Reading { triangle, diagonal };
        }
        Ok(survey)
    }

    /// Turns the coefficient of `X` as it was read into that of `X` as it is stored.
    pub fn restore(&self, coef: ArrayViewMutD<f64>) {
        if self.reading != Reading::AS_STORED {
            self.reading.apply_adjoint(coef.into_dimensionality::<Ix2>().expect("square"));
        }
    }

    /// Zeroes a restored, row-major coefficient where `X` never varies, and returns what that takes
    /// from every prediction. Without an intercept to take it over, only entries that are always
    /// zero are cleared.
    pub fn clear_constants(&self, mut coef: ArrayViewMutD<f64>, has_intercept: bool) -> f64 {
        let coef = flat_mut(&mut coef);
        let cleared = self.constants.iter().filter(|&&(_, value)| has_intercept || value == 0.0);
        cleared.map(|&(entry, value)| value * std::mem::take(&mut coef[entry])).sum()
    }
}

/// The first observation as a symmetric matrix would be mended, if it is square. Most data show by
/// it alone that they are not symmetric.
fn first_mended(data: &Data, control: &Control) -> Result<Option<Array2<f64>>> {
    let Some(size) = data.observations().square_size() else { return Ok(None) };
    let first = tally(&data.pick(&[0]), Scope::Everything, None, control)?.summaries;
    let mut first = Array2::from_shape_fn((size, size), |(i, j)| first[i * size + j].mean);
    Reading { triangle: Triangle::filled_in(first.view()), diagonal: 0.0 }.apply(first.view_mut());
    Ok(Some(first))
}

fn is_usable(summary: &Summary) -> bool {
    summary.mean.is_finite() && summary.highest.max(-summary.lowest) <= LARGEST
}

/// The standard deviations. Entries with wild values get a second pass without them, unless those
/// are all that varies, as with a rare category.
fn robust_deviations(data: &Data, summaries: &[Summary], control: &Control) -> Result<Vec<f64>> {
    let size = data.effective_size();
    let score = WILD_SCORE.powi(2).clamp(WILD_SHARES.0 * size, WILD_SHARES.1 * size).sqrt();
    let mut deviations: Vec<f64> = summaries.iter().map(Summary::deviation).collect();
    let tame_range = |(entry, summary): (usize, &Summary)| {
        let reach = score * deviations[entry];
        let range = summary.mean - reach..summary.mean + reach;
        let exceeded = summary.lowest < range.start || summary.highest > range.end;
        (reach > 0.0 && exceeded).then_some((entry, range))
    };
    let ranges: Vec<_> = summaries.iter().enumerate().filter_map(tame_range).collect();
    if !ranges.is_empty() {
        let tame = tally(data, Scope::Within(ranges.clone()), None, control)?.summaries;
        for ((entry, _), summary) in ranges.into_iter().zip(tame).filter(|(_, tame)| tame.varies())
        {
            deviations[entry] = summary.deviation();
        }
    }
    Ok(deviations)
}

/// What the diagonal of symmetric matrices is to be multiplied by.
fn diagonal_factor(summaries: &Array2<Summary>, scales: &ndarray::ArrayRef2<f64>) -> f64 {
    if !summaries.diag().iter().all(is_usable) {
        return 0.0;
    }
    // The root mean square over the varying entries: NaN if there are none.
    let spread = |on_diagonal: bool| {
        let part = scales.indexed_iter().filter(|&((i, j), _)| (i == j) == on_diagonal);
        let varying: Array1<f64> = part.map(|(_, &scale)| scale).filter(|&s| s > 0.0).collect();
        (varying.pow2().sum() / varying.len() as f64).sqrt()
    };
    let positive = summaries.diag().iter().all(|summary| summary.lowest > 0.0 || !summary.varies());
    let ratio = spread(true) / spread(false);
    if ratio > if positive { WILD_VARIANCES } else { WILD_DIAGONAL } { ratio.recip() } else { 1.0 }
}
