//! How much of a loss some predictions remove.

use ndarray::{ArrayView1, Axis};

use crate::data::Data;
use crate::objective::loss::Loss;
use crate::runtime::error::Result;

/// D²: one minus the mean loss of `predictions` over that of the best constant.
/// If `y` is constant, it is one for exact predictions and zero for any others.
pub fn d2_score(
    loss: Loss,
    y: ArrayView1<f64>,
    predictions: ArrayView1<f64>,
    sample_weight: Option<ArrayView1<f64>>,
) -> Result<f64> {
    let column = predictions.insert_axis(Axis(1));
    let data = Data::new(column, y, sample_weight, Some(column))?;
    let (y, weights) = (&data.y, data.weights());
    let constant = loss.checked()?.best_constant(y, &weights);
    let (left, whole) = (
        loss.mean(&(y - &data.covariates.dense_columns()?.row(0)), &weights),
        loss.mean(&(y - constant), &weights),
    );
    Ok(if whole > 0.0 { 1.0 - left / whole } else { f64::from(left == 0.0) })
}
