//! Training and held-out data.

use ndarray::{Array1, Axis};

use super::split::{DEFAULT_FOLDS, Split};
use super::unseen::Categories;
use crate::data::Data;
use crate::model::Model;
use crate::runtime::error::{Result, ensure};

pub(crate) struct Fold<'a> {
    pub split: Split,
    pub train: Data<'a>,
    pub test: Data<'a>,
}

impl<'a> Fold<'a> {
    pub fn new(data: &Data<'a>, split: Split) -> Result<Self> {
        Ok(Self { train: data.subset(&split.train)?, test: data.subset(&split.test)?, split })
    }

    /// One for each split that has weight on both sides. No splits stand for the default ones.
    /// Every category that a fold is scored on is among its training rows.
    pub fn all(data: &Data<'a>, splits: &[Split]) -> Result<Vec<Self>> {
        let categories = Categories::new(data)?;
        let splits = if splits.is_empty() { default_splits(data)? } else { splits.to_vec() };
        let mut folds = Vec::new();
        for split in splits {
            let mut fold = Self::new(data, split)?;
            if fold.train.len() > 0
                && let Some(split) = categories.lend_unseen(data, &fold.train, &fold.test)
            {
                fold = Self::new(data, split)?;
            }
            folds.push(fold);
        }
        folds.retain(|fold| fold.train.len() > 0 && fold.test.len() > 0);
        ensure!(
            !folds.is_empty(),
            "cv gave no split with weighted rows both to fit on and to score on"
        );
        Ok(folds)
    }

    /// The predictions for the held-out rows.
    pub fn predict(&self, model: &Model) -> Result<Array1<f64>> {
        Ok(crate::model::predict_rows(std::slice::from_ref(model), &self.test)?
            .remove_axis(Axis(1)))
    }
}

/// Interleaved folds of the rows that have weight.
fn default_splits(data: &Data) -> Result<Vec<Split>> {
    let indices = |positions: Vec<usize>| positions.into_iter().map(|k| data.rows()[k]).collect();
    let splits = Split::interleaved(data.len(), DEFAULT_FOLDS.min(data.len().max(2)))?.into_iter();
    Ok(splits
        .map(|split| Split { train: indices(split.train), test: indices(split.test) })
        .collect())
}
