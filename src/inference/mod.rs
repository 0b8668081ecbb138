//! Uncertainty: prediction intervals, the bootstrap, and tests of coefficients, terms and entries.

mod bootstrap;
mod conformal;
mod groups;

// What the tests share.
mod density;
mod hypothesis;
mod regression;
mod sample;
mod score_test;
mod tails;

mod association;
mod controls;
mod levels;
mod linear;
mod terms;

pub use association::{Association, AssociationOptions, NetworkTest, association_test};
pub use bootstrap::{Spread, resampled_weights, without_rounding};
pub use conformal::{Calibration, conformity_scores, enclosing_levels, held_out_counts};
pub use hypothesis::Effect;
pub use levels::{Comparison, LevelTests};
pub use linear::{Linear, sandwich_errors};
pub use terms::{TermTest, Terms, term_tests};
