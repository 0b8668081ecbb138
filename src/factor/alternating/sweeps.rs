//! Fits the factors in turn until the objective stops falling.

use ndarray::{Array1, Array2, ArrayD};
use serde::{Deserialize, Serialize};

use super::factors::{Decomposition, Factors, Penalties};
use super::shared::Shared;
use super::start;
use super::workspace::{Precision, Workspace};
use crate::factor::block::{Block, Features, Preconditioner, Regression, is_coupled};
use crate::factor::fit::{Fit, Sweeps};
use crate::factor::reduced::{ROUGH_SMOOTHING, regress_roughly};
use crate::linalg::vector::max_abs;
use crate::model::Model;
use crate::runtime::error::Result;
use crate::runtime::warning::Warning;

/// The share of their typical argument over which the kinks are smoothed, stage by stage. A fit
/// that is only compared stops after the first.
const SMOOTHING: [f64; 3] = [ROUGH_SMOOTHING, 0.02, 0.002];
/// A larger block is left as the last stage leaves it, since its linear programme takes seconds.
const MOST_EXACT_UNKNOWNS: usize = 400;

/// When a stage ends.
#[derive(Clone, Copy)]
pub struct Effort {
    /// A sweep that lowers the objective by less than this share is idle.
    pub tol: f64,
    /// So many idle sweeps in a row end the stage.
    pub patience: usize,
    pub max_iter: usize,
}

/// Enough for fits that are only compared. Set on `benches/defaults.py` and the three squares.
pub const ROUGH: Effort = Effort { tol: 3e-3, patience: 1, max_iter: 30 };

/// A point of the search. It serves any fold and any level as a start.
#[derive(Clone, Serialize, Deserialize)]
pub struct State {
    pub factors: Factors,
    /// Those of the intercept and the covariates, in the baseline's basis.
    coordinates: Array1<f64>,
    /// For every observation, held out or not.
    pub fitted: Array1<f64>,
}

/// Where a run of sweeps ended.
pub struct Outcome {
    pub state: State,
    /// With the outliers winsorised.
    pub robust_objective: f64,
    sweeps: usize,
    converged: bool,
}

pub struct Sweeper<'a, 'x> {
    pub workspace: &'a Workspace<'a, 'x>,
    pub regression: Regression<'a>,
}

impl Sweeper<'_, '_> {
    /// `⟨coefficient, X_i − centre⟩` for each observation.
    fn explained(&self, factors: &Factors) -> Result<Array1<f64>> {
        let block =
            factors.clone().block(0, Penalties::default(), self.workspace, Precision::Single)?;
        Ok(block.features.forward(&block.values))
    }

    pub fn start_at(&self, factors: Factors) -> Result<State> {
        let explained = self.explained(&factors)?;
        let coordinates = self.regression.first_coordinates(&explained);
        let fitted = explained + self.regression.baseline.basis.combine(&coordinates);
        Ok(State { factors, coordinates, fitted })
    }

    /// A start with these `ranks`: the `old` state or else the fit to the covariates alone, plus
    /// the directions in which the loss falls fastest from there. Higher ranks are cut.
    pub fn at_ranks(
        &self,
        old: Option<State>,
        form: Decomposition,
        ranks: &[usize],
    ) -> Result<State> {
        let Self { workspace, regression } = self;
        let (old, coordinates, fitted) = match old {
            Some(old) if old.factors.core.shape() == ranks => return Ok(old),
            Some(old) if old.factors.core.shape() > ranks => {
                return self.start_at(start::narrowed(&old.factors, ranks)?);
            }
            Some(State { factors, coordinates, fitted }) => (Some(factors), coordinates, fitted),
            None => {
                let nothing = Features::Double(Array2::zeros((0, workspace.data.len())));
                let mut block = Block::unpenalised(nothing, Array1::zeros(0));
                let mut coordinates =
                    regression.first_coordinates(&Array1::zeros(workspace.data.len()));
                let fitted =
                    regress_roughly(&mut block, &mut coordinates, regression, workspace.control)?;
                (None, coordinates, fitted)
            }
        };
        let width = regression.smoothing(&fitted, 1.0, 0.0).width;
        let descent =
            workspace.combination(&(regression.slopes(&fitted, width) * &regression.weights))?;
        if form == Decomposition::Cp {
            let count = ranks[0] - old.as_ref().map_or(0, |old| old.core.shape()[0]);
            let (added, change) = self.products_along(&descent, count, &fitted)?;
            let factors = old.map_or_else(|| added.clone(), |old| start::joined(&old, &added));
            return Ok(State { factors, coordinates, fitted: fitted + change });
        }
        let factors = match old {
            Some(old) => start::widened(&old, &descent, ranks)?,
            None => Factors {
                core: ArrayD::zeros(ranks),
                ..start::from_tensor(&descent, form, ranks, 0)?
            },
        };
        // Until the core has been fitted, the new columns have no features.
        let mut state = State { factors, coordinates, fitted };
        let smoothing = regression.smoothing(&state.fitted, 1.0, ROUGH.tol);
        let mut core =
            state.factors.block(ranks.len(), Penalties::default(), workspace, Precision::Single)?;
        state.fitted = core.descend(regression, &mut state.coordinates, smoothing, &mut None)?;
        state.factors.accept(ranks.len(), &core.values)?;
        Ok(state)
    }

    /// The `count` leading outer products of `descent`, at the size that least squares gives them,
    /// and what they add to the `fitted` values.
    fn products_along(
        &self,
        descent: &ArrayD<f64>,
        count: usize,
        fitted: &Array1<f64>,
    ) -> Result<(Factors, Array1<f64>)> {
        let ranks = start::attainable(descent.shape(), &vec![count; descent.ndim()]);
        let size = max_abs(descent).max(f64::MIN_POSITIVE);
        let mut products = start::from_tensor(&(descent / size), Decomposition::Cp, &ranks, count)?;
        let change = self.explained(&products)?;
        let weighted = &change * &self.regression.weights;
        let length = weighted.dot(&self.regression.winsorised_residuals(fitted))
            / weighted.dot(&change).max(f64::MIN_POSITIVE);
        products.factors[0] *= length;
        Ok((products, change * length))
    }

    /// A fit that is good enough to be compared with others.
    pub fn rough(&self, start: State, penalties: Penalties) -> Result<State> {
        self.workspace.control.count_fit();
        Ok(self.stage(start, penalties, SMOOTHING[0], ROUGH)?.state)
    }

    /// All the stages, and then a sweep in double precision that solves blocks exactly.
    pub fn finish(&self, start: State, penalties: Penalties, effort: Effort) -> Result<Outcome> {
        let has_kinks = !self.regression.loss.is_quadratic() || penalties != Penalties::default();
        let mut end = self.stage(start, penalties, SMOOTHING[0], effort)?;
        for &share in SMOOTHING[1..].iter().filter(|_| has_kinks) {
            let next = self.stage(end.state, penalties, share, effort)?;
            end = Outcome { sweeps: end.sweeps + next.sweeps, ..next };
        }
        self.last_sweep(&mut end.state, penalties)?;
        self.workspace.control.count_fit();
        let robust_objective = self.robust_objective(&end.state, penalties);
        Ok(Outcome { robust_objective, sweeps: end.sweeps + 1, ..end })
    }

    fn robust_objective(&self, state: &State, penalties: Penalties) -> f64 {
        self.regression.robust_loss(&state.fitted) + state.factors.penalty(penalties)
    }

    /// The best state that the sweeps pass through. Orthonormalising changes a Tucker penalty, and
    /// smoothing changes every kink, so that need not be the last.
    fn stage(
        &self,
        mut state: State,
        penalties: Penalties,
        share: f64,
        effort: Effort,
    ) -> Result<Outcome> {
        let Self { workspace, regression } = self;
        // Single precision cannot tell a smaller loss from zero.
        let perfect = regression.loss.value(1e-6 * regression.baseline.response.spread);
        let mut preconditioners: Vec<Option<Preconditioner>> =
            (0..state.factors.blocks()).map(|_| None).collect();
        let mut best = Outcome {
            state: state.clone(),
            robust_objective: f64::INFINITY,
            sweeps: 0,
            converged: false,
        };
        let mut idle = 0;
        while !best.converged && best.sweeps < effort.max_iter {
            let smoothing = regression.smoothing(&state.fitted, share, effort.tol);
            let mut shared = Shared::default();
            for (index, kept) in preconditioners.iter_mut().enumerate() {
                let features = |own: &Factors| shared.features(own, index, workspace);
                let mut block = state.factors.block_with(index, penalties, features)?;
                state.fitted =
                    block.descend(regression, &mut state.coordinates, smoothing, kept)?;
                state.factors.accept(index, &block.values)?;
            }
            let objective = self.robust_objective(&state, penalties);
            idle =
                if objective < best.robust_objective * (1.0 - effort.tol) { 0 } else { idle + 1 };
            if objective <= best.robust_objective {
                (best.state, best.robust_objective) = (state.clone(), objective);
            }
            best.sweeps += 1;
            best.converged = idle == effort.patience || objective <= perfect;
        }
        Ok(best)
    }

    fn last_sweep(&self, state: &mut State, penalties: Penalties) -> Result<()> {
        let (Self { workspace, regression }, share) = (self, SMOOTHING[SMOOTHING.len() - 1]);
        let blocks = state.factors.blocks();
        // Orthonormalising a Tucker factor changes its penalty, so an exact one would gain nothing.
        let first = if state.factors.form == Decomposition::Cp { 0 } else { blocks - 1 };
        for index in first..blocks {
            let before = state.clone();
            let mut block = state.factors.block(index, penalties, workspace, Precision::Double)?;
            let is_small =
                block.values.len() <= MOST_EXACT_UNKNOWNS && is_coupled(&regression.baseline.basis);
            if regression.loss.quantile().is_some() && is_small {
                block.solve_exactly(regression, &mut state.coordinates, workspace.control)?;
            } else {
                let smoothing = regression.smoothing(&state.fitted, share, 1e-12);
                block.descend(regression, &mut state.coordinates, smoothing, &mut None)?;
                block.snap_to_zero(share);
            }
            state.fitted = block.fitted(regression, &state.coordinates);
            // A block that interpolates its rows is so degenerate that its programme can break down.
            if max_abs(&state.fitted).is_finite() {
                state.factors.accept(index, &block.values)?;
            } else {
                *state = before;
            }
        }
        Ok(())
    }

    pub fn report(&self, end: Outcome, penalties: Penalties) -> Result<Fit> {
        let (Self { workspace, regression }, State { factors, coordinates, fitted }) =
            (self, end.state);
        let (baseline, observations) = (regression.baseline, workspace.data.len());
        let coef = factors.coef()?;
        let centring = coef.flatten().dot(&workspace.centre);
        let (intercept, covariate_coef) =
            baseline.origin.coefficients(&baseline.basis, &coordinates, centring);
        let objective = regression.mean_loss(&fitted) + factors.penalty(penalties);

        let interpolates = objective <= regression.loss.value(1e-5 * baseline.response.spread)
            && factors.factors.iter().map(|factor| factor.len()).sum::<usize>() >= observations;
        let warnings = [
            (!end.converged).then_some(Warning::StillFalling(end.sweeps)),
            interpolates.then_some(Warning::Interpolates(observations)),
        ];
        let sweeps = Sweeps {
            alpha_l1: penalties.l1,
            alpha_fused: penalties.fused,
            objective,
            count: end.sweeps,
        };
        let model = Model { coef, intercept, covariate_coef, centre: None };
        let fit = Fit::new(model, regression.loss, factors.factors, factors.core);
        Ok(Fit { sweeps: Some(sweeps), warnings: warnings.into_iter().flatten().collect(), ..fit })
    }
}
