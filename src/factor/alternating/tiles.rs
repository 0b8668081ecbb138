//! A copy of `X` in single precision, in which each entry of sixteen observations lies together.
//!
//! Every contraction then runs along the observations, whichever mode it takes and however short
//! that is, and gives its features in the order that a block wants.

use ndarray::{Array1, Array2, ArrayView2};

use crate::data::Data;
use crate::factor::block::Features;
use crate::linalg::vector::{flat, flat_mut, max_abs};
use crate::runtime::control::Control;
use crate::runtime::error::Result;

/// Observations in a tile: one cache line.
const LANES: usize = 16;
/// Results that are summed at a time, which fill the registers of AVX2.
const WIDTH: usize = 4;
/// Terms that are summed at a time, few enough for the processor to prefetch each one's stream.
const DEPTH: usize = 32;

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Lanes([f32; LANES]);

pub struct Tiles {
    shape: Vec<usize>,
    observations: usize,
    /// Tile after tile, each in row-major order.
    entries: Vec<Lanes>,
    /// The copy is `(X − centre) / unit`.
    unit: f64,
}

/// The linear map `out[r][j] = Σ_c weights[r][c] · tile[terms[c] + j · stride]`.
struct Contraction {
    weights: Array2<f32>,
    terms: Vec<usize>,
    stride: usize,
    length: usize,
    /// What the weights were divided by.
    unit: f64,
}

impl Contraction {
    fn new(weights: ArrayView2<f64>, terms: Vec<usize>, stride: usize, length: usize) -> Self {
        let unit = max_abs(&weights).max(f64::MIN_POSITIVE);
        let weights = weights.as_standard_layout().mapv(|weight| (weight / unit) as f32);
        Self { weights, terms, stride, length, unit }
    }

    /// The product with `factorᵀ` of a tensor of this `size`, along its last mode or else its first.
    /// The rank comes first in the result.
    fn of_mode(factor: &Array2<f64>, size: usize, is_last: bool) -> Self {
        let (length, fibres) = (factor.nrows(), size / factor.nrows());
        let (step, stride) = if is_last { (1, length) } else { (fibres, 1) };
        Self::new(factor.t(), (0..length).map(|c| c * step).collect(), stride, fibres)
    }

    fn outputs(&self) -> usize {
        self.weights.nrows() * self.length
    }

    /// Writes `WIDE` rows of `out`, from `first` on.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "counted loops unroll into registers")]
    fn write_rows<const WIDE: usize>(
        &self,
        first: usize,
        tile: &[Lanes],
        out: &mut [Lanes],
        fused: bool,
    ) {
        let (all_weights, count) = (flat(&self.weights), self.terms.len());
        let mut weights = [[0.0; WIDE]; DEPTH];
        for (start, terms) in (0..).step_by(DEPTH).zip(self.terms.chunks(DEPTH)) {
            for c in 0..terms.len() {
                for r in 0..WIDE {
                    weights[c][r] = all_weights[(first + r) * count + start + c];
                }
            }
            for j in 0..self.length {
                let (fibre, mut sums) = (&tile[j * self.stride..], [[0.0; LANES]; WIDE]);
                for c in 0..terms.len().min(DEPTH) {
                    let entries = &fibre[terms[c]].0;
                    for r in 0..WIDE {
                        let (weight, sums) = (weights[c][r], &mut sums[r]);
                        for lane in 0..LANES {
                            sums[lane] = match fused {
                                true => weight.mul_add(entries[lane], sums[lane]),
                                false => weight * entries[lane] + sums[lane],
                            };
                        }
                    }
                }
                for r in 0..WIDE {
                    let totals = &mut out[(first + r) * self.length + j].0;
                    let before = if start == 0 { [0.0; LANES] } else { *totals };
                    for lane in 0..LANES {
                        totals[lane] = before[lane] + sums[r][lane];
                    }
                }
            }
        }
    }
}

#[multiversion::multiversion(targets("x86_64+avx512f+fma", "x86_64+avx2+fma"))]
fn contract(map: &Contraction, tile: &[Lanes], out: &mut [Lanes]) {
    // Without the instruction, a fused multiply-add is a slow library call.
    let fused =
        multiversion::target::target_cfg_f!(any(target_feature = "fma", target_arch = "aarch64"));
    let rows = map.weights.nrows();
    for first in (0..rows).step_by(WIDTH) {
        match rows - first {
            1 => map.write_rows::<1>(first, tile, out, fused),
            2 => map.write_rows::<2>(first, tile, out, fused),
            3 => map.write_rows::<3>(first, tile, out, fused),
            _ => map.write_rows::<WIDTH>(first, tile, out, fused),
        }
    }
}

/// `totals[e] += Σ_lane factors[lane] · tile[e][lane]`.
#[multiversion::multiversion(targets("x86_64+avx512f", "x86_64+avx2+fma"))]
fn add_combination(totals: &mut [f64], Lanes(factors): Lanes, tile: &[Lanes]) {
    for (total, Lanes(entries)) in totals.iter_mut().zip(tile) {
        let product = |lane: usize| factors[lane] * entries[lane];
        let quarters: [f32; 4] = std::array::from_fn(|k| {
            (product(k) + product(k + 8)) + (product(k + 4) + product(k + 12))
        });
        *total += f64::from((quarters[0] + quarters[2]) + (quarters[1] + quarters[3]));
    }
}

impl Tiles {
    /// `unit` is a typical size of `X − centre`.
    pub fn new(data: &Data, centre: &[f64], unit: f64, control: &Control) -> Result<Self> {
        let (size, observations) = (data.entries(), data.len());
        let unit = if unit > 0.0 { unit } else { 1.0 };
        let (mut entries, mut buffer) =
            (Vec::with_capacity(observations.div_ceil(LANES) * size), Vec::new());
        for start in (0..observations).step_by(LANES) {
            control.check()?;
            let rows = data.peek(start..observations.min(start + LANES), &mut buffer);
            // The last tile is filled up with repeats, which are never read back.
            let rows: [&[f64]; LANES] =
                std::array::from_fn(|lane| &rows[lane * size % rows.len()..][..size]);
            entries.extend(centre.iter().enumerate().map(|(entry, centre)| {
                Lanes(rows.map(|row| ((row[entry] - centre) * unit.recip()) as f32))
            }));
        }
        Ok(Self { shape: data.shape().to_vec(), observations, entries, unit })
    }

    fn tiles(&self) -> impl Iterator<Item = &[Lanes]> {
        self.entries.chunks(self.shape.iter().product())
    }

    /// `Σ factors_i (X_i − centre)`, flat.
    pub fn combination(&self, factors: &Array1<f64>) -> Array1<f64> {
        let largest = max_abs(factors).max(f64::MIN_POSITIVE);
        let mut totals = Array1::zeros(self.shape.iter().product::<usize>());
        for (tile, factors) in self.tiles().zip(flat(factors).chunks(LANES)) {
            let lane =
                |lane| factors.get(lane).map_or(0.0, |factor: &f64| (factor / largest) as f32);
            add_combination(flat_mut(&mut totals), Lanes(std::array::from_fn(lane)), tile);
        }
        totals * (largest * self.unit)
    }

    /// `rest · X_(mode)ᵀ` for each observation, where `rest` has a column for each of the fibres.
    pub fn factor_features(&self, mode: usize, rest: ArrayView2<f64>) -> Features {
        let (length, after) = (self.shape[mode], self.shape[mode + 1..].iter().product::<usize>());
        let terms = (0..rest.ncols()).map(|c| c / after * after * length + c % after).collect();
        self.features(&[Contraction::new(rest, terms, after, length)])
    }

    /// The copy times `factorᵀ` along its first or its last `mode`, which then comes first.
    pub fn contracted(&self, mode: usize, factor: &Array2<f64>) -> Self {
        let step = Contraction::of_mode(factor, self.shape.iter().product(), mode > 0);
        let mut entries =
            vec![Lanes::default(); self.observations.div_ceil(LANES) * step.outputs()];
        for (tile, out) in self.tiles().zip(entries.chunks_mut(step.outputs())) {
            contract(&step, tile, out);
        }
        let shape = [&[factor.ncols()], &self.shape[..mode], &self.shape[mode + 1..]].concat();
        Self { shape, observations: self.observations, entries, unit: self.unit * step.unit }
    }

    /// Each observation's core in these factors.
    pub fn core_features(&self, factors: &[Array2<f64>]) -> Features {
        // Each step contracts the last mode, and puts its rank in front.
        let mut size = self.shape.iter().product::<usize>();
        let step = |factor: &Array2<f64>| {
            let step = Contraction::of_mode(factor, size, true);
            size = step.outputs();
            step
        };
        self.features(&factors.iter().rev().map(step).collect::<Vec<_>>())
    }

    fn features(&self, steps: &[Contraction]) -> Features {
        let mut results: Vec<Vec<Lanes>> =
            steps.iter().map(|step| vec![Lanes::default(); step.outputs()]).collect();
        let mut rows = Array2::zeros((steps[steps.len() - 1].outputs(), self.observations));
        for (start, tile) in (0..).step_by(LANES).zip(self.tiles()) {
            let last = steps.iter().zip(&mut results).fold(tile, |source, (step, target)| {
                contract(step, source, target);
                target
            });
            for (row, Lanes(entries)) in flat_mut(&mut rows).chunks_mut(self.observations).zip(last)
            {
                match row[start..].first_chunk_mut() {
                    Some(whole) => *whole = *entries,
                    None => row[start..].copy_from_slice(&entries[..self.observations - start]),
                }
            }
        }
        Features::Single { rows, unit: steps.iter().fold(self.unit, |unit, step| unit * step.unit) }
    }
}
