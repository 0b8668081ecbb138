//! A routine's arguments. As with an estimator's parameters, reading one removes it.

use std::sync::Mutex;

use ndarray::{Array, Array1, Array2, Dimension};

use crate::api::{Parameters, SavedModel, Value};
use crate::data::Data;
use crate::data::observations::Observations;
use crate::runtime::error::{Error, Result, ensure};
use crate::runtime::warning::Warning;

pub struct Arguments<'a> {
    x: Option<Observations<'a>>,
    pub given: Parameters,
    warnings: Mutex<Vec<String>>,
}

/// The training data, with a value for each of the user's rows.
pub struct Rows<'a> {
    pub x: Observations<'a>,
    pub y: Array1<f64>,
    pub sample_weight: Array1<f64>,
    pub covariates: Option<Array2<f64>>,
    /// Rows that share a code belong together.
    pub groups: Option<Vec<usize>>,
}

impl<'a> Rows<'a> {
    pub fn data(&self) -> Result<Data<'a>> {
        self.weighted(&self.sample_weight)
    }

    pub fn weighted(&self, weights: &Array1<f64>) -> Result<Data<'a>> {
        let covariates = self.covariates.as_ref().map(|array| array.view());
        Data::new(self.x.clone(), self.y.view(), Some(weights.view()), covariates)
    }
}

fn missing(name: &str) -> Error {
    Error::Invalid(format!("{name} is missing"))
}

impl<'a> Arguments<'a> {
    pub fn new(x: Option<Observations<'a>>, given: Value) -> Self {
        Self { x, given: given.into(), warnings: Mutex::default() }
    }

    /// Refuses any argument that has not been read. Routines call it before their work begins.
    pub fn finish(&self) -> Result<()> {
        let unknown = self.given.0.iter().find(|&(_, value)| *value != Value::Nothing);
        unknown.map_or(Ok(()), |(name, _)| {
            Err(Error::Invalid(format!("there is no argument called {name:?}")))
        })
    }

    pub fn warn(&self, warning: &Warning) {
        let (mut all, message) =
            (self.warnings.lock().expect("no holder panics"), warning.to_string());
        if !all.contains(&message) {
            all.push(message);
        }
    }

    pub fn into_warnings(self) -> Vec<String> {
        self.warnings.into_inner().expect("no holder panics")
    }

    /// The number of threads: one by default, and as in joblib −1 is every core.
    pub fn jobs(&mut self) -> Result<usize> {
        let jobs = self.given.number("n_jobs", &[])?.unwrap_or(1.0);
        ensure!(
            jobs != 0.0 && jobs.fract() == 0.0,
            "n_jobs must be a whole number other than 0, got {jobs}"
        );
        let cores = || std::thread::available_parallelism().map_or(1, usize::from) as f64;
        Ok(if jobs > 0.0 { jobs } else { cores() + 1.0 + jobs } as usize)
    }

    pub fn value(&mut self, name: &str) -> Value {
        self.given.0.remove(name).unwrap_or(Value::Nothing)
    }

    pub fn word(&mut self, name: &str) -> Result<String> {
        let word = self.value(name).word().map(String::from);
        word.ok_or_else(|| Error::Invalid(format!("{name} must be one string")))
    }

    pub fn optional<D: Dimension>(&mut self, name: &str) -> Result<Option<Array<f64, D>>> {
        let read = |array: ndarray::ArrayD<f64>| {
            let refusal = format!("{name} has the wrong number of axes: {:?}", array.shape());
            // R cannot tell a vector of one number from the number.
            let is_lone = array.ndim() == 0 && D::NDIM == Some(1);
            let array = if is_lone { array.insert_axis(ndarray::Axis(0)) } else { array };
            array.into_dimensionality().map_err(|_| Error::Invalid(refusal))
        };
        self.given.array(name)?.map(read).transpose()
    }

    pub fn array<D: Dimension>(&mut self, name: &str) -> Result<Array<f64, D>> {
        self.optional(name)?.ok_or_else(|| missing(name))
    }

    pub fn x(&self) -> Result<Observations<'a>> {
        self.x.clone().ok_or_else(|| missing("X"))
    }

    pub fn model(&mut self) -> Result<SavedModel> {
        SavedModel::from_document(self.value("model"))
    }

    pub fn rows(&mut self) -> Result<Rows<'a>> {
        let (y, groups): (Array1<f64>, _) = (self.array("y")?, self.given.counts("groups", &[])?);
        let labelled = groups.as_ref().map_or(y.len(), Vec::len);
        ensure!(labelled == y.len(), "groups has {labelled} values but y has {}", y.len());
        Ok(Rows {
            x: self.x()?,
            sample_weight: self.optional("sample_weight")?.unwrap_or_else(|| Array1::ones(y.len())),
            covariates: self.optional("covariates")?,
            y,
            groups,
        })
    }
}
