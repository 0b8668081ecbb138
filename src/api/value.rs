//! Values that any language can hold.

use ndarray::{Array, Array1, ArrayD, Dimension, arr0};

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
    /// The same, with names that were read at run time.
    Object(Vec<(String, Value)>),
}

/// Values by name, in order.
pub type Record = Vec<(&'static str, Value)>;

impl Value {
    /// A list, which is a shape if it holds only whole numbers.
    pub(crate) fn sequence(values: Vec<Self>) -> Self {
        let count = |value: &Self| if let &Self::Count(count) = value { Some(count) } else { None };
        let counts = values.iter().map(count).collect::<Option<Vec<_>>>();
        counts.filter(|counts| !counts.is_empty()).map_or(Self::List(values), Self::Counts)
    }

    /// Whether this holds values by name.
    pub fn is_object(&self) -> bool {
        matches!(self, Self::Record(_) | Self::Object(_))
    }

    /// The values that this holds by name, if any.
    pub fn fields(&self) -> impl Iterator<Item = (&str, &Self)> {
        let record = if let Self::Record(fields) = self { fields.as_slice() } else { &[] };
        let object = if let Self::Object(fields) = self { fields.as_slice() } else { &[] };
        let record = record.iter().map(|(name, value)| (*name, value));
        record.chain(object.iter().map(|(name, value)| (name.as_str(), value)))
    }

    /// The same, given up.
    pub fn into_fields(self) -> Vec<(String, Self)> {
        match self {
            Self::Record(fields) => {
                fields.into_iter().map(|(name, value)| (name.into(), value)).collect()
            }
            Self::Object(fields) => fields,
            _ => Vec::new(),
        }
    }

    /// The value of this name, or [`Self::Nothing`].
    pub fn field(&self, name: &str) -> &Self {
        self.fields().find(|&(own, _)| own == name).map_or(&Self::Nothing, |(_, value)| value)
    }

    /// Whether there is a value of this name, other than nothing.
    pub fn has(&self, name: &str) -> bool {
        !matches!(self.field(name), Self::Nothing)
    }

    /// The items, if this is a list.
    pub fn items(&self) -> Option<&[Self]> {
        if let Self::List(values) = self { Some(values) } else { None }
    }

    /// The text, if this is text.
    pub fn word(&self) -> Option<&str> {
        if let Self::Word(word) = self { Some(word) } else { None }
    }

    /// A copy as an array, if this is a number, a flag, an array or a list of numbers.
    pub fn numbers(&self) -> Option<ArrayD<f64>> {
        let scalar = |value: &Self| match *value {
            Self::Number(number) => Some(number),
            Self::Flag(flag) => Some(flag.into()),
            Self::Count(count) => Some(count as f64),
            _ => None,
        };
        let vector: Array1<f64> = match self {
            Self::Array(array) => return Some(array.clone()),
            Self::Counts(counts) => counts.iter().map(|&count| count as f64).collect(),
            Self::List(values) => values.iter().map(scalar).collect::<Option<_>>()?,
            _ => return scalar(self).map(|number| arr0(number).into_dyn()),
        };
        Some(vector.into_dyn())
    }

    /// The numbers, if they are one or a flat sequence, all whole and not negative.
    pub fn counts(&self) -> Option<Vec<usize>> {
        let whole =
            |number: f64| (number >= 0.0 && number.fract() == 0.0).then_some(number as usize);
        self.numbers().filter(|array| array.ndim() <= 1)?.into_iter().map(whole).collect()
    }
}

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
