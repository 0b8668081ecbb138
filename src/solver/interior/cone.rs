//! A nuclear norm as two semidefinite cones, in Nesterov and Todd's scaling.
//!
//! For a symmetric `M`, `‖M‖_* = min tr(P + N)` over `M = P − N` with `P, N ⪰ 0`, and the dual
//! variable has `−I ⪯ G ⪯ I`. A rectangular `B` becomes `M = [0 B; Bᵀ 0]`, of twice the norm.

use std::ops::Range;

use ndarray::{Array1, Array2, Axis, concatenate, s};

use super::barrier::{Barrier, Lengths, Target, centred_slacks};
use crate::linalg::vector::scale_rows;
use crate::linalg::{self, Cholesky, multiply};
use crate::objective::normal::Normal;
use crate::objective::penalty::matrix::MatrixNorm;
use crate::runtime::error::{Error, Result};

/// `a m aᵀ`, exactly symmetric.
fn congruence(a: &Array2<f64>, m: &Array2<f64>) -> Array2<f64> {
    let product = multiply(&multiply(a, m), &a.t());
    (&product + &product.t()) / 2.0
}

fn upper_factor(m: Array2<f64>) -> Result<Array2<f64>> {
    Ok(Cholesky::new(m).ok_or(Error::Numerical("a cone was left".into()))?.into_upper())
}

/// One positive part and its slack `alpha I − sign · G`.
#[derive(Default)]
struct Side {
    sign: f64,
    part: Array2<f64>,
    slack: Array2<f64>,
    /// `R`, for which `R⁻¹ part R⁻ᵀ = Rᵀ slack R = diag(lambda)`.
    scaling: Array2<f64>,
    lambda: Array1<f64>,
    /// What the two changes below add up to. All three are in the scaled space.
    drift: Array2<f64>,
    part_change: Array2<f64>,
    slack_change: Array2<f64>,
}

impl Side {
    /// Updates the scaling, and returns `R Rᵀ`.
    fn linearise(&mut self) -> Result<Array2<f64>> {
        let upper = upper_factor(self.part.clone())?;
        let (squares, vectors) = linalg::eigh(congruence(&upper, &self.slack))?;
        self.lambda = squares.sqrt();
        self.scaling = scale_rows(&vectors.dot(&upper), &self.lambda.powf(-0.5)).reversed_axes();
        Ok(linalg::gram(self.scaling.view()))
    }

    /// Sets the drift, and returns the part as it would be if the slack stood still.
    fn set_target(&mut self, target: Target) -> Array2<f64> {
        let lambda = &self.lambda;
        self.drift = Array2::from_diag(&(target.mu / lambda - lambda));
        if target.correction > 0.0 {
            let second_order = self.part_change.dot(&self.slack_change) * target.correction;
            self.drift -= &((&second_order + &second_order.t())
                / (lambda + &lambda.view().insert_axis(Axis(1))));
        }
        congruence(&self.scaling, &self.drift) + &self.part
    }

    fn respond(&mut self, dual_change: &Array2<f64>) -> Result<Lengths> {
        self.slack_change = congruence(&self.scaling.t().to_owned(), dual_change) * -self.sign;
        self.part_change = &self.drift - &self.slack_change;
        let roots = self.lambda.powf(-0.5);
        let longest_step = |change: &Array2<f64>| -> Result<f64> {
            let lowest = linalg::eigenvalues(scale_rows(change, &roots) * &roots)?[0];
            Ok(if lowest < 0.0 { -1.0 / lowest } else { f64::INFINITY })
        };
        Ok(Lengths {
            primal: longest_step(&self.part_change)?,
            dual: longest_step(&self.slack_change)?,
        })
    }

    fn complementarity(&self, lengths: Lengths) -> f64 {
        if self.part_change.is_empty() {
            return (&self.part * &self.slack).sum();
        }
        let lambda = Array2::from_diag(&self.lambda);
        ((&self.part_change * lengths.primal + &lambda)
            * (&self.slack_change * lengths.dual + lambda))
            .sum()
    }
}

/// `M[row, column]` and its mirror image each gain `factor` times an unknown.
struct Cell {
    row: usize,
    column: usize,
    unknown: usize,
    factor: f64,
}

pub struct Cone {
    /// In row-major order.
    cells: Vec<Cell>,
    unknowns: usize,
    /// The rows of `B` within `M`, and the first of its columns: zero if `B` is symmetric.
    height: usize,
    first_column: usize,
    value: Array2<f64>,
    value_change: Array2<f64>,
    dual_change: Array2<f64>,
    sides: [Side; 2],
    /// `T` and `D` of the curvature `ΔG = T (D ∘ Tᵀ ΔM T) Tᵀ`.
    frame: Array2<f64>,
    gains: Array2<f64>,
    /// `M − P + N` after the drifts.
    primal_residual: Array2<f64>,
}

impl Cone {
    /// The nuclear norm of a band of the term's rows, started on the central path.
    pub fn new(
        term: &MatrixNorm,
        band: Range<usize>,
        start: &Array1<f64>,
        mu: f64,
    ) -> Result<Self> {
        let entries = term.entries.slice(s![band, ..]);
        let (height, width) = entries.dim();
        let (first_column, alpha) =
            if term.is_symmetric() { (0, term.alpha) } else { (height, term.alpha / 2.0) };
        let cells = entries.indexed_iter().filter(|&((i, j), _)| i <= first_column + j).map(
            |((row, j), &(unknown, factor))| {
                let column = first_column + j;
                Cell {
                    row,
                    column,
                    unknown,
                    factor: if row == column { factor / 2.0 } else { factor },
                }
            },
        );
        let empty = || Array2::zeros((first_column + width, first_column + width));
        let mut cone = Self {
            cells: cells.collect(),
            unknowns: start.len(),
            height,
            first_column,
            value: empty(),
            value_change: empty(),
            dual_change: empty(),
            sides: Default::default(),
            frame: empty(),
            gains: empty(),
            primal_residual: empty(),
        };
        cone.value = cone.forward(start);
        let (values, vectors) = linalg::eigh(cone.value.clone())?;
        let spectral =
            |values: Array1<f64>| congruence(&vectors.t().to_owned(), &Array2::from_diag(&values));
        cone.sides = [1.0, -1.0].map(|sign| {
            let slacks = values.mapv(|value| centred_slacks(sign * value, 2.0 * alpha, mu).0);
            Side { sign, part: spectral(mu / &slacks), slack: spectral(slacks), ..Side::default() }
        });
        Ok(cone)
    }

    fn forward(&self, unknowns: &Array1<f64>) -> Array2<f64> {
        let mut half = Array2::zeros(self.value.dim());
        self.cells
            .iter()
            .for_each(|cell| half[[cell.row, cell.column]] = cell.factor * unknowns[cell.unknown]);
        &half + &half.t()
    }

    fn dual(&self) -> Array2<f64> {
        (&self.sides[1].slack - &self.sides[0].slack) / 2.0
    }

    /// The dual variable, in the shape of the band.
    pub fn multiplier(&self) -> Array2<f64> {
        let copies = if self.first_column == 0 { 1.0 } else { 2.0 };
        &self.dual().slice(s![..self.height, self.first_column..]) * copies
    }

    fn apply_curvature(&self, change: &Array2<f64>) -> Array2<f64> {
        congruence(&self.frame, &(congruence(&self.frame.t().to_owned(), change) * &self.gains))
    }

    /// Inverts `ΔG ↦ W₁ ΔG W₁ + W₂ ΔG W₂` in a frame where both scalings are diagonal.
    fn linearise(&mut self) -> Result<()> {
        let (first, second) = (self.sides[0].linearise()?, self.sides[1].linearise()?);
        let whitener = linalg::inverse(upper_factor(&first + &second)?.reversed_axes());
        let whitener = whitener.ok_or(Error::Numerical("a scaling is singular".into()))?;
        let frame = linalg::eigh(congruence(&whitener, &first))?.1.dot(&whitener);
        let [a, b] =
            [first, second].map(|scaling| (frame.dot(&scaling) * &frame).sum_axis(Axis(1)));
        self.gains = Array2::from_shape_fn(frame.dim(), |(i, j)| 1.0 / (a[i] * a[j] + b[i] * b[j]));
        self.frame = linalg::row_major(frame.reversed_axes());
        Ok(())
    }
}

impl Barrier for Cone {
    fn degree(&self) -> usize {
        2 * self.value.nrows()
    }

    /// Cells `(a, b)` and `(c, d)` meet in `2 Σ_ij T_ai T_bj D_ij (T_ci T_dj + T_di T_cj)`.
    fn add_hessian(&mut self, hessian: &mut Normal) -> Result<()> {
        self.linearise()?;
        // A design with a matrix norm is never sparse, so its coordinates lead the dense block.
        let hessian = &mut hessian.dense;
        let (frame, mut position) = (&self.frame, 0);
        for same_row in self.cells.chunk_by(|a, b| a.row == b.row) {
            let (row, first_column) = (same_row[0].row, same_row[0].column);
            let mixed = (frame * &frame.row(row)).dot(&self.gains);
            let side_by_side = |a: &Array2<f64>, b: &Array2<f64>, rows: Range<usize>| {
                let rows = s![rows, ..];
                linalg::row_major(concatenate![Axis(1), a.slice(rows), b.slice(rows)])
            };
            let left = side_by_side(&mixed, frame, row..self.height);
            let right = side_by_side(frame, &mixed, first_column..frame.nrows())
                .t()
                .as_standard_layout()
                .into_owned();
            for cell in same_row {
                let twice = concatenate![Axis(0), frame.row(cell.column), frame.row(cell.column)];
                let block = multiply(&(&left * &twice), &right);
                for (distance, other) in self.cells[position..].iter().enumerate() {
                    // The sum runs over ordered pairs, and only the upper triangle is kept.
                    let both_orders = distance > 0 && other.unknown == cell.unknown;
                    let factor = if both_orders { 4.0 } else { 2.0 } * cell.factor * other.factor;
                    hessian[[cell.unknown.min(other.unknown), cell.unknown.max(other.unknown)]] +=
                        factor * block[[other.row - row, other.column - first_column]];
                }
                position += 1;
            }
        }
        Ok(())
    }

    fn gradient(&mut self, target: Target) -> Array1<f64> {
        self.primal_residual =
            &self.value - self.sides[0].set_target(target) + self.sides[1].set_target(target);
        let dual = self.dual() + self.apply_curvature(&self.primal_residual);
        let mut gradient = Array1::zeros(self.unknowns);
        self.cells.iter().for_each(|cell| {
            gradient[cell.unknown] += 2.0 * cell.factor * dual[[cell.row, cell.column]]
        });
        gradient
    }

    fn respond(&mut self, change: &Array1<f64>) -> Result<Lengths> {
        self.value_change = self.forward(change);
        self.dual_change = self.apply_curvature(&(&self.value_change + &self.primal_residual));
        Ok(self.sides[0].respond(&self.dual_change)?.min(self.sides[1].respond(&self.dual_change)?))
    }

    fn complementarity(&self, lengths: Lengths) -> f64 {
        self.sides.iter().map(|side| side.complementarity(lengths)).sum()
    }

    fn advance(&mut self, lengths: Lengths) {
        self.value.scaled_add(lengths.primal, &self.value_change);
        for side in &mut self.sides {
            side.part.scaled_add(lengths.primal, &congruence(&side.scaling, &side.part_change));
            side.slack.scaled_add(-side.sign * lengths.dual, &self.dual_change);
            side.part_change = Array2::default((0, 0));
        }
    }
}
