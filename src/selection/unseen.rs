//! Held-out rows of a category that their fold's training rows lack.
//!
//! The fold cannot estimate that category's effect, though the final fit can. Those rows' residuals
//! would then hold the effect, and move the calibrated intercept. So the fold borrows some of them.

use ndarray::{Array1, Array2, Axis, s};

use super::split::Split;
use crate::data::Data;
use crate::data::covariates::Covariates;
use crate::data::layout::Layout;
use crate::linalg::sparse::Sparse;
use crate::linalg::vector::{flat, max_abs};
use crate::objective::unpenalised;
use crate::runtime::error::Result;

/// A fit to the training rows misses a row outside their span by about its size, and any other by
/// rounding. This share of the size lies between the two.
const OUTSIDE: f64 = 1e-6;
/// With fewer rows than this for each dummy in `X`, they are rare features that a penalty keeps at
/// zero, and not a factor's levels.
const ROWS_PER_DUMMY: usize = 4;

/// The covariates, and the dummies among a table's columns.
pub struct Categories {
    columns: Covariates<'static>,
    /// An irregular combination of them. Some rows determine its value at another exactly when that
    /// row lies in their span.
    probe: Array1<f64>,
}

impl Categories {
    pub fn new(data: &Data) -> Result<Self> {
        let columns = data.covariates.to_sparse(data.len()).beside(&dummies(data)?);
        let lengths = columns.column_squares(&Array1::ones(data.len())).sqrt();
        let factor = |(j, &length): (usize, &f64)| {
            if length > 0.0 { (2.0 + (j as f64).sin()) / length } else { 0.0 }
        };
        let probe = columns.product(&lengths.indexed_iter().map(factor).collect::<Array1<f64>>());
        Ok(Self { columns: Covariates::from(&columns).to_working_copy(data.len()), probe })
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
        if self.columns.ncols() == 0 || fitted.is_empty() {
            return Some(Vec::new());
        }
        let equal = Array1::from_elem(fitted.len(), (fitted.len() as f64).recip());
        let basis = unpenalised::basis(&self.columns.select(fitted), true, &equal).ok()?;
        let coef =
            basis.coefficients(&basis.coordinates(&self.probe.select(Axis(0), fitted), &equal));
        let mut errors = coef[0] - &self.probe;
        self.columns.add_product(errors.view_mut(), &coef.slice(s![1..]).to_owned());
        let limit = OUTSIDE * max_abs(&self.probe);
        Some(scored.iter().copied().filter(|&row| errors[row].abs() > limit).collect())
    }
}

/// The columns of a table that take two values.
fn dummies(data: &Data) -> Result<Sparse> {
    let none = Sparse::from_dense(Array2::zeros((data.len(), 0)).view());
    if data.shape().len() != 1 {
        return Ok(none);
    }
    let are_levels =
        |columns: &[usize]| !columns.is_empty() && ROWS_PER_DUMMY * columns.len() <= data.len();
    if let Some(x) = data.sparse_rows()? {
        let (equal, counts) = (x.has_equal_non_zeros(), x.column_counts());
        let is_dummy = |&j: &usize| equal[j] && (1..data.len()).contains(&counts[j]);
        let columns = Vec::from_iter((0..x.ncols()).filter(is_dummy));
        return Ok(if are_levels(&columns) { x.select_columns(&columns) } else { none });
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
    if !are_levels(&columns) {
        return Ok(none);
    }
    let rows = data.packed_rows(&Layout::Full(data.shape().to_vec()))?;
    Ok(Sparse::from_dense(rows.select(Axis(1), &columns).view()))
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
