//! Models whose coefficient is built from one small factor for each mode, for tensors of any order.

mod alternating;
mod directions;
mod fit;
mod moments;
mod partial;
mod pass;
mod pca;
mod reduced;
mod reduction;

pub(crate) use alternating::RefitJob;
pub use alternating::{Decomposition, Options, decomposed};
pub use directions::Variant;
pub use fit::{Fit, Ranks, Sweeps, Task};
pub use partial::partial;
pub(crate) use pass::PassJob;
pub use pca::pca;
