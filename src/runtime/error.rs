//! The one error type. Running out of iterations is not an error: it is a status on the result.

/// Why a call gave no result.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    /// The data or a setting is not acceptable. The message names which, and why.
    #[error("{0}")]
    Invalid(String),
    /// The call needs more memory than can be had.
    #[error("{what} needs {:.1} GiB, more than is available; {advice}", bytes / 2f64.powi(30))]
    Memory {
        /// The array that does not fit.
        what: &'static str,
        /// Its size.
        bytes: f64,
        /// What the user can do about it.
        advice: &'static str,
    },
    /// LAPACK is missing, or one of its routines failed.
    #[error("linear algebra failed: {0}")]
    Numerical(String),
    /// The call was stopped through its [`Control`](crate::Control).
    #[error("the call was cancelled")]
    Cancelled,
}

/// The result of any fallible call in this crate.
pub type Result<T> = std::result::Result<T, Error>;

/// Returns [`Error::Invalid`] with a formatted message unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::runtime::error::Error::Invalid(format!($($message)+)));
        }
    };
}
pub(crate) use ensure;

pub(crate) fn check_fraction(name: &str, value: f64) -> Result<()> {
    ensure!(value > 0.0 && value < 1.0, "{name} must lie strictly between 0 and 1, got {value}");
    Ok(())
}

pub(crate) fn check_strength(name: &str, value: f64) -> Result<()> {
    ensure!(value >= 0.0 && value.is_finite(), "{name} must be finite and at least 0, got {value}");
    Ok(())
}

/// Asks the allocator for `entries` doubles and hands them back, since a later failure would abort.
pub(crate) fn reserve(entries: f64, what: &'static str, advice: &'static str) -> Result<()> {
    let mut probe = Vec::<f64>::new();
    let outcome = probe.try_reserve_exact(entries as usize);
    std::hint::black_box(&probe);
    outcome.map_err(|_| Error::Memory { what, bytes: 8.0 * entries, advice })
}
