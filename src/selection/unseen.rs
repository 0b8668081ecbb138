//! Held-out rows of a category that their fold's training rows lack.
//!
//! The fold cannot estimate that category's effect, though the final fit can. Those rows' residuals
//! would then hold the effect, and move the calibrated intercept. So the fold borrows some of them.

use ndarray::{Array1, Array2, Axis, concatenate};

use super::split::Split;
use crate::data::Data;
use crate::data::layout::Layout;
use crate::linalg::{self, vector::flat};
use crate::objective::basis::Basis;
use crate::runtime::error::Result;

/// A ridge that makes the training rows' Gram matrix invertible. That of all the rows is the
/// identity, so a row's leverage is about its inverse along a direction that no training row has.
const RIDGE: f64 = 1e-10;
/// Above this leverage a row lies outside the training rows' span.
const OUTSIDE: f64 = 1e4;
/// With fewer rows than this for each dummy in `X`, they are rare features that a penalty keeps at
/// zero, and not a factor's levels.
const ROWS_PER_DUMMY: usize = 4;

/// An orthonormal basis of the intercept, the covariates and the dummies among a table's columns,
/// with a column for each observation.
pub struct Categories(Array2<f64>);

impl Categories {
    pub fn new(data: &Data) -> Result<Self> {
        let columns = concatenate![Axis(0), data.covariates.t(), dummies(data)?.t()];
        let equal = Array1::from_elem(data.len(), (data.len() as f64).recip());
        let basis = Basis::new(data.len(), true).extended(linalg::row_major(columns), &equal)?;
        Ok(Self(basis.vectors / (data.len() as f64).sqrt()))
    }

    /// The split after every other unseen row has moved to the training side, until none is left.
    /// `None` if there were none.
    pub fn lend_unseen(&self, data: &Data, train: &Data, test: &Data) -> Option<Split> {
        let (mut fitted, mut scored) = (data.positions_of(train), data.positions_of(test));
        while let unseen @ [_, ..] = &self.outside(&fitted, &scored)?[..] {
            let mut lent = Vec::from_iter(unseen.iter().copied().step_by(2));
            lent.sort_unstable();
            scored.retain(|position| lent.binary_search(position).is_err());
            fitted.extend(lent);
        }
        fitted.sort_unstable();
        let indices = |positions: &[usize]| positions.iter().map(|&k| data.rows()[k]).collect();
        // With as many covariates as rows, nothing would be left to score.
        (fitted.len() > train.len() && !scored.is_empty())
            .then(|| Split { train: indices(&fitted), test: indices(&scored) })
    }

    /// Those of `scored` that lie outside the span of `fitted`.
    fn outside(&self, fitted: &[usize], scored: &[usize]) -> Option<Vec<usize>> {
        if self.0.nrows() == 1 {
            return Some(Vec::new());
        }
        let mut gram = linalg::gram(self.0.select(Axis(1), fitted).view());
        gram.diag_mut().mapv_inplace(|entry| entry + RIDGE);
        let rows = self.0.select(Axis(1), scored);
        let leverages = (linalg::multiply(&linalg::inverse(gram)?, &rows) * rows).sum_axis(Axis(0));
        Some(scored.iter().zip(leverages).filter(|row| row.1 > OUTSIDE).map(|row| *row.0).collect())
    }
}

/// The columns of a table that take two values.
fn dummies(data: &Data) -> Result<Array2<f64>> {
    let none = Array2::zeros((data.len(), 0));
    if data.shape().len() != 1 {
        return Ok(none);
    }
    let mut seen: Vec<(usize, Vec<f64>)> = (0..data.entries()).map(|j| (j, Vec::new())).collect();
    data.for_each_chunk(|_, chunk| {
        for row in flat(&chunk).chunks(chunk.ncols()) {
            seen.retain_mut(|(j, values)| {
                if !values.contains(&row[*j]) {
                    values.push(row[*j]);
                }
                values.len() <= 2
            });
        }
        Ok(())
    })?;
    let columns: Vec<usize> = seen.iter().filter(|own| own.1.len() == 2).map(|own| own.0).collect();
    if columns.is_empty() || ROWS_PER_DUMMY * columns.len() > data.len() {
        return Ok(none);
    }
    Ok(data.packed_rows(&Layout::Full(data.shape().to_vec()))?.select(Axis(1), &columns))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::selection::folds::Fold;

    #[test]
    fn every_scored_site_is_trained_on_even_the_one_with_no_dummy() -> Result<()> {
        let site = |row: usize| row / 10;
        let dummies = Array2::from_shape_fn((40, 3), |(row, j)| f64::from(site(row) == j + 1));
        let (other, y) = (Array2::from_shape_fn((40, 1), |(i, _)| i as f64), Array1::zeros(40));
        let in_x = Data::new(dummies.view(), y.view(), None, None)?;
        let in_covariates = Data::new(other.view(), y.view(), None, Some(dummies.view()))?;
        for data in [in_x, in_covariates] {
            for Fold { split, .. } in Fold::all(&data, &Split::k_fold(40, 4)?)? {
                assert_eq!((split.train.len(), split.test.len()), (35, 5));
                assert!(split.train.iter().any(|&row| site(row) == site(split.test[0])));
            }
            let mixed = Split::interleaved(40, 4)?;
            assert!(Fold::all(&data, &mixed)?.iter().map(|fold| &fold.split).eq(&mixed));
        }
        Ok(())
    }
}
