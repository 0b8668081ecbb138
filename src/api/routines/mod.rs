//! Whole tasks by name, from plain values to plain values, for C and R.
//!
//! `docs/c.md` lists each routine's arguments and results.

mod arguments;
mod fitting;
mod hypotheses;
mod intervals;

use self::arguments::Arguments;
use super::{SavedModel, Value};
use crate::data::observations::Observations;
use crate::runtime::control::Control;
use crate::runtime::error::{Error, Result};

/// What a routine gives.
pub struct Answer {
    /// Its result.
    pub value: Value,
    /// Empty if all is well. No message is repeated.
    pub warnings: Vec<String>,
}

/// Runs the routine of this name. `x` is apart from the other arguments, so that it is not copied.
/// `interrupted` is polled as by [`Control::interruptible`].
pub fn call(
    routine: &str,
    x: Option<Observations>,
    given: Value,
    interrupted: &(dyn Fn(usize) -> bool + Sync),
) -> Result<Answer> {
    let mut arguments = Arguments::new(x, given);
    let control = Control::new(arguments.jobs()?).interruptible(interrupted);
    let run = match routine {
        "fit" => fitting::fit,
        "path" => fitting::path,
        "predict" => fitting::predict,
        "score" => fitting::score,
        "save" => save,
        "load" => load,
        "conformal" => intervals::conformal,
        "conformal_bounds" => intervals::conformal_bounds,
        "bootstrap" => intervals::bootstrap,
        "spread" => intervals::spread,
        "coefficient_table" => hypotheses::coefficient_table,
        "covariance" => hypotheses::covariance,
        "compare_levels" => hypotheses::compare_levels,
        "term_tests" => hypotheses::term_tests,
        "association_test" => hypotheses::association_test,
        _ => return Err(Error::Invalid(format!("there is no routine called {routine:?}"))),
    };
    let value = run(&mut arguments, &control)?;
    Ok(Answer { value, warnings: arguments.into_warnings() })
}

fn save(arguments: &mut Arguments, _: &Control) -> Result<Value> {
    let (model, path) = (arguments.model()?, arguments.word("path")?);
    arguments.finish()?;
    model.save(path).map(|()| Value::Nothing).map_err(|error| Error::Invalid(error.to_string()))
}

fn load(arguments: &mut Arguments, _: &Control) -> Result<Value> {
    let path = arguments.word("path")?;
    arguments.finish()?;
    let model = SavedModel::load(path).map_err(|error| Error::Invalid(error.to_string()))?;
    Ok(model.into_document())
}
