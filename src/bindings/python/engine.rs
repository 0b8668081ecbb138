//! Runs the core without the GIL, on the threads or the cluster that Python chose.

use std::sync::Mutex;

use pyo3::prelude::*;

use crate::{Control, Error};

/// The first exception that Python raised while Rust was running. It is raised again at the end.
#[derive(Default)]
pub struct Raised(Mutex<Option<PyErr>>);

impl Raised {
    pub fn catch<T>(&self, call: impl FnOnce(Python) -> PyResult<T>) -> crate::Result<T> {
        Python::attach(call).map_err(|error| {
            if let Ok(mut slot) = self.0.lock() {
                slot.get_or_insert(error);
            }
            Error::Cancelled
        })
    }

    fn or<T>(&self, outcome: crate::Result<T>) -> PyResult<T> {
        self.0.lock().ok().and_then(|mut slot| slot.take()).map_or_else(|| Ok(outcome?), Err)
    }
}

/// How the call is run.
#[derive(FromPyObject)]
pub struct Engine {
    jobs: usize,
    /// Takes the number of fits that are done.
    progress: Option<Py<PyAny>>,
    /// Takes encoded jobs, and returns their answers.
    remote: Option<Py<PyAny>>,
    /// Called by each of the core's threads as it starts.
    on_thread_start: Py<PyAny>,
}

impl Engine {
    /// Runs `work`, which Ctrl-C or an exception from `progress` stops.
    pub fn run<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&Control) -> crate::Result<T> + Send,
    ) -> PyResult<T> {
        self.run_catching(py, &Raised::default(), work)
    }

    /// As [`Self::run`], for work that calls back into Python through `raised`.
    pub fn run_catching<T: Send>(
        &self,
        py: Python,
        raised: &Raised,
        work: impl FnOnce(&Control) -> crate::Result<T> + Send,
    ) -> PyResult<T> {
        let report = |py: Python, done: usize| {
            self.progress.iter().try_for_each(|progress| progress.call1(py, (done,)).map(drop))
        };
        let interrupted =
            |done| raised.catch(|py| py.check_signals().and_then(|()| report(py, done))).is_err();
        let remote = |jobs| {
            raised.catch(|py| {
                self.remote.as_ref().expect("only then is it used").call1(py, (jobs,))?.extract(py)
            })
        };
        let prepare = || drop(raised.catch(|py| self.on_thread_start.call0(py)));
        let mut control =
            Control::new(self.jobs).interruptible(&interrupted).on_thread_start(&prepare);
        if self.remote.is_some() {
            control = control.with_remote(&remote);
        }
        let outcome = raised.or(py.detach(|| work(&control)))?;
        report(py, control.done())?;
        Ok(outcome)
    }
}
