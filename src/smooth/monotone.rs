//! Makes a function monotone in chosen variables, whatever the values of the others.
//!
//! Between two knots of a variable, the least rise of the function is that of its curve plus the least
//! rise of each of its surfaces. That is a finite set of linear constraints, of which the violated
//! ones are added in rounds to a projection in the metric of the fit.

use ndarray::{Array1, Array2, Axis, s};

use super::expansion::{Expansion, Term};
use super::prior::Prior;
use super::smoother::Smoother;
use super::sum::{Part, Sum};
use crate::linalg::{self, Cholesky};
use crate::model::smooth::Pair;
use crate::runtime::control::Control;
use crate::runtime::error::Result;

/// Rounds that add constraints, and sweeps over them in each. What they leave is mended exactly.
const ROUNDS: usize = 20;
const SWEEPS: usize = 300;
/// A fall this small, in units of the response's spread, is left to that mending.
const NEGLIGIBLE: f64 = 1e-5;
/// The prior of the change to a constrained curve: loose enough to make any stretch flat.
const LOOSE: Prior = Prior { amplitude: 1.0, decay: [2.0; 2] };

pub struct Monotone<'a> {
    /// Each constrained variable, with 1 for rising and −1 for falling.
    directions: Vec<(usize, f64)>,
    /// The terms that may change.
    expansion: Expansion<'a>,
    curvature: Cholesky,
}

/// The step from a knot of a variable to the next, where the other variables make it least.
#[derive(PartialEq)]
struct Step {
    variable: usize,
    direction: f64,
    knot: usize,
    /// Each term that has the variable, with the cells of its table before and after the step.
    cells: Vec<(Pair, [[usize; 2]; 2])>,
}

impl Step {
    fn least(sum: &Sum, (variable, direction): (usize, f64), knot: usize) -> Self {
        let least = |(&pair, table): (&Pair, &Array2<f64>)| {
            let side = [Some(pair.0), pair.1].iter().position(|&own| own == Some(variable))?;
            let cells = |other| {
                [knot, knot + 1].map(|own| if side == 0 { [own, other] } else { [other, own] })
            };
            let rise =
                |[before, after]: &[[usize; 2]; 2]| direction * (table[*after] - table[*before]);
            let all = (0..table.len_of(Axis(1 - side))).map(cells);
            Some((pair, all.min_by(|a, b| rise(a).total_cmp(&rise(b)))?))
        };
        Self { variable, direction, knot, cells: sum.tables.iter().filter_map(least).collect() }
    }

    fn rise(&self, sum: &Sum) -> f64 {
        let rise = |(pair, [before, after]): &(Pair, [[usize; 2]; 2])| {
            sum.tables.get(pair).map_or(0.0, |table| table[*after] - table[*before])
        };
        self.direction * self.cells.iter().map(rise).sum::<f64>()
    }

    /// The derivative of the rise by each coefficient.
    fn gradient(&self, expansion: &Expansion) -> Array1<f64> {
        let mut gradient = Array1::zeros(expansion.coef().len());
        for (term, block) in expansion.blocks() {
            if let Some(&(pair, [before, after])) = self.cells.iter().find(|own| own.0 == term.pair)
            {
                let mut table = Array2::zeros(expansion.grid.shape(pair));
                (table[before], table[after]) = (-self.direction, self.direction);
                gradient
                    .slice_mut(s![block])
                    .assign(&Array1::from_iter(term.project(expansion.grid, &table)));
            }
        }
        gradient
    }
}

impl<'a> Monotone<'a> {
    pub fn new(centre: &Smoother<'a>, directions: Vec<(usize, f64)>) -> Result<Self> {
        let mut expansion = centre.expansion.clone();
        for &(variable, _) in &directions {
            let (curve, functions) = ((variable, None), expansion.grid.axes[variable].basis.len());
            expansion.terms.retain(|term| term.pair != curve);
            expansion.terms.push(
                Term::new(curve, LOOSE).with_products((0..functions).map(|k| [k, 0]).collect()),
            );
        }
        Ok(Self { directions, curvature: centre.curvature(&expansion)?, expansion })
    }

    /// The nearest monotone function.
    pub fn project(&self, part: Part, control: &Control) -> Result<Part> {
        let expansion = &self.expansion;
        let mut change = Array1::zeros(expansion.coef().len());
        let (mut steps, mut multipliers) = (Vec::new(), Vec::new());
        let zeros = Array1::zeros(expansion.grid.rows);
        let changed = |change: &Array1<f64>| {
            part.sum.clone().plus(1.0, &Sum::new(expansion, change, &[], &zeros))
        };
        for _ in 0..ROUNDS {
            control.check()?;
            let violated = self.falls(&changed(&change), NEGLIGIBLE);
            if violated.is_empty() {
                break;
            }
            let binding =
                steps.into_iter().zip(multipliers).filter(|(_, multiplier)| *multiplier > 0.0);
            (steps, multipliers) = binding.unzip();
            for step in violated {
                if !steps.contains(&step) {
                    steps.push(step);
                    multipliers.push(0.0);
                }
            }
            change = self.solve(&part.sum, &steps, &mut multipliers);
        }
        let mut sum = if steps.is_empty() { part.sum.clone() } else { changed(&change) };
        for step in self.falls(&sum, 0.0) {
            let curve = (step.variable, None);
            let lift = Array2::from_shape_fn(expansion.grid.shape(curve), |(knot, _)| {
                f64::from(knot > step.knot)
            });
            sum.add_table(curve, -step.direction * step.rise(&sum), &lift);
        }
        Ok(Part {
            sum,
            held_out: expansion.forward(&change, &expansion.grid.all()) + part.held_out,
        })
    }

    /// The steps at which the function can go the wrong way by more than `tolerance`.
    fn falls(&self, sum: &Sum, tolerance: f64) -> Vec<Step> {
        let steps = self.directions.iter().flat_map(|&own| {
            let knots = self.expansion.grid.axes[own.0].mass.len();
            (0..knots - 1).map(move |knot| Step::least(sum, own, knot))
        });
        steps.filter(|step| step.rise(sum) < -tolerance).collect()
    }

    /// The least change after which none of `steps` falls, by coordinate ascent on the dual
    /// (Hildreth, 1957).
    fn solve(&self, sum: &Sum, steps: &[Step], multipliers: &mut [f64]) -> Array1<f64> {
        let shape = (steps.len(), self.expansion.coef().len());
        let (mut gradients, mut moves) = (Array2::zeros(shape), Array2::zeros(shape));
        for (k, step) in steps.iter().enumerate() {
            let gradient = step.gradient(&self.expansion);
            gradients.row_mut(k).assign(&gradient);
            moves.row_mut(k).assign(&self.curvature.solve(gradient));
        }
        let couplings = linalg::multiply(&gradients, &moves.t());
        let rises = Vec::from_iter(steps.iter().map(|step| step.rise(sum)));
        for _ in 0..SWEEPS {
            for (k, coupling) in couplings.outer_iter().enumerate() {
                let rise =
                    rises[k] + linalg::vector::dot(linalg::vector::flat(&coupling), multipliers);
                multipliers[k] = (multipliers[k] - rise / coupling[k]).max(0.0);
            }
        }
        linalg::product(moves.t(), &ndarray::aview1(multipliers))
    }
}
