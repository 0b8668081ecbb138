//! Singular value thresholding, and its derivative.

use ndarray::{Array1, Array2, ArrayView2, Axis, Zip};

use super::entrywise::soft_threshold;
use crate::linalg::vector::{in_single, max_abs, norm, scale_rows};
use crate::linalg::{self, Real, multiply};
use crate::runtime::error::Result;

/// A Gram matrix gives the singular values near the threshold with a relative error of
/// `ε (‖A‖ / threshold)²`. Up to this ratio that is harmless, and it halves the time.
const GRAM_RANGE: f64 = 1e3;

/// `A = leftᵀ diag(values) right` for a matrix with no more rows than columns. When `A` is
/// symmetric the values are its eigenvalues, with their signs, and `right` is `left`.
pub struct Spectrum {
    values: Array1<f64>,
    left: Array2<f64>,
    right: Option<Array2<f64>>,
    threshold: f64,
}

impl Spectrum {
    /// Decomposes `a` accurately enough for this `threshold`.
    pub fn new(a: ArrayView2<f64>, symmetric: bool, threshold: f64) -> Result<Self> {
        if symmetric {
            let (values, left) = linalg::eigh(a.to_owned())?;
            return Ok(Self { values, left, right: None, threshold });
        }
        let size = norm(&a);
        if size >= GRAM_RANGE * threshold || !(1e-100..1e100).contains(&size) {
            let linalg::Svd { left, values, right } = linalg::svd(a)?;
            return Ok(Self { values, left, right: Some(right), threshold });
        }
        let (squares, left) = linalg::eigh(linalg::gram(a))?;
        let values = squares.mapv(|square| square.max(0.0).sqrt());
        let inverses = values.mapv(|value| if value > 1e-7 * size { 1.0 / value } else { 0.0 });
        let right = multiply(&scale_rows(&left, &inverses), &a);
        Ok(Self { values, left, right: Some(right), threshold })
    }

    fn survivors(&self) -> Vec<usize> {
        (0..self.values.len()).filter(|&i| self.values[i].abs() > self.threshold).collect()
    }

    /// The rank after thresholding.
    pub fn rank(&self) -> usize {
        self.survivors().len()
    }

    /// The matrix with each singular value moved towards zero by the threshold.
    pub fn thresholded(&self) -> Array2<f64> {
        let kept = self.survivors();
        let shrunk =
            self.values.select(Axis(0), &kept).mapv(|value| soft_threshold(value, self.threshold));
        let right = self.right.as_ref().unwrap_or(&self.left).select(Axis(0), &kept);
        let mut product =
            multiply(&self.left.select(Axis(0), &kept).t(), &scale_rows(&right, &shrunk));
        if self.right.is_none() {
            // Rounding has broken the symmetry.
            linalg::mirror(&mut product);
        }
        product
    }

    /// Multiplies the threshold, and the part of each value that it removes, by `factor`.
    pub fn stretch(&mut self, factor: f64) {
        let threshold = self.threshold;
        self.values
            .mapv_inplace(|value| value + (factor - 1.0) * value.clamp(-threshold, threshold));
        self.threshold *= factor;
    }

    /// The derivative of the thresholding at this matrix (Daleckii and Krein's formula).
    pub fn derivative(&self) -> Derivative {
        let (values, kept) = (&self.values, self.survivors());
        let shrunk = values.mapv(|value| soft_threshold(value, self.threshold));
        // The divided difference between value i and value j, or its mirror image. A pair that is
        // kept on both sides is met twice, so it is halved.
        let slopes = |sign: f64| {
            Array2::from_shape_fn((kept.len(), values.len()), |(row, j)| {
                let run = values[kept[row]] - sign * values[j];
                let rise = shrunk[kept[row]] - sign * shrunk[j];
                let slope = if run.abs() > 1e-9 * self.threshold { rise / run } else { 1.0 };
                (slope.clamp(0.0, 1.0) * if shrunk[j] == 0.0 { 1.0 } else { 0.5 }) as f32
            })
        };
        let left = Frame::new(&self.left, &kept);
        let Some(right) = &self.right else {
            return Derivative { left, direct: slopes(1.0), rectangular: None };
        };
        let (symmetric, skew) = (slopes(1.0), slopes(-1.0));
        let ratio = |(row, _): (usize, usize)| (shrunk[kept[row]] / values[kept[row]]) as f32;
        let rectangular = Rectangular {
            right: Frame::new(right, &kept),
            crossed: (&symmetric - &skew) / 2.0,
            ratios: Array2::from_shape_fn((kept.len(), 1), ratio),
        };
        Derivative { left, direct: (symmetric + skew) / 2.0, rectangular: Some(rectangular) }
    }
}

/// The singular vectors of one side, in each form that a product runs fastest with.
struct Frame {
    rows: Array2<f32>,
    columns: Array2<f32>,
    /// The rows that survive the thresholding.
    kept: Array2<f32>,
}

impl Frame {
    fn new(vectors: &Array2<f64>, kept: &[usize]) -> Self {
        let rows = linalg::row_major(vectors.mapv(f32::of));
        let columns = rows.t().as_standard_layout().into_owned();
        Self { kept: rows.select(Axis(0), kept), rows, columns }
    }
}

/// A linear map that stands in for the thresholding near one matrix. In the singular bases it is
/// zero outside the rows and columns that survive, so its cost is in proportion to the rank.
pub struct Derivative {
    left: Frame,
    /// Multiplies the surviving rows of the change entry by entry, in the singular bases.
    direct: Array2<f32>,
    rectangular: Option<Rectangular>,
}

struct Rectangular {
    right: Frame,
    /// Multiplies those of the transposed change.
    crossed: Array2<f32>,
    /// Thresholded over original values, which scale the change outside the right basis.
    ratios: Array2<f32>,
}

impl Derivative {
    pub fn apply(&self, change: &Array2<f64>) -> Array2<f64> {
        let Self { left, direct, rectangular } = self;
        in_single(change, 1.0, |change| {
            let rotated = multiply(&left.kept, &change);
            let Some(Rectangular { right, crossed, ratios }) = rectangular else {
                let half = multiply(&(multiply(&rotated, &left.columns) * direct), &left.rows);
                let mut response = multiply(&left.kept.t(), &half);
                linalg::add_product(&mut response, 1.0, &half.t(), &left.kept);
                return response;
            };
            let rows = multiply(&rotated, &right.columns);
            let columns = multiply(&multiply(&right.kept, &change.t()), &left.columns);
            let mixed = |own: &Array2<f32>, other: &Array2<f32>| {
                let all = Zip::from(own).and(other).and(direct).and(crossed);
                all.map_collect(|own, other, direct, crossed| own * direct + other * crossed)
            };
            let mut top = rotated * ratios;
            linalg::add_product(
                &mut top,
                1.0,
                &(mixed(&rows, &columns) - &rows * ratios),
                &right.rows,
            );
            let mut response = multiply(&left.kept.t(), &top);
            let side = multiply(&mixed(&columns, &rows), &left.rows);
            linalg::add_product(&mut response, 1.0, &side.t(), &right.kept);
            response
        })
    }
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::objective::testing::{assert_close, normal};

    #[test]
    fn the_derivative_matches_a_finite_difference() -> Result<()> {
        linalg::ready()?;
        for (columns, symmetric) in [(6, true), (6, false), (9, false)] {
            let draw = |seed: usize| {
                let a = Array2::from_shape_fn((6, columns), |(i, j)| {
                    ((seed + 9 * i + j).pow(2) as f64).sin()
                });
                if symmetric { &a + &a.t() } else { a }
            };
            let (a, change) = (draw(1), draw(100));
            let at = |step: f64| Spectrum::new((&change * step + &a).view(), symmetric, 1.5);
            assert!((1..6).contains(&at(0.0)?.rank()));
            let difference = (at(1e-6)?.thresholded() - at(-1e-6)?.thresholded()) / 2e-6;
            assert!(max_abs(&(at(0.0)?.derivative().apply(&change) - difference)) < 1e-5);
        }
        Ok(())
    }

    #[test]
    fn the_gram_matrix_and_the_svd_threshold_alike() -> Result<()> {
        let a = normal((4, 7), 0);
        let linalg::Svd { left, values, right } = linalg::svd(a.view())?;
        // The small threshold is beyond the Gram matrix's range.
        for (threshold, rank) in [(values[1].midpoint(values[2]), 2), (1e-6, 4)] {
            let shrunk = values.mapv(|value| (value - threshold).max(0.0));
            let spectrum = Spectrum::new(a.view(), false, threshold)?;
            assert_close(
                &spectrum.thresholded(),
                &left.t().dot(&scale_rows(&right, &shrunk)),
                1e-12,
            );
            assert_eq!(spectrum.rank(), rank);
        }
        Ok(())
    }

    #[test]
    fn stretching_leaves_the_thresholded_matrix() -> Result<()> {
        let mut spectrum = Spectrum::new(normal((4, 7), 0).view(), false, 2.0)?;
        let before = spectrum.thresholded();
        spectrum.stretch(3.0);
        assert_close(&spectrum.thresholded(), &before, 1e-12);
        assert_eq!(spectrum.threshold, 6.0);
        Ok(())
    }
}
