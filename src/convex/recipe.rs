//! A candidate model as instructions that any rows can follow.

use ndarray::Array1;
use serde::{Deserialize, Serialize};

use super::auto::NoiseLevels;
use super::fitter::{Fit, Fitter};
use super::prepared::Prepared;
use super::refinement::{self, Refinement};
use super::settings::{Settings, Structure};
use crate::objective::loss::Loss;
use crate::objective::penalty::{Alphas, Sparsity};
use crate::runtime::error::Result;

/// How to make one candidate from any training rows.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    /// The loss of both stages.
    pub loss: Loss,
    /// The standard deviation of the loss's slopes, which sets the second stage's units.
    pub noise: f64,
    /// The first stage's penalties.
    pub first: Alphas,
    /// The second stage, and its strength in units of the noise that it must hold down.
    pub second: Option<(Refinement, f64)>,
}

/// The data in the coordinates that a second stage takes from its pilot, the fit before it.
pub struct Frame {
    /// Set if they differ from the first stage's.
    pub reframed: Option<Prepared>,
    pub sparsity: Sparsity,
}

impl Recipe {
    /// The recipes to fit in turn, each with the last fit as its pilot. This one ends them.
    pub(super) fn rounds(&self) -> Vec<Self> {
        let Some((refinement, strength)) = self.second else { return vec![*self] };
        let round = |share| Self { second: Some((refinement, share * strength)), ..*self };
        refinement.rounds().iter().map(round).collect()
    }

    pub(super) fn frame(
        &self,
        prepared: &Prepared,
        settings: &Settings,
        pilot: &Array1<f64>,
    ) -> Result<Frame> {
        let given = &settings.sparsity;
        let weighted = |sparsity| Ok(Frame { reframed: None, sparsity });
        let Some((refinement, strength)) = self.second else { return weighted(given.clone()) };
        let pilot = prepared.layout.unpack(pilot);
        match refinement {
            Refinement::Reweighted | Refinement::Adaptive => {
                weighted(refinement::adaptive_sparsity(&pilot, given))
            }
            Refinement::MainEffects => {
                weighted(refinement::main_effect_sparsity(pilot.shape(), given))
            }
            Refinement::Concave { knee } => {
                weighted(refinement::concave_sparsity(&pilot, strength * knee, given))
            }
            Refinement::Subspace { .. } | Refinement::Shrinkage => {
                let keep_constant = settings.structure == Structure::Quadratic;
                let Some(factors) = refinement::factors(&pilot, refinement, keep_constant)? else {
                    return weighted(given.clone());
                };
                Ok(Frame {
                    reframed: Some(prepared.reframed(factors)?),
                    sparsity: Sparsity::default(),
                })
            }
        }
    }

    /// The last stage's penalties.
    pub(super) fn alphas(&self, prepared: &Prepared, frame: &Frame) -> Alphas {
        let Self { loss, noise, first, second } = *self;
        let Some((refinement, strength)) = second else { return first };
        let own = frame.reframed.as_ref().unwrap_or(prepared);
        let NoiseLevels { nuclear, l1, .. } = *own.noise_levels();
        match refinement {
            Refinement::Reweighted => Alphas {
                nuclear: strength.min(1.0) * first.nuclear,
                l1: strength * noise * l1,
                ..first
            },
            Refinement::Adaptive => first,
            Refinement::Concave { .. } => {
                Alphas { nuclear: 0.0, l1: strength * noise * l1, ..first }
            }
            // The lasso takes over the share of the noise that the nuclear norm held down.
            Refinement::MainEffects => Alphas {
                nuclear: 0.0,
                l1: strength * (first.l1 + first.nuclear * l1 / nuclear),
                ..first
            },
            // The first stage found nothing to refine.
            Refinement::Subspace { .. } | Refinement::Shrinkage if frame.reframed.is_none() => {
                first
            }
            Refinement::Subspace { .. } => {
                Alphas { nuclear: strength * noise * nuclear, ..Alphas::default() }
            }
            Refinement::Shrinkage => Alphas {
                l2: strength * own.noise_levels().ridge(own, loss, noise),
                ..Alphas::default()
            },
        }
    }

    /// Follows the recipe on the fitter's rows, and certifies its last fit. `pilot` spares a rough
    /// fit of the first stage.
    pub(super) fn certified(
        &self,
        fitter: &mut Fitter,
        pilot: Option<&Array1<f64>>,
        steadied: bool,
    ) -> Result<Fit> {
        let Fitter { prepared, settings, control, .. } = *fitter;
        fitter.sparsity = settings.sparsity.clone();
        let mut pilot = match (pilot, self.second) {
            (Some(pilot), _) => pilot.clone(),
            (None, Some(_)) => fitter.rough(self.loss, self.first)?.primal.coef.clone(),
            (None, None) => Array1::zeros(0),
        };
        let rounds = self.rounds();
        for round in &rounds[..rounds.len() - 1] {
            let frame = round.frame(prepared, settings, &pilot)?;
            let alphas = round.alphas(prepared, &frame);
            fitter.sparsity = frame.sparsity;
            pilot = fitter.rough(self.loss, alphas)?.primal.coef.clone();
        }
        let frame = self.frame(prepared, settings, &pilot)?;
        let mut alphas = self.alphas(prepared, &frame);
        let mut reframed = frame.reframed.as_ref().map(|own| Fitter::new(own, settings, control));
        let mut finish = |fitter: &mut Fitter| {
            fitter.sparsity = frame.sparsity.clone();
            if steadied && alphas.l2 == 0.0 && alphas != Alphas::default() {
                alphas.l2 = fitter.slight_ridge(self.loss, alphas)?;
            }
            fitter.certified(self.loss, alphas)
        };
        match &mut reframed {
            Some(own) => finish(own),
            None => finish(fitter),
        }
    }
}
