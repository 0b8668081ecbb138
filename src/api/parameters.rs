//! An estimator's parameters by name. A value of the wrong kind is an error that names it.

use std::collections::BTreeMap;

use ndarray::ArrayD;

use super::value::Value;
use crate::objective::loss::Loss;
use crate::runtime::error::{Error, Result};

/// Reading a parameter removes it, so what is left at the end was not understood.
#[derive(Debug, Clone, Default)]
pub struct Parameters(pub BTreeMap<String, Value>);

impl From<Value> for Parameters {
    fn from(object: Value) -> Self {
        Self(object.into_fields().into_iter().collect())
    }
}

fn scalar(array: ArrayD<f64>) -> Option<f64> {
    array.first().copied().filter(|_| array.ndim() == 0)
}

impl Parameters {
    /// Whether the parameter is set to this word.
    pub(super) fn is(&self, name: &str, word: &str) -> bool {
        self.0.get(name) == Some(&word.into())
    }

    /// Whether the parameter is set, if only to nothing.
    pub(super) fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// `None` if the parameter is not set, or is nothing or one of `words`.
    fn take<T>(
        &mut self,
        name: &str,
        words: &[&str],
        kind: &str,
        read: impl Fn(ArrayD<f64>) -> Option<T>,
    ) -> Result<Option<T>> {
        let is_word = words.iter().any(|word| self.is(name, word));
        let Some(value) = self.0.remove(name).filter(|value| !is_word && *value != Value::Nothing)
        else {
            return Ok(None);
        };
        value.numbers().and_then(read).map(Some).ok_or_else(|| {
            let words: String = words.iter().map(|word| format!("{word:?} or ")).collect();
            Error::Invalid(format!("{name} must be {words}{kind}, got {value}"))
        })
    }

    pub(super) fn flag(&mut self, name: &str, default: bool) -> Result<bool> {
        let read =
            |array| scalar(array).filter(|flag| [0.0, 1.0].contains(flag)).map(|flag| flag == 1.0);
        Ok(self.take(name, &[], "true or false", read)?.unwrap_or(default))
    }

    pub(super) fn number(&mut self, name: &str, words: &[&str]) -> Result<Option<f64>> {
        self.take(name, words, "a number", scalar)
    }

    pub(crate) fn count(&mut self, name: &str, words: &[&str]) -> Result<Option<usize>> {
        self.take(name, words, "a whole number that is not negative", |array| {
            Value::from(scalar(array)?).counts()?.pop()
        })
    }

    pub(super) fn array(&mut self, name: &str) -> Result<Option<ArrayD<f64>>> {
        self.take(name, &[], "an array of numbers", Some)
    }

    pub(super) fn numbers(&mut self, name: &str, words: &[&str]) -> Result<Option<Vec<f64>>> {
        self.take(name, words, "a number or a flat sequence", |array| {
            (array.ndim() <= 1).then(|| array.into_iter().collect())
        })
    }

    pub(super) fn counts(&mut self, name: &str, words: &[&str]) -> Result<Option<Vec<usize>>> {
        self.take(name, words, "positive whole numbers", |array| Value::Array(array).counts())
    }

    /// What the parameter's word stands for. The first choice is the default.
    pub(super) fn choice<T: Copy>(&mut self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let Some(value) = self.0.remove(name) else { return Ok(choices[0].1) };
        choices
            .iter()
            .find(|(word, _)| value == (*word).into())
            .map(|&(_, meaning)| meaning)
            .ok_or_else(|| {
                let words: Vec<&str> = choices.iter().map(|&(word, _)| word).collect();
                Error::Invalid(format!("{name} must be one of {words:?}, got {value}"))
            })
    }

    /// One loss for each quantile level.
    pub(crate) fn losses(&mut self) -> Result<Vec<Loss>> {
        let squared = self.choice("loss", &[("quantile", false), ("squared_error", true)])?;
        let levels = self.numbers("quantile", &[])?.unwrap_or(vec![0.5]);
        levels
            .into_iter()
            .map(|level| {
                Loss::Check(level)
                    .checked()
                    .map(|check| if squared { Loss::Squared } else { check })
            })
            .collect()
    }
}
