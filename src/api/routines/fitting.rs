//! Fits, paths and predictions.

use std::collections::BTreeSet;

use ndarray::{Array1, Array2};

use super::arguments::{Arguments, Rows};
use crate::api::{Estimator, Fitted, Parameters, SavedModel, Value};
use crate::data::Data;
use crate::model::score::d2_score;
use crate::runtime::control::Control;
use crate::runtime::error::{Error, Result, ensure};
use crate::selection::split::{DEFAULT_FOLDS, Split};

/// An estimator as the caller named it.
#[derive(Clone)]
pub struct Request {
    name: String,
    /// With `cv`, which the estimator itself does not read.
    parameters: Parameters,
}

/// A number of folds that keep any groups whole.
pub fn folds(count: usize, rows: &Rows) -> Result<Vec<Split>> {
    match &rows.groups {
        Some(groups) => Split::grouped(groups, count),
        None => Split::interleaved(rows.y.len(), count),
    }
}

/// Splits that are given as objects with `train` and `test`.
pub fn given_splits(splits: &[Value]) -> Result<Vec<Split>> {
    let split = |given: &Value| {
        Some(Split { train: given.field("train").counts()?, test: given.field("test").counts()? })
    };
    let refusal = || Error::Invalid("each split of cv must give the rows train and test".into());
    splits.iter().map(|given| split(given).ok_or_else(refusal)).collect()
}

impl Request {
    pub fn read(arguments: &mut Arguments) -> Result<Self> {
        Ok(Self {
            name: arguments.word("estimator")?,
            parameters: arguments.value("parameters").into(),
        })
    }

    pub fn with(mut self, name: &str, value: Value) -> Self {
        self.parameters.0.insert(name.into(), value);
        self
    }

    fn estimator(&self) -> Result<Estimator> {
        let mut own = self.parameters.clone();
        own.0.remove("cv");
        Estimator::new(&self.name, &mut own)
    }

    fn splits(&self, estimator: &Estimator, rows: &Rows) -> Result<Vec<Split>> {
        match self.parameters.0.get("cv") {
            _ if !estimator.needs_splits() => Ok(Vec::new()),
            Some(Value::List(splits)) => given_splits(splits),
            _ => match (self.parameters.clone().count("cv", &[])?, &rows.groups) {
                (None | Some(DEFAULT_FOLDS), None) => Ok(Vec::new()),
                // By default, a study with three sites has three folds.
                (None | Some(DEFAULT_FOLDS), Some(groups)) => {
                    folds(BTreeSet::from_iter(groups).len().clamp(2, DEFAULT_FOLDS), rows)
                }
                (Some(count), _) => folds(count, rows),
            },
        }
    }

    /// Given splits say nothing about other data, so the model does not keep them.
    fn saved(&self, fits: Vec<Fitted>) -> Result<SavedModel> {
        let mut kept = self.parameters.clone();
        kept.0.retain(|name, value| name != "cv" || value.items().is_none());
        SavedModel::new(&self.name, &kept, fits)
    }

    /// Fits `data`, which are some or all of `rows`.
    pub fn fit(
        &self,
        data: &Data,
        rows: &Rows,
        arguments: &Arguments,
        control: &Control,
    ) -> Result<SavedModel> {
        let estimator = self.estimator()?;
        self.saved(run(&estimator, data, &self.splits(&estimator, rows)?, arguments, control)?)
    }
}

fn run(
    estimator: &Estimator,
    data: &Data,
    splits: &[Split],
    arguments: &Arguments,
    control: &Control,
) -> Result<Vec<Fitted>> {
    let fits = estimator.fit(data, splits, control)?;
    fits.iter().flat_map(|fit| &fit.warnings).for_each(|warning| arguments.warn(warning));
    Ok(fits)
}

pub fn fit(arguments: &mut Arguments, control: &Control) -> Result<Value> {
    let (request, rows) = (Request::read(arguments)?, arguments.rows()?);
    arguments.finish()?;
    Ok(request.fit(&rows.data()?, &rows, arguments, control)?.into_document())
}

/// One model for each of `steps`, which are objects of penalties.
pub fn path(arguments: &mut Arguments, control: &Control) -> Result<Value> {
    let (request, rows, steps) =
        (Request::read(arguments)?, arguments.rows()?, arguments.value("steps"));
    arguments.finish()?;
    let at_step = |step: &Value| {
        step.fields().try_fold(request.clone(), |request, (name, value)| {
            ensure!(name.starts_with("alpha_"), "a path runs over penalties, and not over {name}");
            Ok(request.with(name, value.clone()))
        })
    };
    let steps: Vec<_> =
        steps.items().unwrap_or_default().iter().map(at_step).collect::<Result<_>>()?;
    let estimator = Estimator::path(steps.iter().map(Request::estimator).collect::<Result<_>>()?)?;
    let splits = request.splits(&estimator, &rows)?;
    let fits = run(&estimator, &rows.data()?, &splits, arguments, control)?;
    // The fits come level by level.
    let saved = |(index, step): (usize, &Request)| {
        Ok(step
            .saved(fits.iter().skip(index).step_by(steps.len()).cloned().collect())?
            .into_document())
    };
    steps.iter().enumerate().map(saved).collect::<Result<_>>().map(Value::List)
}

pub fn predict(arguments: &mut Arguments, _: &Control) -> Result<Value> {
    let (model, covariates): (_, Option<Array2<f64>>) =
        (arguments.model()?, arguments.optional("covariates")?);
    arguments.finish()?;
    Ok(model.predict(arguments.x()?, covariates.as_ref().map(|array| array.view()))?.into())
}

/// D² at each level.
pub fn score(arguments: &mut Arguments, _: &Control) -> Result<Value> {
    let (model, Rows { x, y, sample_weight, covariates, .. }) =
        (arguments.model()?, arguments.rows()?);
    arguments.finish()?;
    let predictions = model.predict(x, covariates.as_ref().map(|array| array.view()))?;
    let levels = model.losses().iter().zip(predictions.columns());
    let scores =
        levels.map(|(&loss, column)| d2_score(loss, y.view(), column, Some(sample_weight.view())));
    Ok(scores.collect::<Result<Array1<f64>>>()?.into())
}
