//! What a user should know about a fit that nevertheless succeeded.

use serde::{Deserialize, Serialize};

/// A reason to look twice at a fit.
#[derive(Debug, Clone, Copy, PartialEq, thiserror::Error, Serialize, Deserialize)]
pub enum Warning {
    /// The solver stopped before the gap closed.
    #[error(
        "stopped after {iterations} iterations at a relative duality gap of {gap:.1e}, above tol={tol:e}"
    )]
    NotConverged {
        /// The iterations that were run.
        iterations: usize,
        /// The relative gap that was reached.
        gap: f64,
        /// The one that was asked for.
        tol: f64,
    },
    /// The sweeps over the factors ran out.
    #[error("the objective was still falling after {0} sweeps; raise max_iter, or add a penalty")]
    StillFalling(usize),
    /// There are as many unpenalised unknowns as observations.
    #[error("the fit interpolates all {0} observations and will not generalise; add a penalty")]
    Interpolates(usize),
    /// Less than one observation is expected beyond the quantile.
    #[error(
        "{observations:.0} observations are too few for quantile {quantile}: the fit is only their envelope"
    )]
    TooFewForLevel {
        /// The effective number of observations.
        observations: f64,
        /// The level.
        quantile: f64,
    },
}
