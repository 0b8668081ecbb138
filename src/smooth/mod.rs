//! Smooth interactions: a curve for each variable, and a surface for each pair that earns one.
//!
//! Each quantile is `centre(x) + multiple · spread(x) + own(x)`. All three parts are sums of curves
//! and surfaces, and so is the quantile. The levels share the first two.
//!
//! ```
//! use ndarray::{Array1, Array2};
//! use quantensor::{Control, Data, Loss, smooth};
//!
//! let x = Array2::from_shape_fn((300, 3), |(i, j)| ((i * i * (j + 1) + j) as f64).sin());
//! let y = Array1::from_shape_fn(300, |i| x[[i, 0]].abs() + 0.05 * (i as f64).cos());
//! let data = Data::new(x.view(), y.view(), None, None)?;
//!
//! let (median, settings) = ([Loss::Check(0.5)], smooth::Settings::default());
//! let fit = &smooth::fit(&data, &median, &settings, &[], &Control::default())?[0];
//!
//! let at_half = fit.model.predict(ndarray::array![[-0.5, 0.0, 0.0]].view(), None)?;
//! assert!((at_half[0] - 0.5).abs() < 0.05);
//! # Ok::<(), quantensor::Error>(())
//! ```

// The tuned constants of these modules were set on `benches/smooth.py`.
mod absorbed;
mod axis;
mod centre;
mod evidence;
mod expansion;
mod fit;
mod grid;
mod level;
mod monotone;
mod prior;
mod pruning;
mod screening;
mod sketch;
mod smoother;
mod spread;
mod sum;
mod tested;
#[cfg(test)]
mod tests;

pub(crate) use fit::SmoothJob;
pub use fit::{Fit, Settings, fit};
pub use tested::tested_terms;

pub use crate::model::smooth::{
    Effect, Pair, SmoothModel, Variable, predict_levels, split_predictions,
};
