//! The centre of the response: its mean, or for quantiles a robust location. Every level starts
//! from it, and it chooses the surfaces.

use ndarray::{Array1, Zip};

use super::pruning::{Price, Prices};
use super::screening::screen;
use super::smoother::{Context, Menu, Smoother, Working};
use super::spread::Spread;
use crate::model::smooth::Pair;
use crate::objective::loss::Loss;
use crate::objective::problem::Response;
use crate::runtime::error::Result;

/// Where the robust loss turns from square to linear, in median absolute residuals. Smaller follows
/// the median more closely, and larger is steadier.
const BEND: f64 = 2.2;
/// Rounds that may add surfaces, before the rows are weighted by their spread and after.
const ROUNDS: usize = 2;
/// The most coefficients, beside one for each category up to [`MOST_CATEGORIES`].
const BUDGET: usize = 700;
const MOST_CATEGORIES: usize = 1400;
/// The most variables whose pairs are screened. Time grows with their square.
const MOST_PAIRED: usize = 128;
/// The most variables that get a pooled line.
const MOST_POOLED: usize = 300;
/// The largest table of a surface. Only factors with hundreds of categories reach it.
const MOST_CELLS: usize = 20_000;
/// What the first surface pays on top, in log evidence. More misses a lone weak surface, and half as
/// much gave one to a tenth of the additive truths.
const FIRST_SURFACE: f64 = 8.0;

fn menu<'a>(context: Context, surfaces: &'a [Pair]) -> Menu<'a> {
    let axes = &context.grid.axes;
    let categories = axes.iter().filter(|axis| !axis.is_numeric()).map(|axis| axis.basis.len());
    let price = |first, screened| Price { each: 0.5, first, screened };
    Menu {
        surfaces,
        prices: Prices([price(0.0, axes.len()), price(FIRST_SURFACE, surfaces.len())]),
        budget: BUDGET + categories.sum::<usize>().min(MOST_CATEGORIES),
    }
}

/// The fit, and the scale of its errors as last estimated.
pub fn fit<'a>(
    context: Context<'a>,
    y: &Array1<f64>,
    loss: Loss,
    interactions: bool,
) -> Result<(Smoother<'a>, Array1<f64>)> {
    let mut scales = Array1::ones(y.len());
    let working = |centre: &Smoother, scales: &Array1<f64>| {
        let overfit = context.weights.sum() / centre.residual_freedom();
        reweighted(y - &centre.fitted, scales, context.weights, loss, overfit)
    };

    let first = working(&Smoother::new(context, &[]), &scales);
    let ranked = ranked_curves(context, &first)?;
    let mut centre = start(context, &first, &ranked, menu(context, &[]))?;
    let surfaces = if interactions { pairs(context, &centre, &ranked) } else { Vec::new() };
    let menu = menu(context, &surfaces);
    for round in 0..2 * ROUNDS {
        if round == ROUNDS {
            scales =
                Spread::fit(context, y, &centre.part()?, &centre.surfaces(), scales, 1)?.scales;
        }
        centre.grow(working(&centre, &scales), menu)?;
    }
    centre.settle(working(&centre, &scales), menu)?;
    Ok((centre, scales))
}

/// The step of reweighted least squares for `scale · √(1 + (residual / (bend · scale))²)`, or if the
/// loss is not robust for `residual² / scale`.
///
/// Dividing by the scale and not by its square keeps to the check loss, by which predictions are
/// judged, where the model cannot fit everywhere.
fn reweighted(
    residuals: Array1<f64>,
    scales: &Array1<f64>,
    weights: &Array1<f64>,
    loss: Loss,
    overfit: f64,
) -> Working {
    let standard = Response::new(residuals / scales, weights.clone());
    let bend = if loss.is_robust() { BEND * standard.spread * overfit } else { f64::INFINITY };
    let residuals = standard.y.mapv(|residual| standard.winsorised(loss, residual));
    let precision =
        |residual: &f64, scale: &f64| ((1.0 + (residual / bend).powi(2)).sqrt() * scale).recip();
    Working {
        precisions: Zip::from(&residuals).and(scales).map_collect(precision),
        residuals: residuals * scales,
    }
}

/// Every variable's curve, the most promising on its own first.
fn ranked_curves(context: Context, first: &Working) -> Result<Vec<Pair>> {
    let (slopes, curves) =
        (&first.residuals * &first.precisions * context.weights, context.grid.curves());
    let ranked = screen(context.grid, curves, &slopes, usize::MAX, context.control)?;
    Ok(ranked.into_iter().map(|term| term.pair).collect())
}

/// The better of two additive fits: a few curves, or small effects of all variables and then curves.
/// Dropping terms one at a time does not lead from either to the other.
fn start<'a>(
    context: Context<'a>,
    first: &Working,
    ranked: &[Pair],
    menu: Menu,
) -> Result<Smoother<'a>> {
    let working = |fit: &Smoother| Working {
        residuals: &first.residuals - &fit.fitted,
        precisions: first.precisions.clone(),
    };
    let mut sparse = Smoother::new(context, &[]);
    sparse.grow(working(&sparse), menu)?;

    let numeric = ranked.iter().copied().filter(|curve| context.grid.axes[curve.0].is_numeric());
    let mut dense =
        Smoother::new(context, &[]).with_lines(&Vec::from_iter(numeric.take(MOST_POOLED)));
    dense.settle(working(&dense), menu)?;
    dense.grow(working(&dense), menu)?;
    Ok(if dense.log_evidence()? > sparse.log_evidence()? { dense } else { sparse })
}

/// The surfaces to screen. If there are too many variables, those that have a curve come first.
fn pairs(context: Context, additive: &Smoother, ranked: &[Pair]) -> Vec<Pair> {
    let has_curve =
        |curve| additive.expansion.terms.iter().any(|term| term.pair == curve && !term.pooled);
    let mut variables = Vec::from_iter(0..context.grid.axes.len());
    if variables.len() > MOST_PAIRED {
        variables = ranked.iter().map(|curve| curve.0).collect();
        variables.sort_by_cached_key(|&variable| !has_curve((variable, None)));
        variables.truncate(MOST_PAIRED);
        variables.sort_unstable();
    }
    let later = |(k, &first): (usize, &usize)| {
        variables[k + 1..].iter().map(move |&second| (first, Some(second)))
    };
    let small = |&pair: &Pair| context.grid.shape(pair).iter().product::<usize>() <= MOST_CELLS;
    variables.iter().enumerate().flat_map(later).filter(small).collect()
}
