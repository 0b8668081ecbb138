//! The Gram matrix of a tensor's fibres, which is most of the work of a partial fit.
//!
//! A general product would pack the fibres twice and could not stop at the diagonal. Here they are
//! packed once, as rows of the unfolding, and each small tile of inner products stays in registers.

use ndarray::Array2;

use crate::linalg::vector::flat_mut;

/// A tile's rows and columns. Its sums and one side's values fill the sixteen registers of AVX2.
const HEIGHT: usize = 4;
const WIDTH: usize = 3;
/// Rows that stay in the first cache while the others pass by.
const BAND: usize = 2 * HEIGHT;
/// The most fibres that are packed at a time. More spread the cost of ending a tile, until a band
/// leaves that cache. Set on `benches/speed/factor.py`.
const DEPTH: usize = 288;
/// Values in a cache line.
const LINE: usize = 8;

/// Adds `A Aᵀ` to the upper triangle of `total`, and leaves the rest undefined. `A` unfolds
/// `entries`, a row-major tensor of shape `(_, total.nrows(), after)`, along its middle mode.
#[multiversion::multiversion(targets("x86_64+avx512f+fma", "x86_64+avx2+fma"))]
pub fn add_fibre_gram(
    total: &mut Array2<f64>,
    entries: &[f64],
    after: usize,
    buffer: &mut Vec<f64>,
) {
    use multiversion::target::target_cfg_f;
    const LANES: usize = if target_cfg_f!(target_feature = "avx512f") { 8 } else { 4 };
    let (size, fibres) = (total.nrows(), entries.len() / total.nrows());
    let depth = fibres.div_ceil(fibres.div_ceil(DEPTH));
    // An odd number of lines keeps the rows from competing for the same places in the cache.
    let stride = (depth.div_ceil(LINE) | 1) * LINE;
    buffer.resize((size + HEIGHT) * stride + LINE, 0.0);
    let aligned = buffer.as_ptr().align_offset(LINE * size_of::<f64>()).min(LINE);
    let packed = &mut buffer[aligned..];
    for first in (0..fibres).step_by(depth) {
        let count = depth.min(fibres - first);
        pack(packed, stride, entries, (size, after), first, count);
        let length = count.next_multiple_of(LANES);
        packed.chunks_mut(stride).take(size).for_each(|row| row[count..length].fill(0.0));
        add_tiles::<LANES>(
            flat_mut(total),
            size,
            packed,
            stride,
            length,
            target_cfg_f!(any(target_feature = "fma", target_arch = "aarch64")),
        );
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
fn add_tiles<const LANES: usize>(
    total: &mut [f64],
    size: usize,
    packed: &[f64],
    stride: usize,
    length: usize,
    fused: bool,
) {
    let steps = length / LANES;
    let row = |i: usize| &packed[i * stride..].as_chunks::<LANES>().0[..steps];
    for band in (0..size).step_by(BAND) {
        for j in (band..size).step_by(WIDTH) {
            for i in (band..size.min(band + BAND).min(j + WIDTH)).step_by(HEIGHT) {
                let (left, right) = (
                    [row(i), row(i + 1), row(i + 2), row(i + 3)],
                    [row(j), row(j + 1), row(j + 2)],
                );
                let mut sums = [[[0.0; LANES]; WIDTH]; HEIGHT];
                for k in 0..steps {
                    let right = [right[0][k], right[1][k], right[2][k]];
                    for a in 0..HEIGHT {
                        let left = left[a][k];
                        for b in 0..WIDTH {
                            for lane in 0..LANES {
                                let (x, y, sum) = (left[lane], right[b][lane], sums[a][b][lane]);
                                sums[a][b][lane] =
                                    if fused { x.mul_add(y, sum) } else { x * y + sum };
                            }
                        }
                    }
                }
                for a in 0..HEIGHT.min(size - i) {
                    for b in 0..WIDTH.min(size - j) {
                        total[(i + a) * size + j + b] += sums[a][b].iter().sum::<f64>();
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
