//! Centring and scaling of observations that are stored as rows.

use ndarray::{Array1, Array2, ArrayD, Axis, Zip};

use crate::linalg::vector::{flat, flat_mut, weighted_quantile};

/// Only a column whose kurtosis is above this is searched for wild values. A normal one has 3.
const HEAVY_TAILS: f64 = 10.0;
/// A column's bulk is the distance from its median within which this share of it lies.
const BULK: f64 = 0.9;
/// A value is wild beyond this many bulks, which for normal data are 16 standard deviations.
const WILD: f64 = 10.0;
/// Wild values are ignored only if they hold this share of the variance, so that a long tail keeps
/// its scale.
const WILD_SHARE: f64 = 0.5;
/// Beyond this many bulks a value is taken for a mistake, such as a code for a missing one.
const MISTAKEN: f64 = 100.0;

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

/// How large each column is without its wild values.
pub struct Sizes {
    pub mean_squares: Array1<f64>,
    /// The rows that hold a mistaken value, ascending.
    pub spoilt_rows: Vec<usize>,
}

/// Measures the columns. If they have `centres`, one with wild values is centred again without them.
pub fn sizes(
    rows: &mut Array2<f64>,
    weights: &Array1<f64>,
    mut centres: Option<&mut Array1<f64>>,
) -> Sizes {
    let mut squares = mean_squares(rows, weights);
    let (kurtoses, mut spoilt_rows) = (kurtoses(rows, weights, &squares), Vec::new());
    for j in (0..rows.ncols()).filter(|&j| kurtoses[j] > HEAVY_TAILS) {
        let column = rows.column(j).to_owned();
        let distances = (&column - weighted_quantile(&column, weights, 0.5)).abs();
        let bulk = weighted_quantile(&distances, weights, BULK);
        let mut tame =
            Zip::from(&distances).and(weights).map_collect(|&d, w| w * f64::from(d <= WILD * bulk));
        tame /= tame.sum();
        let centre = if centres.is_some() { column.dot(&tame) } else { 0.0 };
        let square = (&column - centre).pow2().dot(&tame);
        if bulk > 0.0 && square < (1.0 - WILD_SHARE) * squares[j] {
            squares[j] = square;
            rows.column_mut(j).mapv_inplace(|value| value - centre);
            centres.iter_mut().for_each(|centres| centres[j] += centre);
            spoilt_rows.extend((0..column.len()).filter(|&i| distances[i] > MISTAKEN * bulk));
        }
    }
    spoilt_rows.sort_unstable();
    spoilt_rows.dedup();
    Sizes { mean_squares: squares, spoilt_rows }
}

#[multiversion::multiversion(targets("x86_64+avx512f", "x86_64+avx2+fma"))]
fn kurtoses(rows: &Array2<f64>, weights: &Array1<f64>, squares: &Array1<f64>) -> Vec<f64> {
    let (inverses, mut sums) = (squares.recip().to_vec(), vec![0.0; rows.ncols()]);
    for (row, weight) in flat(rows).chunks(rows.ncols().max(1)).zip(weights) {
        for ((sum, entry), inverse) in sums.iter_mut().zip(row).zip(&inverses) {
            *sum += weight * (entry * entry * inverse).powi(2);
        }
    }
    sums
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
