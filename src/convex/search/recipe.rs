//! A candidate model as instructions that any rows can follow. Following a list of them on one
//! fold is the search's unit of work, and keeps no state from one call to the next.

use ndarray::Array1;
use serde::{Deserialize, Serialize};

use crate::convex::auto::NoiseLevels;
use crate::convex::fitter::Fitter;
use crate::convex::prepared::Prepared;
use crate::convex::refinement::{Refinement, adaptive_sparsity, factors, main_effect_sparsity};
use crate::convex::settings::{Settings, Structure};
use crate::data::Data;
use crate::data::job::Job;
use crate::data::layout::Layout;
use crate::model::Model;
use crate::objective::loss::Loss;
use crate::objective::penalty::{Alphas, Sparsity};
use crate::runtime::control::Control;
use crate::runtime::error::Result;
use crate::selection::folds::Fold;
use crate::selection::split::Split;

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

/// Follows recipes roughly on one fold, or on all the data if there is no split.
#[derive(Serialize, Deserialize)]
pub(crate) struct FoldJob {
    pub split: Option<Split>,
    pub recipes: Vec<Recipe>,
    pub settings: Settings,
    pub layout: Layout,
}

impl Job for FoldJob {
    const TAG: u8 = 1;
    /// Held-out predictions for a fold, and otherwise the models.
    type Output = (Vec<Array1<f64>>, Vec<Model>);

    fn run(self, data: &Data, control: &Control) -> Result<Self::Output> {
        let fold = self.split.map(|split| Fold::new(data, split)).transpose()?;
        let prepared = Prepared::new(
            fold.as_ref().map_or(data, |fold| &fold.train),
            &self.layout,
            &self.settings,
        )?;
        let (mut predictions, mut models) = (Vec::new(), Vec::new());
        follow(&self.recipes, &prepared, &self.settings, control, |fitter, loss, alphas| {
            let model = fitter.prepared.model(&fitter.rough(loss, alphas)?.primal)?;
            match &fold {
                Some(fold) => predictions.push(fold.predict(&model)?),
                None => models.push(model),
            }
            Ok(())
        })?;
        Ok((predictions, models))
    }
}

impl Recipe {
    fn same_frame(&self, other: &Self) -> bool {
        let kind = |recipe: &Self| recipe.second.map(|(refinement, _)| refinement);
        self.loss == other.loss
            && kind(self) == kind(other)
            && (self.second.is_none() || self.first == other.first)
    }
}

/// Calls `finish` with the fitter and the penalties of each recipe's last stage, in order.
pub fn follow<T>(
    recipes: &[Recipe],
    prepared: &Prepared,
    settings: &Settings,
    control: &Control,
    mut finish: impl FnMut(&mut Fitter, Loss, Alphas) -> Result<T>,
) -> Result<Vec<T>> {
    let mut fitter = Fitter::new(prepared, settings, control);
    let mut pilot = None;
    let mut outcomes = Vec::new();
    for run in recipes.chunk_by(Recipe::same_frame) {
        let Recipe { loss, noise, first, second } = run[0];
        fitter.sparsity = settings.sparsity.clone();
        let Some((refinement, _)) = second else {
            for recipe in run {
                outcomes.push(finish(&mut fitter, loss, recipe.first)?);
            }
            continue;
        };
        if pilot.as_ref().is_none_or(|&(key, _)| key != (loss, first)) {
            pilot = Some((
                (loss, first),
                prepared.layout.unpack(&fitter.rough(loss, first)?.primal.coef),
            ));
        }
        let (_, pilot) = pilot.as_ref().expect("just fitted");
        let mut finish_all = |fitter: &mut Fitter, alphas: &dyn Fn(f64) -> Alphas| -> Result<()> {
            for (_, strength) in run.iter().filter_map(|recipe| recipe.second) {
                outcomes.push(finish(fitter, loss, alphas(strength))?);
            }
            Ok(())
        };

        if refinement == Refinement::Reweighted {
            fitter.sparsity = adaptive_sparsity(pilot, &settings.sparsity);
            let unit = noise * NoiseLevels::new(prepared).l1;
            finish_all(&mut fitter, &|strength| Alphas {
                nuclear: strength.min(1.0) * first.nuclear,
                l1: strength * unit,
                ..first
            })?;
        } else if refinement == Refinement::MainEffects {
            fitter.sparsity = main_effect_sparsity(pilot.shape(), &settings.sparsity);
            // The lasso takes over the share of the noise that the nuclear norm held down.
            let levels = NoiseLevels::new(prepared);
            let unit = first.l1 + first.nuclear * levels.l1 / levels.nuclear;
            finish_all(&mut fitter, &|strength| Alphas {
                nuclear: 0.0,
                l1: strength * unit,
                ..first
            })?;
        } else if let Some(factors) =
            factors(pilot, refinement, settings.structure == Structure::Quadratic)?
        {
            let reframed = prepared.reframed(factors)?;
            let levels = NoiseLevels::new(&reframed);
            let mut fitter = Fitter::new(&reframed, settings, control);
            fitter.sparsity = Sparsity::default();
            finish_all(&mut fitter, &|strength| match refinement {
                Refinement::Shrinkage => Alphas {
                    l2: strength * levels.ridge(&reframed, loss, noise),
                    ..Alphas::default()
                },
                _ => Alphas { nuclear: strength * noise * levels.nuclear, ..Alphas::default() },
            })?;
        } else {
            // The first stage found nothing to refine.
            finish_all(&mut fitter, &|_| first)?;
        }
    }
    Ok(outcomes)
}
