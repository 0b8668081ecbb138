//! Statistics of a map of z values, for the observed scores and for draws from the null.
//!
//! The observed scores are draw zero, and take the same route as the others.

use ndarray::{Array1, Array2, Axis, Zip, concatenate};

use super::draws::Draws;
use crate::linalg::multiply;
use crate::linalg::vector::{flat, flat_mut};
use crate::runtime::control::Control;
use crate::runtime::error::Result;

/// Draws in one product. More run it faster, until the maps no longer stay in cache.
const BATCH: usize = 128;
/// The most values in a batch's draws or maps.
const BATCH_VALUES: usize = 1 << 22;
/// Steps of the power method. Fewer only lose power, since every draw gets the same number.
const POWER_STEPS: usize = 12;
/// Statistics this close are tied, since the products are in single precision.
const TIED: f64 = 1e-4;

/// For each draw, three statistics that suit three kinds of signal.
pub struct Statistics {
    /// The largest z², for a few strong entries.
    pub largest: Array1<f64>,
    /// The sum of z², for many faint ones.
    total: Array1<f64>,
    /// The squared operator norm, for a pattern of low rank.
    low_rank: Array1<f64>,
    /// The sum of z² in each pair of networks, with a column for each draw.
    pub by_pair: Array2<f64>,
}

impl Statistics {
    pub fn zeros(draws: usize, pairs: usize) -> Self {
        let zeros = Array1::zeros(draws);
        Self {
            largest: zeros.clone(),
            total: zeros.clone(),
            low_rank: zeros,
            by_pair: Array2::zeros((pairs, draws)),
        }
    }

    /// Takes in the three statistics of another level or block of entries.
    pub fn include(&mut self, other: &Self) {
        self.largest.zip_mut_with(&other.largest, |largest, &other| *largest = largest.max(other));
        self.total += &other.total;
        self.low_rank += &other.low_rank;
    }

    /// The least of the three p-values, judged against the same for every draw. Their product
    /// breaks ties.
    pub fn p_value(&self) -> f64 {
        let each = [&self.largest, &self.total, &self.low_rank]
            .map(|values| values.mapv(share_at_least(values)));
        let keys = Zip::from(&each[0])
            .and(&each[1])
            .and(&each[2])
            .map_collect(|&a, &b, &c| (a.min(b).min(c), a * b * c));
        keys.iter().filter(|&&key| key <= keys[0]).count() as f64 / keys.len() as f64
    }
}

/// The function that gives the share of the `draws` that reach a value.
pub fn share_at_least(draws: &Array1<f64>) -> impl Fn(f64) -> f64 + use<> {
    let mut sorted = draws.to_vec();
    sorted.sort_unstable_by(f64::total_cmp);
    move |value| {
        let below = sorted.partition_point(|&draw| draw < value - TIED * value.abs());
        (sorted.len() - below).max(1) as f64 / sorted.len() as f64
    }
}

/// Where the entries of a block stand. Either list may be empty.
#[derive(Clone, Copy)]
pub struct Block<'a> {
    pub links: &'a [(usize, usize)],
    /// The pair of networks of each entry.
    pub pairs: &'a [usize],
    pub pair_count: usize,
}

/// The statistics of `columns · scores` for the first `count` of the `draws`.
pub fn resample(
    columns: &Array2<f32>,
    draws: &Draws,
    count: usize,
    block: Block,
    control: &Control,
) -> Result<Statistics> {
    let length = (BATCH_VALUES / columns.nrows().max(columns.ncols())).clamp(1, BATCH);
    let batches = control.map((0..count).step_by(length).collect(), |first| {
        control.check()?;
        let scores = draws.batch(first, length.min(count - first));
        Ok(summarise(&multiply(columns, &scores.t()), block))
    })?;
    let joined =
        |part: fn(&Statistics) -> &Array1<f64>| batches.iter().flat_map(part).copied().collect();
    let by_pair = Vec::from_iter(batches.iter().map(|batch| batch.by_pair.view()));
    Ok(Statistics {
        largest: joined(|batch| &batch.largest),
        total: joined(|batch| &batch.total),
        low_rank: joined(|batch| &batch.low_rank),
        by_pair: concatenate(Axis(1), &by_pair).expect("a row for each pair"),
    })
}

/// `z` has a row for each entry and a column for each draw.
fn summarise(z: &Array2<f32>, block: Block) -> Statistics {
    let mut found = Statistics::zeros(z.ncols(), block.pair_count);
    let (largest, total) = (flat_mut(&mut found.largest), flat_mut(&mut found.total));
    for (entry, values) in flat(z).chunks_exact(z.ncols()).enumerate() {
        let squares = values.iter().map(|&z| f64::from(z * z));
        for ((largest, total), square) in
            largest.iter_mut().zip(total.iter_mut()).zip(squares.clone())
        {
            (*largest, *total) =
                (if square > *largest { square } else { *largest }, *total + square);
        }
        if let Some(&pair) = block.pairs.get(entry) {
            flat_mut(&mut found.by_pair.row_mut(pair))
                .iter_mut()
                .zip(squares)
                .for_each(|(sum, square)| *sum += square);
        }
    }
    found.low_rank = squared_operator_norms(z, block.links).mapv(f64::from);
    found
}

/// The power method on the graphs whose `links` have the weights in each column of `z`, all at once.
#[multiversion::multiversion(targets("x86_64+avx512f", "x86_64+avx2+fma"))]
fn squared_operator_norms(z: &Array2<f32>, links: &[(usize, usize)]) -> Array1<f32> {
    let (draws, nodes) = (z.ncols(), links.iter().map(|&(a, b)| a.max(b) + 1).max().unwrap_or(0));
    let (mut vectors, mut squares) = (Array2::<f32>::ones((nodes, draws)), Array1::zeros(draws));
    for _ in 0..POWER_STEPS {
        let mut images = Array2::<f32>::zeros((nodes, draws));
        let (from, to) = (flat(&vectors), flat_mut(&mut images));
        for (&(a, b), weights) in links.iter().zip(flat(z).chunks_exact(draws)) {
            for (source, target) in [(a, b), (b, a)] {
                let terms = weights.iter().zip(&from[source * draws..][..draws]);
                to[target * draws..][..draws]
                    .iter_mut()
                    .zip(terms)
                    .for_each(|(sum, (z, v))| *sum += z * v);
            }
        }
        squares = images.pow2().sum_axis(Axis(0));
        vectors = images / squares.mapv(|square| square.sqrt().max(f32::MIN_POSITIVE));
    }
    squares
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;

    #[test]
    fn the_power_method_finds_the_norm_of_a_matrix_of_rank_one() {
        let (left, right) = ([1.0, -2.0], [3.0, 1.0, -1.0]);
        let links = Vec::from_iter((0..6).map(|flat| (flat / 3, 2 + flat % 3)));
        let z = Array2::from_shape_fn((6, 2), |(flat, draw)| {
            left[flat / 3] * right[flat % 3] * draw as f32
        });
        let squares = squared_operator_norms(&z, &links);
        assert!(squares[0] == 0.0 && (squares[1] - 55.0).abs() < 1e-3);
    }

    #[test]
    fn one_extreme_statistic_suffices_and_ties_count_against_it() {
        let rising = Array1::range(0.0, 20.0, 1.0);
        let mut statistics = Statistics::zeros(20, 0);
        assert_eq!(statistics.p_value(), 1.0);
        statistics.total = -rising;
        assert_eq!(statistics.p_value(), 0.05);
        assert_eq!(share_at_least(&array![1.0, 2.0, 2.0, 3.0])(2.0 + 1e-7), 0.75);
    }
}
