//! With the feature `ledger`, the time and the work of each kind of kernel on this thread.

#[cfg(feature = "ledger")]
thread_local! {
    static LEDGER: std::cell::RefCell<Ledger> = Default::default();
}

/// For each kernel and the bytes in its numbers: its seconds, and its operations or bytes read.
#[cfg(feature = "ledger")]
pub type Ledger = std::collections::BTreeMap<(&'static str, usize), (f64, usize)>;

/// What has been entered since the last call.
#[cfg(feature = "ledger")]
pub fn take_ledger() -> Ledger {
    LEDGER.take()
}

#[cfg(feature = "ledger")]
pub fn enter<T, R>(kernel: &'static str, work: usize, run: impl FnOnce() -> R) -> R {
    let (start, result) = (std::time::Instant::now(), run());
    let seconds = start.elapsed().as_secs_f64();
    LEDGER.with_borrow_mut(|ledger| {
        let entry = ledger.entry((kernel, size_of::<T>())).or_default();
        *entry = (entry.0 + seconds, entry.1 + work);
    });
    result
}

#[cfg(not(feature = "ledger"))]
#[allow(clippy::extra_unused_type_parameters)]
pub fn enter<T, R>(_kernel: &'static str, _work: usize, run: impl FnOnce() -> R) -> R {
    run()
}
