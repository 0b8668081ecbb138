//! The user's `X`, read a few observations at a time and never copied whole.

use ndarray::{Array, ArrayView, ArrayView2, ArrayViewD, ArrayViewMut2, Dimension};

use super::reading::Reading;
use crate::linalg::sparse::Sparse;
use crate::linalg::vector::{flat, max_abs, measured_map};
use crate::runtime::error::{Result, ensure};

/// Fourth powers of the data must stay finite.
pub(crate) const LARGEST: f64 = 1e60;
/// Entries that are held at a time, few enough to stay in cache.
pub(crate) const CHUNK: usize = 1 << 15;
/// Values in a cache line, in single precision.
const TILE: usize = 16;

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
    /// A table that stores only its non-zeros.
    Sparse(&'a Sparse),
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

impl<'a> From<&'a Sparse> for Observations<'a> {
    fn from(x: &'a Sparse) -> Self {
        Self::Sparse(x)
    }
}

impl Observations<'_> {
    /// The whole shape, the observations included.
    pub fn shape(&self) -> &[usize] {
        match self {
            Self::F64(x) => x.shape(),
            Self::F32(x) => x.shape(),
            Self::Sparse(x) => x.shape(),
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

    /// The side of the observations, if they are square matrices with entries off the diagonal.
    pub(crate) fn square_size(&self) -> Option<usize> {
        let &[_, size, width] = self.shape() else { return None };
        (size == width && size > 1).then_some(size)
    }

    /// The observations as rows, if they are doubles in column-major order, as from R or pandas.
    /// The entries of each row are then in column-major order too.
    pub(crate) fn column_major(&self) -> Option<ArrayView2<'_, f64>> {
        let Self::F64(x) = self else { return None };
        let shape = (x.shape()[0], x.shape()[1..].iter().product());
        let flat = x.view().into_shape_with_order((shape, ndarray::Order::ColumnMajor));
        flat.ok().filter(|_| !x.is_standard_layout())
    }

    fn strides(&self) -> &[isize] {
        match self {
            Self::F64(x) => x.strides(),
            Self::F32(x) => x.strides(),
            Self::Sparse(_) | Self::Elsewhere(_) => &[],
        }
    }

    pub(crate) fn is_broadcast(&self) -> bool {
        self.strides().iter().zip(self.shape()).any(|(&stride, &length)| stride == 0 && length > 1)
    }

    /// How many observations to take at a time: few enough to stay in cache, but in column-major
    /// order enough to use whole cache lines.
    pub(crate) fn chunk_length(&self) -> usize {
        let interleaved = self.strides().first().is_some_and(|stride| stride.abs() == 1);
        let entries = self.shape()[1..].iter().product::<usize>().max(1);
        CHUNK.div_ceil(entries).max(if interleaved { TILE.min(64 * CHUNK / entries) } else { 1 })
    }

    /// The entries of these rows end to end, unchecked. `buffer` is used only if they must be
    /// gathered or mended.
    pub(crate) fn peek<'b>(
        &'b self,
        rows: &[usize],
        reading: Reading,
        buffer: &'b mut Vec<f64>,
    ) -> &'b [f64] {
        let entries: usize = self.shape()[1..].iter().product();
        if let Self::F64(x) = self
            && x.is_standard_layout()
            && reading == Reading::AS_STORED
            && rows.iter().zip(rows[0]..).all(|(&row, expected)| row == expected)
        {
            return &flat(x)[rows[0] * entries..][..rows.len() * entries];
        }
        buffer.resize(rows.len() * entries, 0.0);
        match self {
            Self::F64(x) => gather(x, rows, buffer),
            Self::F32(x) => gather(x, rows, buffer),
            Self::Sparse(x) => x.write_rows(rows, buffer),
            Self::Elsewhere(_) => unreachable!("`expect_local` comes before any reading"),
        }
        if let Some(size) = self.square_size().filter(|_| reading != Reading::AS_STORED) {
            for matrix in buffer.chunks_mut(entries) {
                reading.apply(ArrayViewMut2::from_shape((size, size), matrix).expect("square"));
            }
        }
        buffer
    }

    /// Gives `work` these rows as flat matrices, a chunk at a time and with its first position.
    /// Refuses any entry that is not finite.
    pub(crate) fn for_each_chunk(
        &self,
        rows: &[usize],
        reading: Reading,
        mut work: impl FnMut(usize, ArrayView2<f64>) -> Result<()>,
    ) -> Result<()> {
        let (mut buffer, length) = (Vec::new(), self.chunk_length());
        for (start, rows) in (0..).step_by(length).zip(rows.chunks(length)) {
            let entries = self.peek(rows, reading, &mut buffer);
            let chunk = ArrayView2::from_shape((rows.len(), entries.len() / rows.len()), entries)
                .expect("whole observations");
            if max_abs(&chunk).to_bits() > LARGEST.to_bits() {
                rows.iter()
                    .zip(chunk.rows())
                    .try_for_each(|(&row, x)| self.check(row, flat(&x)))?;
            }
            work(start, chunk)?;
        }
        Ok(())
    }

    fn check(&self, row: usize, entries: &[f64]) -> Result<()> {
        let observation =
            ArrayView::from_shape(&self.shape()[1..], entries).expect("one observation");
        observation.indexed_iter().try_for_each(|(index, &value)| {
            check_value("X", &[&[row], index.slice()].concat(), value)
        })
    }
}

/// Writes the entries of these rows end to end, each in row-major order.
#[multiversion::multiversion(targets("x86_64+avx512f", "x86_64+avx2+fma"))]
fn gather<T: Copy + Into<f64>>(x: &ArrayViewD<T>, rows: &[usize], target: &mut [f64]) {
    let length = target.len() / rows.len();
    if let Some(all) = x.as_slice() {
        for (&row, entries) in rows.iter().zip(target.chunks_mut(length)) {
            entries.iter_mut().zip(&all[row * length..]).for_each(|(to, &from)| *to = from.into());
        }
        return;
    }
    let mut offsets = vec![0];
    for (&size, &stride) in x.shape().iter().zip(x.strides()).skip(1) {
        let mut inner = Vec::with_capacity(offsets.len() * size);
        offsets
            .iter()
            .for_each(|offset| inner.extend((0..size as isize).map(|k| offset + k * stride)));
        offsets = inner;
    }
    assert!(rows.iter().all(|&row| row < x.shape()[0]));
    let (origin, step) = (x.as_ptr(), x.strides()[0]);
    // Tile by tile, so that neither side leaves the cache whichever way `x` is laid out.
    for (rows, target) in rows.chunks(TILE).zip(target.chunks_mut(TILE * length)) {
        for (start, offsets) in (0..).step_by(TILE).zip(offsets.chunks(TILE)) {
            for (entries, &row) in target.chunks_exact_mut(length).zip(rows) {
                let first = row as isize * step;
                for (entry, offset) in entries[start..].iter_mut().zip(offsets) {
                    // SAFETY: the row was checked, and each offset is that of an index in the shape.
                    *entry = unsafe { *origin.offset(first + offset) }.into();
                }
            }
        }
    }
}

fn check_value(name: &str, index: &[usize], value: f64) -> Result<()> {
    ensure!(!value.is_nan(), "{name} contains NaN at {index:?}");
    ensure!(value.is_finite(), "{name} contains infinity at {index:?}");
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
        .try_for_each(|(index, &value)| check_value(name, index.slice(), value))
}

/// The same for these rows of a sparse matrix.
pub(crate) fn check_sparse(
    name: &str,
    matrix: &Sparse,
    rows: impl IntoIterator<Item = usize>,
) -> Result<()> {
    let check_row = |i| matrix.row(i).try_for_each(|(j, value)| check_value(name, &[i, j], value));
    rows.into_iter().try_for_each(check_row)
}

/// Refuses a starting coefficient of another shape, or one that is not finite.
pub(crate) fn check_start(coef: ArrayViewD<f64>, shape: &[usize]) -> Result<()> {
    ensure!(coef.shape() == shape, "start must have shape {shape:?}, got {:?}", coef.shape());
    check_finite("start", coef)
}

/// Checks each entry and maps it, in one pass.
pub(crate) fn checked_map<D: Dimension>(
    name: &str,
    array: ArrayView<f64, D>,
    map: impl Fn(f64) -> f64,
) -> Result<Array<f64, D>> {
    let (mapped, largest) = measured_map(&array, map);
    if largest <= LARGEST { Ok(mapped) } else { check_finite(name, array).map(|()| mapped) }
}
