//! The user's options for CP and Tucker regression, and the penalties that a search tries.

use ndarray::{ArrayD, ArrayViewD, Axis};

use super::factors::{Decomposition, Penalties};
use super::sweeps::Effort;
use super::workspace::Workspace;
use crate::data::observations::check_start;
use crate::factor::fit::{Ranks, Task};
use crate::objective::loss::Loss;
use crate::objective::problem::Response;
use crate::runtime::error::{Result, check_fraction, check_strength, ensure};
use crate::selection::candidates::best;

/// The penalties of CP and Tucker regression, and when their sweeps stop.
#[derive(Debug, Clone, PartialEq)]
pub struct Options {
    /// The lasso. `None` is cross-validated.
    pub alpha_l1: Option<f64>,
    /// The penalty on differences between neighbours along each mode. `None` is cross-validated.
    pub alpha_fused: Option<f64>,
    /// The share of the objective below which a sweep's gain does not count.
    pub tol: f64,
    /// The most sweeps at each of up to three stages.
    pub max_iter: usize,
    /// The first start is the partial fit, and any others are random. The lowest objective is kept.
    pub starts: usize,
    /// The seed of the random starts.
    pub seed: u64,
    /// A coefficient to start the final fit from, in place of the partial fit. With a leading
    /// axis of levels, each level has its own.
    pub start: Option<ArrayD<f64>>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            alpha_l1: None,
            alpha_fused: None,
            tol: 1e-4,
            max_iter: 200,
            starts: 1,
            seed: 0,
            start: None,
        }
    }
}

impl Options {
    /// The lasso and the fused penalty, if neither they nor the ranks are cross-validated.
    pub(crate) fn fixed_penalties(&self, ranks: &Ranks) -> Option<(f64, f64)> {
        self.alpha_l1.zip(self.alpha_fused).filter(|_| *ranks != Ranks::CrossValidated)
    }

    /// That of a final fit.
    pub(super) fn effort(&self) -> Effort {
        // One sweep may be idle by chance, since the objective can rise.
        Effort { tol: self.tol, patience: 2, max_iter: self.max_iter }
    }

    pub(super) fn check(&self) -> Result<()> {
        for (name, alpha) in [
            ("alpha_l1", self.alpha_l1.unwrap_or(0.0)),
            ("alpha_fused", self.alpha_fused.unwrap_or(0.0)),
        ] {
            check_strength(name, alpha)?;
        }
        check_fraction("tol", self.tol)?;
        ensure!(self.max_iter > 0 && self.starts > 0, "max_iter and n_init must be at least 1");
        Ok(())
    }

    /// The given start for this loss: that of the nearest level, if each has its own.
    pub(super) fn start_for(&self, task: &Task, loss: Loss) -> Result<Option<ArrayViewD<'_, f64>>> {
        let Some(start) = &self.start else { return Ok(None) };
        let (shape, mut start) = (task.data.shape(), start.view());
        if start.shape().split_first() == Some((&task.losses.len(), shape)) {
            let nearest = best(task.losses.iter().map(|own| (own.level() - loss.level()).abs()));
            start = start.index_axis_move(Axis(0), nearest);
        }
        check_start(start.view(), shape).map(|()| Some(start))
    }

    /// Runs of penalties from heavy to light, in units of the noise in a block's gradient.
    pub(super) fn runs(
        &self,
        workspace: &Workspace,
        loss: Loss,
        form: Decomposition,
    ) -> Vec<Vec<Penalties>> {
        let data = workspace.data;
        let spread = Response::about_median(&data.y, data.weights()).0.spread;
        let slope = loss.slope_deviation().unwrap_or(spread / 2.0);
        let noise = slope / data.effective_size().sqrt();
        let per_entry = noise * workspace.deviation;
        // The multiples were set on the simulations and the real data of `benches/tensor_paper.py`.
        let (l1_unit, fused_unit) = match form {
            Decomposition::Cp => (0.3 * per_entry, 0.1 * per_entry),
            // A Tucker factor has unit length, so its features have about the size of the signal.
            Decomposition::Tucker => (per_entry, 0.4 * noise * spread),
        };

        let base =
            Penalties { l1: self.alpha_l1.unwrap_or(0.0), fused: self.alpha_fused.unwrap_or(0.0) };
        let fused =
            [3.0, 1.0, 0.3, 0.1, 0.0].map(|share| Penalties { fused: share * fused_unit, ..base });
        let l1 = [1.0, 0.3, 0.0].map(|share| Penalties { l1: share * l1_unit, ..base });
        match (self.alpha_l1, self.alpha_fused) {
            (None, None) => vec![fused.to_vec(), l1[..2].to_vec()],
            (Some(_), None) => vec![fused.to_vec()],
            (None, Some(_)) => vec![l1.to_vec()],
            (Some(_), Some(_)) => vec![vec![base]],
        }
    }
}
