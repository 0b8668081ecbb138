//! Defines the BLAS and LAPACK symbols that ndarray and ndarray-linalg link against, as hidden
//! forwarders to a library that is found at run time.
//!
//! `#[no_mangle]` would export the names, and another library's routine could then replace ours.
//! So each is an assembly label, marked hidden, that jumps to an ordinary Rust function.

#![allow(clippy::too_many_arguments, non_snake_case)]

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

#[cfg(feature = "capi")]
pub use super::dlopen::use_libraries;
use crate::runtime::error::{Error, Result};

/// Fortran passes every argument by address.
type Address = *const c_void;

static TABLE: OnceLock<Table> = OnceLock::new();

/// Cargo unifies features, so a program's own ndarray products arrive here too, perhaps before it
/// has called this crate. They have no way to return an error, so a missing library ends them.
fn table() -> &'static Table {
    TABLE.get().unwrap_or_else(|| {
        super::ready().unwrap_or_else(|error| panic!("{error}"));
        TABLE.wait()
    })
}

/// Fills the table, once, from `lookup`, which maps a name such as `dgemm` to its address.
///
/// # Safety
/// The addresses must be the routines named, with 32-bit integers, and must stay loaded.
pub unsafe fn bind(lookup: impl Fn(&str) -> Option<Address>) -> Result<()> {
    let find = |name: &str| lookup(name).ok_or(Error::Numerical(format!("{name} was not found")));
    // SAFETY: the caller vouches for the addresses.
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
                // SAFETY: `bind`'s caller vouches that each address is the routine of that name.
                Ok(Self { $($name: unsafe { std::mem::transmute(find(stringify!($name))?) }),+ })
            }
        }

        $(
            unsafe extern "C" fn $name($($argument: Address),+) $(-> $output)? {
                // SAFETY: the arguments go unchanged to the routine that the caller meant.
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
    cgemm(transa transb m n k alpha a lda b ldb beta c ldc);
    zgemm(transa transb m n k alpha a lda b ldb beta c ldc);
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
macro_rules! gemv {
    ($cblas:ident => $fortran:ident, $real:ty) => {
        unsafe extern "C" fn $cblas(
            layout: c_int, trans: c_int, m: c_int, n: c_int, alpha: $real, a: Address, lda: c_int,
            x: Address, incx: c_int, beta: $real, y: Address, incy: c_int,
        ) {
            let (m, n) = if layout == ROW_MAJOR { (n, m) } else { (m, n) };
            let trans = flag((trans != NO_TRANSPOSE) != (layout == ROW_MAJOR));
            // SAFETY: this is the caller's product, on the same memory, in column-major terms.
            unsafe {
                $fortran(trans, at(&m), at(&n), at(&alpha), a, at(&lda), x, at(&incx), at(&beta), y, at(&incy))
            }
        }
        hidden!($cblas "" => $cblas);
    };
}
gemv!(cblas_dgemv => dgemv, f64);
gemv!(cblas_sgemv => sgemv, f32);

/// CBLAS passes a real factor by value and a complex one by address. `$address` finds either.
#[rustfmt::skip]
macro_rules! gemm {
    ($cblas:ident => $fortran:ident, $factor:ty, $address:expr) => {
        unsafe extern "C" fn $cblas(
            layout: c_int, transa: c_int, transb: c_int, m: c_int, n: c_int, k: c_int, alpha: $factor,
            a: Address, lda: c_int, b: Address, ldb: c_int, beta: $factor, c: Address, ldc: c_int,
        ) {
            let a = (flag(transa != NO_TRANSPOSE), m, a, lda);
            let b = (flag(transb != NO_TRANSPOSE), n, b, ldb);
            let ((transa, m, a, lda), (transb, n, b, ldb)) = if layout == ROW_MAJOR { (b, a) } else { (a, b) };
            // SAFETY: this is the caller's product, on the same memory, in column-major terms.
            unsafe {
                $fortran(
                    transa, transb, at(&m), at(&n), at(&k), $address(&alpha), a, at(&lda), b, at(&ldb),
                    $address(&beta), c, at(&ldc),
                )
            }
        }
        hidden!($cblas "" => $cblas);
    };
}
gemm!(cblas_dgemm => dgemm, f64, at);
gemm!(cblas_sgemm => sgemm, f32, at);
gemm!(cblas_zgemm => zgemm, Address, Clone::clone);
gemm!(cblas_cgemm => cgemm, Address, Clone::clone);

unsafe extern "C" fn cblas_ddot(n: c_int, x: Address, incx: c_int, y: Address, incy: c_int) -> f64 {
    // SAFETY: the two interfaces mean the same by every argument.
    unsafe { ddot(at(&n), x, at(&incx), y, at(&incy)) }
}
hidden!(cblas_ddot "" => cblas_ddot);

/// Libraries disagree on whether Fortran's `sdot` returns a float or a double, so this is the
/// product of a `1 × n` matrix with a vector instead.
unsafe extern "C" fn cblas_sdot(n: c_int, x: Address, incx: c_int, y: Address, incy: c_int) -> f32 {
    let mut sum = 0.0_f32;
    let (output, one, zero) = ((&raw mut sum).cast_const().cast(), &1.0_f32, &0.0_f32);
    // The matrix needs a positive step. Reading both vectors backwards leaves their product.
    let (lda, incy) = if incx < 0 { (-incx, -incy) } else { (incx, incy) };
    // SAFETY: column `j` of the matrix is `x[j · lda]`, so the caller's `n` entries are read, and
    // the one output is `sum`.
    unsafe {
        sgemv(
            flag(false),
            at(&1),
            at(&n),
            at(one),
            x,
            at(&lda),
            y,
            at(&incy),
            at(zero),
            output,
            at(&1),
        );
    }
    sum
}
hidden!(cblas_sdot "" => cblas_sdot);
