//! Regression on the leading principal components of the flattened tensors.

use ndarray::{Array1, Array2, ArrayD, Axis, s};

use super::fit::{Fit, Task, room};
use super::reduced::regress;
use crate::data::Data;
use crate::data::layout::Layout;
use crate::data::scaling::centre;
use crate::factor::fit::MARGIN;
use crate::linalg::vector::{max_abs, scale_rows};
use crate::linalg::{self, multiply, product};
use crate::model::Model;
use crate::objective::loss::Loss;
use crate::runtime::control::Control;
use crate::runtime::error::{Result, ensure, reserve};
use crate::selection::candidates::Candidates;
use crate::selection::folds::Fold;

/// The numbers of components that cross-validation tries.
const CANDIDATES: [usize; 18] = [1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 26, 33, 42, 54, 70, 90, 120];

struct Components<'a, 'x> {
    data: &'a Data<'x>,
    layout: &'a Layout,
    /// As rows, in the layout's coordinates. One beyond the data's rank is zero.
    directions: Array2<f64>,
    /// Each observation's coordinates along them, uncentred.
    scores: Array2<f64>,
}

impl<'a, 'x> Components<'a, 'x> {
    fn new(data: &'a Data<'x>, layout: &'a Layout, count: usize) -> Result<Self> {
        let (mut rows, weights) = (data.packed_rows(layout)?, data.weights());
        let mean = centre(&mut rows, &weights);
        let roots = weights.sqrt();
        let size = max_abs(&rows).max(f64::MIN_POSITIVE);
        rows *= &(&roots / size).insert_axis(Axis(1));
        let mut directions = match rows.nrows() < rows.ncols() {
            true => {
                multiply(&linalg::leading_eigenvectors(linalg::gram(rows.view()), count)?, &rows)
            }
            false => linalg::leading_eigenvectors(linalg::gram(rows.t()), count)?,
        };
        let lengths = directions.pow2().sum_axis(Axis(1)).sqrt();
        directions = scale_rows(
            &directions,
            &lengths.mapv(|length| if length > 0.0 { length.recip() } else { 0.0 }),
        );
        let scores = multiply(&rows, &directions.t());
        // A Gram matrix resolves a component only down to the root of its own rounding.
        let spreads = scores.pow2().sum_axis(Axis(0)).sqrt();
        let real = spreads.mapv(|spread| f64::from(spread > 1e-7 * spreads[0]));
        let scores =
            (scale_rows(&scores, &(size / roots)) + product(directions.view(), &mean)) * &real;
        Ok(Self { data, layout, directions: scale_rows(&directions, &real), scores })
    }

    fn fit(
        &self,
        count: usize,
        loss: Loss,
        fit_intercept: bool,
        control: &Control,
    ) -> Result<(Model, Array1<f64>)> {
        let model = regress(
            self.data,
            self.scores.slice(s![.., ..count]).into_dyn(),
            loss,
            fit_intercept,
            control,
        )?;
        let slopes = model.coef.flatten().into_owned();
        let coef =
            self.layout.unpack(&product(self.directions.slice(s![..count, ..]).t(), &slopes));
        Ok((Model { coef, ..model }, slopes))
    }
}

/// Regresses on `count` components, or on as many as cross-validation chooses.
///
/// The fit has one factor, whose columns are the flat components, and its core holds their slopes.
pub fn pca(task: Task, count: Option<usize>, control: &Control) -> Result<Vec<Fit>> {
    task.check()?;
    task.data.expect_local()?;
    let Task { data, losses, fit_intercept, splits } = task;
    let (stored, side) =
        (data.len() as f64 * data.entries() as f64, data.len().min(data.entries()) as f64);
    reserve(
        2.0 * stored + 2.0 * side * side,
        "the fit's working copy of X",
        "use PartialQuantileRegressor, which needs none",
    )?;
    let symmetric = data.is_symmetric(control)?;
    let layout = if symmetric {
        Layout::Symmetric(data.shape()[0])
    } else {
        Layout::Full(data.shape().to_vec())
    };
    let folds = if count.is_none() { Fold::all(data, splits)? } else { Vec::new() };
    let bears = |data: &Data| room(data).min(data.len()).min(layout.len());
    let most = folds.iter().map(|fold| bears(&fold.train)).fold(bears(data), usize::min);
    ensure!(
        count.is_none_or(|count| (1..=most).contains(&count)),
        "n_components must lie between 1 and {most} for these data, got {}",
        count.unwrap_or(0)
    );
    ensure!(
        most > 0,
        "the training folds are too small for any components; use fewer folds or a fixed number"
    );

    let largest = count.unwrap_or(most.min(CANDIDATES[CANDIDATES.len() - 1]));
    let mut all =
        control.map(folds.iter().map(|fold| &fold.train).chain([data]).collect(), |train| {
            control.check()?;
            Components::new(train, &layout, largest)
        })?;
    let whole = all.pop().expect("all the data come last");
    let fit_level = |&loss: &Loss| {
        let mut candidates = Candidates::new(loss, fit_intercept);
        for candidate in
            CANDIDATES.into_iter().filter(|&candidate| count.is_none() && candidate <= most)
        {
            let predictions =
                control.map(all.iter().zip(&folds).collect(), |(components, fold)| {
                    fold.predict(&components.fit(candidate, loss, fit_intercept, control)?.0)
                })?;
            candidates.enter(
                candidate,
                predictions.into_iter().flatten().collect(),
                MARGIN,
                &folds,
            );
        }
        let count = candidates.leader().map_or(largest, |leader| leader.candidate);
        let (model, slopes) = whole.fit(count, loss, fit_intercept, control)?;
        let components: Vec<ArrayD<f64>> = whole
            .directions
            .outer_iter()
            .take(count)
            .map(|direction| layout.unpack(&direction.to_owned()))
            .collect();
        let factor = Array2::from_shape_vec(
            (count, data.entries()),
            components.into_iter().flatten().collect(),
        )
        .expect("whole components");
        let fit = Fit::new(model, vec![factor.reversed_axes()], slopes.into_dyn());
        match candidates.leader() {
            Some(leader) => fit.chosen(candidates.choose(leader)),
            None => fit,
        }
        .finished(data, loss, symmetric)
    };
    losses.iter().map(fit_level).collect()
}
