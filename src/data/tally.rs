//! Each entry's mean, spread and range, from one pass over `X` wherever it is held.

use std::ops::Range;

use ndarray::{Array1, s};
use serde::{Deserialize, Serialize};

use super::job::Job;
use super::observations::Observations;
use super::{Data, cut};
use crate::linalg::sparse::Sparse;
use crate::linalg::vector::{add_scaled, flat};
use crate::runtime::control::Control;
use crate::runtime::error::{Result, reserve};

/// Observations that are added at a time, so that the sums are not most of the memory traffic.
const BATCH: usize = 8;
/// The doubles in an AVX2 register.
const LANES: usize = 4;

/// What is known of one entry's values.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Summary {
    weight: f64,
    /// NaN or infinite if any value is.
    pub mean: f64,
    /// `Σ w_i (x_i − mean)²`.
    squares: f64,
    pub lowest: f64,
    pub highest: f64,
}

impl Summary {
    const EMPTY: Self =
        Self { weight: 0.0, mean: 0.0, squares: 0.0, lowest: f64::MAX, highest: f64::MIN };

    /// The summary of one value.
    fn of(x: f64, weight: f64) -> Self {
        Self { weight, mean: x, squares: 0.0, lowest: x, highest: x }
    }

    /// The summary of both sets of values (Chan, Golub and LeVeque, 1979).
    fn merge(self, other: Self) -> Self {
        let (weight, step) = (self.weight + other.weight, other.mean - self.mean);
        let share = if weight > 0.0 { other.weight / weight } else { 0.0 };
        Self {
            weight,
            mean: self.mean + share * step,
            squares: self.squares + other.squares + self.weight * share * step * step,
            lowest: self.lowest.min(other.lowest),
            highest: self.highest.max(other.highest),
        }
    }

    /// Whether the values differ by more than rounding.
    pub fn varies(&self) -> bool {
        self.highest - self.lowest > 4.0 * f64::EPSILON * self.mean.abs()
    }

    /// The standard deviation, which is exactly zero unless the entry [`Self::varies`].
    pub fn deviation(&self) -> f64 {
        if self.varies() { (self.squares / self.weight).sqrt() } else { 0.0 }
    }
}

/// The answer to a [`TallyJob`].
#[derive(Serialize, Deserialize)]
pub struct Tally {
    /// One for each entry that was asked about.
    pub summaries: Vec<Summary>,
    /// `Σ c_i X_i`, flat, if the job had factors `c`.
    pub combination: Vec<f64>,
}

impl Tally {
    fn merge(mut self, other: Self) -> Self {
        self.summaries
            .iter_mut()
            .zip(other.summaries)
            .for_each(|(own, more)| *own = own.merge(more));
        add_scaled(&mut self.combination, 1.0, &other.combination);
        self
    }
}

/// Which values to summarise.
#[derive(Clone, Serialize, Deserialize)]
pub enum Scope {
    /// All those of every entry.
    Everything,
    /// For some entries, by their flat index, the values in a range.
    Within(Vec<(usize, Range<f64>)>),
}

/// A pass over some rows. It refuses no value.
#[derive(Serialize, Deserialize)]
pub struct TallyJob {
    scope: Scope,
    rows: Vec<usize>,
    weights: Array1<f64>,
    factors: Option<Array1<f64>>,
}

/// Summarises the observations in use, and combines them if there is a factor for each.
pub fn tally(
    data: &Data,
    scope: Scope,
    factors: Option<&Array1<f64>>,
    control: &Control,
) -> Result<Tally> {
    reserve(12.0 * data.entries() as f64, "a pass over X", "use smaller tensors")?;
    let weights = data.weights();
    let job = |positions: Range<usize>, rows| TallyJob {
        scope: scope.clone(),
        rows,
        weights: weights.slice(s![positions.clone()]).to_owned(),
        factors: factors.map(|factors| factors.slice(s![positions]).to_owned()),
    };
    let Some(chunks) = data.chunks() else {
        return job(0..data.len(), Vec::new()).run_on(data, control);
    };
    let parts = data.run_on_chunks(chunks, job)?;
    Ok(parts.into_iter().reduce(Tally::merge).expect("there are observations"))
}

impl Job for TallyJob {
    const TAG: u8 = 16;
    type Output = Tally;

    fn run(self, chunk: &Data, control: &Control) -> Result<Tally> {
        self.run_on(&chunk.subset(&self.rows)?, control)
    }
}

impl TallyJob {
    /// Each column's non-zeros one by one, and then all its zeros at once.
    fn sparse_summaries(&self, x: &Sparse, rows: &[usize]) -> Vec<Summary> {
        let (columns, total) = (x.select_rows(rows).transposed(), self.weights.sum());
        let summary = |entry: usize, is_wanted: &dyn Fn(f64) -> bool| {
            let stored = columns.row(entry).map(|(i, x)| (x, self.weights[i]));
            let zeros = total - stored.clone().map(|(_, weight)| weight).sum::<f64>();
            let zeros = (stored.len() < rows.len()).then_some((0.0, zeros.max(0.0)));
            let wanted = stored.chain(zeros).filter(|&(x, _)| is_wanted(x));
            wanted.map(|(x, weight)| Summary::of(x, weight)).fold(Summary::EMPTY, Summary::merge)
        };
        match &self.scope {
            Scope::Everything => (0..x.ncols()).map(|entry| summary(entry, &|_| true)).collect(),
            Scope::Within(ranges) => ranges
                .iter()
                .map(|(entry, range)| summary(*entry, &|x| range.contains(&x)))
                .collect(),
        }
    }

    fn run_on(&self, data: &Data, control: &Control) -> Result<Tally> {
        if let (Observations::Sparse(x), None) = (data.observations(), &self.factors) {
            return Ok(Tally {
                summaries: self.sparse_summaries(x, data.rows()),
                combination: Vec::new(),
            });
        }
        let (size, mut buffer) = (data.entries(), Vec::new());
        let mut combination = vec![0.0; if self.factors.is_some() { size } else { 0 }];
        let mut each_stretch = |work: &mut dyn FnMut(&[f64], &[f64])| {
            cut(0..data.len(), data.observations().chunk_length().next_multiple_of(BATCH))
                .try_for_each(|stretch| {
                    let values = data.peek(stretch.clone(), &mut buffer);
                    work(values, &flat(&self.weights)[stretch.clone()]);
                    if let Some(factors) = &self.factors {
                        for (row, &factor) in values.chunks(size).zip(&flat(factors)[stretch]) {
                            add_scaled(&mut combination, factor, row);
                        }
                    }
                    control.check()
                })
        };
        let summaries = match &self.scope {
            Scope::Everything => {
                let mut sums =
                    Vec::from_iter(data.peek(0..1, &mut Vec::new()).chunks(LANES).map(Sums::about));
                each_stretch(&mut |values, weights| add_rows(&mut sums, values, weights))?;
                let weight = self.weights.sum();
                sums.into_iter().flat_map(|sums| sums.summaries(weight)).take(size).collect()
            }
            Scope::Within(ranges) => {
                let mut summaries = vec![Summary::EMPTY; ranges.len()];
                each_stretch(&mut |values, weights| {
                    for (row, &weight) in values.chunks(size).zip(weights) {
                        for (summary, (entry, range)) in summaries.iter_mut().zip(ranges) {
                            let x = row[*entry];
                            let one = Summary::of(x, weight);
                            *summary =
                                if range.contains(&x) { summary.merge(one) } else { *summary };
                        }
                    }
                })?;
                summaries
            }
        };
        Ok(Tally { summaries, combination })
    }
}

/// Running sums for neighbouring entries, which one instruction adds to together. They are taken
/// about one observation, since a large mean would cancel their digits.
#[derive(Clone, Copy)]
struct Sums {
    origin: Lanes,
    linear: Lanes,
    squares: Lanes,
    lowest: Lanes,
    highest: Lanes,
}

type Lanes = [f64; LANES];

/// The first values, with zeros for any that are lacking.
#[inline(always)]
fn lanes(values: &[f64]) -> Lanes {
    match values.first_chunk() {
        Some(&full) => full,
        None => std::array::from_fn(|k| values.get(k).copied().unwrap_or(0.0)),
    }
}

impl Sums {
    fn about(origin: &[f64]) -> Self {
        let (origin, zeros) = (lanes(origin), [0.0; LANES]);
        Self { origin, linear: zeros, squares: zeros, lowest: origin, highest: origin }
    }

    fn summaries(self, weight: f64) -> [Summary; LANES] {
        std::array::from_fn(|k| {
            let offset = self.linear[k] / weight;
            Summary {
                weight,
                mean: self.origin[k] + offset,
                squares: (self.squares[k] - offset * self.linear[k]).max(0.0),
                lowest: self.lowest[k],
                highest: self.highest[k],
            }
        })
    }

    #[inline(always)]
    fn add(&mut self, values: Lanes, weight: f64) {
        for (k, value) in values.into_iter().enumerate() {
            let distance = value - self.origin[k];
            self.linear[k] += weight * distance;
            self.squares[k] += weight * distance * distance;
            self.lowest[k] = if self.lowest[k] < value { self.lowest[k] } else { value };
            self.highest[k] = if self.highest[k] > value { self.highest[k] } else { value };
        }
    }
}

#[multiversion::multiversion(targets("x86_64+avx512f", "x86_64+avx2+fma"))]
fn add_rows(all: &mut [Sums], values: &[f64], weights: &[f64]) {
    let size = values.len() / weights.len();
    for (values, weights) in values.chunks(BATCH * size).zip(weights.chunks(BATCH)) {
        for (block, stored) in all.iter_mut().enumerate() {
            let mut sums = *stored;
            for (row, &weight) in weights.iter().enumerate() {
                sums.add(lanes(&values[row * size + block * LANES..(row + 1) * size]), weight);
            }
            *stored = sums;
        }
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, Axis};

    use super::*;

    #[test]
    fn each_entry_is_summarised_whatever_is_left_over_from_the_lanes_and_batches() -> Result<()> {
        for (rows, columns) in [(1, 1), (19, 4), (21, 7), (9001, 9)] {
            let x = Array2::from_shape_fn((rows, columns), |(i, j)| {
                1e4 + ((i * i + 7 * j) as f64).sin()
            });
            let data = Data::new(x.view(), x.column(0), None, None)?;
            let found = tally(&data, Scope::Everything, None, &Control::default())?.summaries;
            assert_eq!(found.len(), columns);
            for (summary, column) in found.iter().zip(x.axis_iter(Axis(1))) {
                assert!((summary.deviation() - column.std(0.0)).abs() < 1e-9);
                assert_eq!(summary.lowest, column.fold(f64::MAX, |low, &value| low.min(value)));
                assert_eq!(summary.highest, column.fold(f64::MIN, |high, &value| high.max(value)));
            }
        }
        Ok(())
    }
}
