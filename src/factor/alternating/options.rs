//! The user's options for CP and Tucker regression, and the penalties that a search tries.

use ndarray::{Array1, ArrayD, s};

use super::factors::{Decomposition, Penalties};
use crate::data::Data;
use crate::factor::fit::Ranks;
use crate::objective::loss::Loss;
use crate::objective::problem::Response;
use crate::runtime::error::{Result, check_fraction, check_strength, ensure};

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
    /// A coefficient to start the final fit from, in place of the partial fit.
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

    /// Runs of penalties from heavy to light, in units of the noise in a block's gradient.
    pub(super) fn runs(
        &self,
        data: &Data,
        loss: Loss,
        form: Decomposition,
    ) -> Result<Vec<Vec<Penalties>>> {
        let spread = Response::about_median(&data.y, data.weights()).0.spread;
        let slope = loss.slope_deviation().unwrap_or(spread / 2.0);
        let noise = slope / data.effective_size().sqrt();
        let per_entry = noise * entry_deviation(data)?;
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
        Ok(match (self.alpha_l1, self.alpha_fused) {
            (None, None) => vec![fused.to_vec(), l1[..2].to_vec()],
            (Some(_), None) => vec![fused.to_vec()],
            (None, Some(_)) => vec![l1.to_vec()],
            (Some(_), Some(_)) => vec![vec![base]],
        })
    }
}

/// The root of the mean variance of the entries of `X`.
fn entry_deviation(data: &Data) -> Result<f64> {
    let (first, weights) =
        (Array1::from(data.peek(0..1, &mut Vec::new()).to_vec()), data.weights());
    let (mut mean, mut squares) = (Array1::<f64>::zeros(data.entries()), 0.0);
    data.for_each_chunk(|start, chunk| {
        for (row, &weight) in (&chunk - &first).rows().into_iter().zip(weights.slice(s![start..])) {
            mean.scaled_add(weight, &row);
            squares += weight * row.dot(&row);
        }
        Ok(())
    })?;
    Ok(((squares - mean.dot(&mean)).max(0.0) / data.entries() as f64).sqrt())
}
