//! What a fitted estimator gives: predictions, attributes and its file.

use std::ffi::c_char;
use std::ptr::null_mut;

use ndarray::IxDyn;

use super::estimator::Handle;
use super::pointers::{Array, output, required, text, view, write};
use super::value::{Tree, write_tree};
use super::{Status, guarded};
use crate::api::{SavedModel, Value};
use crate::linalg::vector::flat;
use crate::runtime::error::{Error, Result, ensure};

unsafe fn fitted<'a>(handle: *const Handle) -> Result<&'a SavedModel> {
    // SAFETY: by the contract it came from this library, and no call is changing it.
    let handle = required(unsafe { handle.as_ref() }, "the estimator")?;
    handle.fitted.as_ref().ok_or_else(|| Error::Invalid("the estimator is not fitted yet".into()))
}

/// An attribute, or the part of it that the steps after each `/` lead to.
fn attribute<'a>(model: &'a SavedModel, name: &str, level: usize) -> Result<&'a Value> {
    let fits = model.fits();
    ensure!(level < fits.len(), "level must be below {}, got {level}", fits.len());
    let found = name.split('/').try_fold(&fits[level], |value, step| match step.parse::<usize>() {
        Ok(index) => value.items()?.get(index),
        Err(_) => value.fields().find(|&(known, _)| known == step).map(|(_, part)| part),
    });
    found.ok_or_else(|| Error::Invalid(format!("there is no attribute called {name:?}")))
}

fn flatten(value: &Value) -> Vec<f64> {
    let parts = value.items().into_iter().flatten().chain(value.fields().map(|(_, part)| part));
    value.numbers().map_or_else(|| parts.flat_map(flatten).collect(), Vec::from_iter)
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
    // SAFETY: the contract covers every pointer.
    guarded(|| unsafe {
        let (model, x) = (fitted(handle)?, required(view::<IxDyn>(x, "X")?, "X")?);
        ensure!(!output.is_null(), "the output is a null pointer");
        write(
            flat(&model.predict(x, view(covariates, "covariates")?)?),
            output,
            capacity,
            null_mut(),
        )
    })
}

/// Writes the quantile levels that were fitted. `length`, unless null, receives their number; with
/// a null `output`, that is all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn qt_levels(
    handle: *const Handle,
    output: *mut f64,
    capacity: usize,
    length: *mut usize,
) -> Status {
    // SAFETY: the contract covers every pointer.
    guarded(|| unsafe {
        write(&flatten(fitted(handle)?.document().field("quantile")), output, capacity, length)
    })
}

/// Writes an attribute by its name in Python, such as "coef_", in row-major order. A part of a list
/// is named as "factors_/0" or "members_/2/weight". `level` counts from zero. `length`, unless
/// null, receives the number of values; with a null `output`, that is all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn qt_get(
    handle: *const Handle,
    name: *const c_char,
    level: usize,
    output: *mut f64,
    capacity: usize,
    length: *mut usize,
) -> Status {
    // SAFETY: the contract covers every pointer.
    guarded(|| unsafe {
        write(&flatten(attribute(fitted(handle)?, &text(name)?, level)?), output, capacity, length)
    })
}

/// As `qt_get`, for the lengths of the attribute's axes. A number has none, and a list has one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn qt_shape(
    handle: *const Handle,
    name: *const c_char,
    level: usize,
    shape: *mut usize,
    capacity: usize,
    ndim: *mut usize,
) -> Status {
    // SAFETY: the contract covers every pointer.
    guarded(|| unsafe {
        let lengths = match attribute(fitted(handle)?, &text(name)?, level)? {
            Value::Array(array) => array.shape().to_vec(),
            Value::Counts(counts) => vec![counts.len()],
            Value::List(values) => vec![values.len()],
            _ => Vec::new(),
        };
        write(&lengths, shape, capacity, ndim)
    })
}

/// Gives all that the model's file would hold, such as the names and categories of its columns. It
/// also serves as the argument "model" of `qt_call`. Free it with `qt_free_value`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn qt_describe(handle: *const Handle, document: *mut *mut Tree) -> Status {
    guarded(|| {
        // SAFETY: the contract covers both pointers.
        let (model, slot) = unsafe { (fitted(handle)?, output(document, "the document")?) };
        slot.write(write_tree(model.document().clone(), false));
        Ok(())
    })
}

/// Writes a model file for any language to read. If that fails, any old file is left whole.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn qt_save(handle: *const Handle, path: *const c_char) -> Status {
    guarded(|| {
        // SAFETY: the contract covers both pointers.
        let (model, path) = unsafe { (fitted(handle)?, text(path)?) };
        model.save(path).map_err(|error| Error::Invalid(error.to_string()))
    })
}
