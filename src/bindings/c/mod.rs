//! The C library: handles, status codes and a message. No panic crosses the boundary.
//!
//! # Safety
//! Every function here asks the same of its caller: each pointer is null, or valid during the call
//! for what its name and its lengths say. The SAFETY comments call this "the contract".

mod estimator;
mod pointers;
mod results;
mod value;

use std::cell::RefCell;
use std::ffi::{CString, c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};

use ndarray::IxDyn;

use self::pointers::{Array, items, output, text, view};
use self::value::{Tree, read_tree, write_tree};
use crate::api::{Answer, Value};
use crate::runtime::error::{Error, Result};

/// How a call ended. After a failure, `qt_message` says why.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum Status {
    Ok = 0,
    /// The call succeeded, and `qt_message` holds its warnings, one on each line.
    Warning = 1,
    Invalid = 2,
    OutOfMemory = 3,
    /// LAPACK is missing or failed.
    Numerical = 4,
    /// A fault in the library.
    Internal = 5,
    /// The interrupt asked the call to stop.
    Cancelled = 6,
}

/// Asked about every 50 ms during long work, on the calling thread, with the caller's context. It
/// returns true to stop the work. It must return, and so must not throw or `longjmp`.
pub type Interrupt = Option<unsafe extern "C" fn(context: *mut c_void) -> bool>;

/// An interrupt with its context.
#[derive(Clone, Copy)]
struct Poll(Interrupt, *mut c_void);

// SAFETY: a `Control` polls only on the thread that made it.
unsafe impl Sync for Poll {}

impl Poll {
    fn call(
        self,
        routine: &str,
        x: Option<ndarray::ArrayViewD<f64>>,
        arguments: Value,
    ) -> Result<Answer> {
        let poll = &self;
        // SAFETY: by the contract, the function may be called with its context.
        let interrupted = move |_| poll.0.is_some_and(|interrupt| unsafe { interrupt(poll.1) });
        crate::api::call(routine, x.map(Into::into), arguments, &interrupted)
    }
}

thread_local! {
    static MESSAGE: RefCell<CString> = RefCell::default();
}

/// Turns the warnings, the error or the panic of a call into a status and a message.
fn with_warnings(call: impl FnOnce() -> Result<Vec<String>>) -> Status {
    let (status, message) = match catch_unwind(AssertUnwindSafe(call)) {
        Ok(Ok(warnings)) if warnings.is_empty() => (Status::Ok, String::new()),
        Ok(Ok(warnings)) => (Status::Warning, warnings.join("\n")),
        Ok(Err(error @ Error::Invalid(_))) => (Status::Invalid, error.to_string()),
        Ok(Err(error @ Error::Memory { .. })) => (Status::OutOfMemory, error.to_string()),
        Ok(Err(error @ Error::Numerical(_))) => (Status::Numerical, error.to_string()),
        Ok(Err(error @ Error::Cancelled)) => (Status::Cancelled, error.to_string()),
        Err(_) => (Status::Internal, "internal error; see standard error".into()),
    };
    MESSAGE.set(pointers::c_string(&message));
    status
}

fn guarded(call: impl FnOnce() -> Result<()>) -> Status {
    with_warnings(|| call().map(|()| Vec::new()))
}

/// The message of this thread's latest call. It is valid until the next one.
#[unsafe(no_mangle)]
pub extern "C" fn qt_message() -> *const c_char {
    MESSAGE.with_borrow(|message| message.as_ptr())
}

/// Takes BLAS and LAPACK from these shared libraries, in place of the one that would be found. It
/// has no effect once anything has been fitted.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn qt_use_lapack(paths: *const *const c_char, count: usize) -> Status {
    // SAFETY: the contract covers the list and each of its strings.
    guarded(|| unsafe {
        let paths = items(paths, count, "paths")?.iter().map(|&path| Ok(text(path)?.into()));
        crate::linalg::forward::use_libraries(&paths.collect::<Result<Vec<_>>>()?)
    })
}

/// Runs a routine by name: a fit, a path, an interval or a test. The manual lists them all.
///
/// `arguments` is an object, and is copied; `x` is read in place. `x` and `interrupt` may be null.
/// Arrays in the result have the order that `column_major` asks for. Free it with `qt_free_value`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn qt_call(
    routine: *const c_char,
    x: *const Array,
    arguments: *const Tree,
    interrupt: Interrupt,
    context: *mut c_void,
    column_major: bool,
    result: *mut *mut Tree,
) -> Status {
    with_warnings(|| {
        // SAFETY: the contract covers these four pointers.
        let (routine, x, arguments, result) = unsafe {
            (
                text(routine)?,
                view::<IxDyn>(x, "X")?,
                read_tree(arguments)?,
                output(result, "the result")?,
            )
        };
        let Answer { value, warnings } = Poll(interrupt, context).call(&routine, x, arguments)?;
        result.write(write_tree(value, column_major));
        Ok(warnings)
    })
}
