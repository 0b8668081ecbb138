//! What any call needs: errors, warnings, cancellation and threads.

pub mod control;
pub mod error;
pub mod warning;
