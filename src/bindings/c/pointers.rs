//! The caller's pointers as references. Each function's safety rests on the module's contract.

use std::ffi::{CStr, CString, c_char};
use std::mem::MaybeUninit;

use ndarray::{ArrayView, ArrayViewD, Dimension, IxDyn, ShapeBuilder};

use crate::runtime::error::{Error, Result, ensure};

/// An array of doubles. It is read in place, in either order.
#[repr(C)]
pub struct Array {
    pub values: *const f64,
    pub ndim: usize,
    pub shape: *const usize,
    /// True for R's and Fortran's order, and false for C's.
    pub column_major: bool,
}

pub fn required<T>(pointer: Option<T>, name: &str) -> Result<T> {
    pointer.ok_or_else(|| Error::Invalid(format!("{name} is a null pointer")))
}

/// C ends a string at its first zero byte, so any is replaced.
pub fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\u{FFFD}")).expect("no zero byte is left")
}

pub unsafe fn text(pointer: *const c_char) -> Result<String> {
    ensure!(!pointer.is_null(), "a string is a null pointer");
    // SAFETY: by the contract, it ends with a zero byte.
    let text = unsafe { CStr::from_ptr(pointer) }.to_str();
    text.map(String::from).map_err(|_| Error::Invalid("a string is not UTF-8".into()))
}

pub unsafe fn items<'a, T>(pointer: *const T, length: usize, name: &str) -> Result<&'a [T]> {
    ensure!(length == 0 || !pointer.is_null(), "{name} holds a null pointer");
    // SAFETY: by the contract, it points to this many items.
    Ok(if length == 0 { &[] } else { unsafe { std::slice::from_raw_parts(pointer, length) } })
}

/// A place for one result, which need not hold anything yet.
pub unsafe fn output<'a, T>(pointer: *mut T, name: &str) -> Result<&'a mut MaybeUninit<T>> {
    // SAFETY: by the contract, it is null or can be written.
    required(unsafe { pointer.cast::<MaybeUninit<T>>().as_mut() }, name)
}

/// Writes the number of `values` to `length` and the values to `target`, unless either is null.
pub unsafe fn write<T: Copy>(
    values: &[T],
    target: *mut T,
    capacity: usize,
    length: *mut usize,
) -> Result<()> {
    if !length.is_null() {
        // SAFETY: by the contract, it can be written.
        unsafe { length.write(values.len()) };
    }
    if !target.is_null() {
        ensure!(values.len() <= capacity, "the output needs room for {} values", values.len());
        // SAFETY: by the contract it has room for `capacity` values, and is none of our own memory.
        unsafe { target.copy_from_nonoverlapping(values.as_ptr(), values.len()) };
    }
    Ok(())
}

/// `None` for a null pointer.
pub unsafe fn view<'a, D: Dimension>(
    array: *const Array,
    name: &str,
) -> Result<Option<ArrayView<'a, f64, D>>> {
    // SAFETY: the contract covers the description, and the lengths that it points to.
    let (array, shape) = unsafe {
        let Some(array) = array.as_ref() else { return Ok(None) };
        (array, items(array.shape, array.ndim, name)?)
    };
    let bytes = shape.iter().try_fold(8_isize, |bytes, &length| {
        bytes.checked_mul(isize::try_from(length.max(1)).ok()?)
    });
    ensure!(bytes.is_some(), "{name} has the impossible shape {shape:?}");
    // SAFETY: by the contract there is a value for each entry, and their number did not overflow.
    let values = unsafe { items(array.values, shape.iter().product(), name) }?;
    let view = ArrayViewD::from_shape(IxDyn(shape).set_f(array.column_major), values);
    let view = view.expect("one value for each entry").into_dimensionality();
    view.map(Some)
        .map_err(|_| Error::Invalid(format!("{name} has the wrong number of axes: {shape:?}")))
}
