//! The user's `X`, read one observation at a time and never copied whole.

use ndarray::{ArrayView, ArrayViewD, ArrayViewMut, Axis, Dimension, IxDyn};

use crate::error::{Result, ensure};
use crate::linalg::vector::{flat, max_abs};

/// Fourth powers of the data must stay finite.
pub(crate) const LARGEST: f64 = 1e60;

/// Takes encoded jobs, each with the number of its chunk. Returns in their order what
/// [`answer_job`](crate::answer_job) makes of them, given that chunk alone as `X` and any `y`.
pub type RunOnChunks<'a> = dyn Fn(Vec<(usize, Vec<u8>)>) -> Result<Vec<Vec<u8>>> + Sync + 'a;

/// An array that is cut along its observations, and held by another engine.
#[derive(Clone, Copy)]
pub struct Chunks<'a> {
    /// The whole shape.
    pub shape: &'a [usize],
    /// The number of observations in each chunk.
    pub lengths: &'a [usize],
    /// The only way to its values.
    pub run: &'a RunOnChunks<'a>,
}

/// An array of either precision and any memory order, with the observations on axis 0.
#[derive(Clone)]
pub enum Observations<'a> {
    /// Double precision.
    F64(ArrayViewD<'a, f64>),
    /// Single precision, widened as it is read.
    F32(ArrayViewD<'a, f32>),
    /// Never gathered. Only [`factor::partial`](crate::factor::partial) can fit it.
    Elsewhere(Chunks<'a>),
}

impl<'a, D: Dimension> From<ArrayView<'a, f64, D>> for Observations<'a> {
    fn from(x: ArrayView<'a, f64, D>) -> Self {
        Self::F64(x.into_dyn())
    }
}

impl<'a, D: Dimension> From<ArrayView<'a, f32, D>> for Observations<'a> {
    fn from(x: ArrayView<'a, f32, D>) -> Self {
        Self::F32(x.into_dyn())
    }
}

impl Observations<'_> {
    /// The whole shape, the observations included.
    pub fn shape(&self) -> &[usize] {
        match self {
            Self::F64(x) => x.shape(),
            Self::F32(x) => x.shape(),
            Self::Elsewhere(chunks) => chunks.shape,
        }
    }

    pub(crate) fn expect_local(&self) -> Result<()> {
        ensure!(
            !matches!(self, Self::Elsewhere(_)),
            "only the partial methods can take an X that is held elsewhere"
        );
        Ok(())
    }

    pub(crate) fn is_broadcast(&self) -> bool {
        let strides = match self {
            Self::F64(x) => x.strides(),
            Self::F32(x) => x.strides(),
            Self::Elsewhere(_) => &[],
        };
        strides.iter().zip(self.shape()).any(|(&stride, &length)| stride == 0 && length > 1)
    }

    /// The entries of these rows end to end, unchecked. `buffer` is used only if they must be
    /// gathered.
    pub(crate) fn peek<'b>(&'b self, rows: &[usize], buffer: &'b mut Vec<f64>) -> &'b [f64] {
        let entries: usize = self.shape()[1..].iter().product();
        if let Self::F64(x) = self
            && x.is_standard_layout()
            && rows.windows(2).all(|pair| pair[1] == pair[0] + 1)
        {
            return &flat(x)[rows[0] * entries..][..rows.len() * entries];
        }
        buffer.resize(rows.len() * entries, 0.0);
        rows.iter()
            .zip(buffer.chunks_mut(entries))
            .for_each(|(&row, target)| self.widen(row, target));
        buffer
    }

    fn widen(&self, row: usize, entries: &mut [f64]) {
        match self {
            Self::F64(x) => widen(x, row, entries),
            Self::F32(x) => widen(x, row, entries),
            Self::Elsewhere(_) => unreachable!("`expect_local` comes before any reading"),
        }
    }

    /// Writes one observation's entries in row-major order, and refuses any that is not finite.
    pub(crate) fn read(&self, row: usize, entries: &mut [f64]) -> Result<()> {
        self.widen(row, entries);
        if largest_bits(entries) <= LARGEST.to_bits() {
            return Ok(());
        }
        let observation =
            ArrayView::from_shape(&self.shape()[1..], entries).expect("one observation");
        let on_diagonal = |index: &IxDyn| index.ndim() == 2 && index[0] == index[1];
        for (index, &value) in observation.indexed_iter() {
            let hint = match value.is_infinite() && on_diagonal(&index) {
                true => {
                    "; the diagonal of a Fisher-transformed correlation matrix is infinite, and can be set to 0"
                }
                false => "",
            };
            check_value("X", &[&[row], index.slice()].concat(), value, hint)?;
        }
        Ok(())
    }
}

#[multiversion::multiversion(targets = "simd")]
fn largest_bits(entries: &[f64]) -> u64 {
    entries.iter().fold(0, |largest, value| value.abs().to_bits().max(largest))
}

#[multiversion::multiversion(targets = "simd")]
fn convert<T: Copy + Into<f64>>(values: &[T], entries: &mut [f64]) {
    entries.iter_mut().zip(values).for_each(|(entry, &value)| *entry = value.into());
}

fn widen<T: Copy + Into<f64>>(x: &ArrayViewD<T>, row: usize, entries: &mut [f64]) {
    let length = entries.len();
    if let Some(all) = x.as_slice() {
        convert(&all[row * length..][..length], entries);
    } else if x.ndim() == 2 {
        entries.iter_mut().enumerate().for_each(|(j, entry)| *entry = x[[row, j]].into());
    } else {
        let mut target =
            ArrayViewMut::from_shape(&x.shape()[1..], entries).expect("one observation");
        target.zip_mut_with(&x.index_axis(Axis(0), row), |entry, &value| *entry = value.into());
    }
}

fn check_value(name: &str, index: &[usize], value: f64, hint: &str) -> Result<()> {
    ensure!(!value.is_nan(), "{name} contains NaN at {index:?}");
    ensure!(value.is_finite(), "{name} contains infinity at {index:?}{hint}");
    ensure!(
        value.abs() <= LARGEST,
        "{name} contains {value:e} at {index:?}; rescale it to below {LARGEST:e}"
    );
    Ok(())
}

/// Refuses NaN, infinity and sizes that would overflow, naming the first such entry.
pub(crate) fn check_finite<D: Dimension>(name: &str, array: ArrayView<f64, D>) -> Result<()> {
    if max_abs(&array) <= LARGEST {
        return Ok(());
    }
    array
        .into_dyn()
        .indexed_iter()
        .try_for_each(|(index, &value)| check_value(name, index.slice(), value, ""))
}
