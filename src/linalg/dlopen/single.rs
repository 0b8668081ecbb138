//! The routines in single precision, for a library that lacks them, as the one that R bundles does.
//!
//! They take Fortran's arguments. Each is safe on the terms of the routine that it stands for.

#![allow(clippy::too_many_arguments)]

use std::ffi::{c_int, c_void};

use ndarray::{ArrayView2, ArrayViewMut2, ShapeBuilder, s};

use crate::linalg::{add_product, set_product};

/// The address of the substitute for this routine, if there is one.
pub fn substitute(name: &str) -> Option<*const c_void> {
    Some(match name {
        "sgemm" => sgemm as *const c_void,
        "sgemv" => sgemv as *const c_void,
        "strsv" => strsv as *const c_void,
        "spotrf" => spotrf as *const c_void,
        "cgemm" => cgemm as *const c_void,
        _ => return None,
    })
}

fn is(flag: &u8, letter: u8) -> bool {
    flag.eq_ignore_ascii_case(&letter)
}

/// The `rows × columns` matrix that is stored by columns `step` apart, or if `by_rows`, by rows.
fn layout(
    [rows, columns]: [c_int; 2],
    step: c_int,
    by_rows: bool,
) -> ndarray::StrideShape<ndarray::Ix2> {
    let step = usize::try_from(step).expect("this crate's steps are positive");
    (rows as usize, columns as usize).strides(if by_rows { (step, 1) } else { (1, step) })
}

/// `c = alpha a b + beta c`, where a `beta` of zero means that `c` need hold nothing.
fn update(
    mut c: ArrayViewMut2<f32>,
    alpha: f32,
    a: ArrayView2<f32>,
    b: ArrayView2<f32>,
    beta: f32,
) {
    if beta == 0.0 {
        set_product(&mut c, &a, &b);
        c *= alpha;
    } else {
        c *= beta;
        add_product(&mut c, alpha, &a, &b);
    }
}

#[rustfmt::skip]
unsafe extern "C" fn sgemm(
    transa: &u8, transb: &u8, &m: &c_int, &n: &c_int, &k: &c_int, alpha: &f32, a: *const f32,
    lda: &c_int, b: *const f32, ldb: &c_int, beta: &f32, c: *mut f32, ldc: &c_int,
) {
    // SAFETY: these are the three matrices that the arguments describe, and `c` overlaps no other.
    let (a, b, c) = unsafe {(
        ArrayView2::from_shape_ptr(layout([m, k], *lda, !is(transa, b'N')), a),
        ArrayView2::from_shape_ptr(layout([k, n], *ldb, !is(transb, b'N')), b),
        ArrayViewMut2::from_shape_ptr(layout([m, n], *ldc, false), c),
    )};
    update(c, *alpha, a, b, *beta);
}

#[rustfmt::skip]
unsafe extern "C" fn sgemv(
    trans: &u8, &m: &c_int, &n: &c_int, alpha: &f32, a: *const f32, lda: &c_int, x: *const f32,
    incx: &c_int, beta: &f32, y: *mut f32, incy: &c_int,
) {
    let (transposed, [m, n]) = if is(trans, b'N') { (false, [m, n]) } else { (true, [n, m]) };
    // SAFETY: these are the matrix and the vectors that the arguments describe, and `y` overlaps
    // neither of the others.
    let (a, x, y) = unsafe {(
        ArrayView2::from_shape_ptr(layout([m, n], *lda, transposed), a),
        ArrayView2::from_shape_ptr(layout([n, 1], *incx, true), x),
        ArrayViewMut2::from_shape_ptr(layout([m, 1], *incy, true), y),
    )};
    update(y, *alpha, a, x, *beta);
}

#[rustfmt::skip]
unsafe extern "C" fn strsv(
    uplo: &u8, trans: &u8, diag: &u8, &n: &c_int, a: *const f32, lda: &c_int, x: *mut f32, incx: &c_int,
) {
    // SAFETY: these are the matrix and the vector that the arguments describe, and they are apart.
    let (a, mut x) = unsafe {(
        ArrayView2::from_shape_ptr(layout([n, n], *lda, false), a),
        ArrayViewMut2::from_shape_ptr(layout([n, 1], *incx, true), x),
    )};
    let (mut x, n, lower, plain) = (x.column_mut(0), n as usize, is(uplo, b'L'), is(trans, b'N'));
    // Either way the matrix is read by columns, as it is stored.
    for step in 0..n {
        let j = if lower == plain { step } else { n - 1 - step };
        let others = if lower { j + 1..n } else { 0..j };
        let (column, pivot) = (a.slice(s![others.clone(), j]), if is(diag, b'U') { 1.0 } else { a[[j, j]] });
        if plain {
            x[j] /= pivot;
            let solved = x[j];
            x.slice_mut(s![others]).scaled_add(-solved, &column);
        } else {
            x[j] = (x[j] - (&column * &x.slice(s![others])).sum()) / pivot;
        }
    }
}

/// Cholesky's factor, a band of columns at a time, so that most of the work is one product each.
unsafe extern "C" fn spotrf(uplo: &u8, &n: &c_int, a: *mut f32, lda: &c_int, info: &mut c_int) {
    const BAND: usize = 32;
    // SAFETY: this is the matrix that the arguments describe, turned so that its triangle is lower.
    let mut a = unsafe { ArrayViewMut2::from_shape_ptr(layout([n, n], *lda, is(uplo, b'U')), a) };
    let n = n as usize;
    for start in (0..n).step_by(BAND) {
        let end = n.min(start + BAND);
        let mut band = a.slice(s![start.., start..end]).to_owned();
        add_product(
            &mut band,
            -1.0,
            &a.slice(s![start.., ..start]),
            &a.slice(s![start..end, ..start]).t(),
        );
        for j in start..end {
            let pivot = band[[j - start, j - start]];
            if pivot <= 0.0 || pivot.is_nan() {
                *info = j as c_int + 1;
                return;
            }
            let column = &band.slice(s![j - start.., j - start]) / pivot.sqrt();
            for k in j + 1..end {
                band.slice_mut(s![j - start.., k - start]).scaled_add(-column[k - j], &column);
            }
            a.slice_mut(s![j.., j]).assign(&column);
        }
    }
    *info = 0;
}

/// This crate has no complex numbers. Only a program's own ndarray product could come here.
extern "C" fn cgemm() {
    panic!("this BLAS has no cgemm");
}

#[cfg(test)]
mod tests {
    use ndarray::{Array1, Array2};

    use super::*;

    #[test]
    fn the_substitutes_solve_a_system_from_either_triangle() {
        let (n, size) = (70, 70_usize);
        let root = Array2::from_shape_fn((size, size + 9).f(), |(i, j)| {
            ((i * i + 3 * j * j + i * j) as f32).sin()
        });
        let solution = Array1::from_shape_fn(size, |i| (i as f32).cos());
        for (uplo, order) in [(b'L', [b'N', b'T']), (b'U', [b'T', b'N'])] {
            let (mut matrix, mut x, mut info) = (Array2::<f32>::eye(size), Array1::zeros(size), -1);
            let (a, root) = (matrix.as_mut_ptr(), root.as_ptr());
            // SAFETY: every array has the size that is passed with it.
            unsafe {
                sgemm(&b'N', &b'T', &n, &n, &(n + 9), &0.1, root, &n, root, &n, &2.0, a, &n);
                sgemv(
                    &order[0],
                    &n,
                    &n,
                    &1.0,
                    a,
                    &n,
                    solution.as_ptr(),
                    &1,
                    &0.0,
                    x.as_mut_ptr(),
                    &1,
                );
                spotrf(&uplo, &n, a, &n, &mut info);
                order
                    .iter()
                    .for_each(|trans| strsv(&uplo, trans, &b'N', &n, a, &n, x.as_mut_ptr(), &1));
            }
            assert_eq!(info, 0);
            assert!((&x - &solution).abs().sum() < 1e-3);
        }
    }
}
