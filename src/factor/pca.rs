//! Regression on the leading principal components of the flattened tensors.

use ndarray::{Array1, Array2, Axis, s};

use super::block::Baseline;
use super::fit::{Fit, MARGIN, Task, max_slopes, weights_within};
use super::levels::calibrated;
use super::outliers::without_outliers;
use super::reduced::{RoughFit, regress};
use crate::data::Data;
use crate::data::layout::Layout;
use crate::data::scaling::centre;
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

/// The leading principal components of some of the rows.
struct Components {
    /// As rows, in the layout's coordinates. One beyond the data's rank is zero.
    directions: Array2<f64>,
    /// Every observation's coordinates along them, uncentred, whether it was among those or not.
    scores: Array2<f64>,
}

/// `X` as one centred and scaled matrix, for all folds.
struct Table {
    rows: Array2<f64>,
    mean: Array1<f64>,
    unit: f64,
    /// `rows · rowsᵀ`, if that is the smaller Gram matrix.
    inner_products: Option<Array2<f64>>,
}

impl Table {
    fn new(data: &Data, layout: &Layout) -> Result<Self> {
        let mut rows = data.packed_rows(layout)?;
        let mean = centre(&mut rows, &data.weights());
        let unit = max_abs(&rows).max(f64::MIN_POSITIVE);
        rows /= unit;
        let inner_products = (rows.nrows() < rows.ncols()).then(|| linalg::gram(rows.view()));
        Ok(Self { rows, mean, unit, inner_products })
    }

    /// Those of the rows that have `weights`.
    fn components(&self, weights: &Array1<f64>, count: usize) -> Result<Components> {
        let members = Vec::from_iter((0..weights.len()).filter(|&i| weights[i] > 0.0));
        let own = weights.select(Axis(0), &members);
        let roots = own.sqrt();
        let mut directions = match &self.inner_products {
            Some(products) => {
                let mut gram = products.select(Axis(0), &members).select(Axis(1), &members);
                // Centres both sides on the members' own mean.
                for _ in 0..2 {
                    gram = scale_rows(&(&gram - &own.dot(&gram)), &roots).reversed_axes();
                }
                let leading =
                    linalg::leading_eigenvectors(gram, count.min(members.len()))? * &roots;
                let mut combinations = Array2::zeros((count, weights.len()));
                for (mut combination, leading) in
                    combinations.outer_iter_mut().zip(leading.outer_iter())
                {
                    members.iter().zip(leading).for_each(|(&i, &factor)| combination[i] = factor);
                    combination.scaled_add(-leading.sum(), weights);
                }
                multiply(&combinations, &self.rows)
            }
            None => {
                let mut rows = linalg::row_major(self.rows.select(Axis(0), &members));
                centre(&mut rows, &own);
                rows *= &roots.insert_axis(Axis(1));
                linalg::leading_eigenvectors(linalg::gram(rows.t()), count)?
            }
        };
        let lengths = directions.pow2().sum_axis(Axis(1)).sqrt();
        directions = scale_rows(&directions, &lengths.mapv(|length| length.max(1e-150).recip()));
        let scores = multiply(&self.rows, &directions.t());
        // A Gram matrix resolves a component only down to the root of its own rounding.
        let spreads = weights.dot(&(&scores - &weights.dot(&scores)).pow2()).sqrt();
        let real = spreads.mapv(|spread| f64::from(spread > 1e-7 * spreads[0]));
        let scores = (scores * self.unit + product(directions.view(), &self.mean)) * &real;
        Ok(Components { directions: scale_rows(&directions, &real), scores })
    }
}

impl Components {
    /// The exact fit to all the rows.
    fn fit(
        &self,
        task: Task,
        layout: &Layout,
        count: usize,
        loss: Loss,
        control: &Control,
    ) -> Result<Fit> {
        let (scores, directions) =
            (self.scores.slice(s![.., ..count]), self.directions.slice(s![..count, ..]));
        let model = regress(task.data, scores.into_dyn(), loss, task.fit_intercept, control)?;
        let slopes = model.coef.flatten().into_owned();
        let coef = layout.unpack(&product(directions.t(), &slopes));
        let entries = layout.entries();
        let entries = entries.flatten();
        let factor = Array2::from_shape_fn((entries.len(), count), |(entry, component)| {
            entries[entry].1 * directions[[component, entries[entry].0]]
        });
        Ok(Fit::new(Model { coef, ..model }, loss, vec![factor], slopes.into_dyn()))
    }
}

/// Regresses on `count` components, or on as many as cross-validation chooses.
///
/// The fit has one factor, whose columns are the flat components, and its core holds their slopes.
pub fn pca(task: Task, count: Option<usize>, control: &Control) -> Result<Vec<Fit>> {
    task.check()?;
    task.data.expect_local()?;
    let (stored, side) = (
        task.data.len() as f64 * task.data.entries() as f64,
        task.data.len().min(task.data.entries()) as f64,
    );
    reserve(
        2.0 * stored + 3.0 * side * side,
        "the fit's working copy of X",
        "use PartialQuantileRegressor, which needs none",
    )?;
    let symmetric = task.data.is_symmetric(control)?;
    let shape = task.data.shape();
    let layout = if symmetric { Layout::Symmetric(shape[0]) } else { Layout::Full(shape.to_vec()) };
    let Some(count) = count else {
        let data = without_outliers(task.data, control)?;
        return searched(Task { data: &data, ..task }, &layout, symmetric, control);
    };
    let most = max_slopes(task.data).min(layout.len());
    ensure!(
        (1..=most).contains(&count),
        "n_components must lie between 1 and {most} for these data, got {count}"
    );
    let components = Table::new(task.data, &layout)?.components(&task.data.weights(), count)?;
    control.map(task.losses.to_vec(), |loss| {
        components.fit(task, &layout, count, loss, control)?.finished(task.data, loss, symmetric)
    })
}

fn searched(task: Task, layout: &Layout, symmetric: bool, control: &Control) -> Result<Vec<Fit>> {
    let data = task.data;
    let folds = Fold::all(data, task.splits)?;
    let sets = || folds.iter().map(|fold| &fold.train).chain([data]);
    let most = sets().map(max_slopes).fold(layout.len(), usize::min);
    let counts = &CANDIDATES[..CANDIDATES.partition_point(|&count| count <= most)];
    ensure!(
        !counts.is_empty(),
        "the training folds are too small for any components; use fewer folds or a fixed number"
    );
    let (table, baseline) = (Table::new(data, layout)?, Baseline::new(data, task.fit_intercept)?);
    let components = control.map(sets().collect(), |train| {
        control.check()?;
        table.components(&weights_within(data, train), counts[counts.len() - 1])
    })?;

    let search = |loss: Loss, _: Option<&usize>| {
        let by_fold = control.map(folds.iter().zip(&components).collect(), |(fold, own)| {
            let mut last = None;
            let predict = |&count: &usize| {
                let scores = own.scores.slice(s![.., ..count]).into_dyn();
                let (predictions, fit) =
                    RoughFit::on_fold(data, &baseline, fold, loss, scores, last.as_ref(), control)?;
                last = Some(fit);
                Ok(predictions)
            };
            counts.iter().map(predict).collect::<Result<Vec<_>>>()
        })?;
        let predictions =
            |step: usize| by_fold.iter().flat_map(|fold| &fold[step]).copied().collect();
        let mut candidates = Candidates::new(loss, task.fit_intercept);
        for step in 0..counts.len() {
            candidates.enter(step, predictions(step), MARGIN, &folds);
        }
        let step = candidates.leader().expect("there are counts").candidate;
        Ok((predictions(step), counts[step]))
    };
    let fit =
        |loss, &count: &usize| components[folds.len()].fit(task, layout, count, loss, control);
    calibrated(task, &folds, symmetric, control, search, fit)
}
