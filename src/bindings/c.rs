//! The C library: handles, status codes and a message. No panic crosses the boundary.
//!
//! Every pointer must be null or valid for what its name and its lengths say.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use ndarray::{ArrayViewD, Dimension, IxDyn, ShapeBuilder};

use crate::api::{Estimator, Fitted, Parameters, Value};
use crate::runtime::error::{Error, Result, ensure};
use crate::{AnyModel, Control, Data, Loss, Split};

/// How a call ended. After a failure, `qt_message` says why.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum Status {
    Ok = 0,
    /// `qt_fit` succeeded, and `qt_message` holds its warnings.
    Warning = 1,
    Invalid = 2,
    OutOfMemory = 3,
    /// LAPACK is missing or failed.
    Numerical = 4,
    /// A fault in the library.
    Internal = 5,
}

/// An array of doubles that the caller owns. It is read in place, in either order.
#[repr(C)]
pub struct Array {
    pub values: *const f64,
    pub ndim: usize,
    pub shape: *const usize,
    /// True for R's and Fortran's order, and false for C's.
    pub column_major: bool,
}

/// An estimator, with its parameters and its latest fit.
pub struct Handle {
    name: String,
    parameters: Parameters,
    levels: Vec<f64>,
    fits: Vec<Fitted>,
}

thread_local! {
    static MESSAGE: RefCell<CString> = RefCell::default();
}

fn guarded(call: impl FnOnce() -> Result<Vec<String>>) -> Status {
    let (status, message) = match catch_unwind(AssertUnwindSafe(call)) {
        Ok(Ok(warnings)) => {
            (if warnings.is_empty() { Status::Ok } else { Status::Warning }, warnings.join("\n"))
        }
        Ok(Err(error @ Error::Invalid(_))) => (Status::Invalid, error.to_string()),
        Ok(Err(error @ Error::Memory { .. })) => (Status::OutOfMemory, error.to_string()),
        Ok(Err(error)) => (Status::Numerical, error.to_string()),
        Err(_) => (Status::Internal, "internal error; see standard error".into()),
    };
    MESSAGE.set(CString::new(message).unwrap_or_default());
    status
}

fn required<T>(pointer: Option<T>, name: &str) -> Result<T> {
    pointer.ok_or_else(|| Error::Invalid(format!("{name} is a null pointer")))
}

unsafe fn text(pointer: *const c_char) -> Result<String> {
    Ok(unsafe { CStr::from_ptr(required(pointer.as_ref(), "a string")?) }
        .to_string_lossy()
        .into_owned())
}

unsafe fn view<'a, D: Dimension>(
    array: *const Array,
    name: &str,
) -> Result<Option<ndarray::ArrayView<'a, f64, D>>> {
    let Some(array) = (unsafe { array.as_ref() }) else { return Ok(None) };
    ensure!(!array.values.is_null() && !array.shape.is_null(), "{name} holds a null pointer");
    let shape = unsafe { std::slice::from_raw_parts(array.shape, array.ndim) };
    let bytes = shape.iter().try_fold(8_isize, |bytes, &length| {
        bytes.checked_mul(isize::try_from(length.max(1)).ok()?)
    });
    ensure!(bytes.is_some(), "{name} has the impossible shape {shape:?}");
    let view =
        unsafe { ArrayViewD::from_shape_ptr(IxDyn(shape).set_f(array.column_major), array.values) };
    view.into_dimensionality()
        .map(Some)
        .map_err(|_| Error::Invalid(format!("{name} has the wrong number of axes: {shape:?}")))
}

unsafe fn set(
    handle: *mut Handle,
    name: *const c_char,
    value: impl FnOnce() -> Result<Value>,
) -> Status {
    guarded(|| {
        required(unsafe { handle.as_mut() }, "the estimator")?
            .parameters
            .0
            .insert(unsafe { text(name) }?, value()?);
        Ok(Vec::new())
    })
}

/// The message of this thread's latest call. It is valid until the next one.
#[unsafe(no_mangle)]
pub extern "C" fn qt_message() -> *const c_char {
    MESSAGE.with_borrow(|message| message.as_ptr())
}

/// Makes the estimator that has this name in Python, with its defaults. Free it with `qt_free`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn qt_new(name: *const c_char, handle: *mut *mut Handle) -> Status {
    guarded(|| {
        let (name, slot) =
            (unsafe { text(name) }?, required(unsafe { handle.as_mut() }, "the handle")?);
        Estimator::new(&name, &mut Parameters::default())?;
        *slot = Box::into_raw(Box::new(Handle {
            name,
            parameters: Parameters::default(),
            levels: Vec::new(),
            fits: Vec::new(),
        }));
        Ok(Vec::new())
    })
}

/// Frees an estimator. A null pointer is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn qt_free(handle: *mut Handle) {
    if !handle.is_null() {
        drop(unsafe { Box::from_raw(handle) });
    }
}

/// Sets a parameter by its name in Python. Flags are 0 or 1. `qt_fit` checks names and values.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn qt_set_number(
    handle: *mut Handle,
    name: *const c_char,
    value: f64,
) -> Status {
    unsafe { set(handle, name, || Ok(value.into())) }
}

/// Sets a parameter to a word, such as "auto".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn qt_set_word(
    handle: *mut Handle,
    name: *const c_char,
    value: *const c_char,
) -> Status {
    unsafe { set(handle, name, || Ok(Value::Word(text(value)?))) }
}

/// Sets a parameter to a copy of an array: several levels, a grid, ranks or weights.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn qt_set_array(
    handle: *mut Handle,
    name: *const c_char,
    value: *const Array,
) -> Status {
    unsafe {
        set(handle, name, || {
            Ok(required(view::<IxDyn>(value, "the value")?, "the value")?.to_owned().into())
        })
    }
}

/// Fits `x`, whose first axis is the observations. `sample_weight` and `covariates` may be null.
/// After a failure the earlier fit, if any, still stands.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn qt_fit(
    handle: *mut Handle,
    x: *const Array,
    y: *const Array,
    sample_weight: *const Array,
    covariates: *const Array,
) -> Status {
    guarded(|| {
        let handle = required(unsafe { handle.as_mut() }, "the estimator")?;
        let mut parameters = handle.parameters.clone();
        let (folds, jobs) =
            (parameters.count("cv", &[])?, parameters.count("n_jobs", &[])?.unwrap_or(1));
        let estimator = Estimator::new(&handle.name, &mut parameters)?;
        let (x, y) =
            unsafe { (required(view::<IxDyn>(x, "X")?, "X")?, required(view(y, "y")?, "y")?) };
        let data = unsafe {
            Data::new(x, y, view(sample_weight, "sample_weight")?, view(covariates, "covariates")?)
        }?;
        let splits = match folds.filter(|_| estimator.needs_splits()) {
            Some(folds) => Split::interleaved(y.len(), folds)?,
            None => Vec::new(),
        };
        handle.fits = estimator.fit(&data, &splits, &Control::new(jobs))?;
        handle.levels = estimator.losses.iter().copied().map(Loss::level).collect();
        Ok(handle.fits.iter().flat_map(|fit| &fit.warnings).map(ToString::to_string).collect())
    })
}

unsafe fn fitted<'a>(handle: *const Handle) -> Result<&'a Handle> {
    let handle = required(unsafe { handle.as_ref() }, "the estimator")?;
    ensure!(!handle.fits.is_empty(), "the estimator is not fitted yet");
    Ok(handle)
}

unsafe fn write(values: &[f64], output: *mut f64, capacity: usize) -> Result<Vec<String>> {
    ensure!(
        !output.is_null() && values.len() <= capacity,
        "the output needs room for {} values",
        values.len()
    );
    unsafe { output.copy_from_nonoverlapping(values.as_ptr(), values.len()) };
    Ok(Vec::new())
}

/// Writes one prediction for each observation and level, in row-major order. `covariates` may be
/// null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn qt_predict(
    handle: *const Handle,
    x: *const Array,
    covariates: *const Array,
    output: *mut f64,
    capacity: usize,
) -> Status {
    guarded(|| unsafe {
        let Handle { levels, fits, .. } = fitted(handle)?;
        let predictions = AnyModel::predict_levels(
            fits.iter().map(|fit| &fit.model),
            levels,
            required(view::<IxDyn>(x, "X")?, "X")?,
            view(covariates, "covariates")?,
        )?;
        write(&predictions.into_iter().collect::<Vec<_>>(), output, capacity)
    })
}

fn flatten(value: &Value) -> Vec<f64> {
    match value {
        &Value::Number(number) => vec![number],
        &Value::Flag(flag) => vec![f64::from(flag)],
        &Value::Count(count) => vec![count as f64],
        Value::Array(array) => array.iter().copied().collect(),
        Value::Counts(counts) => counts.iter().map(|&count| count as f64).collect(),
        Value::List(values) => values.iter().flat_map(flatten).collect(),
        Value::Record(values) => values.iter().flat_map(|(_, value)| flatten(value)).collect(),
        Value::Nothing | Value::Word(_) => Vec::new(),
    }
}

/// Writes an attribute by its name in Python, such as "coef_", in row-major order. `level` counts
/// from zero. `length`, unless null, receives the number of values; with a null `output`, that is
/// all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn qt_get(
    handle: *const Handle,
    name: *const c_char,
    level: usize,
    output: *mut f64,
    capacity: usize,
    length: *mut usize,
) -> Status {
    guarded(|| unsafe {
        let (name, fits) = (text(name)?, &fitted(handle)?.fits);
        ensure!(level < fits.len(), "level must be below {}, got {level}", fits.len());
        let value = fits[level].attributes.iter().find(|(known, _)| *known == name);
        let values = flatten(
            &value
                .ok_or_else(|| Error::Invalid(format!("there is no attribute called {name:?}")))?
                .1,
        );
        length.as_mut().into_iter().for_each(|length| *length = values.len());
        if output.is_null() { Ok(Vec::new()) } else { write(&values, output, capacity) }
    })
}
