//! Certified quantile regression for matrix and tensor covariates, and for models with all
//! pairwise interactions.
//!
//! ```
//! use ndarray::{Array1, Array3};
//! use quantensor::convex::{self, Method, Settings, Strengths, Structure};
//! use quantensor::{Control, Data, Loss};
//!
//! let x = Array3::from_shape_fn((80, 4, 3), |(i, j, k)| ((i * (3 * j + k + 1)) as f64).sin());
//! let y = Array1::from_shape_fn(80, |i| 2.0 * x[[i, 0, 1]] + 0.1 * (i as f64 * 0.3).cos());
//! let data = Data::new(x.view(), y.view(), None, None)?;
//!
//! let settings = Settings::new(Structure::Tensor);
//! let (median, auto) = ([Loss::Check(0.5)], Strengths::default());
//! let fit = &convex::fit(&data, &median, auto, &settings, &Method::default(), &Control::default())?[0];
//!
//! assert!(fit.dual_gap <= settings.tol * fit.objective);
//! assert!((fit.model.coef[[0, 1]] - 2.0).abs() < 0.1);
//! # Ok::<(), quantensor::Error>(())
//! ```
//!
//! By default the program links a BLAS and a LAPACK, as with any use of ndarray-linalg. With the
//! feature `dlopen` they are opened at run time instead: the library that the environment variable
//! `QUANTENSOR_LAPACK` names, or else the system's.

#![warn(missing_docs)]

// The layers, from the bottom up. Each uses only those before it.
mod runtime;

mod linalg;

mod data;

mod objective;

mod solver;

mod model;

mod selection;

pub mod convex;
pub mod factor;

pub mod inference;

pub mod smooth;

mod api;

mod bindings;

/// Every estimator by its Python name, with plain values, for bindings to other languages.
pub mod named {
    pub use crate::api::{Answer, Estimator, Fitted, Parameters, Record, SavedModel, Value, call};
}

pub use api::worker::answer_job;
pub use data::Data;
pub use data::covariates::Covariates;
pub use data::observations::{Chunks, Observations, RunOnChunks};
#[cfg(feature = "ledger")]
pub use linalg::ledger::{Ledger, take_ledger};
pub use linalg::sparse::Sparse;
pub use linalg::tensor;
pub use model::any::AnyModel;
pub use model::score::d2_score;
pub use model::{Model, predict_levels};
pub use objective::loss::Loss;
pub use objective::prox;
pub use runtime::control::{Control, Remote};
pub use runtime::error::{Error, Result};
pub use runtime::warning::Warning;
pub use selection::split::Split;
