//! One set's state, and the steps of the splitting that act on it alone.

use ndarray::{Array2, ArrayView1, ArrayViewMut1};
use serde::{Deserialize, Serialize};

use super::projection::Projection;
use super::steps::Steps;
use super::thresholding::Thresholding;
use crate::linalg::Real;
use crate::linalg::vector::{flat, flat_mut};
use crate::objective::loss::Loss;
use crate::objective::penalty::Penalty;
use crate::objective::penalty::matrix::{Kind, MatrixNorm, group_threshold};
use crate::runtime::error::Result;

/// Over-relaxation. Two is the limit of convergence, and the inexact thresholding needs some room.
const RELAXATION: f32 = 1.8;

/// The objective in the batch's units, in which `y` has unit spread and `X` unit trace.
pub struct Terms<'a> {
    pub loss: Loss,
    pub l1: Vec<f32>,
    ridge: f32,
    /// Each with its strength.
    norms: Vec<(&'a MatrixNorm, f32)>,
    pub has_entrywise: bool,
    tolerance: f32,
}

impl<'a> Terms<'a> {
    pub fn new(
        loss: Loss,
        penalty: &'a Penalty,
        spread: f64,
        projection: &Projection,
        tolerance: f32,
    ) -> Self {
        let unit = (projection.scale * loss.slope_scale(spread)).recip();
        let scaled = |alpha: f64| (alpha * unit).min(1e15) as f32;
        Self {
            loss,
            l1: penalty.entrywise.l1.iter().map(|&l1| scaled(l1)).collect(),
            ridge: scaled(penalty.entrywise.ridge * spread / projection.scale),
            norms: penalty.norms.iter().map(|norm| (norm, scaled(norm.alpha))).collect(),
            has_entrywise: !penalty.entrywise.is_zero(),
            tolerance,
        }
    }
}

/// One term's copy of the fitted values, of the coefficient or of its matrix.
#[derive(Clone, Serialize, Deserialize)]
pub struct Replica {
    /// The weight of its disagreement with the consensus; its step is the inverse.
    pub rho: f32,
    /// The multiplier over `rho`.
    pub offset: Vec<f32>,
    /// The proximal point less the consensus.
    error: Vec<f32>,
}

impl Replica {
    fn zero(length: usize) -> Self {
        Self { rho: 0.0, offset: vec![0.0; length], error: vec![0.0; length] }
    }

    fn set_rho(&mut self, rho: f32) {
        if rho != self.rho {
            let ratio = std::mem::replace(&mut self.rho, rho) / rho;
            self.offset.iter_mut().for_each(|offset| *offset *= ratio);
        }
    }

    /// Updates the multiplier, given the change that the projection asks of the consensus.
    #[inline(always)]
    fn follow(&mut self, change: impl Iterator<Item = f32>) {
        for ((offset, error), change) in self.offset.iter_mut().zip(&self.error).zip(change) {
            *offset += RELAXATION * (change - error);
        }
    }
}

/// It is also the warm start for another loss or penalty.
#[derive(Clone, Serialize, Deserialize)]
pub struct Iterate {
    /// The consensus: the coefficient, then the unpenalised coordinates.
    pub(super) unknowns: Vec<f32>,
    pub(super) fitted: Vec<f32>,
    pub(super) rows: Replica,
    pub(super) entries: Replica,
    /// The unpenalised coordinates meet the same ridge, so their copy weighs as all the others do.
    unpenalised: Replica,
    pub(super) norms: Vec<(Replica, Thresholding)>,
}

impl Iterate {
    pub(super) fn zero(observations: usize, coordinates: usize, unknowns: usize) -> Self {
        Self {
            unknowns: vec![0.0; unknowns],
            fitted: vec![0.0; observations],
            rows: Replica::zero(observations),
            entries: Replica::zero(coordinates),
            unpenalised: Replica::zero(unknowns - coordinates),
            norms: Vec::new(),
        }
    }

    /// The same fit in other coordinates. The `k`-th is `unit` times this one's `sources[k]`, or
    /// else zero. The matrix norms are dropped.
    pub(super) fn in_coordinates(&self, sources: &[Option<usize>], unit: f32) -> Self {
        let moved = |values: &[f32]| -> Vec<f32> {
            sources.iter().map(|source| source.map_or(0.0, |j| unit * values[j])).collect()
        };
        let Replica { rho, offset, .. } = &self.entries;
        let entries = Replica::zero(sources.len());
        Self {
            unknowns: [&moved(&self.unknowns), &self.unknowns[offset.len()..]].concat(),
            fitted: self.fitted.clone(),
            rows: self.rows.clone(),
            entries: Replica { rho: rho / unit.powi(2), offset: moved(offset), ..entries },
            unpenalised: self.unpenalised.clone(),
            norms: Vec::new(),
        }
    }

    /// Gives each matrix norm a copy. The multipliers must stay in balance, so if the norms have
    /// changed, they all start again.
    pub(super) fn adapt_to(&mut self, terms: &Terms) {
        if self.norms.len() != terms.norms.len() {
            let fresh = |(norm, _): &(&MatrixNorm, _)| {
                (Replica::zero(norm.entries.len()), Default::default())
            };
            self.norms = terms.norms.iter().map(fresh).collect();
            self.rows.offset.fill(0.0);
            self.entries.offset.fill(0.0);
            self.unpenalised.offset.fill(0.0);
        }
    }

    /// Moves each copy to its term's proximal point, and writes what the copies ask of the
    /// consensus.
    pub(super) fn shrink(
        &mut self,
        y: &[f32],
        terms: &Terms,
        steps: &Steps,
        mut rows: ArrayViewMut1<f32>,
        mut unknowns: ArrayViewMut1<f32>,
    ) -> Result<()> {
        self.rows.set_rho(steps.rhos[0]);
        self.entries.set_rho(steps.rhos[1]);
        let (total, mean_error) = (steps.rhos[1..].iter().sum::<f32>(), flat_mut(&mut unknowns));
        self.shrink_entrywise(y, terms, steps.rhos[1] / total, mean_error);
        // With no penalty, the proximal step is the identity.
        self.unpenalised.set_rho(total);
        self.unpenalised.error.clone_from(&self.unpenalised.offset);
        mean_error[terms.l1.len()..].copy_from_slice(&self.unpenalised.error);
        flat_mut(&mut rows).copy_from_slice(&self.rows.error);

        for (k, (copy, thresholding)) in self.norms.iter_mut().enumerate() {
            let (norm, alpha) = terms.norms[k];
            copy.set_rho(steps.rhos[2 + k]);
            let entries = flat(&norm.entries);
            let input = (entries.iter().zip(&copy.offset))
                .map(|(&(j, factor), offset)| factor as f32 * self.unknowns[j] + offset);
            let input =
                Array2::from_shape_vec(norm.entries.dim(), input.collect()).expect("a lift");
            let threshold = alpha / copy.rho;
            let shrunk = match norm.kind {
                Kind::RowGroups => {
                    group_threshold(input.mapv(f64::from), threshold.into()).mapv(f32::of)
                }
                Kind::Nuclear | Kind::SymmetricNuclear => {
                    thresholding.apply(&input, threshold, terms.tolerance)?
                }
            };
            let moves = flat(&shrunk).iter().zip(flat(&input)).zip(&copy.offset);
            for ((error, ((shrunk, input), offset)), &(j, factor)) in
                copy.error.iter_mut().zip(moves).zip(entries)
            {
                *error = shrunk - input + offset;
                mean_error[j] += copy.rho / total * factor as f32 * *error;
            }
        }
        Ok(())
    }

    fn shrink_entrywise(&mut self, y: &[f32], terms: &Terms, share: f32, mean_error: &mut [f32]) {
        #[multiversion::multiversion(targets("x86_64+avx512f", "x86_64+avx2+fma"))]
        fn run(state: &mut Iterate, y: &[f32], terms: &Terms, share: f32, mean_error: &mut [f32]) {
            let (Replica { rho, offset, error }, loss) = (&mut state.rows, terms.loss);
            let step = f64::from(rho.recip());
            for (((error, offset), fitted), y) in
                error.iter_mut().zip(&*offset).zip(&state.fitted).zip(y)
            {
                *error = offset + loss.prox_move((y - fitted - offset).into(), step) as f32;
            }
            let Replica { rho, offset, error } = &mut state.entries;
            let (step, shrink) = (rho.recip(), (1.0 + terms.ridge / *rho).recip());
            for (((error, offset), coef), l1) in
                error.iter_mut().zip(&*offset).zip(&state.unknowns).zip(&terms.l1)
            {
                let input = coef + offset;
                *error = shrink * (input - input.max(-step * l1).min(step * l1)) - coef;
            }
            mean_error.iter_mut().zip(error).for_each(|(mean, error)| *mean = share * *error);
        }
        run(self, y, terms, share, mean_error);
    }

    /// Moves the consensus by these changes, and updates the multipliers.
    pub(super) fn agree(
        &mut self,
        terms: &Terms,
        rows: ArrayView1<f32>,
        unknowns: ArrayView1<f32>,
    ) {
        #[multiversion::multiversion(targets("x86_64+avx512f", "x86_64+avx2+fma"))]
        fn step(values: &mut [f32], copy: &mut Replica, change: &[f32]) {
            values.iter_mut().zip(change).for_each(|(value, change)| *value += RELAXATION * change);
            copy.follow(change.iter().copied());
        }
        let change = flat(&unknowns);
        step(&mut self.fitted, &mut self.rows, flat(&rows));
        step(&mut self.unknowns, &mut self.entries, change);
        self.unpenalised.follow(change[terms.l1.len()..].iter().copied());
        for ((copy, _), (norm, _)) in self.norms.iter_mut().zip(&terms.norms) {
            copy.follow(flat(&norm.entries).iter().map(|&(j, factor)| factor as f32 * change[j]));
        }
    }

    /// The copies' squared disagreement, which has the objective's units, over the objective. A norm
    /// is the product of its argument with its multiplier.
    pub(super) fn disagreement(&self, y: &[f32], weights: &[f32], terms: &Terms) -> f32 {
        let (mut rows, mut objective) = (0.0, 0.0);
        for (((error, weight), y), fitted) in
            self.rows.error.iter().zip(weights).zip(y).zip(&self.fitted)
        {
            rows += weight * error * error;
            objective += weight * terms.loss.value((y - fitted).clamp(-20.0, 20.0).into()) as f32;
        }
        let inner = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
        let mut squares = self.rows.rho * rows
            + self.entries.rho * inner(&self.entries.error, &self.entries.error);
        objective += (self.entries.rho * inner(&self.entries.offset, &self.unknowns)).max(0.0);
        for ((copy, _), (norm, _)) in self.norms.iter().zip(&terms.norms) {
            squares += copy.rho * inner(&copy.error, &copy.error);
            let lifted =
                flat(&norm.entries).iter().map(|&(j, factor)| factor as f32 * self.unknowns[j]);
            objective +=
                (copy.rho * lifted.zip(&copy.offset).map(|(a, b)| a * b).sum::<f32>()).max(0.0);
        }
        squares / objective.max(terms.loss.value(1e-5) as f32)
    }

    /// The entrywise term's proximal point, which has its exact zeros, or else the consensus.
    pub(super) fn write_estimate(&self, terms: &Terms, mut target: ArrayViewMut1<f32>) {
        target.assign(&ndarray::aview1(&self.unknowns));
        if terms.has_entrywise {
            target.iter_mut().zip(&self.entries.error).for_each(|(value, error)| *value += error);
        }
    }
}
