//! Small vector routines. The slice kernels are inlined, so that they take on the instruction set
//! of a `#[multiversion]` caller; they serve loops too short to repay a call to BLAS.

use ndarray::{Array2, ArrayRef, ArrayRef1, ArrayRef2, Axis, Dimension};

const LANES: usize = 16;

#[inline(always)]
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a_lanes, a_rest), (b_lanes, b_rest)) =
        (a.as_chunks::<LANES>(), b[..a.len()].as_chunks::<LANES>());
    let mut sums = [0.0; LANES];
    for (a, b) in a_lanes.iter().zip(b_lanes) {
        for lane in 0..LANES {
            sums[lane] += a[lane] * b[lane];
        }
    }
    let quarters: [f64; 4] =
        std::array::from_fn(|i| (sums[i] + sums[i + 4]) + (sums[i + 8] + sums[i + 12]));
    let rest: f64 = a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum();
    (quarters[0] + quarters[2]) + (quarters[1] + quarters[3]) + rest
}

/// `y += factor · x`.
#[inline(always)]
pub fn add_scaled(y: &mut [f64], factor: f64, x: &[f64]) {
    for (y, x) in y.iter_mut().zip(x) {
        *y += factor * x;
    }
}

/// The entries of an array that is known to be in row-major order.
pub fn flat<T, D: Dimension>(a: &ArrayRef<T, D>) -> &[T] {
    a.as_slice().expect("row-major")
}

/// The entries of an array that is known to be in row-major order.
pub fn flat_mut<T, D: Dimension>(a: &mut ArrayRef<T, D>) -> &mut [T] {
    a.as_slice_mut().expect("row-major")
}

/// The largest absolute entry, or zero if there is none.
pub fn max_abs<D: Dimension>(a: &ArrayRef<f64, D>) -> f64 {
    // Bit patterns without the sign are ordered like the numbers, and their maximum vectorises.
    f64::from_bits(a.fold(0, |largest, value| value.abs().to_bits().max(largest)))
}

/// The Euclidean or Frobenius norm.
pub fn norm<D: Dimension>(a: &ArrayRef<f64, D>) -> f64 {
    match a.as_slice_memory_order() {
        Some(entries) => dot(entries, entries).sqrt(),
        None => a.fold(0.0, |sum, value| sum + value * value).sqrt(),
    }
}

/// `diag(factors) · a`.
pub fn scale_rows(a: &ArrayRef2<f64>, factors: &ArrayRef1<f64>) -> Array2<f64> {
    &a.view() * &factors.view().insert_axis(Axis(1))
}

/// The middle of the weighted quantiles at `level`, so that it is mirrored when the values are.
/// Zero if no value has weight.
pub fn weighted_quantile(values: &ArrayRef1<f64>, weights: &ArrayRef1<f64>, level: f64) -> f64 {
    let ends = lowest_quantile(values, weights, level).zip(lowest_quantile(
        &-values,
        weights,
        1.0 - level,
    ));
    ends.map_or(0.0, |(lowest, mirrored)| (lowest - mirrored) / 2.0)
}

/// The smallest value at or below which lies at least `level` of the weight.
pub fn lowest_quantile(
    values: &ArrayRef1<f64>,
    weights: &ArrayRef1<f64>,
    level: f64,
) -> Option<f64> {
    let mut pairs: Vec<(f64, f64)> =
        values.iter().zip(weights).map(|(&value, &weight)| (value, weight)).collect();
    pairs.retain(|&(_, weight)| weight > 0.0);
    // The allowance keeps a level that is met exactly from depending on the order of summation.
    let mut wanted = level * pairs.iter().map(|&(_, weight)| weight).sum::<f64>() * (1.0 - 1e-12);
    let mut rest = pairs.as_mut_slice();
    while rest.len() > 1 {
        let half = rest.len() / 2;
        rest.select_nth_unstable_by(half, |a, b| a.0.total_cmp(&b.0));
        let (below, above) = rest.split_at_mut(half);
        let weight_below: f64 = below.iter().map(|&(_, weight)| weight).sum();
        if weight_below >= wanted {
            rest = below;
        } else {
            wanted -= weight_below;
            rest = above;
        }
    }
    rest.first().map(|&(value, _)| value)
}
