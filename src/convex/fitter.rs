//! A run of fits to the same prepared data, each warm-started from the last.

use ndarray::{Array1, ArrayD, ArrayViewD};
use serde::{Deserialize, Serialize};

use super::prepared::Prepared;
use super::settings::{Settings, Strengths};
use crate::linalg::tensor::unfold;
use crate::linalg::{self, vector::max_abs};
use crate::model::Model;
use crate::objective::loss::Loss;
use crate::objective::penalty::{Alphas, Penalty, Sparsity, Structured};
use crate::objective::problem::{Solution, Stop};
use crate::objective::route::Route;
use crate::runtime::control::Control;
use crate::runtime::error::{Result, ensure};
use crate::runtime::warning::Warning;
use crate::solver::{Incremental, Solver};

/// The estimated distance from the optimum at which a fit is good enough to be compared with
/// others.
const ROUGH_TOL: f64 = 3e-3;
/// Twice the share of the objective that a slight ridge adds. On the tasks of `benches/defaults.py`
/// it moves predictions by about 2% of the residuals' size; a larger one saves little more time.
const SLIGHT_RIDGE: f64 = 5e-3;

/// A convex model with its certificate.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Fit {
    /// The coefficients, in the user's units.
    pub model: Model,
    /// What calibration added to the intercept. The objective and the gap are those before it.
    pub shift: f64,
    /// The penalties that were used.
    pub alphas: Alphas,
    /// The lasso's weights, if the fit chose them itself.
    pub adaptive_weights: Option<ArrayD<f64>>,
    /// For the quadratic model, what each variable was divided by.
    pub variable_scales: Option<Array1<f64>>,
    /// The weighted mean loss plus the penalties, which act on the standardised scale if there is
    /// one.
    pub objective: f64,
    /// `objective − dual_gap` is never above the optimum.
    pub dual_gap: f64,
    /// The iterations of all the methods that were used.
    pub iterations: usize,
    /// How it was solved: the route that was taken, then any that it led to.
    pub routes: Vec<Route>,
    /// The rank of the coefficient; for a tensor, the largest among its unfoldings.
    pub rank: usize,
    /// Empty if all is well.
    pub warnings: Vec<Warning>,
}

pub struct Fitter<'a> {
    pub prepared: &'a Prepared,
    pub settings: &'a Settings,
    pub control: &'a Control<'a>,
    /// Starts as the settings' own.
    pub sparsity: Sparsity,
    pub last: Option<Solution>,
    solver: Solver,
}

impl<'a> Fitter<'a> {
    pub fn new(prepared: &'a Prepared, settings: &'a Settings, control: &'a Control<'a>) -> Self {
        Self {
            prepared,
            settings,
            control,
            sparsity: settings.sparsity.clone(),
            last: None,
            solver: Solver::default(),
        }
    }

    /// A fresh fitter that shares this one's set-up.
    pub fn sibling(&self) -> Self {
        Self {
            solver: self.solver.sibling(),
            ..Self::new(self.prepared, self.settings, self.control)
        }
    }

    fn stop(&self) -> Stop<'a> {
        Stop {
            tol: self.settings.tol,
            proven: true,
            max_iter: self.settings.max_iter,
            control: self.control,
        }
    }

    fn penalty(&self, loss: Loss, alphas: Alphas) -> Result<Penalty> {
        self.prepared.penalty(loss, alphas, &self.sparsity)
    }

    fn solve(&mut self, loss: Loss, alphas: Alphas, stop: Stop) -> Result<&Solution> {
        let penalty = self.penalty(loss, alphas)?;
        let solution =
            self.solver.solve(self.prepared.problem(loss, &penalty), self.last.as_ref(), stop)?;
        self.control.count_fit();
        Ok(self.last.insert(solution))
    }

    /// Makes `coef`, with unpenalised coefficients to suit it, the next fit's warm start.
    pub fn start_from(&mut self, coef: &Array1<f64>, loss: Loss) -> Result<()> {
        let (Prepared { design, basis, response, .. }, penalty) =
            (self.prepared, self.penalty(loss, Alphas::default())?);
        let (problem, weights) = (self.prepared.problem(loss, &penalty), &response.weights);
        let unexplained =
            (&response.y - design.forward(coef)).mapv(|r| response.winsorised(loss, r));
        let level = loss.best_constant(&basis.remove(unexplained.clone(), weights), weights);
        let mut start = problem.origin();
        start.primal = problem.primal(
            Structured { coef: coef.clone(), rank: None },
            basis.coordinates(&(unexplained + level), weights),
        )?;
        self.last = Some(start);
        Ok(())
    }

    /// A fit that only guides a later one, and so needs no proof.
    pub fn rough(&mut self, loss: Loss, alphas: Alphas) -> Result<&Solution> {
        self.solve(loss, alphas, Stop { tol: ROUGH_TOL, proven: false, ..self.stop() })
    }

    /// The standard deviation of the loss's slopes, and `strengths` with the open ones filled in.
    pub fn automatic(&mut self, loss: Loss, strengths: Strengths) -> Result<(f64, Alphas)> {
        let levels = self.prepared.noise_levels();
        let alphas = |noise| levels.alphas(strengths, noise);
        let noise =
            loss.slope_deviation().map_or_else(|| self.error_deviation(loss, alphas), Ok)?;
        Ok((noise, alphas(noise)))
    }

    /// Fit and estimate take turns (Sun and Zhang's scaled lasso, 2012).
    fn error_deviation(&mut self, loss: Loss, alphas: impl Fn(f64) -> Alphas) -> Result<f64> {
        let Prepared { basis, response, .. } = self.prepared;
        let size = |residuals: &Array1<f64>| (2.0 * loss.mean(residuals, &response.weights)).sqrt();
        let total =
            size(&basis.remove(response.y.clone(), &response.weights)).max(1e-12 * response.spread);
        let mut noise = total;
        for _ in 0..3 {
            noise = size(&self.rough(loss, alphas(noise))?.primal.residuals).max(1e-3 * total);
        }
        Ok(noise)
    }

    /// A ridge too slight to change the fit at these penalties. With it, the gap feels only the
    /// square of the dual's error, and closes several times sooner.
    pub fn slight_ridge(&mut self, loss: Loss, alphas: Alphas) -> Result<f64> {
        let response = &self.prepared.response;
        let rough = Stop { tol: 10.0 * ROUGH_TOL, proven: false, ..self.stop() };
        let primal = &self.solve(loss, alphas, rough)?.primal;
        let residuals = primal.residuals.mapv(|residual| response.winsorised(loss, residual));
        let objective = loss.mean(&residuals, &response.weights) + primal.penalty;
        let ridge = SLIGHT_RIDGE * objective / primal.coef.dot(&primal.coef);
        Ok(if ridge.is_finite() { ridge } else { 0.0 })
    }

    /// Solves to the settings' tolerance.
    pub fn certified(&mut self, loss: Loss, alphas: Alphas) -> Result<Fit> {
        let solution = self.solve(loss, alphas, self.stop())?.clone();
        self.report(loss, alphas, &solution)
    }

    /// Runs the published loop, and measures it against the default solver's bound.
    pub fn incremental(
        &mut self,
        loss: Loss,
        alphas: Alphas,
        options: &Incremental,
        start: Option<Array1<f64>>,
    ) -> Result<Fit> {
        let (start, stop) =
            (start.unwrap_or_else(|| options.random_start(&self.prepared.layout)), self.stop());
        let max_iter = Settings::new(self.settings.structure).max_iter;
        let bound =
            self.solve(loss, alphas, Stop { tol: stop.tol / 4.0, max_iter, ..stop })?.dual.clone();
        let solution = options.solve(
            self.prepared.problem(loss, &self.penalty(loss, alphas)?),
            start,
            bound,
            stop,
        )?;
        self.report(loss, alphas, &solution)
    }

    fn report(&self, loss: Loss, alphas: Alphas, solution: &Solution) -> Result<Fit> {
        let (Solution { primal, dual, iterations, .. }, penalty) =
            (solution, self.penalty(loss, alphas)?);
        let problem = self.prepared.problem(loss, &penalty);
        let (gap, model, tol) = (
            problem.gap(primal, dual),
            self.prepared.model(&primal.coef, &primal.unpenalised)?,
            self.settings.tol,
        );
        model.check_finite()?;
        ensure!(gap.objective.is_finite(), "the objective overflowed; lower the penalties");
        let (observations, iterations) = (problem.dim().0, (*iterations).max(1));
        let unpenalised = problem.basis.len() + penalty.free_coordinates().len();
        let interpolates = unpenalised >= observations
            && max_abs(&primal.residuals) <= 1e-8 * problem.response.spread;
        let warnings = [
            (gap.relative > tol).then_some(Warning::NotConverged {
                iterations,
                gap: gap.relative,
                tol,
            }),
            interpolates.then_some(Warning::Interpolates(observations)),
            loss.too_few(self.prepared.effective_size),
        ];
        Ok(Fit {
            model,
            shift: 0.0,
            alphas,
            adaptive_weights: self
                .sparsity
                .weights
                .clone()
                .filter(|_| self.sparsity != self.settings.sparsity),
            variable_scales: self.prepared.variable_scales(),
            objective: gap.objective,
            dual_gap: gap.absolute.min(gap.objective),
            iterations,
            routes: solution.routes.clone(),
            rank: primal.rank.map_or_else(
                || numerical_rank(self.prepared.layout.unpack(&primal.coef).view()),
                Ok,
            )?,
            warnings: warnings.into_iter().flatten().collect(),
        })
    }
}

/// The largest rank among the unfoldings, to rounding.
fn numerical_rank(coef: ArrayViewD<f64>) -> Result<usize> {
    let modes = if coef.ndim() > 2 { coef.ndim() } else { 1 };
    (0..modes).try_fold(0, |largest: usize, mode| {
        let values = linalg::singular_values(unfold(coef.view(), mode)?.view())?;
        Ok(largest.max(values.iter().filter(|&&value| value > 1e-12 * values[0]).count()))
    })
}
