//! The convex models, which minimise
//!
//! `weighted mean loss + alpha_nuclear ‖B‖_* + alpha_l1 ‖B‖₁ + alpha_l2 ‖B‖² / 2`.

mod auto;
mod fitter;
mod prepared;
mod refinement;
mod search;
mod settings;
mod single;

pub use fitter::Fit;
pub use refinement::Refinement;
pub(crate) use search::FoldJob;
pub use search::{Member, Path, Recipe, Search, Selection, cross_validate, repeat};
pub use settings::{Method, Settings, Strengths, Structure};
pub(crate) use single::{RunJob, fit_unpenalised};
pub use single::{fit, path};

pub use crate::objective::penalty::{Alphas, Sparsity};
pub use crate::objective::route::{Route, Start};
pub use crate::solver::Incremental;
