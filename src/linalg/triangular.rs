//! The inverse of a triangular matrix, through matrix products.

use ndarray::{Array2, ArrayViewMut2, s};

use super::{add_product, set_upper_product};

/// Up to this size, substitution is quicker than halving.
const SMALL: usize = 8;

/// Inverts in place a matrix that has zeros below its diagonal, and none on it:
/// `[A B; 0 C]⁻¹ = [A⁻¹, −A⁻¹ B C⁻¹; 0, C⁻¹]`.
pub fn invert_upper(mut a: ArrayViewMut2<f64>) {
    let size = a.nrows();
    if size <= SMALL {
        for j in 0..size {
            a[[j, j]] = a[[j, j]].recip();
            for i in 0..j {
                a[[i, j]] = -(i..j).map(|k| a[[i, k]] * a[[k, j]]).sum::<f64>() * a[[j, j]];
            }
        }
        return;
    }
    let half = size / 2;
    let (mut first, mut corner, mut last) =
        a.multi_slice_mut((s![..half, ..half], s![..half, half..], s![half.., half..]));
    invert_upper(first.view_mut());
    invert_upper(last.view_mut());
    let mut left = Array2::zeros(corner.dim());
    set_upper_product(&mut left, &first, &corner);
    corner.fill(0.0);
    add_product(&mut corner, -1.0, &left, &last);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::{multiply, vector::max_abs};

    #[test]
    fn the_inverse_undoes_the_matrix() {
        for size in [1, 8, 9, 70] {
            let entry =
                |(i, j): (usize, usize)| ((i + 3 * j) as f64).sin() + 4.0 * f64::from(i == j);
            let upper =
                Array2::from_shape_fn((size, size), |at| entry(at) * f64::from(at.0 <= at.1));
            let mut inverse = upper.clone();
            invert_upper(inverse.view_mut());
            assert!(max_abs(&(multiply(&upper, &inverse) - Array2::<f64>::eye(size))) < 1e-12);
        }
    }
}
