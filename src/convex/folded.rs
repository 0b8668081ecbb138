//! Rough fits to every fold at once, and their held-out predictions.
//!
//! The folds share the standardised design, which does not depend on `y`.

use std::sync::OnceLock;

use ndarray::{Array1, Axis};
use serde::{Deserialize, Serialize};

use super::fitter::Fitter;
use super::prepared::Prepared;
use super::recipe::{Frame, Recipe};
use super::settings::Settings;
use crate::data::Data;
use crate::data::job::{Job, run_all};
use crate::data::layout::Layout;
use crate::model::Model;
use crate::objective::penalty::Alphas;
use crate::runtime::control::Control;
use crate::runtime::error::Result;
use crate::selection::folds::Fold;
use crate::selection::split::Split;
use crate::solver::batch::{Batch, Estimate, Iterate};

/// The most sets of rows in one batch: ten folds, and all the rows. Each holds a factorisation, so
/// further batches are built as they are needed and not kept.
const MOST_SETS: usize = 11;
/// The tolerance of the default search. Its held-out losses are within about 0.8% of the optimum's
/// after 27 iterations; four times as much gives 1.3% after 17.
const ROUGH: f32 = 5e-4;
/// That of the published search, which has no average to make up for a near miss.
const CLOSE: f32 = 1e-5;

/// Where each set's last fit ended.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Start {
    iterates: Vec<Iterate>,
    /// The coefficients, which are the pilots of a second stage.
    pub coefs: Vec<Array1<f64>>,
}

/// Recipes to follow in turn, each from the fits of the one before. They differ only in the
/// strength of their last stage, or in their level.
#[derive(Serialize, Deserialize)]
pub struct Track {
    pub recipes: Vec<Recipe>,
    pub start: Start,
    /// Whether all the rows are fitted too, as one more set after the folds. First stages only.
    pub with_whole: bool,
}

/// A recipe that every fold has followed.
#[derive(Serialize, Deserialize)]
pub struct Trial {
    pub recipe: Recipe,
    /// For the held-out rows of all folds, end to end.
    pub predictions: Array1<f64>,
    /// The rough fit to all the rows, if the track asked for it.
    pub whole: Option<Model>,
    pub end: Start,
}

pub struct Folded<'a, 'x> {
    pub prepared: &'a Prepared,
    pub settings: &'a Settings,
    pub folds: Vec<Fold<'x>>,
    pub data: &'a Data<'x>,
    /// How many sets a batch may be asked for.
    sets: usize,
    shared: OnceLock<Result<Batch<'a>>>,
}

impl<'a, 'x> Folded<'a, 'x> {
    pub fn new(
        data: &'a Data<'x>,
        prepared: &'a Prepared,
        settings: &'a Settings,
        folds: Vec<Fold<'x>>,
        with_whole: bool,
    ) -> Self {
        let sets = folds.len() + usize::from(with_whole);
        Self { prepared, settings, folds, data, sets, shared: OnceLock::new() }
    }

    /// The trials of each track, from this machine's threads or from the control's other machines.
    pub fn run(&self, tracks: Vec<Track>, control: &Control) -> Result<Vec<Trial>> {
        let job = |track| FoldJob {
            track,
            splits: self.folds.iter().map(|fold| fold.split.clone()).collect(),
            settings: self.settings.clone(),
            layout: self.prepared.layout.clone(),
            guarded: self.prepared.guarded,
        };
        let trials = match control.remote() {
            Some(_) => run_all(tracks.into_iter().map(job).collect(), self.data, control)?,
            None => control.map(tracks, |track| self.follow(track, control))?,
        };
        Ok(trials.into_iter().flatten().collect())
    }

    fn tolerance(&self) -> f32 {
        match (self.prepared.guarded, self.prepared.is_large()) {
            (true, true) => 2.0 * ROUGH,
            (true, false) => ROUGH,
            (false, _) => CLOSE,
        }
    }

    /// A weight for every row: zero outside the set, and summing to one.
    fn weights(&self, set: usize) -> Array1<f64> {
        let train = self.folds.get(set).map_or(self.data, |fold| &fold.train);
        let mut weights = Array1::zeros(self.data.len());
        let members = self.data.positions_of(train).into_iter().zip(train.weights());
        members.for_each(|(position, weight)| weights[position] += weight);
        weights
    }

    fn follow(
        &self,
        Track { recipes, start, with_whole }: Track,
        control: &Control,
    ) -> Result<Vec<Trial>> {
        let blank = |&recipe| Trial {
            recipe,
            predictions: Array1::zeros(0),
            whole: None,
            end: Start::default(),
        };
        let mut trials: Vec<Trial> = recipes.iter().map(blank).collect();
        if recipes[0].second.is_none() && recipes[0].first == Alphas::default() && !with_whole {
            self.follow_exactly(&mut trials[0], control)?;
            return Ok(trials);
        }
        let all = Vec::from_iter(0..self.folds.len() + usize::from(with_whole));
        if recipes[0].second.is_some_and(|(refinement, _)| refinement.reframes()) {
            let by_set =
                control.map(all, |set| self.follow_reframed(set, &start, &recipes, control))?;
            for (set, estimates) in by_set.iter().enumerate() {
                trials
                    .iter_mut()
                    .zip(estimates)
                    .try_for_each(|(trial, own)| self.record(trial, set, own))?;
            }
            return Ok(trials);
        }
        for sets in all.chunks(MOST_SETS) {
            let build = |sets: &[usize]| {
                let weights = Vec::from_iter(sets.iter().map(|&set| self.weights(set)));
                self.prepared.batch(&weights, control)
            };
            let own;
            let batch = if self.sets <= MOST_SETS {
                let shared = self.shared.get_or_init(|| build(&Vec::from_iter(0..self.sets)));
                shared.as_ref().map_err(Clone::clone)?
            } else {
                own = build(sets)?;
                &own
            };
            self.follow_together(batch, sets, &start, &mut trials, control)?;
        }
        Ok(trials)
    }

    fn follow_together(
        &self,
        batch: &Batch,
        sets: &[usize],
        start: &Start,
        trials: &mut [Trial],
        control: &Control,
    ) -> Result<()> {
        let Self { prepared, settings, .. } = *self;
        let first =
            |&set: &usize| start.iterates.get(set).cloned().unwrap_or_else(|| batch.origin());
        let mut iterates: Vec<Iterate> = sets.iter().map(first).collect();
        let zero = Array1::zeros(prepared.layout.len());
        for trial in trials {
            let (recipe, mut estimates) = (trial.recipe, Vec::<Estimate>::new());
            for recipe in recipe.rounds() {
                let penalty = |(k, &set): (usize, &usize)| {
                    let last = estimates.get(k).map(|estimate| &estimate.coef);
                    let frame = recipe.frame(
                        prepared,
                        settings,
                        last.or(start.coefs.get(set)).unwrap_or(&zero),
                    )?;
                    prepared.penalty(recipe.loss, recipe.alphas(prepared, &frame), &frame.sparsity)
                };
                // A first stage has one penalty for all the sets.
                let distinct = if recipe.second.is_some() { sets } else { &sets[..1] };
                let penalties =
                    distinct.iter().enumerate().map(penalty).collect::<Result<Vec<_>>>()?;
                estimates = batch.solve(
                    recipe.loss,
                    &penalties,
                    &mut iterates,
                    self.tolerance(),
                    control,
                )?;
            }
            sets.iter()
                .zip(&estimates)
                .try_for_each(|(&set, estimate)| self.record(trial, set, estimate))?;
            if recipe.second.is_none() {
                trial.end.iterates.extend_from_slice(&iterates);
                trial.end.coefs.extend(estimates.into_iter().map(|estimate| estimate.coef));
            }
        }
        Ok(())
    }

    /// One set's fit under each recipe. Its pilot gives it a design of its own, so only the fitted
    /// values mean anything outside.
    fn follow_reframed(
        &self,
        set: usize,
        start: &Start,
        recipes: &[Recipe],
        control: &Control,
    ) -> Result<Vec<Estimate>> {
        let frame: Frame = recipes[0].frame(self.prepared, self.settings, &start.coefs[set])?;
        let prepared = frame.reframed.as_ref().unwrap_or(self.prepared);
        let batch = prepared.batch(&[self.weights(set)], control)?;
        let (mut iterates, tolerance) = ([batch.origin()], self.tolerance());
        let fit = |recipe: &Recipe| {
            let alphas = recipe.alphas(self.prepared, &frame);
            let penalty = prepared.penalty(recipe.loss, alphas, &frame.sparsity)?;
            Ok(batch.solve(recipe.loss, &[penalty], &mut iterates, tolerance, control)?.remove(0))
        };
        recipes.iter().map(fit).collect()
    }

    /// With no penalty, nearly collinear columns need more digits than a batch has.
    fn follow_exactly(&self, trial: &mut Trial, control: &Control) -> Result<()> {
        for fold in &self.folds {
            let prepared = self.prepared.of_rows(&fold.train, self.settings)?;
            let mut fitter = Fitter::new(&prepared, self.settings, control);
            let primal = &fitter.rough(trial.recipe.loss, trial.recipe.first)?.primal;
            let predictions = fold.predict(&prepared.model(&primal.coef, &primal.unpenalised)?)?;
            trial.predictions.append(Axis(0), predictions.view()).expect("vectors");
        }
        Ok(())
    }

    fn record(&self, trial: &mut Trial, set: usize, estimate: &Estimate) -> Result<()> {
        let prepared = self.prepared;
        match self.folds.get(set) {
            Some(fold) => {
                let held_out = estimate.fitted.select(Axis(0), &self.data.positions_of(&fold.test));
                let predictions = held_out + prepared.response_offset();
                trial.predictions.append(Axis(0), predictions.view()).expect("vectors");
            }
            None => trial.whole = Some(prepared.model(&estimate.coef, &estimate.unpenalised)?),
        }
        Ok(())
    }
}

/// A track, with all that another machine needs to follow it.
#[derive(Serialize, Deserialize)]
pub(crate) struct FoldJob {
    track: Track,
    splits: Vec<Split>,
    settings: Settings,
    layout: Layout,
    guarded: bool,
}

impl Job for FoldJob {
    const TAG: u8 = 1;
    type Output = Vec<Trial>;

    fn run(self, data: &Data, control: &Control) -> Result<Vec<Trial>> {
        let Self { track, splits, settings, layout, guarded } = self;
        let (data, prepared) = &Prepared::new(data, &layout, &settings, guarded)?;
        let folds =
            splits.into_iter().map(|split| Fold::new(data, split)).collect::<Result<_>>()?;
        Folded::new(data, prepared, &settings, folds, true).follow(track, control)
    }
}
