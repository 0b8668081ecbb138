//! Cross-covariances and mode covariances for several sets of training rows, from shared passes.

use std::collections::BTreeMap;

use ndarray::{Array1, Array2, Axis, s};

use super::gram::{Gram, normalised, whitener};
use super::pass::{Pass, Scatter};
use crate::data::Data;
use crate::data::symmetry::Probe;
use crate::linalg::tensor::unfold;
use crate::linalg::vector::{flat, norm};
use crate::linalg::{self};
use crate::runtime::control::Control;
use crate::runtime::error::Result;

/// Which covariance each mode gets. Its scale has no effect on the factors.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Covariance {
    None,
    /// That of the mode's fibres.
    Marginal,
    /// Its factor in a Kronecker product, by flip-flop iteration.
    Separable,
}

pub struct Moments {
    /// For each row of scores, its flat covariance with `X`.
    pub cross: Array2<f64>,
    /// For each set of weights, one for each mode or none.
    pub covariances: Vec<Vec<Gram>>,
    pub symmetric: bool,
}

/// Each of `samples` holds the weights of one set of training rows, over all the observations and
/// with a sum of one. Each row of `scores` is weighted and centred.
///
/// Sums of squares are taken about `origin`, one observation, since a large mean would cancel their
/// digits. Symmetric matrices need half the work, so with a `probe` they are taken to be so, and the
/// same pass checks it.
pub fn moments(
    data: &Data,
    origin: &Array1<f64>,
    samples: &[Array1<f64>],
    scores: &Array2<f64>,
    covariance: Covariance,
    probe: Option<&Probe>,
    control: &Control,
) -> Result<Moments> {
    let (shape, symmetric) = (data.shape(), probe.is_some());
    let rows = samples.iter().map(|weights| weights.view()).chain(scores.outer_iter());
    let rows: Vec<_> = rows.chain(probe.map(|probe| probe.factors.view())).collect();
    let mut pass = Pass::combining(ndarray::stack(Axis(0), &rows).expect("equal lengths"));
    // A mode with more entries than fibres has a covariance that is larger than `X` itself.
    let is_long = |&mode: &usize| data.len() * (data.entries() / shape[mode]) < shape[mode];
    let (long, modes): (Vec<usize>, Vec<usize>) =
        (usize::from(symmetric)..shape.len()).partition(is_long);
    let mut blocks = Vec::new();
    if covariance == Covariance::Marginal {
        blocks = shared_blocks(data, samples);
        let scatter = |(weights, _): &(Array1<f64>, _)| Scatter {
            weights: weights.clone(),
            centre: origin.clone(),
            whiteners: Vec::new(),
            modes: modes.clone(),
        };
        pass.scatters = blocks.iter().map(scatter).collect();
        // With no factors, an observation is its own core.
        pass.projections = vec![Vec::new(); long.len()];
    }
    let sums = pass.run(data, control)?;
    if probe.is_some_and(|probe| !probe.confirms(sums.combinations.row(rows.len() - 1))) {
        return moments(data, origin, samples, scores, covariance, None, control);
    }

    let tensor = |flat: Array1<f64>| flat.into_shape_with_order(shape).expect("one observation");
    let means: Vec<_> =
        sums.combinations.outer_iter().take(samples.len()).map(|row| row.to_owned()).collect();
    let marginal = |sample: usize| -> Result<Vec<Gram>> {
        let offset = tensor(&means[sample] - origin);
        let of_mode = |mode: usize| {
            let Some(index) = modes.iter().position(|&own| own == mode) else {
                return Ok(fibres(&sums.cores[0], shape, &means[sample], &samples[sample], mode));
            };
            let mut total = -linalg::gram(unfold(offset.view(), mode)?.view());
            for ((_, shares), sums) in blocks.iter().zip(&sums.scatters) {
                total.scaled_add(shares[sample], &sums[index]);
            }
            linalg::mirror(&mut total);
            Ok(Gram::Full(normalised(total)))
        };
        if symmetric { Ok(vec![of_mode(1)?; 2]) } else { (0..shape.len()).map(of_mode).collect() }
    };
    let covariances = match covariance {
        Covariance::None => vec![Vec::new(); samples.len()],
        Covariance::Marginal => control.map((0..samples.len()).collect(), marginal)?,
        Covariance::Separable => flip_flop(data, samples, &means, control)?,
    };
    let cross = sums.combinations.slice(s![samples.len()..samples.len() + scores.nrows(), ..]);
    Ok(Moments { cross: cross.to_owned(), covariances, symmetric })
}

/// The covariance of one mode, as the weighted and centred fibres of the observations in `x`.
fn fibres(
    x: &[f64],
    shape: &[usize],
    mean: &Array1<f64>,
    weights: &Array1<f64>,
    mode: usize,
) -> Gram {
    let (length, after) = (shape[mode], shape[mode + 1..].iter().product::<usize>());
    let mut fibres = Vec::with_capacity(x.len());
    for (row, weight) in x.chunks(mean.len()).zip(weights).filter(|(_, weight)| **weight > 0.0) {
        let root = weight.sqrt();
        for start in (0..mean.len() / length).map(|c| c / after * after * length + c % after) {
            let entries = row[start..].iter().zip(&flat(mean)[start..]).step_by(after);
            fibres.extend(entries.take(length).map(|(x, mean)| root * (x - mean)));
        }
    }
    let fibres = Array2::from_shape_vec((fibres.len() / length, length), fibres);
    Gram::of(fibres.expect("whole fibres").reversed_axes())
}

/// Weights over the observations, each with the multiple of it that every sample holds. Rows that
/// are in the same samples form one block, so that no row is squared twice.
fn shared_blocks(data: &Data, samples: &[Array1<f64>]) -> Vec<(Array1<f64>, Vec<f64>)> {
    let weights = data.weights();
    let mut blocks: BTreeMap<Vec<u32>, (Array1<f64>, Vec<f64>)> = BTreeMap::new();
    for (i, &weight) in weights.iter().enumerate() {
        let shares: Vec<f64> = samples.iter().map(|sample| sample[i] / weight).collect();
        // Shares differ by whole repeats of a row, or only by rounding.
        let key = shares.iter().map(|&share| (share as f32).to_bits()).collect();
        blocks.entry(key).or_insert_with(|| (Array1::zeros(weights.len()), shares)).0[i] = weight;
        if blocks.len() > 4 * samples.len() {
            let own = |(k, sample): (usize, &Array1<f64>)| {
                (sample.clone(), (0..samples.len()).map(|j| f64::from(j == k)).collect())
            };
            return samples.iter().enumerate().map(own).collect();
        }
    }
    blocks.into_values().collect()
}

/// Updates each mode's covariance in turn with the others whitened, as the R package TRES does.
fn flip_flop(
    data: &Data,
    samples: &[Array1<f64>],
    means: &[Array1<f64>],
    control: &Control,
) -> Result<Vec<Vec<Gram>>> {
    // TRES's own limits.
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
            weights: samples[k].clone(),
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
                whiteners[k][mode] = Some(whitener(&updated)?);
                moving.push(k);
            }
            covariances[k][mode] = updated;
        }
        if moving.is_empty() {
            break;
        }
    }
    Ok(covariances.into_iter().map(|own| own.into_iter().map(Gram::Full).collect()).collect())
}
