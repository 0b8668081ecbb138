//! The simplex method on stored columns: steepest edges, and steps that pass many vertices at once.

use ndarray::{Array1, Array2, Axis};

use super::edges::{Constraint, Edges};
use crate::linalg::product;
use crate::linalg::vector::{add_scaled, flat, flat_mut};
use crate::objective::problem::Stop;
use crate::runtime::error::Result;

/// An edge descends if its slope is below minus this, for unit length.
const FLAT: f64 = 1e-12;
/// A constraint that moves less than this, for an edge of unit length, is no safe pivot.
const SMALLEST_PIVOT: f64 = 1e-10;
/// A basis whose inverse has a larger entry is singular but for rounding.
const LARGEST_INVERSE: f64 = 1e11;

/// `minimise Σ weights_i ρ(y_i − Σ_j coef_j columns_ji) + Σ l1_j |coef_j|`.
pub struct Programme<'a> {
    /// As rows, each of about unit weighted length.
    pub columns: Array2<f64>,
    pub l1: Array1<f64>,
    pub y: &'a Array1<f64>,
    pub weights: &'a Array1<f64>,
    pub level: f64,
}

/// A point with the constraints that hold there. It is a vertex once every held column is
/// penalised and held at zero; before that, a column can be held anywhere.
pub struct Vertex<'a> {
    programme: &'a Programme<'a>,
    pub coef: Array1<f64>,
    pub edges: Edges,
    residuals: Array1<f64>,
    /// The loss's weighted slope at each residual, and zero at interpolated rows.
    duals: Array1<f64>,
    /// The side of zero on which each basic coefficient lies, and zero for the others.
    signs: Array1<f64>,
    /// The objective's gradient, without the terms of the active constraints.
    gradient: Array1<f64>,
}

/// A breakpoint that lies `distance` along an edge and raises the objective's slope by `rise`.
#[derive(Clone, Copy)]
struct Breakpoint {
    distance: f64,
    rise: f64,
    constraint: Constraint,
}

impl<'a> Vertex<'a> {
    /// The point at which the `basic` columns interpolate `rows` and the others keep their `coef`.
    /// With no such point, every column is held at `coef`.
    pub fn new(
        programme: &'a Programme<'a>,
        coef: Array1<f64>,
        basic: Vec<usize>,
        rows: &[usize],
    ) -> Self {
        let Programme { columns, l1, y, weights, level } = programme;
        let trusted = |edges: &Edges| {
            (0..rows.len())
                .all(|edge| edges.direction(edge).iter().all(|entry| entry.abs() < LARGEST_INVERSE))
        };
        let edges = Edges::new(columns, basic, rows)
            .filter(trusted)
            .or_else(|| Edges::new(columns, Vec::new(), &[]));
        let (observations, width) = (y.len(), coef.len());
        let mut vertex = Self {
            programme,
            coef,
            edges: edges.expect("an empty basis is never singular"),
            residuals: Array1::zeros(observations),
            duals: Array1::zeros(observations),
            signs: Array1::zeros(width),
            gradient: Array1::zeros(width),
        };
        vertex.coef = vertex.interpolating(y);
        vertex.residuals = *y - product(columns.t(), &vertex.coef);
        vertex.duals =
            vertex.residuals.mapv(|residual| level - f64::from(residual < 0.0)) * *weights;
        vertex.edges.rows().into_iter().for_each(|i| vertex.duals[i] = 0.0);
        vertex.edges.basic.iter().for_each(|&j| vertex.signs[j] = vertex.coef[j].signum());
        vertex.gradient = l1 * &vertex.signs - product(columns.view(), &vertex.duals);
        vertex.edges.price(flat(&vertex.gradient));
        vertex
    }

    /// The coefficients that meet this point's constraints for the response `y`.
    pub fn interpolating(&self, y: &Array1<f64>) -> Array1<f64> {
        let (columns, rows) = (&self.programme.columns, self.edges.rows());
        let block = columns.select(Axis(1), &rows);
        let mut coef = self.coef.clone();
        // The second round corrects the rounding of the first.
        for _ in 0..2 {
            let misfit = y.select(Axis(0), &rows) - product(block.t(), &coef);
            let edges = (0..coef.len())
                .filter(|&edge| matches!(self.edges.active[edge], Constraint::Row(_)));
            let mut change = vec![0.0; rows.len()];
            edges.zip(misfit).for_each(|(edge, misfit)| {
                add_scaled(&mut change, misfit, self.edges.direction(edge))
            });
            self.edges.basic.iter().zip(change).for_each(|(&j, change)| coef[j] += change);
        }
        coef
    }

    /// The dual variable `u`, which is feasible for these columns once no edge descends.
    pub fn duals(&self) -> Array1<f64> {
        let mut duals = self.duals.clone();
        for (&constraint, &slope) in self.edges.active.iter().zip(&self.edges.slopes) {
            if let Constraint::Row(i) = constraint {
                duals[i] = slope;
            }
        }
        duals
    }

    /// Takes steps until no edge descends or `stop.max_iter` is reached, and returns their number.
    pub fn descend(&mut self, stop: Stop) -> Result<usize> {
        for steps in 0..stop.max_iter {
            stop.control.check()?;
            let moved =
                self.steepest().is_some_and(|(edge, sign, slope)| self.step(edge, sign, slope));
            if !moved {
                return Ok(steps);
            }
        }
        Ok(stop.max_iter)
    }

    /// The edge to follow, the way to go along it, and the objective's slope that way.
    /// A column that is not held at a breakpoint goes first, even if its edge is flat.
    fn steepest(&self) -> Option<(usize, f64, f64)> {
        let Programme { l1, weights, level, .. } = self.programme;
        let candidates = self.edges.active.iter().enumerate().filter_map(|(edge, &constraint)| {
            // The range of the constraint's own slope.
            let (low, high) = match constraint {
                Constraint::Row(i) => (-level * weights[i], (1.0 - level) * weights[i]),
                Constraint::Column(j) if self.coef[j] == 0.0 => (-l1[j], l1[j]),
                Constraint::Column(j) => {
                    (l1[j] * self.coef[j].signum(), l1[j] * self.coef[j].signum())
                }
            };
            let (forwards, backwards) =
                (self.edges.slopes[edge] + high, -self.edges.slopes[edge] - low);
            let (sign, slope) =
                if forwards <= backwards { (1.0, forwards) } else { (-1.0, backwards) };
            let steepness = slope.min(0.0).powi(2) / self.edges.lengths[edge];
            (low == high || steepness > FLAT * FLAT)
                .then_some(((low == high, steepness), (edge, sign, slope)))
        });
        candidates
            .max_by(|a, b| a.0.0.cmp(&b.0.0).then(a.0.1.total_cmp(&b.0.1)))
            .map(|(_, choice)| choice)
    }

    /// Goes to the lowest point along an edge. Returns false if rounding leaves it no breakpoint to
    /// stop at.
    fn step(&mut self, edge: usize, sign: f64, slope: f64) -> bool {
        let released = self.edges.active[edge];
        let mut change: Vec<(usize, f64)> = self
            .edges
            .basic
            .iter()
            .zip(self.edges.direction(edge))
            .map(|(&j, entry)| (j, sign * entry))
            .collect();
        if let Constraint::Column(j) = released {
            change.push((j, sign));
            self.set_sign(j, if self.coef[j] == 0.0 { sign } else { self.coef[j].signum() });
        }
        let fitted_change = combine(&self.programme.columns, &change);
        let smallest = SMALLEST_PIVOT * self.edges.lengths[edge].sqrt();
        let mut breakpoints = self.breakpoints(&change, &fitted_change, smallest, -slope);
        let Some(passed) = passed_breakpoints(&mut breakpoints, -slope) else {
            return false;
        };

        let Breakpoint { distance, constraint: blocking, .. } = breakpoints[passed];
        change.iter().for_each(|&(j, change)| self.coef[j] += distance * change);
        self.residuals.scaled_add(-distance, &fitted_change);
        let Programme { columns, weights, level, .. } = self.programme;
        for breakpoint in &breakpoints[..passed] {
            match breakpoint.constraint {
                Constraint::Row(i) => {
                    self.set_dual(i, weights[i] * (level - f64::from(self.duals[i] > 0.0)))
                }
                Constraint::Column(j) => self.set_sign(j, -self.signs[j]),
            }
        }
        if let Constraint::Row(i) = released {
            self.set_dual(i, weights[i] * (level - f64::from(sign > 0.0)));
        }
        let normal = match blocking {
            Constraint::Row(i) => {
                self.set_dual(i, 0.0);
                self.residuals[i] = 0.0;
                columns.column(i).to_vec()
            }
            Constraint::Column(j) => {
                self.set_sign(j, 0.0);
                self.coef[j] = 0.0;
                (0..self.coef.len()).map(|k| f64::from(k == j)).collect()
            }
        };
        self.edges.exchange(edge, blocking, &normal, flat(&self.gradient));
        true
    }

    /// The nearest of the residuals and penalised coefficients that are heading for zero: enough to
    /// raise the slope by `needed`, or else all of them.
    fn breakpoints(
        &self,
        change: &[(usize, f64)],
        fitted_change: &Array1<f64>,
        smallest: f64,
        needed: f64,
    ) -> Vec<Breakpoint> {
        let Programme { l1, weights, .. } = self.programme;
        let (distances, mut reach) =
            row_distances(flat(&self.residuals), flat(fitted_change), flat(&self.duals), smallest);
        loop {
            let rows = distances.iter().enumerate().filter(|&(_, &distance)| distance <= reach);
            let mut breakpoints = Vec::with_capacity(128);
            breakpoints.extend(rows.map(|(i, &distance)| Breakpoint {
                distance,
                rise: weights[i] * fitted_change[i].abs(),
                constraint: Constraint::Row(i),
            }));
            for &(j, speed) in change {
                let distance = (-self.coef[j] / speed).max(0.0);
                if distance <= reach && l1[j] > 0.0 && -speed * self.signs[j] > smallest {
                    breakpoints.push(Breakpoint {
                        distance,
                        rise: 2.0 * l1[j] * speed.abs(),
                        constraint: Constraint::Column(j),
                    });
                }
            }
            let rise: f64 = breakpoints.iter().map(|breakpoint| breakpoint.rise).sum();
            if (rise >= needed && !breakpoints.is_empty()) || reach == f64::MAX {
                return breakpoints;
            }
            let farther = reach * (2.0 * needed / rise).max(4.0);
            reach = if farther > reach { farther.min(f64::MAX) } else { f64::MAX };
        }
    }

    fn set_dual(&mut self, row: usize, dual: f64) {
        self.gradient.scaled_add(self.duals[row] - dual, &self.programme.columns.column(row));
        self.duals[row] = dual;
    }

    fn set_sign(&mut self, column: usize, sign: f64) {
        self.gradient[column] += self.programme.l1[column] * (sign - self.signs[column]);
        self.signs[column] = sign;
    }
}

/// How far each residual is from zero along the edge, or infinity if it is not heading there; and a
/// finite distance within which lie a few dozen of them.
#[multiversion::multiversion(targets("x86_64+avx512f", "x86_64+avx2+fma"))]
fn row_distances(
    residuals: &[f64],
    speeds: &[f64],
    duals: &[f64],
    smallest: f64,
) -> (Vec<f64>, f64) {
    let mut distances = vec![0.0; residuals.len()];
    for (((distance, residual), speed), dual) in
        distances.iter_mut().zip(residuals).zip(speeds).zip(duals)
    {
        let heading = speed * dual > smallest * dual.abs();
        *distance = if heading { (residual / speed).max(0.0) } else { f64::INFINITY };
    }
    let mut nearest = [f64::MAX; 8];
    for lanes in distances.as_chunks::<8>().0 {
        nearest =
            std::array::from_fn(|k| if lanes[k] < nearest[k] { lanes[k] } else { nearest[k] });
    }
    (distances, nearest.into_iter().fold(0.0, f64::max))
}

/// `Σ factor · columns[j]`.
#[multiversion::multiversion(targets("x86_64+avx512f", "x86_64+avx2+fma"))]
fn combine(columns: &Array2<f64>, factors: &[(usize, f64)]) -> Array1<f64> {
    let mut total = Array1::zeros(columns.ncols());
    let (sums, length) = (flat_mut(&mut total), columns.ncols());
    let column = |j: usize| &flat(columns)[j * length..][..length];
    let (quartets, rest) = factors.as_chunks::<4>();
    for quartet in quartets {
        let [(a, x), (b, y), (c, z), (d, w)] = quartet.map(|(j, factor)| (column(j), factor));
        for ((((sum, a), b), c), d) in sums.iter_mut().zip(a).zip(b).zip(c).zip(d) {
            *sum += (a * x + b * y) + (c * z + d * w);
        }
    }
    for &(j, factor) in rest {
        add_scaled(sums, factor, column(j));
    }
    total
}

/// Finds the breakpoint at which the slope has risen by `needed`, and puts the nearer ones first.
fn passed_breakpoints(breakpoints: &mut [Breakpoint], mut needed: f64) -> Option<usize> {
    // Most steps pass few breakpoints, so the nearest are sorted first, in batches that grow.
    let (mut start, mut batch) = (0, 8);
    while start < breakpoints.len() {
        let rest = &mut breakpoints[start..];
        let count = batch.min(rest.len());
        rest.select_nth_unstable_by_key(count - 1, |breakpoint| {
            breakpoint.distance.abs().to_bits()
        });
        rest[..count].sort_unstable_by_key(|breakpoint| breakpoint.distance.abs().to_bits());
        for (position, breakpoint) in rest[..count].iter().enumerate() {
            needed -= breakpoint.rise;
            if needed <= 0.0 {
                return Some(start + position);
            }
        }
        (start, batch) = (start + count, 8 * batch);
    }
    breakpoints.len().checked_sub(1)
}
