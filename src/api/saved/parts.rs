//! The parts of a model's document that prediction and the tables rest on, read and checked.

use ndarray::{Array, Array1, Array2, Dimension, IxDyn};

use crate::api::Value;
use crate::model::Model;
use crate::model::any::AnyModel;
use crate::model::smooth::{Effect, SmoothModel, Variable};
use crate::runtime::error::{Error, Result, ensure};

/// The most columns of a smooth model. Unlike a coefficient, they take no room in its file.
const MOST_COLUMNS: usize = 1 << 24;

/// What `read` makes of a field, or an error that says what the field should be.
pub fn required<'a, T>(
    object: &'a Value,
    name: &str,
    expected: &str,
    read: impl FnOnce(&'a Value) -> Option<T>,
) -> Result<T> {
    read(object.field(name)).ok_or_else(|| Error::Invalid(format!("{name} must be {expected}")))
}

fn finite<D: Dimension>(value: &Value) -> Option<Array<f64, D>> {
    let array = value.numbers().filter(|array| array.iter().all(|entry| entry.is_finite()));
    array?.into_dimensionality().ok()
}

fn shaped<D: Dimension>(fit: &Value, name: &str, shape: &[usize]) -> Result<Array<f64, D>> {
    let expected = format!("finite numbers of shape {shape:?}");
    required(fit, name, &expected, |value| finite(value).filter(|array| array.shape() == shape))
}

/// The model that one level's attributes describe, for observations of this shape.
pub fn model(fit: &Value, shape: &[usize]) -> Result<AnyModel> {
    // Python makes these the attributes of an object, so they must not name anything else of it.
    for (name, _) in fit.fields() {
        let plain = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
        ensure!(plain && name.ends_with('_') && !name.starts_with('_'), "{name:?} is no attribute");
    }
    let intercept = shaped::<IxDyn>(fit, "intercept_", &[])?[[]];
    let covariate_coef = required(fit, "covariate_coef_", "finite numbers", finite)?;
    if fit.has("variables_") {
        return smooth(fit, shape, intercept, covariate_coef).map(AnyModel::Smooth);
    }
    shaped::<IxDyn>(fit, "entry_scale_", shape)?;
    let (coef, centre) = if fit.has("centre_") {
        let centre: Array1<f64> = shaped(fit, "centre_", shape)?;
        shaped::<IxDyn>(fit, "coef_", &[centre.len() + 1; 2])?;
        (shaped(fit, "centred_coef_", &[centre.len() + 1; 2])?, Some(centre))
    } else {
        (shaped(fit, "coef_", shape)?, None)
    };
    Ok(AnyModel::Linear(Model { coef, intercept, covariate_coef, centre }))
}

fn smooth(
    fit: &Value,
    shape: &[usize],
    intercept: f64,
    covariate_coef: Array1<f64>,
) -> Result<SmoothModel> {
    let &[columns @ ..=MOST_COLUMNS] = shape else {
        return Err(Error::Invalid(format!("a smooth model cannot have the shape {shape:?}")));
    };
    let variable = |value: &Value| match (value.field("columns").counts()?, value.field("knots")) {
        (columns, Value::Nothing) => Some(Variable::Factor { columns }),
        (columns, knots) => {
            let knots: Array1<f64> = finite(knots)?;
            (columns.len() == 1)
                .then(|| Variable::Numeric { column: columns[0], knots: knots.to_vec() })
        }
    };
    let variables = required(fit, "variables_", "a list of columns with their knots", |list| {
        list.items()?.iter().map(variable).collect()
    })?;
    let effect = |(pair, table): (&Value, &Value)| match pair.counts()?[..] {
        [first] => {
            let curve: Array1<f64> = finite(table)?;
            Some(Effect { pair: (first, None), values: curve.insert_axis(ndarray::Axis(1)) })
        }
        [first, second] => {
            finite(table).map(|values: Array2<f64>| Effect { pair: (first, Some(second)), values })
        }
        _ => None,
    };
    let pairs = required(fit, "term_variables_", "a list", Value::items)?;
    let effects = required(fit, "term_values_", "a table for each of term_variables_", |list| {
        let tables = list.items().filter(|tables| tables.len() == pairs.len())?;
        pairs.iter().zip(tables).map(effect).collect()
    })?;
    let model = SmoothModel { columns, variables, effects, intercept, covariate_coef };
    model.check().map(|()| model)
}

fn words(list: &Value) -> Option<Vec<&str>> {
    list.items()?.iter().map(Value::word).collect()
}

/// The names that a table's column has once it is encoded as numbers.
fn encoded_names(column: &Value) -> Option<Vec<String>> {
    let name = column.field("name").word()?;
    match (column.field("kind").word()?, column.field("baseline")) {
        ("number" | "date" | "duration", _) => Some(vec![name.into()]),
        ("category", &Value::Flag(baseline)) => {
            let labels = words(column.field("categories")).filter(|labels| !labels.is_empty())?;
            Some(
                labels[usize::from(baseline)..]
                    .iter()
                    .map(|label| format!("{name}[{label}]"))
                    .collect(),
            )
        }
        _ => None,
    }
}

/// The names of the encoded columns of `X` or of the covariates, if the document has any.
pub fn column_names(document: &Value, part: &str) -> Result<Option<Vec<String>>> {
    let names = |columns: &Value| {
        Some(columns.items()?.iter().map(encoded_names).collect::<Option<Vec<_>>>()?.concat())
    };
    let columns = document.field("columns");
    ensure!(columns.is_object() || !document.has("columns"), "columns must be an object");
    columns.has(part).then(|| required(columns, part, "a list of columns", names)).transpose()
}

/// Refuses names and labels that do not fit observations of this shape, with this many covariates.
pub fn check_labels(document: &Value, shape: &[usize], covariates: usize) -> Result<()> {
    let entries: usize = shape.iter().product();
    let width = |part| Ok::<_, Error>(column_names(document, part)?.map(|names| names.len()));
    // A flat table may hold a tensor, and then the first of the covariates.
    let fits = match (width("X")?, width("covariates")?) {
        (Some(own), Some(others)) => own >= entries && own + others == entries + covariates,
        (Some(own), None) => (entries..=entries + covariates).contains(&own),
        (None, others) => others.unwrap_or(0) <= covariates,
    };
    ensure!(fits, "the columns do not match the coefficients");
    let labelled = |(mode, &size): (&Value, &usize)| {
        let labels = words(mode.field("labels")).map(|labels| labels.len());
        mode.field("name").word().is_some() && (!mode.has("labels") || labels == Some(size))
    };
    let modes = document.field("modes").items();
    let fit = modes
        .is_some_and(|modes| modes.len() == shape.len() && modes.iter().zip(shape).all(labelled));
    ensure!(fit || !document.has("modes"), "the modes do not match the shape {shape:?}");
    Ok(())
}
