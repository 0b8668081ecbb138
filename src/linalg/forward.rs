//! Defines the BLAS and LAPACK symbols that ndarray and ndarray-linalg link against, as hidden
//! forwarders to a library that is found at run time.
//!
//! `#[no_mangle]` would export the names, and another library's routine could then replace ours.
//! So each is an assembly label, marked hidden, that jumps to an ordinary Rust function.

#![allow(clippy::too_many_arguments, non_snake_case)]

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

use crate::runtime::error::{Error, Result};

/// Fortran passes every argument by address.
type Address = *const c_void;

static TABLE: OnceLock<Table> = OnceLock::new();

fn table() -> &'static Table {
    TABLE.get().expect("`linalg::ready` binds BLAS before its first use")
}

/// Fills the table, once, from `lookup`, which maps a name such as `dgemm` to its address.
///
/// # Safety
/// The addresses must be the routines named, with 32-bit integers, and must stay loaded.
pub unsafe fn bind(lookup: impl Fn(&str) -> Option<Address>) -> Result<()> {
    let find = |name: &str| lookup(name).ok_or(Error::Numerical(format!("{name} was not found")));
    let table = unsafe { Table::load(find) }?;
    TABLE.get_or_init(|| table);
    Ok(())
}

/// Whether [`bind`] has succeeded.
pub fn is_bound() -> bool {
    TABLE.get().is_some()
}

#[cfg(target_vendor = "apple")]
macro_rules! declare {
    ($($name:expr),+) => {
        concat!(".globl _", $($name),+, "\n.private_extern _", $($name),+, "\n_", $($name),+, ":")
    };
}
#[cfg(windows)]
macro_rules! declare {
    ($($name:expr),+) => { concat!(".globl ", $($name),+, "\n", $($name),+, ":") };
}
#[cfg(not(any(target_vendor = "apple", windows)))]
macro_rules! declare {
    ($($name:expr),+) => {
        concat!(".globl ", $($name),+, "\n.hidden ", $($name),+, "\n", $($name),+, ":")
    };
}

/// Defines the hidden symbol `$name$suffix` as a jump to `$target`.
macro_rules! hidden {
    ($name:ident $suffix:literal => $target:path) => {
        #[cfg(target_arch = "x86_64")]
        std::arch::global_asm!(".text", declare!(stringify!($name), $suffix), "jmp {}", sym $target);
        #[cfg(target_arch = "aarch64")]
        std::arch::global_asm!(
            ".text", ".p2align 2", declare!(stringify!($name), $suffix), "b {}", sym $target
        );
        const _: () = {
            // Only its address is taken. LLVM would rename a static that shared a function's name.
            #[allow(clashing_extern_declarations)]
            unsafe extern "C" {
                #[link_name = concat!(stringify!($name), $suffix)]
                fn label();
            }
            // GNU ld reads archives once, and would otherwise pass over the label.
            #[used]
            static KEEP: unsafe extern "C" fn() = label;
        };
    };
}

macro_rules! routines {
    ($($name:ident($($argument:ident)+) $(-> $output:ty)?;)+) => {
        struct Table {
            $($name: unsafe extern "C" fn($($argument: Address),+) $(-> $output)?),+
        }

        impl Table {
            #[allow(clippy::missing_transmute_annotations)]
            unsafe fn load(find: impl Fn(&str) -> Result<Address>) -> Result<Self> {
                Ok(Self { $($name: unsafe { std::mem::transmute(find(stringify!($name))?) }),+ })
            }
        }

        $(
            unsafe extern "C" fn $name($($argument: Address),+) $(-> $output)? {
                unsafe { (table().$name)($($argument),+) }
            }
            hidden!($name "_" => $name);
        )+
    };
}

routines! {
    ddot(n x incx y incy) -> f64;
    dgemv(trans m n alpha a lda x incx beta y incy);
    sgemv(trans m n alpha a lda x incx beta y incy);
    dgemm(transa transb m n k alpha a lda b ldb beta c ldc);
    sgemm(transa transb m n k alpha a lda b ldb beta c ldc);
    dtrsv(uplo trans diag n a lda x incx);
    strsv(uplo trans diag n a lda x incx);
    dpotrf(uplo n a lda info);
    spotrf(uplo n a lda info);
    dsyevd(jobz uplo n a lda w work lwork iwork liwork info);
    dsyevr(jobz range uplo n a lda vl vu il iu abstol m w z ldz isuppz work lwork iwork liwork info);
    dgesdd(jobz m n a lda s u ldu vt ldvt work lwork iwork info);
    dgesvd(jobu jobvt m n a lda s u ldu vt ldvt work lwork info);
    dgetrf(m n a lda ipiv info);
    dgetri(n a lda ipiv work lwork info);
    dgeqrf(m n a lda tau work lwork info);
    dorgqr(m n k a lda tau work lwork info);
    dgelqf(m n a lda tau work lwork info);
    dorglq(m n k a lda tau work lwork info);
}

// SciPy has no CBLAS, so the routines below translate it. A row-major matrix is the transpose of
// a column-major one.
const ROW_MAJOR: c_int = 101;
const NO_TRANSPOSE: c_int = 111;

fn at<T>(value: &T) -> Address {
    std::ptr::from_ref(value).cast()
}

fn flag(transposed: bool) -> Address {
    at(if transposed { &b'T' } else { &b'N' })
}

#[rustfmt::skip]
macro_rules! products {
    ($real:ty, $cblas_gemv:ident => $gemv:ident, $cblas_gemm:ident => $gemm:ident) => {
        unsafe extern "C" fn $cblas_gemv(
            layout: c_int, trans: c_int, m: c_int, n: c_int, alpha: $real, a: Address, lda: c_int,
            x: Address, incx: c_int, beta: $real, y: Address, incy: c_int,
        ) {
            let (m, n) = if layout == ROW_MAJOR { (n, m) } else { (m, n) };
            let trans = flag((trans != NO_TRANSPOSE) != (layout == ROW_MAJOR));
            unsafe {
                $gemv(trans, at(&m), at(&n), at(&alpha), a, at(&lda), x, at(&incx), at(&beta), y, at(&incy))
            }
        }
        hidden!($cblas_gemv "" => $cblas_gemv);

        unsafe extern "C" fn $cblas_gemm(
            layout: c_int, transa: c_int, transb: c_int, m: c_int, n: c_int, k: c_int, alpha: $real,
            a: Address, lda: c_int, b: Address, ldb: c_int, beta: $real, c: Address, ldc: c_int,
        ) {
            let a = (flag(transa != NO_TRANSPOSE), m, a, lda);
            let b = (flag(transb != NO_TRANSPOSE), n, b, ldb);
            let ((transa, m, a, lda), (transb, n, b, ldb)) = if layout == ROW_MAJOR { (b, a) } else { (a, b) };
            unsafe {
                $gemm(
                    transa, transb, at(&m), at(&n), at(&k), at(&alpha), a, at(&lda), b, at(&ldb),
                    at(&beta), c, at(&ldc),
                )
            }
        }
        hidden!($cblas_gemm "" => $cblas_gemm);
    };
}
products!(f64, cblas_dgemv => dgemv, cblas_dgemm => dgemm);
products!(f32, cblas_sgemv => sgemv, cblas_sgemm => sgemm);

unsafe extern "C" fn cblas_ddot(n: c_int, x: Address, incx: c_int, y: Address, incy: c_int) -> f64 {
    unsafe { ddot(at(&n), x, at(&incx), y, at(&incy)) }
}
hidden!(cblas_ddot "" => cblas_ddot);

/// ndarray names these in debug builds. A panic cannot leave an `extern "C"` function, so it
/// aborts.
macro_rules! unused {
    ($($name:ident)+) => {$(
        extern "C" fn $name() {
            unreachable!(concat!(stringify!($name), " is not forwarded"));
        }
        hidden!($name "" => $name);
    )+};
}
unused!(cblas_sdot cblas_cgemm cblas_zgemm);
