//! The smooth model's parameters and attributes.

use std::collections::BTreeMap;

use ndarray::{Array1, Array2, Axis};

use super::Fitted;
use super::parameters::Parameters;
use super::value::Value;
use crate::model::any::AnyModel;
use crate::runtime::error::Result;
use crate::smooth::{Fit, Pair, Settings, Variable};

pub fn settings(parameters: &mut Parameters) -> Result<Settings> {
    // One label for each column. Columns that share theirs are the dummies of one factor.
    let mut columns: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    for (column, label) in parameters.counts("factors", &[])?.into_iter().flatten().enumerate() {
        columns.entry(label).or_default().push(column);
    }
    let defaults = Settings::default();
    Ok(Settings {
        interactions: parameters.flag("interactions", defaults.interactions)?,
        varying_shape: parameters.flag("varying_shape", defaults.varying_shape)?,
        monotone: parameters.numbers("monotone", &[])?.unwrap_or_default(),
        factors: columns.into_values().filter(|dummies| dummies.len() > 1).collect(),
    })
}

fn variable(variable: &Variable) -> Value {
    let knots = match variable {
        Variable::Numeric { knots, .. } => Some(Array1::from(knots.clone())),
        Variable::Factor { .. } => None,
    };
    Value::Record(vec![
        ("columns", Value::Counts(variable.columns().to_vec())),
        ("knots", knots.into()),
    ])
}

/// A curve's table loses its second axis.
fn table((pair, table): (Pair, Array2<f64>)) -> Value {
    if pair.1.is_some() { table.into() } else { table.remove_axis(Axis(1)).into() }
}

pub fn fitted(Fit { model, sizes, masses, shift, fold_losses, warnings }: Fit) -> Fitted {
    let pairs = model.effects.iter().map(|effect| effect.pair);
    let indices =
        |(first, second): Pair| Value::Counts([first].into_iter().chain(second).collect());
    let values = model.effects.iter().map(|effect| effect.values.clone());
    let attributes = vec![
        ("intercept_", model.intercept.into()),
        ("covariate_coef_", model.covariate_coef.clone().into()),
        ("variables_", Value::List(model.variables.iter().map(variable).collect())),
        ("term_variables_", Value::List(pairs.clone().map(indices).collect())),
        ("term_values_", Value::List(pairs.clone().zip(values).map(table).collect())),
        ("term_masses_", Value::List(pairs.zip(masses).map(table).collect())),
        ("term_sizes_", sizes.into()),
        ("cv_loss_", fold_losses.into()),
        ("shift_", shift.into()),
    ];
    Fitted { model: AnyModel::Smooth(model), warnings, attributes }
}
