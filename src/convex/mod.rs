//! The convex models, which minimise
//!
//! `weighted mean loss + alpha_nuclear ‖B‖_* + alpha_l1 ‖B‖₁ + alpha_l2 ‖B‖² / 2`.

mod auto;
mod fit;
mod prepared;
mod settings;

pub use fit::{Fit, fit};
pub use settings::{Method, Settings, Strengths, Structure};

pub use crate::penalty::{Alphas, Sparsity};
pub use crate::solver::Incremental;
