//! Units of work that keep no state, so that a thread or another machine can run them alike.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::data::Data;
use crate::runtime::control::Control;
use crate::runtime::error::{Error, Result, ensure};

/// Every job starts with this. The encoding names no fields, so another version could read the
/// same bytes as a different job.
const VERSION: &str = env!("CARGO_PKG_VERSION");

pub trait Job: Serialize + DeserializeOwned + Send {
    /// Tells the kinds of job apart once they are bytes.
    const TAG: u8;
    type Output: Serialize + DeserializeOwned + Send;

    fn run(self, data: &Data, control: &Control) -> Result<Self::Output>;

    /// The message also says how `data` is read, which one chunk of it could not tell.
    fn encode(&self, data: &Data) -> Result<Vec<u8>> {
        postcard::to_allocvec(&(VERSION, Self::TAG, data.reading(), self)).map_err(garbled)
    }

    /// What a worker does with the bytes after the tag.
    fn answer(message: &[u8], data: &Data, control: &Control) -> Result<Vec<u8>> {
        let (reading, job): (_, Self) = decode(message)?;
        postcard::to_allocvec(&job.run(&data.read_as(reading), control)?).map_err(garbled)
    }
}

/// The tag and the rest of an encoded job, if this version encoded it.
pub fn check_version(message: &[u8]) -> Result<&[u8]> {
    let (version, job): (&str, _) = postcard::take_from_bytes(message).map_err(garbled)?;
    ensure!(
        version == VERSION,
        "this worker runs quantensor {VERSION}, but was sent a job from version {version:?}; \
         install the same version on every machine"
    );
    Ok(job)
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
    let answers = remote(jobs.iter().map(|job| job.encode(data)).collect::<Result<_>>()?)?;
    answers.iter().map(|answer| decode(answer)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::reading::Reading;

    #[derive(Serialize, serde::Deserialize)]
    struct Echo(u32);

    impl Job for Echo {
        const TAG: u8 = 200;
        type Output = u32;

        fn run(self, _: &Data, _: &Control) -> Result<u32> {
            Ok(self.0)
        }
    }

    #[test]
    fn a_job_comes_back_with_its_tag() -> Result<()> {
        let y = ndarray::array![0.0];
        let data = Data::new(y.view().insert_axis(ndarray::Axis(1)), y.view(), None, None)?;
        let message = Echo(77_777).encode(&data)?;
        let job = check_version(&message)?;
        assert_eq!((job[0], decode::<(Reading, Echo)>(&job[1..])?.1.0), (200, 77_777));
        Ok(())
    }

    #[test]
    fn a_job_from_another_version_is_refused_by_name() {
        let message = postcard::to_allocvec(&("9.8.7", Echo::TAG, Echo(1))).unwrap();
        let refusal = check_version(&message).unwrap_err().to_string();
        assert!(refusal.contains("9.8.7") && refusal.contains(VERSION), "{refusal}");
    }
}
