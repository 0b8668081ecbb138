//! Centring and scaling of observations that are stored as rows.

use ndarray::{Array1, Array2, ArrayD, Axis, Zip};

use crate::linalg::product;

/// Subtracts each column's weighted mean, and returns the means. A column that is constant but for
/// rounding becomes exactly zero, so that scaling cannot blow the rounding up.
pub fn centre(rows: &mut Array2<f64>, weights: &Array1<f64>) -> Array1<f64> {
    // Starting from one row keeps the digits that a large offset would cost the sum.
    let first = rows.row(0).to_owned();
    let mut varies = Array1::from_elem(first.len(), false);
    for mut row in rows.rows_mut() {
        Zip::from(&mut row).and(&first).and(&mut varies).for_each(|entry, first, varies| {
            *entry -= first;
            *varies |= entry.abs() > 4.0 * f64::EPSILON * first.abs();
        });
    }
    let shift = product(rows.t(), weights);
    for mut row in rows.rows_mut() {
        Zip::from(&mut row).and(&shift).and(&varies).for_each(|entry, shift, &varies| {
            *entry = if varies { *entry - shift } else { 0.0 };
        });
    }
    first + shift
}

/// `Σ w_i x_ij²` for each column.
pub fn mean_squares(rows: &Array2<f64>, weights: &Array1<f64>) -> Array1<f64> {
    let mut squares = Array1::zeros(rows.ncols());
    for (row, weight) in rows.rows().into_iter().zip(weights) {
        Zip::from(&mut squares).and(row).for_each(|sum, entry| *sum += weight * entry * entry);
    }
    squares
}

/// A scale for each entry that is a product of one factor per mode, and so keeps a coefficient's
/// rank and zeros. After dividing by it, the varying entries of every slice have a mean square of
/// one.
pub fn separable_scales(squares: &ArrayD<f64>) -> ArrayD<f64> {
    const SWEEPS: usize = 200;
    let (mut scaled, mut scales) = (squares.clone(), ArrayD::ones(squares.shape()));
    for _ in 0..SWEEPS {
        let mut largest_change = 0.0_f64;
        for axis in (0..squares.ndim()).map(Axis) {
            for (mut slice, mut scales) in
                scaled.axis_iter_mut(axis).zip(scales.axis_iter_mut(axis))
            {
                let varying = slice.fold(0, |count, &square| count + usize::from(square > 0.0));
                let mean = if varying > 0 { slice.sum() / varying as f64 } else { 1.0 };
                slice /= mean;
                scales *= mean;
                largest_change = largest_change.max((mean - 1.0).abs());
            }
        }
        if largest_change < 1e-12 {
            break;
        }
    }
    scales.sqrt()
}
