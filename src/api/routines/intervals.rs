//! Conformal prediction intervals, and the bootstrap.

use ndarray::{Array1, Array2, Array3, Axis};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64;

use super::arguments::{Arguments, Rows};
use super::fitting::{Request, folds, given_splits};
use crate::api::{SavedModel, Value};
use crate::inference::{self, Calibration, Spread};
use crate::model::any::AnyModel;
use crate::runtime::control::Control;
use crate::runtime::error::{Error, Result, check_fraction, ensure, reserve};
use crate::selection::split::Split;

/// The default for the bootstrap's intervals.
const COVERAGE: f64 = 0.95;

/// Holds out a random `share` of the rows, or of the groups; or if `ordered`, the last rows.
fn hold_out(share: f64, ordered: bool, seed: u64, rows: &Rows) -> Result<Split> {
    check_fraction("cv, as a share,", share)?;
    let numbered = Vec::from_iter(0..rows.y.len());
    let labels = rows.groups.as_ref().filter(|_| !ordered).unwrap_or(&numbered);
    let mut units = labels.clone();
    units.sort_unstable();
    units.dedup();
    if !ordered {
        units.shuffle(&mut Pcg64::seed_from_u64(seed));
    }
    let mut held_out = units.split_off(((1.0 - share) * units.len() as f64) as usize);
    held_out.sort_unstable();
    let (test, train) =
        numbered.iter().partition(|&&row| held_out.binary_search(&labels[row]).is_ok());
    Ok(Split { train, test })
}

fn conformal_splits(arguments: &mut Arguments, rows: &Rows) -> Result<Vec<Split>> {
    let ordered = arguments.given.flag("ordered", false)?;
    let seed = arguments.given.count("random_state", &[])?.unwrap_or(0) as u64;
    if let Some(Value::List(_)) = arguments.given.0.get("cv") {
        return given_splits(arguments.value("cv").items().unwrap_or_default());
    }
    match arguments.given.number("cv", &[])?.unwrap_or(0.25) {
        count if count >= 2.0 && count.fract() == 0.0 => {
            ensure!(!ordered, "ordered needs a share as cv");
            folds(count as usize, rows)
        }
        share => Ok(vec![hold_out(share, ordered, seed, rows)?]),
    }
}

/// Fits the two enclosing levels on each split, and scores them on the rows that it holds out.
pub fn conformal(arguments: &mut Arguments, control: &Control) -> Result<Value> {
    let coverage = arguments.given.number("coverage", &[])?.unwrap_or(0.9);
    let levels = Array1::from_iter(inference::enclosing_levels(coverage)?);
    let (request, rows) =
        (Request::read(arguments)?.with("quantile", levels.into()), arguments.rows()?);
    let (splits, data) = (conformal_splits(arguments, &rows)?, rows.data()?);
    arguments.finish()?;
    let held_out: Vec<usize> = splits.iter().flat_map(|split| split.test.clone()).collect();
    let counts = inference::held_out_counts(&held_out, rows.sample_weight.view())?;
    let sources: Vec<usize> = splits
        .iter()
        .enumerate()
        .flat_map(|(index, split)| vec![index; split.test.len()])
        .collect();
    // Too few rows for the coverage are refused before anything is fitted.
    let zeros = Array1::zeros(held_out.len());
    Calibration { scores: zeros.view(), counts: counts.view(), models: &sources, coverage }
        .bounds(Array3::zeros((splits.len(), 1, 2)).view())?;

    let scored = control.map(splits, |Split { train, test }| {
        let model = request.fit(&data.subset(&train)?, &rows, arguments, control)?;
        let bands =
            model.predict(rows.x.clone(), rows.covariates.as_ref().map(|array| array.view()))?;
        let (bands, y) = (bands.select(Axis(0), &test), rows.y.select(Axis(0), &test));
        Ok((model.into_document(), inference::conformity_scores(bands.view(), y.view())?))
    })?;
    let (models, scores): (Vec<_>, Vec<_>) = scored.into_iter().unzip();
    Ok(Value::Record(vec![
        ("models", Value::List(models)),
        ("scores", Array1::from_iter(scores.into_iter().flatten()).into()),
        ("counts", counts.into()),
        ("sources", Value::Counts(sources)),
        ("coverage", coverage.into()),
    ]))
}

/// The lower and upper bound for each row. The other arguments are the result of [`conformal`].
pub fn conformal_bounds(arguments: &mut Arguments, control: &Control) -> Result<Value> {
    let (x, covariates): (_, Option<Array2<f64>>) =
        (arguments.x()?, arguments.optional("covariates")?);
    let (scores, counts): (Array1<f64>, Array1<f64>) =
        (arguments.array("scores")?, arguments.array("counts")?);
    let (models, sources) =
        (arguments.value("models"), arguments.given.counts("sources", &[])?.unwrap_or_default());
    let coverage = arguments.array::<ndarray::Ix0>("coverage")?.into_scalar();
    arguments.finish()?;
    let band = |document: &Value| {
        SavedModel::from_document(document.clone())?
            .predict(x.clone(), covariates.as_ref().map(|array| array.view()))
    };
    let bands: Vec<_> =
        models.items().unwrap_or_default().iter().map(band).collect::<Result<_>>()?;
    let bands = ndarray::stack(Axis(0), &Vec::from_iter(bands.iter().map(|array| array.view())))
        .map_err(|_| Error::Invalid("models must be those that conformal gave".into()))?;
    let calibration =
        Calibration { scores: scores.view(), counts: counts.view(), models: &sources, coverage };
    Ok(calibration.bounds_under(bands.view(), control)?.into())
}

/// Level by level: the intercept, the flat coefficient and the covariates' slopes.
fn coefficients(model: &SavedModel) -> Result<Vec<f64>> {
    let mut all = Vec::new();
    for model in model.models() {
        let AnyModel::Linear(model) = model else {
            return Err(Error::Invalid("a smooth model has no coefficients to resample".into()));
        };
        all.push(model.intercept);
        all.extend(model.uncentred_coef().iter().chain(&model.covariate_coef));
    }
    Ok(all)
}

/// How much each entry of the coefficient's term varies.
fn term_scales(fit: &Value) -> Vec<f64> {
    let scales = Vec::from_iter(fit.field("entry_scale_").numbers().into_iter().flatten());
    let with_constant = || [1.0].iter().chain(&scales);
    let products = with_constant().flat_map(|a| with_constant().map(move |b| a * b));
    if fit.has("centre_") { products.collect() } else { scales.clone() }
}

/// A `model`'s [`coefficients`], and those of fits of the estimator to resampled rows.
pub fn bootstrap(arguments: &mut Arguments, control: &Control) -> Result<Value> {
    let (request, model, rows) = (Request::read(arguments)?, arguments.model()?, arguments.rows()?);
    let resamples = arguments.given.count("n_resamples", &[])?.unwrap_or(200);
    let coverage = arguments.given.number("coverage", &[])?.unwrap_or(COVERAGE);
    let seed = arguments.given.count("random_state", &[])?.unwrap_or(0) as u64;
    arguments.finish()?;
    Spread::check(resamples, coverage)?;
    let estimate = coefficients(&model)?;
    reserve(
        3.0 * resamples as f64 * estimate.len() as f64,
        "the bootstrap",
        "use fewer resamples",
    )?;
    let replicates = control.map(Vec::from_iter(0..resamples), |index| {
        control.check()?;
        let weights = inference::resampled_weights(
            rows.sample_weight.view(),
            rows.groups.as_deref(),
            seed,
            index,
        )?;
        coefficients(&request.fit(&rows.weighted(&weights)?, &rows, arguments, control)?)
    })?;
    let all = Array2::from_shape_vec(
        (resamples + 1, estimate.len()),
        [estimate, replicates.concat()].concat(),
    )
    .map_err(|_| Error::Invalid("the model is not that of this estimator and these data".into()))?;
    let deviations = rows.covariates.as_ref().map(|z| z.std_axis(Axis(0), 0.0)).unwrap_or_default();
    let scales = Array1::from_iter(
        model
            .fits()
            .iter()
            .flat_map(|fit| [1.0].into_iter().chain(term_scales(fit)).chain(deviations.to_vec())),
    );
    let all = inference::without_rounding(all.view(), scales.view(), rows.y.view())?;
    let (estimate, replicates) = all.view().split_at(Axis(0), 1);
    Ok(Value::Record(vec![
        ("estimate", estimate.row(0).to_owned().into()),
        ("replicates", replicates.to_owned().into()),
    ]))
}

/// Summarises any quantities, given their values in a fit and in each of its resamples.
pub fn spread(arguments: &mut Arguments, _: &Control) -> Result<Value> {
    let (estimate, replicates): (Array1<f64>, Array2<f64>) =
        (arguments.array("estimate")?, arguments.array("replicates")?);
    let coverage = arguments.given.number("coverage", &[])?.unwrap_or(COVERAGE);
    arguments.finish()?;
    let spread = Spread::new(estimate.view(), replicates.view(), coverage)?;
    Ok(Value::Record(vec![
        ("standard_error", spread.standard_error.into()),
        ("interval", spread.interval.into()),
        ("selection_frequency", spread.selection_frequency.into()),
    ]))
}
