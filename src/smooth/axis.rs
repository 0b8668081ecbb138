//! One variable as the fit sees it: its knots, where the rows lie among them, and its basis.

use ndarray::{Array1, Array2, ArrayRef1, s};

use crate::linalg;
use crate::model::smooth::{Variable, hats};
use crate::runtime::error::Result;

/// The most knots of a numeric variable. More resolve finer detail, and slow the screening.
const KNOTS: usize = 48;
/// The share of the ranks in the scale on which knots are spread and smoothness is measured. The rest
/// is the values. Ranks suit skewed variables, and values suit effects that go on into the tails.
const RANKS_IN_SCALE: f64 = 0.7;
/// The share of that scale in the first basis function. The rest is the straight line.
const SCALE_IN_LINE: f64 = 0.3;
/// A value this many times the central 90% range beyond that range is an outlier, and gets no knot.
const FENCE: f64 = 3.0;

pub struct Axis {
    pub variable: Variable,
    /// For each row, as [`Variable::position`] gives it.
    pub positions: Vec<f64>,
    /// The knot nearest to each row.
    pub nearest: Vec<u16>,
    /// The share of the weight at each knot.
    pub mass: Array1<f64>,
    pub basis: Basis,
}

/// Functions of one variable, each of mean zero over the rows.
pub struct Basis {
    /// One row for each function, from smooth to rough, with its values at the knots.
    pub functions: Array2<f64>,
    /// The logarithm of each function's frequency. Zero for categories, which have no order.
    pub roughness: Vec<f64>,
    pub mean_squares: Array1<f64>,
}

impl Axis {
    /// `None` if the column is constant. `weights` sum to one.
    pub fn numeric(
        column: usize,
        values: Vec<f64>,
        weights: &ArrayRef1<f64>,
    ) -> Result<Option<Self>> {
        let (knots, places) = knots(&values);
        if knots.len() < 2 {
            return Ok(None);
        }
        let straight = |knot: &f64| (knot - knots[0]) / (knots[knots.len() - 1] - knots[0]);
        let line = knots
            .iter()
            .zip(&places)
            .map(|(knot, place)| SCALE_IN_LINE * place + (1.0 - SCALE_IN_LINE) * straight(knot))
            .collect();
        let variable = Variable::Numeric { column, knots };
        let positions = values.into_iter().map(|value| variable.position(|_| value)).collect();
        Self::new(variable, positions, weights, |mass| Basis::splines(line, &places, mass))
            .map(Some)
    }

    /// `positions` holds each row's category.
    pub fn factor(
        variable: Variable,
        positions: Vec<f64>,
        weights: &ArrayRef1<f64>,
    ) -> Result<Self> {
        Self::new(variable, positions, weights, |mass| Ok(Basis::indicators(mass)))
    }

    pub fn is_numeric(&self) -> bool {
        matches!(self.variable, Variable::Numeric { .. })
    }

    fn new(
        variable: Variable,
        positions: Vec<f64>,
        weights: &ArrayRef1<f64>,
        basis: impl FnOnce(&Array1<f64>) -> Result<Basis>,
    ) -> Result<Self> {
        let mut mass = Array1::zeros(variable.knot_count());
        for (&position, weight) in positions.iter().zip(weights) {
            let (knot, share) = hats(position, mass.len());
            mass[knot] += weight * (1.0 - share);
            mass[knot + 1] += weight * share;
        }
        let nearest = positions.iter().map(|position| (position + 0.499) as u16).collect();
        Ok(Self { basis: basis(&mass)?, variable, positions, nearest, mass })
    }
}

/// The knots, and their places on a scale between the values and their ranks.
///
/// Knots are values of the data, evenly spread on that scale, so that neither a dense cluster nor a
/// long tail goes without. Smoothness is measured on it too.
fn knots(values: &[f64]) -> (Vec<f64>, Vec<f64>) {
    let mut sorted = values.to_vec();
    sorted.sort_unstable_by(f64::total_cmp);
    let tail = sorted.len().div_ceil(20).min((sorted.len() - 1) / 2);
    let (low, high) = (sorted[tail], sorted[sorted.len() - 1 - tail]);
    if high > low {
        let reach = FENCE * (high - low);
        sorted.retain(|value| (low - reach..=high + reach).contains(value));
    }
    let (first, range) = (sorted[0], sorted[sorted.len() - 1] - sorted[0]);
    let mut below = 0;
    let place = |ties: &[f64]| {
        let rank = (below as f64 + ties.len() as f64 / 2.0) / sorted.len() as f64;
        below += ties.len();
        (ties[0], RANKS_IN_SCALE * rank + (1.0 - RANKS_IN_SCALE) * (ties[0] - first) / range)
    };
    let mut distinct: Vec<(f64, f64)> = sorted.chunk_by(|a, b| a == b).map(place).collect();
    if distinct.len() > KNOTS {
        let (start, end) = (distinct[0].1, distinct[distinct.len() - 1].1);
        let at_step = |step: usize| {
            let wanted = start + (end - start) * step as f64 / (KNOTS - 1) as f64;
            let above = distinct.partition_point(|own| own.1 < wanted).clamp(1, distinct.len() - 1);
            let lean =
                (wanted - distinct[above - 1].1) / (distinct[above].1 - distinct[above - 1].1);
            // Not a half, where evenly spaced values would leave the choice to rounding.
            distinct[above - usize::from(lean < 0.499)]
        };
        distinct = (0..KNOTS).map(at_step).collect();
        distinct.dedup();
    }
    distinct.into_iter().unzip()
}

impl Basis {
    /// The second axis of a curve: one knot, and the function 1.
    pub fn constant() -> Self {
        Self {
            functions: Array2::ones((1, 1)),
            roughness: vec![0.0],
            mean_squares: Array1::ones(1),
        }
    }

    /// The centred indicator of each category that occurs.
    fn indicators(mass: &Array1<f64>) -> Self {
        let seen: Vec<usize> = (0..mass.len()).filter(|&knot| mass[knot] > 0.0).collect();
        let centred = |(k, knot)| f64::from(knot == seen[k]) - mass[seen[k]];
        let mut functions = Array2::from_shape_fn((seen.len(), mass.len()), centred);
        // A category that was never seen has the average effect.
        functions.zip_mut_with(mass, |value, &mass| *value *= f64::from(mass > 0.0));
        let mean_squares = seen.iter().map(|&knot| mass[knot] * (1.0 - mass[knot])).collect();
        Self { functions, roughness: vec![0.0; seen.len()], mean_squares }
    }

    /// The basis of Demmler and Reinsch (1975): a line, then the functions of least curvature that
    /// are uncorrelated with those before them. All have variance one.
    fn splines(line: Array1<f64>, places: &[f64], mass: &Array1<f64>) -> Result<Self> {
        let count = places.len();
        // The floor keeps a knot of negligible weight from taking huge values.
        let root = mass.mapv(|mass| mass.max(1e-9).sqrt());
        let standardised = |function: Array1<f64>| {
            let centred = &function - function.dot(mass);
            &centred / linalg::vector::norm(&(&centred * &root))
        };
        let mut functions = Array2::zeros((count - 1, count));
        let line = standardised(line);
        // Curvature as white noise makes each function a sum of hinges, with independent heights.
        let mut hinges = Array2::zeros((count - 2, count));
        for (mut target, around) in hinges.outer_iter_mut().zip(places.windows(3)) {
            let hinge: Array1<f64> =
                places.iter().map(|place| (place - around[1]).max(0.0)).collect();
            let bent = &hinge - hinge.dot(mass) - &line * (&hinge * &line).dot(mass);
            target.assign(&(bent * &root * (around[2] - around[0]).sqrt()));
        }
        functions.row_mut(0).assign(&line);
        if count > 2 {
            let (_, ascending) = linalg::eigh(linalg::gram(hinges.t()))?;
            let descending = ascending.slice(s![..;-1, ..]);
            for (mut target, vector) in functions.outer_iter_mut().skip(1).zip(descending.rows()) {
                target.assign(&standardised(&vector / &root));
            }
        }
        let roughness = (1..count).map(|frequency| (frequency as f64).ln()).collect();
        Ok(Self { functions, roughness, mean_squares: Array1::ones(count - 1) })
    }

    pub fn len(&self) -> usize {
        self.functions.nrows()
    }
}
