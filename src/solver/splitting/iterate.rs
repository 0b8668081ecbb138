//! The state of the splitting, and its steps.

use std::iter::repeat_n;

use ndarray::{Array1, Ix1, Ix2, Zip};

use super::block::{Block, RELAXATION};
use super::projection::Projection;
use super::shrinker::Shrinker;
use crate::linalg::vector::{dot, flat, flat_mut, norm};
use crate::objective::penalty::Structured;
use crate::objective::penalty::matrix::Shrunk;
use crate::objective::problem::{Dual, Primal, Problem, Solution};
use crate::runtime::error::Result;

pub struct Iterate<'a> {
    problem: Problem<'a>,
    /// The consensus, with `fitted = X coef + Qᵀγ`.
    coef: Array1<f64>,
    fitted: Array1<f64>,
    rows: Block<Ix1>,
    entries: Block<Ix1>,
    norms: Vec<(Block<Ix2>, Shrinker)>,
    /// The proximal points of the entrywise term and of the matrix norms.
    sparse: Array1<f64>,
    shrunk: Vec<Shrunk>,
}

/// The blocks' weights: the loss's, the entrywise term's, then each matrix norm's.
pub type Rhos = Vec<f64>;

impl<'a> Iterate<'a> {
    pub fn new(problem: Problem<'a>, start: &Solution, rhos: &Rhos) -> Self {
        let Solution { primal, dual, .. } = start;
        let norms = dual.multipliers.iter().zip(&rhos[2..]);
        Self {
            problem,
            coef: primal.coef.clone(),
            fitted: problem.fitted(&primal.coef, &primal.unpenalised),
            rows: Block::new(rhos[0], -&dual.slopes),
            entries: Block::new(
                rhos[1],
                problem.penalty.remainder(&dual.gradient, &dual.multipliers),
            ),
            norms: norms
                .map(|(multiplier, &rho)| {
                    (Block::new(rho, multiplier.clone()), Shrinker::default())
                })
                .collect(),
            sparse: primal.coef.clone(),
            shrunk: Vec::new(),
        }
    }

    pub fn set_rhos(&mut self, rhos: &Rhos) {
        self.rows.set_rho(rhos[0]);
        self.entries.set_rho(rhos[1]);
        self.norms.iter_mut().zip(&rhos[2..]).for_each(|((block, _), &rho)| block.set_rho(rho));
    }

    fn penalty_rho(&self) -> f64 {
        self.norms.iter().fold(self.entries.rho, |sum, (block, _)| sum + block.rho)
    }

    /// The consensus and the multipliers. Any mix of such states is one too.
    fn parts(&mut self) -> impl Iterator<Item = &mut [f64]> {
        let Self { fitted, rows, coef, entries, norms, .. } = self;
        let vectors = [fitted, &mut rows.scaled_dual, coef, &mut entries.scaled_dual];
        let matrices = norms.iter_mut().map(|(block, _)| flat_mut(&mut block.scaled_dual));
        vectors.into_iter().map(|vector| flat_mut(vector)).chain(matrices)
    }

    /// Those parts, end to end.
    pub fn state(&mut self) -> Array1<f64> {
        Vec::from_iter(self.parts().map(|part| &*part)).concat().into()
    }

    pub fn set_state(&mut self, state: &Array1<f64>) {
        let mut rest = flat(state);
        for part in self.parts() {
            part.copy_from_slice(rest.split_off(..part.len()).expect("the same parts"));
        }
    }

    /// The scales of a state's entries, under which the splitting's steps never lengthen.
    pub fn metric(&self) -> Array1<f64> {
        let rows = self.problem.response.weights.iter().map(|weight| weight * self.rows.rho);
        let vectors =
            [self.penalty_rho(), self.entries.rho].map(|rho| repeat_n(rho, self.coef.len()));
        let matrices =
            self.norms.iter().map(|(block, _)| repeat_n(block.rho, block.residual.len()));
        let penalties = vectors.into_iter().chain(matrices).flatten();
        rows.clone().chain(rows).chain(penalties).map(f64::sqrt).collect()
    }

    /// Moves each block to its term's proximal point.
    pub fn proximal_step(&mut self, exact: bool) -> Result<()> {
        let Problem { loss, penalty, response, .. } = self.problem;
        let step = self.rows.rho.recip();
        Zip::from(&mut self.rows.residual)
            .and(&self.rows.scaled_dual)
            .and(&self.fitted)
            .and(&response.y)
            .for_each(|residual, scaled_dual, fitted, y| {
                *residual = scaled_dual + loss.prox_move(y - fitted - scaled_dual, step)
            });
        self.sparse = penalty
            .entrywise
            .prox(&(&self.coef + &self.entries.scaled_dual), self.entries.rho.recip());
        self.entries.residual = &self.sparse - &self.coef;
        self.shrunk.clear();
        for (term, (block, shrinker)) in penalty.norms.iter().zip(&mut self.norms) {
            let consensus = term.lift(&self.coef);
            let shrunk =
                shrinker.prox(term, &consensus, &block.scaled_dual, block.rho.recip(), exact)?;
            block.residual = &shrunk.matrix - consensus;
            self.shrunk.push(shrunk);
        }
        Ok(())
    }

    /// Moves the consensus towards the blocks, and updates the multipliers.
    pub fn update_consensus(&mut self, projection: &Projection) {
        let (terms, total) = (&self.problem.penalty.norms, self.penalty_rho());
        let mut mean_residual = &self.entries.residual * (self.entries.rho / total);
        for (term, (block, _)) in terms.iter().zip(&self.norms) {
            mean_residual.scaled_add(block.rho / total, &term.lower(&block.residual));
        }
        let (fitted_change, coef_change) =
            projection.project(&self.problem, &self.rows.residual, &mean_residual);
        self.fitted.scaled_add(RELAXATION, &fitted_change);
        self.coef.scaled_add(RELAXATION, &coef_change);
        self.rows.update_dual(&fitted_change);
        self.entries.update_dual(&coef_change);
        terms
            .iter()
            .zip(&mut self.norms)
            .for_each(|(term, (block, _))| block.update_dual(&term.lift(&coef_change)));
    }

    /// Restores in double precision the identities that single precision lets drift: the fitted
    /// values follow from the coefficient, and the multipliers balance.
    pub fn resynchronise(&mut self) {
        let Problem { design, basis, response, penalty, .. } = self.problem;
        let weights = &response.weights;
        self.fitted -= &basis.remove(&self.fitted - design.forward(&self.coef), weights);
        self.rows.scaled_dual = basis.remove(self.rows.scaled_dual.clone(), weights);
        let multipliers: Vec<_> = self.norms.iter().map(|(block, _)| block.multiplier()).collect();
        let gradient = -design.adjoint(&(self.rows.multiplier() * weights));
        let defect = (penalty.remainder(&gradient, &multipliers) - self.entries.multiplier())
            / self.penalty_rho();
        self.entries.scaled_dual += &defect;
        penalty
            .norms
            .iter()
            .zip(&mut self.norms)
            .for_each(|(term, (block, _))| block.scaled_dual += &term.lift(&defect));
    }

    /// The fit that the proximal points suggest. Its penalty is only estimated, unless `exact`.
    pub fn primal(&self, exact: bool) -> Result<Primal> {
        let Problem { design, basis, response, penalty, .. } = self.problem;
        let Structured { coef, rank } = penalty.merge(&self.sparse, &self.shrunk);
        let explained = design.forward(&coef);
        let unpenalised = basis
            .coordinates(&(&self.fitted + &self.rows.residual - &explained), &response.weights);
        let residuals = &response.y - explained - basis.combine(&unpenalised);
        let penalty = if exact { penalty.value(&coef)? } else { self.estimated_penalty() };
        Ok(Primal { coef, unpenalised, rank, residuals, penalty })
    }

    /// A norm is the product of a point with its subgradient there.
    fn estimated_penalty(&self) -> f64 {
        let norms = self
            .norms
            .iter()
            .zip(&self.shrunk)
            .map(|((block, _), shrunk)| dot(flat(&block.subgradient()), flat(&shrunk.matrix)));
        self.problem.penalty.entrywise.value(&self.sparse) + norms.sum::<f64>()
    }

    /// The squared primal residuals times their `rho`, which have the objective's units, over the
    /// objective.
    pub fn relative_residual(&self) -> f64 {
        let response = self.problem.response;
        let penalties = self
            .norms
            .iter()
            .map(|(block, _)| block.rho * norm(&block.residual).powi(2))
            .sum::<f64>();
        let disagreement = self.rows.rho * self.rows.residual.pow2().dot(&response.weights)
            + self.entries.rho * norm(&self.entries.residual).powi(2)
            + penalties;
        disagreement / self.estimated_objective(&response.y - &self.fitted)
    }

    /// How much more `primal` loses than the consensus does, over the objective.
    pub fn added_loss(&self, primal: &Primal) -> f64 {
        let consensus = self.estimated_objective(&self.problem.response.y - &self.fitted);
        self.estimated_objective(primal.residuals.clone()) / consensus - 1.0
    }

    /// With outliers winsorised, and never zero.
    fn estimated_objective(&self, mut residuals: Array1<f64>) -> f64 {
        let Problem { response, loss, .. } = self.problem;
        residuals.mapv_inplace(|residual| response.winsorised(loss, residual));
        loss.mean(&residuals, &response.weights)
            + self.estimated_penalty().max(0.0)
            + self.problem.smallest_objective()
    }

    /// The terms' subgradients, as they are. They need not balance, so this is no bound, but its
    /// gap to a fit estimates that fit's own share of the true gap.
    pub fn subgradients(&self) -> Dual {
        let penalty = self.problem.penalty;
        let multipliers: Vec<_> = self.norms.iter().map(|(block, _)| block.subgradient()).collect();
        Dual {
            slopes: -self.rows.subgradient(),
            gradient: -penalty.remainder(&-self.entries.subgradient(), &multipliers),
            multipliers,
            conjugate: penalty.entrywise.ridge * self.sparse.dot(&self.sparse) / 2.0,
        }
    }

    /// For each block, the `rho` that balances its primal and dual movement since the last call.
    pub fn balanced_rhos(&mut self) -> Vec<Option<f64>> {
        let roots = self.problem.response.weights.sqrt();
        let vectors = [
            self.rows.balanced_rho(&self.fitted, |v| v * &roots),
            self.entries.balanced_rho(&self.coef, |v| v),
        ];
        let norms = self.problem.penalty.norms.iter().zip(&mut self.norms);
        vectors
            .into_iter()
            .chain(
                norms.map(|(term, (block, _))| block.balanced_rho(&term.lift(&self.coef), |v| v)),
            )
            .collect()
    }
}
