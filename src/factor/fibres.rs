//! The Gram matrix of a tensor's fibres, which is most of the work of a partial fit.
//!
//! A general product would pack the fibres twice and could not stop at the diagonal. Here they are
//! packed once, as rows of the unfolding, and each small tile of inner products stays in registers.

use ndarray::Array2;
use pulp::{Arch, Simd, WithSimd};

use crate::linalg::vector::flat_mut;

/// A tile's rows.
const HEIGHT: usize = 4;
/// Rows that stay in the first cache while the others pass by.
const BAND: usize = 2 * HEIGHT;
/// The most fibres that are packed at a time. More spread the cost of ending a tile, until a band
/// leaves that cache. Set on `benches/speed/factor.py`.
const DEPTH: usize = 288;
/// Values in a cache line.
const LINE: usize = 8;

/// Adds `A Aᵀ` to the upper triangle of `total`, and leaves the rest undefined. `A` unfolds
/// `entries`, a row-major tensor of shape `(_, total.nrows(), after)`, along its middle mode.
pub fn add_fibre_gram(
    total: &mut Array2<f64>,
    entries: &[f64],
    after: usize,
    buffer: &mut Vec<f64>,
) {
    Arch::new().dispatch(FibreGram { total, entries, after, buffer });
}

/// The arguments, for `pulp` to pass on. Its vectors stay in registers, where the compiler would
/// leave arrays of lanes in memory and halve the speed.
struct FibreGram<'a> {
    total: &'a mut Array2<f64>,
    entries: &'a [f64],
    after: usize,
    buffer: &'a mut Vec<f64>,
}

impl WithSimd for FibreGram<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { total, entries, after, buffer } = self;
        let (size, fibres) = (total.nrows(), entries.len() / total.nrows());
        let depth = fibres.div_ceil(fibres.div_ceil(DEPTH));
        // An odd number of lines keeps the rows from competing for the same places in the cache.
        let stride = (depth.div_ceil(LINE) | 1) * LINE;
        buffer.resize((size + HEIGHT) * stride + LINE, 0.0);
        let aligned = buffer.as_ptr().align_offset(LINE * size_of::<f64>()).min(LINE);
        let (packed, total) = (&mut buffer[aligned..], flat_mut(total));
        for first in (0..fibres).step_by(depth) {
            let count = depth.min(fibres - first);
            pack(packed, stride, entries, (size, after), first, count);
            let length = count.next_multiple_of(S::F64_LANES);
            packed.chunks_mut(stride).take(size).for_each(|row| row[count..length].fill(0.0));
            // With three columns, a tile's sums and one side's values fill sixteen registers.
            match S::REGISTER_COUNT {
                ..=16 => add_tiles::<S, 3>(simd, total, size, packed, stride, length),
                _ => add_tiles::<S, HEIGHT>(simd, total, size, packed, stride, length),
            }
        }
    }
}

/// Writes `count` fibres from number `first` on as the columns of `packed`.
#[inline(always)]
fn pack(
    packed: &mut [f64],
    stride: usize,
    entries: &[f64],
    (size, after): (usize, usize),
    first: usize,
    count: usize,
) {
    let mut done = 0;
    while done < count {
        let (slab, offset) = ((first + done) / after, (first + done) % after);
        let (source, rows) =
            (&entries[slab * size * after + offset..], packed.chunks_exact_mut(stride).take(size));
        if after == 1 && count - done >= LINE {
            let fibres: [&[f64]; LINE] = std::array::from_fn(|k| &source[k * size..][..size]);
            for (i, row) in rows.enumerate() {
                for (entry, fibre) in row[done..][..LINE].iter_mut().zip(&fibres) {
                    *entry = fibre[i];
                }
            }
            done += LINE;
        } else {
            let run = (after - offset).min(count - done);
            for (i, row) in rows.enumerate() {
                row[done..][..run].copy_from_slice(&source[i * after..][..run]);
            }
            done += run;
        }
    }
}

/// The rows of `packed` beyond `size` may hold anything, since their products are dropped.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "counted loops unroll into registers")]
fn add_tiles<S: Simd, const WIDTH: usize>(
    simd: S,
    total: &mut [f64],
    size: usize,
    packed: &[f64],
    stride: usize,
    length: usize,
) {
    let steps = length / S::F64_LANES;
    let row = |i: usize| &S::as_simd_f64s(&packed[i * stride..]).0[..steps];
    for band in (0..size).step_by(BAND) {
        for j in (band..size).step_by(WIDTH) {
            for i in (band..size.min(band + BAND).min(j + WIDTH)).step_by(HEIGHT) {
                let (mut left, mut right) = ([row(0); HEIGHT], [row(0); WIDTH]);
                for a in 0..HEIGHT {
                    left[a] = row(i + a);
                }
                for b in 0..WIDTH {
                    right[b] = row(j + b);
                }
                let mut sums = [[simd.splat_f64s(0.0); WIDTH]; HEIGHT];
                for k in 0..steps {
                    for a in 0..HEIGHT {
                        for b in 0..WIDTH {
                            sums[a][b] = simd.mul_add_e_f64s(left[a][k], right[b][k], sums[a][b]);
                        }
                    }
                }
                for a in 0..HEIGHT {
                    for b in 0..WIDTH {
                        if i + a < size && j + b < size {
                            total[(i + a) * size + j + b] += simd.reduce_sum_f64s(sums[a][b]);
                        }
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use ndarray::Array3;

    use super::*;
    use crate::linalg::vector::flat;

    #[test]
    fn the_triangle_matches_plain_sums() {
        // One buffer serves all, so what an earlier shape left in it must not matter.
        let mut buffer = vec![f64::NAN; 999];
        for shape in [(1, 1, 1), (700, 13, 1), (5, 9, 1), (3, 22, 211), (1, 5, 600), (40, 2, 7)] {
            // Small whole numbers make every sum exact.
            let x = Array3::from_shape_fn(shape, |(b, i, a)| {
                ((b * 5 + i * 7 + a * a) % 11) as f64 - 5.0
            });
            let mut total = Array2::ones((shape.1, shape.1));
            add_fibre_gram(&mut total, flat(&x), shape.2, &mut buffer);
            for ((i, j), &found) in total.indexed_iter().filter(|&((i, j), _)| i <= j) {
                let slice = |k| x.index_axis(ndarray::Axis(1), k);
                assert_eq!(found, 1.0 + (&slice(i) * &slice(j)).sum());
            }
        }
    }
}
