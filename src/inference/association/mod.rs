//! Tests of whether a tensor matters at all, and of each of its entries by itself.
//!
//! The response is fitted to the covariates alone, and each entry is correlated with the rank scores
//! of that fit. Scores under the null can be drawn without any refit, so the null distribution of
//! all the entries together is one matrix product.

mod draws;
mod entries;
mod networks;
mod null;

use ndarray::{Array1, Array2, ArrayD, Axis};

use self::draws::Draws;
use self::entries::Entries;
pub use self::networks::NetworkTest;
use self::networks::Networks;
use self::null::{Block, Statistics, resample, share_at_least};
use super::density;
use super::regression::Regression;
use super::sample::{Sample, covariate_columns};
use super::score_test::{Score, ScoreTest};
use super::tails::q_values;
use crate::data::Data;
use crate::data::survey::Survey;
use crate::linalg::vector::{flat, flat_mut, norm};
use crate::objective::loss::Loss;
use crate::runtime::control::Control;
use crate::runtime::error::{Result, ensure, reserve};

/// An entry with less than this share of its size left, beside the covariates, does not vary.
const EXPLAINED: f64 = 1e-10;

/// The settings of [`association_test`].
#[derive(Debug, Clone, Copy)]
pub struct AssociationOptions<'a> {
    /// Labels the rows that may depend on each other.
    pub groups: Option<&'a [usize]>,
    /// For square matrices, the network of each row and column.
    pub networks: Option<&'a [usize]>,
    /// Draws from the null. No resampled p-value is below `1 / (resamples + 1)`.
    pub resamples: usize,
    /// The seed of the draws.
    pub seed: u64,
}

impl Default for AssociationOptions<'_> {
    fn default() -> Self {
        Self { groups: None, networks: None, resamples: 999, seed: 0 }
    }
}

/// What [`association_test`] found. Each map has an axis of levels, and then those of one observation.
#[derive(Debug, Clone, PartialEq)]
pub struct Association {
    /// For all the entries and levels together.
    pub p_value: f64,
    /// Each entry's score over its standard deviation. Positive if the quantile rises with it.
    pub z: ArrayD<f64>,
    /// For each entry by itself.
    pub p_values: ArrayD<f64>,
    /// The least false discovery rate, within its level, at which the entry is found.
    pub q_values: ArrayD<f64>,
    /// Adjusted for all the entries and levels.
    pub familywise_p_values: ArrayD<f64>,
    /// The flat positions of the entries that were tested: those that vary, and of a symmetric
    /// matrix those in the upper triangle.
    pub tested: Vec<usize>,
    /// By level, and then by pair of networks.
    pub networks: Vec<NetworkTest>,
}

/// Tests the null that, given the covariates, no entry of `X` moves these quantiles of `y`.
///
/// Each entry is tested alone, and not given the others. `X` is read a block of entries at a time.
pub fn association_test(
    data: &Data,
    levels: &[f64],
    options: AssociationOptions,
    control: &Control,
) -> Result<Association> {
    ensure!(!levels.is_empty(), "quantile must hold at least one level");
    ensure!(options.resamples >= 19, "n_resamples must be at least 19, got {}", options.resamples);
    let sample = Sample::new(data, options.groups, control)?;
    let basis = sample.basis(true, covariate_columns(data)?)?;
    ensure!(
        sample.len() > basis.len() + 1,
        "{} rows are too few to test an entry beside the covariates",
        sample.len()
    );
    let fits = control.map(levels.to_vec(), |level| {
        let loss = Loss::Check(level).checked()?;
        let fit = sample.fit(&basis, sample.centred(&data.y, true), loss)?;
        Ok((loss, density::by_spacing(&sample, &basis, &fit.residuals, loss)?, fit))
    })?;

    let survey = Survey::new(data, control)?;
    let (data, entries) =
        (&data.read_as(survey.reading), Entries::new(data.shape(), survey.symmetric));
    let networks = Networks::new(options.networks, data.shape())?;
    let count = options.resamples.saturating_add(1);
    let stored = (networks.pairs() * levels.len() + 8) as f64 * count as f64;
    reserve(stored, "the resampled statistics", "lower n_resamples")?;
    let mut statistics = Statistics::zeros(count, 0);
    let mut by_pair = vec![Array2::zeros((networks.pairs(), count)); levels.len()];
    let mut z = Array2::zeros((levels.len(), entries.len()));
    let (mut p, mut varies) = (Array2::ones(z.dim()), vec![false; entries.len()]);

    for block in entries.blocks(sample.len()) {
        let mut columns = entries.read(data, block.clone(), control)?;
        let sizes = columns.map_axis(Axis(1), |column| norm(&column));
        let pairs = networks.pairs_of(&entries.positions[block.clone()]);
        let links = entries.links(block.clone());
        let layout = Block { links: &links, pairs: &pairs, pair_count: networks.pairs() };
        for (index, (loss, densities, fit)) in fits.iter().enumerate() {
            let regression = Regression::new(&sample, &basis, *loss, fit, densities)?;
            // Each projection removes the same span, so it does not matter what came before.
            regression.partial_out(&mut columns);
            let Some((scores, loss)) = matched_scores(&regression) else { continue };
            // With ties the scores' variance can differ from row to row, as that of groups does.
            let units = if regression.is_tied() { &sample.in_groups() } else { &sample };
            let test = ScoreTest { sample: units, unknowns: basis.len() + 1 };
            let mut standardised = Array2::<f32>::zeros(columns.dim());
            let rows = columns.outer_iter().zip(standardised.outer_iter_mut()).zip(&sizes);
            for (entry, ((column, mut target), size)) in block.clone().zip(rows) {
                control.check()?;
                if norm(&column) > EXPLAINED * size {
                    let Score { value, deviation, p: own } = test.single(column, &scores, loss);
                    (z[[index, entry]], p[[index, entry]], varies[entry]) =
                        (value / deviation, own, true);
                    let factors = flat(&column).iter().zip(flat(&sample.weights));
                    for (target, (x, weight)) in flat_mut(&mut target).iter_mut().zip(factors) {
                        *target = (x * weight / deviation) as f32;
                    }
                }
            }
            let draws = Draws::new(&regression, &scores, &standardised, options.seed);
            let found = resample(&standardised, &draws, count, layout, control)?;
            by_pair[index] += &found.by_pair;
            statistics.include(&found);
        }
    }

    let tested = Vec::from_iter((0..entries.len()).filter(|&entry| varies[entry]));
    ensure!(
        !tested.is_empty(),
        "nothing can be tested: X or y does not vary, beyond what the covariates explain"
    );
    let mut q = Array2::ones(z.dim());
    for (p, mut q) in p.outer_iter().zip(q.outer_iter_mut()) {
        let adjusted = q_values(&p.select(Axis(0), &tested).to_vec());
        tested.iter().zip(adjusted).for_each(|(&entry, value)| q[entry] = value);
    }
    let familywise = share_at_least(&statistics.largest);
    let positions = Vec::from_iter(tested.iter().map(|&entry| entries.positions[entry]));
    Ok(Association {
        p_value: statistics.p_value(),
        z: entries.maps(&z),
        p_values: entries.maps(&p),
        q_values: entries.maps(&q),
        familywise_p_values: entries.maps(&z.mapv(|z| familywise(z * z))),
        networks: networks.tests(levels, &by_pair, &positions, &z.select(Axis(1), &tested)),
        tested: positions,
    })
}

/// The fit's scores, rescaled to pass for those of a continuous response at the level that has the
/// same skewness. Ties and interpolated rows make scores smaller than `τ − 1{U < τ}`, and ties can
/// skew them either way. `None` if every row lies on the fit.
fn matched_scores(regression: &Regression) -> Option<(Array1<f64>, Loss)> {
    let Regression { sample, basis, fit, .. } = regression;
    let size = sample.norm(fit.scores.view());
    if size <= EXPLAINED {
        return None;
    }
    let skewness = (&fit.scores / size).powi(3).dot(&sample.weights);
    let level = 0.5 + 0.5 * skewness / skewness.hypot(2.0);
    let kept = 1.0 - basis.len() as f64 / sample.len() as f64;
    Some((&fit.scores * ((level * (1.0 - level) * kept).sqrt() / size), Loss::Check(level)))
}
