//! The response about its median, and the columns that carry no penalty. Every fit starts from
//! these, and returns to the user's units through them.

use ndarray::{Array1, s};

use super::basis::Basis;
use super::problem::Response;
use crate::data::Data;
use crate::runtime::error::Result;

/// Turns coordinates in the basis of unpenalised columns back into the user's units.
#[derive(Clone, Copy)]
pub struct Origin {
    /// What was subtracted from `y`, if there is an intercept.
    median: Option<f64>,
}

/// The response, and a basis for the intercept and the covariates.
pub fn set_up(data: &Data, fit_intercept: bool) -> Result<(Response, Basis, Origin)> {
    let weights = data.weights();
    let covariates = data.covariates.t().as_standard_layout().into_owned();
    let basis = Basis::new(data.len(), fit_intercept).extended(covariates, &weights)?;
    if !fit_intercept {
        return Ok((Response::new(data.y.clone(), weights), basis, Origin { median: None }));
    }
    let (response, median) = Response::about_median(&data.y, weights);
    Ok((response, basis, Origin { median: Some(median) }))
}

impl Origin {
    /// What was subtracted from `y`.
    pub fn offset(self) -> f64 {
        self.median.unwrap_or(0.0)
    }

    /// The intercept and the covariates' coefficients. Centring `X` had added `centring` to the
    /// intercept.
    pub fn coefficients(
        self,
        basis: &Basis,
        coordinates: &Array1<f64>,
        centring: f64,
    ) -> (f64, Array1<f64>) {
        let all = basis.coefficients(coordinates);
        let intercept = self.median.map_or(0.0, |median| median + (all[0] - centring));
        (intercept, all.slice(s![usize::from(self.median.is_some())..]).to_owned())
    }
}
