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

mod basis;
mod blend;
#[cfg(feature = "capi")]
mod capi;
mod certificate;
mod control;
pub mod convex;
mod data;
mod design;
mod error;
pub mod factor;
mod folds;
pub mod inference;
mod job;
mod layout;
mod linalg;
mod loss;
mod model;
pub mod named;
mod observations;
mod penalty;
mod problem;
pub mod prox;
#[cfg(feature = "python")]
mod python;
mod scaling;
mod score;
mod solver;
mod symmetry;
pub mod tensor;
mod warning;
mod worker;

pub use control::{Control, Remote};
pub use data::Data;
pub use error::{Error, Result};
pub use folds::Split;
#[cfg(feature = "ledger")]
pub use linalg::ledger::{Ledger, take_ledger};
pub use loss::Loss;
pub use model::{Model, predict_levels};
pub use observations::{Chunks, Observations, RunOnChunks};
pub use score::d2_score;
pub use warning::Warning;
pub use worker::answer_job;
