//! Small vector routines. The slice kernels are inlined, so that they take on the instruction set
//! of a `#[multiversion]` caller; they serve loops too short to repay a call to BLAS.

use ndarray::{Array, Array2, ArrayRef, ArrayRef1, ArrayRef2, Axis, Dimension, Zip};

/// Independent partial sums, enough to fill the widest registers twice.
const LANES: usize = 16;
/// Keeps a quantile whose level is met exactly from depending on the order of summation.
const ALLOWANCE: f64 = 1.0 - 1e-12;
/// Sampled values below an estimated size. This many place it to within about 7%.
const SAMPLED_BELOW: f64 = 200.0;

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

/// Bit patterns without the sign are ordered like the numbers, with NaN above them all, and their
/// maximum vectorises.
#[inline(always)]
fn larger(bits: u64, value: f64) -> u64 {
    value.abs().to_bits().max(bits)
}

/// The largest absolute entry, or zero if there is none. NaN counts as the largest.
#[multiversion::multiversion(targets("x86_64+avx512f", "x86_64+avx2+fma"))]
pub fn max_abs<D: Dimension>(a: &ArrayRef<f64, D>) -> f64 {
    f64::from_bits(match a.as_slice_memory_order() {
        Some(entries) => entries.iter().copied().fold(0, larger),
        None => a.iter().copied().fold(0, larger),
    })
}

/// `a.mapv(f)` with the processor's widest instructions, and the largest absolute entry of `a`.
#[multiversion::multiversion(targets("x86_64+avx512f", "x86_64+avx2+fma"))]
pub fn measured_map<A: Copy + Into<f64>, B, D: Dimension>(
    a: &ArrayRef<A, D>,
    f: impl Fn(A) -> B,
) -> (Array<B, D>, f64) {
    let by_columns = !a.is_standard_layout() && a.t().is_standard_layout();
    let source = if by_columns { a.t() } else { a.view() };
    let source = source.as_standard_layout();
    let (mut mapped, mut bits) = (Array::uninit(source.raw_dim()), 0);
    for (target, &value) in flat_mut(&mut mapped).iter_mut().zip(flat(&source)) {
        target.write(f(value));
        bits = larger(bits, value.into());
    }
    // SAFETY: the two arrays have one length, so every entry has been written.
    let mapped = unsafe { mapped.assume_init() };
    (if by_columns { mapped.reversed_axes() } else { mapped }, f64::from_bits(bits))
}

/// Applies a linear map that works in single precision to `factor · v`, whatever their size.
pub fn in_single<D: Dimension>(
    v: &ArrayRef<f64, D>,
    factor: f64,
    map: impl FnOnce(Array<f32, D>) -> Array<f32, D>,
) -> Array<f64, D> {
    let size = max_abs(v).max(f64::MIN_POSITIVE);
    let (down, up) = (size.recip(), size * factor);
    let image = map(measured_map(v, move |entry| (entry * down) as f32).0);
    measured_map(&image, move |entry| f64::from(entry) * up).0
}

/// The Euclidean or Frobenius norm.
#[multiversion::multiversion(targets("x86_64+avx512f", "x86_64+avx2+fma"))]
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
    let Some(lowest) = lowest_quantile(values, weights, level) else { return 0.0 };
    let (mut weight_above, mut next) = (0.0, f64::INFINITY);
    Zip::from(values).and(weights).for_each(|&value, &weight| {
        let above = (value > lowest) & (weight > 0.0);
        weight_above += if above { weight } else { 0.0 };
        next = next.min(if above { value } else { f64::INFINITY });
    });
    let flat = weight_above > 0.0 && weight_above >= (1.0 - level) * weights.sum() * ALLOWANCE;
    if flat { lowest.midpoint(next) } else { lowest }
}

/// The size below which lies about this share of the values, judged from a sample of them.
pub fn size_at(values: &ArrayRef1<f64>, share: f64) -> f64 {
    let stride = (share * values.len() as f64 / SAMPLED_BELOW) as usize | 1;
    let mut sizes: Vec<u64> =
        flat(values).iter().step_by(stride).map(|v| v.abs().to_bits()).collect();
    let rank = (share * sizes.len() as f64) as usize;
    f64::from_bits(*sizes.select_nth_unstable(rank).1)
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
    let mut wanted = level * pairs.iter().map(|&(_, weight)| weight).sum::<f64>() * ALLOWANCE;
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

#[cfg(test)]
mod tests {
    use super::*;
    use ndarray::array;

    #[test]
    fn a_whole_weight_counts_as_repeated_values() {
        let (values, weights) = (array![5.0, 1.0, 9.0, 3.0], array![1.0, 3.0, 0.0, 1.0]);
        // The sample is 1, 1, 1, 3, 5.
        let found =
            [0.1, 0.5, 0.6, 0.7, 0.99].map(|level| weighted_quantile(&values, &weights, level));
        assert_eq!(found, [1.0, 1.0, 2.0, 3.0, 5.0]);
    }

    #[test]
    fn nan_is_the_largest_entry() {
        assert_eq!(max_abs(&array![1.0, -7.0, 3.0]), 7.0);
        assert!(max_abs(&array![f64::INFINITY, f64::NAN, 3.0]).is_nan());
    }

    #[test]
    fn single_precision_maps_values_beyond_its_range() {
        let image = in_single(&array![3e200, -1e200], 1e-200, |v| v * 2.0);
        assert!(max_abs(&(image - array![6.0, -2.0])) < 1e-6);
    }
}
