//! Models whose coefficient is built from one small factor for each mode, for tensors of any order.
//!
//! ```
//! use ndarray::{Array1, Array3};
//! use quantensor::factor::{self, Ranks, Task, Variant};
//! use quantensor::{Control, Data, Loss, Split};
//!
//! let x = Array3::from_shape_fn((90, 4, 3), |(i, j, k)| ((i * (3 * j + k + 1)) as f64).sin());
//! let y = Array1::from_shape_fn(90, |i| 2.0 * x[[i, 0, 1]] + 0.1 * (i as f64 * 0.3).cos());
//! let data = Data::new(x.view(), y.view(), None, None)?;
//!
//! let splits = Split::k_fold(90, 5)?;
//! let task = Task { data: &data, losses: &[Loss::Check(0.5)], fit_intercept: true, splits: &splits };
//! let fits = factor::partial(task, Variant::Deflation, &Ranks::CrossValidated, true, &Control::new(2))?;
//! assert!((fits[0].model.coef[[0, 1]] - 2.0).abs() < 0.1);
//! # Ok::<(), quantensor::Error>(())
//! ```

mod alternating;
mod block;
mod directions;
mod fibres;
mod fit;
mod gram;
mod levels;
mod moments;
mod outliers;
mod partial;
mod pass;
mod pca;
mod ranks;
mod reduced;
mod reduction;
mod whitening;

pub(crate) use alternating::RefitJob;
pub use alternating::{Decomposition, Options, decomposed};
pub use directions::Variant;
pub use fit::{Fit, Ranks, Sweeps, Task};
pub use partial::partial;
pub(crate) use pass::PassJob;
pub use pca::pca;
