//! `X` reduced to small cores, for every fold at once.

use ndarray::{Array1, Array2, ArrayD, ArrayViewD, Axis, Slice, s};

use super::directions::{Directions, Modes, Variant};
use super::fit::{Fit, Task, max_slopes, spread_over, weights_within};
use super::moments::moments;
use super::pass::Pass;
use super::reduced::{regress, scores};
use crate::data::Data;
use crate::data::symmetry::Probe;
use crate::linalg::tensor::{tucker_expand, views};
use crate::linalg::{self, vector::flat};
use crate::model::Model;
use crate::objective::loss::Loss;
use crate::runtime::control::Control;
use crate::runtime::error::{Result, ensure};
use crate::selection::folds::Fold;

/// A search will ask for higher ranks, and each pass over `X` gives it this many more.
const SPARE_RANKS: usize = 1;

/// What all levels share. A "set" of training rows is that of a fold, or last of all the whole data.
pub struct Reduction<'a, 'x> {
    pub task: Task<'a, 'x>,
    pub folds: &'a [Fold<'x>],
    pub symmetric: bool,
    pub control: &'a Control<'a>,
    /// One for each set.
    modes: Vec<Modes>,
    /// Without folds, the first pass has also given each level's covariance of `X` with its scores.
    cross: Array2<f64>,
}

/// The reduction at one level.
pub struct Projection<'a, 'x> {
    pub reduction: &'a Reduction<'a, 'x>,
    pub loss: Loss,
    sets: Vec<Projected<'a>>,
}

struct Projected<'a> {
    directions: Directions<'a>,
    factors: Vec<Array2<f64>>,
    /// The core of every observation, held out or not.
    cores: ArrayD<f64>,
}

/// For each pair, the scores of those training rows under that loss, as a row over all of `data`.
fn score_rows(data: &Data, pairs: Vec<(&Data, Loss)>, control: &Control) -> Result<Array2<f64>> {
    let shape = (pairs.len(), data.len());
    let rows = control
        .map(pairs, |(train, loss)| Ok(spread_over(data, train, &scores(train, loss, control)?)))?;
    Ok(Array2::from_shape_vec(shape, rows.into_iter().flatten().collect()).expect("whole rows"))
}

impl<'a, 'x> Reduction<'a, 'x> {
    /// Makes the first pass over `X`.
    pub fn new(
        task: Task<'a, 'x>,
        variant: Variant,
        folds: &'a [Fold<'x>],
        control: &'a Control<'a>,
    ) -> Result<Self> {
        let data = task.data;
        // Everything is read through passes, since `X` may be held elsewhere.
        let first = Pass::combining(Array2::ones((1, 1))).run(&data.pick(&[0]), control)?;
        let first = first.combinations.remove_axis(Axis(0));
        let sets = folds.iter().map(|fold| &fold.train).chain([data]);
        let weights: Vec<_> = sets.map(|train| weights_within(data, train)).collect();
        let losses = task.losses.iter().filter(|_| folds.is_empty());
        let scores = score_rows(data, losses.map(|&loss| (data, loss)).collect(), control)?;
        let probe = Probe::new(data.shape(), flat(&first), data.len());
        let moments = moments(
            data,
            &first,
            &weights,
            &scores,
            variant.covariance(),
            probe.as_ref(),
            control,
        )?;
        let symmetric = moments.symmetric;
        let modes = control
            .map(moments.covariances, |covariances| Modes::new(covariances, variant, symmetric))?;
        Ok(Self { task, folds, symmetric, control, modes, cross: moments.cross })
    }

    fn training_sets(&self) -> impl Iterator<Item = &Data<'x>> {
        self.folds.iter().map(|fold| &fold.train).chain([self.task.data])
    }

    /// The signals at one level. No ranks can be fitted until [`Self::reach`] has been called.
    pub fn at(&'a self, loss: Loss) -> Result<Projection<'a, 'x>> {
        let Self { task: Task { data, losses, .. }, control, .. } = *self;
        let cross =
            match losses.iter().position(|&own| own == loss).filter(|_| self.folds.is_empty()) {
                Some(index) => self.cross.select(Axis(0), &[index]),
                None => {
                    let scores = score_rows(
                        data,
                        self.training_sets().map(|train| (train, loss)).collect(),
                        control,
                    )?;
                    Pass::combining(scores).run(data, control)?.combinations
                }
            };
        let sets =
            control.map(cross.outer_iter().zip(&self.modes).collect(), |(cross, modes)| {
                let cross = cross.into_shape_with_order(data.shape()).expect("one observation");
                let directions = Directions::new(cross, modes)?;
                Ok(Projected { directions, factors: Vec::new(), cores: ArrayD::zeros(vec![0]) })
            })?;
        Ok(Projection { reduction: self, loss, sets })
    }

    /// Whether every set has more rows than a core of these ranks has unknowns.
    pub fn has_rows_for(&self, ranks: &[usize]) -> bool {
        let slopes = if self.symmetric && ranks[0] == ranks[1] {
            ranks[0] * (ranks[0] + 1) / 2
        } else {
            ranks.iter().product()
        };
        ranks.iter().zip(self.task.data.shape()).all(|(rank, size)| (1..=*size).contains(rank))
            && self.training_sets().all(|train| slopes <= max_slopes(train))
    }

    /// Makes sure that each of `all_ranks` can be fitted, with one pass over `X` if need be.
    pub fn reach(&self, projections: &mut [Projection], all_ranks: &[Vec<usize>]) -> Result<()> {
        let (data, known) = (self.task.data, &projections[0].sets[0].factors);
        let known = |mode: usize| known.get(mode).map_or(0, |factor| factor.ncols());
        let needed = |mode: usize| all_ranks.iter().map(|ranks| ranks[mode]).max().unwrap_or(1);
        if (0..data.shape().len()).all(|mode| needed(mode) <= known(mode)) {
            return Ok(());
        }
        let spare = if self.folds.is_empty() { 0 } else { SPARE_RANKS };
        let enough =
            |(mode, &size): (usize, &usize)| (needed(mode) + spare).max(known(mode)).min(size);
        let ranks: Vec<usize> = data.shape().iter().enumerate().map(enough).collect();

        let mut sets: Vec<_> =
            projections.iter_mut().flat_map(|projection| &mut projection.sets).collect();
        let projections = self.control.map(sets.iter_mut().collect(), |set| {
            self.control.check()?;
            set.directions.factors(&ranks)
        })?;
        let pass = Pass { projections, ..Pass::default() };
        let cores = pass.run(data, self.control)?.cores;
        for ((set, factors), cores) in sets.into_iter().zip(pass.projections).zip(cores) {
            let ranks = factors.iter().map(|factor| factor.ncols());
            let shape: Vec<usize> = std::iter::once(data.len()).chain(ranks).collect();
            set.cores =
                ArrayD::from_shape_vec(shape, cores).expect("one core for each observation");
            set.factors = factors;
        }
        Ok(())
    }
}

impl Projection<'_, '_> {
    fn whole(&self) -> usize {
        self.sets.len() - 1
    }

    /// The ranks at which the signal's eigenvalues fall most steeply, lowered until there are rows
    /// enough for them.
    pub fn ratio_ranks(&self, max_rank: usize) -> Result<Vec<usize>> {
        ensure!(max_rank >= 1, "max_rank must be at least 1, got 0");
        let data = self.reduction.task.data;
        let root = (data.effective_size() - data.covariates.ncols() as f64).max(1.0).sqrt();
        let most = max_rank.saturating_add(1).min(root.round() as usize);
        let counts: Vec<usize> =
            data.shape().iter().map(|&size| most.min(size).min(data.entries() / size)).collect();
        let ranks = self.sets[self.whole()].directions.eigenvalue_ratio_ranks(&counts)?;
        let capped = |cap: usize| Vec::from_iter(ranks.iter().map(|&rank| rank.min(cap)));
        let mut lowered = (2..most).rev().map(capped);
        Ok(lowered.find(|ranks| self.reduction.has_rows_for(ranks)).unwrap_or_else(|| capped(1)))
    }

    /// The core of every observation, in the leading columns of one set's factors.
    pub fn cores(&self, set: usize, ranks: &[usize]) -> ArrayViewD<'_, f64> {
        self.sets[set].cores.slice_each_axis(|axis| match axis.axis.index() {
            0 => Slice::from(..),
            mode => Slice::from(..ranks[mode - 1]),
        })
    }

    /// The cores of these `rows` alone.
    fn cores_of(&self, set: usize, ranks: &[usize], rows: &Data) -> ArrayD<f64> {
        let (cores, positions) =
            (self.cores(set, ranks), self.reduction.task.data.positions_of(rows));
        let flat =
            cores.to_shape((cores.shape()[0], ranks.iter().product::<usize>())).expect("same size");
        linalg::row_major(flat.select(Axis(0), &positions))
            .into_shape_with_order([&[positions.len()], ranks].concat())
            .expect("one core for each row")
    }

    fn core_model(&self, set: usize, ranks: &[usize], train: &Data) -> Result<Model> {
        let Reduction { task, control, .. } = self.reduction;
        regress(
            train,
            self.cores_of(set, ranks, train).view(),
            self.loss,
            task.fit_intercept,
            control,
        )
    }

    /// The exact fit to all the rows.
    pub fn fit(&self, ranks: &[usize]) -> Result<Fit> {
        let model = self.core_model(self.whole(), ranks, self.reduction.task.data)?;
        let factors = self.sets[self.whole()].factors.iter().zip(ranks);
        let factors: Vec<Array2<f64>> =
            factors.map(|(factor, &rank)| factor.slice(s![.., ..rank]).to_owned()).collect();
        let (coef, core) =
            (tucker_expand(model.coef.view(), &views(&factors))?, model.coef.clone());
        Ok(Fit::new(Model { coef, ..model }, self.loss, factors, core))
    }

    /// What the exact fit to one fold predicts for its held-out rows.
    pub fn predict_exactly(&self, fold: usize, ranks: &[usize]) -> Result<Array1<f64>> {
        let Fold { train, test, .. } = &self.reduction.folds[fold];
        self.core_model(fold, ranks, train)?
            .predict(self.cores_of(fold, ranks, test).view(), test.covariates.clone())
    }
}
