//! The stages of a fit in order, and its result in the user's units.

use std::collections::BTreeSet;

use ndarray::{Array1, Array2};
use serde::{Deserialize, Serialize};

use super::centre;
use super::grid::Grid;
use super::level::Levels;
use super::monotone::Monotone;
use super::smoother::{Context, Positions};
use super::spread::Spread;
use super::sum::Sum;
use crate::data::Data;
use crate::data::job::{Job, run_all};
use crate::model::smooth::{Effect, Pair, SmoothModel};
use crate::objective::loss::{Loss, ascending};
use crate::objective::unpenalised::set_up;
use crate::runtime::control::Control;
use crate::runtime::error::{Result, ensure};
use crate::runtime::warning::Warning;
use crate::selection::folds::Fold;
use crate::selection::split::Split;

/// Rounds that may add terms to the final spread.
const SPREAD_ROUNDS: usize = 2;

/// What the model may do. Everything else is tuned.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// Whether pairs of variables may have surfaces.
    pub interactions: bool,
    /// Whether the shape of the errors may change with `X`, and not only their location and scale.
    pub varying_shape: bool,
    /// For each column, 1 if predictions must rise with it, −1 if they must fall, and else 0. Empty
    /// stands for zeros.
    pub monotone: Vec<f64>,
    /// The columns of `X` that are the dummies of each categorical variable.
    pub factors: Vec<Vec<usize>>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { interactions: true, varying_shape: true, monotone: Vec::new(), factors: Vec::new() }
    }
}

impl Settings {
    pub(super) fn check(&self, data: &Data) -> Result<()> {
        let (axes, columns) = (data.shape().len() + 1, data.entries());
        ensure!(axes == 2, "X must be a table of shape (n, p), got {axes} axes");
        let given = self.monotone.len();
        ensure!(
            [0, columns].contains(&given),
            "monotone has {given} values but X has {columns} columns"
        );
        for (column, direction) in self.monotone.iter().enumerate() {
            ensure!(
                [-1.0, 0.0, 1.0].contains(direction),
                "monotone must hold -1, 0 or 1, got {direction}"
            );
            let unordered = self.factors.iter().any(|dummies| dummies.contains(&column));
            ensure!(
                *direction == 0.0 || !unordered,
                "monotone is set for a categorical variable, which has no order"
            );
        }
        Ok(())
    }

    /// The constrained variables of the grid, each with its direction.
    fn directions(&self, grid: &Grid) -> Vec<(usize, f64)> {
        let given =
            grid.axes.iter().map_while(|axis| self.monotone.get(axis.variable.columns()[0]));
        given.copied().enumerate().filter(|&(_, direction)| direction != 0.0).collect()
    }
}

/// The result at one level.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Fit {
    /// For predictions.
    pub model: SmoothModel,
    /// For each effect, its standard deviation over the training rows.
    pub sizes: Array1<f64>,
    /// For each effect, the share of the training rows at each cell of its table.
    pub masses: Vec<Array2<f64>>,
    /// What calibration added to the intercept.
    pub shift: f64,
    /// The held-out loss in each fold, with the terms and their smoothness as chosen on all rows.
    pub fold_losses: Array1<f64>,
    /// Empty if all is well.
    pub warnings: Vec<Warning>,
}

/// One fit for each loss. No `splits` stand for the default folds.
pub fn fit(
    data: &Data,
    losses: &[Loss],
    settings: &Settings,
    splits: &[Split],
    control: &Control,
) -> Result<Vec<Fit>> {
    data.expect_local()?;
    ascending(losses)?;
    settings.check(data)?;
    let job =
        SmoothJob { losses: losses.to_vec(), settings: settings.clone(), splits: splits.to_vec() };
    Ok(control.in_pool(|| run_all(vec![job], data, control))?.remove(0))
}

/// The whole fit. Its stages depend on each other, and are too short to send out one by one.
#[derive(Serialize, Deserialize)]
pub struct SmoothJob {
    losses: Vec<Loss>,
    settings: Settings,
    splits: Vec<Split>,
}

impl Job for SmoothJob {
    const TAG: u8 = 32;
    type Output = Vec<Fit>;

    fn run(self, data: &Data, control: &Control) -> Result<Vec<Fit>> {
        let Self { losses, settings, splits } = self;
        let (grid, folds) =
            (&Grid::new(data, &settings.factors, control)?, &Fold::all(data, &splits)?);
        let (response, basis, origin) = set_up(data, true)?;
        let context = Context {
            grid,
            weights: &(&response.weights * data.effective_size()),
            basis: &basis,
            folds: &Vec::from_iter(folds.iter().map(|fold| Positions::new(data, fold))),
            control,
        };
        let (y, unit) = (&(&response.y / response.spread), response.spread);
        let median = origin.coefficients(&basis, &Array1::zeros(basis.len()), 0.0).0;

        // A mean must be centred on the mean, and quantiles can start from either.
        let centring = losses.iter().find(|loss| !loss.is_robust()).unwrap_or(&losses[0]);
        let (smoother, scales) = centre::fit(context, y, *centring, settings.interactions)?;
        let (centre, surfaces) = (&smoother.part()?, &smoother.surfaces());
        let spread = || {
            let spread = Spread::fit(context, y, centre, surfaces, scales, SPREAD_ROUNDS)?;
            Ok((spread.smoother.part()?, spread.floor))
        };
        let spread =
            losses.iter().any(|loss| loss.quantile().is_some()).then(spread).transpose()?;
        let directions = settings.directions(grid);
        let monotone =
            (!directions.is_empty()).then(|| Monotone::new(&smoother, directions)).transpose()?;
        let varying_shape = settings.varying_shape;
        let levels = Levels {
            context,
            folds,
            y,
            median,
            unit,
            centre,
            surfaces,
            spread,
            varying_shape,
            monotone,
        };
        let fits = control.map(losses.clone(), |loss| {
            levels.fit(loss).map(|(part, choice)| (part.sum, choice.shift, choice.fold_losses))
        })?;

        let pairs = used_pairs(fits.iter().map(|fit| &fit.0));
        let masses = Vec::from_iter(
            pairs.iter().map(|&pair| grid.scatter(pair, &response.weights, &grid.all())),
        );
        let finish = |((sum, shift, fold_losses), loss): ((Sum, f64, Array1<f64>), Loss)| {
            let (mut intercept, covariate_coef) =
                origin.coefficients(&basis, &(&sum.unpenalised * unit), -shift);
            let (mut effects, mut sizes) = (Vec::new(), Vec::new());
            for (&pair, mass) in pairs.iter().zip(&masses) {
                let table = sum
                    .tables
                    .get(&pair)
                    .map_or_else(|| Array2::zeros(mass.dim()), |table| table * unit);
                let (mean, mut at_rows) = ((&table * mass).sum(), Array1::zeros(data.len()));
                let values = table - mean;
                grid.gather(pair, &values, &grid.all(), &mut at_rows);
                intercept += mean;
                sizes.push(at_rows.pow2().dot(&response.weights).sqrt());
                effects.push(Effect { pair, values });
            }
            let variables = grid.axes.iter().map(|axis| axis.variable.clone()).collect();
            let model = SmoothModel {
                columns: data.entries(),
                variables,
                effects,
                intercept,
                covariate_coef,
            };
            model.linear().check_finite()?;
            let warnings = Vec::from_iter(loss.too_few(data.effective_size()));
            Ok(Fit {
                model,
                sizes: sizes.into(),
                masses: masses.clone(),
                shift,
                fold_losses,
                warnings,
            })
        };
        fits.into_iter().zip(losses).map(finish).collect()
    }
}

/// The terms that any level has: the curves, then the surfaces.
fn used_pairs<'a>(sums: impl Iterator<Item = &'a Sum>) -> Vec<Pair> {
    let mut pairs =
        Vec::from_iter(BTreeSet::from_iter(sums.flat_map(|sum| sum.tables.keys().copied())));
    pairs.sort_by_key(|pair| pair.1.is_some());
    pairs
}
