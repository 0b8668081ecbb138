//! The convex problem: its loss, penalty and design, and the certificate of a solution.

pub mod basis;
pub mod certificate;
pub mod design;
pub mod loss;
pub mod normal;
pub mod penalty;
pub mod problem;
pub mod prox;
pub mod route;
#[cfg(test)]
pub mod testing;
pub mod unpenalised;
