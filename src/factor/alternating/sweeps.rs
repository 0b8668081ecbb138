//! Fits the factors in turn until the objective stops falling.

use ndarray::Array1;
use serde::{Deserialize, Serialize};

use super::block::Regression;
use super::factors::{Decomposition, Factors, Penalties};
use crate::data::Data;
use crate::data::job::Job;
use crate::factor::fit::{Fit, Sweeps};
use crate::model::Model;
use crate::objective::loss::Loss;
use crate::objective::unpenalised::{self, Origin};
use crate::runtime::control::Control;
use crate::runtime::error::Result;
use crate::runtime::warning::Warning;
use crate::selection::folds::Fold;
use crate::selection::split::Split;

/// How far the kinks are rounded off, stage by stage. A fit that is only compared stops after the
/// first.
const SOFTNESS: [f64; 3] = [0.2, 0.02, 0.002];
/// A larger block is left as the last stage leaves it, since its linear programme takes seconds.
const MOST_EXACT_UNKNOWNS: usize = 400;

#[derive(Clone, Copy)]
pub struct Effort {
    /// A stage ends once two sweeps lower the objective by less than this share each.
    pub tol: f64,
    /// The most sweeps in a stage.
    pub max_iter: usize,
    pub finish: bool,
}

/// Enough for fits that are only compared.
pub const ROUGH: Effort = Effort { tol: 3e-3, max_iter: 30, finish: false };

/// On one fold, goes through a run of penalties, and predicts at every step.
#[derive(Serialize, Deserialize)]
pub struct RefitJob {
    pub split: Split,
    pub loss: Loss,
    pub fit_intercept: bool,
    pub start: Factors,
    pub run: Vec<Penalties>,
}

impl Job for RefitJob {
    const TAG: u8 = 2;
    type Output = Vec<Array1<f64>>;

    fn run(self, data: &Data, control: &Control) -> Result<Self::Output> {
        let fold = Fold::new(data, self.split)?;
        let sweeper = Sweeper::new(&fold.train, self.loss, self.fit_intercept, control)?;
        let (mut state, mut predictions) = (State::from(self.start), Vec::new());
        for penalties in self.run {
            state = sweeper.run(state, penalties, ROUGH)?;
            predictions.push(fold.predict(&sweeper.model(&state)?)?);
        }
        Ok(predictions)
    }
}

/// A point of the search.
#[derive(Clone)]
pub struct State {
    pub factors: Factors,
    unpenalised: Option<Array1<f64>>,
    /// With the outliers winsorised, and as it is.
    pub robust_objective: f64,
    objective: f64,
    sweeps: usize,
    settled: bool,
}

impl From<Factors> for State {
    fn from(factors: Factors) -> Self {
        Self {
            factors,
            unpenalised: None,
            robust_objective: f64::INFINITY,
            objective: f64::INFINITY,
            sweeps: 0,
            settled: true,
        }
    }
}

pub struct Sweeper<'a, 'x> {
    data: &'a Data<'x>,
    regression: Regression,
    origin: Origin,
    control: &'a Control<'a>,
}

impl<'a, 'x> Sweeper<'a, 'x> {
    pub fn new(
        data: &'a Data<'x>,
        loss: Loss,
        fit_intercept: bool,
        control: &'a Control<'a>,
    ) -> Result<Self> {
        let (response, basis, origin) = unpenalised::set_up(data, fit_intercept)?;
        Ok(Self { data, regression: Regression { loss, basis, response }, origin, control })
    }

    /// The best state that the sweeps pass through. Orthonormalising changes a Tucker penalty, and
    /// rounding changes every kink, so that need not be the last.
    pub fn run(&self, start: State, penalties: Penalties, effort: Effort) -> Result<State> {
        let smooth = self.regression.loss == Loss::Squared && penalties == Penalties::default();
        let mut state = State { robust_objective: f64::INFINITY, sweeps: 0, ..start };
        for &softness in &SOFTNESS[..if effort.finish && !smooth { SOFTNESS.len() } else { 1 }] {
            let (mut best, mut idle) = (state.clone(), 0);
            for _ in 0..effort.max_iter {
                self.sweep(&mut state, penalties, softness, false)?;
                idle = if state.robust_objective < best.robust_objective * (1.0 - effort.tol) {
                    0
                } else {
                    idle + 1
                };
                if state.robust_objective <= best.robust_objective {
                    best = state.clone();
                }
                if idle == 2
                    || state.robust_objective
                        <= self.regression.loss.value(1e-9 * self.regression.response.spread)
                {
                    idle = 2;
                    break;
                }
            }
            state = State { sweeps: state.sweeps, settled: idle == 2, ..best };
        }
        if effort.finish && !smooth {
            self.sweep(&mut state, penalties, SOFTNESS[SOFTNESS.len() - 1], true)?;
        }
        self.control.count_fit();
        Ok(state)
    }

    fn sweep(
        &self,
        state: &mut State,
        penalties: Penalties,
        softness: f64,
        last: bool,
    ) -> Result<()> {
        let Regression { loss, basis, response } = &self.regression;
        let mut residuals = Array1::zeros(0);
        for index in 0..state.factors.blocks() {
            let mut block = state.factors.block(index, self.data, penalties, self.control)?;
            let unpenalised = state.unpenalised.get_or_insert_with(|| {
                let explained =
                    &response.y - block.residuals(&self.regression, &Array1::zeros(basis.len()));
                basis.coordinates(
                    &(response.y.mapv(|y| response.winsorised(*loss, y)) - explained),
                    &response.weights,
                )
            });
            // Orthonormalising a Tucker factor changes its penalty, so an exact one would gain
            // nothing.
            let stays =
                state.factors.form == Decomposition::Cp || index + 1 == state.factors.blocks();
            if last && stays && *loss != Loss::Squared && block.values.len() <= MOST_EXACT_UNKNOWNS
            {
                block.solve_exactly(&self.regression, unpenalised, self.control)?;
            } else {
                let steps = if *loss == Loss::Squared && !block.is_penalised() { 1 } else { 2 };
                block.descend(&self.regression, unpenalised, softness, steps)?;
                if last {
                    block.sharpen(softness);
                }
            }
            state.factors.accept(index, &block.values)?;
            residuals = block.residuals(&self.regression, unpenalised);
        }
        let penalty = state.factors.penalty(penalties);
        state.objective = loss.mean(&residuals, &response.weights) + penalty;
        state.robust_objective = loss
            .mean(&residuals.mapv(|r| response.winsorised(*loss, r)), &response.weights)
            + penalty;
        state.sweeps += 1;
        Ok(())
    }

    pub fn model(&self, state: &State) -> Result<Model> {
        let coordinates = state.unpenalised.as_ref().expect("at least one sweep was made");
        let (intercept, covariate_coef) =
            self.origin.coefficients(&self.regression.basis, coordinates, 0.0);
        Ok(Model { coef: state.factors.coef()?, intercept, covariate_coef, centre: None })
    }

    pub fn report(&self, state: State, penalties: Penalties) -> Result<Fit> {
        let sweeps = Sweeps {
            alpha_l1: penalties.l1,
            alpha_fused: penalties.fused,
            objective: state.objective,
            count: state.sweeps,
        };
        let exact_fit =
            state.objective <= self.regression.loss.value(1e-6 * self.regression.response.spread);
        let interpolates = exact_fit
            && state.factors.factors.iter().map(|factor| factor.len()).sum::<usize>()
                >= self.data.len();
        let warnings = [
            (!state.settled).then_some(Warning::StillFalling(state.sweeps)),
            interpolates.then_some(Warning::Interpolates(self.data.len())),
        ];
        let fit = Fit::new(self.model(&state)?, state.factors.factors, state.factors.core);
        Ok(Fit { sweeps: Some(sweeps), warnings: warnings.into_iter().flatten().collect(), ..fit })
    }
}
