//! Predictions of several models from one pass over `X`. None of it needs BLAS or LAPACK.

use ndarray::{Array2, ArrayView2, Axis, Ix2, s};

use super::Model;
use crate::data::covariates::Covariates;
use crate::data::observations::{CHUNK, LARGEST, Observations, check_sparse};
use crate::data::reading::{Reading, Triangle};
use crate::data::{Data, cut};
use crate::linalg::vector::{flat_mut, max_abs};
use crate::linalg::{add_product, multiply};
use crate::runtime::error::{Result, ensure};

/// The fewest rows of a column-major table that are read at a time, so that memory is read in runs.
const SHORTEST_RUN: usize = 256;

/// Models for observations that come as flat rows.
struct Predictor<'a> {
    models: &'a [Model],
    /// A flat coefficient for each model, unless they are quadratic.
    coefs: Array2<f64>,
}

impl<'a> Predictor<'a> {
    /// With `reversed`, the entries of each row come in column-major order.
    fn new(models: &'a [Model], reversed: bool) -> Self {
        let mut coefs = Array2::zeros((models.len(), models.first().map_or(0, |m| m.coef.len())));
        for (model, row) in models.iter().zip(coefs.rows_mut()) {
            let coef = if reversed { model.coef.t() } else { model.coef.view() };
            row.into_shape_with_order(coef.shape()).expect("contiguous").assign(&coef);
        }
        Self { models, coefs }
    }

    /// Adds `⟨coef, X_i⟩` to the rows of `totals` from `start` on.
    fn add(&self, totals: &mut Array2<f64>, start: usize, rows: ArrayView2<f64>) {
        let mut totals = totals.slice_mut(s![start..start + rows.nrows(), ..]);
        if self.models.iter().all(|model| model.centre.is_none()) {
            return add_product(&mut totals, 1.0, &rows, &self.coefs.t());
        }
        // With the variables as rows, every step runs along the observations.
        let mut x = Array2::ones((rows.ncols() + 1, rows.nrows()));
        for (model, mut total) in self.models.iter().zip(totals.columns_mut()) {
            let Some(centre) = &model.centre else {
                total += &multiply(&rows, &model.coef.flatten().insert_axis(Axis(1))).column(0);
                continue;
            };
            let variables = rows.columns().into_iter().zip(centre);
            for (mut target, (variable, centre)) in x.outer_iter_mut().skip(1).zip(variables) {
                target.zip_mut_with(&variable, |target, value| *target = value - centre);
            }
            total += &(multiply(&model.matrix(), &x) * &x).sum_axis(Axis(0));
        }
    }
}

/// What the intercept and the covariates give, with one column for each model.
fn offsets(models: &[Model], rows: usize, covariates: &Covariates) -> Array2<f64> {
    let mut totals = Array2::zeros((rows, models.len()));
    for (model, mut column) in models.iter().zip(totals.columns_mut()) {
        column.fill(model.intercept);
        covariates.add_product(column, &model.covariate_coef);
    }
    totals
}

/// `totals` plus what these `rows` of `x` give.
fn add_rows(
    mut totals: Array2<f64>,
    models: &[Model],
    (x, reading): (&Observations, Reading),
    rows: &[usize],
) -> Result<Array2<f64>> {
    let predictor = Predictor::new(models, false);
    if let Observations::Sparse(x) = x
        && models.iter().all(|model| model.centre.is_none())
    {
        check_sparse("X", x, rows.iter().copied())?;
        for (&i, mut totals) in rows.iter().zip(totals.outer_iter_mut()) {
            x.row(i).for_each(|(j, value)| totals.scaled_add(value, &predictor.coefs.column(j)));
        }
        return Ok(totals);
    }
    x.for_each_chunk(rows, reading, |start, chunk| {
        predictor.add(&mut totals, start, chunk);
        Ok(())
    })?;
    Ok(totals)
}

/// `totals` plus what a column-major `x` gives, read in place. `None` if it holds a bad value.
fn add_columns(
    mut totals: Array2<f64>,
    models: &[Model],
    x: ArrayView2<f64>,
) -> Option<Array2<f64>> {
    let predictor = Predictor::new(models, true);
    for run in cut(0..x.nrows(), (CHUNK / x.ncols().max(1)).max(SHORTEST_RUN)) {
        let rows = x.slice(s![run.clone(), ..]);
        if !rows.columns().into_iter().all(|column| max_abs(&column) <= LARGEST) {
            return None;
        }
        predictor.add(&mut totals, run.start, rows);
    }
    Some(totals)
}

/// One column for each model.
pub(super) fn predict_each(
    models: &[Model],
    x: &Observations,
    covariates: Covariates,
) -> Result<Array2<f64>> {
    x.expect_local()?;
    models.iter().try_for_each(|model| model.check(x.shape(), covariates.ncols()))?;
    let n = x.shape()[0];
    covariates.check("X", n)?;

    let in_place =
        x.column_major().and_then(|x| add_columns(offsets(models, n, &covariates), models, x));
    if let Some(predictions) = in_place {
        return Ok(predictions);
    }
    let rows = Vec::from_iter(0..n);
    let read = |reading| add_rows(offsets(models, n, &covariates), models, (x, reading), &rows);
    // Leaving the diagonal out costs a copy, so it is done only if a value has been refused.
    let is_hollow = |model: &Model| {
        let matrix = model.coef.view().into_dimensionality::<Ix2>();
        matrix.is_ok_and(|matrix| matrix.diag().iter().all(|&entry| entry == 0.0))
    };
    match read(Reading::AS_STORED) {
        Err(_) if models.iter().all(is_hollow) => read(Reading::WITHOUT_DIAGONAL),
        outcome => outcome,
    }
}

/// One column for each model, for the observations in use of the data that it was fitted to.
pub(crate) fn predict_rows(models: &[Model], data: &Data) -> Result<Array2<f64>> {
    let x = (data.observations(), data.reading());
    add_rows(offsets(models, data.len(), &data.covariates), models, x, data.rows())
}

/// One column for each model, which is fitted at the matching quantile level.
///
/// Each row is sorted into the order of the levels, so the curves never cross. That can only bring
/// them nearer the true ones (Chernozhukov, Fernández-Val and Galichon, 2010).
pub fn predict_levels<'a, 'z>(
    models: &[Model],
    levels: &[f64],
    x: impl Into<Observations<'a>>,
    covariates: impl Into<Covariates<'z>>,
) -> Result<Array2<f64>> {
    let ascending = ascending_levels(models.len(), levels)?;
    Ok(sort_levels(predict_each(models, &x.into(), covariates.into())?, &ascending))
}

/// As [`predict_levels`], for models of symmetric matrices. An observation that has one side filled
/// and zeros on the other stands for the whole matrix, however those of the fit were stored.
pub(crate) fn predict_symmetric<'z>(
    models: &[Model],
    levels: &[f64],
    x: Observations,
    covariates: impl Into<Covariates<'z>>,
) -> Result<Array2<f64>> {
    let ascending = ascending_levels(models.len(), levels)?;
    let mut totals = predict_each(models, &x, covariates.into())?;
    let Some(size) = x.square_size() else { return Ok(sort_levels(totals, &ascending)) };
    let mut buffer = Vec::new();
    for rows in cut(0..totals.nrows(), x.chunk_length()) {
        let entries = x.peek(&Vec::from_iter(rows.clone()), Reading::AS_STORED, &mut buffer);
        for (row, entries) in rows.zip(entries.chunks(size * size)) {
            let matrix = ArrayView2::from_shape((size, size), entries).expect("square");
            let Some(side) = Triangle::filled_in(matrix) else { continue };
            for (total, coef) in
                totals.row_mut(row).iter_mut().zip(models.iter().map(Model::matrix))
            {
                *total +=
                    side.pairs(size).map(|(own, mirror)| coef[mirror] * matrix[own]).sum::<f64>();
            }
        }
    }
    Ok(sort_levels(totals, &ascending))
}

/// The positions of the levels from the lowest to the highest, if there is one for each model.
pub(super) fn ascending_levels(models: usize, levels: &[f64]) -> Result<Vec<usize>> {
    ensure!(
        models > 0 && models == levels.len(),
        "got {models} models for {} levels",
        levels.len()
    );
    let mut ascending: Vec<usize> = (0..levels.len()).collect();
    ascending.sort_by(|&a, &b| levels[a].total_cmp(&levels[b]));
    Ok(ascending)
}

/// Makes each row rise along the `ascending` columns.
pub(super) fn sort_levels(mut predictions: Array2<f64>, ascending: &[usize]) -> Array2<f64> {
    let mut sorted = vec![0.0; ascending.len()];
    for row in flat_mut(&mut predictions).chunks_mut(ascending.len()).filter(|row| row.len() > 1) {
        sorted.copy_from_slice(row);
        sorted.sort_unstable_by(f64::total_cmp);
        ascending.iter().zip(&sorted).for_each(|(&column, &value)| row[column] = value);
    }
    predictions
}
