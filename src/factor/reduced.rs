//! The regressions on few columns that come before and after a reduction: exact, or rough where
//! they are only compared.

use ndarray::{Array1, Array2, ArrayD, ArrayViewD, Axis, Slice, Zip};

use super::block::{Baseline, Block, Features, Regression};
use super::fit::weights_within;
use crate::convex::{Settings, Structure, fit_unpenalised};
use crate::data::Data;
use crate::linalg::vector::weighted_quantile;
use crate::model::Model;
use crate::objective::loss::Loss;
use crate::objective::problem::Response;
use crate::runtime::control::Control;
use crate::runtime::error::Result;
use crate::selection::folds::Fold;

/// The share of a typical residual over which a rough fit smooths the loss. More converges sooner,
/// and ranks candidates less as their exact fits would. Set on `benches/defaults.py`.
pub const ROUGH_SMOOTHING: f64 = 0.2;
/// A rough fit ends once a round of steps lowers the loss by less than this share.
const ROUGH_TOL: f64 = 3e-3;
const MOST_ROUNDS: usize = 30;

/// The unpenalised fit to `features`, which has a vector or a tensor for each row of `data`.
pub fn regress(
    data: &Data,
    features: ArrayViewD<f64>,
    loss: Loss,
    fit_intercept: bool,
    control: &Control,
) -> Result<Model> {
    let structure = if features.ndim() > 2 { Structure::Tensor } else { Structure::Linear };
    let settings = Settings { fit_intercept, standardize: false, ..Settings::new(structure) };
    Ok(fit_unpenalised(&data.with_x(features), loss, settings, control)?.model)
}

/// Fits an unpenalised block roughly, and returns the fitted values.
pub fn regress_roughly(
    block: &mut Block,
    coordinates: &mut Array1<f64>,
    regression: &Regression,
    control: &Control,
) -> Result<Array1<f64>> {
    let (mut fitted, mut preconditioner) = (block.fitted(regression, coordinates), None);
    let mut loss = regression.robust_loss(&fitted);
    for _ in 0..MOST_ROUNDS {
        control.check()?;
        let smoothing = regression.smoothing(&fitted, ROUGH_SMOOTHING, ROUGH_TOL);
        fitted = block.descend(regression, coordinates, smoothing, &mut preconditioner)?;
        let before = std::mem::replace(&mut loss, regression.robust_loss(&fitted));
        if loss >= (1.0 - ROUGH_TOL) * before {
            break;
        }
    }
    control.count_fit();
    Ok(fitted)
}

/// A rough fit to one fold, from which one with more or fewer features can start.
pub struct RoughFit {
    slopes: ArrayD<f64>,
    coordinates: Array1<f64>,
}

impl RoughFit {
    /// Also gives the predictions for the held-out rows. `features` has a vector or a tensor for
    /// each row of `data`, held out or not.
    pub fn on_fold(
        data: &Data,
        baseline: &Baseline,
        fold: &Fold,
        loss: Loss,
        features: ArrayViewD<f64>,
        start: Option<&Self>,
        control: &Control,
    ) -> Result<(Array1<f64>, Self)> {
        let regression = Regression { baseline, loss, weights: weights_within(data, &fold.train) };
        let shape = &features.shape()[1..];
        let (slopes, mut coordinates) = match start {
            Some(start) => (resized(&start.slopes, shape), start.coordinates.clone()),
            None => {
                (ArrayD::zeros(shape), regression.first_coordinates(&Array1::zeros(data.len())))
            }
        };
        let rows = features.to_shape((data.len(), slopes.len())).expect("same size");
        let mut block =
            Block::unpenalised(Features::centred(rows.view(), baseline), slopes.into_flat());
        let fitted = regress_roughly(&mut block, &mut coordinates, &regression, control)?;
        let slopes = block.values.into_shape_with_order(shape).expect("same size");
        Ok((
            baseline.predictions(&fitted, &data.positions_of(&fold.test)),
            Self { slopes, coordinates },
        ))
    }
}

/// `tensor` cut, or padded with zeros, to this shape.
pub fn resized(tensor: &ArrayD<f64>, shape: &[usize]) -> ArrayD<f64> {
    let common = |Axis(axis)| Slice::from(..shape[axis].min(tensor.shape()[axis]));
    let mut result = ArrayD::zeros(shape);
    result
        .slice_each_axis_mut(|own| common(own.axis))
        .assign(&tensor.slice_each_axis(|own| common(own.axis)));
    result
}

/// The loss's slopes at the fit to the covariates alone, centred and weighted.
pub fn scores(data: &Data, loss: Loss, control: &Control) -> Result<Array1<f64>> {
    let Response { y, weights, spread } = Response::about_median(&data.y, data.weights()).0;
    let residuals = match (loss.quantile(), data.covariates.ncols()) {
        // Of several quantiles the authors take the highest.
        (Some(level), 0) => &y - weighted_quantile(&y, &weights, level + 1e-10),
        _ => {
            let (nothing, mut centred) = (Array2::zeros((data.len(), 1)), data.clone());
            centred.y = y.clone();
            let model = regress(&centred, nothing.view().into_dyn(), loss, true, control)?;
            let mut residuals = &y - model.intercept;
            data.covariates.add_product(residuals.view_mut(), &-&model.covariate_coef);
            residuals
        }
    };
    let slopes = match loss.quantile() {
        None => residuals.mapv(|r| loss.subgradient(r)),
        Some(level) => {
            let rounding = 1e-10 * spread;
            check_slopes(
                &residuals.mapv(|r| if r.abs() > rounding { r } else { 0.0 }),
                &weights,
                level,
                data.covariates.ncols(),
            )
        }
    };
    Ok((&slopes - slopes.dot(&weights)) * weights)
}

/// Interpolated rows score `τ`. Where ties leave far too few rows below the fit, that would make
/// the scores nearly constant, and the tied rows take the slope that balances the others.
fn check_slopes(
    residuals: &Array1<f64>,
    weights: &Array1<f64>,
    level: f64,
    covariates: usize,
) -> Array1<f64> {
    let share = |of: fn(f64) -> bool| {
        Zip::from(residuals).and(weights).fold(0.0, |sum, &r, w| sum + w * f64::from(of(r)))
    };
    let (below, tied) = (share(|r| r < 0.0), share(|r| r == 0.0));
    let many_ties =
        below < level / 2.0 && residuals.iter().filter(|&&r| r == 0.0).count() > covariates + 1;
    let tied_slope = if many_ties { level - (level - below) / tied } else { level };
    residuals.mapv(|r| if r == 0.0 { tied_slope } else { level - f64::from(r < 0.0) })
}
