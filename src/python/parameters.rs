//! An estimator's parameters, read by name. A value of the wrong kind is a `ValueError` naming it.

use ndarray::ArrayD;
use numpy::{AllowTypeChange, PyArrayLikeDyn};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::{Loss, Split};

#[derive(FromPyObject)]
pub struct Parameters<'py>(Bound<'py, PyDict>);

impl<'py> Parameters<'py> {
    pub fn py(&self) -> Python<'py> {
        self.0.py()
    }

    /// `None` if the estimator has no such parameter, or its value is `None` or one of `words`.
    pub fn unless<T: FromPyObjectOwned<'py>>(
        &self,
        name: &str,
        words: &[&str],
        kind: &str,
    ) -> PyResult<Option<T>> {
        let is_word = |value: &Bound<PyAny>| {
            value.extract::<String>().is_ok_and(|word| words.contains(&word.as_str()))
        };
        let Some(value) =
            self.0.get_item(name)?.filter(|value| !value.is_none() && !is_word(value))
        else {
            return Ok(None);
        };
        value.extract().map(Some).map_err(|_| {
            let words: String = words.iter().map(|word| format!("{word:?} or ")).collect();
            PyValueError::new_err(format!("{name} must be {words}{kind}, got {value:?}"))
        })
    }

    pub fn get<T: FromPyObjectOwned<'py>>(&self, name: &str, kind: &str) -> PyResult<Option<T>> {
        self.unless(name, &[], kind)
    }

    pub fn flag(&self, name: &str) -> PyResult<Option<bool>> {
        self.get(name, "True or False")
    }

    pub fn number(&self, name: &str) -> PyResult<Option<f64>> {
        self.get(name, "a number")
    }

    pub fn count(&self, name: &str) -> PyResult<Option<usize>> {
        self.get(name, "a whole number that is not negative")
    }

    pub fn array(&self, name: &str, words: &[&str]) -> PyResult<Option<ArrayD<f64>>> {
        let array = self.unless::<PyArrayLikeDyn<f64, AllowTypeChange>>(name, words, "numeric")?;
        Ok(array.map(|array| array.as_array().as_standard_layout().into_owned()))
    }

    /// One number, or a sequence of them.
    pub fn numbers(&self, name: &str, words: &[&str]) -> PyResult<Option<Vec<f64>>> {
        match self.array(name, words)? {
            Some(array) if array.ndim() > 1 => {
                Err(PyValueError::new_err(format!("{name} must be a number or a flat sequence")))
            }
            array => Ok(array.map(|array| array.into_iter().collect())),
        }
    }

    /// The position of the parameter's value among `choices`; the first is the default.
    pub fn choice(&self, name: &str, choices: &[&str]) -> PyResult<usize> {
        let Some(value) = self.0.get_item(name)? else { return Ok(0) };
        let position = value
            .extract::<String>()
            .ok()
            .and_then(|word| choices.iter().position(|&choice| choice == word));
        position.ok_or_else(|| {
            PyValueError::new_err(format!("{name} must be one of {choices:?}, got {value:?}"))
        })
    }

    /// Calls the function `splits`, so that a splitter only sees data that have passed their checks.
    pub fn splits(&self) -> PyResult<Vec<Split>> {
        let pairs: Vec<(Vec<usize>, Vec<usize>)> =
            self.0.as_any().get_item("splits")?.call0()?.extract()?;
        Ok(pairs.into_iter().map(|(train, test)| Split { train, test }).collect())
    }

    /// One loss for each quantile level.
    pub fn losses(&self) -> PyResult<Vec<Loss>> {
        let squared = self.choice("loss", &["quantile", "squared_error"])? == 1;
        let levels = self.numbers("quantile", &[])?.unwrap_or(vec![0.5]);
        let loss = |level| {
            Ok(Some(Loss::Check(level).checked()?).filter(|_| !squared).unwrap_or(Loss::Squared))
        };
        levels.into_iter().map(loss).collect()
    }
}
