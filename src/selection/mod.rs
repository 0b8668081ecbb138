//! Choices that rest on held-out rows.

pub mod blend;
pub mod folds;
