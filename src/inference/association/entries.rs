//! The distinct entries of the observations, read as columns a block at a time.

use std::ops::Range;

use ndarray::{Array2, ArrayD, s};

use crate::data::Data;
use crate::runtime::control::Control;
use crate::runtime::error::Result;

/// Values in a block. Larger blocks take fewer passes over `X`, and 12 bytes for each.
const BLOCK: usize = 1 << 24;
/// Values that differ by less than this share of their size differ by rounding alone.
const ROUNDING: f64 = 4.0 * f64::EPSILON;

pub struct Entries {
    shape: Vec<usize>,
    symmetric: bool,
    /// Their flat positions: all, or the upper triangle of symmetric matrices.
    pub positions: Vec<usize>,
}

impl Entries {
    pub fn new(shape: &[usize], symmetric: bool) -> Self {
        let is_distinct = |flat: &usize| !symmetric || flat / shape[0] <= flat % shape[0];
        let positions = (0..shape.iter().product()).filter(is_distinct).collect();
        Self { shape: shape.to_vec(), symmetric, positions }
    }

    pub fn len(&self) -> usize {
        self.positions.len()
    }

    /// Blocks of about equal size.
    pub fn blocks(&self, observations: usize) -> impl Iterator<Item = Range<usize>> {
        let length = self.len().div_ceil((self.len() * observations).div_ceil(BLOCK));
        (0..self.len()).step_by(length).map(move |start| start..self.len().min(start + length))
    }

    /// A row for each entry of the block, less its first value, so that an offset costs no digits.
    pub fn read(&self, data: &Data, block: Range<usize>, control: &Control) -> Result<Array2<f64>> {
        let positions = &self.positions[block];
        let mut columns = Array2::zeros((positions.len(), data.len()));
        data.for_each_chunk(|start, chunk| {
            let mut targets = columns.slice_mut(s![.., start..start + chunk.nrows()]);
            for (mut target, &position) in targets.outer_iter_mut().zip(positions) {
                target.assign(&chunk.column(position));
            }
            control.check()
        })?;
        for mut column in columns.outer_iter_mut() {
            let first = column[0];
            column.mapv_inplace(|value| {
                if (value - first).abs() > ROUNDING * first.abs() { value - first } else { 0.0 }
            });
        }
        Ok(columns)
    }

    /// The block as the edges of a graph whose largest eigenvalue is its operator norm. A tensor is
    /// unfolded along its first mode, and a vector has no such structure.
    pub fn links(&self, block: Range<usize>) -> Vec<(usize, usize)> {
        let (height, width) = (self.shape[0], self.shape[1..].iter().product::<usize>());
        if height == 1 || width == 1 {
            return Vec::new();
        }
        let offset = if self.symmetric { 0 } else { height };
        self.positions[block].iter().map(|flat| (flat / width, offset + flat % width)).collect()
    }

    /// `values` has a row for each level and a column for each entry.
    pub fn maps(&self, values: &Array2<f64>) -> ArrayD<f64> {
        let size = self.shape[0];
        let mut maps = Array2::zeros((values.nrows(), self.shape.iter().product()));
        for (values, &flat) in values.columns().into_iter().zip(&self.positions) {
            maps.column_mut(flat).assign(&values);
            if self.symmetric {
                maps.column_mut(flat % size * size + flat / size).assign(&values);
            }
        }
        maps.into_shape_with_order([&[values.nrows()], &self.shape[..]].concat())
            .expect("a map for each level")
    }
}
