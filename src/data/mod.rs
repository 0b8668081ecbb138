//! Checked training data, and subsets of its rows.

pub mod covariates;
pub mod job;
pub mod layout;
pub mod observations;
pub mod reading;
pub mod scaling;
pub mod survey;
pub mod symmetry;
pub mod tally;

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, ArrayViewD, Axis, s};

use crate::data::covariates::Covariates;
use crate::data::job::{Job, decode};
use crate::data::layout::Layout;
use crate::data::observations::{Chunks, Observations, check_finite, check_sparse};
use crate::data::reading::Reading;
use crate::data::symmetry::Probe;
use crate::linalg::sparse::{self, Sparse};
use crate::linalg::{
    self,
    vector::{flat, flat_mut},
};
use crate::runtime::control::Control;
use crate::runtime::error::{Result, ensure, reserve};

/// Observations with their response, weights and covariates. Rows of zero weight are left out.
///
/// `X` is borrowed, and its values are checked as they are read.
#[derive(Clone)]
pub struct Data<'a> {
    x: Observations<'a>,
    reading: Reading,
    /// The rows of `x` in use. The arrays below hold only these.
    rows: Vec<usize>,
    pub(crate) y: Array1<f64>,
    pub(crate) sample_weight: Array1<f64>,
    pub(crate) covariates: Covariates<'static>,
}

impl<'a> Data<'a> {
    /// Checks the shapes and the values. `covariates` has one row for each observation.
    pub fn new<'z>(
        x: impl Into<Observations<'a>>,
        y: ArrayView1<f64>,
        sample_weight: Option<ArrayView1<f64>>,
        covariates: impl Into<Covariates<'z>>,
    ) -> Result<Self> {
        linalg::ready()?;
        let x = x.into();
        let (shape, n) = (x.shape(), y.len());
        ensure!(
            shape.len() >= 2,
            "X must have an axis of observations and at least one more, got shape {shape:?}"
        );
        let hint = match shape.iter().rposition(|&length| length == n) {
            Some(axis) => {
                format!("; observations go on axis 0, so try numpy.moveaxis(X, {axis}, 0)")
            }
            None => String::new(),
        };
        ensure!(shape[0] == n, "X has shape {shape:?} but y has shape [{n}]{hint}");
        ensure!(!shape.contains(&0), "X is empty: its shape is {shape:?}");
        let longest = n.max(shape[1..].iter().product());
        ensure!(
            i32::try_from(longest).is_ok(),
            "X has shape {shape:?}; the limit is 2^31 observations or entries"
        );
        if x.is_broadcast() {
            // Such a view can be of any size without existing, and a pass over it might never end.
            let entries = shape.iter().map(|&length| length as f64).product();
            reserve(
                entries,
                "a broadcast X, written out,",
                "pass an array or a memory map that holds its values",
            )?;
        }
        check_finite("y", y)?;

        let sample_weight =
            sample_weight.map_or_else(|| Array1::ones(n), |weights| weights.to_owned());
        ensure!(
            sample_weight.len() == n,
            "sample_weight has {} values but y has {n}",
            sample_weight.len()
        );
        check_finite("sample_weight", sample_weight.view())?;
        let negative = sample_weight.iter().position(|&weight| weight < 0.0);
        ensure!(
            negative.is_none(),
            "sample_weight must not be negative, but is at [{}]",
            negative.unwrap_or(0)
        );

        let covariates = covariates.into();
        covariates.check("y", n)?;
        let covariates = covariates.to_working_copy(n);

        let all = Self {
            x,
            reading: Reading::AS_STORED,
            rows: (0..n).collect(),
            y: y.to_owned(),
            sample_weight,
            covariates,
        };
        let weighted: Vec<usize> = (0..n).filter(|&i| all.sample_weight[i] > 0.0).collect();
        ensure!(!weighted.is_empty(), "every sample_weight is zero");
        Ok(if weighted.len() == n { all } else { all.pick(&weighted) })
    }

    /// The observations at these positions among those in use.
    pub(crate) fn pick(&self, positions: &[usize]) -> Self {
        Self {
            x: self.x.clone(),
            reading: self.reading,
            rows: positions.iter().map(|&position| self.rows[position]).collect(),
            y: self.y.select(Axis(0), positions),
            sample_weight: self.sample_weight.select(Axis(0), positions),
            covariates: self.covariates.select(positions),
        }
    }

    /// The observations with these indices in the user's arrays, less any of zero weight.
    pub(crate) fn subset(&self, indices: &[usize]) -> Result<Self> {
        let (observations, largest) =
            (self.x.shape()[0], indices.iter().copied().max().unwrap_or(0));
        ensure!(
            largest < observations,
            "a split names row {largest}, but there are only {observations}"
        );
        Ok(self.pick(
            &indices
                .iter()
                .filter_map(|index| self.rows.binary_search(index).ok())
                .collect::<Vec<_>>(),
        ))
    }

    /// Where the rows of `subset` stand among these.
    pub(crate) fn positions_of(&self, subset: &Data) -> Vec<usize> {
        subset.rows.iter().filter_map(|row| self.rows.binary_search(row).ok()).collect()
    }

    /// The same response, weights and covariates, with one row of `x` for each.
    pub(crate) fn with_x<'b>(&self, x: ArrayViewD<'b, f64>) -> Data<'b> {
        let Self { y, sample_weight, covariates, .. } = self.clone();
        Data {
            x: x.into(),
            reading: Reading::AS_STORED,
            rows: (0..self.len()).collect(),
            y,
            sample_weight,
            covariates,
        }
    }

    /// The same data, with each matrix mended as it is read.
    pub(crate) fn read_as(&self, reading: Reading) -> Self {
        Self { reading, ..self.clone() }
    }

    pub(crate) fn reading(&self) -> Reading {
        self.reading
    }

    /// Runs a job on each of the `chunks` of `X` that holds observations in use. `job` is given
    /// their positions here, and their rows in the chunk.
    pub(crate) fn run_on_chunks<J: Job>(
        &self,
        chunks: Chunks,
        job: impl Fn(Range<usize>, Vec<usize>) -> J,
    ) -> Result<Vec<J::Output>> {
        let (mut jobs, mut start) = (Vec::new(), 0);
        let position = |first| self.rows.partition_point(|&row| row < first);
        for (chunk, length) in chunks.lengths.iter().enumerate() {
            let positions = position(start)..position(start + length);
            if !positions.is_empty() {
                let rows = self.rows[positions.clone()].iter().map(|row| row - start).collect();
                jobs.push((chunk, job(positions, rows).encode(self)?));
            }
            start += length;
        }
        (chunks.run)(jobs)?.iter().map(|answer| decode(answer)).collect()
    }

    pub(crate) fn expect_local(&self) -> Result<()> {
        self.x.expect_local()
    }

    pub(crate) fn chunks(&self) -> Option<Chunks<'a>> {
        if let Observations::Elsewhere(chunks) = self.x { Some(chunks) } else { None }
    }

    pub(crate) fn observations(&self) -> &Observations<'a> {
        &self.x
    }

    /// The indices in the user's arrays of the observations in use.
    pub(crate) fn rows(&self) -> &[usize] {
        &self.rows
    }

    pub(crate) fn expect_tensors(&self) -> Result<()> {
        let axes = self.x.shape().len();
        ensure!(
            axes >= 3,
            "X must have shape (n, d1, d2, ...), got {axes} axes; if its rows are flattened, set shape"
        );
        Ok(())
    }

    pub(crate) fn len(&self) -> usize {
        self.rows.len()
    }

    /// The shape of one observation.
    pub(crate) fn shape(&self) -> &[usize] {
        &self.x.shape()[1..]
    }

    pub(crate) fn entries(&self) -> usize {
        self.shape().iter().product()
    }

    /// Gives `work` the checked observations as flat rows, a chunk at a time and with its first
    /// position.
    pub(crate) fn for_each_chunk(
        &self,
        work: impl FnMut(usize, ArrayView2<f64>) -> Result<()>,
    ) -> Result<()> {
        self.x.for_each_chunk(&self.rows, self.reading, work)
    }

    /// Cuts `positions` into stretches to [`Self::peek`] at.
    pub(crate) fn stretches(&self, positions: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        cut(positions, self.x.chunk_length())
    }

    /// The entries of these observations end to end, unchecked and if possible uncopied.
    pub(crate) fn peek<'b>(
        &'b self,
        positions: Range<usize>,
        buffer: &'b mut Vec<f64>,
    ) -> &'b [f64] {
        self.x.peek(&self.rows[positions], self.reading, buffer)
    }

    /// A copy of `X`, with one row of coordinates for each observation.
    pub(crate) fn packed_rows(&self, layout: &Layout) -> Result<Array2<f64>> {
        let mut rows = Array2::zeros((self.len(), layout.len()));
        self.for_each_chunk(|start, chunk| {
            let targets = &mut flat_mut(&mut rows)[start * layout.len()..];
            let pairs = flat(&chunk).chunks(chunk.ncols()).zip(targets.chunks_mut(layout.len()));
            pairs.for_each(|(entries, row)| layout.pack_into(entries, row));
            Ok(())
        })?;
        Ok(rows)
    }

    /// A sparse copy of `X`, if it is a table for which that pays.
    pub(crate) fn sparse_rows(&self) -> Result<Option<Sparse>> {
        if let Observations::Sparse(x) = self.x {
            check_sparse("X", x, self.rows.iter().copied())?;
            let rows = x.select_rows(&self.rows);
            return Ok(sparse::pays(&rows.column_counts(), self.len()).then_some(rows));
        }
        if self.shape().len() > 1 || !sparse::may_pay(self.entries()) {
            return Ok(None);
        }
        let mut counts = Array1::zeros(self.entries());
        self.for_each_chunk(|_, chunk| {
            counts += &Array1::from(sparse::column_counts(chunk));
            Ok(())
        })?;
        if !sparse::pays(flat(&counts), self.len()) {
            return Ok(None);
        }
        let mut rows = Sparse::with_columns(self.entries());
        self.for_each_chunk(|_, chunk| {
            rows.append(chunk);
            Ok(())
        })?;
        Ok(Some(rows))
    }

    /// The numbers that `X` stores for a typical observation.
    pub(crate) fn stored_entries(&self) -> usize {
        let Observations::Sparse(x) = self.x else { return self.entries() };
        x.non_zeros().div_ceil(x.nrows())
    }

    /// The weights, scaled to sum to one.
    pub(crate) fn weights(&self) -> Array1<f64> {
        &self.sample_weight / self.sample_weight.sum()
    }

    /// How many equal observations these are worth (Kish's effective size). Weights are always
    /// relative, and every rule that needs a sample size takes it from here.
    pub(crate) fn effective_size(&self) -> f64 {
        self.weights().pow2().sum().recip()
    }

    /// Whether every observation is a symmetric matrix, up to rounding.
    pub(crate) fn is_symmetric(&self, control: &Control) -> Result<bool> {
        let first = self.peek(0..1, &mut Vec::new()).to_vec();
        let Some(probe) = Probe::new(self.shape(), &first, self.len()) else { return Ok(false) };
        let mut combination = Array1::zeros(first.len());
        self.for_each_chunk(|start, chunk| {
            combination +=
                &linalg::product(chunk.t(), &probe.factors.slice(s![start..start + chunk.nrows()]));
            control.check()
        })?;
        Ok(probe.confirms(combination.view()))
    }
}

/// Consecutive parts of `range`, of this length but for the last.
pub(crate) fn cut(range: Range<usize>, length: usize) -> impl Iterator<Item = Range<usize>> {
    let end = range.end;
    range.step_by(length).map(move |start| start..end.min(start + length))
}
