//! The record of how a problem was solved.

use serde::{Deserialize, Serialize};

/// A way to solve a convex problem. Some hand on a smaller problem, which takes a route of its own.
///
/// To *pool* is to merge the rows that lie far above a first fit into one, and likewise those far
/// below, so that only the rows near it are solved for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Route {
    /// The response is constant, so there is nothing to fit.
    Zero,
    /// A quadratic loss with only unpenalised columns: one projection.
    LeastSquares,
    /// Tall data with no penalty: Newton steps on a smoothed loss, then a pooled problem.
    Smoothed {
        /// About how many rows are not pooled.
        kept_rows: usize,
    },
    /// Very tall data: a fit to a random sample, then a pooled problem.
    Sampled {
        /// About how many rows are sampled, and how many are not pooled.
        kept_rows: usize,
    },
    /// The penalty is too slight to matter, so the problem is solved without it.
    PenaltyDropped,
    /// Coordinates that carry no penalty join the unpenalised columns.
    Absorbed,
    /// Some of those were combinations of the others, and only their span was kept.
    Collinear,
    /// ADMM, and the interior-point method after it if the gap is still open.
    Splitting {
        /// The iterations that it gets before that.
        patience: usize,
    },
    /// The simplex method, which solves a linear programme exactly.
    Simplex(Start),
    /// The interior-point method.
    Interior(Start),
    /// A lasso among sparse columns: the interior-point method on a growing working set.
    Screened,
    /// The published proximal loop.
    Incremental,
}

/// How the simplex or the interior-point method is started.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Start {
    /// The most iterations of ADMM that run first.
    pub pilot: usize,
    /// If rows are pooled, about how many are not.
    pub kept_rows: Option<usize>,
}
