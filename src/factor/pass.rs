//! One pass over `X`: everything that the partial methods need from it, as sums over chunks of
//! observations. Chunks are independent, so any engine may run them and add the results in order.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView2, ArrayViewD, s};
use serde::{Deserialize, Serialize};

use super::fibres::add_fibre_gram;
use super::whitening::whiten;
use crate::data::Data;
use crate::data::job::Job;
use crate::data::observations::{CHUNK, LARGEST};
use crate::linalg::tensor::{tucker_project, views};
use crate::linalg::vector::{add_scaled, flat, flat_mut, max_abs, norm};
use crate::linalg::{self};
use crate::runtime::control::Control;
use crate::runtime::error::{Result, reserve};

/// Runs of chunks that go to threads. The number is fixed, so that sums do not depend on the
/// threads.
const SEGMENTS: usize = 4;

/// Asks for `Σ w_i A_i A_iᵀ`, where `A_i` unfolds `X_i − centre` after whitening its other modes.
#[derive(Serialize, Deserialize)]
pub struct Scatter {
    /// One for each observation.
    pub weights: Array1<f64>,
    /// Flat.
    pub centre: Array1<f64>,
    /// For each mode, an upper triangular matrix to multiply it by first.
    pub whiteners: Vec<Option<Array2<f64>>>,
    /// The modes to unfold along.
    pub modes: Vec<usize>,
}

/// What to compute in one pass.
#[derive(Default, Serialize, Deserialize)]
pub struct Pass {
    /// Each row `c`, with one entry for each observation, asks for `Σ c_i X_i`.
    pub combinations: Array2<f64>,
    /// Scatter matrices.
    pub scatters: Vec<Scatter>,
    /// Each asks for the core of every observation in these factors.
    pub projections: Vec<Vec<Array2<f64>>>,
    /// Asks for every observation's distance from this flat tensor.
    pub centre: Option<Array1<f64>>,
}

/// The answers to a [`Pass`], for some of the observations.
#[derive(Serialize, Deserialize)]
pub struct Sums {
    /// One flat tensor in each row.
    pub combinations: Array2<f64>,
    /// For each scatter and each of its modes, the upper triangle.
    pub scatters: Vec<Vec<Array2<f64>>>,
    /// For each projection, the flat cores end to end.
    pub cores: Vec<Vec<f64>>,
    /// From the centre, if there is one.
    pub distances: Vec<f64>,
}

impl Sums {
    /// Adds the sums of the observations that come next.
    fn absorb(mut self, next: Self) -> Self {
        self.combinations += &next.combinations;
        self.scatters
            .iter_mut()
            .flatten()
            .zip(next.scatters.iter().flatten())
            .for_each(|(total, part)| *total += part);
        self.cores.iter_mut().zip(next.cores).for_each(|(cores, more)| cores.extend(more));
        self.distances.extend(next.distances);
        self
    }
}

impl Pass {
    pub fn combining(combinations: Array2<f64>) -> Self {
        Self { combinations: linalg::row_major(combinations), ..Self::default() }
    }

    pub(crate) fn run(&self, data: &Data, control: &Control) -> Result<Sums> {
        let squares: f64 = self
            .scatters
            .iter()
            .flat_map(|scatter| &scatter.modes)
            .map(|&k| (data.shape()[k] as f64).powi(2))
            .sum();
        let sums = (self.combinations.nrows() + 4) as f64 * data.entries() as f64 + squares;
        reserve(
            SEGMENTS as f64 * sums,
            "a pass over X",
            "use smaller tensors, or fewer levels or folds",
        )?;
        let parts = match data.chunks() {
            Some(chunks) => data.run_on_chunks(chunks, |positions, rows| PassJob {
                pass: self.restricted(positions),
                rows,
            })?,
            None => {
                let length = data.len().div_ceil(SEGMENTS).max(CHUNK / data.entries());
                let segments = (0..data.len())
                    .step_by(length)
                    .map(|start| start..data.len().min(start + length));
                control
                    .map(segments.collect(), |positions| self.run_on(data, positions, control))?
            }
        };
        Ok(parts.into_iter().reduce(Sums::absorb).expect("there are observations"))
    }

    fn run_on(&self, data: &Data, positions: Range<usize>, control: &Control) -> Result<Sums> {
        let (mut sums, mut buffer, mut scratch) =
            (self.zeros(data.shape()), Vec::new(), Default::default());
        for stretch in data.stretches(positions) {
            control.check()?;
            let (start, entries) = (stretch.start, data.peek(stretch, &mut buffer));
            self.add_chunk(&mut sums, data.shape(), start, entries, &mut scratch)?;
        }
        // Any bad value spoils the sums, so only then is it looked for.
        let scatters =
            sums.scatters.iter().flatten().map(|scatter| max_abs(&scatter.diag()).sqrt());
        let mut sizes = scatters.chain([max_abs(&sums.combinations)]).chain(sums.distances.clone());
        if sizes.any(|size| size.is_nan() || size > LARGEST) {
            data.for_each_chunk(|_, _| control.check())?;
        }
        Ok(sums)
    }

    /// The same questions about some of the observations.
    fn restricted(&self, positions: Range<usize>) -> Self {
        let scatter = |scatter: &Scatter| Scatter {
            weights: scatter.weights.slice(s![positions.clone()]).to_owned(),
            centre: scatter.centre.clone(),
            whiteners: scatter.whiteners.clone(),
            modes: scatter.modes.clone(),
        };
        let columns = if self.combinations.is_empty() { 0..0 } else { positions.clone() };
        Self {
            combinations: self.combinations.slice(s![.., columns]).to_owned(),
            scatters: self.scatters.iter().map(scatter).collect(),
            projections: self.projections.clone(),
            centre: self.centre.clone(),
        }
    }

    /// The sums over no observations of this shape.
    fn zeros(&self, shape: &[usize]) -> Sums {
        let zeros = |scatter: &Scatter| {
            scatter.modes.iter().map(|&k| Array2::zeros((shape[k], shape[k]))).collect()
        };
        Sums {
            combinations: Array2::zeros((self.combinations.nrows(), shape.iter().product())),
            scatters: self.scatters.iter().map(zeros).collect(),
            cores: vec![Vec::new(); self.projections.len()],
            distances: Vec::new(),
        }
    }

    /// Adds the observations from number `first` on, whose `entries` lie end to end in row-major
    /// order.
    fn add_chunk(
        &self,
        sums: &mut Sums,
        shape: &[usize],
        first: usize,
        entries: &[f64],
        scratch: &mut [Vec<f64>; 2],
    ) -> Result<()> {
        let size: usize = shape.iter().product();
        let rows = first..first + entries.len() / size;
        let chunk =
            ArrayView2::from_shape((rows.len(), size), entries).expect("whole observations");
        if !self.combinations.is_empty() {
            add_combinations(
                &mut sums.combinations,
                self.combinations.slice(s![.., rows.clone()]),
                chunk,
            );
        }
        for (scatter, totals) in self.scatters.iter().zip(&mut sums.scatters) {
            scatter.add(shape, chunk, &flat(&scatter.weights)[rows.clone()], scratch, totals);
        }
        if let Some(centre) = &self.centre {
            sums.distances.extend(chunk.outer_iter().map(|row| norm(&(&row - centre))));
        }
        let tensors = ArrayViewD::from_shape([&[rows.len()], shape].concat(), entries)
            .expect("whole observations");
        for (factors, cores) in self.projections.iter().zip(&mut sums.cores) {
            cores.extend(flat(&tucker_project(tensors.view(), &views(factors))?));
        }
        Ok(())
    }
}

/// A pass over some rows of one chunk.
#[derive(Serialize, Deserialize)]
pub struct PassJob {
    pass: Pass,
    rows: Vec<usize>,
}

impl Job for PassJob {
    const TAG: u8 = 3;
    type Output = Sums;

    fn run(self, chunk: &Data, control: &Control) -> Result<Sums> {
        self.pass.run(&chunk.subset(&self.rows)?, control)
    }
}

#[multiversion::multiversion(targets("x86_64+avx512f", "x86_64+avx2+fma"))]
fn add_combinations(totals: &mut Array2<f64>, factors: ArrayView2<f64>, chunk: ArrayView2<f64>) {
    if chunk.nrows() >= 8 {
        return linalg::add_product(totals, 1.0, &factors, &chunk);
    }
    // A matrix product this thin spends its time on packing. Tiles keep each stretch of X in cache.
    const TILE: usize = 1024;
    for (row, factors) in chunk.outer_iter().zip(factors.columns()) {
        for (start, tile) in (0..).step_by(TILE).zip(flat(&row).chunks(TILE)) {
            for (total, &factor) in flat_mut(totals).chunks_mut(chunk.ncols()).zip(factors) {
                add_scaled(&mut total[start..], factor, tile);
            }
        }
    }
}

/// Writes `root · (row − centre)` into every `count`-th fibre of `target`, from the first.
#[multiversion::multiversion(targets("x86_64+avx512f", "x86_64+avx2+fma"))]
fn interleave(
    row: &[f64],
    centre: &[f64],
    root: f64,
    length: usize,
    count: usize,
    target: &mut [f64],
) {
    for ((fibre, centre), target) in
        row.chunks(length).zip(centre.chunks(length)).zip(target.chunks_mut(length * count))
    {
        target
            .iter_mut()
            .zip(fibre)
            .zip(centre)
            .for_each(|((entry, x), centre)| *entry = root * (x - centre));
    }
}

impl Scatter {
    /// The observations' axis is moved to just before the last mode. Every unfolding is then a few
    /// wide slabs, however small the tensors are.
    fn add(
        &self,
        shape: &[usize],
        chunk: ArrayView2<f64>,
        weights: &[f64],
        [scratch, packed]: &mut [Vec<f64>; 2],
        totals: &mut [Array2<f64>],
    ) {
        let members: Vec<usize> = (0..weights.len()).filter(|&i| weights[i] > 0.0).collect();
        let (count, last) = (members.len(), shape.len() - 1);
        if count == 0 {
            return;
        }
        scratch.resize(count * chunk.ncols(), 0.0);
        for (slot, &i) in members.iter().enumerate() {
            let target = &mut scratch[slot * shape[last]..];
            interleave(
                flat(&chunk.row(i)),
                flat(&self.centre),
                weights[i].sqrt(),
                if count == 1 { chunk.ncols() } else { shape[last] },
                count,
                target,
            );
        }
        // How many of a mode's fibres lie side by side.
        let after = |mode: usize| match mode == last {
            true => 1,
            false => count * shape[mode + 1..].iter().product::<usize>(),
        };
        for (mode, whitener) in self.whiteners.iter().enumerate() {
            whitener.iter().for_each(|upper| whiten(scratch, upper, after(mode)));
        }
        for (&mode, total) in self.modes.iter().zip(totals) {
            add_fibre_gram(total, scratch, after(mode), packed);
        }
    }
}
