//! Matrix products. Most here are small, thin or triangular, and BLAS would spend much of their
//! time on repacking the operands, which the `gemm` crate skips.

use std::ops::Range;

use ndarray::{Array2, ArrayRef2, ArrayView2, Axis, s};

use super::{Real, ledger};

/// The side of the largest result that `gemm` makes from rows and columns where they lie.
const TILE: usize = 16;
/// The longest sum that is taken at a time, so that its terms stay in cache.
const DEPTH: usize = 512;

fn update<T: Real>(c: &mut ArrayRef2<T>, add: bool, factor: T, a: &ArrayRef2<T>, b: &ArrayRef2<T>) {
    let ((m, k), n) = (a.dim(), b.ncols());
    assert!(b.nrows() == k && c.dim() == (m, n));
    let [(c0, c1), (a0, a1), (b0, b1)] = [c, a, b].map(|x| (x.strides()[0], x.strides()[1]));
    let (a, b, c, alone) = (a.as_ptr(), b.as_ptr(), c.as_mut_ptr(), gemm::Parallelism::None);
    // SAFETY: the shapes were checked, the strides are the arrays' own, and `c` is borrowed alone.
    #[rustfmt::skip]
    let run = || unsafe {
        gemm::gemm(
            m, n, k, c, c1, c0, add, a, a1, a0, b, b1, b0, T::one(), factor, false, false, false,
            alone,
        )
    };
    ledger::enter::<T, _>("matrix × matrix", 2 * m * n * k, run);
}

/// `c = a b`.
pub fn set_product<T: Real>(c: &mut ArrayRef2<T>, a: &ArrayRef2<T>, b: &ArrayRef2<T>) {
    update(c, false, T::one(), a, b);
}

/// `c += factor · a b`.
pub fn add_product<T: Real>(c: &mut ArrayRef2<T>, factor: T, a: &ArrayRef2<T>, b: &ArrayRef2<T>) {
    update(c, true, factor, a, b);
}

/// `a b`, in row-major order.
pub fn multiply<T: Real>(a: &ArrayRef2<T>, b: &ArrayRef2<T>) -> Array2<T> {
    let mut c = Array2::zeros((a.nrows(), b.ncols()));
    set_product(&mut c, a, b);
    c
}

/// Bands of a triangle of this size. Narrow ones waste less of it, and wide ones run faster.
fn bands(size: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    let width = match size {
        0..=128 => TILE,
        129..=400 => 32,
        401..=1500 => 64,
        _ => 256,
    };
    (0..size).step_by(width).map(move |start| start..size.min(start + width))
}

/// Adds `a bᵀ` to the upper triangle of `total`, and leaves the rest undefined.
pub fn add_upper<T: Real>(total: &mut Array2<T>, a: ArrayView2<T>, b: ArrayView2<T>) {
    let in_tiles = a.strides()[1] == 1 && a.nrows() <= 128;
    for (a, b) in a.axis_chunks_iter(Axis(1), DEPTH).zip(b.axis_chunks_iter(Axis(1), DEPTH)) {
        for band in bands(a.nrows()) {
            let (right, height) =
                (b.slice(s![band.clone(), ..]), if in_tiles { TILE } else { band.end });
            let mut above = total.slice_mut(s![..band.end, band]);
            let lefts = a.axis_chunks_iter(Axis(0), height);
            for (mut target, left) in above.axis_chunks_iter_mut(Axis(0), height).zip(lefts) {
                add_product(&mut target, T::one(), &left, &right.t());
            }
        }
    }
}

/// Adds `a aᵀ` to the upper triangle of `total`, and leaves the rest undefined.
pub fn add_gram<T: Real>(total: &mut Array2<T>, a: ArrayView2<T>) {
    add_upper(total, a, a);
}

/// `a aᵀ`.
pub fn gram(a: ArrayView2<f64>) -> Array2<f64> {
    let mut total = Array2::zeros((a.nrows(), a.nrows()));
    add_gram(&mut total, a);
    mirror(&mut total);
    total
}

/// `c = upper · b`, where `upper` has zeros below its diagonal.
pub fn set_upper_product<T: Real>(c: &mut ArrayRef2<T>, upper: &ArrayRef2<T>, b: &ArrayRef2<T>) {
    for band in bands(upper.nrows()) {
        let (left, right) =
            (upper.slice(s![band.clone(), band.start..]), b.slice(s![band.start.., ..]));
        set_product(&mut c.slice_mut(s![band, ..]), &left, &right);
    }
}

/// Copies the upper triangle of a row-major square matrix onto the lower.
pub fn mirror(a: &mut Array2<f64>) {
    let (n, a) = (a.nrows(), a.as_slice_mut().expect("row-major"));
    for start in (0..n).step_by(2 * TILE) {
        for i in start..n {
            for j in start..i.min(start + 2 * TILE) {
                a[i * n + j] = a[j * n + i];
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use ndarray::ShapeBuilder;

    use super::*;

    #[test]
    fn triangles_match_plain_sums_in_either_memory_order() {
        for (size, depth) in [(1, 1), (17, 600), (130, 7), (410, 3), (1510, 1)] {
            for by_columns in [false, true] {
                // Small whole numbers make every sum exact.
                let entry = |(i, k): (usize, usize)| ((i * 7 + k * k) % 11) as f64 - 5.0;
                let a = Array2::from_shape_fn((size, depth).set_f(by_columns), entry);
                let inner = |(i, j)| (0..depth).map(|k| a[[i, k]] * a[[j, k]]).sum::<f64>();
                let mut upper = Array2::from_shape_fn((size, size), inner);
                assert_eq!(gram(a.view()), upper);

                (0..size).for_each(|i| upper.slice_mut(s![i, ..i]).fill(0.0));
                let mut product = Array2::ones(a.dim().set_f(by_columns));
                set_upper_product(&mut product, &upper, &a);
                let sum = |(i, k)| (i..size).map(|j| upper[[i, j]] * a[[j, k]]).sum::<f64>();
                assert_eq!(product, Array2::from_shape_fn(a.dim(), sum));
            }
        }
    }
}
