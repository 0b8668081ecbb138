//! The product of a tensor's fibres with a triangular matrix, which is most of the work of the
//! flip-flop iteration.
//!
//! A general product could not work in place or stop at the diagonal, and modes are too short to
//! repay its packing.

use ndarray::Array2;
use pulp::{Arch, Simd, WithSimd};

use crate::linalg::vector::flat;

/// A tile's rows, each of two vectors. Its twelve sums stay in registers.
const HEIGHT: usize = 6;

type Pair<S> = [<S as Simd>::f64s; 2];

/// Multiplies each middle fibre of `entries`, a row-major tensor of shape `(_, upper.nrows(), after)`,
/// by `upper`, which has zeros below its diagonal.
pub fn whiten(entries: &mut [f64], upper: &Array2<f64>, after: usize) {
    Arch::new().dispatch(Whitening { entries, upper, after });
}

/// The arguments, for `pulp` to pass on.
struct Whitening<'a> {
    entries: &'a mut [f64],
    upper: &'a Array2<f64>,
    after: usize,
}

impl WithSimd for Whitening<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { entries, upper, after } = self;
        let (size, width) = (upper.nrows(), 2 * S::F64_LANES);
        let mut panel = vec![[simd.splat_f64s(0.0); 2]; size];
        if after == 1 {
            // Fibres are rows, and each is multiplied by a few columns of `upperᵀ` at a time.
            let lower = upper.t().as_standard_layout().into_owned();
            for first in (0..size).step_by(width) {
                let columns = first..size.min(first + width);
                for (pair, row) in panel.iter_mut().zip(flat(&lower).chunks(size)) {
                    *pair = load(simd, &row[columns.clone()]);
                }
                for fibres in entries.chunks_mut(HEIGHT * size) {
                    let sums = tile(simd, fibres, size, &panel[first..]);
                    store(simd, &sums, &mut fibres[first..], size, columns.len());
                }
            }
            return;
        }
        for slab in entries.chunks_mut(size * after) {
            for first in (0..after).step_by(width) {
                let columns = first..after.min(first + width);
                for (pair, row) in panel.iter_mut().zip(slab.chunks(after)) {
                    *pair = load(simd, &row[columns.clone()]);
                }
                for i in (0..size).step_by(HEIGHT) {
                    let sums = tile(simd, &flat(upper)[i * size..], size, &panel[i..]);
                    store(simd, &sums, &mut slab[i * after + first..], after, columns.len());
                }
            }
        }
    }
}

/// The ends of the first rows of `left`, which have this `length`, times the `panel`. If there are too
/// few rows, the first stands in for the rest.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "counted loops unroll into registers")]
fn tile<S: Simd>(simd: S, left: &[f64], length: usize, panel: &[Pair<S>]) -> [Pair<S>; HEIGHT] {
    let mut rows = [left; HEIGHT];
    for i in 0..HEIGHT {
        let end = if (i + 1) * length <= left.len() { (i + 1) * length } else { length };
        rows[i] = &left[end - panel.len()..][..panel.len()];
    }
    let mut sums = [[simd.splat_f64s(0.0); 2]; HEIGHT];
    for k in 0..panel.len() {
        for i in 0..HEIGHT {
            let (factor, [first, second]) = (simd.splat_f64s(rows[i][k]), panel[k]);
            sums[i] = [
                simd.mul_add_e_f64s(factor, first, sums[i][0]),
                simd.mul_add_e_f64s(factor, second, sums[i][1]),
            ];
        }
    }
    sums
}

/// At most two vectors' worth of values, with zeros after them.
#[inline(always)]
fn load<S: Simd>(simd: S, values: &[f64]) -> Pair<S> {
    match S::as_simd_f64s(values) {
        (&[first, second], _) => [first, second],
        (&[first], rest) => [first, simd.partial_load_f64s(rest)],
        (_, rest) => [simd.partial_load_f64s(rest), simd.splat_f64s(0.0)],
    }
}

/// Writes `width` columns of a tile to as many rows as `target` has, `stride` apart.
#[inline(always)]
fn store<S: Simd>(
    simd: S,
    sums: &[Pair<S>; HEIGHT],
    target: &mut [f64],
    stride: usize,
    width: usize,
) {
    for (i, &[first, second]) in sums.iter().enumerate() {
        let Some(row) = target.get_mut(i * stride..i * stride + width) else { return };
        match S::as_mut_simd_f64s(row) {
            ([a, b], _) => (*a, *b) = (first, second),
            ([a], rest) => {
                *a = first;
                simd.partial_store_f64s(rest, second);
            }
            (_, rest) => simd.partial_store_f64s(rest, first),
        }
    }
}

#[cfg(test)]
mod tests {
    use ndarray::Array3;

    use super::*;
    use crate::linalg::vector::flat_mut;

    #[test]
    fn it_matches_plain_sums() {
        for shape in
            [(1, 1, 1), (13, 37, 1), (6, 16, 1), (2, 13, 43), (3, 6, 16), (1, 1, 9), (2, 5, 2)]
        {
            // Small whole numbers make every sum exact.
            let x = Array3::from_shape_fn(shape, |(b, i, a)| ((b * 5 + i * 7 + a * a) % 11) as f64);
            let entry =
                |(i, j): (usize, usize)| if i <= j { (1 + (i + 3 * j) % 7) as f64 } else { 0.0 };
            let (upper, mut found) = (Array2::from_shape_fn((shape.1, shape.1), entry), x.clone());
            whiten(flat_mut(&mut found), &upper, shape.2);
            let sum = |(b, i, a)| (0..shape.1).map(|j| upper[[i, j]] * x[[b, j, a]]).sum::<f64>();
            assert_eq!(found, Array3::from_shape_fn(shape, sum));
        }
    }
}
