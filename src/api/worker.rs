//! The far end of [`Control::with_remote`].

use crate::convex::{FoldJob, RunJob};
use crate::data::Data;
use crate::data::job::{Job, check_version};
use crate::data::tally::TallyJob;
use crate::factor::{PassJob, RefitJob};
use crate::runtime::control::Control;
use crate::runtime::error::{Error, Result};
use crate::smooth::SmoothJob;

/// Runs one encoded job on this machine's copy of the data, and encodes its result.
pub fn answer_job(message: &[u8], data: &Data, control: &Control) -> Result<Vec<u8>> {
    match check_version(message)?.split_first() {
        Some((&RunJob::TAG, job)) => RunJob::answer(job, data, control),
        Some((&FoldJob::TAG, job)) => FoldJob::answer(job, data, control),
        Some((&RefitJob::TAG, job)) => RefitJob::answer(job, data, control),
        Some((&PassJob::TAG, job)) => PassJob::answer(job, data, control),
        Some((&TallyJob::TAG, job)) => TallyJob::answer(job, data, control),
        Some((&SmoothJob::TAG, job)) => SmoothJob::answer(job, data, control),
        _ => Err(Error::Invalid("this is not a job".into())),
    }
}
