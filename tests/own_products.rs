//! A program's own ndarray products reach the BLAS that this crate opens. No test in this file may
//! call the crate, since the point is that nothing has bound BLAS yet.

use ndarray::{Array1, Array2, LinalgScalar};
use ndarray_linalg::{c32, c64};
use quantensor as _;

/// Small whole numbers, which make every sum exact. ndarray sends sizes from 32 up to BLAS.
fn products_match_plain_sums<T: LinalgScalar + PartialEq + std::fmt::Debug>(of: fn(f32) -> T) {
    let a = Array2::from_shape_fn((40, 50), |(i, k)| of(((7 * i + k * k) % 11) as f32));
    let b = Array2::from_shape_fn((50, 9), |(k, j)| of(((k + 3 * j) % 5) as f32));
    let entry = |(i, j)| (0..50).fold(T::zero(), |sum, k| sum + a[[i, k]] * b[[k, j]]);
    let expected = Array2::from_shape_fn((40, 9), entry);

    assert_eq!(a.dot(&b), expected);
    assert_eq!(b.t().dot(&a.t()), expected.t());
    assert_eq!(a.dot(&b.column(2)), expected.column(2));
    assert_eq!(a.row(3).dot(&b.column(2)), expected[[3, 2]]);
    let backwards = |v: Array1<T>| v.slice_move(ndarray::s![..;-1]);
    let (row, column) = (backwards(a.row(3).to_owned()), b.column(2));
    assert_eq!(row.dot(&column), (&row * &column).sum());
}

#[test]
fn real_products_work_before_any_fit() {
    products_match_plain_sums(f64::from);
    products_match_plain_sums(|value| value);
}

#[test]
fn complex_products_work_before_any_fit() {
    products_match_plain_sums(|value| c64::new(value.into(), 1.0));
    products_match_plain_sums(|value| c32::new(value, 1.0));
}
