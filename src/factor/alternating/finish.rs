//! The final fit, on all the rows and from one or more starts.

use ndarray::ArrayViewD;
use rand::SeedableRng;
use rand_pcg::Pcg64;

use super::factors::{Decomposition, Factors, Penalties};
use super::options::Options;
use super::start;
use super::sweeps::{State, Sweeper};
use super::workspace::Workspace;
use crate::factor::block::Regression;
use crate::factor::fit::Fit;
use crate::objective::loss::Loss;
use crate::runtime::error::Result;
use crate::selection::candidates::best;

/// A light fused penalty has many local optima, which a way through these multiples of it may avoid.
const DETOUR: [f64; 2] = [5.0, 2.0];

pub enum Start {
    /// Fitted at other penalties or none, so the detour is tried too.
    Cold(Factors),
    /// The user's.
    Given(Factors),
    /// Fitted at the same penalties, on most of the rows.
    Warm(State),
}

impl Start {
    pub fn given(coef: ArrayViewD<f64>, form: Decomposition, ranks: &[usize]) -> Result<Self> {
        let attainable = start::attainable(coef.shape(), ranks);
        Ok(Self::Given(start::from_tensor(&coef.to_owned(), form, &attainable, ranks[0])?))
    }
}

/// Runs from `first` and from any random starts, and keeps the lowest objective.
pub fn finish(
    workspace: &Workspace,
    loss: Loss,
    first: Start,
    penalties: Penalties,
    options: &Options,
) -> Result<Fit> {
    let sweeper =
        Sweeper { workspace, regression: Regression::on_all_rows(&workspace.baseline, loss) };
    let (first, is_cold) = match first {
        Start::Cold(factors) => (sweeper.start_at(factors)?, true),
        Start::Given(factors) => (sweeper.start_at(factors)?, false),
        Start::Warm(state) => (state, false),
    };
    let (mut starts, mut random) = (vec![(first, is_cold)], Pcg64::seed_from_u64(options.seed));
    for _ in 1..options.starts {
        starts.push((sweeper.start_at(start::random(&starts[0].0.factors, &mut random)?)?, true));
    }
    let attempts = starts.iter().flat_map(|(start, is_cold)| {
        let detour = (*is_cold && penalties.fused > 0.0).then_some((start, &DETOUR[..]));
        std::iter::once((start, &[][..])).chain(detour)
    });
    let mut ends = workspace.control.map(attempts.collect(), |(start, detour)| {
        let heavier = |state, multiple: &f64| {
            sweeper.rough(state, Penalties { fused: multiple * penalties.fused, ..penalties })
        };
        sweeper.finish(detour.iter().try_fold(start.clone(), heavier)?, penalties, options.effort())
    })?;
    sweeper.report(ends.swap_remove(best(ends.iter().map(|end| end.robust_objective))), penalties)
}
