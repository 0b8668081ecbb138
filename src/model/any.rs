//! Either kind of fitted model, for callers that choose the estimator at run time.

use ndarray::{Array1, Array2, Axis};
use serde::{Deserialize, Serialize};

use super::Model;
use super::smooth::{self, SmoothModel};
use crate::data::covariates::Covariates;
use crate::data::observations::Observations;
use crate::runtime::error::{Result, ensure};

/// A fitted model at one level.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum AnyModel {
    /// Linear in `X`, or in its products.
    Linear(Model),
    /// A sum of curves and surfaces.
    Smooth(SmoothModel),
}

impl AnyModel {
    /// One prediction for each observation.
    pub fn predict<'a, 'z>(
        &self,
        x: impl Into<Observations<'a>>,
        covariates: impl Into<Covariates<'z>>,
    ) -> Result<Array1<f64>> {
        Ok(Self::predict_levels([self], &[0.5], x, covariates)?.remove_axis(Axis(1)))
    }

    /// As [`predict_levels`](crate::predict_levels), for models of one kind.
    pub fn predict_levels<'a, 'b, 'z>(
        models: impl IntoIterator<Item = &'b Self>,
        levels: &[f64],
        x: impl Into<Observations<'a>>,
        covariates: impl Into<Covariates<'z>>,
    ) -> Result<Array2<f64>> {
        let (mut linear, mut smooth) = (Vec::new(), Vec::new());
        for model in models {
            match model {
                Self::Linear(model) => linear.push(model.clone()),
                Self::Smooth(model) => smooth.push(model.clone()),
            }
        }
        if smooth.is_empty() {
            return super::predict_levels(&linear, levels, x, covariates);
        }
        ensure!(linear.is_empty(), "the models must be all linear or all smooth");
        smooth::predict_levels(&smooth, levels, x, covariates)
    }
}
