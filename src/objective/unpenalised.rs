//! The response about its median, and the columns that carry no penalty. Every fit starts from
//! these, and returns to the user's units through them.

use ndarray::{Array1, s};

use super::basis::Basis;
use super::problem::Response;
use crate::data::Data;
use crate::data::covariates::Covariates;
use crate::runtime::error::Result;

/// Turns coordinates in the basis of unpenalised columns back into the user's units.
#[derive(Clone, Copy)]
pub struct Origin {
    /// What was subtracted from `y`, if there is an intercept.
    median: Option<f64>,
}

/// The response, and a basis for the intercept and the covariates. Sparse covariates stay so, and
/// are not among its `vectors`.
pub fn set_up(data: &Data, fit_intercept: bool) -> Result<(Response, Basis, Origin)> {
    let (response, origin) = response(data, fit_intercept);
    let basis = basis(&data.covariates, fit_intercept, &response.weights)?;
    Ok((response, basis, origin))
}

/// A basis for the intercept and these covariates, with a sparse part if they are sparse.
pub fn basis(covariates: &Covariates, fit_intercept: bool, weights: &Array1<f64>) -> Result<Basis> {
    let constant = Basis::new(weights.len(), fit_intercept);
    match covariates.sparse() {
        Some(covariates) => constant.extended_sparse(covariates, weights),
        None => constant.extended(covariates.dense_columns()?, weights),
    }
}

fn response(data: &Data, fit_intercept: bool) -> (Response, Origin) {
    if !fit_intercept {
        return (Response::new(data.y.clone(), data.weights()), Origin { median: None });
    }
    let (response, median) = Response::about_median(&data.y, data.weights());
    (response, Origin { median: Some(median) })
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
