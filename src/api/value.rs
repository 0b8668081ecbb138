//! Values that any language can hold.

use ndarray::{Array, ArrayD, Dimension};

/// A parameter, or an attribute of a fitted model.
#[derive(Debug, Clone, PartialEq)]
pub enum Value {
    /// No value.
    Nothing,
    /// A real number. As a parameter, zero or one also serves as a flag.
    Number(f64),
    /// A fact that holds or does not.
    Flag(bool),
    /// A whole number.
    Count(usize),
    /// Text.
    Word(String),
    /// An array of any order, in row-major order.
    Array(ArrayD<f64>),
    /// A shape.
    Counts(Vec<usize>),
    /// Values of different shapes.
    List(Vec<Value>),
    /// Values by name.
    Record(Record),
}

/// Values by name, in order.
pub type Record = Vec<(&'static str, Value)>;

impl From<f64> for Value {
    fn from(number: f64) -> Self {
        Self::Number(number)
    }
}

impl From<usize> for Value {
    fn from(count: usize) -> Self {
        Self::Count(count)
    }
}

impl From<&str> for Value {
    fn from(word: &str) -> Self {
        Self::Word(word.into())
    }
}

impl<D: Dimension> From<Array<f64, D>> for Value {
    fn from(array: Array<f64, D>) -> Self {
        Self::Array(crate::linalg::row_major(array).into_dyn())
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Nothing, Into::into)
    }
}

impl std::fmt::Display for Value {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Number(number) => write!(formatter, "{number}"),
            Self::Word(word) => write!(formatter, "{word:?}"),
            Self::Array(array) => write!(formatter, "{array}"),
            other => write!(formatter, "{other:?}"),
        }
    }
}
