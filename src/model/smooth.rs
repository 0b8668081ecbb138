//! The fitted smooth model: tables of values at knots, which are read by linear interpolation.

use ndarray::{Array1, Array2, Array3, ArrayD, ArrayRef2, Axis, s};
use serde::{Deserialize, Serialize};

use super::Model;
use super::predict::{ascending_levels, predict_each, sort_levels};
use crate::data::covariates::Covariates;
use crate::data::observations::Observations;
use crate::data::reading::Reading;
use crate::linalg::vector::{flat, flat_mut};
use crate::runtime::error::{Result, ensure, reserve};

/// A term's variable, and for a surface its second one, as positions among the model's variables.
pub type Pair = (usize, Option<usize>);

/// What a curve is a function of.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Variable {
    /// Terms are linear in it between the knots, and constant beyond them.
    Numeric {
        /// Its column of `X`.
        column: usize,
        /// At least two, strictly rising.
        knots: Vec<f64>,
    },
    /// A row is at knot `k` if the `k`-th dummy is its first that is not zero, and else at knot 0.
    Factor {
        /// Its dummies among the columns of `X`.
        columns: Vec<usize>,
    },
}

impl Variable {
    /// The length of its axis in a term's table.
    pub fn knot_count(&self) -> usize {
        match self {
            Self::Numeric { knots, .. } => knots.len(),
            Self::Factor { columns } => columns.len() + 1,
        }
    }

    /// The columns of `X` that it reads.
    pub fn columns(&self) -> &[usize] {
        match self {
            Self::Numeric { column, .. } => std::slice::from_ref(column),
            Self::Factor { columns } => columns,
        }
    }

    /// Where a row lies: 2.25 is a quarter of the way from knot 2 to knot 3.
    #[inline]
    pub(crate) fn position(&self, entry: impl Fn(usize) -> f64) -> f64 {
        match self {
            Self::Numeric { column, knots } => {
                let value = entry(*column);
                let knot = knots[1..knots.len() - 1].partition_point(|&knot| knot <= value);
                knot as f64
                    + ((value - knots[knot]) / (knots[knot + 1] - knots[knot])).clamp(0.0, 1.0)
            }
            Self::Factor { columns } => columns
                .iter()
                .position(|&column| entry(column) != 0.0)
                .map_or(0.0, |k| k as f64 + 1.0),
        }
    }
}

/// The knot that begins the interval around a position, and the share of the one that ends it.
#[inline(always)]
pub(crate) fn hats(position: f64, knots: usize) -> (usize, f64) {
    let knot = (position as i32).min(knots as i32 - 2);
    (knot as usize, position - f64::from(knot))
}

/// Adds to each of `totals` the value of a curve's or a surface's table at that row's positions.
pub(crate) fn add_interpolated(
    table: &ArrayRef2<f64>,
    down: &[f64],
    across: Option<&[f64]>,
    totals: &mut [f64],
) {
    let ((height, width), table) = (table.dim(), table.as_standard_layout());
    let (cells, rows) = (flat(&table), totals.iter_mut().zip(down));
    let between = |cell: usize, share: f64| {
        let ends = &cells[cell..cell + 2];
        ends[0] + share * (ends[1] - ends[0])
    };
    match across {
        None => rows.for_each(|(total, &position)| {
            let (knot, share) = hats(position, height);
            *total += between(knot, share);
        }),
        Some(across) => rows.zip(across).for_each(|((total, &down), &across)| {
            let ((i, lower), (j, share)) = (hats(down, height), hats(across, width));
            let (above, below) =
                (between(i * width + j, share), between((i + 1) * width + j, share));
            *total += above + lower * (below - above);
        }),
    }
}

/// A curve, or a surface. It has mean zero over the training rows.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Effect {
    /// Its one or two variables.
    pub pair: Pair,
    /// A row for each knot of the first variable, and a column for each of the second. A curve has
    /// one column.
    pub values: Array2<f64>,
}

/// Predicts `intercept + Σ effects + covariate_coef · z` at one level.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SmoothModel {
    /// The number of columns of `X`.
    pub columns: usize,
    /// What the effects are functions of.
    pub variables: Vec<Variable>,
    /// The curves, then the surfaces. The levels of one fit list the same pairs.
    pub effects: Vec<Effect>,
    /// The constant.
    pub intercept: f64,
    /// One for each covariate.
    pub covariate_coef: Array1<f64>,
}

impl SmoothModel {
    /// The intercept and the covariates alone.
    pub(crate) fn linear(&self) -> Model {
        let (coef, covariate_coef) =
            (ArrayD::zeros(vec![self.columns]), self.covariate_coef.clone());
        Model { coef, intercept: self.intercept, covariate_coef, centre: None }
    }

    /// Refuses parts that do not fit together, as those of an edited file might not.
    pub fn check(&self) -> Result<()> {
        for variable in &self.variables {
            let rising = match variable {
                Variable::Numeric { knots, .. } => knots.is_sorted_by(|a, b| a < b),
                Variable::Factor { .. } => true,
            };
            let inside = variable.columns().iter().all(|&column| column < self.columns);
            ensure!(
                rising && inside && variable.knot_count() >= 2,
                "a variable of a smooth model needs two or more rising knots, and columns of X"
            );
        }
        let knots = |variable: usize| self.variables.get(variable).map(Variable::knot_count);
        for Effect { pair: (first, second), values } in &self.effects {
            ensure!(
                knots(*first).zip(second.map_or(Some(1), knots)) == Some(values.dim()),
                "an effect of a smooth model does not have one value for each knot of its variables"
            );
        }
        Ok(())
    }

    /// This model's effect of the same variables as each of `other`'s, read at `other`'s knots. It is
    /// zero where this model has no such effect.
    pub fn at_knots_of(&self, other: &Self) -> Vec<Array2<f64>> {
        let tabulate = |effect: &Effect| {
            let mut table = Array2::zeros(effect.values.dim());
            let Some(own) = self.matching(other, effect.pair).map(|term| &self.effects[term])
            else {
                return table;
            };
            let positions = |own: usize, other: &Variable| match other {
                Variable::Numeric { knots, .. } => {
                    Vec::from_iter(knots.iter().map(|&knot| self.variables[own].position(|_| knot)))
                }
                Variable::Factor { .. } => {
                    (0..other.knot_count()).map(|knot| knot as f64).collect()
                }
            };
            let across = own
                .pair
                .1
                .zip(effect.pair.1)
                .map(|(own, second)| positions(own, &other.variables[second]));
            let down = positions(own.pair.0, &other.variables[effect.pair.0]);
            for (mut row, down) in table.rows_mut().into_iter().zip(down) {
                add_interpolated(
                    &own.values,
                    &vec![down; row.len()],
                    across.as_deref(),
                    flat_mut(&mut row),
                );
            }
            table
        };
        other.effects.iter().map(tabulate).collect()
    }

    /// The position of the effect that reads the same columns as this pair of `other`'s variables.
    pub fn matching(&self, other: &Self, (first, second): Pair) -> Option<usize> {
        let same = |own: usize, theirs: usize| {
            self.variables[own].columns() == other.variables[theirs].columns()
        };
        self.effects.iter().position(|&Effect { pair, .. }| {
            same(pair.0, first)
                && pair.1.zip(second).map_or(pair.1 == second, |(own, theirs)| same(own, theirs))
        })
    }

    /// One prediction for each row.
    pub fn predict<'a, 'z>(
        &self,
        x: impl Into<Observations<'a>>,
        covariates: impl Into<Covariates<'z>>,
    ) -> Result<Array1<f64>> {
        Ok(predict_levels(std::slice::from_ref(self), &[0.5], x, covariates)?.remove_axis(Axis(1)))
    }
}

/// The intercepts and the covariates' part, with one column for each model, once all is checked.
fn offsets(
    models: &[SmoothModel],
    x: &Observations,
    covariates: Covariates,
) -> Result<Array2<f64>> {
    models.iter().try_for_each(SmoothModel::check)?;
    predict_each(&Vec::from_iter(models.iter().map(SmoothModel::linear)), x, covariates)
}

/// Gives `work` the position of each model and effect, the first row of a chunk of `x`, and the
/// effect's values in that chunk.
fn for_each_effect(
    models: &[SmoothModel],
    x: &Observations,
    mut work: impl FnMut([usize; 2], usize, &Array1<f64>),
) -> Result<()> {
    x.for_each_chunk(&Vec::from_iter(0..x.shape()[0]), Reading::AS_STORED, |start, chunk| {
        let (mut values, mut positions) = (Array1::zeros(chunk.nrows()), Vec::new());
        for (level, model) in models.iter().enumerate() {
            if level == 0 || model.variables != models[level - 1].variables {
                positions = vec![Vec::new(); model.variables.len()];
            }
            for (term, &Effect { pair: (first, second), values: ref table }) in
                model.effects.iter().enumerate()
            {
                for variable in [first].into_iter().chain(second) {
                    if positions[variable].is_empty() {
                        let locate =
                            |row: &[f64]| model.variables[variable].position(|column| row[column]);
                        positions[variable] =
                            flat(&chunk).chunks(chunk.ncols()).map(locate).collect();
                    }
                }
                values.fill(0.0);
                let across = second.map(|second| positions[second].as_slice());
                add_interpolated(table, &positions[first], across, flat_mut(&mut values));
                work([level, term], start, &values);
            }
        }
        Ok(())
    })
}

/// One column for each model, sorted as by [`predict_levels`](crate::predict_levels).
pub fn predict_levels<'a, 'z>(
    models: &[SmoothModel],
    levels: &[f64],
    x: impl Into<Observations<'a>>,
    covariates: impl Into<Covariates<'z>>,
) -> Result<Array2<f64>> {
    let (x, ascending) = (x.into(), ascending_levels(models.len(), levels)?);
    let mut totals = offsets(models, &x, covariates.into())?;
    for_each_effect(models, &x, |[level, _], start, values| {
        totals.slice_mut(s![start..start + values.len(), level]).scaled_add(1.0, values);
    })?;
    Ok(sort_levels(totals, &ascending))
}

/// The predictions of [`predict_levels`] in parts, by row, level and term. The first term is the
/// intercept, the second is the covariates', and the effects follow.
///
/// Where sorting gives a level the prediction of another model, it gets that model's parts.
pub fn split_predictions<'a, 'z>(
    models: &[SmoothModel],
    levels: &[f64],
    x: impl Into<Observations<'a>>,
    covariates: impl Into<Covariates<'z>>,
) -> Result<Array3<f64>> {
    let (x, ascending) = (x.into(), ascending_levels(models.len(), levels)?);
    let offsets = offsets(models, &x, covariates.into())?;
    let terms = 2 + models.iter().map(|model| model.effects.len()).max().unwrap_or(0);
    reserve(
        offsets.len() as f64 * terms as f64,
        "the table of terms",
        "pass fewer rows at a time",
    )?;
    let mut parts = Array3::zeros((offsets.nrows(), models.len(), terms));
    let intercepts = Array1::from_iter(models.iter().map(|model| model.intercept));
    parts.slice_mut(s![.., .., 0]).assign(&intercepts);
    parts.slice_mut(s![.., .., 1]).assign(&(offsets - intercepts));
    for_each_effect(models, &x, |[level, term], start, values| {
        parts.slice_mut(s![start..start + values.len(), level, 2 + term]).assign(values);
    })?;
    for mut row in parts.outer_iter_mut() {
        let (unsorted, totals, mut order) =
            (row.to_owned(), row.sum_axis(Axis(1)), ascending.clone());
        order.sort_by(|&a, &b| totals[a].total_cmp(&totals[b]));
        ascending
            .iter()
            .zip(order)
            .for_each(|(&to, from)| row.row_mut(to).assign(&unsorted.row(from)));
    }
    Ok(parts)
}
