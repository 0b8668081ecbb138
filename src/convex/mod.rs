//! The convex models, which minimise
//!
//! `weighted mean loss + alpha_nuclear ‖B‖_* + alpha_l1 ‖B‖₁ + alpha_l2 ‖B‖² / 2`.

mod auto;
mod calibration;
mod fitter;
mod folded;
mod identification;
mod prepared;
mod recipe;
mod refinement;
mod search;
mod settings;
mod single;
mod standardised;
mod terms;

pub use fitter::Fit;
pub(crate) use folded::FoldJob;
pub(crate) use identification::unidentified;
pub use recipe::Recipe;
pub use refinement::Refinement;
pub use search::{Member, Path, Search, Selection, cross_validate, repeat};
pub use settings::{Method, Settings, Strengths, Structure};
pub(crate) use single::{RunJob, fit_unpenalised, path_with_splits};
pub use single::{fit, fit_with_splits, path};

pub use crate::objective::penalty::{Alphas, Sparsity};
pub use crate::objective::route::{Route, Start};
pub use crate::solver::Incremental;
