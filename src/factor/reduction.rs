//! `X` reduced to small cores, for every level and every fold at once.

use ndarray::{Array1, Array2, ArrayD, Axis, Slice, s};

use super::directions::{Signals, Variant};
use super::fit::{Fit, Task, room};
use super::moments::{Sample, moments};
use super::pass::Pass;
use super::reduced::{regress, scores};
use crate::data::Data;
use crate::data::symmetry::Probe;
use crate::linalg::tensor::{tucker_expand, views};
use crate::linalg::{self, vector::flat};
use crate::model::Model;
use crate::runtime::control::Control;
use crate::runtime::error::{Result, ensure};
use crate::selection::folds::Fold;

/// The reduction that one set of training rows gives at one level.
struct Projected {
    signals: Signals,
    factors: Vec<Array2<f64>>,
    /// The core of every observation, held out or not.
    cores: ArrayD<f64>,
}

pub struct Reduction<'a, 'x> {
    pub task: Task<'a, 'x>,
    pub folds: Vec<Fold<'x>>,
    pub symmetric: bool,
    pub control: &'a Control<'a>,
    /// For each fold and then for all the data, one for each level.
    projected: Vec<Vec<Projected>>,
}

impl<'a, 'x> Reduction<'a, 'x> {
    /// Makes the first pass over `X`.
    pub fn new(
        task: Task<'a, 'x>,
        variant: Variant,
        cross_validated: bool,
        control: &'a Control<'a>,
    ) -> Result<Self> {
        task.check()?;
        let data = task.data;
        // Everything is read through passes, since `X` may be held elsewhere.
        let first = Pass { combinations: Array2::ones((1, 1)), ..Pass::default() }
            .run(&data.pick(&[0]), control)?
            .combinations
            .remove_axis(Axis(0));
        let folds = if cross_validated { Fold::all(data, task.splits)? } else { Vec::new() };
        let samples =
            control.map(folds.iter().map(|fold| &fold.train).chain([data]).collect(), |train| {
                let positions = data.positions_of(train);
                let spread_out = |values: Array1<f64>| {
                    let mut all = Array1::zeros(data.len());
                    positions
                        .iter()
                        .zip(values)
                        .for_each(|(&position, value)| all[position] += value);
                    all
                };
                let scores = task
                    .losses
                    .iter()
                    .map(|&loss| Ok(spread_out(scores(train, loss, control)?)))
                    .collect::<Result<_>>()?;
                Ok(Sample { weights: spread_out(train.weights()), scores })
            })?;
        let probe = Probe::new(data.shape(), flat(&first), data.len());
        let moments =
            moments(data, &first, &samples, variant.covariance(), probe.as_ref(), control)?;
        let symmetric = moments[0].symmetric;
        let projected = control.map(moments, |moments| {
            let unprojected =
                |signals| Projected { signals, factors: Vec::new(), cores: ArrayD::zeros(vec![0]) };
            Ok(Signals::all(&moments, variant)?.into_iter().map(unprojected).collect())
        })?;
        Ok(Self { task, folds, symmetric, control, projected })
    }

    /// The index that stands for all the data, after those of the folds.
    pub fn whole(&self) -> usize {
        self.folds.len()
    }

    pub fn train(&self, set: usize) -> &Data<'x> {
        self.folds.get(set).map_or(self.task.data, |fold| &fold.train)
    }

    /// The ranks at which the signal's eigenvalues fall most steeply, lowered until the rows can
    /// bear them.
    pub fn ratio_ranks(&self, level: usize, max_rank: usize) -> Result<Vec<usize>> {
        ensure!(max_rank >= 1, "max_rank must be at least 1, got 0");
        let data = self.task.data;
        let root = (data.effective_size() - data.covariates.ncols() as f64).max(1.0).sqrt();
        let most = max_rank.saturating_add(1).min(root.round() as usize);
        let counts: Vec<usize> =
            data.shape().iter().map(|&size| most.min(size).min(data.entries() / size)).collect();
        let mut ranks =
            self.projected[self.whole()][level].signals.eigenvalue_ratio_ranks(&counts)?;
        while !self.allows(&ranks) {
            let largest = ranks.iter().copied().max().unwrap_or(1);
            ranks.iter_mut().for_each(|rank| *rank = (*rank).min(largest - 1));
        }
        Ok(ranks)
    }

    /// Whether every set of training rows can bear a core of these ranks.
    pub fn allows(&self, ranks: &[usize]) -> bool {
        let slopes = if self.symmetric && ranks[0] == ranks[1] {
            ranks[0] * (ranks[0] + 1) / 2
        } else {
            ranks.iter().product()
        };
        ranks.iter().zip(self.task.data.shape()).all(|(rank, size)| (1..=*size).contains(rank))
            && (0..=self.whole()).all(|set| slopes <= room(self.train(set)))
    }

    /// Makes sure that these ranks can be fitted. A search will ask for more, so it is given some
    /// spare.
    pub fn reach(&mut self, ranks: &[usize]) -> Result<()> {
        let factors = &self.projected[0][0].factors;
        if !factors.is_empty()
            && factors.iter().zip(ranks).all(|(factor, &rank)| rank <= factor.ncols())
        {
            return Ok(());
        }
        let spare = if self.folds.is_empty() { 0 } else { 3 };
        let enough = |(mode, &size): (usize, &usize)| {
            (ranks[mode] + spare)
                .min(size)
                .max(factors.get(mode).map_or(0, |factor| factor.ncols()))
        };
        self.project(&self.task.data.shape().iter().enumerate().map(enough).collect::<Vec<_>>())
    }

    /// Makes a pass over `X`, after which any ranks up to these can be fitted.
    fn project(&mut self, ranks: &[usize]) -> Result<()> {
        let all = self.projected.iter().flatten().collect();
        let projections = self.control.map(all, |projected: &Projected| {
            self.control.check()?;
            projected.signals.factors(ranks)
        })?;
        let pass = Pass { projections, ..Pass::default() };
        let cores = pass.run(self.task.data, self.control)?.cores;
        for ((projected, factors), cores) in
            self.projected.iter_mut().flatten().zip(pass.projections).zip(cores)
        {
            let shape: Vec<usize> = std::iter::once(self.task.data.len())
                .chain(factors.iter().map(|factor| factor.ncols()))
                .collect();
            (projected.cores, projected.factors) = (
                ArrayD::from_shape_vec(shape, cores).expect("one core for each observation"),
                factors,
            );
        }
        Ok(())
    }

    fn cores(&self, set: usize, level: usize, ranks: &[usize], rows: &Data) -> ArrayD<f64> {
        let leading =
            self.projected[set][level].cores.slice_each_axis(|axis| match axis.axis.index() {
                0 => Slice::from(..),
                mode => Slice::from(..ranks[mode - 1]),
            });
        let (positions, size) =
            (self.task.data.positions_of(rows), ranks.iter().product::<usize>());
        let flat = leading.to_shape((leading.shape()[0], size)).expect("same size");
        linalg::row_major(flat.select(Axis(0), &positions))
            .into_shape_with_order([&[positions.len()], ranks].concat())
            .expect("one core for each row")
    }

    fn core_model(&self, set: usize, level: usize, ranks: &[usize]) -> Result<Model> {
        let (train, Task { losses, fit_intercept, .. }) = (self.train(set), self.task);
        regress(
            train,
            self.cores(set, level, ranks, train).view(),
            losses[level],
            fit_intercept,
            self.control,
        )
    }

    pub fn fit(&self, set: usize, level: usize, ranks: &[usize]) -> Result<Fit> {
        let model = self.core_model(set, level, ranks)?;
        let factors = self.projected[set][level].factors.iter().zip(ranks);
        let factors: Vec<Array2<f64>> =
            factors.map(|(factor, &rank)| factor.slice(s![.., ..rank]).to_owned()).collect();
        let (coef, core) =
            (tucker_expand(model.coef.view(), &views(&factors))?, model.coef.clone());
        Ok(Fit::new(Model { coef, ..model }, factors, core))
    }

    /// The predictions for every fold's held-out rows, end to end.
    pub fn held_out(&self, level: usize, ranks: &[usize]) -> Result<Array1<f64>> {
        let predictions =
            self.control.map(self.folds.iter().enumerate().collect(), |(set, fold)| {
                self.core_model(set, level, ranks)?.predict(
                    self.cores(set, level, ranks, &fold.test).view(),
                    Some(fold.test.covariates.view()),
                )
            })?;
        Ok(predictions.into_iter().flatten().collect())
    }
}
