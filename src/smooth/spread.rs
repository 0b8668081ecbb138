//! The size of the centre's errors on new rows, as a smooth function. All levels share it.

use ndarray::Array1;

use super::pruning::{Price, Prices};
use super::smoother::{Context, Menu, Smoother, Working};
use super::sum::Part;
use crate::model::smooth::Pair;
use crate::objective::problem::Response;
use crate::runtime::error::Result;

/// An error counts as at most this many times the median one, so that outliers do not set the spread.
const CAP: f64 = 10.0;
/// The least spread that rows are weighted by, as a share of the median absolute error.
const FLOOR: f64 = 0.2;

/// What a fit to the centre's errors may use: few terms, and only the centre's `surfaces`.
pub fn menu<'a>(context: Context, surfaces: &'a [Pair]) -> Menu<'a> {
    let curves = Price { each: 1.0, first: 0.0, screened: context.grid.axes.len() };
    let prices = Prices([curves, Price { each: 3.0, first: 4.0, screened: surfaces.len() }]);
    Menu { surfaces, prices, budget: 120 }
}

pub struct Spread<'a> {
    pub smoother: Smoother<'a>,
    /// The least value that may be divided by.
    pub floor: f64,
    /// The fitted values, kept well above zero, for weighting rows.
    pub scales: Array1<f64>,
}

impl<'a> Spread<'a> {
    /// Fits the absolute held-out errors of `centre`, in `rounds` that add terms and one that does not.
    ///
    /// There is no logarithmic link, so that every level stays a plain sum of terms. A multiple of the
    /// centre stands in for it.
    pub fn fit(
        context: Context<'a>,
        y: &Array1<f64>,
        centre: &'a Part,
        surfaces: &[Pair],
        scales: Array1<f64>,
        rounds: usize,
    ) -> Result<Self> {
        let mut spread = Self { smoother: Smoother::new(context, &[centre]), floor: 0.0, scales };
        let errors = y - &centre.held_out;
        for round in 0..=rounds {
            let Self { smoother, floor, scales } = &mut spread;
            let standard = Response::new(&errors / &*scales, context.weights.clone());
            let sizes = standard.y.mapv(|error| error.abs().min(CAP * standard.spread)) * &*scales;
            let working =
                Working { residuals: &sizes - &smoother.fitted, precisions: scales.recip() };
            let step = if round < rounds { Smoother::grow } else { Smoother::settle };
            step(smoother, working, menu(context, surfaces))?;
            *floor = FLOOR * Response::new(sizes, context.weights.clone()).spread;
            *scales = smoother.fitted.mapv(|size| size.max(*floor) + *floor);
        }
        Ok(spread)
    }
}
