//! Choices that rest on held-out rows: the folds, the scores, the candidates and the calibration.

pub mod candidates;
pub mod folds;
pub mod scoring;
pub mod split;
mod unseen;
