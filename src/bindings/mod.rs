//! The interfaces for other languages. They convert values, and hold no numerics.

#[cfg(feature = "capi")]
mod c;
#[cfg(feature = "python")]
mod python;
