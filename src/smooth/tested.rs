//! The columns by which terms are tested. They do not depend on `y`, so no selection biases a test.

use ndarray::{Array2, s};

use super::Settings;
use super::grid::Grid;
use crate::data::Data;
use crate::inference::Terms;
use crate::runtime::control::Control;
use crate::runtime::error::{Result, reserve};

/// The smoothest functions of a numeric variable that a curve, and a side of a surface, is tested in.
/// More cost power, and fewer leave part of a curve for the surfaces to be credited with.
const CURVE_FUNCTIONS: usize = 6;
const SURFACE_FUNCTIONS: usize = 2;

/// Every curve, and every surface if the settings allow any, in a small basis. With each comes the
/// first column of `X` of its one or two variables.
pub fn tested_terms(
    data: &Data,
    settings: &Settings,
    control: &Control,
) -> Result<(Terms, Vec<Vec<usize>>)> {
    settings.check(data)?;
    let (grid, rows) =
        (Grid::new(data, &settings.factors, control)?, Vec::from_iter(0..data.len()));
    let count = |variable: usize, most: usize| {
        let axis = &grid.axes[variable];
        // Centred indicators sum to zero, so the last adds nothing.
        if axis.is_numeric() { most.min(axis.basis.len()) } else { axis.basis.len() - 1 }
    };
    let variables = 0..grid.axes.len();
    let side: usize = variables.clone().map(|variable| count(variable, SURFACE_FUNCTIONS)).sum();
    let columns = 3 * side + if settings.interactions { side * side / 2 } else { 0 };
    reserve(
        3.0 * columns as f64 * rows.len() as f64,
        "testing every term",
        "use fewer columns, or interactions=False",
    )?;

    let functions = Vec::from_iter(
        variables.clone().map(|own| grid.evaluate(own, count(own, CURVE_FUNCTIONS), &rows)),
    );
    let (mut terms, mut names) = (
        Terms { columns: Array2::zeros((0, rows.len())), ranges: Vec::new(), degrees: Vec::new() },
        Vec::new(),
    );
    let mut push = |variables: &[usize], columns: Array2<f64>| {
        terms.ranges.push(terms.columns.nrows()..terms.columns.nrows() + columns.nrows());
        terms.degrees.push(variables.len());
        terms.columns.append(ndarray::Axis(0), columns.view()).expect("a value for each row");
        names.push(variables.iter().map(|&own| grid.axes[own].variable.columns()[0]).collect());
    };
    variables.clone().for_each(|own| push(&[own], functions[own].clone()));
    for first in variables.clone().filter(|_| settings.interactions) {
        control.check()?;
        for second in first + 1..variables.end {
            let [down, across] = [first, second]
                .map(|own| functions[own].slice(s![..count(own, SURFACE_FUNCTIONS), ..]));
            let product =
                |(k, row)| down[[k / across.nrows(), row]] * across[[k % across.nrows(), row]];
            push(
                &[first, second],
                Array2::from_shape_fn((down.nrows() * across.nrows(), rows.len()), product),
            );
        }
    }
    Ok((terms, names))
}
