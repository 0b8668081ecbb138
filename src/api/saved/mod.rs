//! A fitted model as one document, which every language reads and writes.
//!
//! `docs/model-file.md` defines it. Readers pass over fields that they do not know, so fields may be
//! added freely. Any change to what a document predicts needs a new [`VERSION`].

mod file;
mod json;
mod parts;

use std::io::{self, ErrorKind};
use std::path::Path;

use ndarray::{Array2, ArrayView2};
use serde::Deserialize;

use self::parts::required;
use super::{Fitted, Parameters, Value};
use crate::data::observations::Observations;
use crate::model::any::AnyModel;
use crate::model::{Model, predict_symmetric};
use crate::objective::loss::Loss;
use crate::runtime::error::{Error, Result, ensure};

const FORMAT: &str = "quantensor model";
const VERSION: usize = 1;
/// Attributes that only this version of the crate can read, and that files therefore leave out.
const PRIVATE: [&str; 1] = ["recipes_"];

/// A fitted model at all its levels, with its attributes and the names of its inputs.
///
/// Nothing that it does needs BLAS or LAPACK.
#[derive(Debug, Clone)]
pub struct SavedModel {
    document: Value,
    losses: Vec<Loss>,
    /// One for each level.
    models: Vec<AnyModel>,
}

impl SavedModel {
    /// The `fits` that the estimator of this name gave, with the `parameters` that it was made from.
    pub fn new(estimator: &str, parameters: &Parameters, fits: Vec<Fitted>) -> Result<Self> {
        let shape = match fits.first().map(|fit| &fit.model) {
            Some(AnyModel::Linear(model)) => {
                model.centre.as_ref().map_or(model.coef.shape(), |centre| centre.shape()).to_vec()
            }
            Some(AnyModel::Smooth(model)) => vec![model.columns],
            None => Vec::new(),
        };
        let fits_the_mean = parameters.is("loss", "squared_error") || estimator == super::ENVELOPE;
        // C and R give every number as a double, and Python needs its counts whole.
        let tidy = |(name, value): (&String, &Value)| match (value, value.counts()) {
            (Value::Number(_), Some(counts)) if counts[0] <= u32::MAX as usize => {
                (name.clone(), counts[0].into())
            }
            _ => (name.clone(), value.clone()),
        };
        let given = Value::Object(parameters.0.iter().map(tidy).collect());
        let levels = match given.field("quantile") {
            Value::Nothing => 0.5.into(),
            Value::Array(levels) if levels.ndim() > 0 => {
                Value::List(levels.iter().map(|&level| level.into()).collect())
            }
            levels => levels.clone(),
        };
        Self::from_document(Value::Record(vec![
            ("estimator", estimator.into()),
            ("parameters", given),
            ("loss", if fits_the_mean { "squared_error" } else { "quantile" }.into()),
            ("quantile", levels),
            ("shape", Value::Counts(shape)),
            (
                "fits",
                Value::List(fits.into_iter().map(|fit| Value::Record(fit.attributes)).collect()),
            ),
        ]))
    }

    /// Checks a document. It needs no `format` or `version`.
    pub fn from_document(document: Value) -> Result<Self> {
        required(&document, "estimator", "a name", Value::word)?;
        required(&document, "parameters", "an object", |given| given.is_object().then_some(()))?;
        required(&document, "quantile", "one or more levels", Value::numbers)?;
        let objective =
            ["loss", "quantile"].map(|name| (name.into(), document.field(name).clone()));
        let losses = Parameters(objective.into()).losses()?;
        let shape =
            required(&document, "shape", "the lengths of an observation's axes", |shape| {
                shape.counts().filter(|shape| !shape.is_empty() && !shape.contains(&0))
            })?;
        let fits = required(&document, "fits", "a list with one object for each level", |fits| {
            fits.items().filter(|fits| fits.len() == losses.len() && !fits.is_empty())
        })?;
        let models: Vec<_> =
            fits.iter().map(|fit| parts::model(fit, &shape)).collect::<Result<_>>()?;
        let outline = |fit: &Value| {
            let kind = ["variables_", "centre_"].map(|name| fit.has(name));
            (kind, fit.field("covariate_coef_").numbers().map_or(0, |coef| coef.len()))
        };
        let first = outline(&fits[0]);
        ensure!(fits.iter().all(|fit| outline(fit) == first), "the levels are not of one model");
        parts::check_labels(&document, &shape, first.1)?;
        Ok(Self { document, losses, models })
    }

    /// Reads the text of a model file.
    pub fn from_json(text: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            format: Option<String>,
            version: Option<usize>,
        }
        let damaged =
            |why: String| Error::Invalid(format!("this is not a sound model file: {why}"));
        // The version comes first, since the rest of a newer file may not be readable.
        let header: Header =
            serde_json::from_slice(text).map_err(|why| damaged(why.to_string()))?;
        let (Some(FORMAT), Some(version @ 1..)) = (header.format.as_deref(), header.version) else {
            return Err(damaged(format!("it must give the format {FORMAT:?}, and a version")));
        };
        ensure!(
            version <= VERSION,
            "this model file has version {version}, and this quantensor reads up to {VERSION}; upgrade quantensor"
        );
        let document = json::read(text).map_err(|why| damaged(why.to_string()))?;
        Self::from_document(document).map_err(|why| damaged(why.to_string()))
    }

    /// The text of a model file.
    pub fn to_json(&self) -> Result<Vec<u8>> {
        let header = Value::Record(vec![("format", FORMAT.into()), ("version", VERSION.into())]);
        let public = |fit: &Value| copy(fit.fields().filter(|(name, _)| !PRIVATE.contains(name)));
        let fits = Value::List(self.fits().iter().map(public).collect());
        let rest = self.document.fields().filter(|&(name, _)| name != "fits" && !header.has(name));
        let document = copy(header.fields().chain(rest).chain([("fits", &fits)]));
        json::write(&document).map_err(|why| Error::Invalid(why.to_string()))
    }

    /// Reads a model file. One that is damaged, too large or too new is [`ErrorKind::InvalidData`].
    pub fn load(path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref();
        let model = file::read(path).and_then(|text| Self::from_json(&text).map_err(invalid));
        model.map_err(|error| naming(path, &error))
    }

    /// Writes a model file. If that fails, any file that was there is left whole.
    pub fn save(&self, path: impl AsRef<Path>) -> io::Result<()> {
        let path = path.as_ref();
        let text = self.to_json().map_err(invalid)?;
        file::replace(path, &text).map_err(|error| naming(path, &error))
    }

    /// All that the model holds.
    pub fn document(&self) -> &Value {
        &self.document
    }

    /// The same, given up.
    pub fn into_document(self) -> Value {
        self.document
    }

    /// The loss at each level.
    pub fn losses(&self) -> &[Loss] {
        &self.losses
    }

    /// The model at each level.
    pub fn models(&self) -> &[AnyModel] {
        &self.models
    }

    /// The attributes at each level, by their names in Python.
    pub fn fits(&self) -> &[Value] {
        self.document.field("fits").items().unwrap_or_default()
    }

    /// The names of the columns that `"X"` or `"covariates"` must have, if the model knows them. A
    /// category has a 0/1 column for each of its values but the baseline, named as `region[north]`.
    pub fn column_names(&self, part: &str) -> Option<Vec<String>> {
        parts::column_names(&self.document, part).ok().flatten()
    }

    /// One column for each level, as from [`predict_levels`](crate::predict_levels).
    pub fn predict<'a>(
        &self,
        x: impl Into<Observations<'a>>,
        covariates: Option<ArrayView2<f64>>,
    ) -> Result<Array2<f64>> {
        let levels = Vec::from_iter(self.losses.iter().copied().map(Loss::level));
        if *self.fits()[0].field("symmetric_") == Value::Flag(true)
            && !self.fits()[0].has("variables_")
        {
            return predict_symmetric(&self.linear_models(), &levels, x.into(), covariates);
        }
        AnyModel::predict_levels(&self.models, &levels, x, covariates)
    }

    /// None if the model is smooth.
    pub(super) fn linear_models(&self) -> Vec<Model> {
        let linear = |model: &AnyModel| match model {
            AnyModel::Linear(model) => Some(model.clone()),
            AnyModel::Smooth(_) => None,
        };
        self.models.iter().filter_map(linear).collect()
    }
}

fn copy<'a>(fields: impl Iterator<Item = (&'a str, &'a Value)>) -> Value {
    Value::Object(fields.map(|(name, value)| (name.into(), value.clone())).collect())
}

fn invalid(error: Error) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, error)
}

fn naming(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
