//! A fitted model in the user's units, and its predictions.

pub mod score;

use ndarray::{Array1, Array2, ArrayD, ArrayView2, Axis, Ix2, s};
use serde::{Deserialize, Serialize};

use crate::data::Data;
use crate::data::observations::{Observations, check_finite};
use crate::linalg::{self, vector::flat_mut};
use crate::runtime::error::{Result, ensure};

/// Predicts `intercept + ⟨coef, X_i⟩ + covariate_coef · z_i`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Model {
    /// Has the shape of one observation, or is `(p + 1, p + 1)` in the quadratic model.
    pub coef: ArrayD<f64>,
    /// The constant.
    pub intercept: f64,
    /// One for each covariate.
    pub covariate_coef: Array1<f64>,
    /// Set in the quadratic model, whose matrix is `(1, x − centre)(1, x − centre)ᵀ`. Squaring
    /// values far from zero would lose digits; [`Self::uncentred_coef`] gives the usual form.
    pub centre: Option<Array1<f64>>,
}

impl Model {
    fn matrix(&self) -> ArrayView2<'_, f64> {
        self.coef.view().into_dimensionality::<Ix2>().expect("the quadratic model has a matrix")
    }

    /// The coefficient of `X` as the user gave it: for the quadratic model, of `(1, x)(1, x)ᵀ`.
    pub fn uncentred_coef(&self) -> ArrayD<f64> {
        let Some(centre) = &self.centre else { return self.coef.clone() };
        let mut coef = self.matrix().to_owned();
        let pull = coef.slice(s![1.., 1..]).dot(centre);
        let main = &coef.slice(s![0, 1..]) - &pull;
        coef[[0, 0]] -= centre.dot(&(&main * 2.0 + pull));
        coef.slice_mut(s![0, 1..]).assign(&main);
        coef.slice_mut(s![1.., 0]).assign(&main);
        coef.into_dyn()
    }

    /// The weighted sum of models that were fitted to the same data.
    pub(crate) fn average<'a>(mut members: impl Iterator<Item = (f64, &'a Self)>) -> Self {
        let (weight, first) = members.next().expect("at least one member");
        let mut total = Self {
            coef: &first.coef * weight,
            intercept: first.intercept * weight,
            covariate_coef: &first.covariate_coef * weight,
            centre: first.centre.clone(),
        };
        for (weight, model) in members {
            total.coef.scaled_add(weight, &model.coef);
            total.intercept += weight * model.intercept;
            total.covariate_coef.scaled_add(weight, &model.covariate_coef);
        }
        total
    }

    pub(crate) fn check_finite(&self) -> Result<()> {
        let total = self.intercept + self.coef.sum() + self.covariate_coef.sum();
        ensure!(
            total.is_finite(),
            "the fit overflowed; bring X, y and the penalties nearer to unit size"
        );
        Ok(())
    }

    fn check(&self, shape: &[usize], covariates: usize) -> Result<()> {
        let expected = self.centre.as_ref().map_or(self.coef.shape(), Array1::shape);
        if let Some(centre) = &self.centre {
            ensure!(
                self.coef.shape() == [centre.len() + 1; 2],
                "the coefficient does not match its centre"
            );
        }
        let sorted = |shape: &[usize]| {
            let mut lengths = shape.to_vec();
            lengths.sort_unstable();
            lengths
        };
        let given = shape.get(1..).unwrap_or_default();
        let hint = if sorted(given) == sorted(expected) {
            "; reorder the axes with numpy.moveaxis"
        } else {
            ""
        };
        ensure!(
            given == expected,
            "X has shape {shape:?}, but the model was fitted to observations of shape {expected:?}{hint}"
        );
        let fitted = self.covariate_coef.len();
        ensure!(
            covariates == fitted,
            "got {covariates} covariates, but the model was fitted with {fitted}"
        );
        Ok(())
    }

    /// `⟨coef, X_i⟩` for observations given as flat rows.
    pub(crate) fn contract(&self, rows: ArrayView2<f64>) -> Array1<f64> {
        let Some(centre) = &self.centre else { return linalg::product(rows, &self.coef.flatten()) };
        // With the variables as rows, every step runs along the observations.
        let mut x = Array2::ones((centre.len() + 1, rows.nrows()));
        for ((mut target, variable), centre) in
            x.outer_iter_mut().skip(1).zip(rows.columns()).zip(centre)
        {
            target.zip_mut_with(&variable, |target, value| *target = value - centre);
        }
        (linalg::multiply(&self.matrix(), &x) * x).sum_axis(Axis(0))
    }

    /// One prediction for each observation.
    pub fn predict<'a>(
        &self,
        x: impl Into<Observations<'a>>,
        covariates: Option<ArrayView2<f64>>,
    ) -> Result<Array1<f64>> {
        Ok(predict_each(std::slice::from_ref(self), &x.into(), covariates)?.remove_axis(Axis(1)))
    }
}

/// One column for each model, from one pass over `x`.
fn predict_each(
    models: &[Model],
    x: &Observations,
    covariates: Option<ArrayView2<f64>>,
) -> Result<Array2<f64>> {
    linalg::ready()?;
    x.expect_local()?;
    models
        .iter()
        .try_for_each(|model| model.check(x.shape(), covariates.map_or(0, |z| z.ncols())))?;
    let n = x.shape()[0];
    let covariates = covariates.unwrap_or(ArrayView2::from_shape((n, 0), &[]).expect("no entries"));
    ensure!(covariates.nrows() == n, "covariates has {} rows but X has {n}", covariates.nrows());
    check_finite("covariates", covariates)?;
    predict_at(models, x, &Vec::from_iter(0..n), covariates)
}

/// One column for each model, for the observations in use of the data that it was fitted to.
pub(crate) fn predict_rows(models: &[Model], data: &Data) -> Result<Array2<f64>> {
    predict_at(models, data.observations(), data.rows(), data.covariates.view())
}

/// `covariates` has one row for each of `rows`.
fn predict_at(
    models: &[Model],
    x: &Observations,
    rows: &[usize],
    covariates: ArrayView2<f64>,
) -> Result<Array2<f64>> {
    let mut predictions = Array2::zeros((rows.len(), models.len()));
    x.for_each_chunk(rows, |start, chunk| {
        let mut block = predictions.slice_mut(s![start..start + chunk.nrows(), ..]);
        for (model, mut column) in models.iter().zip(block.columns_mut()) {
            column.assign(&(model.contract(chunk) + model.intercept));
        }
        Ok(())
    })?;
    if !covariates.is_empty() {
        for (model, mut column) in models.iter().zip(predictions.columns_mut()) {
            column += &linalg::product(covariates, &model.covariate_coef);
        }
    }
    Ok(predictions)
}

/// One column for each model, which is fitted at the matching quantile level.
///
/// Each row is sorted into the order of the levels, so the curves never cross. That can only bring
/// them nearer the true ones (Chernozhukov, Fernández-Val and Galichon, 2010).
pub fn predict_levels<'a>(
    models: &[Model],
    levels: &[f64],
    x: impl Into<Observations<'a>>,
    covariates: Option<ArrayView2<f64>>,
) -> Result<Array2<f64>> {
    ensure!(
        !models.is_empty() && models.len() == levels.len(),
        "got {} models for {} levels",
        models.len(),
        levels.len()
    );
    let mut predictions = predict_each(models, &x.into(), covariates)?;
    let mut ascending: Vec<usize> = (0..levels.len()).collect();
    ascending.sort_by(|&a, &b| levels[a].total_cmp(&levels[b]));
    let mut sorted = vec![0.0; levels.len()];
    for row in flat_mut(&mut predictions).chunks_mut(levels.len()).filter(|row| row.len() > 1) {
        sorted.copy_from_slice(row);
        sorted.sort_unstable_by(f64::total_cmp);
        ascending.iter().zip(&sorted).for_each(|(&column, &value)| row[column] = value);
    }
    Ok(predictions)
}
