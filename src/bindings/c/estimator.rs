//! Making, setting up and fitting an estimator.

use std::ffi::{c_char, c_void};

use ndarray::IxDyn;

use super::pointers::{Array, items, output, required, text, view};
use super::{Interrupt, Poll, Status, guarded, with_warnings};
use crate::api::{Answer, Estimator, Parameters, Record, SavedModel, Value};
use crate::runtime::error::{Error, Result};

/// An estimator, with its parameters and its latest fit.
pub struct Handle {
    name: String,
    parameters: Parameters,
    poll: Poll,
    pub(super) fitted: Option<SavedModel>,
}

impl Handle {
    fn boxed(name: String, parameters: Parameters, fitted: Option<SavedModel>) -> *mut Self {
        let poll = Poll(None, std::ptr::null_mut());
        Box::into_raw(Box::new(Self { name, parameters, poll, fitted }))
    }

    /// The estimator that gave this model, with the model as its fit.
    pub(super) fn holding(model: SavedModel) -> *mut Self {
        let name = model.document().field("estimator").word().unwrap_or_default().into();
        Self::boxed(name, model.document().field("parameters").clone().into(), Some(model))
    }

    /// Runs a routine on this estimator, and on `X`, `y`, the weights and the covariates.
    unsafe fn run(
        &self,
        routine: &str,
        [x, others @ ..]: [*const Array; 4],
        mut arguments: Record,
    ) -> Result<Answer> {
        for (name, array) in ["y", "sample_weight", "covariates"].into_iter().zip(others) {
            // SAFETY: the contract covers the array.
            arguments.push((
                name,
                unsafe { view::<IxDyn>(array, name) }?.map(|view| view.to_owned()).into(),
            ));
        }
        let mut own = self.parameters.0.clone();
        arguments.extend(["groups", "n_jobs"].map(|name| (name, own.remove(name).into())));
        arguments.push(("estimator", self.name.as_str().into()));
        arguments.push(("parameters", Value::Object(own.into_iter().collect())));
        // SAFETY: the contract covers the array.
        self.poll.call(routine, unsafe { view(x, "X") }?, Value::Record(arguments))
    }
}

unsafe fn change(handle: *mut Handle, work: impl FnOnce(&mut Handle) -> Result<()>) -> Status {
    // SAFETY: by the contract it came from this library, and no other call is using it.
    guarded(|| work(required(unsafe { handle.as_mut() }, "the estimator")?))
}

unsafe fn set(
    handle: *mut Handle,
    name: *const c_char,
    value: impl FnOnce() -> Result<Value>,
) -> Status {
    // SAFETY: the contract covers the handle and the name.
    unsafe {
        change(handle, |handle| {
            handle.parameters.0.insert(text(name)?, value()?);
            Ok(())
        })
    }
}

/// Makes the estimator that has this name in Python, with its defaults. Free it with `qt_free`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn qt_new(name: *const c_char, handle: *mut *mut Handle) -> Status {
    guarded(|| {
        // SAFETY: the contract covers both pointers.
        let (name, slot) = unsafe { (text(name)?, output(handle, "the handle")?) };
        Estimator::new(&name, &mut Parameters::default())?;
        slot.write(Handle::boxed(name, Parameters::default(), None));
        Ok(())
    })
}

/// Frees an estimator. A null pointer is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn qt_free(handle: *mut Handle) {
    if !handle.is_null() {
        // SAFETY: by the contract it came from `Handle::boxed`, and is not used again.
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
    // SAFETY: the contract covers both pointers.
    unsafe { set(handle, name, || Ok(value.into())) }
}

/// Sets a parameter to a word, such as "auto".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn qt_set_word(
    handle: *mut Handle,
    name: *const c_char,
    value: *const c_char,
) -> Status {
    // SAFETY: the contract covers the three pointers.
    unsafe { set(handle, name, || Ok(Value::Word(text(value)?))) }
}

/// Sets a parameter to a copy of an array: several levels, a grid, ranks or weights. "groups" takes
/// a whole number for each row, and folds then keep together the rows that share one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn qt_set_array(
    handle: *mut Handle,
    name: *const c_char,
    value: *const Array,
) -> Status {
    // SAFETY: the contract covers the three pointers.
    unsafe {
        set(handle, name, || {
            Ok(required(view::<IxDyn>(value, "the value")?, "the value")?.to_owned().into())
        })
    }
}

/// Adds a split for cross-validation: the rows to fit on and the rows to score on, counting from
/// zero. Setting "cv" to a number forgets the splits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn qt_add_split(
    handle: *mut Handle,
    train: *const usize,
    train_length: usize,
    test: *const usize,
    test_length: usize,
) -> Status {
    // SAFETY: the contract covers the handle and both lists of rows.
    unsafe {
        change(handle, |handle| {
            let split = Value::Record(vec![
                ("train", Value::Counts(items(train, train_length, "train")?.to_vec())),
                ("test", Value::Counts(items(test, test_length, "test")?.to_vec())),
            ]);
            match handle.parameters.0.entry("cv".into()).or_insert(Value::Nothing) {
                Value::List(splits) => splits.push(split),
                other => *other = Value::List(vec![split]),
            }
            Ok(())
        })
    }
}

/// Lets `interrupt` stop this estimator's fits. A null pointer removes it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn qt_set_interrupt(
    handle: *mut Handle,
    interrupt: Interrupt,
    context: *mut c_void,
) -> Status {
    // SAFETY: the contract covers the handle.
    unsafe {
        change(handle, |handle| {
            handle.poll = Poll(interrupt, context);
            Ok(())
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
    // SAFETY: the contract covers the handle and the four arrays.
    with_warnings(|| unsafe {
        let handle = required(handle.as_mut(), "the estimator")?;
        let Answer { value, warnings } =
            handle.run("fit", [x, y, sample_weight, covariates], Vec::new())?;
        handle.fitted = Some(SavedModel::from_document(value)?);
        Ok(warnings)
    })
}

/// Fits a convex estimator at each of `count` values of the parameter `penalty`, each fit starting
/// from the last. On success, `fits` receives that many new estimators to free with `qt_free`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn qt_path(
    handle: *const Handle,
    penalty: *const c_char,
    values: *const f64,
    count: usize,
    x: *const Array,
    y: *const Array,
    sample_weight: *const Array,
    covariates: *const Array,
    fits: *mut *mut Handle,
) -> Status {
    // SAFETY: the contract covers every pointer, and `fits` gets one estimator for each value.
    with_warnings(|| unsafe {
        let (handle, penalty) = (required(handle.as_ref(), "the estimator")?, text(penalty)?);
        output(fits, "fits")?;
        let step = |&value: &f64| Value::Object(vec![(penalty.clone(), value.into())]);
        let steps = Value::List(items(values, count, "values")?.iter().map(step).collect());
        let Answer { value, warnings } =
            handle.run("path", [x, y, sample_weight, covariates], vec![("steps", steps)])?;
        let documents = value.items().unwrap_or_default().iter().cloned();
        let models: Vec<_> = documents.map(SavedModel::from_document).collect::<Result<_>>()?;
        for (index, model) in models.into_iter().enumerate() {
            fits.add(index).write(Handle::holding(model));
        }
        Ok(warnings)
    })
}

/// Reads a model file from any language into a new, fitted estimator. Free it with `qt_free`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn qt_load(path: *const c_char, handle: *mut *mut Handle) -> Status {
    guarded(|| {
        // SAFETY: the contract covers both pointers.
        let (path, slot) = unsafe { (text(path)?, output(handle, "the handle")?) };
        let model = SavedModel::load(path).map_err(|error| Error::Invalid(error.to_string()))?;
        slot.write(Handle::holding(model));
        Ok(())
    })
}
