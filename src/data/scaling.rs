//! Centring and scaling of observations that are stored as rows.

use ndarray::{Array1, Array2, ArrayD, Axis};

use crate::linalg::vector::{flat, flat_mut};

/// Subtracts each column's weighted mean, and returns the means. A column that is constant but for
/// rounding becomes exactly zero, so that scaling cannot blow the rounding up.
#[multiversion::multiversion(targets("x86_64+avx512f", "x86_64+avx2+fma"))]
pub fn centre(rows: &mut Array2<f64>, weights: &Array1<f64>) -> Array1<f64> {
    // Starting from one row keeps the digits that a large offset would cost the sum.
    let first = rows.row(0).to_vec();
    let (mut shift, mut range) = (vec![0.0; first.len()], vec![0.0; first.len()]);
    for (row, weight) in flat(rows).chunks(first.len()).zip(weights) {
        for (((entry, first), shift), range) in
            row.iter().zip(&first).zip(&mut shift).zip(&mut range)
        {
            let distance = entry - first;
            *shift += weight * distance;
            *range = if distance.abs() > *range { distance.abs() } else { *range };
        }
    }
    let varies =
        range.iter().zip(&first).map(|(&range, first)| range > 4.0 * f64::EPSILON * first.abs());
    let varies: Vec<f64> = varies.map(f64::from).collect();
    for row in flat_mut(rows).chunks_mut(first.len()) {
        for (((entry, first), shift), varies) in row.iter_mut().zip(&first).zip(&shift).zip(&varies)
        {
            *entry = (*entry - first - shift) * varies;
        }
    }
    Array1::from(first) + Array1::from(shift)
}

/// `Σ w_i x_ij²` for each column.
#[multiversion::multiversion(targets("x86_64+avx512f", "x86_64+avx2+fma"))]
pub fn mean_squares(rows: &Array2<f64>, weights: &Array1<f64>) -> Array1<f64> {
    let mut squares = vec![0.0; rows.ncols()];
    for (row, weight) in flat(rows).chunks(rows.ncols().max(1)).zip(weights) {
        squares.iter_mut().zip(row).for_each(|(sum, entry)| *sum += weight * entry * entry);
    }
    squares.into()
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
