//! Tests of coefficients, terms and entries. Results name terms by position, counting from zero.

use ndarray::{Array1, Array2};

use super::arguments::Arguments;
use crate::api::{Parameters, SavedModel, Value};
use crate::inference::{self, AssociationOptions, Effect, Linear, TermTest, Terms};
use crate::model::Model;
use crate::model::any::AnyModel;
use crate::objective::loss::Loss;
use crate::runtime::control::Control;
use crate::runtime::error::{Error, Result, ensure};

fn parameters(model: &SavedModel) -> Parameters {
    model.document().field("parameters").clone().into()
}

fn vector(fit: &Value, name: &str) -> Array1<f64> {
    fit.field(name).numbers().into_iter().flatten().collect()
}

/// A table for each level, each with a row for each term.
fn tables<const COLUMNS: usize>(levels: impl IntoIterator<Item = Vec<[f64; COLUMNS]>>) -> Value {
    Value::List(levels.into_iter().map(|rows| Array2::from(rows).into()).collect())
}

/// What `work` finds for an unpenalised linear model, and the positions of the coefficients that it
/// reports among the intercept, the slopes and the covariates' slopes. `names` serve in messages.
fn on_linear(
    arguments: &mut Arguments,
    control: &Control,
    work: impl FnOnce(&Linear, &[Model], &[Loss]) -> Result<Value>,
) -> Result<Value> {
    let (saved, rows, names) = (arguments.model()?, arguments.rows()?, arguments.value("names"));
    arguments.finish()?;
    let is_plain = saved.document().field("estimator").word() == Some("LinearQuantileRegressor");
    ensure!(
        is_plain && saved.fits().iter().all(|fit| vector(fit, "alpha_l1_").sum() == 0.0),
        "only a linear fit with no penalty has such errors; use term_tests or the bootstrap"
    );
    let models = saved.linear_models();
    let (data, fit_intercept) = (rows.data()?, parameters(&saved).flag("fit_intercept", true)?);
    let name = |k: usize| {
        names
            .items()
            .and_then(|names| names.get(k)?.word())
            .map_or(format!("coefficient {k}"), String::from)
    };
    let unknowns = usize::from(fit_intercept)
        + data.entries()
        + rows.covariates.as_ref().map_or(0, Array2::ncols);
    let names = Vec::from_iter((0..unknowns).map(name));
    let linear = Linear::new(&data, fit_intercept, rows.groups.as_deref(), &names, control)?;
    let found = work(&linear, &models, saved.losses())?;
    Ok(Value::Record(vec![
        ("terms", Value::Counts(linear.reported().to_vec())),
        ("results", found),
    ]))
}

/// Each coefficient's estimate, error, interval and p-value.
pub fn coefficient_table(arguments: &mut Arguments, control: &Control) -> Result<Value> {
    let iid = arguments.given.flag("iid", false)?;
    let row =
        |(Effect { estimate, interval: [low, high], p }, error)| [estimate, error, low, high, p];
    on_linear(arguments, control, |linear, models, losses| {
        let rows = |(model, &loss)| {
            Ok(linear.coefficients(model, loss, iid)?.into_iter().map(row).collect())
        };
        models.iter().zip(losses).map(rows).collect::<Result<Vec<_>>>().map(tables)
    })
}

pub fn covariance(arguments: &mut Arguments, control: &Control) -> Result<Value> {
    on_linear(arguments, control, |linear, models, losses| {
        let matrix = |(model, &loss)| Ok(linear.covariance(model, loss)?.into());
        models.iter().zip(losses).map(matrix).collect::<Result<_>>().map(Value::List)
    })
}

/// The p-value of each slope, and then that of them all.
pub fn compare_levels(arguments: &mut Arguments, control: &Control) -> Result<Value> {
    let method = arguments.value("method").word().unwrap_or("rank").parse()?;
    on_linear(arguments, control, |linear, models, losses| {
        let tests = linear.compare_levels(models, losses, method)?;
        Ok(Array1::from_iter(tests.each.into_iter().chain([tests.joint])).into())
    })
}

/// The columns of `X` in each term, and each term's estimate, interval, p-value and q-value.
pub fn term_tests(arguments: &mut Arguments, control: &Control) -> Result<Value> {
    let (saved, rows) = (arguments.model()?, arguments.rows()?);
    arguments.finish()?;
    let (data, fit, mut given) = (rows.data()?, &saved.fits()[0], parameters(&saved));
    ensure!(data.shape().len() == 1, "term_tests needs a table; for arrays, use association_test");
    let (terms, columns) = match &saved.models()[0] {
        AnyModel::Smooth(_) => {
            crate::smooth::tested_terms(&data, &crate::api::smooth::settings(&mut given)?, control)?
        }
        AnyModel::Linear(Model { centre, .. }) => {
            // Variables count from one here, and zero is the constant.
            let size = data.entries();
            let firsts = 0..=if centre.is_some() { size } else { 0 };
            let pairs = Vec::from_iter(firsts.flat_map(|j| (j.max(1)..=size).map(move |k| [j, k])));
            let centres = centre.clone().unwrap_or_else(|| Array1::zeros(size));
            let scales = vector(fit, "entry_scale_");
            let (terms, kept) =
                Terms::products(&data, centres.view(), scales.view(), &pairs, control)?;
            let columns =
                |position: usize| pairs[position].iter().filter_map(|k| k.checked_sub(1)).collect();
            (terms, kept.into_iter().map(columns).collect())
        }
    };
    let has_constant = given.flag("fit_intercept", true)? || fit.has("centre_");
    let tests = inference::term_tests(
        &data,
        &terms,
        saved.losses(),
        has_constant,
        rows.groups.as_deref(),
        control,
    )?;
    let row = |TermTest { effect: Effect { estimate, interval: [low, high], p }, q }| {
        [estimate, low, high, p, q]
    };
    Ok(Value::Record(vec![
        ("terms", Value::List(columns.into_iter().map(Value::Counts).collect())),
        ("results", tables(tests.into_iter().map(|level| level.into_iter().map(row).collect()))),
    ]))
}

pub fn association_test(arguments: &mut Arguments, control: &Control) -> Result<Value> {
    let (rows, given, defaults) =
        (arguments.rows()?, &mut arguments.given, AssociationOptions::default());
    let networks = given.counts("networks", &[])?;
    let options = AssociationOptions {
        groups: rows.groups.as_deref(),
        networks: networks.as_deref(),
        resamples: given.count("n_resamples", &[])?.unwrap_or(defaults.resamples),
        seed: given.count("random_state", &[])?.map_or(defaults.seed, |seed| seed as u64),
    };
    let levels = given.losses()?.into_iter().map(|loss| loss.quantile());
    let levels: Option<Vec<f64>> = levels.collect();
    let levels = levels.ok_or(Error::Invalid("association_test is a test of quantiles".into()))?;
    arguments.finish()?;
    let found = inference::association_test(&rows.data()?, &levels, options, control)?;
    let row = |test: inference::NetworkTest| {
        let [first, second, entries] =
            [test.networks[0], test.networks[1], test.entries].map(|k| k as f64);
        [test.level, first, second, entries, test.mean_z, test.p, test.q, test.familywise_p]
    };
    Ok(Value::Record(vec![
        ("p_value", found.p_value.into()),
        ("z", found.z.into()),
        ("p_values", found.p_values.into()),
        ("q_values", found.q_values.into()),
        ("familywise_p_values", found.familywise_p_values.into()),
        ("tested", Value::Counts(found.tested)),
        ("networks", Array2::from(Vec::from_iter(found.networks.into_iter().map(row))).into()),
    ]))
}
