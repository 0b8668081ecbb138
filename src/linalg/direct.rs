//! The routines that ndarray-linalg lacks, or for which it calls a slower one.
//!
//! Matrices here are row-major, so LAPACK's lower triangle is our upper one.

use std::ffi::c_int;

use ndarray::{Array, Array1, Array2, ArrayView2, Dimension, NdFloat, s};

use super::{Svd, ledger};
use crate::runtime::error::{Error, Result, ensure};

/// Work space for each row, enough for LAPACK to reduce a matrix in blocks of 64 columns.
const BLOCKED_WORK: usize = 70;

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
    fn dgesvd_(
        jobu: &u8, jobvt: &u8, m: &c_int, n: &c_int, a: *mut f64, lda: &c_int, s: *mut f64,
        u: *mut f64, ldu: &c_int, vt: *mut f64, ldvt: &c_int, work: *mut f64, lwork: &c_int,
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

/// A count of numbers that LAPACK is to handle for a matrix of this shape, as one of its integers.
pub fn indexable(count: usize, (rows, columns): (usize, usize)) -> Result<c_int> {
    ensure!(
        count <= c_int::MAX as usize,
        "a {rows} × {columns} matrix is too large for LAPACK's 32-bit integers to decompose"
    );
    Ok(count as c_int)
}

fn order<T>(square: &Array2<T>) -> c_int {
    assert!(square.is_square() && square.is_standard_layout());
    c_int::try_from(square.nrows()).expect("no memory holds a square with a side of 2^31")
}

fn succeeded(routine: &str, info: c_int) -> Result<()> {
    if info == 0 { Ok(()) } else { Err(Error::Numerical(format!("{routine} returned {info}"))) }
}

/// The same array in row-major order, copied only if it is not already.
pub fn row_major<T: Clone, D: Dimension>(a: Array<T, D>) -> Array<T, D> {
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
    let (mut values, mut work) = (vec![0.0; size], vec![0.0; BLOCKED_WORK * size]);
    let (mut support, mut iwork) = (vec![0; 2 * size], vec![0; 10 * size]);
    let (lwork, liwork) = (indexable(work.len(), a.dim())?, indexable(iwork.len(), a.dim())?);
    let wanted = indexable(count, a.dim())?;
    // SAFETY: `a` and `vectors` are n × n, and the work arrays have the lengths that are passed.
    unsafe {
        let (a, w, z) = (a.as_mut_ptr(), values.as_mut_ptr(), vectors.as_mut_ptr());
        let first = n + 1 - wanted;
        let (support, work, iwork) = (support.as_mut_ptr(), work.as_mut_ptr(), iwork.as_mut_ptr());
        dsyevr_(
            &b'V', &b'I', &b'L', &n, a, &n, &0.0, &0.0, &first, &n, &0.0, &mut found, w, z, &n,
            support, work, &lwork, iwork, &liwork, &mut info,
        );
    }
    // Bisection can also fail on a tight cluster, which the full decomposition resolves.
    let ascending = if info == 0 && found == wanted {
        vectors.slice_move(s![..count, ..])
    } else {
        eigh(symmetric)?.1
    };
    Ok(ascending.slice(s![..;-1, ..]).slice(s![..count, ..]).as_standard_layout().into_owned())
}

fn syevd(job: u8, mut a: Array2<f64>) -> Result<(Array1<f64>, Array2<f64>)> {
    let (n, size) = (order(&a), a.nrows());
    let mut values = Array1::zeros(size);
    let (lwork, liwork) = syevd_work(job, size)?;
    let (mut work, mut iwork, mut info) = (vec![0.0; lwork as usize], vec![0; liwork as usize], 0);
    // SAFETY: `a` is n × n, and the work arrays have the lengths that are passed.
    let run = || unsafe {
        let (a, w, work, iwork) =
            (a.as_mut_ptr(), values.as_mut_ptr(), work.as_mut_ptr(), iwork.as_mut_ptr());
        dsyevd_(&job, &b'L', &n, a, &n.max(1), w, work, &lwork, iwork, &liwork, &mut info);
    };
    ledger::enter::<f64, _>("eigenvalues", size.pow(3) * if job == b'V' { 14 } else { 4 } / 3, run);
    succeeded("dsyevd", info).map(|()| (values, a))
}

/// LAPACK's stated minima for the real and the integer work, plus room for its blocked reduction.
fn syevd_work(job: u8, size: usize) -> Result<(c_int, c_int)> {
    let real = 1 + BLOCKED_WORK * size + if job == b'V' { 2 * size * size } else { 0 };
    Ok((indexable(real, (size, size))?, indexable(3 + 5 * size, (size, size))?))
}

/// The thin SVD by QR iteration. ndarray-linalg offers only the full one, whose square factor for
/// a long side can be far larger than the matrix.
pub fn svd_by_qr_iteration(a: ArrayView2<f64>) -> Result<Svd> {
    let (shape @ (rows, columns), mut info) = (a.dim(), 0);
    let rank = rows.min(columns);
    let [m, n, k, lwork] = [columns, rows, rank, BLOCKED_WORK * rank + rows.max(columns)]
        .map(|count| indexable(count, shape));
    let (m, n, k, lwork) = (m?, n?, k?, lwork?);
    let (mut a, mut work) = (a.as_standard_layout().into_owned(), vec![0.0; lwork as usize]);
    let (mut left, mut values) = (Array2::zeros((rows, rank)), Array1::zeros(rank));
    let mut right = Array2::zeros((rank, columns));
    // SAFETY: LAPACK sees the m × n transpose of `a`. Its U (m × k) is `right`, its Vᵀ (k × n) is
    // `left`, and `work` has the length that is passed.
    unsafe {
        let (a, s, work) = (a.as_mut_ptr(), values.as_mut_ptr(), work.as_mut_ptr());
        let (u, vt) = (right.as_mut_ptr(), left.as_mut_ptr());
        dgesvd_(&b'S', &b'S', &m, &n, a, &m, s, u, &m, vt, &k, work, &lwork, &mut info);
    }
    succeeded("dgesvd", info)?;
    Ok(Svd { left: row_major(left.reversed_axes()), values, right })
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::{gram, vector::scale_rows};
    use crate::objective::testing::{assert_close, normal};

    #[test]
    fn eigenvectors_rebuild_the_matrix() -> Result<()> {
        let a = gram(normal((6, 9), 0).view());
        let (values, vectors) = eigh(a.clone())?;
        assert_close(&vectors.t().dot(&scale_rows(&vectors, &values)), &a, 1e-12);
        let leading = leading_eigenvectors(a, 2)?;
        assert_close(&leading.abs(), &vectors.select(ndarray::Axis(0), &[5, 4]).abs(), 1e-12);
        Ok(())
    }

    #[test]
    fn cholesky_solves_and_refuses_an_indefinite_matrix() {
        let (a, x) = (gram(normal((5, 9), 0).view()), normal(5, 1));
        assert_close(&Cholesky::new(a.clone()).unwrap().solve(a.dot(&x)), &x, 1e-12);
        assert!(Cholesky::new(-a).is_none());
    }

    #[test]
    fn the_fallback_svd_is_thin_even_where_a_square_factor_could_not_be_indexed() -> Result<()> {
        for shape in [(5, 5), (7, 3), (1, 4), (2, 47_000), (47_000, 2)] {
            let a = normal(shape, 0);
            let Svd { left, values, right } = svd_by_qr_iteration(a.view())?;
            assert_close(&left.t().dot(&scale_rows(&right, &values)), &a, 1e-10);
            assert_close(&gram(left.view()), &Array2::eye(shape.0.min(shape.1)), 1e-12);
        }
        Ok(())
    }

    #[test]
    fn sizes_beyond_32_bits_are_errors() {
        assert!(syevd_work(b'V', 32_000).is_ok() && syevd_work(b'N', 33_000).is_ok());
        assert!(syevd_work(b'V', 33_000).unwrap_err().to_string().contains("33000 × 33000"));
        let one = ndarray::arr0(1.0);
        assert!(crate::linalg::svd(one.broadcast((24_000, 24_000)).unwrap()).is_err());
        assert!(crate::linalg::singular_values(one.broadcast((3, 1 << 30)).unwrap()).is_err());
    }
}
