//! A fitted model in the user's units, and its predictions.

pub mod any;
mod predict;
pub mod score;
pub mod smooth;

use ndarray::{Array1, ArrayD, ArrayView2, Axis, Ix2, s};
use serde::{Deserialize, Serialize};

use self::predict::predict_each;
pub use self::predict::predict_levels;
pub(crate) use self::predict::{predict_rows, predict_symmetric};
use crate::data::covariates::Covariates;
use crate::data::observations::Observations;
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
        let pull = (&coef.slice(s![1.., 1..]) * centre).sum_axis(Axis(1));
        let main = &coef.slice(s![0, 1..]) - &pull;
        coef[[0, 0]] -= ((&main * 2.0 + pull) * centre).sum();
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

    /// One prediction for each observation.
    pub fn predict<'a, 'z>(
        &self,
        x: impl Into<Observations<'a>>,
        covariates: impl Into<Covariates<'z>>,
    ) -> Result<Array1<f64>> {
        Ok(predict_each(std::slice::from_ref(self), &x.into(), covariates.into())?
            .remove_axis(Axis(1)))
    }
}
