//! Groups of observations that may depend on each other. Different groups are independent.

use ndarray::{Array1, Array2, ArrayView2};

use crate::data::Data;
use crate::runtime::error::{Result, ensure};

#[derive(Clone)]
pub struct Groups {
    /// The group of each observation in use, counting from zero.
    pub codes: Vec<usize>,
    pub count: usize,
}

impl Groups {
    /// Every observation by itself.
    pub fn single(observations: usize) -> Self {
        Self { codes: (0..observations).collect(), count: observations }
    }

    /// `labels` has one for each of the user's `observations`, of which `rows` are in use.
    pub fn new(labels: &[usize], observations: usize, rows: &[usize]) -> Result<Self> {
        ensure!(
            labels.len() == observations,
            "groups has {} values but y has {observations}",
            labels.len()
        );
        let mut distinct = Vec::from_iter(rows.iter().map(|&row| labels[row]));
        distinct.sort_unstable();
        distinct.dedup();
        ensure!(distinct.len() > 1, "groups must name at least two groups, got {}", distinct.len());
        let code = |&row: &usize| distinct.partition_point(|&label| label < labels[row]);
        Ok(Self { codes: rows.iter().map(code).collect(), count: distinct.len() })
    }

    pub fn of(data: &Data, labels: Option<&[usize]>) -> Result<Option<Self>> {
        let observations = data.observations().shape()[0];
        labels.map(|labels| Self::new(labels, observations, data.rows())).transpose()
    }

    /// `Σ column_i · factor_i` over each group, with a row for each of `columns` (given as rows).
    pub fn sums(&self, columns: ArrayView2<f64>, factors: &Array1<f64>) -> Array2<f64> {
        let mut sums = Array2::zeros((columns.nrows(), self.count));
        for (column, mut sums) in columns.outer_iter().zip(sums.outer_iter_mut()) {
            for ((&group, entry), factor) in self.codes.iter().zip(column).zip(factors) {
                sums[group] += entry * factor;
            }
        }
        sums
    }
}
