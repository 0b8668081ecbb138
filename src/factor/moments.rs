//! Cross-covariances and mode covariances for several sets of training rows, from shared passes.

use std::collections::BTreeMap;

use ndarray::{Array1, Array2, ArrayD, Axis};

use super::pass::{Pass, Scatter};
use crate::data::Data;
use crate::data::symmetry::Probe;
use crate::linalg::tensor::unfold;
use crate::linalg::vector::{max_abs, norm, scale_rows};
use crate::linalg::{self};
use crate::runtime::control::Control;
use crate::runtime::error::Result;

/// Relative to the largest, an eigenvalue below this is zero.
pub const NEGLIGIBLE: f64 = 1e-10;

/// Which covariance each mode gets. Its scale has no effect on the factors.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Covariance {
    None,
    /// That of the mode's fibres.
    Marginal,
    /// Its factor in a Kronecker product, by flip-flop iteration.
    Separable,
}

/// A set of training rows, as vectors over all the observations.
pub struct Sample {
    /// Zero outside the set, and summing to one.
    pub weights: Array1<f64>,
    /// For each level, the weighted and centred scores.
    pub scores: Vec<Array1<f64>>,
}

pub struct Moments {
    /// For each level, the covariance of `X` with the scores.
    pub cross: Vec<ArrayD<f64>>,
    /// One for each mode, or none.
    pub covariances: Vec<Array2<f64>>,
    pub symmetric: bool,
}

/// A matrix `R` for which `RᵀR` is the pseudo-inverse of `covariance`.
pub fn whitener(covariance: &Array2<f64>) -> Result<Array2<f64>> {
    let (values, vectors) = linalg::eigh(covariance.clone())?;
    let cutoff = NEGLIGIBLE * max_abs(&values);
    Ok(scale_rows(
        &vectors,
        &values.mapv(|value| if value > cutoff { value.powf(-0.5) } else { 0.0 }),
    ))
}

/// Sums of squares are taken about `origin`, one observation, since a large mean would cancel their
/// digits. Symmetric matrices need half the work, so with a `probe` they are taken to be so, and the
/// same pass checks it.
pub fn moments(
    data: &Data,
    origin: &Array1<f64>,
    samples: &[Sample],
    covariance: Covariance,
    probe: Option<&Probe>,
    control: &Control,
) -> Result<Vec<Moments>> {
    let symmetric = probe.is_some();
    let rows: Vec<_> = samples
        .iter()
        .flat_map(|sample| std::iter::once(&sample.weights).chain(&sample.scores))
        .chain(probe.map(|probe| &probe.factors))
        .map(|row| row.view())
        .collect();
    let mut pass = Pass {
        combinations: linalg::row_major(ndarray::stack(Axis(0), &rows).expect("equal lengths")),
        ..Pass::default()
    };
    let modes: Vec<usize> = (usize::from(symmetric)..data.shape().len()).collect();
    let blocks =
        if covariance == Covariance::Marginal { shared_blocks(data, samples) } else { Vec::new() };
    let scatter = |(weights, _): &(Array1<f64>, _)| Scatter {
        weights: weights.clone(),
        centre: origin.clone(),
        whiteners: Vec::new(),
        modes: modes.clone(),
    };
    pass.scatters = blocks.iter().map(scatter).collect();
    let sums = pass.run(data, control)?;
    let (combinations, probed) =
        sums.combinations.view().split_at(Axis(0), rows.len() - usize::from(symmetric));
    if probe.is_some_and(|probe| !probe.confirms(probed.row(0))) {
        return moments(data, origin, samples, covariance, None, control);
    }

    let tensor =
        |flat: Array1<f64>| flat.into_shape_with_order(data.shape()).expect("one observation");
    let per_sample =
        || combinations.axis_chunks_iter(Axis(0), combinations.nrows() / samples.len());
    let means: Vec<Array1<f64>> = per_sample().map(|sums| sums.row(0).to_owned()).collect();
    let marginal = |sample: usize| -> Result<Vec<Array2<f64>>> {
        let offset = tensor(&means[sample] - origin);
        let of_mode = |(index, &mode): (usize, &usize)| {
            let mut total = -linalg::gram(unfold(offset.view(), mode)?.view());
            blocks
                .iter()
                .zip(&sums.scatters)
                .for_each(|((_, shares), sums)| total.scaled_add(shares[sample], &sums[index]));
            linalg::mirror(&mut total);
            Ok(total)
        };
        let distinct = modes.iter().enumerate().map(of_mode).collect::<Result<Vec<_>>>()?;
        Ok(if symmetric { vec![distinct[0].clone(); 2] } else { distinct })
    };
    let covariances = match covariance {
        Covariance::None => vec![Vec::new(); samples.len()],
        Covariance::Marginal => (0..samples.len()).map(marginal).collect::<Result<_>>()?,
        Covariance::Separable => flip_flop(data, samples, &means, control)?,
    };
    let cross = per_sample()
        .map(|sums| sums.outer_iter().skip(1).map(|row| tensor(row.to_owned())).collect());
    Ok(cross
        .zip(covariances)
        .map(|(cross, covariances)| Moments { cross, covariances, symmetric })
        .collect())
}

/// Weights over the observations, each with the multiple of it that every sample holds. Rows that
/// are in the same samples form one block, so that no row is squared twice.
fn shared_blocks(data: &Data, samples: &[Sample]) -> Vec<(Array1<f64>, Vec<f64>)> {
    let weights = data.weights();
    let mut blocks: BTreeMap<Vec<u32>, (Array1<f64>, Vec<f64>)> = BTreeMap::new();
    for (i, &weight) in weights.iter().enumerate() {
        let shares: Vec<f64> = samples.iter().map(|sample| sample.weights[i] / weight).collect();
        // Shares differ by whole repeats of a row, or only by rounding.
        let key = shares.iter().map(|&share| (share as f32).to_bits()).collect();
        blocks.entry(key).or_insert_with(|| (Array1::zeros(weights.len()), shares)).0[i] = weight;
        if blocks.len() > 4 * samples.len() {
            let own = |(k, sample): (usize, &Sample)| {
                (sample.weights.clone(), (0..samples.len()).map(|j| f64::from(j == k)).collect())
            };
            return samples.iter().enumerate().map(own).collect();
        }
    }
    blocks.into_values().collect()
}

/// Updates each mode's covariance in turn with the others whitened, as the R package TRES does.
fn flip_flop(
    data: &Data,
    samples: &[Sample],
    means: &[Array1<f64>],
    control: &Control,
) -> Result<Vec<Vec<Array2<f64>>>> {
    const SWEEPS: usize = 10;
    const SETTLED: f64 = 1e-6;
    let order = data.shape().len();
    let mut covariances: Vec<Vec<Array2<f64>>> =
        vec![data.shape().iter().map(|&size| Array2::eye(size)).collect(); samples.len()];
    let mut whiteners = vec![vec![None; order]; samples.len()];
    let mut moving: Vec<usize> = (0..samples.len()).collect();
    for mode in (0..order).cycle().take(SWEEPS * order) {
        moving.iter().for_each(|&k| whiteners[k][mode] = None);
        let scatter = |&k: &usize| Scatter {
            weights: samples[k].weights.clone(),
            centre: means[k].clone(),
            whiteners: whiteners[k].clone(),
            modes: vec![mode],
        };
        let sums = Pass { scatters: moving.iter().map(scatter).collect(), ..Pass::default() }
            .run(data, control)?;
        for (k, mut updated) in
            std::mem::take(&mut moving).into_iter().zip(sums.scatters.into_iter().flatten())
        {
            linalg::mirror(&mut updated);
            updated /= norm(&updated).max(f64::MIN_POSITIVE);
            if norm(&(&updated - &covariances[k][mode])) >= SETTLED {
                // A triangular whitener halves the cost of applying it.
                whiteners[k][mode] = Some(linalg::qr(whitener(&updated)?)?.1);
                moving.push(k);
            }
            covariances[k][mode] = updated;
        }
        if moving.is_empty() {
            break;
        }
    }
    Ok(covariances)
}
