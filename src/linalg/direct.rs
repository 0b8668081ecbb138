//! The routines that ndarray-linalg lacks, or reaches by a slower road.
//!
//! Matrices here are row-major, so LAPACK's lower triangle is our upper one.

use std::ffi::c_int;

use ndarray::{Array1, Array2, NdFloat, s};

use super::ledger;
use crate::runtime::error::{Error, Result};

#[rustfmt::skip]
unsafe extern "C" {
    fn dsyevd_(
        jobz: &u8, uplo: &u8, n: &c_int, a: *mut f64, lda: &c_int, w: *mut f64, work: *mut f64,
        lwork: &c_int, iwork: *mut c_int, liwork: &c_int, info: &mut c_int,
    );
    fn dsyevr_(
        jobz: &u8, range: &u8, uplo: &u8, n: &c_int, a: *mut f64, lda: &c_int, vl: &f64, vu: &f64,
        il: &c_int, iu: &c_int, abstol: &f64, m: &mut c_int, w: *mut f64, z: *mut f64, ldz: &c_int,
        isuppz: *mut c_int, work: *mut f64, lwork: &c_int, iwork: *mut c_int, liwork: &c_int,
        info: &mut c_int,
    );
    fn dpotrf_(uplo: &u8, n: &c_int, a: *mut f64, lda: &c_int, info: &mut c_int);
    fn spotrf_(uplo: &u8, n: &c_int, a: *mut f32, lda: &c_int, info: &mut c_int);
    fn dtrsv_(uplo: &u8, trans: &u8, diag: &u8, n: &c_int, a: *const f64, lda: &c_int, x: *mut f64, incx: &c_int);
    fn strsv_(uplo: &u8, trans: &u8, diag: &u8, n: &c_int, a: *const f32, lda: &c_int, x: *mut f32, incx: &c_int);
}

type Potrf<T> = unsafe extern "C" fn(&u8, &c_int, *mut T, &c_int, &mut c_int);
type Trsv<T> = unsafe extern "C" fn(&u8, &u8, &u8, &c_int, *const T, &c_int, *mut T, &c_int);

/// `f64`, or `f32` where a product is bound by memory and its rounding is corrected later.
pub trait Real: NdFloat + Into<f64> {
    /// LAPACK's Cholesky factorisation for this type.
    const POTRF: Potrf<Self>;
    /// BLAS's triangular solve for this type.
    const TRSV: Trsv<Self>;
    /// The nearest value of this type.
    fn of(value: f64) -> Self;
}

impl Real for f64 {
    const POTRF: Potrf<Self> = dpotrf_;
    const TRSV: Trsv<Self> = dtrsv_;
    fn of(value: f64) -> Self {
        value
    }
}

impl Real for f32 {
    const POTRF: Potrf<Self> = spotrf_;
    const TRSV: Trsv<Self> = strsv_;
    fn of(value: f64) -> Self {
        value as f32
    }
}

fn int(size: usize) -> c_int {
    c_int::try_from(size).expect("`Data` refuses dimensions that BLAS cannot index")
}

fn order<T>(square: &Array2<T>) -> c_int {
    assert!(square.is_square() && square.is_standard_layout());
    int(square.nrows())
}

/// The same matrix in row-major order, copied only if it is not already.
pub fn row_major<T: Clone>(a: Array2<T>) -> Array2<T> {
    if a.is_standard_layout() { a } else { a.as_standard_layout().into_owned() }
}

/// The eigenvalues of a symmetric matrix, ascending, and its eigenvectors as **rows**.
pub fn eigh(symmetric: Array2<f64>) -> Result<(Array1<f64>, Array2<f64>)> {
    syevd(b'V', row_major(symmetric))
}

/// The eigenvalues of a symmetric matrix, ascending.
pub fn eigenvalues(symmetric: Array2<f64>) -> Result<Array1<f64>> {
    Ok(syevd(b'N', row_major(symmetric))?.0)
}

/// The eigenvectors of the `count` largest eigenvalues, largest first, as **rows**.
pub fn leading_eigenvectors(symmetric: Array2<f64>, count: usize) -> Result<Array2<f64>> {
    let (mut a, mut found, mut info) = (row_major(symmetric.clone()), 0, 0);
    let (n, size) = (order(&a), a.nrows());
    assert!((1..=size).contains(&count));
    // With tied eigenvalues LAPACK may find more than were asked for, so there is room for all.
    let mut vectors = Array2::zeros((size, size));
    let (mut values, mut work) = (vec![0.0; size], vec![0.0; 70 * size]);
    let (mut support, mut iwork) = (vec![0; 2 * size], vec![0; 10 * size]);
    // SAFETY: `a` and `vectors` are n × n, and the work arrays have the lengths that are passed.
    unsafe {
        let (a, w, z) = (a.as_mut_ptr(), values.as_mut_ptr(), vectors.as_mut_ptr());
        let (first, lwork, liwork) = (n + 1 - int(count), int(work.len()), int(iwork.len()));
        let (support, work, iwork) = (support.as_mut_ptr(), work.as_mut_ptr(), iwork.as_mut_ptr());
        dsyevr_(
            &b'V', &b'I', &b'L', &n, a, &n, &0.0, &0.0, &first, &n, &0.0, &mut found, w, z, &n,
            support, work, &lwork, iwork, &liwork, &mut info,
        );
    }
    // Bisection can also fail on a tight cluster, which the full decomposition resolves.
    let ascending = if info == 0 && found == int(count) {
        vectors.slice_move(s![..count, ..])
    } else {
        eigh(symmetric)?.1
    };
    Ok(ascending.slice(s![..;-1, ..]).slice(s![..count, ..]).as_standard_layout().into_owned())
}

fn syevd(job: u8, mut a: Array2<f64>) -> Result<(Array1<f64>, Array2<f64>)> {
    let (n, size) = (order(&a), a.nrows());
    let mut values = Array1::zeros(size);
    // LAPACK's stated minima, plus room for its blocked reduction.
    let lwork = 1 + 70 * size + if job == b'V' { 2 * size * size } else { 0 };
    let (mut work, mut iwork, mut info) = (vec![0.0; lwork], vec![0; 3 + 5 * size], 0);
    let (lwork, liwork) = (int(lwork), int(iwork.len()));
    // SAFETY: `a` is n × n, and the work arrays have the lengths that are passed.
    let run = || unsafe {
        let (a, w, work, iwork) =
            (a.as_mut_ptr(), values.as_mut_ptr(), work.as_mut_ptr(), iwork.as_mut_ptr());
        dsyevd_(&job, &b'L', &n, a, &n.max(1), w, work, &lwork, iwork, &liwork, &mut info);
    };
    ledger::enter::<f64, _>("eigenvalues", size.pow(3) * if job == b'V' { 14 } else { 4 } / 3, run);
    if info == 0 {
        Ok((values, a))
    } else {
        Err(Error::Numerical(format!("dsyevd returned {info}")))
    }
}

/// The factor `U` of a positive definite matrix `UᵀU`. Only its upper triangle has meaning.
pub struct Cholesky<T = f64>(Array2<T>);

impl Cholesky {
    /// `U`, with zeros below its diagonal.
    pub fn into_upper(mut self) -> Array2<f64> {
        for (i, mut row) in self.0.rows_mut().into_iter().enumerate() {
            row.slice_mut(s![..i]).fill(0.0);
        }
        self.0
    }

    /// The same factor in single precision.
    pub fn single(&self) -> Cholesky<f32> {
        Cholesky(self.0.mapv(f32::of))
    }
}

impl<T: Real> Cholesky<T> {
    /// Reads the upper triangle of `a`. `None` if it is not positive definite.
    pub fn new(a: Array2<T>) -> Option<Self> {
        let (mut a, mut info) = (row_major(a), 0);
        let n = order(&a);
        // SAFETY: `a` is n × n.
        let run = || unsafe { T::POTRF(&b'L', &n, a.as_mut_ptr(), &n.max(1), &mut info) };
        ledger::enter::<T, _>("Cholesky", (n as usize).pow(3) / 3, run);
        (info == 0 && a.diag().iter().all(|pivot| pivot.is_finite())).then_some(Self(a))
    }

    /// Solves `UᵀU x = b`. Two triangular solves take under half the time of `potrs`.
    pub fn solve(&self, mut b: Array1<T>) -> Array1<T> {
        let n = order(&self.0);
        assert!(b.len() == self.0.nrows() && b.is_standard_layout());
        for trans in [b'N', b'T'] {
            // SAFETY: the factor is n × n, and `b` is contiguous with length n.
            let run = || unsafe {
                T::TRSV(&b'L', &trans, &b'N', &n, self.0.as_ptr(), &n.max(1), b.as_mut_ptr(), &1)
            };
            ledger::enter::<T, _>("triangular solve", self.0.len() * size_of::<T>() / 2, run);
        }
        b
    }
}
