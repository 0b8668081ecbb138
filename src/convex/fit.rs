//! One fit for each loss, at given or automatic penalties.

use super::auto::NoiseLevels;
use super::prepared::Prepared;
use super::settings::{Method, Settings, Strengths};
use crate::control::Control;
use crate::data::Data;
use crate::error::{Error, Result, ensure};
use crate::linalg::{self, vector::max_abs};
use crate::loss::Loss;
use crate::model::Model;
use crate::penalty::{Alphas, Penalty};
use crate::problem::{Problem, Solution, Stop};
use crate::solver::Solver;
use crate::tensor::unfold;
use crate::warning::Warning;

/// A convex model with its certificate.
#[derive(Debug, Clone)]
pub struct Fit {
    /// The coefficients, in the user's units.
    pub model: Model,
    /// The penalties that were used.
    pub alphas: Alphas,
    /// The weighted mean loss plus the penalties, which act on the standardised scale if there is one.
    pub objective: f64,
    /// `objective − dual_gap` is never above the optimum.
    pub dual_gap: f64,
    /// The iterations of all the methods that were used.
    pub iterations: usize,
    /// The rank of the coefficient; for a tensor, the largest among its unfoldings.
    pub rank: usize,
    /// Empty if all is well.
    pub warnings: Vec<Warning>,
}

/// Fits one model for each of `losses`. They share the set-up, and each starts from its neighbour.
pub fn fit(
    data: &Data,
    losses: &[Loss],
    strengths: Strengths,
    settings: &Settings,
    method: &Method,
    control: &Control,
) -> Result<Vec<Fit>> {
    let order = ascending(losses)?;
    strengths.check(settings.structure)?;
    let prepared = Prepared::new(data, &settings.layout(data)?, settings)?;
    let mut fitter = Fitter::new(&prepared, settings, control);
    let open = strengths.alpha_nuclear.is_none() || strengths.alpha_l1.is_none();
    let levels = if open { NoiseLevels::new(&prepared) } else { NoiseLevels { nuclear: 0.0, l1: 0.0 } };

    let mut fits = Vec::new();
    for index in order {
        let loss = losses[index];
        let noise = if open { fitter.noise(loss, |noise| levels.alphas(strengths, noise))? } else { 0.0 };
        fits.push((index, fitter.fit(loss, levels.alphas(strengths, noise), method)?));
    }
    fits.sort_by_key(|&(index, _)| index);
    Ok(fits.into_iter().map(|(_, fit)| fit).collect())
}

/// Checks the losses, and gives their positions by rising level.
pub(super) fn ascending(losses: &[Loss]) -> Result<Vec<usize>> {
    ensure!(!losses.is_empty(), "quantile must hold at least one level");
    losses.iter().try_for_each(|loss| loss.checked().map(drop))?;
    let level = |index: usize| if let Loss::Check(level) = losses[index] { level } else { 0.5 };
    let mut order: Vec<usize> = (0..losses.len()).collect();
    order.sort_by(|&a, &b| level(a).total_cmp(&level(b)));
    Ok(order)
}

/// A run of fits to the same prepared data, each warm-started from the last.
pub(super) struct Fitter<'a> {
    pub prepared: &'a Prepared,
    settings: &'a Settings,
    control: &'a Control<'a>,
    solver: Solver,
    pub last: Option<Solution>,
}

impl<'a> Fitter<'a> {
    pub fn new(prepared: &'a Prepared, settings: &'a Settings, control: &'a Control<'a>) -> Self {
        Self { prepared, settings, control, solver: Solver::default(), last: None }
    }

    fn stop(&self, tol: f64) -> Stop<'a> {
        Stop { tol, max_iter: self.settings.max_iter, control: self.control }
    }

    fn penalty(&self, alphas: Alphas) -> Result<Penalty> {
        Penalty::new(&self.prepared.layout, alphas, &self.settings.sparsity)
    }

    pub fn solve(&mut self, loss: Loss, alphas: Alphas, tol: f64) -> Result<&Solution> {
        let (penalty, stop) = (self.penalty(alphas)?, self.stop(tol));
        let solution = self.solver.solve(self.prepared.problem(loss, &penalty), self.last.as_ref(), stop)?;
        Ok(self.last.insert(solution))
    }

    /// The standard deviation of the loss's slopes at the true coefficient. Under the squared loss
    /// it is the errors', so fit and estimate take turns (Sun and Zhang's scaled lasso, 2012).
    pub fn noise(&mut self, loss: Loss, alphas: impl Fn(f64) -> Alphas) -> Result<f64> {
        if let Loss::Check(level) = loss {
            return Ok((level * (1.0 - level)).sqrt());
        }
        let Prepared { basis, response, .. } = self.prepared;
        let size = |residuals: &ndarray::Array1<f64>| (2.0 * loss.mean(residuals, &response.weights)).sqrt();
        let total = size(&basis.remove(response.y.clone(), &response.weights)).max(1e-12 * response.spread);
        let mut noise = total;
        for _ in 0..crate::knob("ROUNDS", 4.0) as usize {
            noise = size(&self.solve(loss, alphas(noise), 1e-3)?.primal.residuals).max(1e-3 * total);
        }
        Ok(noise)
    }

    /// Solves to the settings' tolerance, and reports.
    pub fn fit(&mut self, loss: Loss, alphas: Alphas, method: &Method) -> Result<Fit> {
        let (penalty, tol) = (self.penalty(alphas)?, self.settings.tol);
        let problem = self.prepared.problem(loss, &penalty);
        let solution = match method {
            Method::Auto => self.solve(loss, alphas, tol)?.clone(),
            Method::Incremental(incremental) => {
                let start = incremental.first_coef(&self.prepared.layout)?;
                let whole = Stop { max_iter: Settings::new(self.settings.structure).max_iter, ..self.stop(tol / 4.0) };
                let bound = self.solver.solve(problem, None, whole)?.dual;
                incremental.solve(problem, start, bound, self.stop(tol))?
            }
        };
        self.report(&problem, alphas, &solution)
    }

    fn report(&self, problem: &Problem, alphas: Alphas, solution: &Solution) -> Result<Fit> {
        let Solution { primal, dual, iterations } = solution;
        let (gap, model, tol) = (problem.gap(primal, dual), self.prepared.model(primal), self.settings.tol);
        if !(gap.objective + model.intercept + model.coef.sum() + model.covariate_coef.sum()).is_finite() {
            return Err(Error::Invalid("the fit overflowed; bring X, y and the penalties nearer to unit size".into()));
        }
        let (observations, iterations) = (problem.dim().0, (*iterations).max(1));
        let unpenalised = problem.basis.len() + problem.penalty.free_coordinates().len();
        let interpolates = unpenalised >= observations && max_abs(&primal.residuals) <= 1e-8 * problem.response.spread;
        let warnings = [
            (gap.relative > tol).then_some(Warning::NotConverged { iterations, gap: gap.relative, tol }),
            interpolates.then_some(Warning::Interpolates(observations)),
            Warning::for_level(problem.loss, self.prepared.effective_size),
        ];
        Ok(Fit {
            model,
            alphas,
            objective: gap.objective,
            dual_gap: gap.absolute.min(gap.objective),
            iterations,
            rank: primal.rank.map_or_else(|| numerical_rank(self.prepared.layout.unpack(&primal.coef).view()), Ok)?,
            warnings: warnings.into_iter().flatten().collect(),
        })
    }
}

/// The largest rank among the unfoldings, to rounding.
fn numerical_rank(coef: ndarray::ArrayViewD<f64>) -> Result<usize> {
    let modes = if coef.ndim() > 2 { coef.ndim() } else { 1 };
    (0..modes).try_fold(0, |largest: usize, mode| {
        let values = linalg::singular_values(unfold(coef.view(), mode)?.view())?;
        Ok(largest.max(values.iter().filter(|&&value| value > 1e-12 * values[0]).count()))
    })
}
