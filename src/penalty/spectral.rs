//! Singular value thresholding, and its derivative.

use ndarray::{Array1, Array2, ArrayView2, Axis, Zip};

use super::entrywise::soft_threshold;
use crate::error::Result;
use crate::linalg::vector::{max_abs, norm, scale_rows};
use crate::linalg::{self, Real};

/// A Gram matrix gives the singular values near the threshold with a relative error of
/// `ε (‖A‖ / threshold)²`. Up to this ratio that is harmless, and it halves the time.
const GRAM_RANGE: f64 = 1e3;

/// `A = leftᵀ diag(values) right` for a matrix with no more rows than columns. When `A` is
/// symmetric the values are its eigenvalues, with their signs, and `right` is `left`.
pub struct Spectrum {
    values: Array1<f64>,
    left: Array2<f64>,
    right: Option<Array2<f64>>,
    level: f64,
}

impl Spectrum {
    /// Decomposes `a` well enough to threshold it at `level`.
    pub fn new(a: ArrayView2<f64>, symmetric: bool, level: f64) -> Result<Self> {
        if symmetric {
            let (values, left) = linalg::eigh(a.to_owned())?;
            return Ok(Self { values, left, right: None, level });
        }
        let size = norm(&a);
        if size >= GRAM_RANGE * level || !(1e-100..1e100).contains(&size) {
            let linalg::Svd { left, values, right } = linalg::svd(a)?;
            return Ok(Self { values, left, right: Some(right), level });
        }
        let (squares, left) = linalg::eigh(linalg::gram(a))?;
        let values = squares.mapv(|square| square.max(0.0).sqrt());
        let inverses = values.mapv(|value| if value > 1e-7 * size { 1.0 / value } else { 0.0 });
        let right = scale_rows(&left, &inverses).dot(&a);
        Ok(Self { values, left, right: Some(right), level })
    }

    fn survivors(&self) -> Vec<usize> {
        (0..self.values.len()).filter(|&i| self.values[i].abs() > self.level).collect()
    }

    /// The rank after thresholding.
    pub fn rank(&self) -> usize {
        self.survivors().len()
    }

    /// The matrix with each singular value moved towards zero by the level.
    pub fn thresholded(&self) -> Array2<f64> {
        let kept = self.survivors();
        let shrunk =
            self.values.select(Axis(0), &kept).mapv(|value| soft_threshold(value, self.level));
        let right = self.right.as_ref().unwrap_or(&self.left).select(Axis(0), &kept);
        tidy(
            self.left.select(Axis(0), &kept).t().dot(&scale_rows(&right, &shrunk)),
            self.right.is_none(),
        )
    }

    /// Multiplies the level, and the part of each value that it removes, by `factor`.
    pub fn stretch(&mut self, factor: f64) {
        let level = self.level;
        self.values.mapv_inplace(|value| value + (factor - 1.0) * value.clamp(-level, level));
        self.level *= factor;
    }

    /// The derivative of the thresholding at this matrix (Daleckii and Krein's formula).
    pub fn derivative(&self) -> Derivative {
        let (values, size) = (&self.values, self.values.len());
        let shrunk = values.mapv(|value| soft_threshold(value, self.level));
        // The divided difference between value i and value j, or its mirror image.
        let slopes = |sign: f64| {
            Array2::from_shape_fn((size, size), |(i, j)| {
                let run = values[i] - sign * values[j];
                let slope = match run.abs() > 1e-9 * self.level {
                    true => (shrunk[i] - sign * shrunk[j]) / run,
                    false => f64::from(shrunk[i] != 0.0),
                };
                slope.clamp(0.0, 1.0) as f32
            })
        };
        let left = self.left.mapv(f32::of);
        let Some(right) = &self.right else {
            return Derivative { left, direct: slopes(1.0), rectangular: None };
        };
        let (symmetric, skew) = (slopes(1.0), slopes(-1.0));
        let ratios = skew.diag().insert_axis(Axis(1)).to_owned();
        Derivative {
            left,
            direct: (&symmetric + &skew) / 2.0 - &ratios,
            rectangular: Some(Rectangular {
                right: right.mapv(f32::of),
                crossed: (symmetric - skew) / 2.0,
                ratios,
            }),
        }
    }
}

/// A linear map that stands in for the thresholding near one matrix, at a tenth of its cost.
pub struct Derivative {
    left: Array2<f32>,
    /// Multiplies the change entry by entry, in the singular bases.
    direct: Array2<f32>,
    rectangular: Option<Rectangular>,
}

struct Rectangular {
    right: Array2<f32>,
    /// Multiplies the transposed change.
    crossed: Array2<f32>,
    /// Thresholded over original values, which scale the change outside the right basis.
    ratios: Array2<f32>,
}

impl Derivative {
    pub fn apply(&self, change: Array2<f64>) -> Array2<f64> {
        let size = max_abs(&change).max(f64::MIN_POSITIVE);
        let rotated = self.left.dot(&change.mapv(|entry| (entry * size.recip()) as f32));
        let response = match &self.rectangular {
            // The change is symmetric, so transposing lets each product run in its fastest form.
            None => {
                (self.left.dot(&rotated.t().as_standard_layout()) * &self.direct).dot(&self.left)
            }
            Some(Rectangular { right, crossed, ratios }) => {
                let core = rotated.dot(&right.t());
                let mixed = Zip::from(&core).and(core.t()).and(&self.direct).and(crossed);
                mixed.map_collect(|a, b, direct, crossed| a * direct + b * crossed).dot(right)
                    + rotated * ratios
            }
        };
        tidy(
            self.left.t().dot(&response).mapv(|entry| f64::from(entry) * size),
            self.rectangular.is_none(),
        )
    }
}

/// Puts a product in row-major order, and restores the symmetry that rounding has broken.
fn tidy(product: Array2<f64>, symmetric: bool) -> Array2<f64> {
    let mut product = linalg::row_major(product);
    if symmetric {
        linalg::mirror(&mut product);
    }
    product
}

/// The singular values, in no particular order.
pub fn magnitudes(a: ArrayView2<f64>, symmetric: bool) -> Result<Array1<f64>> {
    if symmetric {
        Ok(linalg::eigenvalues(a.to_owned())?.abs())
    } else {
        linalg::singular_values(a)
    }
}

/// The largest singular value of a matrix with no more rows than columns.
pub fn operator_norm(a: ArrayView2<f64>, symmetric: bool) -> Result<f64> {
    if symmetric {
        return Ok(max_abs(&magnitudes(a, true)?));
    }
    Ok(max_abs(&linalg::eigenvalues(linalg::gram(a))?).sqrt())
}
