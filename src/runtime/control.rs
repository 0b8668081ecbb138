//! Cancellation and threads. All use of rayon is here.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, mpsc};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use rayon::prelude::*;

use crate::runtime::error::{Error, Result};

/// Short enough that Ctrl-C feels immediate. Each poll takes Python's interpreter lock.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Takes encoded jobs, and returns in their order what [`answer_job`](crate::answer_job) makes of
/// them.
pub type Remote<'a> = dyn Fn(Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>> + Sync + 'a;

/// How many threads one call may use, and how it learns that it should stop.
pub struct Control<'a> {
    jobs: usize,
    interrupted: Option<&'a (dyn Fn(usize) -> bool + Sync)>,
    remote: Option<&'a Remote<'a>>,
    thread_start: &'a (dyn Fn() + Sync),
    done: AtomicUsize,
    owner: ThreadId,
    last_poll: Mutex<Instant>,
    cancelled: AtomicBool,
}

impl Default for Control<'_> {
    fn default() -> Self {
        Self::new(1)
    }
}

impl<'a> Control<'a> {
    /// Runs folds and levels on up to `jobs` threads. Results do not depend on the number.
    pub fn new(jobs: usize) -> Self {
        Self {
            jobs: jobs.max(1),
            interrupted: None,
            remote: None,
            thread_start: &|| (),
            done: AtomicUsize::new(0),
            owner: thread::current().id(),
            last_poll: Mutex::new(Instant::now()),
            cancelled: AtomicBool::new(false),
        }
    }

    /// Polls `interrupted` with [`Self::done`] every 50 ms, always on the thread that made this
    /// control. Once it answers `true`, the call ends with [`Error::Cancelled`].
    pub fn interruptible(self, interrupted: &'a (dyn Fn(usize) -> bool + Sync)) -> Self {
        Self { interrupted: Some(interrupted), ..self }
    }

    /// Sends folds and levels to machines that hold the same data, in place of threads.
    pub fn with_remote(self, remote: &'a Remote<'a>) -> Self {
        Self { remote: Some(remote), ..self }
    }

    /// Calls `hook` once on each worker thread, before its work. Some BLAS libraries keep their
    /// limit on threads for each calling thread.
    pub fn on_thread_start(self, hook: &'a (dyn Fn() + Sync)) -> Self {
        Self { thread_start: hook, ..self }
    }

    pub(crate) fn remote(&self) -> Option<&Remote<'a>> {
        self.remote
    }

    /// The number of fits that have been made on this machine so far.
    pub fn done(&self) -> usize {
        self.done.load(Relaxed)
    }

    pub(crate) fn count_fit(&self) {
        self.done.fetch_add(1, Relaxed);
    }

    /// Fails once the call is cancelled. Cheap enough for every iteration of a solver.
    pub(crate) fn check(&self) -> Result<()> {
        if let Some(interrupted) = self.interrupted
            && thread::current().id() == self.owner
            && let Ok(mut last_poll) = self.last_poll.try_lock()
            && last_poll.elapsed() >= POLL_INTERVAL
        {
            self.cancelled.fetch_or(interrupted(self.done()), Relaxed);
            *last_poll = Instant::now();
        }
        if self.cancelled.load(Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// Applies `work` to each item, in parallel where allowed, and keeps their order.
    pub(crate) fn map<T: Send, R: Send>(
        &self,
        items: Vec<T>,
        work: impl Fn(T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        if self.jobs == 1 || items.len() <= 1 {
            return items.into_iter().map(work).collect();
        }
        self.in_pool(|| items.into_par_iter().with_max_len(1).map(&work).collect())
    }

    /// Runs both, in parallel where allowed.
    pub(crate) fn join<A: Send, B: Send>(
        &self,
        first: impl FnOnce() -> Result<A> + Send,
        second: impl FnOnce() -> Result<B> + Send,
    ) -> Result<(A, B)> {
        if self.jobs == 1 {
            return Ok((first()?, second()?));
        }
        self.in_pool(|| {
            let (first, second) = rayon::join(first, second);
            Ok((first?, second?))
        })
    }

    /// Runs `work` in a pool that every [`Self::map`] within it shares. The pool lives for this call
    /// only, so a forked child inherits no dead threads.
    pub(crate) fn in_pool<R: Send>(&self, work: impl FnOnce() -> Result<R> + Send) -> Result<R> {
        if self.jobs == 1 || rayon::current_thread_index().is_some() {
            return work();
        }
        let supervise = |pool: &rayon::ThreadPool| {
            pool.in_place_scope(|scope| {
                let (sender, receiver) = mpsc::channel();
                scope.spawn(move |_| drop(sender.send(work())));
                loop {
                    match receiver.recv_timeout(POLL_INTERVAL) {
                        Ok(results) => return results,
                        // The workers see the flag and return by themselves.
                        Err(mpsc::RecvTimeoutError::Timeout) => drop(self.check()),
                        // A worker panicked, and the scope is about to resume that panic.
                        Err(mpsc::RecvTimeoutError::Disconnected) => return Err(Error::Cancelled),
                    }
                }
            })
        };
        let run = |thread: rayon::ThreadBuilder| {
            (self.thread_start)();
            thread.run();
        };
        rayon::ThreadPoolBuilder::new()
            .num_threads(self.jobs)
            .build_scoped(run, supervise)
            .map_err(|error| Error::Invalid(format!("cannot start {} jobs: {error}", self.jobs)))?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_keep_the_order_and_pass_on_an_error() {
        let control = Control::new(2);
        assert_eq!(
            control.map((0..50).collect(), |i| Ok(2 * i)),
            Ok((0..100).step_by(2).collect())
        );
        let failing = |i| if i == 7 { Err(Error::Invalid("seven".into())) } else { Ok(i) };
        assert_eq!(control.map((0..50).collect(), failing), Err(Error::Invalid("seven".into())));
    }

    #[test]
    fn the_hook_runs_on_each_thread_before_its_work() {
        let started = Mutex::new(Vec::new());
        let hook = || started.lock().unwrap().push(thread::current().id());
        let has_started = |()| Ok(started.lock().unwrap().contains(&thread::current().id()));
        let control = Control::new(2).on_thread_start(&hook);
        assert_eq!(control.map(vec![(); 9], has_started), Ok(vec![true; 9]));
    }

    #[test]
    fn an_interrupt_reaches_work_on_other_threads() {
        let (control, start) = (Control::new(2).interruptible(&|_| true), Instant::now());
        let wait = |()| {
            while start.elapsed() < Duration::from_secs(30) {
                control.check()?;
                thread::sleep(Duration::from_millis(1));
            }
            Ok(())
        };
        assert_eq!(control.map(vec![(); 2], wait), Err(Error::Cancelled));
    }
}
