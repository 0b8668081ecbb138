//! Units of work that keep no state, so that a thread or another machine can run them alike.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::data::Data;
use crate::runtime::control::Control;
use crate::runtime::error::{Error, Result};

pub trait Job: Serialize + DeserializeOwned + Send {
    /// Tells the kinds of job apart once they are bytes.
    const TAG: u8;
    type Output: Serialize + DeserializeOwned + Send;

    fn run(self, data: &Data, control: &Control) -> Result<Self::Output>;

    fn encode(&self) -> Result<Vec<u8>> {
        postcard::to_extend(self, vec![Self::TAG]).map_err(garbled)
    }

    /// What a worker does with the bytes after the tag.
    fn answer(message: &[u8], data: &Data, control: &Control) -> Result<Vec<u8>> {
        postcard::to_allocvec(&decode::<Self>(message)?.run(data, control)?).map_err(garbled)
    }
}

fn garbled(error: postcard::Error) -> Error {
    Error::Invalid(format!(
        "a job could not be passed on ({error}); do all machines run the same version?"
    ))
}

pub fn decode<T: DeserializeOwned>(message: &[u8]) -> Result<T> {
    postcard::from_bytes(message).map_err(garbled)
}

/// Runs the jobs on the control's other machines if it has any, and otherwise on its threads.
pub fn run_all<J: Job>(jobs: Vec<J>, data: &Data, control: &Control) -> Result<Vec<J::Output>> {
    let Some(remote) = control.remote() else {
        return control.map(jobs, |job| job.run(data, control));
    };
    let answers = remote(jobs.iter().map(Job::encode).collect::<Result<_>>()?)?;
    answers.iter().map(|answer| decode(answer)).collect()
}
