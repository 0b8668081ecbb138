//! The training rows on the grid of knots. Passes over them cost the same however many basis
//! functions a term has, since a row touches only the two or four knots around it.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayRef1, ArrayRef2};

use super::axis::{Axis, Basis};
use crate::data::Data;
use crate::linalg::vector::{flat, flat_mut};
use crate::model::smooth::{Pair, Variable, add_interpolated, hats};
use crate::runtime::control::Control;
use crate::runtime::error::{Result, ensure};

/// Some of the rows, as runs of consecutive ones.
pub type Runs = [Range<usize>];

pub struct Grid {
    /// One for each variable that varies.
    pub axes: Vec<Axis>,
    constant: Basis,
    pub rows: usize,
}

impl Grid {
    /// Each of `factors` lists the dummies of one categorical variable.
    pub fn new(data: &Data, factors: &[Vec<usize>], control: &Control) -> Result<Self> {
        let variables = variables(data.entries(), factors)?;
        let mut columns = Vec::from_iter(variables.iter().map(|_| Vec::with_capacity(data.len())));
        data.for_each_chunk(|_, chunk| {
            for (variable, values) in variables.iter().zip(&mut columns) {
                values.extend(flat(&chunk).chunks(chunk.ncols()).map(|row| match variable {
                    Variable::Numeric { column, .. } => row[*column],
                    Variable::Factor { .. } => variable.position(|column| row[column]),
                }));
            }
            control.check()
        })?;
        let weights = data.weights();
        let axis = |(variable, values): (Variable, Vec<f64>)| {
            control.check()?;
            match variable {
                Variable::Numeric { column, .. } => Axis::numeric(column, values, &weights),
                _ if values.iter().all(|&value| value == values[0]) => Ok(None),
                _ => Axis::factor(variable, values, &weights).map(Some),
            }
        };
        let axes = control.map(variables.into_iter().zip(columns).collect(), axis)?;
        let axes = axes.into_iter().flatten().collect();
        Ok(Self { axes, constant: Basis::constant(), rows: data.len() })
    }

    /// Every row, as one run.
    pub fn all(&self) -> [Range<usize>; 1] {
        std::array::from_fn(|_| 0..self.rows)
    }

    pub fn curves(&self) -> Vec<Pair> {
        (0..self.axes.len()).map(|first| (first, None)).collect()
    }

    pub fn bases(&self, (first, second): Pair) -> [&Basis; 2] {
        [&self.axes[first].basis, second.map_or(&self.constant, |second| &self.axes[second].basis)]
    }

    /// The shape of a term's table of values.
    pub fn shape(&self, pair: Pair) -> [usize; 2] {
        self.bases(pair).map(|basis| basis.functions.ncols())
    }

    /// Adds to `totals` the value of a term's table at each of these rows.
    pub fn gather(
        &self,
        (first, second): Pair,
        table: &ArrayRef2<f64>,
        runs: &Runs,
        totals: &mut Array1<f64>,
    ) {
        for run in runs {
            let positions = |axis: usize| &self.axes[axis].positions[run.clone()];
            add_interpolated(
                table,
                positions(first),
                second.map(positions),
                &mut flat_mut(totals)[run.clone()],
            );
        }
    }

    /// The adjoint of [`Self::gather`]: shares out each row's value among the knots around it.
    pub fn scatter(&self, pair: Pair, values: &ArrayRef1<f64>, runs: &Runs) -> Array2<f64> {
        let [height, width] = self.shape(pair);
        let mut table = Array2::zeros((height, width));
        let cells = flat_mut(&mut table);
        let mut split = |cell: usize, share: f64, value: f64| {
            let ends = &mut cells[cell..cell + 2];
            ends[0] += value - share * value;
            ends[1] += share * value;
        };
        for run in runs {
            let positions = |axis: usize| &self.axes[axis].positions[run.clone()];
            let rows = positions(pair.0).iter().zip(&flat(values)[run.clone()]);
            let Some(second) = pair.1 else {
                for (&position, &value) in rows {
                    let (knot, share) = hats(position, height);
                    split(knot, share, value);
                }
                continue;
            };
            for ((&down, &value), &across) in rows.zip(positions(second)) {
                let ((i, lower), (j, share)) = (hats(down, height), hats(across, width));
                split(i * width + j, share, value - lower * value);
                split((i + 1) * width + j, share, lower * value);
            }
        }
        table
    }

    /// Gives `work` each row's item, after the position of its nearest cell in the term's table.
    pub fn for_each_cell<T>(
        &self,
        pair: Pair,
        items: impl IntoIterator<Item = T>,
        mut work: impl FnMut(usize, T),
    ) {
        let (width, rows) = (self.shape(pair)[1], self.axes[pair.0].nearest.iter().zip(items));
        match pair.1 {
            None => rows.for_each(|(&i, item)| work(i.into(), item)),
            Some(second) => rows.zip(&self.axes[second].nearest).for_each(|((&i, item), &j)| {
                work(usize::from(i) * width + usize::from(j), item);
            }),
        }
    }

    /// The first `count` basis functions of a variable, with one column for each of `rows`.
    pub fn evaluate(&self, axis: usize, count: usize, rows: &[usize]) -> Array2<f64> {
        let Axis { positions, basis, mass, .. } = &self.axes[axis];
        let cells = Vec::from_iter(rows.iter().map(|&row| hats(positions[row], mass.len())));
        let mut values = Vec::with_capacity(count * rows.len());
        for at in flat(&basis.functions).chunks(mass.len()).take(count) {
            values.extend(
                cells.iter().map(|&(knot, share)| at[knot] + share * (at[knot + 1] - at[knot])),
            );
        }
        Array2::from_shape_vec((count, rows.len()), values).expect("one for each function and row")
    }
}

/// The variables in the order of their first columns, still without knots.
fn variables(columns: usize, factors: &[Vec<usize>]) -> Result<Vec<Variable>> {
    let numeric = |column| Some(Variable::Numeric { column, knots: Vec::new() });
    let mut variables: Vec<Option<Variable>> = (0..columns).map(numeric).collect();
    for dummies in factors.iter().filter(|dummies| !dummies.is_empty()) {
        let most = usize::from(u16::MAX);
        ensure!(
            dummies.len() < most,
            "a factor has {} categories; the limit is {most}",
            dummies.len()
        );
        for &column in dummies {
            let free = variables.get_mut(column).and_then(Option::take);
            ensure!(
                matches!(free, Some(Variable::Numeric { .. })),
                "factors must name distinct columns below {columns}, got {column}"
            );
        }
        variables[dummies[0]] = Some(Variable::Factor { columns: dummies.clone() });
    }
    Ok(variables.into_iter().flatten().collect())
}
